// Draws a model's Markdown from its tokens. HTML in it stays text, and an image becomes a link.

import { Lexer, type MarkedToken, type Token } from "marked";
import type { ComponentChildren, VNode } from "preact";
import { useMemo } from "preact/hooks";

import { Code } from "./Code";
import { revealed } from "./escapes";

/** The lexer is quadratic on some text, such as thousands of unclosed marks in one paragraph. */
const MAX_CHARS = 200_000;
const MAX_PARAGRAPH_MARKS = 2000;
const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', "#39": "'", nbsp: "\u00a0" };

export function Markdown({ text }: { text: string }): VNode {
  return <div class="markdown">{useMemo(() => drawText(text), [text])}</div>;
}

export function ExternalLink({ href, children }: { href: string; children: ComponentChildren }): VNode {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return <span title={href}>{children}</span>;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

function drawText(text: string): ComponentChildren {
  const plain = <p class="verbatim">{text}</p>;
  const isDense = (paragraph: string) => paragraph.split(/[*_[>]/).length > MAX_PARAGRAPH_MARKS;
  if (text.length > MAX_CHARS || text.split("\n\n").some(isDense)) return plain;
  try {
    return drawAll(Lexer.lex(text));
  } catch {
    // It is nested too deeply.
    return plain;
  }
}

const drawAll = (tokens: Token[]): ComponentChildren[] => (tokens as MarkedToken[]).map(draw);

function draw(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case "paragraph":
      return <p>{drawAll(token.tokens)}</p>;
    case "heading":
      // The page's own headings are the ones that a screen reader steps through.
      return <p class={`heading-${token.depth} heading`}>{drawAll(token.tokens)}</p>;
    case "code":
      return <Code text={token.text} language={token.lang?.split(" ")[0] ?? ""} />;
    case "blockquote":
      return <blockquote>{drawAll(token.tokens)}</blockquote>;
    case "list": {
      const items = token.items.map((item) => <li>{drawAll(item.tokens)}</li>);
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table": {
      const cells = (row: typeof token.header, Cell: "th" | "td") => (
        <tr>
          {row.map((cell) => (
            <Cell style={{ textAlign: cell.align }}>{drawAll(cell.tokens)}</Cell>
          ))}
        </tr>
      );
      return (
        <div class="wide" role="group" aria-label="Table" tabIndex={0}>
          <table>
            <thead>{cells(token.header, "th")}</thead>
            <tbody>{token.rows.map((row) => cells(row, "td"))}</tbody>
          </table>
        </div>
      );
    }
    case "strong":
      return <strong>{drawAll(token.tokens)}</strong>;
    case "em":
      return <em>{drawAll(token.tokens)}</em>;
    case "del":
      return <del>{drawAll(token.tokens)}</del>;
    case "codespan":
      return <code>{revealed(token.text)}</code>;
    case "link":
      return <ExternalLink href={token.href}>{drawAll(token.tokens)}</ExternalLink>;
    case "image":
      return <ExternalLink href={token.href}>[image: {token.text || token.href}]</ExternalLink>;
    case "text":
      if (token.tokens) return drawAll(token.tokens);
      return token.text.replace(/&(amp|lt|gt|quot|#39|nbsp);/g, (all, name: string) => ENTITIES[name] ?? all);
    case "escape":
      return token.text;
    case "html":
      return token.block ? <p class="verbatim">{token.raw.trimEnd()}</p> : token.raw;
    case "br":
      return <br />;
    case "hr":
      return <hr />;
    case "space":
    case "def":
      return null;
    default:
      return token.raw;
  }
}
