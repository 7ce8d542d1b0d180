import type { VNode } from "preact";

import type { RowState, Size, StepState } from "../api/types";
import { capitalized } from "../text/format";
import { Icon, type IconName } from "./Icon";

export type Tone = "good" | "bad" | "attention" | "busy" | "landed" | "muted";

const LOOKS: Record<RowState | StepState | "held back" | "landing", [IconName, Tone]> = {
  queued: ["ring", "muted"],
  pending: ["ring", "muted"],
  running: ["spinner", "busy"],
  fixing: ["spinner", "busy"],
  landing: ["spinner", "landed"],
  paused: ["pause", "busy"],
  waiting: ["alert", "attention"],
  "held back": ["alert", "attention"],
  done: ["done", "good"],
  passed: ["done", "good"],
  approved: ["done", "good"],
  failed: ["failed", "bad"],
  cancelled: ["stopped", "muted"],
  skipped: ["stopped", "muted"],
  landed: ["landed", "landed"],
  idle: ["chat", "muted"],
};

export function State({ state }: { state: keyof typeof LOOKS }): VNode {
  const [icon, tone] = LOOKS[state];
  return (
    <span class={`state ${tone}`}>
      <Icon name={icon} />
      <span class="state-name">{capitalized(state)}</span>
    </span>
  );
}

export function LineCounts({ size }: { size: Omit<Size, "files"> }): VNode | null {
  if (size.added_lines + size.removed_lines === 0) return null;
  return (
    <span class="line-counts">
      <span class="good">+{size.added_lines.toLocaleString("en")}</span>{" "}
      <span class="bad">−{size.removed_lines.toLocaleString("en")}</span>
    </span>
  );
}
