// One file of a diff.

import { Fragment, type VNode } from "preact";
import { useMemo } from "preact/hooks";

import { spans } from "../text/Code";
import { revealed } from "../text/escapes";
import type { Token } from "../text/highlight";
import { stepAmong } from "../ui/focus";
import { Icon } from "../ui/Icon";
import { blocksOf, Lazy } from "../ui/Lazy";
import { LineCounts } from "../ui/State";
import { colour } from "./colour";
import { CommentBox, openComment } from "./CommentBox";
import { blankComment, type Comments, keyOf } from "./comments";
import { type FileDiff, type Line, parseDiff, sideBySide } from "./parse";

const BLOCK_ROWS = 60;
const ROW_PX = 20;
const SIGNS = { added: "+", removed: "−", context: "", note: "" };

type Row = (Line | undefined)[];

interface Props {
  file: FileDiff;
  isSplit?: boolean;
  /** Given if its lines take comments. */
  comments?: Comments;
}

/** For a diff inside something else. */
export function Diff({ text }: { text: string }): VNode {
  return <div class="diff">{useMemo(() => parseDiff(text).map((file) => <File file={file} />), [text])}</div>;
}

export function File({ file, isSplit = false, comments }: Props): VNode {
  // A file that only gains or only loses lines would have one side empty.
  const hasSides = isSplit && file.lines.some((it) => it.old) && file.lines.some((it) => it.new);
  const blocks = useMemo(
    () => blocksOf<Row>(hasSides ? sideBySide(file.lines) : file.lines.map((line) => [line]), BLOCK_ROWS),
    [file, hasSides],
  );
  const first = file.lines.find((line) => line.old ?? line.new);
  const textOf = (rows: Row[]) => rows.flatMap((row) => [...new Set(row)].flatMap((it) => it?.text ?? [])).join("\n");
  return (
    <details class="file" open data-path={file.path}>
      <summary>
        <Icon name="chevron" />
        <span class="file-path">{revealed(file.path)}</span>
        <span class="muted">{revealed(file.remark)}</span>
        <LineCounts size={file} />
      </summary>
      <div class={hasSides ? "lines split" : "lines"} onKeyDown={stepAmong(".file[open] button.gutter")}>
        {blocks.map((rows) => (
          <Lazy height={rows.length * ROW_PX} text={() => textOf(rows)}>
            {() => <Block path={file.path} rows={rows} first={first} comments={comments} />}
          </Lazy>
        ))}
      </div>
    </details>
  );
}

interface BlockProps {
  path: string;
  rows: Row[];
  /** The one line of its file that Tab stops at. */
  first: Line | undefined;
  comments: Comments | undefined;
}

function Block({ path, rows, first, comments }: BlockProps): VNode {
  const linesOf = (row: Row) => [...new Set(row)].filter((line) => line !== undefined);
  const drawn = useMemo(() => {
    const tokens = colour(rows.flatMap(linesOf), path);
    const cell = (line: Line | undefined, side: "old" | "new" | "both") =>
      drawLine(line, side, line && tokens.get(line), comments && { comments, path, isStop: line === first });
    return rows.map(([left, ...right]) => {
      if (left?.kind === "note") return <div class="line note">{revealed(left.text)}</div>;
      return right.length ? <div class="pair">{[cell(left, "old"), cell(right[0], "new")]}</div> : cell(left, "both");
    });
  }, [rows, comments]);
  const here = new Map(comments?.value.filter((it) => it.path === path).map((it) => [keyOf(it), it]));
  const boxesOf = (row: Row) =>
    linesOf(row).flatMap((line) => {
      const comment = here.get(keyOf(blankComment(path, line)));
      return comment && comments ? <CommentBox key={keyOf(comment)} comment={comment} comments={comments} /> : [];
    });
  return (
    <>
      {rows.map((row, at) => (
        <Fragment key={at}>
          {drawn[at]}
          {here.size > 0 && boxesOf(row)}
        </Fragment>
      ))}
    </>
  );
}

function drawLine(
  line: Line | undefined,
  side: "old" | "new" | "both",
  tokens: Token[] = [],
  commenting?: { comments: Comments; path: string; isStop: boolean },
): VNode {
  if (!line) return <div class="line absent" />;
  const number = line.new ?? line.old;
  const gutter = [side !== "new" && <span data-number={line.old} />, side !== "old" && <span data-number={line.new} />];
  return (
    <div class={`line ${line.kind}`}>
      {commenting && number ? (
        <button
          type="button"
          class="gutter"
          tabIndex={commenting.isStop ? 0 : -1}
          aria-label={`Comment on ${line.kind === "context" ? "" : `${line.kind} `}line ${number}`}
          onClick={(event) =>
            openComment(commenting.comments, blankComment(commenting.path, line), event.currentTarget)
          }
        >
          {gutter}
        </button>
      ) : (
        <span class="gutter">{gutter}</span>
      )}
      <span class="sign">{SIGNS[line.kind]}</span>
      <code>{spans(tokens)}</code>
    </div>
  );
}
