// What a run that waits asks of a person.

import type { VNode } from "preact";
import { useState } from "preact/hooks";

import type { Run, RunDecision } from "../api/types";
import { Message } from "../text/Code";
import { plural, sentence } from "../text/format";
import { Button, useIsArmed } from "../ui/Button";
import { FindingView, type RunPath } from "./FindingView";

export type Decide = (body: { decision: RunDecision; findings?: string[]; note?: string }) => void;

export function Decision({
  run,
  path,
  isBusy,
  decide,
}: {
  run: Run;
  path: RunPath;
  isBusy: boolean;
  decide: Decide;
}): VNode {
  const open = run.findings.filter((finding) => finding.state === "open");
  const fixable = open.filter((finding) => finding.can_fix).map((finding) => finding.id);
  const [chosen, setChosen] = useState(fixable);
  const [note, setNote] = useState("");
  const isOff = !useIsArmed(run.revision) || isBusy;
  const step = run.steps.find((step) => step.state === "waiting")?.name;
  const choice = (id: string) => (
    <label class="option">
      <input
        type="checkbox"
        aria-label={`Fix ${id}`}
        checked={chosen.includes(id)}
        onChange={() => setChosen(chosen.includes(id) ? chosen.filter((it) => it !== id) : [...chosen, id])}
      />
      Fix
    </label>
  );
  const button = (decision: RunDecision, words: string) => (
    <Button isOff={isOff} onPress={() => decide({ decision })}>
      {words}
    </Button>
  );
  return (
    <section class="ask" aria-label="Decision">
      <h2>
        <Message text={sentence(run.message ?? "it waits for you")} />
      </h2>
      {open.length > 0 && (
        <div class="card">
          {open.map((finding) => (
            <FindingView
              key={finding.id}
              finding={finding}
              path={path}
              choice={finding.can_fix ? choice(finding.id) : undefined}
            />
          ))}
        </div>
      )}
      <textarea
        rows={1}
        aria-label="Note for the fixer"
        placeholder="A note for the fixer, if you like"
        value={note}
        onInput={(event) => setNote(event.currentTarget.value)}
      />
      <div class="buttons">
        <Button
          look="primary"
          // To the server, no findings means all of them.
          isOff={isOff || (fixable.length > 0 ? chosen.length === 0 : !note.trim())}
          onPress={() => decide({ decision: "fix", findings: chosen, note: note.trim() || undefined })}
        >
          {chosen.length > 0 ? `Fix ${plural(chosen.length, "finding")}` : "Fix"}
        </Button>
        {step !== "push" && button("approve", "Approve as it is")}
        {button("retry", "Retry the step")}
        {step !== "push" && step !== "review" && button("skip", "Skip the step")}
      </div>
    </section>
  );
}
