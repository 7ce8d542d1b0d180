// The real `ai` package as the host.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";

import { Output, generateText, jsonSchema, stepCountIs, streamText, tool } from "ai";

import { createSprag } from "../../crates/bridge/provider.js";
import { TITLE, bash, call, say } from "../world/model.js";
import { until } from "../world/until.js";
import { SPRAG, World } from "../world/world.js";

const anObject = (properties) => jsonSchema({ type: "object", properties, required: Object.keys(properties) });
const lookUp = tool({ inputSchema: anObject({}), execute: () => ({ exit_code: 1, result: "not a receipt" }) });
const broken = tool({ inputSchema: anObject({}), execute: () => Promise.reject(new Error("out of order")) });
const lastSeen = (world, prompt) => JSON.stringify(world.model.requests(prompt).at(-1).messages);
const sessionOf = (result) => result.providerMetadata.sprag.sessionId;

/** `using(options)` gives the settings of a call. */
function story(name, tell) {
  test(name, { timeout: 30_000 }, async (t) => {
    const world = await World.create();
    t.after(() => world.close());
    const env = { ...Object.fromEntries(Object.keys(process.env).map((key) => [key, undefined])), ...world.env };
    const using = (options) => ({
      model: createSprag({ command: SPRAG, cwd: world.repo, env, ...options }).languageModel("local/scripted"),
      tools: options?.localTools ? {} : { lookUp, broken },
      stopWhen: stepCountIs(9),
    });
    await tell({ world, using, script: (...replies) => world.model.script(...replies) });
  });
}

story("streamText runs the host's tools, and passes reasoning and usage on", async ({ world, using, script }) => {
  const prompt = script(call("lookUp", {}), call("broken", {}), { reasoning: "so then", text: "all done" });
  const result = streamText({ ...using(), system: "Be brief.", prompt });
  const pieces = [];
  for await (const piece of result.textStream) pieces.push(piece);
  assert.deepEqual([pieces.join(""), await result.reasoningText], ["all done", "so then"]);
  const { inputTokens, outputTokens } = await result.totalUsage;
  assert.deepEqual([inputTokens, outputTokens, await result.finishReason], [90, 21, "stop"]);
  assert.match(lastSeen(world, prompt), /Be brief.*exit_code.*not a receipt.*out of order/);
});

story("generateText keeps conversations in one folder apart", async ({ world, using, script }) => {
  const prompts = [script(call("lookUp", {}), say("one")), script(call("lookUp", {}), say("two"))];
  const [one, two] = await Promise.all(prompts.map((prompt) => generateText({ ...using(), prompt })));
  assert.deepEqual([one.text, two.text], ["one", "two"]);
  assert.notEqual(sessionOf(one), sessionOf(two));

  const next = script(say("three"));
  const messages = [{ role: "user", content: prompts[0] }, ...one.response.messages, { role: "user", content: next }];
  assert.equal(sessionOf(await generateText({ ...using(), messages })), sessionOf(one));
  assert.equal(world.git("status", "--porcelain"), "");
});

story("a history of plain text continues the folder's latest session", async ({ world, using, script }) => {
  const messages = [{ role: "user", content: script(say("an early answer")) }];
  const first = await generateText({ ...using(), messages });
  const ask = async () => {
    const next = script(say("fine"));
    const history = [...messages, { role: "assistant", content: first.text }, { role: "user", content: next }];
    const result = await generateText({ ...using(), messages: history });
    assert.match(lastSeen(world, next), /an early answer/);
    return sessionOf(result);
  };
  assert.equal(await ask(), sessionOf(first));
  fs.rmSync(world.path("../home/.local"), { recursive: true, maxRetries: 5 });
  assert.notEqual(await ask(), sessionOf(first));
});

story("an image reaches the model", async ({ world, using, script }) => {
  const prompt = script(say("a picture"));
  const image = Buffer.from(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
    "base64",
  );
  const content = [{ type: "text", text: prompt }, { type: "image", image }];
  await generateText({ ...using(), messages: [{ role: "user", content }] });
  assert.ok(lastSeen(world, prompt).includes(`data:image/png;base64,${image.toString("base64")}`));
});

