// Sessions and their history.

import assert from "node:assert/strict";

import { bash, call, say } from "../world/model.js";
import { story, text, textOf } from "./story.js";

const write = (filePath, content) => call("write", { filePath, content });

story("sessions are made, listed, changed and deleted", async ({ sdk, raw, world, session, event }) => {
  const first = await session({ title: "Apples", agent: "plan", model: { providerID: "local", id: "scripted" } });
  const second = await session({ metadata: { ticket: 7 } });
  const titles = async (query) => (await sdk.session.list(query)).map(({ title }) => title);
  await sdk.session.update({ ...second, title: "Pears" });

  const info = await sdk.session.get(second);
  assert.deepEqual(
    [info.directory, info.projectID, info.metadata],
    [world.repo, world.git("rev-parse", "HEAD"), { ticket: 7 }],
  );
  assert.deepEqual(await titles(), ["Pears", "Apples"]);
  assert.deepEqual(await titles({ limit: 1 }), ["Pears"]);
  assert.deepEqual(await titles({ search: "app" }), ["Apples"]);
  assert.deepEqual(await titles({ directory: world.home }), []);
  assert.equal((await sdk.session.update({ ...second, time: { archived: 5 } })).time.archived, 5);

  assert.equal(await sdk.session.delete(first), true);
  assert.equal((await event("session.deleted")).info.title, "Apples");
  assert.equal((await raw.session.get(first)).error.name, "NotFoundError");
});

story("history comes in pages, newest first", async ({ sdk, raw, session, play }) => {
  const at = await session();
  for (const word of ["one", "two", "three"]) await play(at, say(word));
  const all = await sdk.session.messages(at);

  const pages = [];
  let before;
  do {
    const { data, response } = await raw.session.messages({ ...at, limit: 4, before });
    pages.push(data);
    before = response.headers.get("x-next-cursor");
  } while (before);
  assert.deepEqual(pages, [all.slice(2), all.slice(0, 2)]);
  assert.deepEqual(await sdk.session.message({ ...at, messageID: all[3].info.id }), all[3]);
});

story("a revert can be taken back, until the next prompt", async ({ sdk, world, session, play, event }) => {
  const at = await session();
  await play(at, write("a", "kept\n"), say("one"));
  const messageID = (await play(at, write("a", "changed\n"), bash("echo made > b"), say("two"))).info.parentID;
  const contents = () => [world.read("a"), world.read("b")];
  const changes = async (query) => (await sdk.session.diff({ ...at, ...query })).map((it) => `${it.status} ${it.file}`);
  assert.deepEqual(
    [await changes(), await changes({ messageID })],
    [
      ["added a", "added b"],
      ["modified a", "added b"],
    ],
  );

  const { revert } = await sdk.session.revert({ ...at, messageID });
  assert.deepEqual([revert.messageID, contents()], [messageID, ["kept\n", undefined]]);
  assert.match(revert.diff, /^\+changed$/m);
  assert.deepEqual([(await sdk.session.unrevert(at)).revert, contents()], [undefined, ["changed\n", "made\n"]]);

  await sdk.session.revert({ ...at, messageID });
  await play(at, say("three"));
  await event("message.removed", (removed) => removed.messageID === messageID);
  await event("session.diff", ({ diff }) => diff.length === 2);
  const answers = (await sdk.session.messages(at)).filter(({ info }) => info.finish === "stop");
  assert.deepEqual(answers.map(textOf), ["one", "three"]);
});

story("a revert that would lose the user's edit is refused", async ({ world, server, session, play }) => {
  const at = await session();
  const messageID = (await play(at, write("README.md", "the agent's\n"), say("done"))).info.parentID;
  world.write("README.md", "the user's\n");
  // This answer is Sprag's own, so it goes past the contract.
  const response = await fetch(`${server.url}/session/${at.sessionID}/revert`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ messageID }),
  });

  const { name, data } = await response.json();
  assert.deepEqual([response.status, name, data.files], [409, "RevertConflictError", ["README.md"]]);
  assert.equal(world.read("README.md"), "the user's\n");
});

story("a fork has the history before a message, and goes its own way", async ({ sdk, session, play }) => {
  const at = await session();
  await play(at, bash("true"), say("one"));
  const messageID = (await play(at, say("two"))).info.parentID;
  const [whole, early] = [await sdk.session.fork(at), await sdk.session.fork({ ...at, messageID })];
  await play({ sessionID: early.id }, say("other"));

  const answers = async (sessionID) =>
    (await sdk.session.messages({ sessionID })).filter(({ info }) => info.finish === "stop").map(textOf);
  assert.deepEqual(await answers(whole.id), ["one", "two"]);
  assert.deepEqual(await answers(early.id), ["one", "other"]);
  assert.deepEqual(await answers(at.sessionID), ["one", "two"]);
});

story("a bad request names its cause, and stores nothing", async ({ sdk, raw, session }) => {
  const [at, parts] = [await session(), text("hello")];
  const cases = [
    [raw.session.prompt(at), 400, /parts/],
    [raw.session.prompt({ ...at, parts, agent: "nobody" }), 400, /nobody/],
    [raw.session.prompt({ ...at, parts, model: { providerID: "nowhere", modelID: "m" } }), 400, /nowhere/],
    [raw.session.prompt({ ...at, parts, format: { type: "json_schema", schema: { type: 7 } } }), 400, /schema/],
    [raw.session.command({ ...at, command: "nothing", arguments: "" }), 400, /nothing/],
    [raw.session.messages({ ...at, limit: 1, before: "never" }), 400, /before/],
    [raw.session.message({ ...at, messageID: "msg_missing" }), 404, /message/],
    [raw.session.promptAsync({ sessionID: "ses_missing", parts }), 404, /session/],
  ];
  for (const [request, status, cause] of cases) {
    const { response, error } = await request;
    assert.match(error.data.message, cause);
    assert.equal(response.status, status, error.data.message);
  }
  assert.deepEqual(await sdk.session.messages(at), []);
});

story("a session is summarized, and goes on", async ({ sdk, session, play, event }) => {
  const at = await session();
  await play(at, say("one"));
  assert.equal(await sdk.session.summarize({ ...at, providerID: "local", modelID: "scripted" }), true);
  await event("session.compacted");
  const [request, summary] = (await sdk.session.messages(at)).slice(-2);
  assert.deepEqual([request.parts[0].type, summary.info.summary], ["compaction", true]);
  await play(at, say("two"));
  assert.equal(textOf((await sdk.session.messages(at)).at(-1)), "two");
});
