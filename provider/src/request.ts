// Turns an AI SDK call into a `chat` request.

import type { LanguageModelV3CallOptions as Call, SharedV3Warning } from "@ai-sdk/provider";

import { toMessages } from "./messages.js";
import { foldAsides, isSubagent, purposeOf } from "./opencode.js";
import type { SpragOptions } from "./options.js";
import { type Chat, PROTOCOL } from "./protocol.js";
import { sessionOf } from "./session.js";
import { validated } from "./validate.js";

/** These belong in Sprag's settings for the model. */
const UNSUPPORTED = [
  "maxOutputTokens",
  "stopSequences",
  "topP",
  "topK",
  "presencePenalty",
  "frequencyPenalty",
  "seed",
] as const;

/** The provider's options, then the model's id, then the call's options. */
export function optionsFor(call: Call, modelId: string, provider: SpragOptions & { name: string }): SpragOptions {
  const { name, command, env } = provider;
  const own = Object.entries(call.providerOptions?.[name] ?? {}).filter(([, value]) => value !== undefined);
  return validated({
    ...provider,
    ...(modelId.includes("/") && { model: modelId }),
    // The contract is about the whole task. A subagent that only searches could never meet it.
    ...(isSubagent(call) && { verify: undefined, requireChange: undefined }),
    ...Object.fromEntries(own),
    name,
    command,
    env,
  });
}

export async function toChat(call: Call, options: SpragOptions, cwd: string): Promise<Chat> {
  const chat: Chat = {
    type: "chat",
    protocol: PROTOCOL,
    purpose: purposeOf(call),
    cwd,
    model: options.model,
    temperature: call.temperature,
    messages: foldAsides(toMessages(call.prompt)),
  };
  if (chat.purpose !== "chat") return chat;

  const toolless = call.toolChoice?.type === "none";
  const tools = toolless ? [] : (call.tools ?? []).filter((tool) => tool.type === "function");
  return {
    ...chat,
    session_id: await sessionOf(call, options, cwd),
    history: "full",
    tools: tools.map(({ name, description = "", inputSchema }) => ({ name, description, parameters: inputSchema })),
    local_tools: toolless ? false : (options.localTools ?? false),
    schema: call.responseFormat?.type === "json" ? (call.responseFormat.schema ?? { type: "object" }) : undefined,
    max_turns: options.maxSteps,
    tool_budget: options.maxToolCalls,
    wall_timeout_seconds: options.maxSeconds,
    timeout_seconds: options.maxModelSeconds,
    max_total_tokens: options.maxTokens,
    max_cost_usd: options.maxCostUsd,
    verify_command: options.verify,
    require_workspace_mutation: options.requireChange,
    max_completion_corrections: options.maxCorrections,
    verification_enforcement: options.advisory ? "advisory" : undefined,
  };
}

export function warningsOf(call: Call): SharedV3Warning[] {
  const choice = call.toolChoice?.type;
  const features = [
    ...UNSUPPORTED.filter((setting) => call[setting] !== undefined),
    ...(call.tools ?? []).filter((tool) => tool.type === "provider").map((tool) => `provider tool ${tool.id}`),
    ...(choice === "required" || choice === "tool" ? ["toolChoice"] : []),
  ];
  return features.map((feature) => ({ type: "unsupported", feature }));
}
