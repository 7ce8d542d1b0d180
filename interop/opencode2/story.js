// A test that talks to Sprag as OpenCode 2's clients do, while every answer and every event is held to the contract.

import assert from "node:assert/strict";
import { test } from "node:test";

import { until } from "../world/until.js";
import { API_KEY, SPRAG, World } from "../world/world.js";
import { faultsOfAnswer, faultsOfEvent, faultsOfMessage, LOGIN, operationOf, PASSWORD } from "./contract.js";
import { drawn, historyFrom } from "./history.js";

/** The operations that have succeeded in some story. */
export const exercised = new Set();

export const textsOf = (messages) =>
  drawn(messages).flatMap((it) => (it.content ?? []).flatMap((part) => (part.type === "text" ? part.text : [])));
export const toolsOf = (messages) => messages.flatMap((it) => it.content ?? []).filter(({ type }) => type === "tool");

/** A command that prints a line, and then runs until the test writes the file. */
export const waitsFor = (file) => `echo waiting; until [ -e ${file} ]; do sleep 0.05; done; echo x >> ${file}.count`;

/** `setup` is for `World.create`, and may be left out. */
export function story(name, ...rest) {
  const [tell, setup] = rest.reverse();
  test(name, { timeout: 180_000 }, async (t) => {
    const stage = await Stage.open(t, SPRAG, setup);
    await tell(stage);
    await stage.verify();
  });
}

export class Stage {
  events = [];
  #faults = [];
  /** The sessions whose events have all been heard. */
  #sessions = [];

  static async open(t, binary, setup = {}) {
    const stage = new Stage();
    stage.world = await World.create({ ...setup, env: { OPENCODE_SERVER_PASSWORD: PASSWORD } });
    stage.model = stage.world.model;
    t.after(() => stage.world.close());
    if (setup.files && binary === SPRAG) await stage.world.trust();
    stage.server = await stage.world.serve(binary);
    await stage.listen(stage.events);
    return stage;
  }

  listen = async (into, authorization = LOGIN) => {
    const { body } = await fetch(`${this.server.url}/api/event`, { headers: { authorization } });
    const read = async () => {
      let rest = "";
      for await (const text of body.pipeThrough(new TextDecoderStream())) {
        const lines = (rest + text).split("\n");
        rest = lines.pop();
        into.push(...lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5))));
      }
    };
    // It ends when the server does.
    read().catch(() => {});
    exercised.add("GET /api/event");
  };

  /** Resolves to `{status, body}`, whatever the status. `path` comes after `/api`. */
  raw = async (method, path, payload, authorization = LOGIN) => {
    const url = new URL(`${this.server.url}/api${path}`);
    const headers = { authorization, "content-type": "application/json" };
    const response = await fetch(url, { method, headers, body: JSON.stringify(payload) });
    const [operation, text] = [operationOf(method, url.pathname), await response.text()];
    const body = text ? JSON.parse(text) : undefined;
    if (response.ok) exercised.add(operation.name);
    this.#faults.push(...faultsOfAnswer(operation, response.status, body));
    if (text.includes(API_KEY)) this.#faults.push(`${operation.name} serves the key`);
    return { status: response.status, body };
  };

  /** Must succeed, and resolves to the answer's `data`, if it has that. */
  api = async (...request) => {
    const { status, body } = await this.raw(...request);
    assert.ok(status < 300, `${request[0]} ${request[1]}: ${JSON.stringify(body)}`);
    return body?.data === undefined ? body : body.data;
  };

  /** Makes a session, and returns its path. */
  session = async (fields = {}) => {
    const { id } = await this.api("POST", "/session", { location: { directory: this.world.repo }, ...fields });
    this.#sessions.push(id);
    return `/session/${id}`;
  };

  send = (session, replies, fields) =>
    this.api("POST", `${session}/prompt`, { text: this.model.script(...replies), ...fields });

  /** Waits until the session is at rest, and returns its history. */
  settle = async (session) => {
    await this.api("POST", `/experimental${session}/wait`);
    return this.api("GET", `${session}/message?order=asc&limit=200`);
  };

  play = async (session, ...replies) => {
    await this.send(session, replies);
    return this.settle(session);
  };

  /** The data of the events of a type so far. */
  seen = (type) => this.events.filter((event) => event.type === type).map((event) => event.data);

  /** Waits for the first event of a type that fits, and returns its data. */
  event = (type, fits = () => true) => until(() => this.seen(type).find(fits));

  /** Kills the server, and starts another at its address. Events are not resumed, so some may be missed. */
  crash = async () => {
    this.#sessions = [];
    await this.server.stop("SIGKILL");
    this.server = await this.world.serve(SPRAG, new URL(this.server.url).port);
    await this.listen(this.events);
  };

  async verify() {
    const mark = await this.api("POST", "/session", {});
    await this.event("session.created", ({ sessionID }) => sessionID === mark.id);
    for (const { id } of (await this.api("GET", "/session")).filter((it) => this.#sessions.includes(it.id))) {
      const [stored, heard] = [await this.settle(`/session/${id}`), historyFrom(this.events, id)];
      assert.deepEqual(drawn(heard), drawn(stored), "a client that only listens has the stored history");
      this.#faults.push(...JSON.parse(JSON.stringify(heard)).flatMap(faultsOfMessage));
    }
    const faults = [...this.#faults, ...this.events.flatMap(faultsOfEvent)];
    assert.ok(faults.length === 0, faults.join("\n"));
    assert.ok(!JSON.stringify(this.events).includes(API_KEY), "an event holds the key");
  }
}
