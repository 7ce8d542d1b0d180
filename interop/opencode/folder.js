// What a client asks about the folder and its settings.

import assert from "node:assert/strict";
import fs from "node:fs";
import { fileURLToPath } from "node:url";

import { story, textOf } from "./story.js";

const EVERYTHING = fileURLToPath(new URL("../node_modules/.bin/mcp-server-everything", import.meta.url));
const files = {
  "src/calc.py": "a = 1\n",
  ".opencode/agents/critic.md":
    "---\ndescription: Finds fault\nmode: subagent\nmodel: local/scripted\ntemperature: 0.1\nsteps: 4\ncolor: '#ff0000'\n---\nBe harsh.\n",
  ".opencode/commands/greet.md": "---\ndescription: Greets\nagent: plan\nmodel: local/scripted\n---\nGreet $1\n",
  ".opencode/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies up\n---\nSort the imports.\n",
};
const named = (items, wanted) => items.find(({ name }) => name === wanted);

story("the settings are served, without the key", { files }, async ({ sdk, world, event }) => {
  assert.equal((await sdk.global.health()).healthy, true);
  assert.equal((await sdk.config.get()).model, "local/scripted");
  const { providers, default: defaults } = await sdk.config.providers();
  assert.deepEqual([providers[0].models.scripted.limit.context, defaults], [200_000, { local: "scripted" }]);
  assert.deepEqual((await sdk.provider.list()).connected, ["local"]);

  const agents = await sdk.app.agents();
  assert.deepEqual(
    [agents[0].name, named(agents, "plan").mode, named(agents, "critic").steps],
    ["build", "primary", 4],
  );
  assert.deepEqual(named(await sdk.command.list(), "greet").hints, ["$1"]);
  assert.equal(named(await sdk.app.skills(), "tidy").location, world.path(".opencode/skills/tidy/SKILL.md"));

  assert.equal(await sdk.instance.dispose(), true);
  assert.deepEqual(await event("server.instance.disposed"), { directory: world.repo });
  assert.equal(await sdk.global.dispose(), true);
});

story(
  "the global settings leave out the project's",
  { files: { "opencode.json": '{"username": "project"}' } },
  async ({ sdk }) => {
    const [here, global] = [await sdk.config.get(), await sdk.global.config.get()];
    assert.deepEqual([here.username, global.username, global.model], ["project", undefined, "local/scripted"]);
  },
);

story("projects are listed with their worktrees, and sessions across them", async ({ sdk, world }) => {
  const linked = `${world.root}/linked`;
  world.git("worktree", "add", "--quiet", linked);
  const made = [];
  for (const directory of [linked, world.home, world.repo]) made.unshift(await sdk.session.create({ directory }));
  assert.deepEqual(
    (await sdk.project.list()).map(({ id, worktree, sandboxes }) => [id, worktree, sandboxes]),
    [
      [world.git("rev-parse", "HEAD"), world.repo, [linked]],
      ["global", "/", []],
    ],
  );
  const listed = async (query) => (await sdk.experimental.session.list(query)).map(({ id }) => id);
  assert.deepEqual(await listed({ directory: linked }), [made[2].id]);
  assert.deepEqual(await listed({ directory: "", limit: 2 }), [made[0].id, made[1].id]);
});

story("`init` has the model write the project's instructions", async ({ sdk, session, event }) => {
  const [made, messageID] = [await session(), "msg_init"];
  const succeeded = await sdk.session.init({ ...made, providerID: "local", modelID: "scripted", messageID });
  const [asked, answered] = await sdk.session.messages(made);
  assert.deepEqual([asked.info.id, (await event("command.executed")).name], [messageID, "init"]);
  assert.match(textOf(asked), /AGENTS\.md/);
  // The model has no script for that prompt.
  assert.deepEqual([succeeded, answered.info.error.name], [false, "APIError"]);
});

story(
  "an MCP server is switched on and off",
  { config: { mcp: { all: { type: "local", command: [EVERYTHING, "stdio"], enabled: false } } } },
  async ({ sdk, raw }) => {
    assert.equal(await sdk.mcp.connect({ name: "all" }), true);
    assert.deepEqual(await sdk.mcp.status(), { all: { status: "connected" } });
    assert.equal(await sdk.mcp.disconnect({ name: "all" }), true);
    assert.deepEqual(await sdk.mcp.status(), { all: { status: "disabled" } });
    assert.equal((await raw.mcp.connect({ name: "none" })).error._tag, "McpServerNotFoundError");
  },
);

story("the folder, its changes and its files are described", { files }, async ({ sdk, world }) => {
  const { worktree, directory } = await sdk.path.get({ directory: world.path("src") });
  assert.deepEqual([worktree, directory], [world.repo, world.path("src")]);
  const project = await sdk.project.current();
  assert.deepEqual([project.id, project.vcs], [world.git("rev-parse", "HEAD"), "git"]);
  assert.deepEqual(await sdk.project.directories({ projectID: project.id }), [{ directory: world.repo }]);
  assert.equal((await sdk.project.current({ directory: world.home })).id, "global");

  world.write("src/calc.py", "a = 2\nb = 3\n");
  world.write("new.txt", "new\n");
  assert.deepEqual(await sdk.vcs.get(), { branch: "main", default_branch: "main" });
  assert.deepEqual(await sdk.vcs.status(), [
    { file: "src/calc.py", status: "modified", additions: 2, deletions: 1 },
    { file: "new.txt", status: "added", additions: 1, deletions: 0 },
  ]);
  assert.match((await sdk.vcs.diff({ mode: "git" }))[0].patch, /^-a = 1\n\+a = 2$/m);
  assert.match(await sdk.vcs.diff2.raw(), /^\+b = 3\n.*^\+new$/ms);
  assert.deepEqual((await sdk.file.status())[0], { path: "src/calc.py", status: "modified", added: 2, removed: 1 });

  assert.deepEqual(await sdk.find.files({ query: "calcpy" }), ["src/calc.py"]);
  assert.deepEqual((await sdk.v2.fs.find({ query: "src", limit: "1" })).data, [{ path: "src/", type: "directory" }]);
});

story("what Sprag lacks is empty", async ({ sdk }) => {
  const { workspace, resource, capabilities, console } = sdk.experimental;
  const lists = [sdk.lsp.status(), sdk.formatter.status(), workspace.list(), workspace.status()];
  assert.deepEqual(await Promise.all([...lists, sdk.worktree.list()]), [[], [], [], [], []]);
  assert.deepEqual(await Promise.all([sdk.mcp.status(), sdk.provider.auth(), resource.list()]), [{}, {}, {}]);
  assert.equal((await capabilities.get()).backgroundSubagents, false);
  assert.deepEqual((await console.get()).consoleManagedProviders, []);
});

story("a key is stored and removed", async ({ sdk, world }) => {
  const key = "sk-stored-41c7e09b";
  const holders = () =>
    fs
      .readdirSync(world.home, { recursive: true })
      .filter((file) => file.endsWith("auth.json") && fs.readFileSync(`${world.home}/${file}`, "utf8").includes(key));
  assert.equal(await sdk.auth.set({ providerID: "local", auth: { type: "api", key } }), true);
  assert.deepEqual(holders(), [".local/share/sprag/auth.json"]);
  assert.equal(await sdk.auth.remove({ providerID: "local" }), true);
  assert.deepEqual(holders(), []);
});
