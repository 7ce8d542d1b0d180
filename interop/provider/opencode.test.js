// The real OpenCode as the host, with the provider that `sprag bridge install` gave it. One server serves every test.

import assert from "node:assert/strict";
import fs from "node:fs";
import { after, before, test } from "node:test";

import { createOpencodeClient } from "@opencode-ai/sdk/v2";

import { TITLE, bash, call, fail, say } from "../world/model.js";
import { until } from "../world/until.js";
import { OPENCODE, SPRAG, World } from "../world/world.js";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const MODEL = { providerID: "sprag", modelID: "default" };
const SETTINGS = {
  permission: { bash: { "*": "allow", "touch *": "ask", "rm *": "deny" } },
  agent: {
    thrifty: { options: { maxSteps: 2 } },
    proving: { options: { verify: "test -f proof" } },
    changing: { options: { requireChange: true } },
    brief: { steps: 2 },
  },
};

let world, model, sdk;

before(async () => {
  const files = { "opencode.json": JSON.stringify(SETTINGS), "pixel.png": Buffer.from(PIXEL, "base64") };
  world = await World.create({ files, config: { enabled_providers: ["local", "sprag"] } });
  world.env.XDG_DATA_HOME = world.path("../my dàta");
  model = world.model;
  const installed = await world.run(SPRAG, "bridge", "install", "--model", "local/scripted");
  assert.equal(installed.code, 0, installed.stderr);
  await world.trust();
  const { url } = await world.serve(OPENCODE);
  sdk = createOpencodeClient({ baseUrl: url, directory: world.repo, throwOnError: true, responseStyle: "data" });
  // The first turn loads most of OpenCode, which takes longer than `until` waits.
  await play(await start(), say("ready"));
});
after(() => world.close());

const start = async () => ({ sessionID: (await sdk.session.create()).id });
const send = (session, text) => sdk.session.prompt({ ...session, model: MODEL, parts: [{ type: "text", text }] });
const textOf = ({ parts }) => parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("");
const story = (name, tell) => test(name, { timeout: 60_000 }, async () => tell(await start()));

/** Plays a script as one turn. `seen` is what the model was sent last. */
async function play(session, ...replies) {
  const prompt = model.script(...replies);
  const reply = await send(session, prompt);
  const requests = model.requests(prompt);
  const seen = JSON.stringify(requests.at(-1)?.messages);
  return { ...reply.info, reply, text: textOf(reply), requests, seen, error: reply.info.error?.data.message };
}

/** Plays a turn that must end well. */
async function succeed(session, ...replies) {
  const turn = await play(session, ...replies, say("done"));
  assert.deepEqual([turn.error, turn.text], [undefined, "done"]);
  return turn;
}

story("a turn shows its reasoning, its usage and a title", async (session) => {
  const { reply, tokens, providerID } = await play(session, { reasoning: "let me think", text: "an answer" });
  const shown = reply.parts.filter(({ text }) => text).map(({ type, text }) => `${type}: ${text}`);
  assert.deepEqual(shown, ["reasoning: let me think", "text: an answer"]);
  assert.deepEqual([providerID, tokens.input, tokens.output], ["sprag", 30, 7]);
  await until(async () => (await sdk.session.get(session)).title === TITLE);
});

story("two sessions in one folder keep their own histories", async (one) => {
  const two = await start();
  await Promise.all([succeed(one, bash("echo first-of-one")), succeed(two, bash("echo first-of-two"))]);
  const { seen } = await succeed(one);
  assert.match(seen, /first-of-one/);
  assert.doesNotMatch(seen, /first-of-two/);
});

story("a history that the host has not changed keeps what only Sprag has", async (session) => {
  await succeed(session, { reasoning: "a private thought", ...bash("true") });
  assert.match((await succeed(session)).seen, /a private thought/);
});

