// Keeps something from the server current, by asking again.

import { useEffect, useRef, useState } from "preact/hooks";

import { type ApiError, dataOf, unlessOffline } from "../api/client";
import { pause, POLL_MS, whileVisible } from "./visibility";

export interface Polled<T> {
  data: T | undefined;
  /** Why the server has refused the last attempt. */
  error: ApiError | undefined;
  /** Asks now. An answer that is on its way is older, and is dropped. */
  refresh: () => void;
}

/** Asks again `everyMs` after each answer, or without that only after a failure. A new `version` asks at once. */
export function usePolled<T>(
  ask: (signal: AbortSignal) => Promise<{ data?: T }>,
  everyMs?: number,
  version?: string | number,
): Polled<T> {
  const [state, setState] = useState<{ data?: T; error?: ApiError }>({});
  const [round, setRound] = useState(0);
  const lastJson = useRef("");
  useEffect(
    () =>
      whileVisible(async (stop) => {
        for (let waitMs = 0 as number | undefined; waitMs !== undefined && !stop.aborted;) {
          try {
            const data = await dataOf(ask(stop));
            const json = JSON.stringify(data);
            if (json !== lastJson.current) setState({ data });
            lastJson.current = json;
            waitMs = everyMs;
          } catch (error) {
            if (error instanceof DOMException && error.name === "AbortError") return;
            const refusal = unlessOffline(error);
            setState((state) => ({ ...state, error: refusal }));
            lastJson.current = "";
            waitMs = refusal?.code === "not_found" ? undefined : (everyMs ?? POLL_MS);
          }
          await pause(waitMs ?? 0, stop);
        }
      }),
    [everyMs, version, round],
  );
  return { data: state.data, error: state.error, refresh: () => setRound((round) => round + 1) };
}
