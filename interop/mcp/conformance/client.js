// The client that the conformance suite starts. It does what a user would: adds the server, has the model use all that
// it offers, answers its questions with their first option, and logs in when Sprag says to.

import { call, say } from "../../world/model.js";
import { until } from "../../world/until.js";
import { SPRAG, World } from "../../world/world.js";

const MAX_LOGINS = 3;
/** The address at which the suite pretends to find a client's metadata document. */
const METADATA_DOCUMENT = "https://conformance-test.local/client-metadata.json";
const ARGUMENTS = { add_numbers: { a: 2, b: 3 }, valid_tool: { region: "eu" } };

const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const world = await World.create({ env: { BROWSER: "curl --silent --location" } });
let server;

async function sprag(...args) {
  const { code, stderr } = await world.run(SPRAG, ...args);
  if (code !== 0) throw new Error(stderr);
}

async function api(route, body) {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(server.url + route, post);
  if (!response.ok) throw new Error(`${route}: ${await response.text()}`);
  return response.json();
}

/** Runs a turn with these calls, and returns their results. */
async function play(...calls) {
  const [session, text] = [await api("/session", { title: "conformance" }), world.model.script(...calls, say("done"))];
  let isOver = false;
  const turn = api(`/session/${session.id}/message`, { parts: [{ type: "text", text }] }).finally(() => (isOver = true));
  const answer = async () => {
    for (const { id, questions } of await api("/question")) {
      await api(`/question/${id}/reply`, { answers: questions.map(({ options }) => [preferred(options).label]) });
    }
    return isOver;
  };
  await Promise.all([turn, until(answer)]);
  const { messages } = world.model.requests(text).at(-1);
  return messages.filter(({ role }) => role === "tool").map(({ content }) => content);
}

const preferred = (options) => options.find(({ description }) => description === "The default") ?? options[0];
const use = (tool, input = {}) => call("mcp_call", { name: `suite_${tool}`, arguments: input });
const search = async (query) => (await play(call("mcp_search", { query })))[0];

async function argumentsFor(tool) {
  if (tool !== "json_schema_echo") return context.toolCalls?.find(({ name }) => name === tool)?.arguments ?? ARGUMENTS[tool];
  // The schema as the model is shown it.
  return { schema: JSON.parse((await search("suite_json_schema_2020_12_tool")).match(/^Parameters: (.*)$/m)[1]) };
}

/** Returns all that Sprag said. */
async function useEverything() {
  const { error } = (await api("/mcp")).suite;
  if (error) return error;
  const calls = [];
  for (const [, tool] of (await search("")).matchAll(/suite_([\w-]+)/g)) calls.push(use(tool, await argumentsFor(tool)));
  const results = await play(...calls);
  const resource = results.join("\n").match(/^(\w+:\S+) \(/m)?.[1];
  if (resource) results.push(...(await play(use("mcp_resources", { uri: resource }))));
  for (const { name } of (await api("/command")).filter(({ source }) => source === "mcp")) {
    const session = await api("/session", { title: "conformance" });
    await api(`/session/${session.id}/command`, { command: name, arguments: world.model.script(say("done")) });
  }
  return results.join("\n");
}

try {
  const clientId = process.env.MCP_CONFORMANCE_SCENARIO === "auth/basic-cimd" ? METADATA_DOCUMENT : context.client_id;
  const oauth = { clientId, clientSecret: context.client_secret, callbackPort: 0 };
  world.config.mcp = { suite: { type: "remote", url: process.argv.at(-1), oauth } };
  world.env.OPENCODE_CONFIG_CONTENT = JSON.stringify(world.config);
  server = await world.serve(SPRAG);
  for (let logins = 0; ; logins++) {
    const said = await useEverything();
    console.log(said);
    if (!said.includes("`sprag mcp login suite`") || logins === MAX_LOGINS) break;
    await sprag("mcp", "login", "suite");
  }
} finally {
  await world.close();
}
