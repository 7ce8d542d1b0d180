// One session that moves through all four APIs, judged by the vendors' own types.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, before, test } from "node:test";

import { SPRAG, World } from "../world/world.js";
import { objections } from "./types.js";
import { APIS, Vendor, stream } from "./vendor.js";

const DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const MODELS = [
  "chat/gpt-5.5",
  "openai/gpt-5.5",
  "anthropic/claude-sonnet-4-5",
  "anthropic/claude-sonnet-5-5",
  "google/gemini-3.8-flash",
];
const SEALS = { responses: "sealed-by-openai", messages: "sealed-by-anthropic", gemini: "sealed-by-google" };

const vendor = new Vendor();
const server = createServer(vendor.handle);
let world;

async function sprag(...args) {
  const { code, stdout, stderr } = await world.run(SPRAG, ...args);
  assert.equal(code, 0, stderr);
  return stdout;
}

before(async () => {
  await once(server.listen(0, "127.0.0.1"), "listening");
  const options = { baseURL: `http://127.0.0.1:${server.address().port}/v1`, apiKey: "unused" };
  const provider = Object.fromEntries(MODELS.map((model) => [model.split("/")[0], { options }]));
  world = await World.create({
    files: { "dot.png": Buffer.from(DOT, "base64"), "a.pdf": "%PDF-1.4\n", "schema.json": '{"type": "object"}' },
    config: { model: MODELS[0], provider, enabled_providers: Object.keys(provider) },
  });

  await sprag("run", "begin", "--file=a.pdf");
  for (const round of ["before", "after"]) {
    for (const model of MODELS) {
      vendor.queue = ["calls"];
      assert.equal(await sprag("run", "-c", round, `--model=${model}`, "--variant=high"), "All read.\n");
    }
    if (round === "before") await sprag("session", "compact");
  }
  // These force a call, and fail since the streams never make it.
  for (const model of MODELS) await world.run(SPRAG, "run", "json", `--model=${model}`, "--schema=schema.json");
});

after(async () => {
  server.close();
  await world?.close();
});

test("every request and every event fits its vendor's types", () => {
  const sent = vendor.requests.map(({ api, body }) => [`Requests["${api}"]`, body]);
  const played = APIS.flatMap((api) =>
    [...stream(api, "calls"), ...stream(api, "answer")].map((event) => [`Events["${api}"]`, event]),
  );
  for (const api of Object.keys(SEALS)) played.push(...stream(api, "search").map((event) => [`Events["${api}"]`, event]));
  const spoiled = APIS.map((api) => {
    const { body } = vendor.requests.findLast((request) => request.api === api);
    return [`Requests["${api}"]`, JSON.parse(JSON.stringify(body).replace('"description":', '"unheard_of":'))];
  });

  const found = objections([...spoiled, ...sent, ...played]);
  for (const [objection] of found.slice(0, spoiled.length)) assert.match(objection, /unheard_of/);
  assert.deepEqual([...new Set(found.slice(spoiled.length).flat())], []);
});

test("signed reasoning goes back to its own vendor, and to no other", () => {
  for (const [owner, seal] of Object.entries(SEALS)) {
    const given = vendor.requests.filter(({ body }) => JSON.stringify(body).includes(seal)).map(({ api }) => api);
    assert.deepEqual([...new Set(given)], [owner]);
  }
});

test("every call has exactly one result, under an id that no other call has", () => {
  const PAIRS = {
    chat: ({ messages }) => [
      messages.flatMap(({ tool_calls = [] }) => tool_calls.map(({ id }) => id)),
      messages.flatMap(({ tool_call_id = [] }) => tool_call_id),
    ],
    responses: ({ input }) =>
      ["function_call", "function_call_output"].map((kind) =>
        input.filter(({ type }) => type === kind).map(({ call_id }) => call_id),
      ),
    messages: ({ messages }) =>
      ["id", "tool_use_id"].map((field) => messages.flatMap(({ content }) => content.flatMap((it) => it[field] ?? []))),
  };
  for (const { api, body } of vendor.requests.filter((request) => request.api in PAIRS)) {
    const [calls, results] = PAIRS[api](body);
    assert.deepEqual([...new Set(calls)], results);
    assert.equal(calls.length, results.length);
  }
});

test("Gemini gets a signature on each turn of calls, and all their results in the next", () => {
  const histories = vendor.requests.filter(({ api }) => api === "gemini").map(({ body }) => body.contents);
  const having = (turn, field) => turn.parts.filter((part) => part[field]);
  assert.ok(histories.flat().some((turn) => having(turn, "functionCall").length));
  for (const turns of histories) {
    for (const [place, turn] of turns.entries()) {
      const calls = having(turn, "functionCall");
      if (!calls.length) continue;
      assert.ok(calls[0].thoughtSignature);
      assert.equal(turns[place - 1].role, "user");
      assert.equal(having(turns[place + 1], "functionResponse").length, calls.length);
    }
  }
});
