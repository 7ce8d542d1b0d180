// Runs each call of one provider in a process of its own.

import type {
  LanguageModelV3CallOptions as Call,
  LanguageModelV3StreamPart as Part,
  LanguageModelV3StreamResult,
} from "@ai-sdk/provider";

import { Bridge } from "./bridge.js";
import { Folder } from "./folder.js";
import { withoutRetry } from "./opencode.js";
import type { SpragOptions } from "./options.js";
import { Reply } from "./reply.js";
import { optionsFor, toChat, warningsOf } from "./request.js";

export class Caller {
  readonly #folder = new Folder();
  /** By session: a cancelled process, which owns the session until it has ended. */
  readonly #stopping = new Map<string | undefined, Promise<void>>();

  constructor(private readonly options: SpragOptions & { name: string }) {}

  async stream(modelId: string, call: Call): Promise<LanguageModelV3StreamResult> {
    const options = optionsFor(call, modelId, this.options);
    const chat = await toChat(call, options, await this.#folder.of(call, options.cwd));
    await this.#stopping.get(chat.session_id);
    const signal = call.abortSignal;
    signal?.throwIfAborted();

    let controller: ReadableStreamDefaultController<Part>;
    const stream = new ReadableStream<Part>({
      start: (given) => (controller = given),
      cancel: () => {
        cancel();
      },
    });
    const reply = new Reply(this.options.name, chat.session_id, (part) => {
      controller.enqueue(part.type === "error" ? { type: "error", error: withoutRetry(part.error, call) } : part);
      if (part.type !== "finish") return;
      // OpenCode aborts after every normal end too.
      signal?.removeEventListener("abort", abort);
      controller.close();
    });
    const bridge = new Bridge(options, chat, reply);
    const cancel = () => {
      signal?.removeEventListener("abort", abort);
      bridge.cancel();
      this.#stopping.set(chat.session_id, bridge.exited);
      void bridge.exited.then(() => this.#stopping.delete(chat.session_id));
    };
    const abort = () => {
      cancel();
      reply.failure(signal?.reason);
    };
    signal?.addEventListener("abort", abort);
    reply.start(warningsOf(call));
    return { stream, request: { body: chat } };
  }
}
