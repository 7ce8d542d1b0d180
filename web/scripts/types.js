// Generates the API's types from the OpenAPI document of a built binary.

import openapiTS, { astToString } from "openapi-typescript";

import { SPRAG, World } from "../../interop/world/world.js";
import { keep } from "./generated.js";

const world = await World.create();
try {
  const { url } = await world.serve(SPRAG);
  const document = await (await fetch(`${url}/openapi.json`)).json();
  const header = "// Generated from /openapi.json by `npm run types`; do not edit.\n\n";
  keep("src/api/schema.d.ts", header + astToString(await openapiTS(document)), "npm run types");
} finally {
  await world.close();
}
