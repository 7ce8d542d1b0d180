// Runs what a person has asked for, one thing at a time.

import { useRef, useState } from "preact/hooks";

import { type ApiError, asApiError } from "../api/client";

export interface Action {
  /** Does nothing while an earlier one is on its way. */
  run: (work: () => Promise<unknown>) => void;
  isBusy: boolean;
  error: ApiError | undefined;
}

let started = 0;

/** How many this tab has started. */
export const ownActions = (): number => started;

/** `onSettled` is called after a failure too, which usually means that the page is behind. */
export function useAction(onSettled?: () => void): Action {
  const isRunning = useRef(false);
  const [state, setState] = useState<{ isBusy: boolean; error?: ApiError }>({ isBusy: false });
  const run = (work: () => Promise<unknown>) => {
    if (isRunning.current) return;
    isRunning.current = true;
    started++;
    setState({ isBusy: true });
    void work()
      .then(() => undefined, asApiError)
      .then((error) => {
        isRunning.current = false;
        setState({ isBusy: false, error });
        onSettled?.();
      });
  };
  return { run, isBusy: state.isBusy, error: state.error };
}
