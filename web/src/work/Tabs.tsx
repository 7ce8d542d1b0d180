// The three views of a task or a session.

import type { ComponentChildren, VNode } from "preact";

import { Changes } from "../diff/Changes";
import { commentsOn } from "../diff/comments";
import { HOME, navigate } from "../state/address";
import { usePolled } from "../state/usePolled";
import { Icon } from "../ui/Icon";
import { Notice, NotFound, Pending, Problem } from "../ui/Notice";
import { Asks } from "./Asks";
import { Composer } from "./Composer";
import { Conversation } from "./Conversation";
import { Rewind } from "./Rewind";
import { Timeline } from "./Timeline";
import { useStickToEnd } from "./useStickToEnd";
import { useTranscript } from "./useTranscript";
import { sendOnce, type Work } from "./work";

const TABS = { "": "Conversation", changes: "Changes", timeline: "Timeline" };
/** A running task's diff is made from its checkout, which costs the server a pass over its files. */
const BUSY_DIFF_MS = 3000;

interface Props {
  work: Work;
  tab: string | undefined;
  head: ComponentChildren;
  /** What has gone wrong with a button in the head. */
  problem: ComponentChildren;
  /** How it has ended, but for what is `known`. That comes after the conversation, and before the changes. */
  outcome?: (known?: string) => ComponentChildren;
}

export function Tabs({ work, tab = "", head, problem, outcome }: Props): VNode {
  if (!Object.hasOwn(TABS, tab)) return <NotFound />;
  const isAsking = work.asks.pending_permissions.length > 0 || Boolean(work.asks.pending_question);
  return (
    <>
      <div class="banner">
        {head}
        <nav class="tabs" aria-label="Views">
          <a class="back" href={HOME} aria-label="Back to the board" title="Back to the board">
            <Icon name="back" />
          </a>
          {Object.entries(TABS).map(([name, words]) => (
            <a href={name ? `${work.href}/${name}` : work.href} aria-current={name === tab ? "page" : undefined}>
              {words}
            </a>
          ))}
        </nav>
      </div>
      <div class="toast">{problem}</div>
      {tab === "" ? (
        <ConversationTab work={work} outcome={outcome} isAsking={isAsking} />
      ) : (
        <div class={tab === "changes" ? "page full" : "page"}>
          {isAsking && (
            <Notice tone="attention">
              It is waiting for you. <a href={work.href}>See what it asks</a>.
            </Notice>
          )}
          {tab === "changes" && outcome?.()}
          {tab === "changes" ? <ChangesTab work={work} /> : <Timeline work={work} />}
        </div>
      )}
    </>
  );
}

function ConversationTab({ work, outcome, isAsking }: Pick<Props, "work" | "outcome"> & { isAsking: boolean }): VNode {
  const [transcript, error] = useTranscript(work.session);
  useStickToEnd();
  return (
    <div class="page narrow">
      {transcript ? (
        <Conversation transcript={transcript} isBusy={work.isBusy && !isAsking} />
      ) : (
        <Pending error={error} />
      )}
      <Asks work={work} />
      {transcript && outcome?.(transcript.failure.value)}
      {transcript && work.send && <Rewind work={work} transcript={transcript} />}
      {work.send && <Composer work={work} />}
    </div>
  );
}

function ChangesTab({ work }: { work: Work }): VNode {
  const { data, error } = usePolled(work.diff, work.isBusy ? BUSY_DIFF_MS : undefined, work.isBusy ? "" : work.version);
  if (!data) return <Pending error={error} />;
  const send = async (text: string) => {
    await sendOnce(work, text);
    navigate(work.href);
  };
  return (
    <>
      <Problem error={error} />
      <Changes diff={data} comments={commentsOn(work.session)} send={work.send && send} />
    </>
  );
}
