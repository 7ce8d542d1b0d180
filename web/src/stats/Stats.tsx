// Cost and outcomes over time, by repository and model.

import type { VNode } from "preact";

import { api } from "../api/client";
import type { Bucket } from "../api/types";
import { param } from "../state/address";
import { useTitle } from "../state/title";
import { usePolled } from "../state/usePolled";
import { capitalized, compact, cost, plural, shortName, sumOf } from "../text/format";
import { Choices, Select } from "../ui/Choices";
import { Notice, Pending } from "../ui/Notice";
import { Chart, type Series } from "./Chart";

const POLL_MS = 15_000;
const HOUR_MS = 3_600_000;
const PERIODS: [string, string][] = [
  ["1", "24 hours"],
  ["7", "7 days"],
  ["", "30 days"],
  ["90", "90 days"],
];
const OUTCOMES = ["landed", "done", "failed", "cancelled"] as const;
/** More colours than this cannot be told apart. */
const MAX_SERIES = 6;

const whole = (count: number): string => count.toLocaleString("en");

/** The last 24 hours or the last days, in the reader's time zone. */
function slotsOf(days: number): { start: number; label: string }[] {
  const length = days === 1 ? 24 : days;
  return Array.from({ length }, (_, at) => {
    const [start, back] = [new Date(), length - 1 - at];
    if (days === 1) start.setTime(start.setMinutes(0, 0, 0) - back * HOUR_MS);
    else start.setHours(-24 * back, 0, 0, 0);
    const label = start.toLocaleString(
      undefined,
      days === 1 ? { timeStyle: "short" } : { month: "short", day: "numeric" },
    );
    return { start: start.getTime(), label };
  });
}

export function Stats(): VNode {
  const days = Number(PERIODS.find(([value]) => value === param("days"))?.[0]) || 30;
  const { data, error } = usePolled(
    (signal) => api.GET("/stats", { params: { query: { days: days + 1 } }, signal }),
    POLL_MS,
    days,
  );
  useTitle("Stats");
  if (!data) return <Pending error={error} />;
  const names = new Map(data.repositories.map(({ id, path }) => [id, shortName(path, data.repositories)]));
  const models = [...new Set(data.buckets.flatMap((bucket) => bucket.model ?? []))].sort();
  const [repository, model, isByModel] = [param("repository"), param("model"), param("by") === "model"];
  const slots = slotsOf(days);
  const buckets = data.buckets
    .filter((bucket) => (!repository || bucket.project_id === repository) && (!model || bucket.model === model))
    .map((bucket) => ({ ...bucket, slot: slots.findLastIndex(({ start }) => start <= bucket.at) }))
    .filter(({ slot }) => slot >= 0);
  const perSlot = (some: typeof buckets, amount: (bucket: Bucket) => number) => {
    const values = slots.map(() => 0);
    for (const bucket of some) values[bucket.slot] = (values[bucket.slot] ?? 0) + amount(bucket);
    return values;
  };
  const nameOf = (it: Bucket) =>
    isByModel ? (it.model ?? "other agents") : (names.get(it.project_id ?? "") ?? "removed folders");
  const unpriced = sumOf(buckets, (bucket) => bucket.unpriced_requests);
  const isPriced = buckets.some((bucket) => bucket.known_cost_usd > 0);
  const spent = (bucket: Bucket) => (isPriced ? bucket.known_cost_usd : bucket.tokens);
  const groups = [...new Set(buckets.map(nameOf))]
    .map((name) => ({ name, buckets: buckets.filter((bucket) => nameOf(bucket) === name) }))
    .sort((a, b) => sumOf(b.buckets, spent) - sumOf(a.buckets, spent));
  const rest = { name: "others", buckets: groups.slice(MAX_SERIES).flatMap((group) => group.buckets) };
  const spending = [...groups.slice(0, MAX_SERIES), rest].map(({ name, buckets }, at): Series => ({
    name,
    fill: `fill-${at}`,
    values: perSlot(buckets, spent),
  }));
  const outcomes = OUTCOMES.map((name): Series => ({
    name: capitalized(name),
    fill: `fill-${name}`,
    values: perSlot(buckets, (it) => it[name]),
  }));
  const labels = slots.map(({ label }) => label);
  return (
    <div class="page">
      <h1 class="unseen">Stats</h1>
      <div class="toolbar">
        <Choices label="Period" name="days" options={PERIODS} />
        <Select label="Repository" name="repository" options={[["", "All repositories"], ...names]} />
        <Select
          label="Model"
          name="model"
          options={[["", "All models"], ...models.map((it): [string, string] => [it, it])]}
        />
        <Choices
          label="Group"
          name="by"
          options={[
            ["", "By repository"],
            ["model", "By model"],
          ]}
        />
      </div>
      {buckets.length === 0 ? (
        <p class="empty">No work was done in this time.</p>
      ) : (
        <>
          {unpriced > 0 && (
            <Notice tone="muted">
              The cost leaves out {plural(unpriced, "request")} with no known price. Give their models a{" "}
              <code>cost</code> in the settings.
            </Notice>
          )}
          <div class="cards">
            <Chart
              title={isPriced ? "Cost" : "Tokens"}
              labels={labels}
              series={spending}
              format={isPriced ? cost : compact}
            />
            <Chart title="Tasks that ended" labels={labels} series={outcomes} format={whole} isCount />
          </div>
          <Table heading={isByModel ? "Model" : "Repository"} groups={groups} />
        </>
      )}
    </div>
  );
}

function Table({ heading, groups }: { heading: string; groups: { name: string; buckets: Bucket[] }[] }): VNode {
  return (
    <div class="card wide" role="group" aria-label="Totals" tabIndex={0}>
      <table class="totals">
        <thead>
          <tr>
            {[heading, "Cost", "Tokens", "Requests", ...OUTCOMES.map(capitalized)].map((name) => (
              <th scope="col">{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {groups.map(({ name, buckets }) => (
            <tr>
              <th scope="row">{name}</th>
              <td>
                {buckets.some((it) => it.unpriced_requests) && "at least "}
                {cost(sumOf(buckets, (it) => it.known_cost_usd))}
              </td>
              <td>{compact(sumOf(buckets, (it) => it.tokens))}</td>
              {(["requests", ...OUTCOMES] as const).map((count) => (
                <td>{whole(sumOf(buckets, (it) => it[count]))}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
