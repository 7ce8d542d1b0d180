// Has the TypeScript compiler judge JSON by the types of the vendors' own SDKs.

import { fileURLToPath } from "node:url";

import ts from "typescript";

const FILE = fileURLToPath(new URL("judged.ts", import.meta.url));

// Google's SDK has no type for a whole body, and spells as enums what is text on the wire.
const TYPES = `
import type Anthropic from "@anthropic-ai/sdk";
import type * as Google from "@google/genai";
import type OpenAI from "openai";

type Wire<T> = T extends string ? \`\${T}\` : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;
interface Requests {
  chat: OpenAI.ChatCompletionCreateParamsStreaming;
  responses: OpenAI.Responses.ResponseCreateParamsStreaming;
  messages: Anthropic.MessageCreateParamsStreaming;
  gemini: Wire<{
    contents: Google.Content[];
    systemInstruction?: Google.Content;
    tools?: Google.Tool[];
    toolConfig?: Google.ToolConfig;
    generationConfig?: Google.GenerationConfig;
  }>;
}
interface Events {
  chat: OpenAI.ChatCompletionChunk;
  responses: OpenAI.Responses.ResponseStreamEvent;
  messages: Anthropic.RawMessageStreamEvent;
  gemini: Wire<Pick<Google.GenerateContentResponse, "candidates" | "usageMetadata" | "modelVersion" | "responseId">>;
}
`;

/** Takes `[type, value]` pairs, and returns for each the compiler's objections. An unknown field is one. */
export function objections(claims) {
  const text = claims.map(([type, value]) => `(${JSON.stringify(value)}) satisfies ${type};\n`).join("") + TYPES;
  const options = { strict: true, skipLibCheck: true, module: ts.ModuleKind.NodeNext, types: [] };
  const host = ts.createCompilerHost(options);
  host.readFile = (name) => (name === FILE ? text : ts.sys.readFile(name));
  const program = ts.createProgram([FILE], options, host);
  const source = program.getSourceFile(FILE);

  const found = claims.map(() => []);
  for (const { start, messageText } of ts.getPreEmitDiagnostics(program, source)) {
    const message = ts.flattenDiagnosticMessageText(messageText, "\n");
    const claim = found[source.getLineAndCharacterOfPosition(start).line];
    if (!claim) throw new Error(message);
    claim.push(message);
  }
  return found;
}
