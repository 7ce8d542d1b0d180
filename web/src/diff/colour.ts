// Colours the lines of a diff, and marks the words that differ between partners.

import { diffWordsWithSpace } from "diff";

import { revealed } from "../text/escapes";
import { highlight, type Token } from "../text/highlight";
import type { Line } from "./parse";

const MAX_COMPARED_CHARS = 500;
/** Lines that have less than this share in common are simply different. */
const MIN_LIKENESS = 0.4;

/** In a file with CRLF every line would end in a mark, so it is shown only where the line's end has changed. */
function shown({ text, partner }: Line): string {
  return revealed(partner && !partner.text.endsWith("\r") ? text : text.replace(/\r$/, ""));
}

/** Each side is highlighted as the code that it is, so that a comment or a string can span lines. */
export function colour(lines: Line[], path: string): Map<Line, Token[]> {
  const tokens = new Map<Line, Token[]>();
  for (const side of ["removed", "added"]) {
    const code = lines.filter(({ kind }) => kind === side || kind === "context");
    const highlighted = highlight(code.map(shown), path);
    code.forEach((line, at) => tokens.set(line, marked(highlighted[at] ?? [], changedRanges(line))));
  }
  return tokens;
}

function changedRanges(line: Line): [number, number][] {
  if (!line.partner || line.text.length + line.partner.text.length > 2 * MAX_COMPARED_CHARS) return [];
  const [own, other] = [shown(line), shown(line.partner)];
  const ranges: [number, number][] = [];
  let [at, common] = [0, 0];
  for (const { added, removed, value } of diffWordsWithSpace(other, own)) {
    if (added) ranges.push([at, at + value.length]);
    else if (!removed) common += value.trim().length;
    if (!removed) at += value.length;
  }
  return common >= MIN_LIKENESS * Math.max(own.trim().length, other.trim().length) ? ranges : [];
}

function marked(tokens: Token[], ranges: [number, number][]): Token[] {
  if (ranges.length === 0) return tokens;
  let end = 0;
  return tokens.flatMap((token) => {
    const start = end;
    end += token.text.length;
    const cuts = [start, ...ranges.flat().filter((cut) => cut > start && cut < end)];
    return cuts.map((cut, at) => ({
      text: token.text.slice(cut - start, (cuts[at + 1] ?? end) - start),
      class: ranges.some(([from, to]) => from <= cut && cut < to) ? `${token.class} changed` : token.class,
    }));
  });
}
