// The official client SDK as an editor of `sprag acp`. Every update is also checked against the published schema.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import { after, before, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";

import * as acp from "@agentclientprotocol/sdk";
import Ajv from "ajv/dist/2020.js";

import schema from "../node_modules/@agentclientprotocol/sdk/schema/v1/schema.json" with { type: "json" };
import unstable from "../node_modules/@agentclientprotocol/sdk/schema/v1/schema.unstable.json" with { type: "json" };
import { bash, call, fail, say } from "../world/model.js";
import { until } from "../world/until.js";
import { SPRAG, World } from "../world/world.js";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const EVERYTHING = fileURLToPath(new URL("../node_modules/.bin/mcp-server-everything", import.meta.url));
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, "acp");
const text = (words) => ({ type: "text", text: words });

class Editor {
  updates = [];
  asked = [];
  /** As they were on the wire, since the SDK repairs what it can. */
  #wire = [];

  static async start() {
    const editor = new Editor();
    editor.process = spawn(SPRAG, ["acp"], { env: world.env, stdio: ["pipe", "pipe", "inherit"] });
    const { readable, writable } = acp.ndJsonStream(
      Writable.toWeb(editor.process.stdin),
      Readable.toWeb(editor.process.stdout),
    );
    const tap = new TransformStream({
      transform(message, next) {
        editor.#wire.push(structuredClone(message));
        next.enqueue(message);
      },
    });
    editor.agent = acp
      .client({ name: "test" })
      .onNotification("session/update", ({ params }) => void editor.updates.push(params.update))
      .onRequest("session/request_permission", ({ params }) => {
        editor.asked.push(params);
        const { optionId } = params.options.find(({ kind }) => kind === "allow_once");
        return { outcome: { outcome: "selected", optionId } };
      })
      .connect({ readable: readable.pipeThrough(tap), writable }).agent;
    editor.hello = await editor.agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
    return editor;
  }

  async open(mcpServers = []) {
    const made = await this.agent.request("session/new", { cwd: world.repo, mcpServers });
    this.sessionId = made.sessionId;
    return made;
  }

  request(method, params) {
    return this.agent.request(`session/${method}`, { sessionId: this.sessionId, ...params });
  }

  /** Resolves to the stop reason. */
  async prompt(words, ...more) {
    return (await this.request("prompt", { prompt: [text(words), ...more] })).stopReason;
  }

  all(kind) {
    return this.updates.filter(({ sessionUpdate }) => sessionUpdate === kind);
  }

  said(kind) {
    return this.all(kind).reduce((words, { content }) => words + (content.text ?? ""), "");
  }

  /** Each call, with its updates applied. */
  calls() {
    const updatesOf = (id) => this.all("tool_call_update").filter(({ toolCallId }) => toolCallId === id);
    return this.all("tool_call").map((made) => Object.assign({}, made, ...updatesOf(made.toolCallId)));
  }

  async close() {
    this.process.stdin.end();
    assert.deepEqual(await once(this.process, "exit"), [0, null]);
    const types = { "session/update": "SessionNotification", "session/request_permission": "RequestPermissionRequest" };
    for (const { method, params } of this.#wire.filter((message) => message.method in types)) {
      assert.ok(ajv.validate(`acp#/$defs/${types[method]}`, params), JSON.stringify(params));
    }
  }
}

let world;

before(async () => {
  const command = { greet: { description: "Say hello", template: "Greet $ARGUMENTS warmly" } };
  world = await World.create({ files: { "notes.txt": "on disk\n" }, config: { permission: { edit: "ask" }, command } });
  world.config.provider.local.models.other = { variants: { deep: { reasoningEffort: "high" } } };
  world.env.OPENCODE_CONFIG_CONTENT = JSON.stringify(world.config);
});
after(() => world.close());

async function start(t) {
  const editor = await Editor.start();
  t.after(() => editor.close());
  return editor;
}

