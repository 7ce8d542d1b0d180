// Permission requests and questions.

import assert from "node:assert/strict";

import { bash, call, say } from "../world/model.js";
import { story, text, textOf } from "./story.js";

const asking = { config: { permission: { bash: "ask", edit: "ask" } } };
const options = ["Red", "Blue"].map((label) => ({ label, description: `Paint it ${label}` }));
const questions = [{ question: "Which colour?", header: "Colour", options }];

story("`once` allows one call", asking, async ({ sdk, raw, world, session, play, event }) => {
  const at = await session();
  const turn = play(at, bash("touch a"), call("write", { filePath: "b", content: "b\n" }), say("done"));
  const command = await event("permission.asked");
  assert.deepEqual([command.permission, command.patterns, command.always], ["bash", ["touch a"], ["touch *"]]);
  assert.deepEqual([await sdk.permission.list(), world.read("a")], [[command], undefined]);
  await sdk.permission.reply({ requestID: command.id, reply: "once" });

  const edit = await event("permission.asked", ({ permission }) => permission === "edit");
  assert.match(edit.metadata.diff, /^\+b$/m);
  await sdk.permission.respond({ ...at, permissionID: edit.id, response: "once" });
  await turn;

  assert.deepEqual([world.read("a"), world.read("b"), await sdk.permission.list()], ["", "b\n", []]);
  assert.deepEqual(await event("permission.replied"), { ...at, requestID: command.id, reply: "once" });
  const again = await raw.permission.reply({ requestID: command.id, reply: "once" });
  assert.equal(again.error._tag, "PermissionNotFoundError");
});

story("`always` covers later calls, in other sessions too", asking, async ({ sdk, world, session, play, event }) => {
  const turn = play(await session(), bash("touch a"), bash("touch b"), say("done"));
  await sdk.permission.reply({ requestID: (await event("permission.asked")).id, reply: "always" });
  await turn;
  await play(await session(), bash("touch c"), say("done"));

  assert.deepEqual(
    ["a", "b", "c"].map((name) => world.read(name)),
    ["", "", ""],
  );
  assert.equal((await event("permission.replied")).reply, "always");
});

story(
  "`reject` ends the turn, unless it gives a reason",
  asking,
  async ({ sdk, world, session, play, event, toolsOf }) => {
    const cases = [
      [undefined, "", /rejected permission/],
      ["Use make instead", "Very well", /Use make instead/],
    ];
    for (const [message, answer, error] of cases) {
      const at = await session();
      const turn = play(at, bash("touch a"), say("Very well"));
      const { id } = await event("permission.asked", ({ sessionID }) => sessionID === at.sessionID);
      await sdk.permission.reply({ requestID: id, reply: "reject", message });

      assert.deepEqual([textOf(await turn), world.read("a")], [answer, undefined]);
      assert.match((await toolsOf(at))[0].state.error, error);
      assert.equal((await event("permission.replied", ({ requestID }) => requestID === id)).reply, "reject");
    }
  },
);

story("a file outside the folder is asked for, and an abort withdraws the request", async (stage) => {
  const { sdk, world, session, play, event } = stage;
  const at = await session();
  const turn = play(at, call("read", { filePath: `${world.home}/.gitconfig` }));
  const { id, permission, metadata } = await event("permission.asked");
  assert.deepEqual([permission, metadata.parentDir], ["external_directory", world.home]);
  await sdk.session.abort(at);

  assert.equal((await turn).info.error.name, "MessageAbortedError");
  assert.deepEqual(await sdk.permission.list(), []);
  assert.equal((await event("permission.replied")).requestID, id);
});

story("a request outlives a crash, and the SDK's streams resume", asking, async (stage) => {
  const { sdk, world, model, session, event, seen, crash } = stage;
  await sdk.session.promptAsync({ ...(await session()), parts: text(model.script(bash("echo x >> n"), say("done"))) });
  const { id } = await event("permission.asked");
  await crash();
  await sdk.permission.reply({ requestID: id, reply: "once" });
  await event("session.idle");

  assert.equal(world.read("n"), "x\n");
  assert.deepEqual([seen("server.connected").length, seen("session.created").length], [2, 1]);
});

story("a question's answer reaches the model", async ({ sdk, session, play, event, toolsOf }) => {
  const at = await session();
  const turn = play(at, call("question", { questions }), say("Blue it is"));
  const asked = await event("question.asked");
  assert.deepEqual([asked.questions[0].options, await sdk.question.list()], [options, [asked]]);
  await sdk.question.reply({ requestID: asked.id, answers: [["Blue"]] });
  await turn;

  const [{ state }] = await toolsOf(at);
  assert.match(state.output, /Blue/);
  assert.deepEqual([state.metadata.answers, (await event("question.replied")).answers], [[["Blue"]], [["Blue"]]]);
});

story("a dismissed question ends the turn", async ({ sdk, raw, session, play, event, toolsOf }) => {
  const at = await session();
  const turn = play(at, call("question", { questions }));
  const requestID = (await event("question.asked")).id;
  await sdk.question.reject({ requestID });

  assert.equal((await turn).info.error, undefined);
  assert.match((await toolsOf(at))[0].state.error, /user dismissed/);
  assert.deepEqual(await event("question.rejected"), { ...at, requestID });
  assert.equal((await raw.question.reject({ requestID })).error._tag, "QuestionNotFoundError");
});
