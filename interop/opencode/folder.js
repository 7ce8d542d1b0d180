// What a client asks about the folder and its settings.

import assert from "node:assert/strict";
import fs from "node:fs";

import { story } from "./story.js";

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
});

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

  assert.deepEqual(await sdk.find.files({ query: "calcpy" }), ["src/calc.py"]);
  assert.deepEqual((await sdk.v2.fs.find({ query: "src", limit: "1" })).data, [{ path: "src/", type: "directory" }]);
});

story("what Sprag lacks is empty", async ({ sdk }) => {
  const { workspace, resource, capabilities, console } = sdk.experimental;
  const lists = [sdk.lsp.status(), sdk.formatter.status(), workspace.list(), workspace.status()];
  assert.deepEqual(await Promise.all(lists), [[], [], [], []]);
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
