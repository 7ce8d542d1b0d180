// What the provider knows of OpenCode's habits.

import type { LanguageModelV3CallOptions as Call } from "@ai-sdk/provider";

import { SpragError } from "./error.js";
import type { Message, Purpose } from "./protocol.js";

const TOOL_MEDIA = "Attached media from tool result:";
const LAST_STEP = "CRITICAL - MAXIMUM STEPS REACHED";
const WORD_JOINER = "\u2060";

/** OpenCode calls again, up to five times, after an error whose message has one of these. */
const RETRY_WORDS = new RegExp(
  [
    "429|50[0234]|524|exhausted|unavailable|overloaded|terminated|at capacity|too.many.requests",
    "rate.(limit|increased)|(internal|server|returned|network|connection).error|try (again|your request)",
    "fetch failed|failed to fetch|upstream connect|connection (refused|lost|was closed)|hang up|reset before",
    "getaddrinfo|enotfound|eai_again|econnre|timed? ?out",
  ].join("|"),
  "gi",
);

export function header(call: Call, name: string): string | undefined {
  return Object.entries(call.headers ?? {}).find(([key]) => key.toLowerCase() === name)?.[1];
}

export function isOpenCode(call: Call): boolean {
  return header(call, "x-opencode-session-id") !== undefined;
}

export function isSubagent(call: Call): boolean {
  return header(call, "x-opencode-parent-session-id") !== undefined;
}

/** Only the system prompt counts, because a user can type anything. */
export function purposeOf({ prompt: [first], tools }: Call): Purpose {
  if (tools?.length || first?.role !== "system") return "chat";
  if (first.content.startsWith("You are a title generator")) return "title";
  return first.content.startsWith("You are a context summarization agent") ? "compaction" : "chat";
}

export function workingDirectory({ prompt }: Call): string | undefined {
  const system = prompt.flatMap((message) => (message.role === "system" ? message.content : [])).join("\n");
  // An agent's own prompt comes before the `<env>` block, and can hold such a line too.
  const found = /^<env>\n *Working directory: (\/.*)$/m.exec(system) ?? /^ *Working directory: (\/.*)$/m.exec(system);
  return found?.[1];
}

/** OpenCode adds messages of its own in the middle of a turn. As they stand, they would end it and its budget. */
export function foldAsides(messages: Message[]): Message[] {
  const folded: Message[] = [];
  for (const message of messages) {
    const previous = folded.at(-1);
    if (previous?.role === "tool" && message.role === "user" && message.content === TOOL_MEDIA) {
      previous.attachments = [...(previous.attachments ?? []), ...(message.attachments ?? [])];
    } else if (message === messages.at(-1) && message.role === "assistant" && message.content.startsWith(LAST_STEP)) {
      if (previous) previous.content += `\n\n${message.content}`;
    } else {
      folded.push(message);
    }
  }
  return folded;
}

/**
 * Sprag has retried already, and "the limit of 500 steps" is no server error. OpenCode goes by the message alone, so
 * its words are broken with a character that does not show.
 */
export function withoutRetry(error: unknown, call: Call): unknown {
  if (!(error instanceof SpragError) || !isOpenCode(call)) return error;
  const message = error.message.replace(RETRY_WORDS, (words) => words.replace(/\B/g, WORD_JOINER));
  return new SpragError(error.code, message, error.retryable, error.details);
}
