// Colours code. The result is plain data, so no markup is ever parsed.

import type { RootContent } from "hast";
import bash from "highlight.js/lib/languages/bash";
import c from "highlight.js/lib/languages/c";
import cpp from "highlight.js/lib/languages/cpp";
import csharp from "highlight.js/lib/languages/csharp";
import css from "highlight.js/lib/languages/css";
import diff from "highlight.js/lib/languages/diff";
import dockerfile from "highlight.js/lib/languages/dockerfile";
import go from "highlight.js/lib/languages/go";
import ini from "highlight.js/lib/languages/ini";
import java from "highlight.js/lib/languages/java";
import javascript from "highlight.js/lib/languages/javascript";
import json from "highlight.js/lib/languages/json";
import kotlin from "highlight.js/lib/languages/kotlin";
import makefile from "highlight.js/lib/languages/makefile";
import markdown from "highlight.js/lib/languages/markdown";
import php from "highlight.js/lib/languages/php";
import python from "highlight.js/lib/languages/python";
import ruby from "highlight.js/lib/languages/ruby";
import rust from "highlight.js/lib/languages/rust";
import sql from "highlight.js/lib/languages/sql";
import swift from "highlight.js/lib/languages/swift";
import typescript from "highlight.js/lib/languages/typescript";
import xml from "highlight.js/lib/languages/xml";
import yaml from "highlight.js/lib/languages/yaml";
import { createLowlight, type LanguageFn } from "lowlight";

export interface Token {
  text: string;
  class: string;
}

/** The grammars are regular expressions, which can take very long on generated files. */
const MAX_LINE_CHARS = 1000;
const MAX_CHARS = 60_000;
const GRAMMARS: Record<string, LanguageFn> = {
  bash,
  c,
  cpp,
  csharp,
  css,
  diff,
  dockerfile,
  go,
  ini,
  java,
  javascript,
  json,
  kotlin,
  makefile,
  markdown,
  php,
  python,
  ruby,
  rust,
  sql,
  swift,
  typescript,
  xml,
  yaml,
};

let highlighter: ReturnType<typeof createLowlight> | undefined;

/** The tokens of each line. `language` is a name, an extension or a path. */
export function highlight(lines: string[], language: string): Token[][] {
  highlighter ??= createLowlight(GRAMMARS);
  const [name, code] = [language.split(/[./]/).at(-1) ?? "", lines.join("\n")];
  if (!highlighter.registered(name) || code.length > MAX_CHARS || lines.some((line) => line.length > MAX_LINE_CHARS)) {
    return lines.map((text) => [{ text, class: "" }]);
  }
  const tokens: Token[][] = [[]];
  const add = (node: RootContent, outer: string): void => {
    if (node.type === "element") {
      const [own] = node.properties.className as string[];
      for (const child of node.children) add(child, own ?? outer);
    } else if (node.type === "text") {
      node.value.split("\n").forEach((text, at) => {
        if (at > 0) tokens.push([]);
        if (text) tokens.at(-1)?.push({ text, class: outer });
      });
    }
  };
  for (const node of highlighter.highlight(name, code).children) add(node, "");
  return tokens;
}
