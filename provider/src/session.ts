// Finds the session that a call belongs to.

import { createHash, randomUUID } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";

import type { LanguageModelV3CallOptions as Call } from "@ai-sdk/provider";

import { header } from "./opencode.js";
import type { SpragOptions } from "./options.js";

const HEADERS = ["x-opencode-session-id", "x-session-id", "x-session-affinity"];

export async function sessionOf(call: Call, { sessionId, name, env }: SpragOptions, cwd: string): Promise<string> {
  const named = sessionId ?? HEADERS.map((key) => header(call, key)).find(Boolean);
  if (named) return named;

  // Every reply is marked with its session, so that conversations in one folder can run at once.
  const replies = call.prompt.flatMap((message) => (message.role === "assistant" ? message.content : []));
  const marks = replies.map((part) => part.providerOptions?.[name ?? "sprag"]?.sessionId);
  const marked = marks.findLast((mark) => typeof mark === "string");
  if (marked) return marked;

  const file = fileOf(cwd, { ...process.env, ...env });
  const latest = replies.length ? await readFile(file, "utf8").catch(() => "") : "";
  if (latest) return latest;
  const id = randomUUID();
  // Without the file a later call starts another session, which is rebuilt from the host's history.
  await mkdir(path.dirname(file), { recursive: true, mode: 0o700 })
    .then(() => writeFile(file, id))
    .catch(() => undefined);
  return id;
}

/** Holds the id of the folder's latest conversation. */
function fileOf(cwd: string, { XDG_DATA_HOME = "", HOME = homedir() }: NodeJS.ProcessEnv): string {
  const data = path.isAbsolute(XDG_DATA_HOME) ? XDG_DATA_HOME : path.join(HOME, ".local/share");
  return path.join(data, "sprag/provider-sessions", createHash("sha256").update(cwd).digest("hex"));
}
