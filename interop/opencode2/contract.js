// Judges answers and events by the OpenAPI document that the pinned program serves.
//
// The document names the kinds of event, and does not describe them. So the objects that events carry are held to its
// schemas, and so are the messages that a client builds from them. `alike.js` compares the rest with the program's own.

import Ajv from "ajv/dist/2020.js";

import { OPENCODE2, World } from "../world/world.js";

export const PASSWORD = "only-for-the-tests";
export const LOGIN = `Basic ${btoa(`opencode:${PASSWORD}`)}`;

const document = await fetchDocument();
const ajv = new Ajv({ strict: false, validateFormats: false, inlineRefs: false });
ajv.addSchema({ components: document.components }, "doc");
const validators = new Map();

async function fetchDocument() {
  const world = await World.create({ env: { OPENCODE_SERVER_PASSWORD: PASSWORD } });
  try {
    const { url } = await world.serve(OPENCODE2);
    return await (await fetch(`${url}/openapi.json`, { headers: { authorization: LOGIN } })).json();
  } finally {
    await world.close();
  }
}

/** Each has a `name` such as `GET /api/session/:id`. Fixed paths come first, so `active` is no session's id. */
export const operations = Object.entries(document.paths)
  .flatMap(([template, methods]) =>
    Object.entries(methods).map(([verb, { responses }]) => {
      const [method, path] = [verb.toUpperCase(), template.replaceAll(/\{\w+\}/g, ":id")];
      const pattern = new RegExp(`^${path.replaceAll(":id", "[^/]+").replaceAll("*", ".*")}$`);
      return { name: `${method} ${path}`, method, path, pattern, responses };
    }),
  )
  .sort((a, b) => a.path.includes(":id") - b.path.includes(":id"));

export const operationOf = (method, path) => operations.find((it) => it.method === method && it.pattern.test(path));

/** Each `faultsOf` function returns a line for each thing that is wrong. */
export function faultsOfAnswer({ name, responses }, status, body) {
  const what = `${status} from ${name}`;
  if (!responses[status]) return [`${what} is not in the document: ${JSON.stringify(body)}`];
  // The first line's TUI uses this route too, and its document demands the project.
  if (name === "GET /api/fs/find") body = { ...body, location: { directory: body.location.directory } };
  const schema = responses[status].content?.["application/json"].schema;
  return schema ? faults(what, schema, body) : body === undefined ? [] : [`${what} should have no body`];
}

const named = (name) => {
  const key = [name, `${name}Encoded`].find((it) => it in document.components.schemas);
  return { $ref: `#/components/schemas/${key}` };
};
const KINDS = ["server.connected", ...document.paths["/api/event"].get.parameters[0].schema.anyOf.flatMap(kindsIn)];
const CARRIED = {
  error: "Session.StructuredError",
  form: "Form.Info",
  info: "Shell.Info",
  location: "Location.PublicRef",
  model: "Model.Ref",
  revert: "Session.Revert",
  shell: "Shell.Info",
  tokens: "TokenUsage.Info",
};

function kindsIn(schema) {
  return schema.enum ?? schema.anyOf?.flatMap(kindsIn) ?? [];
}

export function faultsOfEvent({ id, type, created, data }) {
  if (!KINDS.includes(type) || !id.startsWith("evt_"))
    return [`the event ${id} of type ${type} is not in the document`];
  const carried = Object.entries(CARRIED).flatMap(([field, name]) => (field in data ? [[name, data[field]]] : []));
  if (type === "permission.asked") carried.push(["Permission.Request", data]);
  if (type === "session.inbox.enqueued") {
    carried.push([
      "Session.Inbox.Info",
      { id: data.inboxID, sessionID: data.sessionID, time: { created }, ...data.item },
    ]);
  }
  return carried.flatMap(([name, value]) => faults(`${name} in ${type}`, named(name), value));
}

export const faultsOfMessage = (message) => faults("a message made of events", named("Session.Message.Info"), message);

function faults(what, schema, value) {
  const source = JSON.stringify(schema).replaceAll('"#/components/', '"doc#/components/');
  if (!validators.has(source)) validators.set(source, ajv.compile(JSON.parse(source)));
  const validate = validators.get(source);
  if (validate(value)) return [];
  const reasons = validate.errors.map((it) => `${it.instancePath} ${it.message} ${it.params.additionalProperty ?? ""}`);
  return [`${what}: ${JSON.stringify(value)}\n  ${[...new Set(reasons)].join("\n  ")}`];
}
