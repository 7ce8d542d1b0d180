import type { VNode } from "preact";

import { api } from "../api/client";
import { hrefOf } from "../state/address";
import { useAction } from "../state/useAction";
import { usePolled } from "../state/usePolled";
import { POLL_MS } from "../state/visibility";
import { cost } from "../text/format";
import { Button } from "../ui/Button";
import { Head } from "../ui/Head";
import { Pending, Problem } from "../ui/Notice";
import { State } from "../ui/State";
import { Tabs } from "./Tabs";
import type { Work } from "./work";

export function SessionPage({ id, tab }: { id: string; tab: string | undefined }): VNode {
  const params = { path: { id } };
  const { data, error, refresh } = usePolled(
    (signal) => api.GET("/sessions/{id}", { params: { ...params, query: { messages: false } }, signal }),
    POLL_MS,
  );
  const action = useAction(refresh);
  if (!data || error?.code === "not_found") return <Pending error={error} />;
  const { session } = data;
  // A subagent is led by its parent, and a task's session by the task.
  const isLed = Boolean(session.parent_id ?? session.task_id);
  const work: Work = {
    session: id,
    href: hrefOf("sessions", id),
    isBusy: session.status === "running" || session.status === "waiting_permission",
    asks: data,
    version: String(session.last_event_seq),
    diff: (signal) => api.GET("/sessions/{id}/diff", { params, signal }),
    answer: (body) => api.POST("/sessions/{id}/answer", { params, body }),
    send: isLed
      ? undefined
      : (message) => api.POST("/sessions/{id}/messages", { params, body: { ...message, steer: true } }),
    refresh,
  };
  const facts = [
    <State state={session.status === "waiting_permission" || data.pending_question ? "waiting" : session.status} />,
    session.parent_id ? <a href={hrefOf("sessions", session.parent_id)}>subagent of another session</a> : "session",
    session.task_id && `of the task ${session.task_id}`,
    !isLed && <code>{session.directory}</code>,
    session.model,
    session.usage.output > 0 && cost(session.cost_usd),
  ];
  const button = (verb: "cancel" | "resume", words: string) => (
    <Button isOff={action.isBusy} onPress={() => action.run(() => api.POST(`/sessions/{id}/${verb}`, { params }))}>
      {words}
    </Button>
  );
  const buttons = !isLed && [
    work.isBusy && button("cancel", "Cancel"),
    session.status === "failed" && button("resume", "Try again"),
  ];
  return (
    <Tabs
      work={work}
      tab={tab}
      head={<Head title={session.title || "Untitled"} facts={facts} buttons={buttons} />}
      problem={<Problem error={action.error ?? error} />}
    />
  );
}
