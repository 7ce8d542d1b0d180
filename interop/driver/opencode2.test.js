// `sprag run`, a task and the gate drive the real OpenCode 2, through a proxy that cuts its connections.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { call, fail, say } from "../world/model.js";
import { until } from "../world/until.js";
import { OPENCODE2, SPRAG, World } from "../world/world.js";
import { Proxy } from "./proxy.js";

const PASSWORD = "only-for-this-test";
const SCHEMA = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
const COUNT = "echo x >> count";
const UNTIL_GO = "until [ -e go ]; do sleep 0.02; done";
const HANG = { text: "thinking", finish: "hang" };
// With this header OpenCode 2 gives up at once, instead of retrying for minutes.
const OVERLOADED = { ...fail(503, "overloaded"), headers: { "x-should-retry": "false" } };

const shell = (command, more) => call("shell", { command, ...more });
const delegate = (prompt, more) => call("subagent", { agent: "general", description: "Try", prompt, ...more });
const isStream = ({ url }) => url.startsWith("/api/event");
const isPrompt = ({ url }) => url.includes("/prompt");

let world, server;

before(async () => {
  const permissions = [
    { action: "shell", resource: "touch *", effect: "ask" },
    { action: "external_directory", resource: "*/granted/*", effect: "allow" },
  ];
  const files = { "schema.json": JSON.stringify(SCHEMA) };
  world = await World.create({ files, config: { permissions }, env: { OPENCODE_SERVER_PASSWORD: PASSWORD } });
  server = await world.serve(OPENCODE2);
});
after(() => world.close());

async function ask(method, path, body) {
  const headers = { "content-type": "application/json", authorization: `Basic ${btoa(`opencode:${PASSWORD}`)}` };
  const text = await (await fetch(`${server.url}/api${path}`, { method, headers, body: JSON.stringify(body) })).text();
  return text && JSON.parse(text).data;
}

const sessions = async () => (await ask("GET", "/session?parentID=null")).map(({ id }) => id);
const commands = () => ask("GET", `/shell?location[directory]=${encodeURIComponent(world.repo)}`);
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

function assertEnded(ran, code, stdout, stderr = /(?:)/) {
  assert.deepEqual([ran.code, ran.stdout], [code, stdout], ran.stderr);
  assert.match(ran.stderr, stderr);
}

/** Cuts the stream as the prompt is sent, and lets no new one through. */
function blind(proxy) {
  proxy.drops = (request) => {
    if (!isPrompt(request)) return false;
    proxy.drops = isStream;
    proxy.cut(isStream);
    return false;
  };
}

for (const hasStream of [true, false]) {
  const how = hasStream ? "with the stream" : "without the stream";

  story(`${how}, words and calls are told once, tokens are added up, and the session is deleted`, async (given) => {
    if (!hasStream) blind(given.proxy);
    const prompt = world.model.script({ ...shell("touch made"), text: "first this. " }, say("all done"));
    const ran = await given.run("--auto", "--format=json", prompt);
    const lines = ran.stdout.trim().split("\n").map((line) => JSON.parse(line));
    const of = (kind) => lines.flatMap(({ type, text }) => (type === kind ? text : [])).join("");
    assert.deepEqual([of("text"), of("call")], ["first this. all done", "shell touch made"], ran.stdout);
    const { usage, answer } = lines.at(-1);
    assert.deepEqual([answer, usage.input, usage.output, world.read("made")], ["all done", 60, 14, ""]);
    assert.deepEqual(await sessions(), []);
  });

  story(`${how}, an outage is retried before a tool and withheld after one`, async ({ proxy, run }) => {
    if (!hasStream) blind(proxy);
    const ran = await run(world.model.script(shell(COUNT), OVERLOADED, shell(COUNT)));
    assertEnded(ran, 4, "", /overloaded\n.*not retried: the failed turn already ran tools/s);
    const [kept] = await sessions();
    assert.deepEqual([world.read("count"), ran.stderr.includes(kept)], ["x\n", true]);
    if (!hasStream) blind(proxy);
    assertEnded(await run(world.model.script(OVERLOADED, say("done"))), 0, "done\n", /Trying again/);
    assert.deepEqual(await sessions(), [kept]);
  });
}

