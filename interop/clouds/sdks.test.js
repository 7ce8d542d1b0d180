// Sprag and a vendor's SDK get the same variables and files. What each then sends to the same server must be the same.

import assert from "node:assert/strict";
import { verify } from "node:crypto";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { ANSWER, Cloud, KEYS, secret } from "./cloud.js";

const SDK = fileURLToPath(new URL("sdk.js", import.meta.url));
/** These describe the client or the connection. */
const INCIDENTAL = /^(accept|connection|content-length|sec-fetch-mode|user-agent|x-goog-api-client)/;
const CLAUDE = "amazon-bedrock/anthropic.claude-sonnet-5-5";
const AWS_KEY = { AWS_ACCESS_KEY_ID: "AKIAIOSFODNN7EXAMPLE", AWS_SECRET_ACCESS_KEY: secret("aws") };
const PROJECT = { GOOGLE_CLOUD_PROJECT: "mine", GOOGLE_CLOUD_LOCATION: "europe-west4" };
const CLIENT = { AZURE_TENANT_ID: "tenant", AZURE_CLIENT_ID: "client" };

/** Compares the requests to the model. Returns Sprag's, and each side's last exchange with an issuer. */
async function compare(cloud, client) {
  // Both get the same token, so that their signatures can be the same.
  const token = secret("token");
  cloud.issue = () => token;
  assert.equal((await cloud.sprag("run", "héllo")).stdout, ANSWER);
  const [ours] = cloud.requests.splice(0);
  const ourExchange = cloud.exchanges.splice(0).at(-1);
  const { world } = cloud;
  const sdk = await world.run(process.execPath, SDK, client, world.config.model.split("/")[1], JSON.stringify(ours));
  assert.ok(Number(sdk.stdout) > 0, sdk.stderr);

  const essence = ({ method, url, headers, body }) => {
    const kept = Object.entries(headers).filter(([name]) => !INCIDENTAL.test(name));
    return { method, url, headers: Object.fromEntries(kept), body: JSON.parse(body) };
  };
  assert.deepEqual([essence(ours)], cloud.requests.map(essence));
  return { ...ours, exchanges: [ourExchange, cloud.exchanges.findLast(({ url }) => !url.includes("universe"))] };
}

/** Each side must have sent these fields, or these headers, with the same values and to the same path. */
function assertAgree(exchanges, names) {
  const [ours, theirs] = exchanges.map(({ url, form, headers }) => [
    url.split("?")[0].replace(/\/$/, ""),
    ...names.map((name) => form[name] ?? headers[name]),
  ]);
  assert.ok(ours.every(Boolean), `${ours}`);
  assert.deepEqual(ours, theirs);
}

const AWS_SOURCES = {
  "a key in variables": (cloud) => cloud.set({ ...AWS_KEY, AWS_SESSION_TOKEN: secret("session") }),
  "a profile, saved on Windows": (cloud) => {
    cloud.set({ AWS_PROFILE: "work", AWS_REGION: undefined });
    cloud.world.write("../home/.aws/config", "[default]\r\nregion=us-east-1\r\n[profile work]\r\nregion = eu-west-1\r\n");
    const key = `aws_access_key_id = AKIAOFTHEPROFILE0123\r\naws_secret_access_key = ${secret("aws")}`;
    cloud.world.write("../home/.aws/credentials", `# Mine\r\n[work]\r\n${key}\r\n`);
  },
  "a profile's program": (cloud) => {
    const key = { Version: 1, AccessKeyId: "ASIAOFTHEPROGRAM0123", SecretAccessKey: secret("aws") };
    cloud.program("vault", `test "$1" = "a b" && echo '${JSON.stringify(key)}'`);
    cloud.world.write("../home/.aws/config", "[default]\ncredential_process = vault 'a b'\n");
  },
  "a container's role": (cloud) => {
    cloud.set({ AWS_CONTAINER_CREDENTIALS_FULL_URI: `${cloud.url}/container`, AWS_CONTAINER_AUTHORIZATION_TOKEN: "pod" });
    return ["authorization"];
  },
  "a web identity": (cloud) => {
    cloud.world.write("../identity", secret("identity"));
    cloud.set({ AWS_WEB_IDENTITY_TOKEN_FILE: cloud.world.path("../identity"), AWS_ROLE_ARN: "arn:aws:iam::1:role/r" });
    return ["Action", "RoleArn", "WebIdentityToken"];
  },
  "a machine's role": () => ["x-aws-ec2-metadata-token"],
};

for (const [name, setUp] of Object.entries(AWS_SOURCES)) {
  test(`Bedrock's runtime, signed with ${name}`, async (t) => {
    const cloud = await Cloud.start(t, CLAUDE);
    cloud.set({ AWS_REGION: "eu-west-1" });
    const fields = setUp(cloud);
    const { headers, exchanges } = await compare(cloud, "runtime");
    assert.match(headers.authorization, /\/eu-west-1\/bedrock\/aws4_request, .*Signature=[0-9a-f]{64}$/);
    if (fields) assertAgree(exchanges, fields);
  });
}

const MANTLE_SOURCES = { signed: AWS_KEY, "with a key": { AWS_BEARER_TOKEN_BEDROCK: secret("key") } };

