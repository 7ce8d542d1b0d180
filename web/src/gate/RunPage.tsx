// A gate run: what it waits for, its findings, and its steps with their logs.

import type { VNode } from "preact";

import { api } from "../api/client";
import type { Run } from "../api/types";
import { hrefOf } from "../state/address";
import { useAction } from "../state/useAction";
import { usePolled } from "../state/usePolled";
import { POLL_MS } from "../state/visibility";
import { Message, Output } from "../text/Code";
import { cost, sentence } from "../text/format";
import { ExternalLink } from "../text/Markdown";
import { Confirm } from "../ui/Button";
import { Disclosure } from "../ui/Disclosure";
import { Head } from "../ui/Head";
import { Notice, Pending, Problem } from "../ui/Notice";
import { State } from "../ui/State";
import { type Decide, Decision } from "./Decision";
import { FindingView, type RunPath } from "./FindingView";

export function RunPage({ project, id }: { project: string; id: string }): VNode {
  const path: RunPath = { id: project, run: id };
  const {
    data: run,
    error,
    refresh,
  } = usePolled((signal) => api.GET("/projects/{id}/runs/{run}", { params: { path }, signal }), POLL_MS);
  const action = useAction(refresh);
  if (!run || error?.code === "not_found") return <Pending error={error} />;
  const decide: Decide = (body) =>
    action.run(() =>
      api.POST("/projects/{id}/runs/{run}/respond", { params: { path }, body: { ...body, revision: run.revision } }),
    );
  const isWaiting = run.state === "waiting";
  const facts = [
    <State state={run.state} />,
    `gate run ${run.id}`,
    <code>{run.head.slice(0, 8)}</code>,
    run.cost_usd !== 0 && cost(run.cost_usd),
    run.pull_request && <ExternalLink href={run.pull_request}>pull request</ExternalLink>,
  ];
  const abort = ["running", "paused", "waiting"].includes(run.state) && (
    <Confirm
      question="Abort this run?"
      consequence="It stops where it is. Push again, or use `sprag gate rerun`, to check the branch anew."
      verb="Abort the run"
      isOff={action.isBusy}
      onPress={() => decide({ decision: "abort" })}
    >
      Abort
    </Confirm>
  );
  const others = run.findings.filter((finding) => !isWaiting || finding.state !== "open");
  return (
    <>
      <div class="banner plain">
        <Head title={run.branch} facts={facts} buttons={abort} />
      </div>
      <div class="toast">
        <Problem error={action.error ?? error} />
      </div>
      <div class="page">
        {run.intent && (
          <p class="said">
            <span class="tag">Intent</span>
            {run.intent}
          </p>
        )}
        {isWaiting ? (
          <Decision key={run.revision} run={run} path={path} isBusy={action.isBusy} decide={decide} />
        ) : (
          run.message && (
            <Notice tone={run.state === "failed" ? "bad" : "muted"}>
              <Message text={sentence(run.message)} />
            </Notice>
          )
        )}
        <h2>Steps</h2>
        <div class="card steps">
          {run.steps.map((step) => (
            <Step key={step.name} step={step} path={path} />
          ))}
        </div>
        {others.length > 0 && [
          <h2>Findings</h2>,
          <div class="card">
            {others.map((finding) => (
              <FindingView key={finding.id} finding={finding} path={path} />
            ))}
          </div>,
        ]}
        {run.fixes.length > 0 && [
          <h2>Commits that the gate has added</h2>,
          <ul>
            {run.fixes.map((subject) => (
              <li>{subject}</li>
            ))}
          </ul>,
        ]}
      </div>
    </>
  );
}

function Step({ step, path }: { step: Run["steps"][number]; path: RunPath }): VNode {
  const isLive = step.state === "running" || step.state === "fixing";
  const summary = (
    <>
      <b>{step.name}</b>
      <span class="step-note">{step.note}</span>
      <State state={step.state} />
    </>
  );
  return (
    <Disclosure summary={summary} isOpen={isLive}>
      {() => [
        <Log path={{ ...path, step: step.log }} isLive={isLive} />,
        step.session_ids.map((id, at) => (
          <a href={hrefOf("sessions", id)}>Open the agent's conversation {step.session_ids.length > 1 && at + 1}</a>
        )),
      ]}
    </Disclosure>
  );
}

function Log({ path, isLive }: { path: RunPath & { step: string }; isLive: boolean }): VNode {
  const { data, error } = usePolled(
    (signal) => api.GET("/projects/{id}/runs/{run}/logs/{step}", { params: { path }, signal }),
    isLive ? POLL_MS : undefined,
  );
  if (!data) return <Pending error={error} />;
  if (!data.text.trim()) return <p class="muted">It has logged nothing.</p>;
  return (
    <>
      {data.is_cut && (
        <p class="muted">
          This is the end of the log. <code>sprag gate logs</code> prints all of it.
        </p>
      )}
      <Output text={data.text} label={`Log of ${path.step}`} />
    </>
  );
}