story("a prompt whose answer is lost is sent again, and runs once", async ({ proxy, run }) => {
  let prompts = 0;
  proxy.dropsAnswer = (request) => isPrompt(request) && prompts++ === 0;
  const prompt = world.model.script(shell(COUNT), say('Here: {"n": 1}'), shell(COUNT));
  assertEnded(await run("--schema=schema.json", prompt), 0, '{"n":1}\n');
  assert.deepEqual([prompts, world.read("count"), world.model.requests(prompt).length], [2, "x\n", 2]);
});

story("a server that goes out of reach proves nothing", async ({ proxy, run }) => {
  const prompt = world.model.script(HANG);
  const running = run(prompt);
  await asked(prompt, 1);
  proxy.drops = () => true;
  proxy.cut();
  assertEnded(await running, 4, "", /not retried: could not verify/);
  assert.equal(world.model.requests(prompt).length, 1);
});

story("a final error is not retried, whatever its wording, and names its cause", async ({ run }) => {
  const prompt = world.model.script(fail(400, "no such field: connection reset"));
  assertEnded(await run(prompt), 1, "", /no such field/);
  assertEnded(await run("--model=local/absent", "hello"), 1, "", /absent/);
  assertEnded(await run("--variant=odd", "hello"), 1, "", /local\/scripted: odd/);
  assert.deepEqual([world.model.requests(prompt).length, await sessions()], [1, []]);
});

story("requests are refused without --auto, a subagent's too", async ({ run }) => {
  const script = () => world.model.script(delegate(world.model.script(shell("touch made"), say("tried"))), say("done"));
  assertEnded(await run(script()), 0, "done\n", /Refused shell touch made/);
  assert.equal(world.read("made"), undefined);
  assertEnded(await run("--auto", script()), 0, "done\n");
  assert.equal(world.read("made"), "");
});

story("even with --auto, only the user's rules lead outside the folder", async ({ run }) => {
  const write = (name) => call("write", { path: world.path(name), content: "x" });
  const prompt = world.model.script(write("../outside"), write("../granted/file"), say("done"));
  assertEnded(await run("--auto", prompt), 0, "done\n", /Refused external_directory/);
  assert.deepEqual([world.read("../outside"), world.read("../granted/file")], [undefined, "x"]);
});

story("the answer waits for a background subagent", async ({ run }) => {
  const errand = world.model.script(shell(`${UNTIL_GO}; ${COUNT}`), say("counted"));
  const prompt = world.model.script(delegate(errand, { background: true }), say("waiting"), say("done"));
  const running = run(prompt);
  await asked(prompt, 2);
  world.write("go", "");
  assertEnded(await running, 0, "done\n");
  assert.equal(world.read("count"), "x\n");
});

