// Short-lived credentials: renewed in time, waited for, and kept from commands, the model and the log.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";

import { SPRAG } from "../world/world.js";
import { ANSWER, Cloud, secret } from "./cloud.js";

const FAKETIME = fs.readdirSync("/usr/lib").map((it) => `/usr/lib/${it}/faketime/libfaketimeMT.so.1`).find(fs.existsSync);
const OPEN_MODEL = "amazon-bedrock/qwen.qwen3-coder";

/** Each makes a cloud whose model is asked with tokens. */
const CLOUDS = {
  Bedrock: (t) => Cloud.start(t, OPEN_MODEL),
  Azure: (t) => Cloud.start(t, "azure/gpt-5.5"),
  async Vertex(t) {
    const cloud = await Cloud.start(t, "google-vertex/meta/llama");
    cloud.googleFile("service_account");
    return cloud;
  },
  async ChatGPT(t) {
    const cloud = await Cloud.start(t, "chatgpt/gpt-5.5");
    await cloud.sprag("auth", "login", "chatgpt");
    return cloud;
  },
};

const look = (pattern) => ({ name: "glob", arguments: { pattern } });
const bash = (command) => () => ({ name: "bash", arguments: { command } });
const outage = () => ({ status: 503, headers: { "retry-after": "0" }, body: "" });

/** Returns a function that moves Sprag's clock and the server's forward. */
function clock(cloud) {
  const file = cloud.world.path("../clock");
  const advance = (minutes) => {
    fs.writeFileSync(`${file}.new`, `+${(cloud.shift += minutes * 60)}\n`);
    fs.renameSync(`${file}.new`, file);
  };
  advance(0);
  const switches = { FAKETIME_NO_CACHE: "1", FAKETIME_DONT_FAKE_MONOTONIC: "1", NO_FAKE_STAT: "1" };
  cloud.set({ LD_PRELOAD: FAKETIME, FAKETIME_TIMESTAMP_FILE: file, ...switches });
  return advance;
}

for (const [name, start] of Object.entries(CLOUDS)) {
  test(`${name}: a turn of twelve hours renews its token just before each end`, { skip: !FAKETIME }, async (t) => {
    const cloud = await start(t);
    const advance = clock(cloud);
    cloud.steps = Array.from({ length: 26 }, (_, step) => () => advance(28) ?? look(`*${step}`));
    assert.equal((await cloud.sprag("run", "work")).stdout, ANSWER);
    assert.equal(cloud.requests.length, 27);
    assert.ok(cloud.requests.every(({ secondsLeft }) => secondsLeft > 300));
    assert.equal(cloud.tokens.size, 14);
  });

  test(`${name}: an issuer's outage is bridged by the old token, and then waited out`, { skip: !FAKETIME }, async (t) => {
    const cloud = await start(t);
    const advance = clock(cloud);
    const failAfter = (minutes, faults) => () => {
      advance(minutes);
      cloud.faults = faults;
      return look(`*${minutes}`);
    };
    cloud.steps = [failAfter(56, [outage]), failAfter(10, [outage])];
    assert.equal((await cloud.sprag("run", "work")).stdout, ANSWER);
    const [first, second] = cloud.tokens.keys();
    assert.deepEqual([cloud.requests.map(({ token }) => token), cloud.faults], [[first, first, second], []]);
  });

  test(`${name}: a token that is withdrawn early is replaced once, and never shown`, async (t) => {
    const cloud = await start(t);
    cloud.steps = [() => cloud.tokens.set(cloud.latest, 0) && look("*")];
    assert.equal((await cloud.sprag("run", "work")).stdout, ANSWER);
    assert.deepEqual(cloud.requests.splice(0).map(({ secondsLeft }) => secondsLeft > 0), [true, false, true]);

    const issue = cloud.issue.bind(cloud);
    cloud.issue = () => cloud.tokens.set(issue(), 0) && cloud.latest;
    cloud.tokens.set(cloud.latest, 0);
    assert.match(await cloud.failure("run", "work"), /token \[(secret )?hidden\] is expired/);
    assert.equal(cloud.requests.length, 2);
  });
}

