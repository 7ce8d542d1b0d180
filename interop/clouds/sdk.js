// `node sdk.js CLIENT MODEL REQUEST` has a vendor's SDK send the body of a request that Sprag has sent. It finds its
// address and its credentials for itself, in the same variables and files.

import net from "node:net";
import { mock } from "node:test";

const [client, model, request] = process.argv.slice(2);
const { body: text, headers } = JSON.parse(request);
const body = JSON.parse(text);
const { env } = process;

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...args) {
  const { host } = args.flat()[0];
  if (host !== "127.0.0.1") throw new Error(`the SDK must stay on loopback, and tried ${host}`);
  return connect.apply(this, args);
};

// A signature covers the time and the headers, so the SDK gets Sprag's time, and loses the headers that describe it.
const signedAt = headers["x-amz-date"]?.replace(/(....)(..)(..T..)(..)/, "$1-$2-$3:$4:");
if (signedAt) mock.timers.enable({ apis: ["Date"], now: new Date(signedAt) });
const OWN = ["arch", "lang", "os", "package-version", "retry-count", "runtime", "runtime-version", "timeout"];
const defaultHeaders = Object.fromEntries(["accept", ...OWN.map((it) => `x-stainless-${it}`)].map((it) => [it, null]));
const options = { defaultHeaders, maxRetries: 0 };
/** Anthropic's SDKs would ask for a later version of the API than the one that Sprag speaks. */
const versioned = (version, more) => ({
  ...options,
  defaultHeaders: { ...defaultHeaders, "anthropic-version": version, ...more },
});

/** For the issuers whose addresses an SDK does not let a variable move to loopback. */
function moved(url) {
  const { pathname, search } = new URL(url);
  return `http://${env.GCE_METADATA_HOST}${pathname}${search}`;
}

const GOOGLE = {
  scopes: "https://www.googleapis.com/auth/cloud-platform",
  clientOptions: { transporterOptions: { fetchImplementation: (url, init) => fetch(moved(url), init) } },
};

async function entraToken() {
  const identity = await import("@azure/identity");
  const httpClient = {
    async sendRequest(asked) {
      const init = { method: asked.method, headers: asked.headers.toJSON(), body: asked.body || undefined };
      const answer = await fetch(moved(asked.url), init);
      const answerHeaders = Object.assign(answer.headers, { toJSON: () => Object.fromEntries(answer.headers) });
      return { request: asked, status: answer.status, headers: answerHeaders, bodyAsText: await answer.text() };
    },
  };
  const setup = { httpClient, authorityHost: "https://login.test", disableInstanceDiscovery: true };
  const credential = env.AZURE_CLIENT_SECRET
    ? new identity.EnvironmentCredential(setup)
    : env.AZURE_FEDERATED_TOKEN_FILE
      ? new identity.WorkloadIdentityCredential(setup)
      : new identity.ManagedIdentityCredential({ ...setup, clientId: env.AZURE_CLIENT_ID });
  return identity.getBearerTokenProvider(credential, "https://ai.azure.com/.default");
}

const CLIENTS = {
  // Anthropic's SDK has no client for this route, so its plain one is given its signer.
  async runtime() {
    const { default: Anthropic } = await import("@anthropic-ai/sdk");
    const { getAuthHeaders } = await import("@anthropic-ai/bedrock-sdk/core/aws-auth");
    const { loadSharedConfigFiles } = await import("@smithy/core/config");
    const regionName = env.AWS_REGION ?? (await loadSharedConfigFiles()).configFile[env.AWS_PROFILE].region;
    const signing = async (url, init) =>
      fetch(url, { ...init, headers: await getAuthHeaders(init, { url, regionName, serviceName: "bedrock" }) });
    const baseURL = `${env.ANTHROPIC_BEDROCK_BASE_URL}/anthropic`;
    const keyless = versioned("2023-06-01", { "x-api-key": null });
    return new Anthropic({ ...keyless, baseURL, fetch: signing, apiKey: "none" }).messages.create(body);
  },
  async mantle() {
    const { AnthropicBedrockMantle } = await import("@anthropic-ai/bedrock-sdk");
    return new AnthropicBedrockMantle(versioned("2023-06-01")).messages.create(body);
  },
  async bedrockOpenAi() {
    const { BedrockOpenAI } = await import("openai");
    return new BedrockOpenAI(options).responses.create(body);
  },
  async vertexClaude() {
    const { AnthropicVertex } = await import("@anthropic-ai/vertex-sdk");
    const { GoogleAuth } = await import("google-auth-library");
    const plain = { ...body, model, anthropic_version: undefined };
    const googleAuth = new GoogleAuth(GOOGLE);
    return new AnthropicVertex({ ...versioned("vertex-2023-10-16"), googleAuth }).messages.create(plain);
  },
  async vertexGemini() {
    const { GoogleGenAI } = await import("@google/genai");
    const { contents, generationConfig, ...rest } = body;
    const access = env.GOOGLE_VERTEX_API_KEY ? { apiKey: env.GOOGLE_VERTEX_API_KEY } : { googleAuthOptions: GOOGLE };
    const google = new GoogleGenAI({ vertexai: true, ...access });
    return google.models.generateContentStream({ model, contents, config: { ...generationConfig, ...rest } });
  },
  async azure() {
    const { OpenAI } = await import("openai");
    const baseURL = `${env.AZURE_OPENAI_ENDPOINT}/openai/v1`;
    return new OpenAI({ ...options, baseURL, apiKey: await entraToken() }).responses.create(body);
  },
  async azureDeployment() {
    const { AzureOpenAI } = await import("openai");
    return new AzureOpenAI(options).chat.completions.create(body);
  },
};

let events = 0;
for await (const event of await CLIENTS[client]()) events += Boolean(event);
console.log(events);