story("the model is reminded of a background command once, and then it is ended", async ({ run }) => {
  const prompt = world.model.script(shell(UNTIL_GO, { background: true }), say("waiting"), say("done"));
  assertEnded(await run(prompt), 0, "done\n");
  // Not the last request: the command's end wakes OpenCode, which may send another before it is stopped.
  assert.match(JSON.stringify(world.model.requests(prompt)[2].messages.at(-1)), /stopped.*until \[ -e go/);
  await until(async () => (await commands()).length === 0);
});

story("nothing goes on in a session that failed and is kept", async ({ run }) => {
  const prompt = world.model.script(shell(UNTIL_GO, { background: true }), OVERLOADED, HANG);
  assertEnded(await run(prompt), 4, "");
  assert.deepEqual([(await sessions()).length, await commands(), await ask("GET", "/session/active")], [1, [], {}]);
});

story("the time limit ends the turn", async ({ run }) => {
  assertEnded(await run("--max-seconds=1", world.model.script(HANG)), 1, "", /time limit/);
  assert.deepEqual(await ask("GET", "/session/active"), {});
});

story("a named session is continued after another's turn, kept, exported and imported", async ({ run }) => {
  const { id } = await ask("POST", "/session", { title: "Mine", location: { directory: world.repo } });
  await ask("POST", `/session/${id}/prompt`, { text: world.model.script(shell(`${COUNT}; ${UNTIL_GO}`), say("theirs")) });
  await counted();
  const running = run("--session", id, world.model.script(say("ours")));
  await until(async () => (await ask("GET", `/session/${id}/inbox`)).length);
  world.write("go", "");
  assertEnded(await running, 0, "ours\n");
  assert.deepEqual(await sessions(), [id]);

  world.write("export.json", (await world.run(OPENCODE2, "session", "export", id, "--server", server.url)).stdout);
  const imported = await world.run(SPRAG, "session", "import", "export.json");
  const page = await world.run(SPRAG, "session", "export", imported.stdout.trim(), "--format=markdown");
  assert.match(page.stdout, /# Mine.*### bash.*> theirs.*> ours/s, imported.stderr);
});

story("a question in a named session is cancelled, and giving up leaves another's turn alone", async ({ run }) => {
  const { id } = await ask("POST", "/session", { title: "Mine", location: { directory: world.repo } });
  const questions = [{ question: "Which?", header: "Choice", options: [{ label: "This", description: "One" }] }];
  assertEnded(await run("--session", id, world.model.script(call("question", { questions }), say("done"))), 0, "done\n");
  await ask("POST", `/session/${id}/prompt`, { text: world.model.script(shell(`${COUNT}; ${UNTIL_GO}`)) });
  await counted();
  assertEnded(await run("--session", id, "--max-seconds=1", "never sent"), 1, "", /time limit/);
  assert.deepEqual([Object.keys(await ask("GET", "/session/active")), await ask("GET", `/session/${id}/inbox`)], [[id], []]);
});

story("after its driver is killed, the same message id joins the turn", async ({ proxy, run }) => {
  const args = ["--message-id=once", world.model.script(shell(`${COUNT}; ${UNTIL_GO}`), say("done"), shell(COUNT))];
  const killed = world.start(SPRAG, ["run", "--attach", proxy.url, ...args]);
  await counted();
  await killed.stop("SIGKILL");
  const running = run(...args);
  world.write("go", "");
  assertEnded(await running, 0, "done\n");
  assert.deepEqual([world.read("count"), await sessions()], ["x\n", []]);
});

story("a task is done in its checkout", async ({ proxy }) => {
  const prompt = world.model.script(shell(COUNT), say("done"));
  assertEnded(await world.run(SPRAG, "task", "add", "--id=count", "--attach", proxy.url, prompt), 0, "count\n");
  const waited = await world.run(SPRAG, "task", "wait", "count");
  assert.equal(waited.code, 0, waited.stderr);
  assert.deepEqual([world.git("show", "task/count:count"), world.read("count")], ["x", undefined]);
});

story("the turn of a managed server that dies after a tool is not repeated", async () => {
  const prompt = world.model.script(shell(`${COUNT}; kill -9 $PPID`), shell(COUNT));
  const ran = await world.run(SPRAG, "run", "--server-bin", OPENCODE2, prompt);
  assertEnded(ran, 4, "", /not retried/);
  assert.equal(world.read("count"), "x\n");
});

story("the gate has a managed server review a push", async () => {
  world.write("../home/.config/sprag/sprag.json", JSON.stringify({ gate: { agent: `server:${OPENCODE2}` } }));
  world.git("init", "--bare", "--initial-branch=main", "../origin.git");
  world.git("remote", "add", "origin", world.path("../origin.git"));
  world.git("push", "origin", "main");
  world.git("switch", "--create", "topic");
  world.write("README.md", "changed\n");
  world.git("commit", "--all", "--message=Change");
  assert.equal((await world.run(SPRAG, "gate", "init")).code, 0);
  const intent = world.model.script(shell("git log -1 --format=saw-%s"), say('{"findings": []}'));
  const options = ["wait", "skip=test,document,lint", `intent=${intent}`].flatMap((option) => ["-o", option]);
  const pushed = await world.run("git", "push", ...options, "sprag", "topic");
  assert.equal(world.git("--git-dir=../origin.git", "show", "topic:README.md"), "changed", pushed.stderr);
  assert.match(JSON.stringify(world.model.requests(intent).at(-1).messages), /saw-Change/);
});
