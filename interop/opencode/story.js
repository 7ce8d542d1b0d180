// A test in which the SDK talks to Sprag, while every answer and every event is held to the contract.

import assert from "node:assert/strict";
import { test } from "node:test";

import { createOpencodeClient } from "@opencode-ai/sdk/v2";

import { until } from "../world/until.js";
import { API_KEY, SPRAG, World } from "../world/world.js";
import { faultsOfAnswer, faultsOfEvent, faultsOfGlobalEvent, operationOf } from "./contract.js";

/** The operations that have succeeded in some story. */
export const exercised = new Set();

export const text = (words) => [{ type: "text", text: words }];
export const textOf = ({ parts }) => parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("");

/** `setup` is for `World.create`, and may be left out. */
export function story(name, ...rest) {
  const [tell, setup] = rest.reverse();
  test(name, { timeout: 120_000 }, async (t) => {
    const stage = new Stage(await World.create(setup));
    t.after(() => stage.close());
    if (setup?.files) await stage.world.trust();
    await stage.open();
    await tell(stage);
    await stage.verify();
  });
}

class Stage {
  /** What `/event` has sent. */
  events = [];
  #globalFrames = [];
  #faults = [];
  #sessions = [];
  #closing = new AbortController();

  constructor(world) {
    this.world = world;
    this.model = world.model;
  }

  async open() {
    this.server = await this.world.serve(SPRAG);
    this.options = { baseUrl: this.server.url, directory: this.world.repo, fetch: this.#fetch };
    this.sdk = createOpencodeClient({ ...this.options, throwOnError: true, responseStyle: "data" });
    /** Resolves to `{data, error, response}`, whatever the status. */
    this.raw = createOpencodeClient(this.options);
    const options = { signal: this.#closing.signal, sseDefaultRetryDelay: 20, sseMaxRetryDelay: 100 };
    collect(await this.sdk.event.subscribe({}, options), this.events);
    collect(await this.sdk.global.event(options), this.#globalFrames);
    await until(() => this.events.length && this.#globalFrames.length);
  }

  /** Makes a session, and returns the parameter that names it. */
  session = async (fields) => {
    const { id } = await this.sdk.session.create(fields);
    this.#sessions.push(id);
    return { sessionID: id };
  };

  /** Plays a script as one turn, and returns the answer. */
  play = (session, ...replies) => this.sdk.session.prompt({ ...session, parts: text(this.model.script(...replies)) });

  toolsOf = async (session) => {
    const messages = await this.sdk.session.messages(session);
    return messages.flatMap(({ parts }) => parts).filter(({ type }) => type === "tool");
  };

  /** The properties of the events of a type so far. */
  seen = (type) => this.events.filter((event) => event.type === type).map((event) => event.properties);

  /** Waits for the first event of a type that fits, and returns its properties. */
  event = (type, fits = () => true) => until(() => this.seen(type).find(fits));

  /** Kills the server, and starts another at its address. */
  crash = async () => {
    await this.server.stop("SIGKILL");
    this.server = await this.world.serve(SPRAG, new URL(this.server.url).port);
  };

  /** Waits until both streams have delivered all that has happened. */
  catchUp = async () => {
    const { id } = await this.sdk.session.create();
    const isMark = ({ type, properties }) => type === "session.updated" && properties.sessionID === id;
    await until(() => this.events.some(isMark) && this.#globalFrames.some(({ payload }) => isMark(payload)));
  };

  async verify() {
    await this.catchUp();
    const remaining = (await this.sdk.session.list()).filter(({ id }) => this.#sessions.includes(id));
    for (const { id } of remaining) {
      const stored = await this.sdk.session.messages({ sessionID: id });
      for (const events of [this.events, this.#globalFrames.map(({ payload }) => payload)]) {
        assert.deepEqual(historyFrom(events, id), stored, "a client that only listens has the stored history");
      }
    }
    const faults = [
      ...this.#faults,
      ...this.events.flatMap(faultsOfEvent),
      ...this.#globalFrames.flatMap(faultsOfGlobalEvent),
    ];
    assert.ok(faults.length === 0, faults.join("\n"));
    assert.ok(!JSON.stringify([this.events, this.#globalFrames]).includes(API_KEY), "an event holds the key");
  }

  async close() {
    // The server goes first: the SDK leaks a rejection if a stream is aborted while it is being read.
    await this.world.close();
    this.#closing.abort();
  }

  #fetch = async (request) => {
    const [operation, response] = [operationOf(request), await fetch(request)];
    if (response.ok) exercised.add(operation.name);
    if (response.headers.get("content-type") !== "text/event-stream") {
      const body = await response.clone().text();
      // A patch is the only answer that is not JSON.
      if (!response.headers.get("content-type")?.startsWith("text/x-diff")) {
        this.#faults.push(...faultsOfAnswer(operation, response.status, body ? JSON.parse(body) : undefined));
      }
      if (body.includes(API_KEY)) this.#faults.push(`${operation.name} serves the key`);
    }
    return response;
  };
}

async function collect({ stream }, into) {
  for await (const event of stream) into.push(event);
}

/** A session's messages, as a client builds them from events. */
function historyFrom(events, sessionID) {
  const [messages, parts] = [new Map(), new Map()];
  for (const { type, properties: it } of structuredClone(events.filter((e) => e.properties.sessionID === sessionID))) {
    if (type === "message.updated") messages.set(it.info.id, it.info);
    if (type === "message.removed") messages.delete(it.messageID);
    if (type === "message.part.updated") parts.set(it.part.id, it.part);
    if (type === "message.part.removed") parts.delete(it.partID);
    if (type === "message.part.delta") parts.get(it.partID)[it.field] += it.delta;
  }
  const ordered = [...parts.keys()].sort().map((id) => parts.get(id));
  return [...messages.values()].map((info) => ({ info, parts: ordered.filter((part) => part.messageID === info.id) }));
}
