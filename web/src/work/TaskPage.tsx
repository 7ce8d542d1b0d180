import type { VNode } from "preact";

import { api } from "../api/client";
import type { TaskDetails } from "../api/types";
import { HOME, hrefOf, navigate } from "../state/address";
import { forget } from "../state/stored";
import { type Action, useAction } from "../state/useAction";
import { usePolled } from "../state/usePolled";
import { POLL_MS } from "../state/visibility";
import { Message, Output } from "../text/Code";
import { revealed } from "../text/escapes";
import { cost, duration, sentence } from "../text/format";
import { ExternalLink } from "../text/Markdown";
import { Button, Confirm } from "../ui/Button";
import { Head } from "../ui/Head";
import { Icon } from "../ui/Icon";
import { Notice, Pending, Problem } from "../ui/Notice";
import { State } from "../ui/State";
import { Tabs } from "./Tabs";
import type { Work } from "./work";

const BUSY = ["queued", "running", "paused", "waiting"];

interface Params {
  path: { id: string; task: string };
}

export function TaskPage({ project, id, tab }: { project: string; id: string; tab: string | undefined }): VNode {
  const params: Params = { path: { id: project, task: id } };
  const { data, error, refresh } = usePolled(
    (signal) => api.GET("/projects/{id}/tasks/{task}", { params, signal }),
    POLL_MS,
  );
  const action = useAction(refresh);
  if (!data || error?.code === "not_found") return <Pending error={error} />;
  const { task } = data;
  const work: Work = {
    session: task.session_id,
    href: hrefOf("tasks", project, id),
    isBusy: BUSY.includes(task.state) && !data.can_resume,
    asks: data,
    version: `${task.state} ${task.updated_at}`,
    diff: (signal) => api.GET("/projects/{id}/tasks/{task}/diff", { params, signal }),
    answer: (body) => api.POST("/projects/{id}/tasks/{task}/answer", { params, body }),
    send:
      task.state === "landed"
        ? undefined
        : (body) => api.POST("/projects/{id}/tasks/{task}/messages", { params, body }),
    refresh,
  };
  const facts = [
    <State state={task.is_landing ? "landing" : task.held_back ? "held back" : task.state} />,
    <code>{task.id}</code>,
    task.after && <a href={hrefOf("tasks", project, task.after)}>after {task.after}</a>,
    task.seconds > 0 && duration(task.seconds * 1000),
    task.tokens > 0 && cost(task.cost_usd),
    task.gate_run != null && <a href={hrefOf("runs", project, task.gate_run)}>gate run {task.gate_run}</a>,
    task.pull_request && <ExternalLink href={task.pull_request}>pull request</ExternalLink>,
  ];
  return (
    <Tabs
      work={work}
      tab={tab}
      head={
        <Head title={task.title} facts={facts} buttons={<Buttons details={data} params={params} action={action} />} />
      }
      problem={<Problem error={action.error ?? error} />}
      outcome={(known) => <Outcome details={data} known={known} />}
    />
  );
}

function Buttons({ details, params, action }: { details: TaskDetails; params: Params; action: Action }): VNode {
  const { task, can_resume } = details;
  const [isOff, isActive] = [action.isBusy, BUSY.includes(task.state) || task.is_landing];
  const post = (verb: "cancel" | "resume" | "land") => () =>
    action.run(() => api.POST(`/projects/{id}/tasks/{task}/${verb}`, { params }));
  const remove = async () => {
    await api.DELETE("/projects/{id}/tasks/{task}", {
      params: { ...params, query: { force: task.state !== "landed" } },
    });
    forget(task.session_id);
    navigate(HOME);
  };
  return (
    <>
      {isActive ? (
        <Confirm
          key="cancel"
          question="Cancel this task?"
          consequence="Its commands are ended. What it has done so far is kept, and a message continues it."
          verb="Cancel the task"
          isOff={isOff}
          onPress={post("cancel")}
        >
          Cancel
        </Confirm>
      ) : (
        <Confirm
          key="remove"
          question="Remove this task?"
          consequence={`Its conversation, checkout and branch are deleted${task.state === "landed" ? "" : ", with all the work that it has not landed"}.`}
          verb="Remove the task"
          isOff={isOff}
          onPress={() => action.run(remove)}
        >
          Remove
        </Confirm>
      )}
      {can_resume && (
        <Button look="primary" isOff={isOff} onPress={post("resume")}>
          Try again
        </Button>
      )}
      {task.state === "done" && !task.is_landing && (
        <Confirm
          look="primary"
          question={task.lands_on ? `Land it on ${task.lands_on}?` : "Land it?"}
          consequence={`It is rebased and checked again first.${task.after ? " Tasks that it builds on land before it." : ""}`}
          verb="Land the task"
          isOff={isOff}
          onPress={post("land")}
        >
          <Icon name="landed" /> Land
        </Confirm>
      )}
    </>
  );
}

function Outcome({ details: { task, verify, check_output }, known }: { details: TaskDetails; known?: string }): VNode {
  const notes = [
    ["bad", task.error !== known && task.error],
    ["attention", task.held_back && `it has not landed: ${task.held_back}`],
    ["attention", task.warning],
    ["muted", (task.state === "queued" || task.is_landing) && task.activity],
    [
      "muted",
      task.left_out_changes && task.state !== "landed" && "the folder had uncommitted changes, which it does not have",
    ],
  ] as const;
  return (
    <>
      {verify && task.check && task.check !== "pending" && (
        <div class={`notice tone-${task.check === "passed" ? "good" : "bad"}`}>
          <p>
            <Icon name={task.check === "passed" ? "check" : "cross"} /> Its check has {task.check}:{" "}
            <code>{revealed(verify)}</code>
          </p>
          {check_output && <Output text={check_output} label="Output of the check" />}
        </div>
      )}
      {notes.map(
        ([tone, text]) =>
          text && (
            <Notice tone={tone}>
              <Message text={sentence(text)} />
            </Notice>
          ),
      )}
    </>
  );
}
