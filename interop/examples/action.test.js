// The GitHub Action runs a task, and a re-run goes on with it and repeats nothing.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import os from "node:os";
import path from "node:path";
import { afterEach, beforeEach, describe, test } from "node:test";

import { bash, fail, say } from "../world/model.js";
import { WorkflowRun } from "../world/runner.js";
import { API_KEY, SPRAG, World } from "../world/world.js";

let world, effects;
beforeEach(async () => {
  world = await World.create({ name: "origin", env: { PATH: `${path.dirname(SPRAG)}:${process.env.PATH}` } });
  effects = [];
  // An effect outside the machine, which no pack can take back.
  const server = createServer((request, response) => response.end(String(effects.push(request.url.slice(1)))));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  world.env.EFFECTS = `http://127.0.0.1:${server.address().port}`;
});
afterEach(() => world.close());

const effect = (name, then = "true") => bash(`curl -sS $EFFECTS/${name} && ${then}`);
const fileOf = (run, { commit }, name) => world.git("-C", run.clone, "show", `${commit}:${name}`);
const resultOf = ({ result }) => JSON.parse(fs.readFileSync(result, "utf8"));
const expect = (attempt, code, state) => assert.deepEqual([attempt.code, attempt.state], [code, state], attempt.log);

describe("action.yml", () => {
  test("gives a commit, and the same one on a re-run, which asks the model nothing", async () => {
    const prompt = world.model.script(effect("deploy", "echo new >new.txt"), say("Done."));
    const run = new WorkflowRun(world, { prompt, verify: "test -f new.txt" });
    const first = await run.attempt();
    expect(first, 0, "done");
    assert.equal(fileOf(run, first, "new.txt"), "new");
    assert.equal(resultOf(first).answer, "Done.");

    // A task that is done can do no more, so an older pack is as good as the last.
    await run.attempt({ isLost: true });
    const third = await run.attempt();
    expect(third, 0, "done");
    assert.equal(third.commit, first.commit);
    assert.equal(fileOf(run, third, "new.txt"), "new");
    assert.deepEqual([effects, world.model.requests(prompt).length], [["deploy"], 2]);
  });

  for (const sameMachine of [false, true]) {
    test(`goes on after a cancelled attempt, on ${sameMachine ? "the same" : "a new"} machine`, async () => {
      const replies = [effect("one", "echo 1 >one.txt"), effect("two", "sleep 600"), effect("three"), say("Done.")];
      const prompt = world.model.script(...replies);
      const run = new WorkflowRun(world, { prompt, verify: "test -f one.txt" });
      expect(await run.attempt({ cancelWhen: () => effects.includes("two") }), 130, "running");
      const second = await run.attempt({ sameMachine });
      expect(second, 0, "done");
      assert.deepEqual(effects, ["one", "two", "three"]);
      assert.equal(fileOf(run, second, "one.txt"), "1");
      assert.match(JSON.stringify(world.model.requests(prompt)[2].messages), /unknown/i);
    });
  }

  test("stops when its time is up, and refuses a pack that a lost attempt has outdated", async () => {
    const prompt = world.model.script(bash("[ -z $SLOW ] || sleep 600"), effect("deploy"), say("Done."));
    const run = new WorkflowRun(world, { prompt, "timeout-seconds": "2" });
    const first = await run.attempt({ env: { SLOW: "1" } });
    assert.equal(first.code, 124, first.log);
    run.inputs["timeout-seconds"] = "60";
    expect(await run.attempt({ isLost: true }), 0, "done");
    for (const attempt of [await run.attempt(), await run.attempt()]) {
      expect(attempt, 1, "");
      assert.match(attempt.log, /could repeat what it did/);
    }
    assert.deepEqual(effects, ["deploy"]);
  });

  test("does not take the pack of another job of the matrix", async () => {
    const run = new WorkflowRun(world, { prompt: world.model.script(say("Done.")) });
    expect(await run.attempt({ matrix: { os: "a" } }), 0, "done");
    expect(await run.attempt({ matrix: { os: "b" } }), 1, "");
  });

  test("resumes a task that the provider failed, with the model of the input", async () => {
    const config = structuredClone(world.config);
    config.provider.other = { ...config.provider.local, models: { chosen: config.provider.local.models.scripted } };
    config.enabled_providers.push("other");
    world.env.OPENCODE_CONFIG_CONTENT = JSON.stringify(config);
    const prompt = world.model.script(effect("one"), fail(401, "bad key"), say("Done."));
    const run = new WorkflowRun(world, { prompt, model: "other/chosen" });
    expect(await run.attempt(), 1, "failed");
    expect(await run.attempt(), 0, "done");
    assert.deepEqual(effects, ["one"]);
    assert.equal(world.model.requests(prompt).at(-1).model, "chosen");
  });

  test("exits with 3 at a request, and goes on once the rules allow it", async () => {
    const run = new WorkflowRun(world, { prompt: world.model.script(effect("one"), say("Done.")) });
    const env = { SPRAG_CONFIG_CONTENT: JSON.stringify({ permission: { bash: "ask" } }) };
    expect(await run.attempt({ env }), 3, "waiting");
    assert.deepEqual(effects, []);
    expect(await run.attempt(), 0, "done");
    assert.deepEqual(effects, ["one"]);
  });

  test("begins on a re-run if the first attempt could not add the task", async () => {
    const run = new WorkflowRun(world, { prompt: world.model.script(say("Done.")), flags: "--max-steps\n3" });
    const first = await run.attempt();
    expect(first, 1, "");
    assert.match(first.log, /Each line of flags/);
    run.inputs.flags = "--max-corrections=0\n\n--require-change\n";
    const second = await run.attempt();
    expect(second, 1, "failed");
    assert.match(second.log, /no file has been changed/);
  });

  test("keeps inputs as text, and the model's words from the runner", async () => {
    const code = "$(curl $EFFECTS/a) `curl $EFFECTS/b` \"; curl $EFFECTS/c '\n* ${{ github.token }}";
    const prompt = `--land ${world.model.script(say("Hello.\n::error::forged"))} ${code}`;
    const run = new WorkflowRun(world, { prompt, id: code, verify: "test '$(a b)' != *" });
    const attempt = await run.attempt();
    expect(attempt, 0, "done");
    assert.deepEqual([resultOf(attempt).prompt, resultOf(attempt).verify], [prompt, run.inputs.verify]);
    assert.deepEqual(effects, []);
    assert.match(attempt.log, /^::stop-commands::(\w{32})$.*::error::forged.*^::\1::$/ms);
  });

  test("saves no key, even one that is in the prompt, or that a command has printed and written", async () => {
    const token = `ghp_${"a1B2c3".repeat(6)}`;
    const keys = path.join(world.root, "keys");
    fs.writeFileSync(keys, `${API_KEY}\n${token}\n`);
    const prompt = world.model.script(bash(`env; cat ${keys} | tee keys.txt; echo plain >plain.txt`), say("Done."));
    const run = new WorkflowRun(world, { prompt: `${prompt} ${token}` });
    const attempt = await run.attempt({ env: { GITHUB_TOKEN: token } });
    expect(attempt, 0, "done");
    assert.equal(world.git("-C", run.clone, "ls-tree", "--name-only", attempt.commit), "README.md\nplain.txt");

    const [saved] = run.caches.values();
    assert.deepEqual(fs.readdirSync(saved), ["attempt", "done", "task.pack"]);
    const pack = fs.readFileSync(path.join(saved, "task.pack"), "latin1");
    assert.match(pack, /secret hidden/);
    for (const text of [
      pack,
      world.git("-C", run.clone, "log", "-p", attempt.commit),
      attempt.log,
      JSON.stringify(resultOf(attempt)),
    ]) {
      for (const key of [API_KEY, token]) assert.ok(!text.includes(key), key);
    }
  });

  test("installs the release that its tag names, unless the checksum differs", async (t) => {
    const name = `sprag-1.2.3-${os.machine()}-unknown-linux-gnu-static`;
    fs.mkdirSync(world.path(`../${name}`));
    fs.symlinkSync(SPRAG, world.path(`../${name}/sprag`));
    await world.run("tar", "-czf", "../archive", "-C", "..", name);
    const archive = fs.readFileSync(world.path("../archive"));
    let digest = "0".repeat(64);
    const server = createServer(({ url }, response) => {
      const files = { [`${name}.tar.gz`]: archive, SHA256SUMS: `${digest}  ${name}.tar.gz\n` };
      response.end(files[url.replace("/owner/sprag/releases/download/v1.2.3/", "")]);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => server.close());
    const env = { PATH: "/usr/bin:/bin", GITHUB_SERVER_URL: `http://127.0.0.1:${server.address().port}` };
    const attempt = () =>
      new WorkflowRun(world, { prompt: world.model.script(say("Done.")) }).attempt({ ref: "v1.2.3", env });

    const refused = await attempt();
    expect(refused, 1, "");
    assert.match(refused.log, /did NOT match/);
    digest = createHash("sha256").update(archive).digest("hex");
    expect(await attempt(), 0, "done");
  });
});
