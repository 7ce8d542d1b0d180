// What the views need of a task or a session.

import { randomHex } from "../api/client";
import type { Answer, Diff, TaskDetails } from "../api/types";
import { stored } from "../state/stored";

export interface Work {
  session: string;
  /** Of its first tab. */
  href: string;
  isBusy: boolean;
  asks: Pick<TaskDetails, "pending_permissions" | "pending_question">;
  /** Changes whenever its diff or its timeline may have. */
  version: string;
  diff: (signal: AbortSignal) => Promise<{ data?: Diff }>;
  answer: (body: Answer) => Promise<unknown>;
  /** Undefined if it takes no messages. */
  send: ((message: { id: string; text: string }) => Promise<unknown>) | undefined;
  refresh: () => void;
}

/** Text that is sent again after a failure, or after a reload, keeps its id, and so is accepted once. */
export async function sendOnce({ session, send, refresh }: Work, text: string): Promise<void> {
  const unconfirmed = stored<{ id: string; text: string } | null>(`unconfirmed:${session}`, null);
  if (unconfirmed.value?.text !== text) unconfirmed.value = { id: `web_${randomHex(12)}`, text };
  await send?.(unconfirmed.value);
  unconfirmed.value = null;
  refresh();
}
