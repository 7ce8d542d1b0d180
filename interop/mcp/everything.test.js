// `sprag run` uses the protocol's reference server, over each transport.

import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { after, before, describe, test } from "node:test";
import { fileURLToPath } from "node:url";

import { call, say } from "../world/model.js";
import { API_KEY, SPRAG, World } from "../world/world.js";

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const EVERYTHING = beside("../node_modules/@modelcontextprotocol/server-everything/dist/index.js");
const TIMEOUT_MS = 6000;

const remotes = [];
after(() => remotes.forEach((remote) => remote.kill()));

async function startRemote(transport, route) {
  const options = { execArgv: ["--import", beside("loopback.js")], env: {}, stdio: "ignore" };
  remotes.push(fork(EVERYTHING, [transport], options));
  const [port] = await once(remotes.at(-1), "message");
  return { type: "remote", url: `http://127.0.0.1:${port}${route}` };
}

const transports = {
  stdio: async () => ({ type: "local", command: [process.execPath, EVERYTHING, "stdio"] }),
  "streamable HTTP": () => startRemote("streamableHttp", "/mcp"),
  "HTTP with SSE": () => startRemote("sse", "/sse"),
};

for (const [transport, start] of Object.entries(transports)) {
  describe(transport, () => {
    let world;

    before(async () => {
      world = await World.create();
      world.config.provider.local.models.scripted.attachment = true;
      world.config.mcp = { ref: await start() };
    });
    after(() => world.close());

    /** Returns the last request to the model, and the results in it. */
    async function play(replies, timeout = 0) {
      world.config.mcp.ref.timeout = timeout;
      world.env.OPENCODE_CONFIG_CONTENT = JSON.stringify(world.config);
      const prompt = world.model.script(...replies, say("done"));
      const ran = await world.run(SPRAG, "run", prompt);
      assert.equal(ran.code, 0, ran.stderr);
      const request = world.model.requests(prompt).at(-1);
      return { request, results: request.messages.filter(({ role }) => role === "tool").map((it) => it.content) };
    }

    test("tools are offered with their schemas, and every kind of result reaches the model", async () => {
      const expected = [
        [call("ref_echo", { message: "héllo\n☃" }), /Echo: héllo\n☃/],
        [call("mcp_search", { query: "sum of numbers" }), /^Call these with mcp_call.\n\nref_get-sum: /],
        [call("mcp_call", { name: "ref_get-sum", arguments: { a: 2, b: 40 } }), /42/],
        [call("ref_get-sum", { a: "two" }), /invalid/i],
        [call("ref_get-structured-content", { location: "Chicago" }), /"temperature"/],
        [call("ref_get-resource-links", { count: 1 }), /demo:\/\//],
        [call("ref_get-resource-reference", {}), /plaintext resource/],
        [call("ref_mcp_resources", {}), /^demo:\/\/resource\/dynamic\/text\/\{resourceId\}/],
        [call("ref_mcp_resources", { uri: "demo://resource/dynamic/blob/1" }), /base64 blob/],
        [call("ref_trigger-elicitation-request", {}), /declined[^]*cannot ask anybody here/],
        [call("ref_get-env", {}), /^\{/],
        [call("ref_get-tiny-image", {}), /result-1\.png is attached/],
      ];
      const { request, results } = await play(expected.map(([reply]) => reply));
      expected.forEach(([, pattern], index) => assert.match(results[index], pattern));
      const sum = request.tools.find((tool) => tool.function.name === "ref_get-sum");
      assert.deepEqual(sum.function.parameters.required, ["a", "b"]);
      assert.match(JSON.stringify(request.messages), /data:image\/png;base64,iVBOR/);
      assert.doesNotMatch(results.join(), new RegExp(`${API_KEY}|OPENCODE_CONFIG_CONTENT`));
    });

    test("a prompt is a command", async () => {
      world.env.OPENCODE_CONFIG_CONTENT = JSON.stringify(world.config);
      const city = world.model.script(say("done"));
      const ran = await world.run(SPRAG, "run", "--command=ref:args-prompt", city, "New", "Mexico");
      assert.equal(ran.code, 0, ran.stderr);
      assert.match(world.model.requests(city)[0].messages.at(-1).content, /weather in script-\d+, New Mexico/);
    });

    test("progress keeps a long call alive, and silence ends one without costing the server", async () => {
      const long = (duration, steps) => call("ref_trigger-long-running-operation", { duration, steps });
      const { results } = await play([long(7, 14), long(600, 1), call("ref_echo", { message: "on" })], TIMEOUT_MS);
      assert.match(results[0], /completed/);
      assert.match(results[1], /outcome is unknown.*did not answer in 6s/);
      assert.equal(results[2], "Echo: on");
    });
  });
}
