// Tool parts, subagents, slash commands and `!` commands.

import assert from "node:assert/strict";

import { bash, call, say } from "../world/model.js";
import { story, text, textOf } from "./story.js";

const files = {
  "calc.py": "a = 1\nb = 2\n",
  ".opencode/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies up\n---\nSort the imports.\n",
  ".opencode/commands/greet.md": "---\ndescription: Greets\n---\nGreet $ARGUMENTS from !`echo the shell`.\n",
  ".opencode/commands/survey.md": "---\nagent: explore\nsubtask: true\n---\nSurvey $ARGUMENTS\n",
};

story("each tool's part has what the TUI draws", { files }, async ({ sdk, world, session, play, toolsOf, event }) => {
  const todos = [{ content: "Add", status: "in_progress", priority: "high" }];
  const patchText = "*** Begin Patch\n*** Add File: added.txt\n+added\n*** Delete File: README.md\n*** End Patch";
  const calls = {
    read: { filePath: "calc.py" },
    glob: { pattern: "*.py" },
    grep: { pattern: "= \\d" },
    edit: { filePath: "calc.py", oldString: "a = 1", newString: "a = 3" },
    write: { filePath: "new/file.txt", content: "new\n" },
    apply_patch: { patchText },
    bash: { command: "echo out; exit 3" },
    todowrite: { todos },
    skill: { name: "tidy" },
  };
  const at = await session();
  await play(at, ...Object.entries(calls).map(([name, input]) => call(name, input)), say("done"));

  const parts = await toolsOf(at);
  assert.deepEqual(
    parts.map(({ tool, state }) => [tool, state.status, state.input]),
    Object.entries(calls).map(([tool, input]) => [tool, "completed", input]),
  );
  const of = Object.fromEntries(parts.map(({ tool, state }) => [tool, { ...state, ...state.metadata }]));
  assert.equal(of.read.title, "calc.py");
  assert.deepEqual([of.glob.count, of.grep.matches, of.bash.exit, of.skill.name], [1, 2, 3, "tidy"]);
  assert.match(of.edit.diff, /^-a = 1\n\+a = 3$/m);
  assert.deepEqual([of.write.filepath, of.write.exists, of.write.diagnostics], [world.path("new/file.txt"), false, {}]);
  const patched = of.apply_patch.files.map(({ type, relativePath }) => `${type} ${relativePath}`);
  assert.deepEqual(patched.sort(), ["add added.txt", "delete README.md"]);
  assert.match(of.bash.output, /^out\n/);
  assert.deepEqual(
    [of.todowrite.todos, (await event("todo.updated")).todos, await sdk.session.todo(at)],
    [todos, todos, todos],
  );
  await event("file.edited", ({ file }) => file === world.path("calc.py"));
});

story("a bad call fails, and the turn goes on", async ({ session, play, toolsOf }) => {
  const calls = [
    { name: "teleport", input: {} },
    { name: "read", input: { path: 3 } },
    { name: "read", input: { filePath: "missing.txt" } },
    { name: "bash", input: ["not", "an", "object"] },
  ];
  const at = await session();

  assert.equal(textOf(await play(at, { calls }, say("sorry"))), "sorry");
  assert.deepEqual(
    (await toolsOf(at)).map(({ state }) => state.status),
    calls.map(() => "error"),
  );
});

story("a subagent works in a child session, and asks through the root", async (stage) => {
  const { sdk, model, session, play, event, toolsOf } = stage;
  const at = await session({ permission: [{ permission: "bash", pattern: "*", action: "ask" }] });
  const prompt = model.script(bash("touch made"), say("the child's report"));
  const turn = play(at, call("task", { description: "Look", prompt, subagent_type: "general" }), say("done"));
  const asked = await event("permission.asked");
  await sdk.permission.reply({ requestID: asked.id, reply: "once" });
  await turn;

  const [[child], [{ state }]] = [await sdk.session.children(at), await toolsOf(at)];
  assert.deepEqual([asked.sessionID, child.parentID, state.metadata.sessionId], [at.sessionID, at.sessionID, child.id]);
  assert.match(state.output, /the child's report/);
  assert.equal((await toolsOf({ sessionID: child.id }))[0].state.status, "completed");
  assert.deepEqual(
    (await sdk.session.list({ roots: true })).map(({ id }) => id),
    [at.sessionID],
  );
});

story("a `!` command runs without the model", async ({ sdk, session }) => {
  const { parts } = await sdk.session.shell({ ...(await session()), agent: "build", command: "cat README.md" });

  assert.deepEqual(
    parts.map(({ tool, state }) => [tool, state.metadata.output]),
    [["bash", "hello\n"]],
  );
});

story("a slash command fills in its template", { files }, async ({ sdk, model, session, event }) => {
  const prompt = model.script(say("Hello"));
  const body = { ...(await session()), command: "greet", arguments: prompt, model: "local/scripted" };

  assert.equal(textOf(await sdk.session.command(body)), "Hello");
  assert.ok(JSON.stringify(model.requests(prompt)[0].messages).includes(`Greet ${prompt} from the shell`));
  assert.equal((await event("command.executed")).name, "greet");
});

story("a subtask goes straight to its subagent", { files }, async ({ sdk, model, session, toolsOf }) => {
  const ways = [
    (at, prompt) => sdk.session.command({ ...at, command: "survey", arguments: prompt }),
    (at, prompt) =>
      sdk.session.prompt({ ...at, parts: [{ type: "subtask", agent: "explore", description: "Survey", prompt }] }),
  ];
  for (const send of ways) {
    const at = await session();
    await send(at, model.script(say("the survey"), say("summed up")));

    const [{ tool, state }] = await toolsOf(at);
    assert.deepEqual([tool, state.input.subagent_type], ["task", "explore"]);
    assert.match(state.output, /the survey/);
  }
});

story("the plan agent changes nothing", async ({ sdk, world, model, session, toolsOf }) => {
  const [at, prompt] = [await session(), model.script(bash("touch made"), say("a plan"))];
  const { info } = await sdk.session.prompt({ ...at, agent: "plan", parts: text(prompt) });

  assert.deepEqual([info.agent, (await toolsOf(at))[0].state.status, world.read("made")], ["plan", "error", undefined]);
});
