import type { VNode } from "preact";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";
const PATHS = {
  ring: RING,
  spinner: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  pause: `${RING}M6.4 5.8v4.4M9.6 5.8v4.4`,
  alert: `${RING}M8 4.9v3.6M8 11v.1`,
  done: `${RING}M5.3 8.2l1.9 1.9 3.5-4`,
  failed: `${RING}M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4`,
  stopped: `${RING}M3.7 12.3l8.6-8.6`,
  landed: "M1.5 8h3.7M10.8 8h3.7M8 5.2a2.8 2.8 0 1 0 0 5.6 2.8 2.8 0 0 0 0-5.6z",
  chat: "M2.5 3h11v8H8l-3 2.5V11H2.5z",
  check: "M3.5 8.5l3 3 6-7",
  cross: "M4 4l8 8M12 4l-8 8",
  plus: "M8 3v10M3 8h10",
  chevron: "M6 4l4 4-4 4",
  back: "M13 8H3M7 4L3 8l4 4",
  undo: "M5.5 3L2.5 6l3 3M2.5 6h7a3.75 3.75 0 0 1 0 7.5H6",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.3 10.3l3.2 3.2",
  theme: `${RING}M8 1.75v12.5M8 5l3-2.2M8 8.5l5.2-3.8M8 12l6.1-4.5`,
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
