// Where the time and the money went.

import type { VNode } from "preact";
import { useMemo } from "preact/hooks";

import { api } from "../api/client";
import type { Span } from "../api/types";
import { param } from "../state/address";
import { usePolled } from "../state/usePolled";
import { revealed } from "../text/escapes";
import { compact, cost, duration, sumOf } from "../text/format";
import { Choices } from "../ui/Choices";
import { blocksOf, Lazy } from "../ui/Lazy";
import { Pending } from "../ui/Notice";
import type { Work } from "./work";

const KINDS = { model: "Model", tool: "Tools", subagent: "Subagents", check: "Checks", waiting: "Waiting" };
const BUSY_POLL_MS = 2000;
/** A night of waiting would squeeze all the work into one pixel, so a wait is drawn at most this share of it. */
const MAX_WAIT_SHARE = 0.1;
const BLOCK_ROWS = 50;
const ROW_PX = 30;

interface Bar extends Span {
  ms: number;
  /** The part of `ms` that no earlier span covers, so that calls which ran together count once. */
  ownMs: number;
  /** As shares of the whole. */
  left: number;
  width: number;
}

function layOut(spans: Span[]): Bar[] {
  const working = sumOf(spans, (span) => (span.kind === "waiting" ? 0 : span.ended_at - span.started_at));
  let [covered, skipped, end] = [0, 0, 1];
  const bars = spans.map((span) => {
    const ms = span.ended_at - span.started_at;
    const ownMs = Math.max(0, span.ended_at - Math.max(span.started_at, covered));
    const cut = span.kind === "waiting" ? Math.max(0, ownMs - working * MAX_WAIT_SHARE) : 0;
    skipped += Math.max(0, span.started_at - covered);
    const [left, width] = [Math.max(0, span.started_at - skipped), ms - cut];
    [covered, skipped, end] = [Math.max(covered, span.ended_at), skipped + cut, Math.max(end, left + width)];
    return { ...span, ms, ownMs, left, width };
  });
  return bars.map((bar) => ({ ...bar, left: bar.left / end, width: bar.width / end }));
}

export function Timeline({ work: { session: id, isBusy, version } }: { work: Work }): VNode {
  const { data, error } = usePolled(
    (signal) => api.GET("/sessions/{id}/timeline", { params: { path: { id } }, signal }),
    isBusy ? BUSY_POLL_MS : undefined,
    isBusy ? "" : version,
  );
  const bars = useMemo(() => layOut(data?.spans ?? []), [data]);
  if (!data) return <Pending error={error} />;
  if (bars.length === 0) return <p class="empty">Nothing has happened yet.</p>;
  const order = param("order");
  const weight = (bar: Bar) => (order === "time" ? bar.ms : order === "cost" ? (bar.cost_usd ?? 0) : 0);
  const sorted = bars.toSorted((a, b) => weight(b) - weight(a));
  const isPriced = bars.every((bar) => bar.cost_usd != null);
  return (
    <>
      <div class="cards">
        <Shares title="Time" bars={bars} amount={(bar) => bar.ownMs} format={duration} />
        {isPriced && bars.some((bar) => bar.cost_usd) ? (
          <Shares title="Cost" bars={bars} amount={(bar) => bar.cost_usd ?? 0} format={cost} />
        ) : (
          <Shares title="Tokens" bars={bars} amount={(bar) => bar.tokens} format={compact} />
        )}
      </div>
      <div class="toolbar">
        <h2>Steps</h2>
        <Choices
          label="Order"
          name="order"
          options={[
            ["", "In order"],
            ["time", "Longest"],
            ["cost", "Costliest"],
          ]}
        />
      </div>
      <div class="card spans">
        {blocksOf(sorted, BLOCK_ROWS).map((block, at) => (
          <Lazy height={block.length * ROW_PX} isEager={at === 0} text={() => block.map((bar) => bar.label).join("\n")}>
            {() => block.map((bar) => <SpanRow bar={bar} />)}
          </Lazy>
        ))}
      </div>
    </>
  );
}

interface SharesProps {
  title: string;
  bars: Bar[];
  amount: (bar: Bar) => number;
  format: (amount: number) => string;
}

function Shares({ title, bars, amount, format }: SharesProps): VNode {
  const shares = Object.entries(KINDS)
    .map(([kind, name]) => ({ kind, name, sum: sumOf(bars, (bar) => (bar.kind === kind ? amount(bar) : 0)) }))
    .filter(({ sum }) => sum > 0);
  const total = sumOf(bars, amount);
  return (
    <section class="card figure">
      <h2>{title}</h2>
      <p class="amount">{format(total)}</p>
      <div class="shares" aria-hidden="true">
        {shares.map(({ kind, sum }) => (
          <span class={`fill-${kind}`} style={{ flexGrow: (100 * sum) / total }} />
        ))}
      </div>
      <ul class="legend">
        {shares.map(({ kind, name, sum }) => (
          <li>
            <span class={`swatch fill-${kind}`} /> {name} <span class="muted">{format(sum)}</span>
          </li>
        ))}
      </ul>
    </section>
  );
}

function SpanRow({ bar }: { bar: Bar }): VNode {
  return (
    <div class="span">
      <span class="span-label" title={bar.label}>
        {revealed(bar.label)}
      </span>
      <span class="span-track" aria-hidden="true">
        <span class={`fill-${bar.kind}`} style={{ left: `${bar.left * 100}%`, width: `${bar.width * 100}%` }} />
      </span>
      <span class="number">{duration(bar.ms)}</span>
      <span class="number span-tokens">{bar.tokens > 0 && `${compact(bar.tokens)} tokens`}</span>
      <span class="number">{bar.cost_usd ? cost(bar.cost_usd) : ""}</span>
    </div>
  );
}
