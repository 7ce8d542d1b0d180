// The programs under `examples/` do what their headers say.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { afterEach, beforeEach, describe, test } from "node:test";
import { fileURLToPath } from "node:url";

import { bash, call, fail, say } from "../world/model.js";
import { SPRAG, World } from "../world/world.js";

const example = (name) => fileURLToPath(new URL(`../../examples/${name}`, import.meta.url));
// `cargo test --workspace` builds it.
const EMBED = path.join(path.dirname(SPRAG), "examples/embed");

const write = (filePath, content) => call("write", { filePath, content });

let world;
beforeEach(async () => {
  world = await World.create({ env: { PATH: `${path.dirname(SPRAG)}:${process.env.PATH}` } });
});
afterEach(() => world.close());

describe("embed.rs", () => {
  test("allows an edit inside the folder, refuses the rest, and prints the answer", async () => {
    const task = world.model.script(write("in.txt", "in"), write("../out.txt", "out"), bash("touch ran"), say("Done."));
    const { code, stdout, stderr } = await world.run(EMBED, task);
    assert.deepEqual([code, stdout], [0, "Done.\n"], stderr);
    assert.deepEqual(stderr.match(/(?<=call finished: )\w+/g), ["Completed", "Denied", "Denied"]);
    assert.deepEqual(
      ["in.txt", "../out.txt", "ran"].map((name) => world.read(name)),
      ["in", undefined, undefined],
    );
  });

  test("fails with the provider's error", async () => {
    const { code, stderr } = await world.run(EMBED, world.model.script(fail(400, "no such model")));
    assert.equal(code, 1);
    assert.match(stderr, /no such model/);
  });
});

describe("api.sh", () => {
  async function play(task, typed) {
    world.env.SPRAG_URL = (await world.serve(SPRAG)).url;
    return world.run("bash", "-c", '"$0" "$1" <<<"$2"', example("api.sh"), task, typed.join("\n"));
  }

  test("sends the task as it is, and allows and denies as it is told", async () => {
    const prompt = world.model.script(write("new.txt", "new"), bash("touch ran"), say("Done."));
    const task = `${prompt} "quoted" \\ $HOME\nsecond line`;
    const { code, stdout, stderr } = await play(task, ["y", "n", "n"]);
    assert.deepEqual([code, stdout], [0, "Done.\n"], stderr);
    assert.match(stderr, /"command": "touch ran"/);
    assert.deepEqual([world.read("new.txt"), world.read("ran")], ["new", undefined]);
    assert.equal(world.model.requests(prompt)[0].messages.at(-1).content, task);
  });

  test("undoes the turn", async () => {
    const { code, stderr } = await play(world.model.script(bash("echo bye >README.md"), say("Done.")), ["y", "y"]);
    assert.equal(code, 0, stderr);
    assert.match(stderr, /"undone": \[[^\]]*README\.md/);
    assert.equal(world.read("README.md"), "hello\n");
  });

  test("fails with the turn's failure", async () => {
    const { code, stderr } = await play(world.model.script(fail(400, "no such model")), []);
    assert.equal(code, 1);
    assert.match(stderr, /no such model/);
  });

  test("fails with the server's error", async () => {
    const { code, stderr } = await play(" ", []);
    assert.equal(code, 1);
    assert.match(stderr, /the message is empty/);
  });
});

describe("ci/repair.sh", () => {
  const REPORT = { cause: "A file was missing.", repair: "Added it.", risk: "low" };
  const answer = (value) => call("StructuredOutput", value);
  // The script's name reaches the model only through the check's output.
  function repair(...replies) {
    world.write("check.sh", `echo ${world.model.script(...replies)}; test -f needed.txt\n`);
    world.git("add", ".");
    world.git("commit", "--message=Add a check");
    return world.run(example("ci/repair.sh"), "sh check.sh", world.path("../out"));
  }

  test("sends a false claim back, and leaves a report and a patch that applies", async () => {
    const { code, stderr } = await repair(answer(REPORT), write("needed.txt", "here\n"), answer(REPORT));
    assert.equal(code, 0, stderr);
    assert.deepEqual(JSON.parse(world.read("../out/report.json")), REPORT);
    world.git("reset", "--hard");
    assert.equal(world.read("needed.txt"), undefined);
    world.git("apply", "../out/repair.patch");
    assert.equal(world.read("needed.txt"), "here\n");
  });

  test("fails, with no patch, if the check still does", async () => {
    const { code, stderr } = await repair(write("other.txt", "x"), answer(REPORT), answer(REPORT), answer(REPORT));
    assert.equal(code, 1);
    assert.match(stderr, /error: .*sh check\.sh/);
    assert.equal(world.read("../out/repair.patch"), undefined);
  });

  test("starts no agent if the check passes", async () => {
    world.write("needed.txt", "here\n");
    assert.equal((await repair()).code, 0);
    assert.deepEqual(fs.readdirSync(world.path("../out")), ["check.log"]);
  });
});
