// The provider with a `command` that is not a healthy Sprag.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { createSprag } from "../../crates/bridge/provider.js";
import { until } from "../world/until.js";

/** A stand-in for the bridge, which runs `script` once it has the request. */
function standIn(script) {
  const program = `
    const send = (event) => console.log(JSON.stringify(event));
    process.stdin.once("data", (line) => {
      const capabilities = JSON.parse(line).protocol.required_capabilities;
      const ack = (fields) => send({ type: "protocol_ack", version: "1.9", capabilities, ...fields });
      ${script}
    });`;
  return [process.execPath, "--eval", program];
}

async function* partsOf(command, abortSignal) {
  const model = createSprag({ command, sessionId: "any" }).languageModel("default");
  const prompt = [{ role: "user", content: [{ type: "text", text: "hello" }] }];
  yield* (await model.doStream({ prompt, abortSignal })).stream;
}

function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

describe("a stream ends with one error and a finish", { concurrency: 2, timeout: 30_000 }, () => {
  for (const [fault, command, code, message] of [
    ["a missing program", "/nowhere/sprag", "spawn_failed", /Cannot start \/nowhere\/sprag/],
    ["an early exit", standIn(`console.error("x".repeat(9000), "why"); process.exit(3)`), "bridge_died", /code 3.*\nx{1,2000} why$/],
    ["a kill", standIn(`ack(); send({ type: "text_delta", text: "a" }); process.kill(process.pid, 9)`), "bridge_died", /SIGKILL/],
    ["a line that is not JSON", standIn(`console.log("Welcome!")`), "protocol_error", /Welcome!/],
    ["an event without its field", standIn(`ack(); send({ type: "text_delta" })`), "protocol_error", /no event/],
    ["an endless line", standIn(`ack(); process.stdout.write("x".repeat(65 << 20))`), "protocol_error", /over 64 MiB/],
    ["no ack", standIn(`send({ type: "text_delta", text: "a" })`), "protocol_error", /before protocol_ack/],
    ["another major version", standIn(`ack({ version: "2.0" })`), "protocol_error", /protocol 2.0/],
    ["a missing capability", standIn(`ack({ capabilities: [] })`), "protocol_error", /host_history/],
    ["a refusal", standIn(`send({ type: "error", code: "invalid_request", message: "no" })`), "invalid_request", /^no$/],
    ["a cancel from elsewhere", standIn(`ack(); send({ type: "finish", finish_reason: "cancel" })`), "interrupted", /cancel/],
  ]) {
    test(`after ${fault}`, async () => {
      const parts = [];
      for await (const part of partsOf(command)) parts.push(part);
      const [{ error }, finish] = parts.slice(parts.findIndex(({ type }) => type === "error"));
      assert.equal(error.code, code);
      assert.match(error.message, message);
      assert.deepEqual([finish, finish.finishReason.unified], [parts.at(-1), "error"]);
    });
  }
});

describe("a process that will not end", { concurrency: 2, timeout: 30_000 }, () => {
  const stubborn = `
    process.on("SIGTERM", () => {});
    setInterval(() => {}, 1000);
    ack();
    send({ type: "of_a_later_version" });
    send({ type: "text_delta", text: String(process.pid) });`;

  for (const [when, rest, reason] of [
    ["its finish", `send({ type: "finish", finish_reason: "stop" })`, "stop"],
    ["an abort", "", "error"],
  ]) {
    test(`does not hold up the stream, and is killed after ${when}`, async () => {
      const stop = new AbortController();
      let pid, last;
      for await (last of partsOf(standIn(stubborn + rest), stop.signal)) {
        if (last.type === "text-delta") pid = Number(last.delta);
        if (pid && (!rest || last.type === "finish")) stop.abort();
      }
      assert.deepEqual([last.finishReason.unified, isAlive(pid)], [reason, true]);
      await until(() => !isAlive(pid));
    });
  }
});
