// What the pickers and the diff viewer are offered.

import assert from "node:assert/strict";

import { say } from "../world/model.js";
import { story, textsOf } from "./story.js";

const files = {
  ".opencode/commands/greet.md": "---\ndescription: Greets\n---\nGreet $ARGUMENTS",
  ".opencode/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies\n---\nPut things away.",
};
const config = { mcp: { broken: { type: "local", command: ["false"] } } };

story("the pickers list the folder's settings", { files, config }, async (stage) => {
  const { api, session, settle, event, model } = stage;
  const all = async (path, field = "id") => (await api("GET", path)).map((it) => it[field]);
  assert.deepEqual(
    [await all("/model"), await all("/provider"), await all("/integration")],
    [["scripted"], ["local"], ["local"]],
  );
  assert.deepEqual([(await api("GET", "/model/default")).id, (await all("/agent"))[0]], ["scripted", "build"]);
  assert.deepEqual((await api("GET", "/config"))[0].info.model, { providerID: "local", model: "scripted" });
  assert.deepEqual([await all("/skill"), await all("/plugin"), await all("/reference")], [["tidy"], [], []]);
  assert.deepEqual(await api("GET", "/mcp/resource"), { resources: [], templates: [] });
  assert.equal((await api("GET", "/experimental/migration/v1")).status, "completed");

  for (const [verb, status] of [
    ["connect", "failed"],
    ["disconnect", "disabled"],
  ]) {
    await api("POST", `/experimental/mcp/broken/${verb}`);
    assert.equal((await all("/mcp", "status"))[0].status, status);
  }
  await event("mcp.status.changed");
  await api("POST", "/location/reload");
  await event("agent.updated");

  assert.ok((await all("/command", "name")).includes("greet"));
  const [s, text] = [await session(), model.script(say("Hello"))];
  await api("POST", `${s}/command`, { name: "greet", text });
  const history = await settle(s);
  assert.deepEqual([history[0].text, textsOf(history)], [`Greet ${text}`, ["Hello"]]);
});

story("files and diffs are shown under the rules for reading", async ({ api, raw, world }) => {
  const { project } = await api("GET", "/location");
  assert.deepEqual([project.directory, (await api("GET", "/project"))[0].id], [world.repo, project.id]);
  assert.equal((await api("GET", "/info")).capabilities.persistentPty, false);
  world.git("switch", "--create", "work");
  world.write("README.md", "committed\n");
  world.git("commit", "--all", "--message=Work");
  world.write(".env", "TOKEN=hidden-0123456789\n");

  assert.deepEqual((await api("GET", "/vcs")).branch, { current: "work", default: "main" });
  assert.equal((await api("GET", "/vcs/base")).ref, "main");
  assert.deepEqual(await api("GET", "/vcs/branch?search=WO"), ["work"]);
  const diff = async (mode) => (await api("GET", `/vcs/diff?mode=${mode}`)).map((it) => [it.file, it.patch !== ""]);
  assert.deepEqual([await diff("working"), await diff("committed")], [[[".env", false]], [["README.md", true]]]);
  assert.deepEqual([(await diff("branch")).length, (await api("GET", "/vcs/status")).length], [2, 1]);
  assert.equal((await raw("GET", "/vcs/diff?mode=branch&base=nowhere")).status, 400);
  assert.ok((await api("GET", "/fs/list")).some(({ path }) => path === "README.md"));
  assert.deepEqual(await api("GET", "/fs/find?query=readme"), [{ path: "README.md", type: "file" }]);
  assert.equal((await raw("GET", "/fs/list?path=..")).status, 400);
});
