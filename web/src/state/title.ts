// The tab's title, which counts what waits for a person.

import { effect, signal } from "@preact/signals";
import { useEffect } from "preact/hooks";

import { api, dataOf, needsSignIn } from "../api/client";
import { stored } from "./stored";

const COUNT_EVERY_MS = 4000;
const name = signal("");
/** Whichever tab finds it stale asks for all of them. */
const counted = stored("waiting", { count: 0, at: 0 });

export const waitingCount = (): number => (needsSignIn.value ? 0 : counted.value.count);

export function setWaitingCount(count: number): void {
  counted.value = { count, at: Date.now() };
}

export function useTitle(title: string): void {
  useEffect(() => void (name.value = title), [title]);
}

export function keepTitle(): void {
  effect(() => {
    document.title = `${waitingCount() ? `(${waitingCount()}) ` : ""}${name.value ? `${name.value} · ` : ""}Sprag`;
  });
  setInterval(() => {
    if (needsSignIn.value || Math.abs(Date.now() - counted.value.at) < COUNT_EVERY_MS) return;
    setWaitingCount(counted.value.count);
    dataOf(api.GET("/overview/waiting")).then(
      ({ count }) => setWaitingCount(count),
      () => undefined,
    );
  }, 1000);
}
