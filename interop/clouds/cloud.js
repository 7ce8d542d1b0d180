// One loopback server that stands in for every cloud: its models, its issuers of tokens and its metadata servers.

import assert from "node:assert/strict";
import { createHash, generateKeyPairSync, randomBytes, sign } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { text } from "node:stream/consumers";

import { stream } from "../vendors/vendor.js";
import { SPRAG, World } from "../world/world.js";

export const KEYS = generateKeyPairSync("rsa", { modulusLength: 2048 });
export const ANSWER = "All read.\n";
const ROUTES = { chat: /completions/, responses: /responses$/, messages: /(messages|RawPredict)$/, gemini: /alt=sse$/ };

export const secret = (kind) => `${kind}-${randomBytes(16).toString("hex")}`;

const fieldsIn = (body) => (body.startsWith("{") ? Object.entries(JSON.parse(body)) : new URLSearchParams(body));

export class Cloud {
  /** To the models, and to the issuers. Each is `{method, url, headers, body, form}`. */
  requests = [];
  exchanges = [];
  /** When each token ends, in seconds since 1970. A model refuses one that has ended. */
  tokens = new Map();
  lifetime = 3600;
  /** Seconds by which this server's clock is ahead. */
  shift = 0;
  /** Each takes a request to a model, and may return a call, `{name, arguments}`, or a refusal, `{status, body}`. */
  steps = [];
  /** The same for the requests to an issuer, which may only be refused. */
  faults = [];
  /** Laid over the claims of ChatGPT's ID token, and over its grant. */
  claims = {};
  grant = {};
  refreshToken = secret("refresh");
  #authorization;
  #strays = [];
  #server = createServer((request, response) => this.#handle(request, response));

