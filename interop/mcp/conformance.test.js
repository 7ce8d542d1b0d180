// The protocol's official conformance suite for clients, at each revision that a scenario belongs to.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { PATIENCE_MS } from "../world/until.js";

/** All of them test optional extensions. docs/mcp.md says why Sprag does not have these. */
const LEFT_OUT = [
  "auth/client-credentials-basic",
  "auth/client-credentials-jwt",
  "auth/dpop",
  "auth/dpop-nonce",
  "auth/enterprise-managed-authorization",
  "auth/wif-jwt-bearer",
  "sep-2640-client-no-prefetch",
  "sep-2640-client-verify-digest",
  "sep-2640-client-verify-frontmatter",
  "sep-2640-client-verify-size",
];
/** The revision 2025-06-18 differs from its successor in nothing that the suite checks. */
const REVISIONS = ["2025-03-26", "2025-11-25", "2026-07-28"];

const SUITE = ["--import=./conformance/preload.js", "../node_modules/@modelcontextprotocol/conformance/dist/index.js"];
const cwd = fileURLToPath(new URL(".", import.meta.url));
const suite = (...args) => promisify(execFile)(process.execPath, [...SUITE, ...args], { cwd });

const listed = (await suite("list", "--client")).stdout.matchAll(/^ {2}- (\S+) \[(.*)\]$/gm);
const scenarios = [...listed].map(([, name, tags]) => [name, REVISIONS.filter((it) => tags.includes(it))]);

test("only the scenarios that are known to be left out are", () => {
  const unrun = scenarios.filter(([, revisions]) => revisions.length === 0).map(([name]) => name);
  assert.deepEqual(unrun.sort(), LEFT_OUT);
});

describe("conformance", { concurrency: 2 }, () => {
  for (const [name, revisions] of scenarios) {
    for (const revision of revisions) {
      test(`${name} at ${revision}`, async () => {
        const client = ["--command=node conformance/client.js", `--timeout=${PATIENCE_MS}`];
        const ran = await suite("client", ...client, `--scenario=${name}`, `--spec-version=${revision}`).catch((it) => it);
        assert.match(ran.stdout + ran.stderr, /Passed: (\d+)\/\1, 0 failed, 0 warnings[^]*OVERALL: PASSED/);
      });
    }
  }
});
