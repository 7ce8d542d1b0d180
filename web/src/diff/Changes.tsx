// The diff of a task or a session, for review.

import type { VNode } from "preact";
import { useEffect, useMemo } from "preact/hooks";

import type { Diff } from "../api/types";
import { param, setParam } from "../state/address";
import { useAction } from "../state/useAction";
import { revealed } from "../text/escapes";
import { plural, sumOf } from "../text/format";
import { Button } from "../ui/Button";
import { Choices } from "../ui/Choices";
import { Notice, Problem } from "../ui/Notice";
import { LineCounts } from "../ui/State";
import { CommentBox } from "./CommentBox";
import { asMessage, blankComment, type Comments, keyOf, placeOf } from "./comments";
import { File } from "./File";
import { type FileDiff, parseDiff } from "./parse";

interface Props {
  diff: Diff;
  comments: Comments;
  /** Undefined once it takes no more messages. */
  send: ((text: string) => Promise<void>) | undefined;
}

export function Changes({ diff, comments, send }: Props): VNode {
  const files = useMemo(() => parseDiff(diff.diff), [diff.diff]);
  const [isSplit, chosen] = [param("layout") === "split", param("file")];
  const drawn = useMemo(
    () => files.map((file) => <File file={file} isSplit={isSplit} comments={send && comments} />),
    [files, isSplit, Boolean(send)],
  );
  useEffect(() => scrollToFile(chosen), []);
  const sum = (count: "added_lines" | "removed_lines") => sumOf(files, (file) => file[count]);
  return (
    <>
      {diff.is_cut && <Notice tone="attention">This diff is too long to show whole. Read the rest with git.</Notice>}
      {files.length === 0 ? (
        <p class="empty">No file has changed.</p>
      ) : (
        <div class="toolbar">
          <span>
            {plural(files.length, "file")}{" "}
            <LineCounts size={{ added_lines: sum("added_lines"), removed_lines: sum("removed_lines") }} />
          </span>
          <span class="muted hint">{send && "Press a line's number to comment on it."}</span>
          <Choices
            label="Layout"
            name="layout"
            options={[
              ["", "Unified"],
              ["split", "Side by side"],
            ]}
          />
        </div>
      )}
      <Outdated files={files} comments={comments} />
      <div class="changes">
        {files.length > 1 && <FileList files={files} chosen={chosen} />}
        <div class="diff">{drawn}</div>
      </div>
      {send && <SendBar comments={comments} send={send} />}
    </>
  );
}

function scrollToFile(path: string): void {
  const file = document.querySelector(`.file[data-path="${CSS.escape(path)}"]`);
  file?.scrollIntoView();
  file?.querySelector("summary")?.focus({ preventScroll: true });
}

function FileList({ files, chosen }: { files: FileDiff[]; chosen: string }): VNode {
  const choose = (path: string) => {
    setParam("file", path);
    scrollToFile(path);
  };
  const entry = (file: FileDiff) => {
    const slash = file.path.lastIndexOf("/");
    return (
      <button type="button" aria-current={file.path === chosen} title={file.path} onClick={() => choose(file.path)}>
        <span class="file-name">
          {revealed(file.path.slice(slash + 1))} <small>{revealed(file.path.slice(0, slash + 1))}</small>
        </span>
        <LineCounts size={file} />
      </button>
    );
  };
  return (
    <nav class="file-list" aria-label="Files">
      {useMemo(() => files.map(entry), [files, chosen])}
    </nav>
  );
}

/** Comments whose lines have changed since are still sent, so they must still be seen. */
function Outdated({ files, comments }: { files: FileDiff[]; comments: Comments }): VNode {
  const outdated = comments.value.filter((comment) => {
    const lines = files.filter((file) => file.path === comment.path).flatMap((file) => file.lines);
    return !lines.some(
      (line) => line.text === comment.code && keyOf(blankComment(comment.path, line)) === keyOf(comment),
    );
  });
  return (
    <>
      {outdated.map((comment) => (
        <div class="card outdated" key={keyOf(comment)}>
          <p class="muted">
            {placeOf(comment)} has changed since. It was <code>{revealed(comment.code.trim())}</code>
          </p>
          <CommentBox comment={comment} comments={comments} />
        </div>
      ))}
    </>
  );
}

function SendBar({ comments, send }: { comments: Comments; send: (text: string) => Promise<void> }): VNode | null {
  const action = useAction();
  const written = comments.value.filter((comment) => comment.text.trim());
  if (written.length === 0) return null;
  const sendAll = async () => {
    await send(asMessage(written));
    comments.value = comments.value.filter(
      (it) => !written.some((sent) => keyOf(sent) === keyOf(it) && sent.text === it.text),
    );
  };
  return (
    <div class="dock">
      <Problem error={action.error} />
      <div class="send-bar">
        <span>{plural(written.length, "comment")}</span>
        <Button look="primary" isOff={action.isBusy} onPress={() => action.run(sendAll)}>
          Send to the agent
        </Button>
      </div>
    </div>
  );
}
