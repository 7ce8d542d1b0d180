// Long lists are drawn a block at a time, as each comes near the window.

import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

const wakers = new WeakMap<Element, () => void>();
const observer = new IntersectionObserver(
  (entries) => {
    for (const { isIntersecting, target } of entries) if (isIntersecting) wakers.get(target)?.();
  },
  { rootMargin: "1000px 0px" },
);

interface Props {
  /** A guess, in pixels. */
  height: number;
  isEager?: boolean;
  /** Stands in until then, for the browser's search and for screen readers. */
  text: () => string;
  children: () => ComponentChildren;
}

export function Lazy({ height, isEager = false, text, children }: Props): VNode {
  const element = useRef<HTMLDivElement>(null);
  const [isNear, setNear] = useState(isEager);
  useEffect(() => {
    const target = element.current;
    if (!target || isNear) return;
    wakers.set(target, () => setNear(true));
    observer.observe(target);
    return () => observer.unobserve(target);
  }, [isNear]);
  return (
    <div ref={element} class={isNear ? "lazy" : "lazy far"} style={{ "--height": `${height}px` }}>
      {isNear ? children() : text()}
    </div>
  );
}

export function blocksOf<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
}
