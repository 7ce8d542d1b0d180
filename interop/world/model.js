// A Chat Completions server on loopback that plays scripts.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export const TITLE = "A scripted title";
const USAGE = { prompt_tokens: 30, completion_tokens: 7, total_tokens: 37 };

export const say = (text) => ({ text });
export const call = (name, input) => ({ calls: [{ name, input }] });
export const bash = (command) => call("bash", { command });
export const fail = (status, message, code) => ({ status, error: { message, code } });

/**
 * A reply is `{reasoning?, text?, calls?, finish?, usage?, held?}` or `{status, error, headers?}`.
 * `held` is called after the text, and the reply goes on with the text that its promise gives.
 * `finish` is the finish reason; or `hang`, which leaves the stream open; or `cut`, which ends it without a reason.
 */
export class ScriptedModel {
  #server = createServer((request, response) => this.#answer(request, response).catch(() => response.destroy()));
  #scripts = new Map();
  #calls = 0;

  async start() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.#server.address().port}/v1`;
  }

  stop() {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  /** Returns a prompt. Each request that follows from it gets the next reply. */
  script(...replies) {
    return this.on(`script-${this.#scripts.size}`, ...replies);
  }

  /** The same, for a prompt that holds these words. */
  on(prompt, ...replies) {
    this.#scripts.set(prompt, { replies, requests: [] });
    return prompt;
  }

  /** The bodies of the requests that followed from a prompt. */
  requests(prompt) {
    return this.#scripts.get(prompt).requests;
  }

  #replyTo(body) {
    // Engines ask for a session's title beside its turn, with no tools.
    if (!body.tools?.length) return say(TITLE);
    const said = JSON.stringify(body.messages.filter(({ role }) => role === "user"));
    const found = [...this.#scripts.keys()].filter((prompt) => said.includes(prompt));
    const latest = found.sort((a, b) => said.lastIndexOf(b) - said.lastIndexOf(a) || b.length - a.length)[0];
    const script = this.#scripts.get(latest);
    script?.requests.push(body);
    return script?.replies.shift() ?? fail(400, "the script has no reply for this request");
  }

  async #answer(request, response) {
    const { status, error, headers, reasoning, text, calls = [], finish, ...rest } = this.#replyTo(await json(request));
    if (error) {
      return response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify({ error }));
    }

    response.writeHead(200, { "content-type": "text/event-stream" });
    const send = (choice, usage) =>
      response.write(
        `data: ${JSON.stringify({ id: "reply", choices: [{ index: 0, delta: {}, ...choice }], usage })}\n\n`,
      );
    for (const word of words(reasoning)) send({ delta: { reasoning_content: word } });
    for (const word of words(text)) send({ delta: { content: word } });
    for (const word of words(await rest.held?.())) send({ delta: { content: word } });
    for (const [index, { name, input }] of calls.entries()) {
      const made = { index, id: `call_${this.#calls++}`, type: "function" };
      send({ delta: { tool_calls: [{ ...made, function: { name, arguments: JSON.stringify(input) } }] } });
    }
    if (finish === "hang") return;
    if (finish === "cut") return response.end();
    send({ finish_reason: finish ?? (calls.length ? "tool_calls" : "stop") }, rest.usage ?? USAGE);
    response.end("data: [DONE]\n\n");
  }
}

const words = (text) => text?.split(/(?= )/) ?? [];
