import type { ComponentChildren, VNode } from "preact";

import { useTitle } from "../state/title";

/** Where the server cuts one. */
const MAX_TITLE_CHARS = 80;

interface Props {
  title: string;
  /** Those that are false or empty are left out. */
  facts: ComponentChildren[];
  buttons: ComponentChildren;
}

/** The top of a task, a session or a gate run. */
export function Head({ title, facts, buttons }: Props): VNode {
  useTitle(title);
  return (
    <div class="head" tabIndex={-1} data-keeps-focus>
      <h1 title={title}>{title.length === MAX_TITLE_CHARS ? `${title}…` : title}</h1>
      <div class="facts">{facts.map((fact) => (fact ? <span>{fact}</span> : null))}</div>
      <div class="buttons">{buttons}</div>
    </div>
  );
}
