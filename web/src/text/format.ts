// Numbers, times and names in few characters.

export function cost(usd: number | null | undefined): string {
  if (usd == null) return "cost unknown";
  if (usd > 0 && usd < 0.00095) return "<$0.001";
  const digits = usd > 0 && usd < 0.0995 ? 3 : 2;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 9950) return `${Number((ms / 1000).toFixed(1))} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

export function ago(at: number, now: number): string {
  const minutes = Math.floor((now - at) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

export const compact = (count: number): string =>
  count.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

export const plural = (count: number, noun: string): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const capitalized = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** The server's messages are clauses. One that begins with a name, as in `local (http://…)`, keeps its case. */
export const sentence = (text: string): string =>
  (/^[a-z]+ [^(]/.test(text) ? capitalized(text) : text) + (/[.!?]$/.test(text) ? "" : ".");

/** The last part of a path, or the last two if another path ends alike. */
export function shortName(path: string, others: { path: string }[]): string {
  const end = (path: string, parts: number) => path.split("/").slice(-parts).join("/") || "/";
  return end(path, others.some((other) => other.path !== path && end(other.path, 1) === end(path, 1)) ? 2 : 1);
}

export const sumOf = <T>(items: readonly T[], amount: (item: T) => number): number =>
  items.reduce((sum, item) => sum + amount(item), 0);
