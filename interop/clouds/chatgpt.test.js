// Sign in with ChatGPT, with `curl` as the browser.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { test } from "node:test";

import { objections } from "../vendors/types.js";
import { until } from "../world/until.js";
import { SPRAG } from "../world/world.js";
import { ANSWER, Cloud } from "./cloud.js";

const LOG_IN = ["auth", "login", "chatgpt"];
const FILE = "../home/.local/share/sprag/tokens/chatgpt.json";

const start = (t) => Cloud.start(t, "chatgpt/gpt-5.5");
const sentTo = (cloud, path) => cloud.exchanges.filter(({ url }) => url.includes(path)).map(({ form }) => form);

function launch(t, { world }, ...args) {
  const child = spawn(SPRAG, args, { cwd: world.repo, env: world.env });
  t.after(() => child.kill("SIGKILL"));
  child.said = "";
  child.stderr.on("data", (data) => (child.said += data));
  return child;
}

/** Logs in for a token that is already due for renewal. */
async function logInBriefly(cloud) {
  cloud.lifetime = 5;
  await cloud.sprag(...LOG_IN);
  cloud.lifetime = 3600;
}

test("a log-in registers once, lists the plan's models, and is revoked by a log-out", async (t) => {
  const cloud = await start(t);
  assert.match((await cloud.sprag(...LOG_IN)).stderr, /Logged in as user@example.com/);
  assert.equal(fs.statSync(cloud.world.path(FILE)).mode & 0o777, 0o600);
  assert.match((await cloud.sprag("auth", "list")).stdout, /chatgpt +the log-in/);
  const { stdout } = await cloud.sprag("models", "chatgpt");
  assert.ok(stdout.includes("chatgpt/gpt-5.5") && !stdout.includes("internal"), stdout);

  await cloud.sprag("auth", "logout", "chatgpt");
  assert.equal(sentTo(cloud, "/revoke")[0].token, cloud.refreshToken);
  assert.ok(!cloud.world.read(FILE).includes(cloud.refreshToken));
  assert.match(await cloud.failure("run", "work"), /sprag auth login chatgpt/);

  await cloud.sprag(...LOG_IN);
  const [first, second] = sentTo(cloud, "/authorize");
  assert.deepEqual([first.client_id, first.agent_name_hint], ["dynamic_agent_client", "Sprag"]);
  assert.deepEqual([second.client_id, second.agent_name_hint], ["issued-client", undefined]);
  assert.match(first.ext_agent_host_id, /^urn:uuid:/);
  assert.equal(first.ext_agent_host_id, second.ext_agent_host_id);
});

