import type { VNode } from "preact";

import { Message } from "../text/Code";
import { sentence } from "../text/format";
import { Markdown } from "../text/Markdown";
import { Disclosure } from "../ui/Disclosure";
import { Icon } from "../ui/Icon";
import { blocksOf, Lazy } from "../ui/Lazy";
import { CallView } from "./CallView";
import type { Entry, EntryOf, Transcript, Turn } from "./transcript";

const BLOCK_ENTRIES = 40;
const ENTRY_PX = 30;

export function Conversation({ transcript, isBusy }: { transcript: Transcript; isBusy: boolean }): VNode {
  return (
    <section class="conversation" aria-label="Conversation">
      <Entries transcript={transcript} />
      {isBusy && <Activity transcript={transcript} />}
      <Queue transcript={transcript} />
    </section>
  );
}

function Entries({ transcript }: { transcript: Transcript }): VNode {
  const blocks = blocksOf(transcript.entries, BLOCK_ENTRIES);
  return (
    <>
      {blocks.map((block, at) => (
        <Lazy
          height={block.length * ENTRY_PX}
          isEager={at >= blocks.length - 2}
          text={() => block.map(textOf).join("\n")}
        >
          {() => block.map((entry) => <EntryView entry={entry} />)}
        </Lazy>
      ))}
    </>
  );
}

function textOf(entry: Entry): string {
  if (entry.kind === "message") return entry.turn.text;
  if (entry.kind === "call") return `${entry.call.peek().tool} ${entry.call.peek().title ?? ""}`;
  return entry.kind === "step" ? entry.text.peek() : entry.text;
}

function EntryView({ entry }: { entry: Entry }): VNode {
  const isUndone = (entry.turn?.standing.value ?? "in effect") !== "in effect";
  return (
    <div class={isUndone ? "entry undone" : "entry"}>
      {entry.kind === "message" && <Said turn={entry.turn} tag={isUndone ? "Undone" : ""} />}
      {entry.kind === "step" && <Step step={entry} />}
      {entry.kind === "call" && <CallView entry={entry} />}
      {entry.kind === "notice" && (
        <p class={`remark tone-${entry.tone}`}>
          <Message text={sentence(entry.text)} />
        </p>
      )}
    </div>
  );
}

function Said({ turn, tag }: { turn: Turn; tag: string }): VNode | null {
  if (!turn.text) return null;
  if (turn.isAutomatic) {
    return (
      <div class="said automatic">
        <span class="tag">From Sprag</span>
        <Message text={turn.text} />
      </div>
    );
  }
  return (
    <div class="said">
      <span class="unseen">Message: </span>
      {tag && <span class="tag">{tag}</span>}
      {turn.text}
    </div>
  );
}

function Step({ step: { author, text, reasoning } }: { step: EntryOf<"step"> }): VNode {
  if (author === "summary") {
    return <Disclosure summary="Summary of the conversation so far">{() => <Markdown text={text.value} />}</Disclosure>;
  }
  return (
    <>
      {reasoning.value.trim() && (
        <Disclosure summary="Thinking">{() => <Markdown text={reasoning.value} />}</Disclosure>
      )}
      {text.value.trim() && <Markdown text={text.value} />}
    </>
  );
}

function Activity({ transcript }: { transcript: Transcript }): VNode | null {
  if (!transcript.turns.some((turn) => turn.state.value === "running")) return null;
  return (
    <p class="activity">
      <Icon name="spinner" /> {transcript.activity.value || "Working"}
    </p>
  );
}

function Queue({ transcript }: { transcript: Transcript }): VNode {
  return <>{transcript.turns.map((turn) => turn.state.value === "queued" && <Said turn={turn} tag="Queued" />)}</>;
}
