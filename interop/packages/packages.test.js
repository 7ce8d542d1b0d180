// The wheel and the npm packages install outside the checkout, and run a task.
// `python3`, `pipx` and `uvx` must be those of a venv with both release/requirements.txt and the one here.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import os from "node:os";
import path from "node:path";
import { after, afterEach, before, beforeEach, test } from "node:test";
import { fileURLToPath } from "node:url";

import { bash, say } from "../world/model.js";
import { until } from "../world/until.js";
import { SPRAG, World } from "../world/world.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const PLATFORM = `sprag-linux-${process.arch}`;
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "sprag-packages-"));
const run = (program, ...args) => execFileSync(program, args, { cwd: scratch, encoding: "utf8" });
const made = (pattern) =>
  path.join(
    scratch,
    fs.readdirSync(scratch).find((name) => pattern.test(name)),
  );

before(() => {
  run("strip", "-o", "sprag", SPRAG);
  run(path.join(ROOT, ".ci/archive"), "./sprag", `${os.machine()}-unknown-linux-gnu`, ".");
  run("python3", path.join(ROOT, "release/packages.py"), "--out", ".", made(/\.tar\.gz$/));
});
after(() => fs.rmSync(scratch, { recursive: true }));

let world;
beforeEach(async () => {
  world = await World.create({ env: { npm_config_update_notifier: "false", npm_config_audit: "false" } });
});
afterEach(() => world.close());

async function succeed(...command) {
  const { code, stdout, stderr } = await world.run(...command);
  assert.equal(code, 0, stdout + stderr);
  return stdout;
}

/** Adds a task whose model answers only after `meanwhile`, and waits for its result. */
async function runTask(sprag, meanwhile = () => {}) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const prompt = world.model.script({ ...bash("echo made >made.txt"), held: () => released }, say("Done."));
  await succeed(...sprag, "task", "add", "--id=one", "--verify=test -f made.txt", prompt);
  await meanwhile();
  release("");
  await until(() => world.git("log", "--branches=task", "--name-only").includes("made.txt"), 100);
  await succeed(SPRAG, "task", "wait", "one");
}

test("pipx installs the binary itself, with its licences and man pages", async () => {
  await succeed("pipx", "install", "--backend=uv", made(/\.whl$/));
  const sprag = path.join(world.home, ".local/bin/sprag");
  run("cmp", sprag, "sprag");
  await runTask([sprag]);
  const files = run("find", path.join(world.home, ".local"));
  for (const name of ["licenses/LICENSE", "licenses/NOTICES", "man1/sprag.1"]) assert.ok(files.includes(name), name);
});

test("a task outlives the temporary environment of uvx", async () => {
  world.env.TMPDIR = world.path("../tmp");
  fs.mkdirSync(world.env.TMPDIR);
  await runTask(["uvx", "--offline", "--no-cache", "--from", made(/\.whl$/), "sprag"], () =>
    assert.equal(run("find", world.root, "-type", "f", "-name", "sprag"), ""),
  );
});

test("the Python that uvx brings does not hide the project's", async () => {
  const command = "command -v python3";
  const prompt = world.model.script(bash(`${command} >python.txt`), say("Done."));
  await succeed("uvx", "--offline", "--from", made(/\.whl$/), "sprag", "run", prompt);
  assert.equal(world.read("python.txt"), await succeed("sh", "-c", command));
});

test("npm installs from files, and the command is the binary's own process", async () => {
  const prefix = world.path("../npm");
  const files = [made(/^sprag-\d.*tgz$/), made(/^sprag-linux.*tgz$/)];
  await succeed("npm", "install", "--global", "--offline", "--ignore-scripts", "--prefix", prefix, ...files);
  const sprag = path.join(prefix, "bin/sprag");
  await runTask([sprag]);
  assert.equal((await world.run(sprag, "--no-such-flag")).code, 2);

  const prompt = world.model.script({ text: "Thinking", finish: "hang" });
  const program = world.start(sprag, ["run", prompt]);
  await until(() => world.model.requests(prompt).length);
  await program.stop("SIGINT");
  assert.equal(program.code, 130, program.stderr);

  const platform = path.join(prefix, "lib/node_modules", PLATFORM);
  assert.deepEqual(fs.readdirSync(platform), ["LICENSE", "NOTICES", "bin", "package.json"]);
  fs.rmSync(platform, { recursive: true });
  const { code, stderr } = await world.run(sprag, "--version");
  assert.equal(code, 127);
  assert.match(stderr, /is not installed/);
});

test("npx finds the platform's package in a registry", async (t) => {
  const files = { sprag: made(/^sprag-\d.*tgz$/), [PLATFORM]: made(/^sprag-linux.*tgz$/) };
  const registry = createServer((request, response) => {
    const [, name, tarball] = request.url.split("/");
    if (!files[name]) return response.writeHead(404).end();
    if (tarball) return fs.createReadStream(files[name]).pipe(response);
    const manifest = JSON.parse(run("tar", "-xzOf", files[name], "package/package.json"));
    const dist = { tarball: `http://${request.headers.host}/${name}/package.tgz` };
    const { version } = manifest;
    response.end(
      JSON.stringify({ name, "dist-tags": { latest: version }, versions: { [version]: { ...manifest, dist } } }),
    );
  });
  await once(registry.listen(0, "127.0.0.1"), "listening");
  t.after(() => registry.close());
  world.env.npm_config_registry = `http://127.0.0.1:${registry.address().port}`;
  await runTask(["npx", "--yes", "sprag"]);
});
