// Judges answers and events by the OpenAPI document that the pinned program serves.
//
// The program departs from its own document in a few places, each marked "As in OpenCode". There we follow the program.

import Ajv from "ajv/dist/2020.js";

import { OPENCODE, World } from "../world/world.js";

const document = await fetchDocument();
const { schemas } = document.components;
const ajv = new Ajv({ strict: false, validateFormats: false, allErrors: true, inlineRefs: false });
ajv.addSchema({ components: document.components }, "doc");
const validators = new Map();

async function fetchDocument() {
  const world = await World.create();
  try {
    const { url } = await world.serve(OPENCODE);
    return await (await fetch(`${url}/doc`)).json();
  } finally {
    await world.close();
  }
}

/** Each has a `name` such as `GET /session/:id`. Fixed paths come first, so `/session/status` is no session's id. */
export const operations = Object.entries(document.paths)
  .flatMap(([template, methods]) =>
    Object.entries(methods).map(([verb, { responses }]) => {
      const [method, path] = [verb.toUpperCase(), template.replaceAll(/\{\w+\}/g, ":id")];
      const pattern = new RegExp(`^${path.replaceAll(":id", "[^/]+").replaceAll("*", ".*")}$`);
      return { name: `${method} ${path}`, method, path, pattern, responses };
    }),
  )
  .sort((a, b) => a.path.includes(":id") - b.path.includes(":id"));

export function operationOf({ method, url }) {
  return operations.find((operation) => operation.method === method && operation.pattern.test(new URL(url).pathname));
}

/** Each `faultsOf` function returns a line for each thing that is wrong. */
export function faultsOfAnswer({ name, responses }, status, body) {
  const what = `${status} from ${name}`;
  // As in OpenCode: every route's 400 has this shape, though the document gives most of them another.
  if (status === 400) return faults(what, schemas.BadRequestError, body);
  // As in OpenCode: a prompt with `noReply` is answered with the user's message.
  if (name === "POST /session/:id/message" && body?.info?.role === "user") {
    return faultsOfAnswer(
      operations.find((it) => it.name === "GET /session/:id/message/:id"),
      status,
      body,
    );
  }
  if (!responses[status]) return [`${what} is not in the document`];
  return faults(what, responses[status].content?.["application/json"].schema ?? false, body);
}

export function faultsOfEvent(event) {
  return faultsByType(schemas.Event, event);
}

export function faultsOfGlobalEvent(frame) {
  const { GlobalEvent } = schemas;
  // As in OpenCode: what is about the connection names no directory.
  const isBare = ["server.connected", "server.heartbeat"].includes(frame.payload?.type);
  const envelope = { ...GlobalEvent, properties: { ...GlobalEvent.properties, payload: true } };
  return [
    ...faults("the envelope", envelope, isBare ? { directory: "", ...frame } : frame),
    ...faultsByType(GlobalEvent.properties.payload, frame.payload),
  ];
}

/** Picks the variant first, or a fault would drown among those of ninety others. */
function faultsByType({ anyOf }, event) {
  // As in OpenCode: heartbeats are sent, though the document has none.
  if (event?.type === "server.heartbeat") return faultsByType({ anyOf }, { ...event, type: "server.connected" });
  const variants = anyOf.map((variant) => (variant.$ref ? schemas[variant.$ref.split("/").at(-1)] : variant));
  const schema = variants.find(({ properties }) => properties.type.enum.includes(event?.type));
  return schema ? faults(event.type, schema, event) : [`the event ${event?.type} is not in the document`];
}

function faults(what, schema, value) {
  if (schema === false) return value === undefined ? [] : [`${what} should have no body`];
  const source = JSON.stringify(schema).replaceAll('"#/components/', '"doc#/components/');
  if (!validators.has(source)) validators.set(source, ajv.compile(JSON.parse(source)));
  const validate = validators.get(source);
  if (validate(value)) return [];
  const reasons = validate.errors.map((it) => `${it.instancePath} ${it.message} ${it.params.additionalProperty ?? ""}`);
  return [`${what}: ${JSON.stringify(value)}\n  ${[...new Set(reasons)].join("\n  ")}`];
}
