// The other ways in: the SDK's launcher, its root export, and `opencode run --attach`.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";

import * as root from "@opencode-ai/sdk";
import * as v2 from "@opencode-ai/sdk/v2";

import { bash, say } from "../world/model.js";
import { PATIENCE_MS, until } from "../world/until.js";
import { OPENCODE, SPRAG, World } from "../world/world.js";
import { story, text, textOf } from "./story.js";

const sdks = {
  root: { launch: root.createOpencode, prompt: (id, parts) => ({ path: { id }, body: { parts } }) },
  v2: { launch: v2.createOpencode, prompt: (sessionID, parts) => ({ sessionID, parts }) },
};

for (const [name, { launch, prompt }] of Object.entries(sdks)) {
  test(`the ${name} export's launcher starts Sprag through a link named opencode`, async (t) => {
    const world = await World.create();
    t.after(() => world.close());
    fs.symlinkSync(SPRAG, path.join(world.home, "opencode"));
    const env = { ...world.env, PATH: `${world.home}${path.delimiter}${world.env.PATH}` };
    const options = { port: 0, timeout: PATIENCE_MS, config: { ...world.config, logLevel: "WARN" } };
    const { client, server } = await within(world.repo, env, () => launch(options));
    try {
      const { data: session } = await client.session.create();
      const { data: answer } = await client.session.prompt(
        prompt(session.id, text(world.model.script(say("launched")))),
      );

      assert.deepEqual([session.directory, textOf(answer)], [world.repo, "launched"]);
      assert.ok(fs.existsSync(path.join(world.home, ".local/share/sprag")), "it was Sprag that ran");
    } finally {
      server.close();
    }
    await until(() =>
      fetch(`${server.url}/global/health`).then(
        () => false,
        () => true,
      ),
    );
  });
}

/** The launcher takes its folder and its environment from this process, before its first `await`. */
function within(directory, env, start) {
  const outer = { directory: process.cwd(), env: process.env };
  process.chdir(directory);
  process.env = env;
  try {
    return start();
  } finally {
    process.chdir(outer.directory);
    process.env = outer.env;
  }
}

story(
  "the root export follows a turn and answers its request",
  { config: { permission: { bash: "ask" } } },
  async (stage) => {
    const { options, world, model } = stage;
    const client = root.createOpencodeClient({ ...options, throwOnError: true, responseStyle: "data" });
    const { id } = await client.session.create({ body: { title: "Root" } });
    const { stream } = await client.event.subscribe({ query: { directory: world.repo }, sseMaxRetryAttempts: 1 });
    for await (const { type, properties } of stream) {
      if (type === "server.connected") {
        await client.session.promptAsync({
          path: { id },
          body: { parts: text(model.script(bash("touch a"), say("done"))) },
        });
      } else if (type === "permission.asked") {
        await client.postSessionIdPermissionsPermissionId({
          path: { id, permissionID: properties.id },
          body: { response: "once" },
        });
      } else if (type === "session.idle") break;
    }

    assert.deepEqual([textOf((await client.session.messages({ path: { id } })).at(-1)), world.read("a")], ["done", ""]);
  },
);

story("`opencode run --attach` prints a whole turn, and continues it", async ({ world, server, model }) => {
  const run = async (...args) => {
    const { code, stdout, stderr } = await world.run(OPENCODE, "run", "--attach", server.url, ...args);
    assert.equal(code, 0, stderr);
    return stdout;
  };
  const first = model.script({ reasoning: "Look first.", ...bash("cat README.md") }, say("It says hello."));
  const lines = (await run("--format=json", "--thinking", first))
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  assert.deepEqual(
    lines.map(({ type, part }) => [type, part.text ?? part.state?.metadata.output]),
    [
      ["step_start", undefined],
      ["reasoning", "Look first."],
      ["tool_use", "hello\n"],
      ["step_finish", undefined],
      ["step_start", undefined],
      ["text", "It says hello."],
      ["step_finish", undefined],
    ],
  );

  world.write("note.txt", "an attached note\n");
  const second = model.script(say("Still here."));
  assert.equal((await run(second, "--continue", "--file=note.txt")).trim(), "Still here.");
  assert.match(JSON.stringify(model.requests(second)[0].messages), /It says hello.*an attached note/);
});
