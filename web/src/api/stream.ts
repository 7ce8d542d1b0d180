// Follows a stream of events through restarts. An EventSource will not do, since it cannot send the sign-in's key.

import { batch } from "@preact/signals";

import { pause, POLL_MS, whileVisible } from "../state/visibility";
import { type ApiError, send, unlessOffline } from "./client";

/** The server sends something every 15 seconds. A phone that changes its network is told nothing. */
const SILENCE_MS = 40_000;

export interface Follower<T> {
  /** Asked before each connection. */
  path(): string;
  onOpen(): void;
  onEvent(data: T, id: string | undefined): void;
  onError(error: ApiError): void;
}

/** Returns a function that stops it. */
export function follow<T>(follower: Follower<T>): () => void {
  return whileVisible(async (stop) => {
    while (!stop.aborted) {
      await read(follower, stop).catch((error: unknown) => {
        const refusal = unlessOffline(error);
        if (refusal && !stop.aborted) follower.onError(refusal);
      });
      await pause(POLL_MS, stop);
    }
  });
}

async function read<T>(follower: Follower<T>, stop: AbortSignal): Promise<void> {
  const silence = new AbortController();
  const { body } = await send(new Request(follower.path(), { signal: AbortSignal.any([stop, silence.signal]) }));
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  follower.onOpen();
  for (let rest = ""; reader;) {
    const timer = setTimeout(() => silence.abort(), SILENCE_MS);
    const { value } = await reader.read().finally(() => clearTimeout(timer));
    if (value === undefined || stop.aborted) return;
    const frames = (rest + value).split("\n\n");
    rest = frames.pop() ?? "";
    batch(() => {
      for (const lines of frames.map((frame) => frame.split("\n"))) {
        const field = (name: string) => lines.find((line) => line.startsWith(name))?.slice(name.length);
        const data = field("data:");
        if (data) follower.onEvent(JSON.parse(data) as T, field("id:")?.trim());
      }
    });
  }
}
