// Values that outlast a reload, and that the tabs of one browser share.

import { type Signal, signal } from "@preact/signals";

const PREFIX = "sprag:";
const known = new Map<string, { value: Signal<unknown>; initial: unknown }>();

/** The same name always gives the same signal. Setting it to `initial` frees its storage. */
export function stored<T>(name: string, initial: T): Signal<T> {
  const key = PREFIX + name;
  const found = known.get(key);
  if (found) return found.value as Signal<T>;
  const value = signal(parse(localStorage.getItem(key), initial));
  known.set(key, { value, initial });
  value.subscribe((now) => {
    const json = JSON.stringify(now);
    try {
      if (json === JSON.stringify(initial)) localStorage.removeItem(key);
      else localStorage.setItem(key, json);
    } catch {
      // The storage is full, so the value lasts only as long as the tab.
    }
  });
  return value;
}

/** Frees all values whose names end like this. */
export function forget(ending = ""): void {
  for (const key of Object.keys(localStorage))
    if (key.startsWith(PREFIX) && key.endsWith(ending)) localStorage.removeItem(key);
}

function parse<T>(json: string | null, initial: T): T {
  return json === null ? initial : (JSON.parse(json) as T);
}

addEventListener("storage", ({ key, newValue }) => {
  const found = known.get(key ?? "");
  if (found) found.value.value = parse(newValue, found.initial);
});
