import type { ComponentChildren, VNode } from "preact";

import { api } from "../api/client";
import type { Finding } from "../api/types";
import { Diff } from "../diff/File";
import { usePolled } from "../state/usePolled";
import { Output } from "../text/Code";
import { revealed } from "../text/escapes";
import { Markdown } from "../text/Markdown";
import { Disclosure } from "../ui/Disclosure";
import { Notice, Pending } from "../ui/Notice";

const TONES = { error: "bad", warning: "attention", info: "muted" };

export interface RunPath {
  id: string;
  run: string;
}

interface Props {
  finding: Finding;
  path: RunPath;
  /** Stands in place of its state. */
  choice?: ComponentChildren;
}

export function FindingView({ finding, path, choice }: Props): VNode {
  const { id, step, severity, state, description, file, line, output } = finding;
  return (
    <article class="finding">
      <div class="finding-head">
        <span class={`tag tone-${state === "open" ? TONES[severity] : "muted"}`}>{severity}</span>
        <span class="muted">{step}</span>
        {file && <code>{revealed(line ? `${file}:${line}` : file)}</code>}
        <span class="finding-state">{choice ?? state}</span>
      </div>
      <Markdown text={description} />
      {output && (
        <Disclosure summary="Output" isOpen={state === "open"}>
          {() => <Output text={output} label={`Output of ${id}`} />}
        </Disclosure>
      )}
      <Disclosure summary="Changes">{() => <Changes path={{ ...path, finding: id }} />}</Disclosure>
    </article>
  );
}

function Changes({ path }: { path: RunPath & { finding: string } }): VNode {
  const { data, error } = usePolled((signal) =>
    api.GET("/projects/{id}/runs/{run}/findings/{finding}/diff", { params: { path }, signal }),
  );
  if (!data) return <Pending error={error} />;
  return (
    <>
      {data.is_cut && <Notice tone="attention">This diff is too long to show whole. Read the rest with git.</Notice>}
      {data.diff.trim() ? <Diff text={data.diff} /> : <p class="muted">The branch has not changed this file.</p>}
    </>
  );
}