test("a turn streams, asks, shows its diff and plan, and is replayed by another process", async (t) => {
  const editor = await start(t);
  assert.equal(editor.hello.agentCapabilities.loadSession, true);
  await editor.open();
  const todo = { content: "Reword it", status: "in_progress", priority: "high" };
  const prompt = world.model.script(
    { reasoning: "Look at it first.", ...call("read", { filePath: "README.md" }) },
    call("todowrite", { todos: [todo] }),
    call("edit", { filePath: "README.md", oldString: "hello", newString: "goodbye" }),
    bash("cat README.md"),
    say("It says goodbye now."),
  );
  assert.equal(await editor.prompt(prompt), "end_turn");

  const diff = { type: "diff", path: world.path("README.md"), oldText: "hello\n", newText: "goodbye\n" };
  assert.deepEqual(editor.asked[0].toolCall.content[0], diff);
  assert.ok(editor.all("agent_message_chunk").length > 1);
  assert.equal(editor.all("usage_update").at(-1).size, 200_000);

  const later = await start(t);
  const { sessions } = await later.agent.request("session/list", { cwd: world.repo });
  assert.deepEqual([sessions[0].sessionId, sessions[0].title], [editor.sessionId, prompt]);
  await later.request("load", { sessionId: editor.sessionId, cwd: world.repo, mcpServers: [] });
  assert.equal(later.said("user_message_chunk"), prompt);

  for (const view of [editor, later]) {
    const calls = view.calls();
    assert.deepEqual(
      calls.map(({ kind, status }) => `${kind} ${status}`),
      ["read completed", "think completed", "edit completed", "execute completed"],
    );
    assert.deepEqual(calls[0].locations, [{ path: world.path("README.md") }]);
    assert.deepEqual(calls[2].content[0], diff);
    assert.match(calls[3].content[0].content.text, /goodbye/);
    assert.deepEqual(view.all("plan").at(-1).entries, [todo]);
    assert.equal(view.said("agent_thought_chunk"), "Look at it first.");
    assert.equal(view.said("agent_message_chunk"), "It says goodbye now.");
  }
});

test("the way to log in and a turn's usage fit the schema", async (t) => {
  const editor = await start(t);
  const clientCapabilities = { auth: { terminal: true } };
  const hello = await editor.agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities });
  assert.ok(ajv.validate("acp#/$defs/AuthMethodTerminal", hello.authMethods[0]), ajv.errorsText());
  await editor.agent.request("authenticate", { methodId: editor.hello.authMethods[0].id });

  await editor.open();
  const { usage } = await editor.request("prompt", { prompt: [text(world.model.script(bash("true"), say("done")))] });
  assert.ok(ajv.validate(unstable.$defs.Usage, usage), ajv.errorsText());
  assert.deepEqual([usage.inputTokens, usage.outputTokens, usage.totalTokens], [60, 14, 74]);
});

test("images, linked files and unsaved text reach the model", async (t) => {
  const editor = await start(t);
  await editor.open();
  const prompt = world.model.script(say("seen"));
  await editor.prompt(
    prompt,
    { type: "image", mimeType: "image/png", data: PIXEL },
    { type: "resource_link", name: "notes.txt", uri: pathToFileURL(world.path("notes.txt")).href },
    { type: "resource", resource: { uri: "file:///draft.txt", text: "not saved, 100%25 é" } },
  );
  const sent = JSON.stringify(world.model.requests(prompt)[0].messages);
  for (const piece of [PIXEL, "on disk", "not saved, 100%25 é"]) assert.ok(sent.includes(piece), piece);
});

test("the mode, the model, the effort and a slash command apply to the next prompt", async (t) => {
  const editor = await start(t);
  const { modes, configOptions } = await editor.open();
  assert.deepEqual([modes.currentModeId, configOptions[1].currentValue], ["build", "local/scripted"]);
  const { availableCommands } = await until(() => editor.all("available_commands_update")[0]);
  for (const wanted of ["greet", "compact"]) assert.ok(availableCommands.some(({ name }) => name === wanted));

  await editor.request("set_mode", { modeId: "plan" });
  await editor.request("set_config_option", { configId: "model", value: "local/other" });
  await editor.request("set_config_option", { configId: "effort", value: "deep" });
  const prompt = world.model.script(bash("touch planned"), say("hello"));
  await editor.prompt(`/greet ${prompt}`);
  const [{ model, reasoning_effort, messages }] = world.model.requests(prompt);
  assert.deepEqual([model, reasoning_effort], ["other", "high"]);
  assert.ok(JSON.stringify(messages).includes(`Greet ${prompt} warmly`));
  assert.deepEqual([editor.calls()[0].status, world.read("planned")], ["failed", undefined]);
});

test("a cancel, a refusal and an error each end a prompt in their own way", async (t) => {
  const editor = await start(t);
  await editor.open();
  const running = editor.prompt(world.model.script(bash("echo begun; sleep 600")));
  await until(() => editor.calls()[0]?.content?.[0].content.text.includes("begun"));
  await editor.agent.notify("session/cancel", { sessionId: editor.sessionId });
  assert.equal(await running, "cancelled");
  assert.equal(await editor.prompt(world.model.script({ text: "No.", finish: "content_filter" })), "refusal");
  await assert.rejects(editor.prompt(world.model.script(fail(400, "no such luck"))), /no such luck/);
});

test("the model can call an MCP server that the editor brings", async (t) => {
  const editor = await start(t);
  await editor.open([{ name: "everything", command: EVERYTHING, args: ["stdio"], env: [{ name: "MARK", value: "m-1" }] }]);
  await editor.prompt(world.model.script(call("everything_get-env", {}), say("done")));
  assert.match(editor.calls()[0].content[0].content.text, /"MARK": "m-1"/);
});
