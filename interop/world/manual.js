// Reads a table of routes from the manual.

import fs from "node:fs";

/** In a row, methods apply to the paths that follow them, and what is in parentheses is no route. */
export function documentedRoutes(page) {
  const manual = fs.readFileSync(new URL(`../../docs/reference/${page}`, import.meta.url), "utf8");
  const rows = manual
    .split("## Routes")[1]
    .split("\n## ")[0]
    .matchAll(/^\|(.*)\|(.*)\|$/gm);
  return [...rows].flatMap(([, area, cell]) => {
    const prefix = area.match(/`(.+)`/)?.[1].concat("/") ?? "";
    const words = [...cell.replaceAll(/\(.*?\)/g, "").matchAll(/`(.+?)`/g)].map(([, code]) => code).join(" ");
    return [...words.matchAll(/((?:[A-Z]+ )+)([^A-Z]+)/g)].flatMap(([, methods, paths]) =>
      split(methods).flatMap((method) =>
        split(paths)
          .flatMap(expand)
          .map((path) => `${method} ${prefix}${path}`),
      ),
    );
  });
}

const split = (words) => words.trim().split(" ");

function expand(path) {
  const [start, choices = ""] = path.split(/[{}]/);
  return choices.split(",").map((choice) => start + choice);
}
