// Prompts, and each way in which a turn ends.

import assert from "node:assert/strict";

import { bash, call, fail, say, TITLE } from "../world/model.js";
import { story, text, textOf } from "./story.js";

const PIXEL =
  "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

story("reasoning and text stream, and the session goes idle once", async ({ session, play, event, seen, catchUp }) => {
  const answer = await play(await session(), { reasoning: "Let me think.", text: "It is naïve 🦀 code." });

  assert.deepEqual(
    answer.parts.map(({ type }) => type),
    ["step-start", "reasoning", "text", "step-finish"],
  );
  assert.deepEqual([answer.info.finish, answer.info.tokens.input, answer.info.tokens.output], ["stop", 30, 7]);
  await event("session.updated", ({ info }) => info.title === TITLE);
  await catchUp();
  const streamed = ({ id }) =>
    seen("message.part.delta")
      .flatMap((it) => (it.partID === id ? it.delta : []))
      .join("");
  assert.deepEqual(answer.parts.slice(1, 3).map(streamed), ["Let me think.", "It is naïve 🦀 code."]);
  assert.equal(seen("session.idle").length, 1);
});

story("a message id that is sent again starts no second turn", async ({ sdk, model, session, event }) => {
  const prompt = model.script(say("once"));
  const body = {
    ...(await session()),
    messageID: "msg_0001chosenByTheClient",
    system: "Be terse.",
    parts: text(prompt),
  };
  await sdk.session.promptAsync(body);
  await event("session.idle");
  const answer = await sdk.session.prompt(body);

  assert.deepEqual([textOf(answer), answer.info.parentID], ["once", body.messageID]);
  assert.equal(model.requests(prompt).length, 1);
  assert.match(JSON.stringify(model.requests(prompt)[0].messages), /Be terse\./);
});

story("a prompt with noReply is only context for the next", async ({ sdk, model, session }) => {
  const [at, prompt] = [await session(), model.script(say("noted"))];
  const stored = await sdk.session.prompt({ ...at, noReply: true, parts: text("The sky is green.") });
  await sdk.session.prompt({ ...at, parts: text(prompt) });

  assert.equal(stored.info.role, "user");
  assert.match(JSON.stringify(model.requests(prompt)[0].messages), /The sky is green/);
});

story("a prompt to a busy session joins the running turn", async ({ sdk, world, model, session, play, event }) => {
  const at = await session();
  const first = play(at, bash("echo ready; until [ -e go ]; do sleep 0.05; done"));
  await event("message.part.updated", ({ part }) => part.state?.metadata?.output?.includes("ready"));
  const prompt = model.script(say("both done"));
  const second = sdk.session.prompt({ ...at, parts: text(prompt) });
  await event("message.part.updated", ({ part }) => part.text === prompt);
  world.write("go", "");

  assert.deepEqual((await Promise.all([first, second])).map(textOf), ["both done", "both done"]);
});

story("files, images and agents can be attached", async ({ sdk, world, model, session }) => {
  const [at, prompt] = [await session(), model.script(say("seen"))];
  const source = { type: "file", path: "README.md", text: { value: "@README.md", start: 0, end: 10 } };
  const parts = [
    ...text(`@README.md ${prompt}`),
    {
      type: "file",
      mime: "text/plain",
      filename: "README.md",
      url: encodeURI(`file://${world.path("README.md")}`),
      source,
    },
    { type: "file", mime: "text/plain", filename: "note.txt", url: `data:text/plain;base64,${btoa("an inline note")}` },
    { type: "file", mime: "image/png", filename: "pixel.png", url: PIXEL },
    { type: "agent", name: "explore" },
  ];
  await sdk.session.prompt({ ...at, parts });

  const sent = JSON.stringify(model.requests(prompt)[0].messages.slice(1));
  for (const content of ["hello", "an inline note", PIXEL, "explore"]) assert.ok(sent.includes(content), content);
  const [user] = await sdk.session.messages(at);
  const shown = user.parts.flatMap((part) => part.filename ?? part.name ?? []);
  assert.deepEqual(shown.sort(), ["README.md", "explore", "note.txt", "pixel.png"]);
});

