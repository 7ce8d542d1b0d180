// A call in the conversation: one line, which opens to its input and its result.

import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { api, dataOf } from "../api/client";
import type { Call } from "../api/types";
import { Diff } from "../diff/File";
import { hrefOf } from "../state/address";
import { useAction } from "../state/useAction";
import { usePolled } from "../state/usePolled";
import { POLL_MS } from "../state/visibility";
import { Code, Output } from "../text/Code";
import { revealed } from "../text/escapes";
import { duration } from "../text/format";
import { Button } from "../ui/Button";
import { Disclosure } from "../ui/Disclosure";
import { Icon, type IconName } from "../ui/Icon";
import { Problem } from "../ui/Notice";
import type { Tone } from "../ui/State";
import type { EntryOf } from "./transcript";

export function CallView({ entry: { author, call: current, session } }: { entry: EntryOf<"call"> }): VNode {
  const call = current.value;
  const [icon, tone, words] = standingOf(call);
  const took = call.started_at && call.finished_at ? call.finished_at - call.started_at : 0;
  const summary = (
    <>
      <b>{author === "check" ? "check" : call.tool}</b>
      <span class="call-title">{revealed(call.title?.slice(0, 300).replace(/\s+/g, " ") ?? "")}</span>
      {took >= 1000 && <span class="muted">{duration(took)}</span>}
      <span class={`call-standing ${tone}`}>
        <span class={tone === "good" || tone === "busy" ? "unseen" : ""}>{words}</span>
        <Icon name={icon} />
      </span>
    </>
  );
  return (
    <>
      <Disclosure class="call" summary={summary}>
        {() => (
          <>
            {(!call.result?.diff || call.tool === "bash") && <Input tool={call.tool} input={call.input} />}
            {call.result && <Result result={call.result} />}
          </>
        )}
      </Disclosure>
      {call.state === "started" && call.tool === "bash" && <LiveOutput id={session} call={call.id} />}
      {call.subagent_session_id && (
        <div class="disclosed">
          <a href={hrefOf("sessions", call.subagent_session_id)}>Open the subagent's conversation</a>
        </div>
      )}
    </>
  );
}

function LiveOutput(path: { id: string; call: string }): VNode | null {
  const { data } = usePolled(
    (signal) => api.GET("/sessions/{id}/calls/{call}/output", { params: { path }, signal }),
    POLL_MS,
  );
  if (!data?.output.trim()) return null;
  return (
    <div class="disclosed">
      <Output text={data.output} label="Output so far" />
    </div>
  );
}

function standingOf({ state, tool, result }: Call): [IconName, Tone, string] {
  if (state === "asking" || (tool === "question" && !result)) return ["alert", "attention", "asks"];
  if (!result) return state === "started" ? ["spinner", "busy", "running"] : ["ring", "muted", "next"];
  if (result.exit_code) return ["cross", "bad", `exit ${result.exit_code}`];
  if (result.status === "completed") return ["check", "good", "completed"];
  if (result.status === "unknown") return ["alert", "attention", "outcome unknown"];
  return result.status === "failed" ? ["cross", "bad", "failed"] : ["stopped", "muted", result.status];
}

/** All of it, since a person may approve it on the strength of this. */
export function Input({ tool, input }: { tool: string; input: unknown }): VNode {
  if (typeof input !== "object" || !input) return <Code text={String(input)} language="" />;
  const { command, ...rest } = input as Record<string, unknown>;
  if (tool !== "bash" || typeof command !== "string")
    return <Code text={JSON.stringify(input, null, 2)} language="json" />;
  const others = Object.entries(rest).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  return (
    <>
      <Code text={command} language="bash" />
      {others.length > 0 && <p class="muted">{revealed(others.join(" · "))}</p>}
    </>
  );
}

function Result({ result }: { result: NonNullable<Call["result"]> }): VNode {
  const [text, moreText] = useArtifact(result.output_artifact, "Show more of the output");
  const [diff, moreDiff] = useArtifact(result.patch_artifact, "Show the whole diff");
  return (
    <>
      {result.text.trim() && <Output text={text ?? result.text} label="Output" />}
      {moreText}
      {result.diff && <Diff text={diff ?? result.diff} />}
      {moreDiff}
    </>
  );
}

/** Its text once that has been asked for, and until then the button that asks. */
function useArtifact(id: string | null | undefined, words: string): [string | undefined, VNode | undefined] {
  const [text, setText] = useState<string>();
  const action = useAction();
  if (!id || text !== undefined) return [text, undefined];
  const load = async () =>
    setText(await dataOf(api.GET("/artifacts/{id}", { params: { path: { id } }, parseAs: "text" })));
  return [
    undefined,
    <div>
      <Problem error={action.error} />
      <Button isOff={action.isBusy} onPress={() => action.run(load)}>
        {words}
      </Button>
    </div>,
  ];
}
