// Streaming, tools, steering, commands in the background, and what goes wrong on the way.

import assert from "node:assert/strict";

import { bash, call, fail, say, TITLE } from "../world/model.js";
import { until } from "../world/until.js";
import { API_KEY } from "../world/world.js";
import { story, textsOf, toolsOf, waitsFor } from "./story.js";

const kinds = (messages) => messages.map((it) => it.outcome ?? it.type);

story("a turn streams, and its tools have OpenCode 2's names and diffs", async ({ api, session, play, seen }) => {
  const s = await session();
  const edit = call("edit", { filePath: "README.md", oldString: "hello", newString: "bye" });
  const first = { reasoning: "Let me see", text: "First a look", ...call("read", { filePath: "README.md" }) };
  const history = await play(s, first, edit, bash("echo out; exit 3"), call("read", { filePath: "none" }), say("Done"));

  const deltas = (type) => seen(type).map(({ delta }) => delta);
  assert.equal(deltas("session.reasoning.delta").join(""), "Let me see");
  assert.equal(deltas("session.text.delta").join(""), "First a lookDone");
  const [read, edited, ran, missing] = toolsOf(history);
  assert.deepEqual([read.state.input, ran.name, ran.state.metadata.exit], [{ path: "README.md" }, "shell", 3]);
  assert.match(edited.state.metadata.files[0].patch, /-hello\n\+bye/);
  assert.equal(missing.state.status, "error");
  assert.deepEqual(await api("GET", `${s}/diff`), edited.state.metadata.files);
  assert.deepEqual(await api("GET", `${s}/message/${history[1].id}`), history[1]);
});

story("a broken reply is taken back, and a failure says why", async ({ session, play, seen }) => {
  const s = await session();
  const broken = { reasoning: "Wrong idea", text: "Wrong words", finish: "cut" };
  assert.deepEqual(textsOf(await play(s, broken, say("Right"))), ["Right"]);
  assert.equal(seen("session.retry.scheduled")[0].attempt, 2);

  const { outcome, error } = (await play(s, fail(400, "no such thing"))).at(-1);
  assert.deepEqual([outcome, error.status], ["failed", 400]);
  assert.match(error.message, /no such thing/);
});

story("a message steers ahead of the queue, which can be changed", async (stage) => {
  const { api, raw, session, send, settle, event, world } = stage;
  const s = await session();
  await send(s, [bash(waitsFor("go")), say("Never")]);
  await event("shell.created");
  const queue = (answer) => send(s, [say(answer)], { delivery: "queue" });
  const [kept, dropped, moved] = [await queue("Queued"), await queue("Dropped"), await queue("Steered")];
  await api("DELETE", `${s}/inbox/${dropped.id}`);
  await api("PATCH", `${s}/inbox/${moved.id}`, { delivery: "steer" });

  const waiting = (await api("GET", `${s}/inbox`)).map((it) => [it.delivery, it.payload.text]);
  assert.deepEqual(waiting, [
    ["steer", moved.payload.text],
    ["queue", kept.payload.text],
  ]);
  assert.equal((await raw("PATCH", `${s}/inbox/${dropped.id}`, { delivery: "steer" })).status, 409);
  assert.equal(Object.keys(await api("GET", "/session/active")).length, 1);
  world.write("go", "");
  const history = await settle(s);
  assert.deepEqual(textsOf(history), ["Steered", "Queued"]);
  assert.deepEqual(kinds(history), ["user", "assistant", "user", "assistant", "user", "assistant", "succeeded"]);
});

story("an interrupt ends the command, and the waiting message goes on only if asked", async (stage) => {
  const { api, session, send, settle, event } = stage;
  for (const [resume, answers] of [
    [true, ["Next"]],
    [false, []],
  ]) {
    const s = await session();
    await send(s, [bash(waitsFor("never"))]);
    await event("shell.created", ({ info }) => s.endsWith(info.metadata.sessionID));
    await send(s, [say("Next")]);
    assert.deepEqual(await api("POST", `${s}/interrupt?resume=${resume}`), { interrupted: true });

    const history = await settle(s);
    assert.deepEqual([kinds(history)[2], toolsOf(history)[0].state.status], ["interrupted", "error"]);
    assert.deepEqual(textsOf(history), answers);
    assert.deepEqual(await api("POST", `${s}/interrupt`), { interrupted: false });
  }
});

story("a job is listed with its masked output, and its end wakes the session", async (stage) => {
  const { api, session, play, settle, event, seen, world } = stage;
  const s = await session();
  world.write("key", `${API_KEY}\n`);
  const background = (command) => call("bash", { command, background: true });
  await play(s, background(`cat key; ${waitsFor("go")}`), background(waitsFor("never")), say("Started"), say("Woken"));
  const [job, other] = await api("GET", "/shell");
  const { output, cursor } = await until(async () => {
    const page = await api("GET", `/shell/${job.id}/output`);
    return page.output.includes("waiting") && page;
  });
  assert.equal(output.split("\n").length, 3);
  assert.equal((await api("GET", `/shell/${job.id}/output?cursor=${cursor}`)).output, "");

  await api("DELETE", `/shell/${other.id}`);
  assert.equal((await api("GET", `/shell/${other.id}`)).status, "killed");
  world.write("go", "");
  await event("session.text.ended", ({ text }) => text === "Woken");
  const history = await settle(s);
  assert.deepEqual(
    history.flatMap((it) => it.metadata?.state ?? []),
    ["completed", "cancelled"],
  );
  assert.equal(kinds(history).filter((kind) => kind === "user").length, 1);
  assert.deepEqual([await api("GET", "/shell"), seen("shell.exited").length], [[], 2]);
});

