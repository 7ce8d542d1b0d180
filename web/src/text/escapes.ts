// Characters that would make text look like something that it is not.

/* eslint-disable no-control-regex -- finding control characters is the point */
const HIDDEN =
  /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;
const TERMINAL_ESCAPE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))/g;

/** Spells them out, for code and commands that a person is to judge. */
export function revealed(text: string): string {
  const code = (char: string) => char.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0") ?? "";
  return text.replace(HIDDEN, (char) => (char === "\r" ? "␍" : `‹U+${code(char)}›`));
}

/** A command's output as a terminal would leave it, without the colours. */
export function asPrinted(output: string): string {
  const lines = output.replace(TERMINAL_ESCAPE, "").split("\n");
  return revealed(lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n"));
}
