// A diff as git prints it, by file and by line.

import { parsePatch, type StructuredPatch } from "diff";

export interface Line {
  kind: "context" | "added" | "removed" | "note";
  text: string;
  /** Its numbers before and after the change. */
  old?: number;
  new?: number;
  /** The line that it replaces, or that replaces it. */
  partner?: Line;
}

export interface FileDiff {
  path: string;
  /** What happened to the file, if more than a change of its lines. */
  remark: string;
  lines: Line[];
  added_lines: number;
  removed_lines: number;
}

const HEADER = /^(diff --git|index|---|\+\+\+|(new|deleted) file mode|(old|new) mode|(dis)?similarity|rename|copy) /;

export function parseDiff(diff: string): FileDiff[] {
  return diff
    .split(/\n(?=diff --git )/)
    .filter((text) => text.trim())
    .map(parseFile);
}

function parseFile(text: string): FileDiff {
  const start = text.indexOf("\n@@ ");
  const [head, body] = start < 0 ? [text, ""] : [text.slice(0, start), text.slice(start + 1)];
  const lines = body
    ? body
        .replace(/\n$/, "")
        .split(/\n(?=@@ )/)
        .flatMap(linesOf)
    : [];
  // The library reads only the names, since it refuses a hunk that was cut.
  const names = tryToParse(head);
  const [before, after] = [names?.oldFileName, names?.newFileName].map((name) => name?.replace(/^[ab]\//, ""));
  const notes = head.split("\n").filter((line) => line && !HEADER.test(line));
  const remarks = [
    names?.isCreate && (names.newMode === "120000" ? "new link" : "new"),
    names?.isDelete && "deleted",
    names?.isRename && `renamed from ${before ?? ""}`,
    names?.isCopy && `copied from ${before ?? ""}`,
    names?.oldMode && names.newMode && names.oldMode !== names.newMode && `mode ${names.oldMode} → ${names.newMode}`,
  ];
  return {
    path: (after === "/dev/null" ? before : after) ?? head.split("\n", 1).join(),
    remark: remarks.filter(Boolean).join(", "),
    lines: [...notes.map((text): Line => ({ kind: "note", text })), ...lines],
    added_lines: lines.filter((line) => line.kind === "added").length,
    removed_lines: lines.filter((line) => line.kind === "removed").length,
  };
}

function tryToParse(text: string): StructuredPatch | undefined {
  try {
    const patches = parsePatch(text);
    return patches.length === 1 ? patches[0] : undefined;
  } catch {
    return undefined;
  }
}

function unnumbered(text: string): Line {
  const kind = ({ "+": "added", "-": "removed", " ": "context" } as const)[text.charAt(0)];
  return kind ? { kind, text: text.slice(1) } : { kind: "note", text };
}

function linesOf(hunk: string): Line[] {
  const [heading = "", ...lines] = hunk.split("\n");
  const startAfter = (sign: string) => parseInt(heading.slice(heading.indexOf(sign) + 1));
  const isWholeFile = startAfter("-") === 0 || startAfter("+") === 0;
  let oldStart = startAfter("-");
  let newStart = startAfter("+");
  let removed: Line[] = [];
  let paired = 0;
  const numbered = lines.map(unnumbered).map((line) => {
    if (line.kind === "note") return line;
    if (line.kind !== "added") line.old = oldStart++;
    if (line.kind !== "removed") line.new = newStart++;
    if (line.kind === "context" || (line.kind === "removed" && paired > 0)) [removed, paired] = [[], 0];
    if (line.kind === "removed") removed.push(line);
    const partner = line.kind === "added" ? removed[paired++] : undefined;
    if (partner) [line.partner, partner.partner] = [partner, line];
    return line;
  });
  return isWholeFile ? numbered : [{ kind: "note", text: heading }, ...numbered];
}

/** The old and the new side of each row. */
export function sideBySide(lines: Line[]): [Line | undefined, Line | undefined][] {
  return lines.flatMap((line): [Line | undefined, Line | undefined][] => {
    if (line.kind === "removed") return [[line, line.partner]];
    if (line.kind === "added") return line.partner ? [] : [[undefined, line]];
    return [[line, line]];
  });
}