test("without a browser, the address is pasted", async (t) => {
  const cloud = await start(t);
  cloud.set({ BROWSER: undefined, SSH_CONNECTION: "remote" });
  const child = launch(t, cloud, ...LOG_IN);
  const [address] = await until(() => child.said.match(/^http\S+(?=\n)/m));
  const { headers } = await fetch(address, { redirect: "manual" });
  child.stdin.write(`something else\n${headers.get("location")}\r\n`);
  assert.deepEqual(await once(child, "close"), [0, null]);
  assert.match(child.said, /not this log-in's address[^]*Logged in/);
});

test("an answer that does not hold up leaves the earlier log-in as it was", async (t) => {
  const cloud = await start(t);
  await cloud.sprag(...LOG_IN);
  const stored = cloud.world.read(FILE);
  for (const [claims, grant, expected] of [
    [{ nonce: "other" }, {}, /wrong nonce/],
    [{ aud: "other" }, {}, /wrong audience/],
    [{ iss: "https://other.test" }, {}, /wrong issuer/],
    [{ exp: 1 }, {}, /wrong expiry/],
    [{}, { id_token: "e30.e30.AAAA" }, /wrong signature/],
    [{}, { scope: "openid email" }, /Plus or Pro/],
  ]) {
    Object.assign(cloud, { claims, grant });
    assert.match(await cloud.failure(...LOG_IN), expected);
    assert.equal(cloud.world.read(FILE), stored);
  }
});

test("a plan's request fits OpenAI's types, and has only what a plan takes", async (t) => {
  const cloud = await start(t);
  await cloud.sprag(...LOG_IN);
  cloud.set({ SPRAG_CONFIG_CONTENT: JSON.stringify({ agent: { build: { options: { user: "me", top_p: 0.5 } } } }) });
  cloud.steps = [() => ({ name: "read", arguments: { filePath: "README.md" } })];
  assert.equal((await cloud.sprag("run", "work")).stdout, ANSWER);

  const body = JSON.parse(cloud.requests[1].body);
  assert.deepEqual(objections([['Requests["responses"]', body]]), [[]]);
  assert.deepEqual(["max_output_tokens", "temperature", "top_p", "user"].filter((name) => name in body), []);
  assert.deepEqual([body.store, body.stream, body.tools.map(({ type }) => type)], [false, true, ["namespace"]]);
  const [call, output] = body.input.slice(-2);
  assert.equal(call.namespace, body.tools[0].name);
  assert.match(output.output, /hello/);
});

test("a spent plan is not asked again", async (t) => {
  const cloud = await start(t);
  await cloud.sprag(...LOG_IN);
  const error = { code: "subscription_sharing_usage_limit_exceeded", message: "Limit reached." };
  const failed = `data: ${JSON.stringify({ type: "response.failed", response: { status: "failed", error } })}\n\n`;
  for (const refusal of [
    { status: 429, body: { error } },
    { status: 200, headers: { "content-type": "text/event-stream" }, body: failed },
  ]) {
    cloud.steps = [() => refusal];
    assert.match(await cloud.failure("run", "work"), /chatgpt.com\/settings\/usage/);
  }
  assert.equal(cloud.requests.length, 2);
});

test("processes that all need a new token spend the refresh token once", async (t) => {
  const cloud = await start(t);
  await logInBriefly(cloud);
  const before = sentTo(cloud, "/oauth/token").length;
  const runs = Array.from({ length: 4 }, () => launch(t, cloud, "run", "work"));
  // The first exchange is held until every run has a process of its own waiting to make one.
  cloud.faults = [async () => void (await until(() => runs.every(isRefreshing)))];
  const endings = runs.map((run) => run.stdin.end() && once(run, "close"));
  for (const [code] of await Promise.all(endings)) assert.equal(code, 0);
  assert.equal(sentTo(cloud, "/oauth/token").length, before + 1);
});

function isRefreshing({ pid }) {
  return execFileSync("ps", ["-A", "-o", "ppid=,args="], { encoding: "utf8" }).match(`(^|\\s)${pid} .*--refresh-chatgpt`);
}

test("a kill in the middle of a refresh does not lose the log-in", async (t) => {
  const cloud = await start(t);
  await logInBriefly(cloud);
  const spent = cloud.refreshToken;
  const run = launch(t, cloud, "run", "work");
  run.stdin.end();
  cloud.faults = [async () => void (await (run.kill("SIGKILL") && once(run, "exit")))];
  await until(() => cloud.refreshToken !== spent);
  assert.equal((await cloud.sprag("run", "work")).stdout, ANSWER);
});

test("a log-in that has ended says so, without its token, and no paid key takes over", async (t) => {
  const cloud = await start(t);
  await logInBriefly(cloud);
  const spent = cloud.refreshToken;
  cloud.refreshToken = "another";
  cloud.set({ OPENAI_API_KEY: "paid", OPENAI_BASE_URL: cloud.url });
  const said = await cloud.failure("run", "work");
  assert.match(said, /invalid_grant.*sprag auth login chatgpt/);
  assert.deepEqual([said.includes(spent), cloud.requests], [false, []]);
});

test("the first run offers the plan", { skip: process.platform !== "linux" }, async (t) => {
  const cloud = await start(t);
  const env = { ...cloud.world.env, SHELL: "/bin/sh", SPRAG, PATH: process.env.PATH };
  const terminal = spawn("script", ["-qec", '"$SPRAG" auth login', "/dev/null"], { cwd: cloud.world.repo, env });
  t.after(() => terminal.kill("SIGKILL"));
  let screen = "";
  terminal.stdout.on("data", (data) => (screen += data));
  for (const prompt of [/or URL/, /Logged in[^]*\[gpt-5.5\]/]) {
    await until(() => prompt.test(screen));
    terminal.stdin.write("\n");
  }
  await until(() => screen.includes("Made it the default"));
  assert.match(cloud.world.read("../home/.config/sprag/sprag.json"), /chatgpt\/gpt-5.5/);
});

test("the plan does not stand in for a key that the settings name, or where it is switched off", async (t) => {
  const cloud = await Cloud.start(t, "chatgpt/gpt-5.5");
  await cloud.sprag("auth", "login", "chatgpt");
  assert.match((await cloud.sprag("models", "openai")).stdout, /^openai\/gpt-5.5 +300000 /m);
  for (const settings of [
    { provider: { openai: { options: { apiKey: "{env:WORK_KEY}" } } } },
    { provider: { openai: { env: ["WORK_KEY"] } } },
    { disabled_providers: ["chatgpt"] },
  ]) {
    cloud.set({ SPRAG_CONFIG_CONTENT: JSON.stringify(settings) });
    assert.match(await cloud.failure("run", "--model=openai/gpt-5.5", "hello"), /openai needs a key/);
  }
});
