// Holds the table of routes in the manual, the stories and the server to one another.

import assert from "node:assert/strict";
import { test } from "node:test";

import { documentedRoutes } from "../world/manual.js";
import { faultsOfAnswer, faultsOfEvent, LOGIN, operationOf, operations } from "./contract.js";
import { exercised, story } from "./story.js";

const documented = documentedRoutes("opencode2.md");

test("the stories have used exactly the routes in the manual", () => {
  assert.deepEqual([...exercised].sort(), documented.toSorted());
});

story("every other route of OpenCode 2 is a JSON 404", async ({ server, session }) => {
  const id = (await session()).split("/").at(-1);
  for (const { name, method, path } of operations.filter((it) => !documented.includes(it.name))) {
    const response = await fetch(server.url + path.replaceAll(":id", id), {
      method,
      headers: { authorization: LOGIN },
    });
    assert.equal(response.status, 404, name);
    assert.match((await response.json()).message, /does not offer/, name);
  }
});

test("the contract refuses what the document does not allow", () => {
  const failed = { id: "evt_1", type: "session.execution.failed", data: { error: { type: "unknown", message: "" } } };
  const forms = operationOf("GET", "/api/session/ses_1/form");
  assert.deepEqual([faultsOfEvent(failed), faultsOfAnswer(forms, 200, { data: [] })], [[], []]);

  const wrong = [
    faultsOfEvent({ ...failed, type: "session.asleep" }),
    faultsOfEvent({ ...failed, data: { error: "words" } }),
    faultsOfAnswer(forms, 200, { data: [{ id: "frm_1" }] }),
    faultsOfAnswer(forms, 418, {}),
  ];
  assert.deepEqual(
    wrong.map((faults) => faults.length),
    [1, 1, 1, 1],
  );
});
