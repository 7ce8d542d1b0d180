// Holds the table of routes in the manual, the stories and the server to one another.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";

import { faultsOfAnswer, faultsOfEvent, faultsOfGlobalEvent, operationOf, operations } from "./contract.js";
import { exercised, story } from "./story.js";

/** In a row, methods apply to the paths that follow them, and what is in parentheses is no route. */
function documentedRoutes() {
  const manual = fs.readFileSync(new URL("../../docs/reference/opencode.md", import.meta.url), "utf8");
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

test("the stories have used exactly the routes in the manual", () => {
  assert.deepEqual([...exercised].sort(), documentedRoutes().sort());
});

story("every other route of OpenCode is a JSON 404", async ({ server, session }) => {
  const [{ sessionID }, documented] = [await session(), documentedRoutes()];
  for (const { name, method, path } of operations.filter((it) => !documented.includes(it.name))) {
    const response = await fetch(server.url + path.replaceAll(":id", sessionID), { method });
    assert.deepEqual([response.status, response.headers.get("content-type")], [404, "application/json"], name);
    await response.json();
  }
});

test("the contract refuses what the document does not allow", () => {
  const idle = { id: "evt_1", type: "session.idle", properties: { sessionID: "ses_1" } };
  const todos = operationOf({ method: "GET", url: "http://localhost/session/ses_1/todo" });
  assert.deepEqual([faultsOfEvent(idle), faultsOfGlobalEvent({ directory: "/", payload: idle })], [[], []]);

  const wrong = [
    faultsOfEvent({ ...idle, type: "session.asleep" }),
    faultsOfEvent({ ...idle, properties: { sessionID: "1" } }),
    faultsOfEvent({ ...idle, properties: { ...idle.properties, extra: true } }),
    faultsOfGlobalEvent({ payload: idle }),
    faultsOfAnswer(todos, 200, [{ content: "no status" }]),
    faultsOfAnswer(todos, 418, {}),
  ];
  assert.deepEqual(
    wrong.map((faults) => faults.length),
    wrong.map(() => 1),
  );
});
