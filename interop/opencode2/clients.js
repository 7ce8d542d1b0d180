// OpenCode 2 itself as the client: `run --server`, and its TUI in tmux.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import path from "node:path";

import { bash, call, fail, say } from "../world/model.js";
import { until } from "../world/until.js";
import { OPENCODE2 } from "../world/world.js";
import { story, waitsFor } from "./story.js";

const config = { permission: { bash: { "*": "allow", "touch *": "ask" } } };
const questions = [{ question: "Which one?", header: "Pick", options: [{ label: "First", description: "" }] }];

story("`run` does a task without a person, goes on with it, and fails with the turn", { config }, async (stage) => {
  const { world, model, server } = stage;
  const run = (...args) => world.run(OPENCODE2, "run", "--server", server.url, ...args);
  const prompt = model.script(bash("echo x >> log"), bash("touch a"), call("question", { questions }), say("The end"));
  const done = await run(prompt);
  assert.deepEqual([done.code, done.stdout, world.read("log"), world.read("a")], [0, "The end\n", "x\n", undefined]);

  const next = model.script(bash("touch a"), say("More"));
  const { stdout } = await run("--continue", "--auto", "--format=json", next);
  const types = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).type);
  assert.deepEqual(types, ["step_start", "tool_use", "step_finish", "step_start", "text", "step_finish"]);
  assert.deepEqual([world.read("a"), JSON.stringify(model.requests(next)).includes(prompt)], ["", true]);

  const failed = await run(model.script(fail(400, "no such thing")));
  assert.deepEqual([failed.code, failed.stderr.includes("no such thing")], [1, true]);
});

story("the TUI edits, asks, outlives a kill of the server, and undoes", { config }, async (stage) => {
  const { world, model, server, crash } = stage;
  const options = { cwd: world.repo, env: world.env, encoding: "utf8" };
  const tmux = (...args) => execFileSync("tmux", ["-S", path.join(world.root, "tmux"), ...args], options);
  const screen = () => tmux("capture-pane", "-p");
  const see = (text) =>
    until(() => screen().includes(text), 100).catch(() => assert.fail(`no ${text} on the screen:\n${screen()}`));
  const enter = async (text, shown = text) => {
    tmux("send-keys", "-l", text);
    await see(shown);
    tmux("send-keys", "Enter");
  };

  tmux("new-session", "-d", "-x", "110", "-y", "60", OPENCODE2, "--server", server.url);
  try {
    await see("scripted");
    const edit = call("edit", { filePath: "README.md", oldString: "hello", newString: "goodbye" });
    const push = bash("git push --force nowhere main");
    const asking = [bash("touch a"), push, call("question", { questions })];
    await enter(model.script(edit, ...asking, bash(waitsFor("go")), say("The end")));
    await see("+ goodbye");
    await see("Allow once");
    tmux("send-keys", "Enter");
    await see("Call tool bash with force_push");
    tmux("send-keys", "Enter");
    await see("Which one?");
    tmux("send-keys", "Enter");
    await until(() => /┃ +waiting/.test(screen()), 100);
    await crash();
    world.write("go", "");
    await see("The end");
    assert.equal(world.read("go.count"), "x\n");

    await enter("/undo", "Undo previous");
    await see("1 message reverted");
    assert.equal(world.read("README.md"), "hello\n");
  } finally {
    tmux("kill-server");
  }
});
