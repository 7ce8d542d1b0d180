// The page's address, which holds all that a reload or Back must bring back.

import { signal } from "@preact/signals";

export const HOME = "/web/";
export const address = signal(new URL(location.href));

export const hrefOf = (...parts: (string | number)[]): string => HOME + parts.map(encodeURIComponent).join("/");

const NEAR_END_PX = 60;
const RESTORE_WITHIN_MS = 3000;

/** Where the reader was on leaving a view. */
interface Place {
  y: number;
  isAtEnd: boolean;
}

export const isAtEnd = (): boolean => document.documentElement.scrollHeight - scrollY - innerHeight < NEAR_END_PX;
export const placeLeft = (): Place | null => history.state as Place | null;

/** The browser's own attempt comes before the view has its data. */
function restorePlace(): void {
  const [place, href, deadline] = [placeLeft(), location.href, Date.now() + RESTORE_WITHIN_MS];
  const attempt = () => {
    if (!place || location.href !== href || Date.now() > deadline) return;
    if (document.documentElement.scrollHeight - innerHeight >= place.y) scrollTo(0, place.y);
    else requestAnimationFrame(attempt);
  };
  requestAnimationFrame(attempt);
}

export function navigate(href: string): void {
  history.replaceState({ y: scrollY, isAtEnd: isAtEnd() } satisfies Place, "");
  history.pushState(null, "", href);
  address.value = new URL(location.href);
  scrollTo(0, 0);
}

export const param = (name: string): string => address.value.searchParams.get(name) ?? "";

/** This address with another value for a parameter. An empty one is left out. */
export function withParam(name: string, value: string): string {
  const url = new URL(address.value);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  return url.pathname + url.search;
}

/** Adds no step for Back. */
export function setParam(name: string, value: string): void {
  history.replaceState(null, "", withParam(name, value));
  address.value = new URL(location.href);
}

addEventListener("popstate", () => {
  address.value = new URL(location.href);
  restorePlace();
});

addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  const isPlain = !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey || event.defaultPrevented);
  if (!link?.getAttribute("href")?.startsWith(HOME) || !isPlain) return;
  event.preventDefault();
  if (link.href !== location.href) navigate(link.href);
});