story("an abort keeps the text so far", async ({ sdk, session, play, event }) => {
  const at = await session();
  const turn = play(at, { text: "Half", finish: "hang" });
  await event("message.part.delta");
  assert.deepEqual(await sdk.session.status(), { [at.sessionID]: { type: "busy" } });
  assert.equal(await sdk.session.abort(at), true);

  const answer = await turn;
  assert.deepEqual([answer.info.error.name, textOf(answer)], ["MessageAbortedError", "Half"]);
  assert.deepEqual(await sdk.session.status(), {});
  assert.equal(textOf(await play(at, say("again"))), "again");
});

story(
  "an abort ends a command, and until then the session is busy",
  async ({ sdk, raw, session, play, event, toolsOf }) => {
    const at = await session();
    const turn = play(at, bash("echo ready; sleep 100"));
    await event("message.part.updated", ({ part }) => part.state?.metadata?.output?.includes("ready"));
    const [{ info }] = await sdk.session.messages(at);
    const refusals = [
      await raw.session.shell({ ...at, agent: "build", command: "true" }),
      await raw.session.revert({ ...at, messageID: info.id }),
    ];
    await sdk.session.abort(at);

    assert.deepEqual(
      refusals.map(({ error }) => error._tag),
      ["SessionBusyError", "SessionBusyError"],
    );
    assert.equal((await turn).info.error.name, "MessageAbortedError");
    assert.equal((await toolsOf(at))[0].state.metadata.interrupted, true);
  },
);

story(
  "a provider's failure is in the answer, and is announced before idle",
  async ({ session, play, event, events }) => {
    const cases = [
      [fail(400, "no such parameter"), "APIError", { statusCode: 400, isRetryable: false }],
      [fail(401, "wrong key"), "APIError", { statusCode: 401, isRetryable: false }],
      [fail(429, "no credit", "insufficient_quota"), "APIError", { statusCode: 429, isRetryable: false }],
      [fail(400, "too long", "context_length_exceeded"), "ContextOverflowError"],
      [{ text: "I will", finish: "content_filter" }, "ContentFilterError"],
      [{ reasoning: "On and on", finish: "length" }, "MessageOutputLengthError"],
    ];
    for (const [reply, name, data] of cases) {
      const at = await session();
      const { error } = (await play(at, reply)).info;
      assert.deepEqual(error, { name, data: { ...error.data, ...data } });

      await event("session.idle", ({ sessionID }) => sessionID === at.sessionID);
      const own = events.filter(({ properties }) => properties.sessionID === at.sessionID);
      const ending = own.filter(({ type }) => ["session.error", "session.idle"].includes(type));
      assert.deepEqual(
        ending.map(({ properties }) => properties.error),
        [error, undefined],
      );
    }
  },
);

story("a failed request is retried in the same message", async ({ sdk, session, play, event }) => {
  const failures = [fail(503, "overloaded"), { reasoning: "A lost thought", text: "A lost start", finish: "cut" }];
  const recover = async (failure) => {
    const at = await session();
    const answer = await play(at, failure, say("whole"));
    const retry = await event("session.status", (it) => it.sessionID === at.sessionID && it.status.type === "retry");

    assert.deepEqual([textOf(answer), answer.info.error, retry.status.attempt], ["whole", undefined, 1]);
    assert.equal((await sdk.session.messages(at)).length, 2);
  };
  await Promise.all(failures.map(recover));
});

story("a reply that a crash cut off is withdrawn from the client", async ({ sdk, model, session, event, crash }) => {
  const [at, prompt] = [await session(), model.script({ reasoning: "A lost thought", finish: "hang" }, say("whole"))];
  await sdk.session.promptAsync({ ...at, parts: text(prompt) });
  await event("message.part.delta");
  await crash();
  await event("session.idle");

  assert.equal(textOf((await sdk.session.messages(at)).at(-1)), "whole");
});

story("structured output is repaired, or fails by name", async ({ sdk, model, session }) => {
  const schema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
  const ask = async (retryCount, ...values) => {
    const parts = text(model.script(...values.map((n) => call("StructuredOutput", { n }))));
    const format = { type: "json_schema", schema, retryCount };
    return (await sdk.session.prompt({ ...(await session()), format, parts })).info;
  };

  assert.deepEqual((await ask(1, "three", 3)).structured, { n: 3 });
  const { structured, error } = await ask(0, "three");
  assert.deepEqual([structured, error.name, error.data.retries], [undefined, "StructuredOutputError", 0]);
});
