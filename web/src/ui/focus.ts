// Moves the keyboard's focus.

const STEPS: Record<string, number> = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

/** A handler that steps among the elements which match, by the arrow keys or by j and k. */
export function stepAmong(selector: string): (event: KeyboardEvent) => void {
  return (event) => {
    const step = event.ctrlKey || event.metaKey || event.altKey ? undefined : STEPS[event.key];
    if (!step || !(event.target instanceof HTMLElement) || !event.target.matches(selector)) return;
    const all = [...document.querySelectorAll<HTMLElement>(selector)];
    event.preventDefault();
    all[all.indexOf(event.target) + step]?.focus();
  };
}

/** When the control that has the focus goes, as after an answer, the nearest `data-keeps-focus` around it takes over. */
export function keepFocus(): void {
  let last: { control: Element; keeper: HTMLElement | null } | undefined;
  addEventListener("focusin", ({ target: control }) => {
    if (control instanceof Element) last = { control, keeper: control.closest("[data-keeps-focus]") };
  });
  new MutationObserver(() => {
    if (!last || last.control.isConnected || document.activeElement !== document.body) return;
    last.keeper?.focus({ preventScroll: true });
    last = undefined;
  }).observe(document.body, { childList: true, subtree: true });
}
