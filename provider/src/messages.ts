// Turns an AI SDK prompt into the bridge's messages.

import type {
  LanguageModelV3DataContent,
  LanguageModelV3Message,
  LanguageModelV3Prompt,
  LanguageModelV3ToolResultPart,
} from "@ai-sdk/provider";

import { SpragError } from "./error.js";
import type { Attachment, Message } from "./protocol.js";

type Part = Exclude<LanguageModelV3Message["content"], string>[number];

/** Calls that Sprag ran itself are left out: it has them in its log, and the host has only previews. */
export function toMessages(prompt: LanguageModelV3Prompt): Message[] {
  const hostCalls = new Set<string>();
  const messages = prompt.flatMap((message): Message[] => {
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
          arguments: JSON.stringify(call.input ?? {}),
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

function textOf(parts: Part[]): string {
  return parts.flatMap((part) => (part.type === "text" && part.text ? part.text : [])).join("\n\n");
}

function toolMessage({ toolCallId, output }: LanguageModelV3ToolResultPart): Message {
  const message = (content: string): Message => ({ role: "tool", tool_call_id: toolCallId, content });
  const failed = (content: string): Message => ({ ...message(content), result: { result: content, is_error: true } });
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
      const texts: string[] = [];
      const attachments: Attachment[] = [];
      for (const part of output.value) {
        if (part.type === "text") texts.push(part.text);
        else if ("data" in part) attachments.push(attachment(part.mediaType, part.data));
        else texts.push(`[A ${part.type} part is left out${"url" in part ? `: ${part.url.slice(0, 2000)}` : ""}]`);
      }
      return { ...message(texts.join("\n")), attachments };
    }
  }
}

/** Only the last message can answer a call that is waiting. */
function approvals(last: LanguageModelV3Message | undefined): Message[] {
  if (last?.role !== "tool") return [];
  return last.content
    .filter((part) => part.type === "tool-approval-response")
    .map(({ type, approvalId, approved, reason }) => ({
      role: "tool",
      tool_call_id: approvalId,
      content: JSON.stringify([{ type, toolCallId: approvalId, approved, reason }]),
    }));
}

function attachment(mime: string, data: LanguageModelV3DataContent, name?: string): Attachment {
  const text = data instanceof Uint8Array ? Buffer.from(data).toString("base64") : data.toString();
  if (text.startsWith("data:")) return { mime, name, url: text };
  if (data instanceof URL) throw new SpragError("invalid_request", "Sprag fetches no file by URL; pass its bytes.");
  return { mime, name, url: `data:${mime};base64,${text}` };
}
