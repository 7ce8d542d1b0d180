// A server for all four model APIs, which plays the streams that the providers' own tests read.

import fs from "node:fs";
import { json } from "node:stream/consumers";

const STREAMS = new URL("../../crates/providers/tests/it/streams/", import.meta.url);
const ROUTES = { chat: "/chat/completions", responses: "/responses", messages: "/messages", gemini: "?alt=sse" };

export const APIS = Object.keys(ROUTES);

export function stream(api, name) {
  const lines = fs.readFileSync(new URL(`${api}-${name}.jsonl`, STREAMS), "utf8");
  return lines.trim().split("\n").map(JSON.parse);
}

export class Vendor {
  /** Each is `{api, body}`. */
  requests = [];
  /** The names of the next streams. After them, every request gets `answer`. */
  queue = [];

  handle = async (request, response) => {
    if (request.method !== "POST") return void response.writeHead(404).end();
    const api = APIS.find((name) => request.url.endsWith(ROUTES[name]));
    this.requests.push({ api, body: await json(request) });
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of stream(api, this.queue.shift() ?? "answer")) {
      response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\r\n\r\n`);
    }
    response.end(api === "chat" ? "data: [DONE]\n\n" : "");
  };
}
