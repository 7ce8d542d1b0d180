// Stacked bars over time.

import type { VNode } from "preact";

import { sumOf } from "../text/format";

export interface Series {
  name: string;
  /** The class that gives it its colour. */
  fill: string;
  /** One for each label. */
  values: number[];
}

interface Props {
  title: string;
  labels: string[];
  series: Series[];
  format: (value: number) => string;
  /** Its values are whole numbers, and so the lines of its grid are too. */
  isCount?: boolean;
}

/** Two steps of 1, 2 or 5 times a power of ten that reach `most`. */
function stepFor(most: number): number {
  const power = 10 ** Math.floor(Math.log10(most / 2));
  return power * ([1, 2, 5].find((factor) => 2 * factor * power >= most) ?? 10);
}

export function Chart({ title, labels, series: all, format, isCount }: Props): VNode {
  const series = all.filter(({ values }) => values.some(Boolean));
  const totals = labels.map((_, at) => sumOf(series, ({ values }) => values[at] ?? 0));
  const step = Math.max(stepFor(Math.max(...totals) || 1), isCount ? 1 : 0);
  const describe = (label: string, at: number) => {
    const parts = series.flatMap(({ name, values }) => (values[at] ? `${name} ${format(values[at])}` : []));
    return `${label}: ${parts.join(", ") || "nothing"}`;
  };
  return (
    <section class="card figure">
      <h2>{title}</h2>
      <p class="amount">{format(sumOf(totals, (total) => total))}</p>
      <div class="chart">
        <div class="chart-scale" aria-hidden="true">
          {[2, 1, 0].map((steps) => (
            <span>{format(steps * step)}</span>
          ))}
        </div>
        <div class="chart-bars">
          {labels.map((label, at) => (
            <div role="img" title={describe(label, at)} aria-hidden={!totals[at]}>
              {series.map(({ fill, values }) =>
                values[at] ? <span class={fill} style={{ height: `${(50 * values[at]) / step}%` }} /> : null,
              )}
            </div>
          ))}
        </div>
        <div class="chart-labels" aria-hidden="true">
          {[0, labels.length >> 1, labels.length - 1].map((at) => (
            <span>{labels[at]}</span>
          ))}
        </div>
      </div>
      <ul class="legend">
        {series.map(({ name, fill, values }) => (
          <li>
            <span class={`swatch ${fill}`} /> {name}{" "}
            <span class="muted">{format(sumOf(values, (value) => value))}</span>
          </li>
        ))}
      </ul>
    </section>
  );
}
