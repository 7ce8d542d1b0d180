// The same story on OpenCode 2's own server and on Sprag. Its document does not describe events, so the program does.

import assert from "node:assert/strict";
import { test } from "node:test";

import { call, fail, say } from "../world/model.js";
import { OPENCODE2, SPRAG } from "../world/world.js";
import { Stage } from "./story.js";

/** Optional in OpenCode's own schemas, and sent by only one of the two in this story. */
const OPTIONAL = ["snapshot", "files", "native", "rawFinish", "metadata", "previous", "^location"];
const SAME_ORDER = /^(permission|form|session\.(inbox|execution|step\.(started|ended)|tool\.(called|success)|revert))/;

async function tell({ api, session, send, settle, event, events }, shell) {
  const s = await session({ title: "Alike", permissions: [{ action: "shell", resource: "*", effect: "ask" }] });
  const questions = [{ question: "Which?", header: "Pick", options: [{ label: "A", description: "First" }] }];
  const first = { reasoning: "Hm", text: "So", ...call(shell, { command: "touch a" }) };
  const { id } = await send(s, [first, call("question", { questions }), say("Done")]);
  await api("POST", `${s}/permission/${(await event("permission.asked")).id}/reply`, { decision: "once" });
  await api("POST", `${s}/form/${(await event("form.created")).form.id}/reply`, { answer: { q0: "A" } });
  await settle(s);
  await api("POST", `${s}/revert/stage`, { messageID: id });
  await event("session.revert.staged");
  const order = events.map(({ type }) => type).filter((type) => SAME_ORDER.test(type));
  await api("DELETE", `${s}/revert`);
  await event("session.revert.cleared");

  await api("POST", `${s}/agent`, { agent: "plan" });
  await api("PATCH", s, { title: "Renamed" });
  await send(s, [fail(429, "slow down"), fail(400, "no")]);
  await event("session.execution.failed");
  await api("POST", `${s}/shell`, { command: "true" });
  await event("session.shell.ended");
  await api("DELETE", s);
  await event("session.deleted");
  return order;
}

/** For each kind of event, the type of each field that it has had. */
function fieldsByKind(events) {
  const kinds = {};
  for (const { type, data, ...envelope } of events) {
    const fields = [...Object.entries(data), ...Object.entries(envelope).map(([key, value]) => [`^${key}`, value])];
    kinds[type] = { ...kinds[type], ...Object.fromEntries(fields.map(([key, value]) => [key, typeof value])) };
    OPTIONAL.forEach((key) => delete kinds[type][key]);
    if (type === "session.step.failed") ["cost", "tokens"].forEach((key) => delete kinds[type][key]);
    kinds[type]["^version"] = envelope.durable?.version;
  }
  return kinds;
}

test("events come in OpenCode 2's order, and with its fields", { timeout: 180_000 }, async (t) => {
  const [theirs, ours] = [await Stage.open(t, OPENCODE2), await Stage.open(t, SPRAG)];
  assert.deepEqual(await tell(ours, "bash"), await tell(theirs, "shell"));

  const [real, own] = [fieldsByKind(theirs.events), fieldsByKind(ours.events)];
  for (const kind of Object.keys(own)) assert.deepEqual({ kind, ...own[kind] }, { kind, ...real[kind] });
  await ours.verify();
});