story("a database that is lost in the middle of a turn is rebuilt", async (session) => {
  const turn = succeed(session, bash("echo before-the-loss"), bash("touch waited"));
  const { id } = await until(async () => (await sdk.permission.list())[0]);
  const database = `${world.env.XDG_DATA_HOME}/sprag/sprag.db`;
  fs.rmSync(database);
  for (const suffix of ["-wal", "-shm"]) fs.rmSync(database + suffix, { force: true });
  await sdk.permission.reply({ requestID: id, reply: "once" });
  assert.match((await turn).seen, /before-the-loss.*touch waited/);
});

story("a subagent has a session of its own, and its parent goes on", async (session) => {
  const prompt = model.script(bash("echo inner >> subagent.log"), say("the finding"));
  const { seen } = await succeed(session, call("task", { description: "Look", prompt, subagent_type: "general" }));
  assert.equal(world.read("subagent.log"), "inner\n");
  assert.match(seen, /the finding/);
  assert.doesNotMatch(seen, /echo inner/);
});

story("a rejected permission leaves the session usable", async (session) => {
  const turn = play(session, bash("touch rejected"));
  const { id } = await until(async () => (await sdk.permission.list())[0]);
  await sdk.permission.reply({ requestID: id, reply: "reject" });
  await turn;
  const { messages } = (await succeed(session)).requests[0];
  assert.match(messages.find(({ role }) => role === "tool").content, /rejected permission/);
  assert.equal(world.read("rejected"), undefined);
});

story("OpenCode's rules see the model's command as it was written", async (session) => {
  await succeed(session, bash("rm README.md"));
  assert.equal(world.read("README.md"), "hello\n");
});

story("an undone turn is hidden from the model", async (session) => {
  await succeed(session, bash("echo kept-turn"));
  const { parentID } = await succeed(session, bash("echo undone-turn > undone"));
  assert.equal(world.read("undone"), "undone-turn\n");
  await sdk.session.revert({ ...session, messageID: parentID });
  assert.equal(world.read("undone"), undefined);
  const { seen } = await succeed(session);
  assert.match(seen, /kept-turn/);
  assert.doesNotMatch(seen, /undone-turn/);
});

story("after a compaction the model sees the summary instead", async (session) => {
  await succeed(session, bash("echo long-ago"));
  await sdk.session.summarize({ ...session, ...MODEL });
  const { seen } = await succeed(session);
  assert.ok(seen.includes(TITLE), "the scripted model says this to any request without tools");
  assert.doesNotMatch(seen, /long-ago/);
});

story("an aborted turn is followed at once by the next", async (session) => {
  const prompt = model.script({ text: "half a thought", finish: "hang" });
  const turn = send(session, prompt);
  await until(() => model.requests(prompt).length);
  await sdk.session.abort(session);
  assert.equal((await turn).info.error.name, "MessageAbortedError");
  await succeed(session);
});

story("an image that a tool read reaches the model within the same budget", async (session) => {
  const read = call("read", { filePath: world.path("pixel.png") });
  const { seen, error, requests } = await play({ ...session, agent: "thrifty" }, read, bash("true"), say("too far"));
  assert.ok(seen.includes(PIXEL));
  assert.match(error, /limit/);
  assert.equal(requests.length, 2);
  await succeed(session);
});

story("OpenCode's own last step still gets an answer", async (session) => {
  const { seen } = await succeed({ ...session, agent: "brief" }, bash("true"));
  assert.match(seen, /MAXIMUM STEPS/);
});

story("an answer is sent back until the check passes", async (session) => {
  await succeed({ ...session, agent: "proving" }, say("too early"), bash("echo > proof"));
  assert.equal(world.read("proof"), "\n");
});

story("a change by OpenCode's tools meets the contract, for one prompt only", async (session) => {
  const changing = { ...session, agent: "changing" };
  await succeed(changing, call("write", { filePath: world.path("changed"), content: "new" }));
  assert.match((await play(changing, say("it is changed"), say("really"))).error, /no file has been changed/);
});

story("OpenCode does not retry a failure that only sounds passing", async (session) => {
  const { error, requests } = await play(session, fail(400, "at most 500 images; unavailable"), say("retried"));
  assert.match(error.replaceAll("\u2060", ""), /at most 500 images; unavailable/);
  assert.equal(requests.length, 1);
});