  /** With a world in which `model` is the default, until the test ends. */
  static async start(t, model, options) {
    const cloud = new Cloud();
    cloud.#server.on("connect", (request, socket) => cloud.#strays.push(request.url) && socket.destroy());
    await once(cloud.#server.listen(0, "127.0.0.1"), "listening");
    const host = `127.0.0.1:${cloud.#server.address().port}`;
    const url = (cloud.url = `http://${host}`);
    // Every address that Sprag or an SDK might try leads here. Any other would show up at the proxy.
    const env = {
      ALL_PROXY: url,
      NO_PROXY: "127.0.0.1",
      ANTHROPIC_BEDROCK_BASE_URL: url,
      ANTHROPIC_BEDROCK_MANTLE_BASE_URL: `${url}/anthropic`,
      AWS_BEDROCK_BASE_URL: `${url}/openai/v1`,
      AWS_EC2_METADATA_SERVICE_ENDPOINT: `${url}/`,
      AWS_ENDPOINT_URL_STS: `${url}/sts`,
      ANTHROPIC_VERTEX_BASE_URL: `${url}/v1`,
      GOOGLE_VERTEX_BASE_URL: url,
      GCE_METADATA_HOST: host,
      AZURE_OPENAI_ENDPOINT: url,
      AZURE_AUTHORITY_HOST: url,
      AZURE_POD_IDENTITY_AUTHORITY_HOST: url,
      SPRAG_CHATGPT_ISSUER: url,
      BROWSER: "curl --silent --location",
    };
    const id = model.split("/")[0];
    const provider = { chatgpt: { options: { baseURL: `${url}/v1` } }, ...(options && { [id]: { options } }) };
    const world = (cloud.world = await World.create({ env, config: { model, provider, enabled_providers: undefined } }));
    // This machine's own `aws` and `az` must not be found.
    world.env.PATH = world.path("../bin");
    fs.mkdirSync(world.env.PATH);
    for (const name of ["bash", "cat", "curl", "env", "git"]) {
      const places = process.env.PATH.split(":").map((folder) => path.join(folder, name));
      fs.symlinkSync(places.find(fs.existsSync), path.join(world.env.PATH, name));
    }
    t.after(async () => {
      await world.close();
      cloud.#server.close().closeAllConnections();
      assert.deepEqual(cloud.#strays, []);
    });
    return cloud;
  }

  get now() {
    return Math.floor(Date.now() / 1000) + this.shift;
  }

  set(variables) {
    Object.assign(this.world.env, variables);
  }

  /** Puts a shell script on the `PATH`. */
  program(name, script) {
    fs.writeFileSync(path.join(this.world.env.PATH, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  }

  /** Writes Google's application default credentials, of that `type`. */
  googleFile(type) {
    const fields = {
      service_account: {
        project_id: "from-file",
        client_email: "sprag@from-file.iam.gserviceaccount.com",
        private_key: KEYS.privateKey.export({ type: "pkcs8", format: "pem" }),
      },
      external_account: {
        audience: "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/providers/forge",
        subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
        token_url: `${this.url}/token`,
        credential_source: { file: this.world.path("../identity"), format: { type: "text" } },
      },
      authorized_user: {
        client_id: "client",
        client_secret: secret("client"),
        refresh_token: secret("refresh"),
        quota_project_id: "billed",
      },
    }[type];
    const file = JSON.stringify({ type, token_uri: `${this.url}/token`, ...fields });
    this.world.write("../home/.config/gcloud/application_default_credentials.json", file);
    return fields;
  }

  /** Runs Sprag, which must succeed. */
  async sprag(...args) {
    const ran = await this.world.run(SPRAG, ...args);
    assert.equal(ran.code, 0, ran.stderr);
    return ran;
  }

  /** Runs Sprag, which must fail, and returns what it said. */
  async failure(...args) {
    const { code, stderr } = await this.world.run(SPRAG, ...args);
    assert.equal(code, 1, stderr);
    return stderr;
  }

  issue() {
    this.latest = secret("token");
    this.tokens.set(this.latest, this.now + this.lifetime);
    return this.latest;
  }

  async #handle(request, response) {
    const { method, url, headers } = request;
    const body = await text(request);
    const address = new URL(url, this.url);
    const form = Object.fromEntries([...address.searchParams, ...fieldsIn(body)]);
    const seen = { method, url, headers, body, form };
    const api = Object.keys(ROUTES).find((name) => ROUTES[name].test(url));
    (api ? this.requests : this.exchanges).push(seen);
    if (address.origin !== this.url) this.#strays.push(url);

    const early = await (api ? this.#reply(api, seen) : this.faults.shift()?.(seen));
    const outcome = early ?? this.#exchange(address, seen);
    const isJson = typeof outcome.body === "object";
    const type = isJson ? "application/json" : "text/plain";
    response.writeHead(outcome.status ?? 200, { "content-type": type, "metadata-flavor": "Google", ...outcome.headers });
    response.end(isJson ? JSON.stringify(outcome.body) : outcome.body);
  }

  async #reply(api, request) {
    request.token = request.headers["x-amz-security-token"] ?? request.headers.authorization?.replace("Bearer ", "");
    request.secondsLeft = this.tokens.get(request.token) - this.now;
    if (request.secondsLeft <= 0) {
      const [status, name] = request.headers["x-amz-date"] ? [403, "security token"] : [401, "token"];
      return { status, body: { message: `The ${name} ${request.token} is expired` } };
    }
    const step = await this.steps.shift()?.(request);
    if (step?.status) return step;
    const events = step ? calling(api, step) : stream(api, "answer");
    const frames = events.map((it) => `${it.type ? `event: ${it.type}\n` : ""}data: ${JSON.stringify(it)}\n\n`);
    return { headers: { "content-type": "text/event-stream" }, body: frames.join("") };
  }

  #exchange({ pathname }, { form }) {
    const bearer = () => ({ access_token: this.issue(), token_type: "Bearer", expires_in: this.lifetime });
    const Expiration = new Date((this.now + this.lifetime) * 1000).toISOString();
    const key = { AccessKeyId: "ASIAOFTHEROLE0123456", SecretAccessKey: "role-secret-8Zq4mXw2Lp7Rt5Vn", Expiration };
    const routes = {
      "^/latest/api/token$": () => "session",
      "^/latest/meta-data/iam/security-credentials/$": () => "role",
      "/security-credentials/role$|^/container$": () => ({ Code: "Success", ...key, Token: this.issue() }),
      "^/sts": () => {
        const element = (inner, tag) => `<${tag}>${inner}</${tag}>`;
        const fields = Object.entries({ ...key, SessionToken: this.issue() }).map(([tag, it]) => element(it, tag));
        const tags = ["Credentials", "AssumeRoleWithWebIdentityResult", "AssumeRoleWithWebIdentityResponse"];
        return tags.reduce(element, fields.join(""));
      },
      "^/token$|/service-accounts/default/token$|/v2.0/token$": bearer,
      "^/computeMetadata/": () => "any",
      "^/metadata/identity/|^/identity": () => ({ ...bearer(), expires_on: `${this.now + this.lifetime}` }),
      "/openid-configuration$": () => ({
        issuer: "https://login.test/tenant/v2.0",
        token_endpoint: "https://login.test/tenant/oauth2/v2.0/token",
        authorization_endpoint: "https://login.test/tenant/oauth2/v2.0/authorize",
        jwks_uri: "https://login.test/tenant/keys",
      }),
      "/jwks.json$": () => ({ keys: [KEYS.publicKey.export({ format: "jwk" })] }),
      "/oauth/revoke$": () => "",
      "^/v1/models$": () => ({
        models: [
          { slug: "gpt-5.5", visibility: "list", context_window: 300_000 },
          { slug: "internal", visibility: "hide" },
        ],
      }),
    };
    if (pathname === "/api/accounts/authorize") return this.#authorize(form);
    if (pathname === "/api/accounts/oauth/token") return this.#redeem(form, bearer);
    const route = Object.keys(routes).find((pattern) => pathname.match(pattern));
    return route ? { body: routes[route]() } : { status: 404, body: "" };
  }

  #authorize(form) {
    this.#authorization = form;
    const query = new URLSearchParams({ code: "code", state: form.state, client_id: "issued-client" });
    return { status: 302, headers: { location: `${form.redirect_uri}?${query}` }, body: "" };
  }

  /** As at OpenAI, a refresh token works once. */
  #redeem(form, bearer) {
    const { code_challenge, redirect_uri, nonce, scope } = this.#authorization;
    const challenge = createHash("sha256").update(form.code_verifier ?? "").digest("base64url");
    const isProven = form.code
      ? challenge === code_challenge && form.redirect_uri === redirect_uri
      : form.refresh_token === this.refreshToken;
    if (!isProven || form.client_id !== "issued-client" || form.resource !== "https://api.openai.com/v1") {
      return { status: 400, body: { error: "invalid_grant", error_description: `Not ${form.refresh_token}` } };
    }
    const claims = { iss: this.url, aud: "issued-client", nonce, exp: this.now + 3600, email: "user@example.com" };
    const parts = [{ alg: "RS256" }, { ...claims, ...this.claims }];
    const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
    const id_token = `${signed}.${sign("sha256", Buffer.from(signed), KEYS.privateKey).toString("base64url")}`;
    this.refreshToken = secret("refresh");
    return { body: { ...bearer(), refresh_token: this.refreshToken, id_token, scope, ...this.grant } };
  }
}

/** The events of a reply with one call. Only for Chat Completions and Responses. */
function calling(api, call) {
  const [id, wire] = [secret("call"), { name: call.name, arguments: JSON.stringify(call.arguments) }];
  if (api === "chat") {
    return [{ choices: [{ delta: { tool_calls: [{ index: 0, id, function: wire }] }, finish_reason: "tool_calls" }] }];
  }
  const item = { type: "function_call", call_id: id, namespace: "sprag", ...wire };
  return [
    { type: "response.output_item.done", output_index: 0, item },
    { type: "response.completed", response: { status: "completed", output: [item] } },
  ];
}
