// Permissions, forms and subagents.

import assert from "node:assert/strict";

import { bash, call, say } from "../world/model.js";
import { story, textsOf, toolsOf } from "./story.js";

const permissions = ["shell", "edit"].map((action) => ({ action, resource: "*", effect: "ask" }));

story("a request is allowed, refused with a reason, or refused outright", async (stage) => {
  const { api, raw, session, send, settle, event, world } = stage;
  const s = await session({ permissions });
  const write = call("write", { filePath: "new.txt", content: "words\n" });
  await send(s, [bash("touch a"), write, bash("mkdir b"), say("Never")]);
  const reply = ({ id }, body) => raw("POST", `${s}/permission/${id}/reply`, body);

  const first = await event("permission.asked");
  assert.deepEqual([first.action, first.resources], ["shell", ["touch a"]]);
  assert.deepEqual([await api("GET", `${s}/permission`), await api("GET", "/permission/request")], [[first], [first]]);
  await reply(first, { decision: "once" });
  assert.equal((await reply(first, { decision: "once" })).body._tag, "PermissionNotFoundError");
  const second = await event("permission.asked", ({ action }) => action === "edit");
  assert.match(second.metadata.files[0].patch, /\+words/);
  await reply(second, { decision: "reject", message: "not that name" });
  await reply(await event("permission.asked", (it) => it.resources[0] === "mkdir b"), { decision: "reject" });

  const history = await settle(s);
  assert.match(toolsOf(history)[1].state.error.message, /not that name/);
  assert.deepEqual([history.at(-1).outcome, world.read("a"), world.read("new.txt")], ["interrupted", "", undefined]);
  assert.equal((await raw("PATCH", s, { permissions: [] })).status, 400);
});

story("a question is a form, which is answered or cancelled", async ({ api, raw, session, send, settle, event }) => {
  const options = ["A", "B"].map((label) => ({ label, description: "" }));
  const questions = [false, true].map((multiple) => ({ question: "Which?", header: "Pick", options, multiple }));
  const ask = async () => {
    const s = await session();
    await send(s, [call("question", { questions }), say("Went on")]);
    const { form } = await event("form.created", (it) => s.endsWith(it.form.sessionID));
    assert.deepEqual([await api("GET", `${s}/form`), await api("GET", "/form")], [[form], [form]]);
    return [s, `${s}/form/${form.id}`];
  };

  let [s, form] = await ask();
  assert.equal((await raw("POST", `${form}/reply`, { answer: { other: "A" } })).status, 400);
  await api("POST", `${form}/reply`, { answer: { q0: "B", q1: ["A", "B"] } });
  assert.deepEqual(toolsOf(await settle(s))[0].state.metadata.answers, [["B"], ["A", "B"]]);
  assert.equal((await raw("DELETE", form)).body._tag, "FormNotFoundError");

  [s, form] = await ask();
  await api("DELETE", `${form}?message=Nobody+is+here`);
  assert.deepEqual(textsOf(await settle(s)), ["Went on"]);

  [s, form] = await ask();
  await api("DELETE", form);
  assert.equal((await settle(s)).at(-1).outcome, "interrupted");
});

story("a subagent has a session of its own, and asks there", async ({ api, session, send, settle, event, model }) => {
  const s = await session({ permissions });
  const prompt = model.script(bash("touch a"), say("Found"));
  await send(s, [call("task", { description: "Look", prompt, subagent_type: "general" }), say("Done")]);
  const { id, sessionID } = await event("permission.asked");
  await api("POST", `/session/${sessionID}/permission/${id}/reply`, { decision: "always" });

  const [{ name, state }] = toolsOf(await settle(s));
  assert.deepEqual([name, state.input.agent, state.metadata.sessionID], ["subagent", "general", sessionID]);
  assert.deepEqual(textsOf(await settle(`/session/${sessionID}`)), ["Found"]);
  assert.equal((await api("GET", `/session/${sessionID}`)).title, "Look");
  const ids = async (query) => (await api("GET", `/session?${query}`)).map((it) => it.id);
  const [root] = await ids("parentID=null");
  assert.deepEqual([`/session/${root}`, await ids(`parentID=${root}`)], [s, [sessionID]]);
});