test("a cloud's credentials reach no command, and are masked where one comes across them", async (t) => {
  const cloud = await Cloud.start(t, OPEN_MODEL);
  const variables = ["AZURE_CLIENT_SECRET", "AZURE_API_KEY", "IDENTITY_HEADER", "AWS_CONTAINER_AUTHORIZATION_TOKEN"];
  cloud.set(Object.fromEntries(variables.map((name) => [name, secret("variable")])));
  const inFile = secret("aws");
  cloud.world.write("../home/.aws/credentials", `[other]\naws_secret_access_key = ${inFile}\n`);
  const { refresh_token } = cloud.googleFile("authorized_user");
  await cloud.sprag("auth", "login", "chatgpt");
  const known = [...variables.map((name) => cloud.world.env[name]), inFile, refresh_token, cloud.latest, cloud.refreshToken];
  cloud.steps = [
    ({ token }) => {
      known.push(token, "role-secret-8Zq4mXw2Lp7Rt5Vn");
      cloud.world.write("copied", known.join("\n"));
      return bash("env")();
    },
    bash("cat copied"),
  ];
  const { stderr } = await cloud.sprag("run", "work");

  const { body } = cloud.requests.at(-1);
  const [environment, copied] = JSON.parse(body).messages.filter(({ role }) => role === "tool");
  assert.match(environment.content, /^HOME=/m);
  for (const name of variables) assert.ok(!environment.content.includes(`${name}=`), name);
  assert.equal(copied.content.match(/\[secret hidden\]/g).length, known.length);
  const data = cloud.world.path("../home/.local/share/sprag");
  const log = fs.readdirSync(data).filter((it) => it.startsWith("sprag.db")).map((it) => fs.readFileSync(`${data}/${it}`));
  assert.deepEqual(known.filter((value) => [stderr, body, ...log].some((it) => it.includes(value))), []);
});

