// Opens the page at its end, and keeps it there as it grows, until the reader scrolls up.

import { useLayoutEffect, useRef } from "preact/hooks";

import { isAtEnd, placeLeft } from "../state/address";

export function useStickToEnd(): void {
  const isStuck = useRef(placeLeft()?.isAtEnd ?? true);
  useLayoutEffect(() => {
    const page = document.documentElement;
    let lastY = 0;
    const onScroll = () => {
      if (scrollY > lastY && isAtEnd()) isStuck.current = true;
      else if (scrollY < lastY && !isAtEnd()) isStuck.current = false;
      lastY = scrollY;
    };
    // What a reader opens should stay where it is.
    const onClick = ({ target }: MouseEvent) => {
      if (target instanceof Element && target.closest("summary")) isStuck.current = false;
    };
    const observer = new ResizeObserver(() => {
      if (!isStuck.current) return;
      scrollTo(0, page.scrollHeight);
      lastY = scrollY;
    });
    const listening = new AbortController();
    observer.observe(document.body);
    addEventListener("scroll", onScroll, { passive: true, signal: listening.signal });
    addEventListener("click", onClick, { signal: listening.signal });
    return () => {
      observer.disconnect();
      listening.abort();
    };
  }, []);
}
