// `sprag run` drives the real `opencode serve`, through a proxy that cuts its connections.

import assert from "node:assert/strict";
import fs from "node:fs";
import { after, before, test } from "node:test";

import { bash, call, fail, say } from "../world/model.js";
import { until } from "../world/until.js";
import { OPENCODE, SPRAG, World } from "../world/world.js";
import { Proxy, isPrompt, isStream } from "./proxy.js";

const SCHEMA = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
const WITH_SCHEMA = "--schema=schema.json";
const COUNT = "echo x >> count";
// Runs until the test creates the file `go`.
const GATED = `${COUNT}; until [ -e go ]; do sleep 0.02; done`;
const HANG = { text: "thinking", finish: "hang" };
const answer = (n) => call("StructuredOutput", { n });

let world, server;

before(async () => {
  const config = { permission: { bash: { "*": "allow", "touch *": "ask" } } };
  world = await World.create({ files: { "schema.json": JSON.stringify(SCHEMA) }, config });
  server = await world.serve(OPENCODE);
  // The first turn loads most of OpenCode, which can take longer than `until` waits.
  const { id } = await ask("POST", "/session", {});
  await ask("POST", `/session/${id}/message`, { parts: [{ type: "text", text: world.model.script(say("ready")) }] });
});
after(() => world.close());

async function ask(method, path, body) {
  const headers = { "content-type": "application/json" };
  return (await fetch(server.url + path, { method, headers, body: JSON.stringify(body) })).json();
}

const sessions = async () => (await ask("GET", "/session")).map(({ id }) => id);
const asked = (prompt, times) => until(() => world.model.requests(prompt).length >= times);
const counted = () => until(() => world.read("count"));

function story(name, tell) {
  test(name, { timeout: 120_000 }, async (context) => {
    for (const id of await sessions()) await ask("DELETE", `/session/${id}`);
    world.git("clean", "--force");
    const proxy = await Proxy.to(server.url);
    context.after(() => proxy.stop());
    await tell({ proxy, run: (...args) => world.run(SPRAG, "run", "--attach", proxy.url, ...args) });
  });
}

/** Cuts the stream, and lets no new one through until the turn has been aborted. */
function blind(proxy) {
  let isAborted = false;
  proxy.drops = (request) => {
    isAborted ||= request.url.includes("/abort");
    return isStream(request) && !isAborted;
  };
  proxy.cut(isStream);
}

function assertEnded(ran, code, stdout, stderr = /(?:)/) {
  assert.deepEqual([ran.code, ran.stdout], [code, stdout], ran.stderr);
  assert.match(ran.stderr, stderr);
}

story("words are streamed without the prompt, tokens are added up, and the session is deleted", async ({ run }) => {
  const ran = await run("--format=json", world.model.script({ ...bash(COUNT), text: "first this. " }, say("all done")));
  const lines = ran.stdout.trim().split("\n").map((line) => JSON.parse(line));
  const of = (kind) => lines.flatMap(({ type, text }) => (type === kind ? text : [])).join("");
  assert.deepEqual([of("text"), of("call")], ["first this. all done", `bash ${COUNT}`]);
  const { usage, answer: text } = lines.at(-1);
  assert.deepEqual([text, usage.input, usage.output, await sessions()], ["all done", 60, 14, []]);
});

story("a stream that is cut before a tool is joined again", async ({ proxy, run }) => {
  let hasCut = false;
  proxy.drops = (request) => {
    if (isPrompt(request)) {
      hasCut = true;
      proxy.cut(isStream);
    }
    return false;
  };
  const ran = await run(WITH_SCHEMA, "--auto", world.model.script(bash(`touch made; ${COUNT}`), answer(1)));
  assertEnded(ran, 0, '{"n":1}\n');
  assert.deepEqual([hasCut, world.read("count")], [true, "x\n"]);
});

story("a turn whose stream and reply are both cut after a tool is rejoined", async ({ proxy, run }) => {
  const running = run(WITH_SCHEMA, world.model.script(bash(GATED), answer(2)));
  await counted();
  proxy.cut();
  world.write("go", "");
  assertEnded(await running, 0, '{"n":2}\n', /Rejoining/);
  assert.equal(world.read("count"), "x\n");
});

story("a stream that stays cut before a tool is retried, since the history shows none", async ({ proxy, run }) => {
  const prompt = world.model.script(HANG, bash(COUNT), say("done"));
  const running = run(prompt);
  await asked(prompt, 1);
  blind(proxy);
  assertEnded(await running, 0, "done\n", /Trying again/);
  assert.deepEqual([world.read("count"), await sessions()], ["x\n", []]);
});

