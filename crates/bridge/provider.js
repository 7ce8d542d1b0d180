// The Sprag provider. Generated from provider/src by `npm run embed`; do not edit.

// src/bridge.ts
import { spawn } from "node:child_process";

// src/error.ts
var SpragError = class extends Error {
  /** `code` is one of the bridge's, or `spawn_failed`, `bridge_died` or `protocol_error`. */
  constructor(code, message, retryable = false, details) {
    super(message);
    this.code = code;
    this.retryable = retryable;
    this.details = details;
  }
  code;
  retryable;
  details;
  name = "SpragError";
};

// src/protocol.ts
var MAJOR = "1";
var PROTOCOL = {
  version: `${MAJOR}.2`,
  required_capabilities: [
    "external_tool_receipts",
    "persistent_runtime_limits",
    "termination_reasons",
    "tool_approval_resume",
    "host_history",
    "reasoning",
    "attachments",
    "structured_output",
    "engine_verification",
    "request_usage",
    "compaction_purpose"
  ]
};
var TEXT_FIELDS = {
  protocol_ack: ["version"],
  text_delta: ["text"],
  reasoning_delta: ["text"],
  tool_call: ["tool_call_id", "tool_name"],
  tool_result: ["tool_call_id", "tool_name", "content"],
  approval_request: ["id", "tool_call_id"],
  error: ["code", "message"],
  finish: ["finish_reason"]
};
var QUOTED_CHARS = 200;
function parseEvent(line) {
  if (!line.trim()) return void 0;
  const unreadable = () => protocolError(`sent a line that is no event: ${JSON.stringify(line.slice(0, QUOTED_CHARS))}`);
  let event;
  try {
    event = JSON.parse(line);
  } catch {
    throw unreadable();
  }
  if (typeof event?.type !== "string") throw unreadable();
  if (!Object.hasOwn(TEXT_FIELDS, event.type)) return void 0;
  if (TEXT_FIELDS[event.type].some((field) => typeof event[field] !== "string")) throw unreadable();
  return event;
}
function checkAck(event) {
  if (event.type !== "protocol_ack") throw protocolError(`sent ${event.type} before protocol_ack`);
  if (event.version.split(".")[0] !== MAJOR) throw protocolError(`speaks protocol ${event.version}, not ${MAJOR}.x`);
  const offered = Array.isArray(event.capabilities) ? event.capabilities : [];
  const missing = PROTOCOL.required_capabilities.filter((name) => !offered.includes(name));
  if (missing.length) throw protocolError(`lacks the capabilities ${missing.join(", ")}`);
}
function protocolError(fault) {
  const advice = "Check that the provider's `command` is a current sprag.";
  return new SpragError("protocol_error", `The bridge ${fault}. ${advice}`);
}

