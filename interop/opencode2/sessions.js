// Sessions: their lists and choices, revert and fork, sharing one with the first line, and who may see them.

import assert from "node:assert/strict";

import { bash, call, say } from "../world/model.js";
import { until } from "../world/until.js";
import { LOGIN } from "./contract.js";
import { story, textsOf, toolsOf, waitsFor } from "./story.js";

const write = (content) => call("write", { filePath: "note.txt", content });

story("sessions and messages are listed a page at a time", async ({ api, raw, session, play, event }) => {
  const [one, , three] = [await session({ title: "A one" }), await session({ title: "B" }), await session()];
  await api("PATCH", three, { title: "A three", metadata: { pinned: true } });
  const pages = async (path, query) => {
    let { body } = await raw("GET", `${path}?limit=1&${query}`);
    const all = [...body.data];
    while (body.cursor.next) {
      ({ body } = await raw("GET", `${path}?limit=1&cursor=${body.cursor.next}`));
      all.push(...body.data);
    }
    return all;
  };
  const titles = async (query) => (await pages("/session", query)).map(({ title }) => title);
  assert.deepEqual(
    [await titles("search=a"), await titles("order=asc")],
    [
      ["A three", "A one"],
      ["A one", "B", "A three"],
    ],
  );

  const history = await play(one, say("Hi"));
  assert.deepEqual(await pages(`${one}/message`, ""), history.toReversed());
  assert.equal((await raw("GET", `${one}/message?cursor=nonsense`)).status, 400);

  await api("PATCH", one, { archived: true });
  await api("DELETE", three);
  await event("session.deleted");
  assert.deepEqual([await titles("archived=false"), (await raw("GET", three)).status], [["B"], 404]);
});

story("the chosen agent and model hold for later prompts, and a prompt sent twice runs once", async (stage) => {
  const { api, raw, session, send, settle, model, world } = stage;
  const s = await session({ id: "ses_chosen" });
  await api("POST", `${s}/agent`, { agent: "plan" });
  await api("POST", `${s}/model`, { model: { providerID: "local", id: "other" } });
  assert.match((await raw("POST", `${s}/agent`, { agent: "nobody" })).body.message, /no agent nobody/);
  const { id, payload } = await send(s, [write("no"), say("Planned")]);
  await settle(s);
  await api("POST", `${s}/prompt`, { id, text: payload.text });
  assert.equal((await raw("POST", `${s}/prompt`, { id, text: "another" })).status, 409);
  assert.deepEqual([textsOf(await settle(s)), world.read("note.txt")], [["Planned"], undefined]);
  assert.equal(model.requests(payload.text)[0].model, "other");

  await api("POST", `${s}/agent`, { agent: "build" });
  await stage.play(s, write("yes"), say("Built"));
  assert.equal(world.read("note.txt"), "yes");
});

story("a revert restores files, can be cleared, and is made final by a prompt", async (stage) => {
  const { api, raw, session, play, world } = stage;
  const s = await session();
  await play(s, write("one\n"), say("One"));
  const messageID = (await play(s, write("two\n"), say("Two"))).findLast(({ type }) => type === "user").id;

  const { files } = await api("POST", `${s}/revert/stage`, { messageID });
  assert.deepEqual([files[0].file, world.read("note.txt")], ["note.txt", "one\n"]);
  assert.deepEqual((await api("GET", s)).revert, { messageID, files });
  await api("DELETE", `${s}/revert`);
  assert.equal(world.read("note.txt"), "two\n");

  world.write("note.txt", "mine\n");
  assert.match((await raw("POST", `${s}/revert/stage`, { messageID })).body.message, /note\.txt/);
  assert.equal(world.read("note.txt"), "mine\n");

  world.write("note.txt", "two\n");
  await api("POST", `${s}/revert/stage`, { messageID });
  await api("POST", `${s}/revert/commit`);
  assert.deepEqual(textsOf(await play(s, say("Three"))), ["One", "Three"]);
});

story("a fork has the earlier turns, which are not announced again", async ({ api, session, play, seen }) => {
  const s = await session();
  await play(s, say("One"));
  const before = (await play(s, say("Two"))).findLast(({ type }) => type === "user").id;
  const { id } = await api("POST", `${s}/fork`, { before });

  assert.deepEqual(textsOf(await play(`/session/${id}`, say("Other"))), ["One", "Other"]);
  const texts = () => seen("session.text.ended").map(({ text }) => text);
  await until(() => texts().includes("Other"));
  assert.deepEqual(texts(), ["One", "Two", "Other"]);
});

story("both lines share a session", async ({ session, play, settle, server, model }) => {
  const s = await session();
  const first = async (method, body) => {
    const headers = { authorization: LOGIN };
    return (await fetch(`${server.url}${s}/message`, { method, headers, body: JSON.stringify(body) })).json();
  };
  await first("POST", { parts: [{ type: "text", text: model.script(bash("true"), say("From one")) }] });
  await play(s, say("From two"));

  const history = await settle(s);
  assert.deepEqual([textsOf(history), toolsOf(history)[0].name], [["From one", "From two"], "shell"]);
  assert.equal((await first("GET")).at(-1).parts[1].text, "From two");
});

story("a token reaches only its own sessions, commands and events", async (stage) => {
  const { api, raw, session, send, event, listen, world } = stage;
  const other = "Bearer a-token-of-somebody-else-0123456789";
  world.write("../home/.config/sprag/sprag.json", JSON.stringify({ server: { tokens: { other: other.slice(7) } } }));
  await stage.crash();
  const heard = [];
  await listen(heard, other);
  const s = await session({ id: "ses_mine", title: "Secret plans" });
  await send(s, [bash(waitsFor("never"))]);
  const { info } = await event("shell.created");

  const theirs = (method, path, body) => raw(method, path, body, other);
  for (const path of [s, `${s}/message`, `${s}/inbox`, `/shell/${info.id}`, `/shell/${info.id}/output`]) {
    assert.equal((await theirs("GET", path)).status, 404, path);
  }
  assert.equal((await theirs("POST", "/session", { id: "ses_mine" })).status, 404);
  await theirs("DELETE", `/shell/${info.id}`);
  for (const path of ["/session", "/session/active", "/shell"]) {
    assert.deepEqual(Object.keys((await theirs("GET", path)).body.data), [], path);
  }
  assert.equal((await api("GET", `/shell/${info.id}`)).status, "running");
  await api("DELETE", s);
  const { body } = await theirs("POST", "/session", {});
  await until(() => heard.length > 1);
  assert.deepEqual(
    heard.map(({ data }) => data.sessionID),
    [undefined, body.data.id],
  );
  assert.equal((await fetch(`${stage.server.url}/api/info`)).status, 401);
});
