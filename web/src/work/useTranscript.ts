// Follows a session from its first event on.

import { useEffect, useState } from "preact/hooks";

import type { ApiError } from "../api/client";
import { follow } from "../api/stream";
import type { Update } from "../api/types";
import { Transcript } from "./transcript";

/** History comes in a burst. It is shown once that has paused, so that the page opens at its end. */
const PAUSE_MS = 40;
const MAX_WAIT_MS = 2000;

export function useTranscript(session: string): [Transcript | undefined, ApiError | undefined] {
  const [shown, setShown] = useState<Transcript>();
  const [error, setError] = useState<ApiError>();
  useEffect(() => {
    let transcript = new Transcript();
    let since = Date.now();
    let timer = 0;
    const showAfter = (ms: number) => {
      if (Date.now() - since > MAX_WAIT_MS && timer) return;
      clearTimeout(timer);
      timer = setTimeout(() => setShown(transcript), ms);
    };
    const stop = follow<Update>({
      path: () => `/sessions/${encodeURIComponent(session)}/updates?after=${transcript.lastId}`,
      onOpen: () => {
        setError(undefined);
        showAfter(10 * PAUSE_MS);
      },
      onEvent: (update, id) => {
        transcript.apply(update, id);
        showAfter(PAUSE_MS);
      },
      onError: (failure) => {
        // The server has gone back to an older copy of its data.
        if (failure.code === "gone") [transcript, since, timer] = [new Transcript(), Date.now(), 0];
        else setError(failure);
      },
    });
    return () => {
      clearTimeout(timer);
      stop();
    };
  }, [session]);
  return [shown, error];
}
