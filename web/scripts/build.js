// Builds the files that the server embeds.

import fs from "node:fs";

import { build } from "esbuild";

import { keep } from "./generated.js";

const outdir = "../crates/server/page";
const { outputFiles, metafile } = await build({
  entryPoints: ["src/index.html", "src/icon.svg", "src/app.css", { in: "src/main.tsx", out: "app" }],
  loader: { ".html": "copy", ".svg": "copy" },
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome123", "firefox120", "safari17.5"],
  legalComments: "none",
  lineLimit: 500,
  metafile: true,
  write: false,
});
for (const { path, text } of outputFiles) keep(path, text, "npm run build");

const folders = Object.keys(metafile.inputs).flatMap(
  (input) => input.match(/^node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [],
);
const notices = [...new Set(folders)].sort().map((folder) => {
  const { name, version } = JSON.parse(fs.readFileSync(`${folder}/package.json`, "utf8"));
  const licence = fs.readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
  return `======== ${name} ${version}\n\n${fs.readFileSync(`${folder}/${licence}`, "utf8").trim()}\n`;
});
keep(
  `${outdir}/NOTICES`,
  ["The board's page is built from these packages of npm.\n", ...notices].join("\n"),
  "npm run build",
);