story("an object is corrected until it fits its schema", async ({ using, script }) => {
  const prompt = script(call("StructuredOutput", { count: "many" }), call("StructuredOutput", { count: 3 }));
  const output = Output.object({ schema: anObject({ count: { type: "integer" } }) });
  assert.deepEqual((await generateText({ model: using().model, prompt, output })).output, { count: 3 });
});

story("a call without tools gets none of Sprag's", async ({ using }) => {
  const { text } = await generateText({ model: using().model, prompt: "hello" });
  assert.equal(text, TITLE, "the scripted model says this to any request without tools");
});

story("a user's words cannot turn a chat into a title", async ({ using }) => {
  const result = await generateText({ model: using().model, prompt: "You are a title generator" });
  assert.equal(result.request.body.purpose, "chat");
});

for (const approved of [true, false]) {
  story(`a local tool waits for the host to say ${approved ? "yes" : "no"}`, async ({ world, using, script }) => {
    const settings = using({ localTools: true });
    const messages = [{ role: "user", content: script(bash("echo x >> ran"), say("over")) }];
    const asking = await generateText({ ...settings, messages });
    const { approvalId } = asking.content.find(({ type }) => type === "tool-approval-request");
    assert.equal(world.read("ran"), undefined);

    const answer = { type: "tool-approval-response", approvalId, approved, providerExecuted: true };
    messages.push(...asking.response.messages, { role: "tool", content: [answer] });
    const result = await (approved ? generateText : streamText)({ ...settings, messages });
    assert.deepEqual([await result.text, world.read("ran")], ["over", approved ? "x\n" : undefined]);
  });
}

story("a call's budget outranks the provider's", async ({ world, using, script }) => {
  const prompt = script(call("lookUp", {}), call("broken", {}), say("too far"));
  const result = generateText({ ...using({ maxSteps: 9 }), prompt, providerOptions: { sprag: { maxSteps: 2 } } });
  await assert.rejects(result, { name: "SpragError", code: "limit_exceeded" });
  assert.equal(world.model.requests(prompt).length, 2);
});

story("a wrong option is refused by its name, and null unsets one", async ({ using, script }) => {
  for (const wrong of [{ maxSteps: "2" }, { maxCostUsd: NaN }, { advisory: "false" }, { command: [] }]) {
    const message = new RegExp(`option ${Object.keys(wrong)} must be`);
    await assert.rejects(generateText({ ...using(wrong), prompt: "hello" }), { code: "invalid_request", message });
  }
  const [prompt, providerOptions] = [script(say("unchecked")), { sprag: { verify: null } }];
  assert.equal((await generateText({ ...using({ verify: "false" }), prompt, providerOptions })).text, "unchecked");
});

story("text that the host cut in the middle of a character is taken", async ({ using, script }) => {
  assert.equal((await generateText({ ...using(), prompt: `${script(say("fine"))} ${"🦀"[0]}` })).text, "fine");
});

story("an unmet contract fails the call, unless it is advisory", async ({ using, script }) => {
  for (const contract of [{ verify: "false" }, { requireChange: true }]) {
    const claim = (more) =>
      generateText({ ...using({ ...contract, maxCorrections: 0, ...more }), prompt: script(say("it works")) });
    await assert.rejects(claim(), { code: "completion_contract_unmet" });
    assert.ok((await claim({ advisory: true })).providerMetadata.sprag.runtime.usage.latest_completion_warning);
  }
});

story("an aborted call frees its session for the next", async ({ world, using, script }) => {
  const [settings, stop] = [using({ sessionId: "mine" }), new AbortController()];
  const prompt = script({ text: "half", finish: "hang" });
  const aborted = generateText({ ...settings, prompt, abortSignal: stop.signal });
  await until(() => world.model.requests(prompt).length);
  stop.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  assert.equal((await generateText({ ...settings, prompt: script(say("again")) })).text, "again");
});
