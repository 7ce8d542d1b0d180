// Turns the bridge's events into the AI SDK's stream parts.

import type { LanguageModelV3StreamPart as Part, LanguageModelV3Usage, SharedV3Warning } from "@ai-sdk/provider";

import type { Listener } from "./bridge.js";
import { SpragError } from "./error.js";
import type { Event, EventOf, Usage } from "./protocol.js";

/** `other` would make OpenCode call again for ever, so whatever is not here is an error. */
const FINISH_REASONS = new Map<string, "stop" | "tool-calls">([
  ["stop", "stop"],
  ["tool_calls", "tool-calls"],
  ["approval_required", "stop"],
]);

/** Its last part is always `finish`. */
export class Reply implements Listener {
  #block?: { kind: "text" | "reasoning"; id: string };
  #blocks = 0;
  #error?: SpragError;

  constructor(
    private readonly name: string,
    private readonly sessionId: string | undefined,
    private readonly send: (part: Part) => void,
  ) {}

  start(warnings: SharedV3Warning[]): void {
    this.send({ type: "stream-start", warnings });
  }

  event(event: Event): void {
    if (event.type === "text_delta" || event.type === "reasoning_delta") {
      this.#write(event.type === "text_delta" ? "text" : "reasoning", event.text);
      return;
    }
    this.#endBlock();
    switch (event.type) {
      case "tool_call":
        this.send({
          type: "tool-call",
          toolCallId: event.tool_call_id,
          toolName: event.tool_name,
          input: JSON.stringify(event.args ?? {}),
          providerMetadata: this.#mark(),
          ...(event.metadata?.kind === "local_tool" && { providerExecuted: true, dynamic: true }),
        });
        break;
      case "tool_result":
        this.send({
          type: "tool-result",
          toolCallId: event.tool_call_id,
          toolName: event.tool_name,
          result: event.result ?? event.content,
          isError: event.is_error,
          dynamic: true,
        });
        break;
      case "approval_request":
        this.send({ type: "tool-approval-request", approvalId: event.id, toolCallId: event.tool_call_id });
        break;
      case "error":
        this.#error = new SpragError(event.code, event.message, event.retryable, event.details);
        break;
      case "finish":
        this.#finish(event, this.#error);
        break;
      case "protocol_ack":
    }
  }

  failure(error: unknown): void {
    this.#endBlock();
    this.#finish({ type: "finish", finish_reason: "error" }, this.#error ?? error);
  }

  #write(kind: "text" | "reasoning", delta: string): void {
    if (this.#block?.kind !== kind) {
      this.#endBlock();
      this.#block = { kind, id: `${kind}-${this.#blocks++}` };
      this.send({ type: `${kind}-start`, id: this.#block.id });
    }
    this.send({ type: `${kind}-delta`, id: this.#block.id, delta });
  }

  #endBlock(): void {
    if (this.#block) this.send({ type: `${this.#block.kind}-end`, id: this.#block.id, providerMetadata: this.#mark() });
    this.#block = undefined;
  }

  #finish({ finish_reason: raw, usage, runtime }: EventOf<"finish">, error: unknown): void {
    const unified = (error ? undefined : FINISH_REASONS.get(raw)) ?? "error";
    if (unified === "error") {
      error ??= new SpragError("interrupted", `Sprag stopped with the reason "${raw}". Send a message to go on.`);
      this.send({ type: "error", error });
    }
    const providerMetadata = { [this.name]: { ...this.#mark()?.[this.name], ...(runtime && { runtime }) } };
    this.send({ type: "finish", finishReason: { unified, raw }, usage: toUsage(usage), providerMetadata });
  }

  /** Hosts send this back with the history. */
  #mark() {
    return this.sessionId ? { [this.name]: { sessionId: this.sessionId } } : undefined;
  }
}

/** The bridge's counts do not overlap. A count that it does not know stays unknown. */
function toUsage(usage: Usage | undefined): LanguageModelV3Usage {
  const { input, output, reasoning, cache_read: cacheRead, cache_write: cacheWrite } = usage ?? {};
  const sum = (main?: number, ...rest: (number | undefined)[]) =>
    main === undefined ? undefined : rest.reduce<number>((total, count) => total + (count ?? 0), main);
  return {
    inputTokens: { total: sum(input, cacheRead, cacheWrite), noCache: input, cacheRead, cacheWrite },
    outputTokens: { total: sum(output, reasoning), text: output, reasoning },
  };
}
