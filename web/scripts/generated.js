// Writes a generated file or, with --check, fails if the committed one differs.

import fs from "node:fs";

export function keep(path, content, command) {
  if (!process.argv.includes("--check")) return fs.writeFileSync(path, content);
  if (fs.readFileSync(path, "utf8") !== content) {
    console.error(`${path} is stale: run \`${command}\` in web/`);
    process.exitCode = 1;
  }
}
