// One `sprag bridge` process, serving one request.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";

import { SpragError } from "./error.js";
import type { SpragOptions } from "./options.js";
import { type Chat, type Event, checkAck, parseEvent, protocolError } from "./protocol.js";

/** A longer line fails the call. */
const MAX_LINE_CHARS = 64 << 20;
/** How much of the end of stderr is kept, to explain a death. */
const MAX_STDERR_CHARS = 2000;
/** A program that is silent for longer fails the call. */
const ACK_TIMEOUT_MS = 30_000;
/** The time from asking to SIGTERM, and from SIGTERM to SIGKILL. */
const GRACE_MS = 2000;

export interface Listener {
  event(event: Event): void;
  /** No event follows. */
  failure(error: unknown): void;
}

export class Bridge {
  readonly exited: Promise<void>;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #ackTimer: NodeJS.Timeout;
  /** Unset once the request is over. */
  #listener?: Listener;
  #acknowledged = false;
  #line = "";
  #stderr = "";

  constructor({ command = "sprag", env }: SpragOptions, chat: Chat, listener: Listener) {
    const request = `${JSON.stringify(chat)}\n`;
    const [program, ...args] = typeof command === "string" ? [command] : command;
    const child = spawn(program, [...args, "bridge"], { env: { ...process.env, ...env } });
    this.#child = child;
    this.#listener = listener;
    this.exited = new Promise((resolve) => child.once("exit", resolve).once("error", resolve)).then(() => undefined);

    child.on("error", (error) => {
      const advice = "Install Sprag and run `sprag bridge install` again, or set the provider's `command` to its path.";
      this.#fail(new SpragError("spawn_failed", `Cannot start ${program} (${error.message}). ${advice}`));
    });
    child.on("close", this.#died);
    // A process that it left behind can hold the pipes open, and then they never close.
    child.on("exit", () => setTimeout(this.#died, GRACE_MS).unref());
    child.stdout.setEncoding("utf8").on("data", this.#read);
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-MAX_STDERR_CHARS);
    });
    // A broken pipe means that the process is gone, and its exit says more.
    child.stdin.on("error", () => undefined).write(request);
    this.#ackTimer = setTimeout(() => {
      this.#fail(protocolError(`did not answer within ${ACK_TIMEOUT_MS / 1000} s`));
    }, ACK_TIMEOUT_MS);
  }

  /** Ends the request, if it is still running. The listener hears no more. */
  cancel(): void {
    if (!this.#listener) return;
    this.#child.stdin.write('{"type":"cancel"}\n');
    this.#release();
  }

  readonly #read = (text: string): void => {
    try {
      for (const [index, piece] of text.split("\n").entries()) {
        if (!this.#listener) return;
        if (index > 0) {
          this.#hear(parseEvent(this.#line));
          this.#line = "";
        }
        this.#line += piece;
        if (this.#line.length > MAX_LINE_CHARS) throw protocolError(`sent a line of over ${MAX_LINE_CHARS >> 20} MiB`);
      }
    } catch (error) {
      this.#fail(error);
    }
  };

  #hear(event: Event | undefined): void {
    if (!event) return;
    if (this.#acknowledged) {
      this.#listener?.event(event);
      if (event.type === "finish") this.#release();
    } else if (event.type === "error") {
      throw new SpragError(event.code, event.message, event.retryable, event.details);
    } else {
      checkAck(event);
      this.#acknowledged = true;
      clearTimeout(this.#ackTimer);
    }
  }

  readonly #died = (): void => {
    const { signalCode, exitCode } = this.#child;
    const ending = `Sprag ended early, with ${signalCode ?? `exit code ${String(exitCode)}`}.`;
    this.#fail(new SpragError("bridge_died", `${ending} Send a message to go on.\n${this.#stderr}`.trim()));
  };

  #fail(error: unknown): void {
    const listener = this.#listener;
    this.cancel();
    listener?.failure(error);
  }

  /** Lets the process end in the background, and sees that it does. */
  #release(): void {
    this.#listener = undefined;
    clearTimeout(this.#ackTimer);
    this.#child.stdin.end();
    const timers = (["SIGTERM", "SIGKILL"] as const).map((signal, index) =>
      setTimeout(() => this.#child.kill(signal), GRACE_MS * (index + 1)),
    );
    void this.exited.then(() => {
      timers.forEach(clearTimeout);
      this.#child.stdout.destroy();
      this.#child.stderr.destroy();
    });
  }
}