story("a tool that only the history shows withholds the retry", async ({ proxy, run }) => {
  proxy.drops = (request) => {
    if (isPrompt(request)) blind(proxy);
    return false;
  };
  const ran = await run(world.model.script(bash(COUNT), HANG));
  assertEnded(ran, 4, "", /not retried: the failed turn already ran tools/);
  const [kept] = await sessions();
  assert.deepEqual([world.read("count"), ran.stderr.includes(kept)], ["x\n", true]);
  assert.deepEqual(await ask("GET", "/session/status"), {});
});

story("a history that cannot be read proves nothing", async ({ proxy, run }) => {
  const prompt = world.model.script(HANG);
  const running = run(WITH_SCHEMA, prompt);
  await asked(prompt, 1);
  blind(proxy);
  assertEnded(await running, 4, "", /not retried: could not verify/);
  assert.equal(world.model.requests(prompt).length, 1);
});

story("a prompt that never arrived is sent again", async ({ proxy, run }) => {
  let prompts = 0;
  proxy.drops = (request) => isPrompt(request) && prompts++ === 0;
  assertEnded(await run(WITH_SCHEMA, world.model.script(bash(COUNT), answer(3))), 0, '{"n":3}\n');
  assert.equal(world.read("count"), "x\n");
});

story("the wording of a final error does not earn it a retry", async ({ run }) => {
  const prompt = world.model.script(fail(400, "no such field: connection reset"));
  assertEnded(await run(prompt), 1, "", /no such field/);
  assert.deepEqual([world.model.requests(prompt).length, await sessions()], [1, []]);
});

story("JSON that comes as words is taken, and a schema need not be an object", async ({ run }) => {
  assertEnded(await run(WITH_SCHEMA, world.model.script(say('Here: {"n": 4}'))), 0, '{"n":4}\n');
  world.write("list.json", '{"type": "array"}');
  assertEnded(await run("--schema=list.json", world.model.script(say("[5]"))), 0, "[5]\n");
});

story("requests are refused without --auto, a subagent's too", async ({ run }) => {
  const script = () => {
    const prompt = world.model.script(bash("touch made"), say("tried"));
    return world.model.script(call("task", { description: "Try", prompt, subagent_type: "general" }), say("done"));
  };
  assertEnded(await run(script()), 0, "done\n", /Refused bash touch made/);
  assert.equal(world.read("made"), undefined);
  assertEnded(await run("--auto", script()), 0, "done\n");
  assert.equal(world.read("made"), "");
});

story("an unknown model is named", async ({ run }) => {
  assertEnded(await run("--model=local/absent", "hello"), 1, "", /absent/);
});

story("a named session is continued and kept", async ({ run }) => {
  const { id } = await ask("POST", "/session", { title: "Mine" });
  for (const n of [6, 7]) {
    assertEnded(await run(WITH_SCHEMA, "--session", id, world.model.script(answer(n))), 0, `{"n":${n}}\n`);
  }
  assert.deepEqual(await sessions(), [id]);
});

story("a message id repeats an answer, and never the work of a turn that failed", async ({ run }) => {
  const good = ["--message-id=good", world.model.script(say("once"))];
  for (let time = 0; time < 2; time++) assertEnded(await run(...good), 0, "once\n");
  const bad = ["--message-id=bad", world.model.script(bash(COUNT), fail(400, "no"), bash(COUNT))];
  assertEnded(await run(...bad), 1, "");
  assertEnded(await run(...bad), 4, "", /cannot resume/);
  assert.equal(world.read("count"), "x\n");
});

test("a managed OpenCode ends when its driver is killed", { timeout: 120_000 }, async () => {
  const program = world.path("../serve.sh");
  const script = `#!/bin/sh\necho $$ $PPID > "${world.path("../pids")}"\nexec "${OPENCODE}" "$@"\n`;
  fs.writeFileSync(program, script, { mode: 0o755 });
  const prompt = world.model.script(bash("echo here > managed"), HANG);
  const running = world.run(SPRAG, "run", "--server-bin", program, prompt);
  await asked(prompt, 2);
  const [managed, driver] = world.read("../pids").trim().split(" ");
  process.kill(Number(driver), "SIGKILL");
  await running;
  await until(async () => /^(Z|$)/.test(await state(managed)));
  assert.equal(world.read("managed"), "here\n");
});

const state = async (pid) => (await world.run("ps", "-o", "stat=", "-p", pid)).stdout.trim();