// src/bridge.ts
var MAX_LINE_CHARS = 64 << 20;
var MAX_STDERR_CHARS = 2e3;
var ACK_TIMEOUT_MS = 3e4;
var GRACE_MS = 2e3;
var Bridge = class {
  exited;
  #child;
  #ackTimer;
  /** Unset once the request is over. */
  #listener;
  #acknowledged = false;
  #line = "";
  #stderr = "";
  constructor({ command = "sprag", env }, chat, listener) {
    const request = `${JSON.stringify(chat)}
`;
    const [program, ...args] = typeof command === "string" ? [command] : command;
    const child = spawn(program, [...args, "bridge"], { env: { ...process.env, ...env } });
    this.#child = child;
    this.#listener = listener;
    this.exited = new Promise((resolve) => child.once("exit", resolve).once("error", resolve)).then(() => void 0);
    child.on("error", (error) => {
      const advice = "Install Sprag and run `sprag bridge install` again, or set the provider's `command` to its path.";
      this.#fail(new SpragError("spawn_failed", `Cannot start ${program} (${error.message}). ${advice}`));
    });
    child.on("close", this.#died);
    child.on("exit", () => setTimeout(this.#died, GRACE_MS).unref());
    child.stdout.setEncoding("utf8").on("data", this.#read);
    child.stderr.setEncoding("utf8").on("data", (text) => {
      this.#stderr = (this.#stderr + text).slice(-MAX_STDERR_CHARS);
    });
    child.stdin.on("error", () => void 0).write(request);
    this.#ackTimer = setTimeout(() => {
      this.#fail(protocolError(`did not answer within ${ACK_TIMEOUT_MS / 1e3} s`));
    }, ACK_TIMEOUT_MS);
  }
  /** Ends the request, if it is still running. The listener hears no more. */
  cancel() {
    if (!this.#listener) return;
    this.#child.stdin.write('{"type":"cancel"}\n');
    this.#release();
  }
  #read = (text) => {
    try {
      for (const [index, piece] of text.split("\n").entries()) {
        if (!this.#listener) return;
        if (index > 0) {
          this.#hear(parseEvent(this.#line));
          this.#line = "";
        }
        this.#line += piece;
        if (this.#line.length > MAX_LINE_CHARS) throw protocolError(`sent a line of over ${MAX_LINE_CHARS >> 20} MiB`);
      }
    } catch (error) {
      this.#fail(error);
    }
  };
  #hear(event) {
    if (!event) return;
    if (this.#acknowledged) {
      this.#listener?.event(event);
      if (event.type === "finish") this.#release();
    } else if (event.type === "error") {
      throw new SpragError(event.code, event.message, event.retryable, event.details);
    } else {
      checkAck(event);
      this.#acknowledged = true;
      clearTimeout(this.#ackTimer);
    }
  }
  #died = () => {
    const { signalCode, exitCode } = this.#child;
    const ending = `Sprag ended early, with ${signalCode ?? `exit code ${String(exitCode)}`}.`;
    this.#fail(new SpragError("bridge_died", `${ending} Send a message to go on.
${this.#stderr}`.trim()));
  };
  #fail(error) {
    const listener = this.#listener;
    this.cancel();
    listener?.failure(error);
  }
  /** Lets the process end in the background, and sees that it does. */
  #release() {
    this.#listener = void 0;
    clearTimeout(this.#ackTimer);
    this.#child.stdin.end();
    const timers = ["SIGTERM", "SIGKILL"].map(
      (signal, index) => setTimeout(() => this.#child.kill(signal), GRACE_MS * (index + 1))
    );
    void this.exited.then(() => {
      timers.forEach(clearTimeout);
      this.#child.stdout.destroy();
      this.#child.stderr.destroy();
    });
  }
};

// src/folder.ts
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

// src/opencode.ts
var TOOL_MEDIA = "Attached media from tool result:";
var LAST_STEP = "CRITICAL - MAXIMUM STEPS REACHED";
var WORD_JOINER = "\u2060";
var RETRY_WORDS = new RegExp(
  [
    "429|50[0234]|524|exhausted|unavailable|overloaded|terminated|at capacity|too.many.requests",
    "rate.(limit|increased)|(internal|server|returned|network|connection).error|try (again|your request)",
    "fetch failed|failed to fetch|upstream connect|connection (refused|lost|was closed)|hang up|reset before",
    "getaddrinfo|enotfound|eai_again|econnre|timed? ?out"
  ].join("|"),
  "gi"
);
function header(call, name) {
  return Object.entries(call.headers ?? {}).find(([key]) => key.toLowerCase() === name)?.[1];
}
function isOpenCode(call) {
  return header(call, "x-opencode-session-id") !== void 0;
}
function isSubagent(call) {
  return header(call, "x-opencode-parent-session-id") !== void 0;
}
function purposeOf({ prompt: [first], tools }) {
  if (tools?.length || first?.role !== "system") return "chat";
  if (first.content.startsWith("You are a title generator")) return "title";
  return first.content.startsWith("You are a context summarization agent") ? "compaction" : "chat";
}
function workingDirectory({ prompt }) {
  const system = prompt.flatMap((message) => message.role === "system" ? message.content : []).join("\n");
  const found = /^<env>\n *Working directory: (\/.*)$/m.exec(system) ?? /^ *Working directory: (\/.*)$/m.exec(system);
  return found?.[1];
}
function foldAsides(messages) {
  const folded = [];
  for (const message of messages) {
    const previous = folded.at(-1);
    if (previous?.role === "tool" && message.role === "user" && message.content === TOOL_MEDIA) {
      previous.attachments = [...previous.attachments ?? [], ...message.attachments ?? []];
    } else if (message === messages.at(-1) && message.role === "assistant" && message.content.startsWith(LAST_STEP)) {
      if (previous) previous.content += `

${message.content}`;
    } else {
      folded.push(message);
    }
  }
  return folded;
}
function withoutRetry(error, call) {
  if (!(error instanceof SpragError) || !isOpenCode(call)) return error;
  const message = error.message.replace(RETRY_WORDS, (words) => words.replace(/\B/g, WORD_JOINER));
  return new SpragError(error.code, message, error.retryable, error.details);
}

// src/folder.ts
var TITLE_WAIT_MS = 5e3;
var Folder = class {
  #latest;
  #announce;
  #named = new Promise((resolve) => this.#announce = resolve);
  async of(call, chosen) {
    if (chosen) return path.resolve(chosen);
    const purpose = purposeOf(call);
    if (purpose === "chat") {
      this.#latest = workingDirectory(call);
      this.#announce?.();
    } else if (purpose === "title" && isOpenCode(call)) {
      await Promise.race([this.#named, sleep(TITLE_WAIT_MS, void 0, { ref: false })]);
    }
    return this.#latest ?? process.cwd();
  }
};

// src/reply.ts
var FINISH_REASONS = /* @__PURE__ */ new Map([
  ["stop", "stop"],
  ["tool_calls", "tool-calls"],
  ["approval_required", "stop"]
]);
var Reply = class {
  constructor(name, sessionId, send) {
    this.name = name;
    this.sessionId = sessionId;
    this.send = send;
  }
  name;
  sessionId;
  send;
  #block;
  #blocks = 0;
  #error;
  start(warnings) {
    this.send({ type: "stream-start", warnings });
  }
  event(event) {
    if (event.type === "text_delta" || event.type === "reasoning_delta") {
      this.#write(event.type === "text_delta" ? "text" : "reasoning", event.text);
      return;
    }
    this.#endBlock();
    switch (event.type) {
      case "tool_call":
        this.send({
          type: "tool-call",
          toolCallId: event.tool_call_id,
          toolName: event.tool_name,
          input: JSON.stringify(event.args ?? {}),
          providerMetadata: this.#mark(),
          ...event.metadata?.kind === "local_tool" && { providerExecuted: true, dynamic: true }
        });
        break;
      case "tool_result":
        this.send({
          type: "tool-result",
          toolCallId: event.tool_call_id,
          toolName: event.tool_name,
          result: event.result ?? event.content,
          isError: event.is_error,
          dynamic: true
        });
        break;
      case "approval_request":
        this.send({ type: "tool-approval-request", approvalId: event.id, toolCallId: event.tool_call_id });
        break;
      case "error":
        this.#error = new SpragError(event.code, event.message, event.retryable, event.details);
        break;
      case "finish":
        this.#finish(event, this.#error);
        break;
      case "protocol_ack":
    }
  }
  failure(error) {
    this.#endBlock();
    this.#finish({ type: "finish", finish_reason: "error" }, this.#error ?? error);
  }
  #write(kind, delta) {
    if (this.#block?.kind !== kind) {
      this.#endBlock();
      this.#block = { kind, id: `${kind}-${this.#blocks++}` };
      this.send({ type: `${kind}-start`, id: this.#block.id });
    }
    this.send({ type: `${kind}-delta`, id: this.#block.id, delta });
  }
  #endBlock() {
    if (this.#block) this.send({ type: `${this.#block.kind}-end`, id: this.#block.id, providerMetadata: this.#mark() });
    this.#block = void 0;
  }
  #finish({ finish_reason: raw, usage, runtime }, error) {
    const unified = (error ? void 0 : FINISH_REASONS.get(raw)) ?? "error";
    if (unified === "error") {
      error ??= new SpragError("interrupted", `Sprag stopped with the reason "${raw}". Send a message to go on.`);
      this.send({ type: "error", error });
    }
    const providerMetadata = { [this.name]: { ...this.#mark()?.[this.name], ...runtime && { runtime } } };
    this.send({ type: "finish", finishReason: { unified, raw }, usage: toUsage(usage), providerMetadata });
  }
  /** Hosts send this back with the history. */
  #mark() {
    return this.sessionId ? { [this.name]: { sessionId: this.sessionId } } : void 0;
  }
};
function toUsage(usage) {
  const { input, output, reasoning, cache_read: cacheRead, cache_write: cacheWrite } = usage ?? {};
  const sum = (main, ...rest) => main === void 0 ? void 0 : rest.reduce((total, count) => total + (count ?? 0), main);
  return {
    inputTokens: { total: sum(input, cacheRead, cacheWrite), noCache: input, cacheRead, cacheWrite },
    outputTokens: { total: sum(output, reasoning), text: output, reasoning }
  };
}

// src/messages.ts
function toMessages(prompt) {
  const hostCalls = /* @__PURE__ */ new Set();
  const messages = prompt.flatMap((message) => {
    switch (message.role) {
      case "system":
        return [{ role: "system", content: message.content }];
      case "user": {
        const files = message.content.filter((part) => part.type === "file");
        const attachments = files.map((file) => attachment(file.mediaType, file.data, file.filename));
        return [{ role: "user", content: textOf(message.content), attachments }];
      }
      case "assistant": {
        const calls = message.content.filter((part) => part.type === "tool-call").filter((it) => !it.providerExecuted);
        for (const call of calls) hostCalls.add(call.toolCallId);
        const content = textOf(message.content);
        const tool_calls = calls.map((call) => ({
          id: call.toolCallId,
          name: call.toolName,
          arguments: JSON.stringify(call.input ?? {})
        }));
        return content || calls.length ? [{ role: "assistant", content, tool_calls }] : [];
      }
      case "tool": {
        const results = message.content.filter((part) => part.type === "tool-result");
        return results.filter((result) => hostCalls.has(result.toolCallId)).map(toolMessage);
      }
    }
  });
  return [...messages, ...approvals(prompt.at(-1))];
}
function textOf(parts) {
  return parts.flatMap((part) => part.type === "text" && part.text ? part.text : []).join("\n\n");
}
function toolMessage({ toolCallId, output }) {
  const message = (content) => ({ role: "tool", tool_call_id: toolCallId, content });
  const failed = (content) => ({ ...message(content), result: { result: content, is_error: true } });
  switch (output.type) {
    case "text":
      return message(output.value);
    // As text, so that a tool's own JSON is never taken for a receipt.
    case "json":
      return message(JSON.stringify(output.value));
    case "error-text":
      return failed(output.value);
    case "error-json":
      return failed(JSON.stringify(output.value));
    case "execution-denied":
      return failed(`The user did not allow this call. ${output.reason ?? ""}`.trim());
    case "content": {
      const texts = [];
      const attachments = [];
      for (const part of output.value) {
        if (part.type === "text") texts.push(part.text);
        else if ("data" in part) attachments.push(attachment(part.mediaType, part.data));
        else texts.push(`[A ${part.type} part is left out${"url" in part ? `: ${part.url.slice(0, 2e3)}` : ""}]`);
      }
      return { ...message(texts.join("\n")), attachments };
    }
  }
}
function approvals(last) {
  if (last?.role !== "tool") return [];
  return last.content.filter((part) => part.type === "tool-approval-response").map(({ type, approvalId, approved, reason }) => ({
    role: "tool",
    tool_call_id: approvalId,
    content: JSON.stringify([{ type, toolCallId: approvalId, approved, reason }])
  }));
}
function attachment(mime, data, name) {
  const text = data instanceof Uint8Array ? Buffer.from(data).toString("base64") : data.toString();
  if (text.startsWith("data:")) return { mime, name, url: text };
  if (data instanceof URL) throw new SpragError("invalid_request", "Sprag fetches no file by URL; pass its bytes.");
  return { mime, name, url: `data:${mime};base64,${text}` };
}

// src/session.ts
import { createHash, randomUUID } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import path2 from "node:path";
var HEADERS = ["x-opencode-session-id", "x-session-id", "x-session-affinity"];
async function sessionOf(call, { sessionId, name, env }, cwd) {
  const named = sessionId ?? HEADERS.map((key) => header(call, key)).find(Boolean);
  if (named) return named;
  const replies = call.prompt.flatMap((message) => message.role === "assistant" ? message.content : []);
  const marks = replies.map((part) => part.providerOptions?.[name ?? "sprag"]?.sessionId);
  const marked = marks.findLast((mark) => typeof mark === "string");
  if (marked) return marked;
  const file = fileOf(cwd, { ...process.env, ...env });
  const latest = replies.length ? await readFile(file, "utf8").catch(() => "") : "";
  if (latest) return latest;
  const id = randomUUID();
  await mkdir(path2.dirname(file), { recursive: true, mode: 448 }).then(() => writeFile(file, id)).catch(() => void 0);
  return id;
}
function fileOf(cwd, { XDG_DATA_HOME = "", HOME = homedir() }) {
  const data = path2.isAbsolute(XDG_DATA_HOME) ? XDG_DATA_HOME : path2.join(HOME, ".local/share");
  return path2.join(data, "sprag/provider-sessions", createHash("sha256").update(cwd).digest("hex"));
}

// src/validate.ts
var isText = (value) => typeof value === "string";
var wholeFrom = (least) => [
  `a whole number of at least ${least}`,
  (value) => Number.isSafeInteger(value) && Number(value) >= least
];
var TEXT = ["text", isText];
var SWITCH = ["true or false", (value) => typeof value === "boolean"];
var AMOUNT = ["a number above 0", (value) => Number.isFinite(value) && Number(value) > 0];
var KINDS = {
  maxSteps: wholeFrom(1),
  maxToolCalls: wholeFrom(1),
  maxSeconds: AMOUNT,
  maxModelSeconds: AMOUNT,
  maxTokens: wholeFrom(1),
  maxCostUsd: AMOUNT,
  verify: TEXT,
  requireChange: SWITCH,
  maxCorrections: wholeFrom(0),
  advisory: SWITCH,
  model: TEXT,
  cwd: TEXT,
  sessionId: TEXT,
  localTools: SWITCH,
  command: [
    "a program, or an array of a program and its arguments",
    (value) => [value].flat().every(isText) && Boolean([value].flat()[0])
  ],
  env: ["an object", (value) => typeof value === "object" && !Array.isArray(value)],
  name: TEXT
};
function validated(options) {
  const entries = Object.entries(KINDS).flatMap(([key, [description, fits]]) => {
    const value = options[key];
    if (value === void 0 || value === null) return [];
    if (!fits(value)) throw new SpragError("invalid_request", `Sprag's option ${key} must be ${description}.`);
    return [[key, value]];
  });
  return Object.fromEntries(entries);
}

// src/request.ts
var UNSUPPORTED = [
  "maxOutputTokens",
  "stopSequences",
  "topP",
  "topK",
  "presencePenalty",
  "frequencyPenalty",
  "seed"
];
function optionsFor(call, modelId, provider) {
  const { name, command, env } = provider;
  const own = Object.entries(call.providerOptions?.[name] ?? {}).filter(([, value]) => value !== void 0);
  return validated({
    ...provider,
    ...modelId.includes("/") && { model: modelId },
    // The contract is about the whole task. A subagent that only searches could never meet it.
    ...isSubagent(call) && { verify: void 0, requireChange: void 0 },
    ...Object.fromEntries(own),
    name,
    command,
    env
  });
}
async function toChat(call, options, cwd) {
  const chat = {
    type: "chat",
    protocol: PROTOCOL,
    purpose: purposeOf(call),
    cwd,
    model: options.model,
    temperature: call.temperature,
    messages: foldAsides(toMessages(call.prompt))
  };
  if (chat.purpose !== "chat") return chat;
  const toolless = call.toolChoice?.type === "none";
  const tools = toolless ? [] : (call.tools ?? []).filter((tool) => tool.type === "function");
  return {
    ...chat,
    session_id: await sessionOf(call, options, cwd),
    history: "full",
    tools: tools.map(({ name, description = "", inputSchema }) => ({ name, description, parameters: inputSchema })),
    local_tools: toolless ? false : options.localTools ?? false,
    schema: call.responseFormat?.type === "json" ? call.responseFormat.schema ?? { type: "object" } : void 0,
    max_turns: options.maxSteps,
    tool_budget: options.maxToolCalls,
    wall_timeout_seconds: options.maxSeconds,
    timeout_seconds: options.maxModelSeconds,
    max_total_tokens: options.maxTokens,
    max_cost_usd: options.maxCostUsd,
    verify_command: options.verify,
    require_workspace_mutation: options.requireChange,
    max_completion_corrections: options.maxCorrections,
    verification_enforcement: options.advisory ? "advisory" : void 0
  };
}
function warningsOf(call) {
  const choice = call.toolChoice?.type;
  const features = [
    ...UNSUPPORTED.filter((setting) => call[setting] !== void 0),
    ...(call.tools ?? []).filter((tool) => tool.type === "provider").map((tool) => `provider tool ${tool.id}`),
    ...choice === "required" || choice === "tool" ? ["toolChoice"] : []
  ];
  return features.map((feature) => ({ type: "unsupported", feature }));
}

// src/caller.ts
var Caller = class {
  constructor(options) {
    this.options = options;
  }
  options;
  #folder = new Folder();
  /** By session: a cancelled process, which owns the session until it has ended. */
  #stopping = /* @__PURE__ */ new Map();
  async stream(modelId, call) {
    const options = optionsFor(call, modelId, this.options);
    const chat = await toChat(call, options, await this.#folder.of(call, options.cwd));
    await this.#stopping.get(chat.session_id);
    const signal = call.abortSignal;
    signal?.throwIfAborted();
    let controller;
    const stream = new ReadableStream({
      start: (given) => controller = given,
      cancel: () => {
        cancel();
      }
    });
    const reply = new Reply(this.options.name, chat.session_id, (part) => {
      controller.enqueue(part.type === "error" ? { type: "error", error: withoutRetry(part.error, call) } : part);
      if (part.type !== "finish") return;
      signal?.removeEventListener("abort", abort);
      controller.close();
    });
    const bridge = new Bridge(options, chat, reply);
    const cancel = () => {
      signal?.removeEventListener("abort", abort);
      bridge.cancel();
      this.#stopping.set(chat.session_id, bridge.exited);
      void bridge.exited.then(() => this.#stopping.delete(chat.session_id));
    };
    const abort = () => {
      cancel();
      reply.failure(signal?.reason);
    };
    signal?.addEventListener("abort", abort);
    reply.start(warningsOf(call));
    return { stream, request: { body: chat } };
  }
};

// src/collect.ts
async function collect(stream) {
  const content = [];
  let warnings = [];
  let text = "";
  for await (const part of stream) {
    switch (part.type) {
      case "stream-start":
        warnings = part.warnings;
        break;
      case "text-delta":
      case "reasoning-delta":
        text += part.delta;
        break;
      case "text-end":
      case "reasoning-end":
        content.push({
          type: part.type === "text-end" ? "text" : "reasoning",
          text,
          providerMetadata: part.providerMetadata
        });
        text = "";
        break;
      case "tool-call":
      case "tool-result":
      case "tool-approval-request":
        content.push(part);
        break;
      case "error":
        throw part.error;
      case "finish": {
        const { finishReason, usage, providerMetadata } = part;
        return { content, warnings, finishReason, usage, providerMetadata };
      }
      default:
    }
  }
  throw new Error("a reply always ends with `finish`");
}

// src/index.ts
function createSprag(options = {}) {
  const name = options.name ?? "sprag";
  const caller = new Caller({ ...options, name });
  const refuse = () => {
    throw new SpragError("invalid_request", "Sprag has only language models.");
  };
  return {
    specificationVersion: "v3",
    languageModel: (modelId) => ({
      specificationVersion: "v3",
      provider: name,
      modelId,
      supportedUrls: {},
      doStream: (call) => caller.stream(modelId, call),
      async doGenerate(call) {
        const { stream, request } = await caller.stream(modelId, call);
        return { ...await collect(stream), request };
      }
    }),
    embeddingModel: refuse,
    imageModel: refuse
  };
}
export {
  SpragError,
  createSprag
};
