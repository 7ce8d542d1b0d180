// Gathers a stream into one result.

import type {
  LanguageModelV3Content,
  LanguageModelV3GenerateResult,
  LanguageModelV3StreamPart,
  SharedV3Warning,
} from "@ai-sdk/provider";

export async function collect(
  stream: ReadableStream<LanguageModelV3StreamPart>,
): Promise<LanguageModelV3GenerateResult> {
  const content: LanguageModelV3Content[] = [];
  let warnings: SharedV3Warning[] = [];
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
          providerMetadata: part.providerMetadata,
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
