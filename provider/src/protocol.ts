// The bridge's wire format, as far as the provider uses it.

import type { JSONObject, JSONSchema7, JSONValue } from "@ai-sdk/provider";

import { SpragError } from "./error.js";

const MAJOR = "1";

export const PROTOCOL = {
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
    "compaction_purpose",
  ],
};

export type Purpose = "chat" | "title" | "compaction";

export interface Attachment {
  mime: string;
  name?: string;
  url: string;
}

export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  content: string;
  attachments?: Attachment[];
  tool_calls?: { id: string; name: string; arguments: string }[];
  tool_call_id?: string;
  result?: { result: string; is_error: boolean };
}

export interface Chat {
  type: "chat";
  protocol: typeof PROTOCOL;
  purpose: Purpose;
  cwd: string;
  messages: Message[];
  model?: string;
  temperature?: number;
  session_id?: string;
  history?: "full";
  tools?: { name: string; description: string; parameters: JSONSchema7 }[];
  local_tools?: boolean;
  schema?: JSONSchema7;
  max_turns?: number;
  tool_budget?: number;
  wall_timeout_seconds?: number;
  timeout_seconds?: number;
  max_total_tokens?: number;
  max_cost_usd?: number;
  verify_command?: string;
  require_workspace_mutation?: boolean;
  max_completion_corrections?: number;
  verification_enforcement?: "advisory";
}

export type Usage = Partial<Record<"input" | "output" | "reasoning" | "cache_read" | "cache_write", number>>;

export type Event =
  | { type: "protocol_ack"; version: string; capabilities: string[] }
  | { type: "text_delta"; text: string }
  | { type: "reasoning_delta"; text: string }
  | { type: "tool_call"; tool_call_id: string; tool_name: string; args: JSONValue; metadata?: { kind?: string } }
  | {
      type: "tool_result";
      tool_call_id: string;
      tool_name: string;
      content: string;
      result?: JSONValue;
      is_error?: boolean;
    }
  | { type: "approval_request"; id: string; tool_call_id: string }
  | { type: "error"; code: string; message: string; retryable?: boolean; details?: JSONObject }
  | { type: "finish"; finish_reason: string; usage?: Usage; runtime?: JSONObject };

export type EventOf<Type> = Extract<Event, { type: Type }>;

/** The fields of each event that must be text. */
const TEXT_FIELDS: { [Type in Event["type"]]: (keyof EventOf<Type>)[] } = {
  protocol_ack: ["version"],
  text_delta: ["text"],
  reasoning_delta: ["text"],
  tool_call: ["tool_call_id", "tool_name"],
  tool_result: ["tool_call_id", "tool_name", "content"],
  approval_request: ["id", "tool_call_id"],
  error: ["code", "message"],
  finish: ["finish_reason"],
};

const QUOTED_CHARS = 200;

/** `undefined` for a blank line, and for an event that the provider has no use for. */
export function parseEvent(line: string): Event | undefined {
  if (!line.trim()) return undefined;
  const unreadable = () =>
    protocolError(`sent a line that is no event: ${JSON.stringify(line.slice(0, QUOTED_CHARS))}`);
  let event: Partial<Record<string, unknown>> | null;
  try {
    event = JSON.parse(line) as typeof event;
  } catch {
    throw unreadable();
  }
  if (typeof event?.type !== "string") throw unreadable();
  if (!Object.hasOwn(TEXT_FIELDS, event.type)) return undefined;
  if (TEXT_FIELDS[event.type as Event["type"]].some((field) => typeof event[field] !== "string")) throw unreadable();
  return event as Event;
}

/** An older bridge would ignore the fields that it does not know, and with them a budget or a contract. */
export function checkAck(event: Event): void {
  if (event.type !== "protocol_ack") throw protocolError(`sent ${event.type} before protocol_ack`);
  if (event.version.split(".")[0] !== MAJOR) throw protocolError(`speaks protocol ${event.version}, not ${MAJOR}.x`);
  const offered = Array.isArray(event.capabilities) ? event.capabilities : [];
  const missing = PROTOCOL.required_capabilities.filter((name) => !offered.includes(name));
  if (missing.length) throw protocolError(`lacks the capabilities ${missing.join(", ")}`);
}

export function protocolError(fault: string): SpragError {
  const advice = "Check that the provider's `command` is a current sprag.";
  return new SpragError("protocol_error", `The bridge ${fault}. ${advice}`);
}