story("a client that follows long output keeps getting the latest lines", async (stage) => {
  const { api, session, send, event, world } = stage;
  const lasts = [80_000, 95_000, 300_000];
  const parts = lasts.map((last) => `seq ${last - 79_999} ${last}; until [ -e ${last} ]; do sleep 0.05; done`);
  const s = await session();
  await send(s, [bash(parts.join("; ")), say("Done")]);
  const { info } = await event("shell.created");
  let cursor = 0;
  for (const last of lasts) {
    await until(async () => {
      const page = await api("GET", `/shell/${info.id}/output?cursor=${cursor}`);
      // As the TUI does.
      cursor = Math.max(cursor, page.cursor);
      return page.output.endsWith(`${last}\n`);
    });
    world.write(`${last}`, "");
  }
});

story("a running command is sent to the background, unless it has a timeout", async (stage) => {
  const { api, session, send, settle, event, world } = stage;
  const s = await session();
  const move = async (file) => {
    const { info } = await event("shell.created", (it) => it.info.command.includes(file));
    await until(async () => (await api("GET", `/shell/${info.id}/output`)).output);
    await api("POST", `${s}/background`);
  };
  const limited = call("bash", { command: waitsFor("first"), timeout: 100_000 });
  await send(s, [limited, bash(waitsFor("second")), say("Meanwhile"), say("Woken")]);
  await move("first");
  await event("tui.toast.show");
  world.write("first", "");
  await move("second");

  assert.deepEqual(
    toolsOf(await settle(s)).map(({ state }) => state.metadata.status),
    ["completed", "running"],
  );
  world.write("second", "");
  await event("session.text.ended", ({ text }) => text === "Woken");
  assert.equal(world.read("second.count"), "x\n");
});

story("the user's own command and an editor's note reach the model with the next prompt", async (stage) => {
  const { api, session, send, settle, model } = stage;
  const s = await session();
  await api("POST", `${s}/shell`, { command: "echo mine" });
  await api("POST", `${s}/synthetic`, { text: "line 3 is selected", resume: false });
  await settle(s);
  const files = [{ uri: `data:text/plain;base64,${btoa("attached words")}`, name: "a.txt" }];
  const { payload } = await send(s, [say("Seen")], { files, agents: [{ name: "explore" }] });

  const [shell] = await settle(s);
  assert.deepEqual([shell.command, shell.exit, shell.output.output.trim()], ["echo mine", 0, "mine"]);
  assert.match(
    JSON.stringify(model.requests(payload.text)),
    /echo mine.*line 3 is selected.*subagent explore.*attached words/,
  );
});

story("the user's own command is acknowledged at once, unless its id makes a second try safe", async (stage) => {
  const { api, session, settle, event, crash, world } = stage;
  const s = await session();
  await api("POST", `${s}/shell`, { command: waitsFor("go") });
  const { info } = await event("shell.created");
  await until(async () => (await api("GET", `/shell/${info.id}/output`)).output);
  await crash();
  world.write("go", "");
  assert.deepEqual([(await settle(s))[0].exit, world.read("go.count")], [0, "x\n"]);

  for (let sent = 0; sent < 2; sent++) {
    await api("POST", `${s}/shell`, { id: "msg_named", command: "echo x >> named" });
    assert.equal(world.read("named"), "x\n");
  }
});

story("a compaction is a message of its own, asked for or not", async ({ api, session, play, settle }) => {
  const s = await session();
  await api("POST", `${s}/compact`, {});
  await settle(s);
  await play(s, say("One"));
  await api("POST", `${s}/compact`, {});
  await settle(s);
  await play(s, say("long ".repeat(20_000)));
  const history = await play(s, fail(400, "too long", "context_length_exceeded"), say("Shorter"));

  const compactions = history.filter(({ type }) => type === "compaction").map((it) => [it.reason, it.summary]);
  assert.deepEqual(compactions, [
    ["manual", undefined],
    ["manual", TITLE],
    ["auto", TITLE],
  ]);
});

story("after a kill the turn goes on, with its choices and its queue, and no command runs twice", async (stage) => {
  const { api, session, send, settle, event, crash, world } = stage;
  const [s, idle] = [await session(), await session()];
  await api("POST", `${idle}/agent`, { agent: "plan" });
  await send(s, [bash(waitsFor("go")), { text: "Half", finish: "hang" }, say("Whole")]);
  const { info } = await event("shell.created");
  await until(async () => (await api("GET", `/shell/${info.id}/output`)).output);
  await send(s, [say("Queued")], { delivery: "queue" });
  await crash();
  world.write("go", "");
  await event("session.text.delta");
  await crash();

  assert.deepEqual([textsOf(await settle(s)), world.read("go.count")], [["Whole", "Queued"], "x\n"]);
  assert.equal((await api("GET", idle)).agent, "plan");
});
