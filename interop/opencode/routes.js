// Holds the table of routes in the manual, the stories and the server to one another.

import assert from "node:assert/strict";
import { test } from "node:test";

import { documentedRoutes } from "../world/manual.js";
import { faultsOfAnswer, faultsOfEvent, faultsOfGlobalEvent, operationOf, operations } from "./contract.js";
import { exercised, story } from "./story.js";

test("the stories have used exactly the routes in the manual", () => {
  assert.deepEqual([...exercised].sort(), documentedRoutes("opencode.md").sort());
});

story("every other route of OpenCode is a JSON 404", async ({ server, session }) => {
  // Its document also has an early form of the second line's routes.
  const [{ sessionID }, documented] = [await session(), ["opencode.md", "opencode2.md"].flatMap(documentedRoutes)];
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
