import type { VNode } from "preact";
import { useMemo } from "preact/hooks";

import { asPrinted, revealed } from "./escapes";
import { highlight, type Token } from "./highlight";

export const spans = (tokens: Token[]): (VNode | string)[] =>
  tokens.map((token) => (token.class ? <span class={token.class}>{token.text}</span> : token.text));

export function Code({ text, language }: { text: string; language: string }): VNode {
  const lines = useMemo(() => highlight(revealed(text).split("\n"), language), [text, language]);
  return <pre class="code">{lines.map((tokens, at) => [at > 0 && "\n", spans(tokens)])}</pre>;
}

/** What a command has printed. It opens at its end, where the result is, and stays there as more comes. */
export function Output({ text, label }: { text: string; label: string }): VNode {
  const printed = useMemo(() => asPrinted(text).trimEnd(), [text]);
  return (
    <div class="output" role="group" aria-label={label} tabIndex={0}>
      <pre>{printed}</pre>
    </div>
  );
}

/** A message of Sprag's, which puts commands between backticks. */
export function Message({ text }: { text: string }): VNode {
  return <>{text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? <code>{part}</code> : part))}</>;
}
