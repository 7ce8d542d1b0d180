import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";

import { Icon } from "./Icon";

interface Props {
  summary: ComponentChildren;
  /** Holds until the reader opens or closes it. */
  isOpen?: boolean;
  class?: string;
  /** Only called while it is open. */
  children: () => ComponentChildren;
}

export function Disclosure({ summary, isOpen = false, children, class: name = "" }: Props): VNode {
  const [chosen, setChosen] = useState<boolean>();
  const open = chosen ?? isOpen;
  return (
    <details
      class={`disclosure ${name}`}
      open={open}
      onToggle={({ currentTarget }) => currentTarget.open !== open && setChosen(currentTarget.open)}
    >
      <summary>
        <Icon name="chevron" />
        {summary}
      </summary>
      {open && <div class="disclosed">{children()}</div>}
    </details>
  );
}
