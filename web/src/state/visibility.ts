// A browser allows six connections to a server, and a person may open twenty tabs. So hidden tabs hold none.

/** How soon to ask again, after a failure or for what may change at any moment. */
export const POLL_MS = 1000;

/** Starts `work` whenever the tab comes into view, and aborts it when it leaves. Returns a function that ends this. */
export function whileVisible(work: (stop: AbortSignal) => Promise<void>): () => void {
  let current: AbortController | undefined;
  const update = () => {
    current?.abort();
    current = new AbortController();
    if (!document.hidden) void work(current.signal);
  };
  update();
  document.addEventListener("visibilitychange", update);
  return () => {
    current?.abort();
    document.removeEventListener("visibilitychange", update);
  };
}

/** Ends early on `stop`. */
export function pause(ms: number, stop: AbortSignal): Promise<void> {
  const end = AbortSignal.any([stop, AbortSignal.timeout(ms)]);
  return new Promise((resolve) => (end.aborted ? resolve() : end.addEventListener("abort", () => resolve())));
}