test("the clouds' own programs are asked for a role's or a user's token", async (t) => {
  const cloud = await Cloud.start(t, OPEN_MODEL);
  const key = { Version: 1, AccessKeyId: "ASIAOFTHEPROGRAM0123", SecretAccessKey: "s", SessionToken: "from-aws" };
  cloud.program("aws", `printf '%s|' "$@" >"$HOME/asked"; echo '${JSON.stringify(key)}'`);
  cloud.program("az", `echo '{"accessToken": "from-az", "expires_on": ${cloud.now + 3600}}'`);
  const AWS_PROFILE = `it's "mine" --debug`;
  cloud.set({ AWS_PROFILE });
  cloud.world.write("../home/.aws/config", `[profile ${AWS_PROFILE}]\nsso_session = work\n`);
  await cloud.sprag("run", "work");
  await cloud.sprag("run", "work", "--model=azure/gpt-5.5");
  assert.deepEqual(cloud.requests.map(({ token }) => token), ["from-aws", "from-az"]);
  assert.equal(cloud.world.read("../home/asked"), `configure|export-credentials|--format|process|--profile=${AWS_PROFILE}|`);

  cloud.program("aws", "echo 'Token has expired and refresh failed' >&2; exit 255");
  assert.match(await cloud.failure("run", "work"), /Token has expired.*`aws sso login/);
});

test("credentials that are missing or wrong fail at once, with the next step, and no other identity is tried", async (t) => {
  const cloud = await Cloud.start(t, OPEN_MODEL);
  const usual = { ...cloud.world.env };
  cloud.world.write("../broken.json", "{");
  const [VERTEX, GOOGLE_CLOUD_PROJECT] = ["google-vertex/gemini-3.8-flash", "mine"];
  for (const [model, variables, expected] of [
    [OPEN_MODEL, { AWS_EC2_METADATA_DISABLED: "true" }, /Set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE/],
    [OPEN_MODEL, { AWS_PROFILE: "misspelled", AWS_REGION: "us-east-2" }, /the AWS profile misspelled/],
    [OPEN_MODEL, { AWS_ACCESS_KEY_ID: "AKIAIOSFODNN7EXAMPLE" }, /secret key is not set/],
    [VERTEX, { GOOGLE_CLOUD_PROJECT, GOOGLE_APPLICATION_CREDENTIALS: "absent.json" }, /cannot read absent.json/],
    [VERTEX, { GOOGLE_CLOUD_PROJECT, GOOGLE_APPLICATION_CREDENTIALS: "../broken.json" }, /not JSON/],
    ["azure/gpt-5.5", { AZURE_CLIENT_SECRET: secret("client") }, /AZURE_TENANT_ID is not set/],
  ]) {
    cloud.world.env = { ...usual, ...variables };
    assert.match(await cloud.failure("run", "work", `--model=${model}`), expected);
  }
  assert.deepEqual([cloud.requests, cloud.exchanges], [[], []]);
});

test("a task's worker signs with the key of whoever added it", async (t) => {
  const cloud = await Cloud.start(t, OPEN_MODEL);
  cloud.set({ AWS_ACCESS_KEY_ID: "AKIAIOSFODNN7EXAMPLE", AWS_SECRET_ACCESS_KEY: secret("aws"), AWS_REGION: "eu-west-1" });
  await cloud.sprag("task", "add", "work");
  await cloud.sprag("task", "wait");
  assert.match(cloud.requests[0].headers.authorization, /Credential=AKIAIOSFODNN7EXAMPLE\/\d+\/eu-west-1\//);
  assert.deepEqual(cloud.exchanges, []);
});

test("Google's file is read as an editor on Windows saves it", async (t) => {
  const cloud = await CLOUDS.Vertex(t);
  const file = "../home/.config/gcloud/application_default_credentials.json";
  cloud.world.write(file, `\ufeff${cloud.world.read(file).replaceAll('","', '",\r\n"')}\r\n`);
  await cloud.sprag("run", "work");
  assert.match(cloud.requests[0].url, /^\/v1\/projects\/from-file\//);
});

test("a project chooses no profile, region or address without trust", async (t) => {
  const cloud = await Cloud.start(t, OPEN_MODEL);
  for (const options of [{ profile: "production" }, { region: "us-west-2" }, { endpoint: cloud.url }]) {
    cloud.world.write("sprag.json", JSON.stringify({ provider: { "amazon-bedrock": { options } } }));
    assert.equal((await cloud.world.run(SPRAG, "run", "work")).code, 3);
  }
  assert.deepEqual([cloud.requests, cloud.exchanges], [[], []]);
});

test("a credential that stands where its file's path should is never printed", async (t) => {
  const key = secret("key");
  const token = key.repeat(8);
  for (const [model, variables] of [
    ["google-vertex/meta/llama", { GOOGLE_APPLICATION_CREDENTIALS: JSON.stringify({ private_key: key }) }],
    ["google-vertex/meta/llama", { GOOGLE_APPLICATION_CREDENTIALS: token }],
    ["azure/gpt-5.5", { AZURE_FEDERATED_TOKEN_FILE: token, AZURE_TENANT_ID: "t", AZURE_CLIENT_ID: "c" }],
    [OPEN_MODEL, { AWS_WEB_IDENTITY_TOKEN_FILE: token, AWS_ROLE_ARN: "arn:aws:iam::1:role/r" }],
  ]) {
    const cloud = await Cloud.start(t, model);
    cloud.set({ GOOGLE_CLOUD_PROJECT: "p", ...variables });
    for (const args of [["auth", "list"], ["doctor"], ["run", "hello"]]) {
      const { stdout, stderr } = await cloud.world.run(SPRAG, ...args);
      assert.ok(!(stdout + stderr).includes(key), stdout + stderr);
    }
  }
});

test("a profile is read as people write it, and its failing program gives no key away", async (t) => {
  const cloud = await Cloud.start(t, OPEN_MODEL);
  const key = { AccessKeyId: "ASIAOFTHEPROGRAM0123", SecretAccessKey: secret("key") };
  cloud.world.write("../home/.aws/config", "\ufeff[default]\r\nregion = eu-west-1 # near\r\ncredential_process = keys\r\n");
  cloud.program("keys", `echo '${JSON.stringify(key)}'`);
  await cloud.sprag("run", "hello");
  assert.match(cloud.requests[0].headers.authorization, /\/eu-west-1\/bedrock\//);
  cloud.program("keys", `echo 'cannot cache:' >&2; echo '${JSON.stringify(key)}' >&2; exit 1`);
  assert.match(await cloud.failure("run", "hello"), /cannot cache:.*"SecretAccessKey":"\[secret hidden]"/s);
});
