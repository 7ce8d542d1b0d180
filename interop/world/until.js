// Waits for a condition instead of a duration.

import { setTimeout as sleep } from "node:timers/promises";

export const PATIENCE_MS = 60_000;
const POLL_MS = 10;

/** Resolves to the first truthy value of `look`. */
export async function until(look, pollMs = POLL_MS) {
  const deadline = Date.now() + PATIENCE_MS;
  while (Date.now() < deadline) {
    const value = await look();
    if (value) return value;
    await sleep(pollMs);
  }
  throw new Error(`still false after ${PATIENCE_MS} ms: ${look}`);
}
