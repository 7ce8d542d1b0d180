import { signal } from "@preact/signals";
import type { VNode } from "preact";

import type { OverviewRow } from "../api/types";
import { hrefOf } from "../state/address";
import { ago, cost, duration } from "../text/format";
import { Icon } from "../ui/Icon";
import { blocksOf, Lazy } from "../ui/Lazy";
import { LineCounts, State } from "../ui/State";

const BLOCK_ROWS = 20;
const ROW_PX = 57;

const now = signal(Date.now());
setInterval(() => (now.value = Date.now()), 20_000);

interface Props {
  rows: OverviewRow[];
  /** Given if each row is to name its repository. */
  repositoryNames?: Map<string, string>;
}

export function Rows({ rows, repositoryNames }: Props): VNode {
  return (
    <div class="card">
      {blocksOf(rows, BLOCK_ROWS).map((block, at) => (
        <Lazy height={block.length * ROW_PX} isEager={at === 0} text={() => block.map((row) => row.title).join("\n")}>
          {() => block.map((row) => <Row key={row.key} row={row} repository={repositoryNames?.get(row.project_id)} />)}
        </Lazy>
      ))}
    </div>
  );
}

function hrefTo({ kind, project_id, id, state, needs_person }: OverviewRow): string {
  if (kind === "session") return hrefOf("sessions", id);
  if (kind === "run") return hrefOf("runs", project_id, id);
  // A task that is done is opened for its diff.
  return hrefOf("tasks", project_id, id, ...(state === "done" && !needs_person ? ["changes"] : []));
}

function Row({ row, repository }: { row: OverviewRow; repository: string | undefined }): VNode {
  const name = { task: row.id, run: `gate run ${row.id}`, session: "session" }[row.kind];
  return (
    <a class="row" href={hrefTo(row)}>
      <State state={row.state === "done" && row.needs_person ? "held back" : row.state} />
      <span class="row-title">{row.title || "Untitled"}</span>
      <span class="row-note">
        {repository && <b>{repository}</b>}
        <span class="row-name">{name}</span>
        {row.note && <span>{row.note}</span>}
      </span>
      <span class="row-facts">
        <span class="row-check">
          {row.check && row.check !== "pending" && (
            <span class={row.check === "passed" ? "good" : "bad"} title={`Its check has ${row.check}`}>
              <Icon name={row.check === "passed" ? "check" : "cross"} /> check<span class="unseen"> {row.check}</span>
            </span>
          )}
        </span>
        <span class="row-size">{row.size && row.size.files > 0 && <LineCounts size={row.size} />}</span>
        <span class="row-time">{row.seconds ? duration(row.seconds * 1000) : ""}</span>
        <span class="row-cost">{row.cost_usd ? cost(row.cost_usd) : ""}</span>
        <span class="row-age">{ago(row.updated_at, now.value)}</span>
      </span>
    </a>
  );
}