for (const [name, variables] of Object.entries(MANTLE_SOURCES)) {
  test(`Claude on Bedrock's Mantle, ${name}`, async (t) => {
    const cloud = await Cloud.start(t, CLAUDE);
    const provider = { "amazon-bedrock": { npm: "@ai-sdk/amazon-bedrock/mantle" } };
    cloud.set({ ...variables, AWS_REGION: "us-west-2", SPRAG_CONFIG_CONTENT: JSON.stringify({ provider }) });
    assert.match((await compare(cloud, "mantle")).headers.authorization, /bedrock-mantle|^Bearer key-/);
  });
}

test("GPT on Bedrock", async (t) => {
  const cloud = await Cloud.start(t, "amazon-bedrock/openai.gpt-5.5");
  cloud.set({ AWS_BEARER_TOKEN_BEDROCK: secret("key"), ANTHROPIC_BEDROCK_MANTLE_BASE_URL: undefined });
  assert.equal((await compare(cloud, "bedrockOpenAi")).url, "/openai/v1/responses");
});

test("Claude on Vertex, with a service account", async (t) => {
  const cloud = await Cloud.start(t, "google-vertex-anthropic/claude-sonnet-4-5@20250929");
  cloud.set({ ANTHROPIC_VERTEX_PROJECT_ID: "mine", CLOUD_ML_REGION: "us-east5" });
  cloud.googleFile("service_account");
  const { exchanges } = await compare(cloud, "vertexClaude");
  assertAgree(exchanges, ["grant_type"]);
  const [ours, theirs] = exchanges.map(({ form }) => {
    const [header, claims, signature] = form.assertion.split(".");
    assert.ok(verify("sha256", Buffer.from(`${header}.${claims}`), KEYS.publicKey, Buffer.from(signature, "base64url")));
    const [{ alg }, { iss, scope, iat, exp }] = [header, claims].map((it) => JSON.parse(Buffer.from(it, "base64url")));
    return { alg, iss, scope, lifetime: exp - iat };
  });
  assert.deepEqual(ours, theirs);
});

test("Gemini on Vertex, with a user's log-in", async (t) => {
  const cloud = await Cloud.start(t, "google-vertex/gemini-3.8-flash");
  cloud.set(PROJECT);
  cloud.googleFile("authorized_user");
  const { headers, exchanges } = await compare(cloud, "vertexGemini");
  assert.equal(headers["x-goog-user-project"], "billed");
  assertAgree(exchanges, ["grant_type", "client_id", "client_secret", "refresh_token"]);
});

test("Gemini on Vertex, with a federated identity", async (t) => {
  const cloud = await Cloud.start(t, "google-vertex/gemini-3.8-flash");
  cloud.set(PROJECT);
  cloud.googleFile("external_account");
  cloud.world.write("../identity", secret("identity"));
  const { exchanges } = await compare(cloud, "vertexGemini");
  assertAgree(exchanges, ["grant_type", "audience", "scope", "subject_token", "subject_token_type"]);
});

test("Gemini on Vertex, with a machine's account", async (t) => {
  const cloud = await Cloud.start(t, "google-vertex/gemini-3.8-flash");
  cloud.set(PROJECT);
  assertAgree((await compare(cloud, "vertexGemini")).exchanges, ["metadata-flavor", "scopes"]);
});

test("Gemini on Vertex, in express mode", async (t) => {
  const cloud = await Cloud.start(t, "google-vertex/gemini-3.8-flash");
  cloud.set({ GOOGLE_VERTEX_API_KEY: secret("key") });
  assert.match((await compare(cloud, "vertexGemini")).url, /^\/v1beta1\/publishers\//);
});

test("an Azure deployment's own URL, with a key", async (t) => {
  const cloud = await Cloud.start(t, "azure/prod", { useDeploymentBasedUrls: true });
  cloud.set({ AZURE_OPENAI_API_KEY: secret("key"), OPENAI_API_VERSION: "2025-04-01-preview" });
  assert.match((await compare(cloud, "azureDeployment")).headers["api-key"], /^key-/);
});

const ENTRA_SOURCES = {
  "a client's secret": (cloud) => {
    cloud.set({ ...CLIENT, AZURE_CLIENT_SECRET: secret("a+b&c") });
    return ["grant_type", "client_id", "client_secret", "scope"];
  },
  "a workload's identity": (cloud) => {
    cloud.world.write("../identity", `${secret("identity")}\n`);
    cloud.set({ ...CLIENT, AZURE_FEDERATED_TOKEN_FILE: cloud.world.path("../identity") });
    return ["grant_type", "client_id", "client_assertion", "client_assertion_type", "scope"];
  },
  "an app's identity": (cloud) => {
    cloud.set({ IDENTITY_ENDPOINT: `${cloud.url}/identity`, IDENTITY_HEADER: secret("header") });
    return ["api-version", "resource", "x-identity-header"];
  },
  "a machine's identity": (cloud) => {
    cloud.set({ AZURE_CLIENT_ID: "client" });
    return ["api-version", "resource", "client_id", "metadata"];
  },
};

for (const [name, setUp] of Object.entries(ENTRA_SOURCES)) {
  test(`Azure, with ${name}`, async (t) => {
    const cloud = await Cloud.start(t, "azure/gpt-5.5");
    const fields = setUp(cloud);
    assertAgree((await compare(cloud, "azure")).exchanges, fields);
  });
}
