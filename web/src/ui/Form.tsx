import type { ComponentChildren, VNode } from "preact";

interface Props {
  onSubmit: () => void;
  class?: string;
  label?: string;
  children: ComponentChildren;
}

/** Ctrl-Enter or Command-Enter submits it, also from a text area. */
export function Form({ onSubmit, label, ...rest }: Props): VNode {
  return (
    <form
      {...rest}
      aria-label={label}
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
      onKeyDown={(event) => {
        if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        if (!event.repeat) event.currentTarget.requestSubmit();
      }}
    />
  );
}
