// Sprag as a model provider for OpenCode and the AI SDK.

import type { ProviderV3 } from "@ai-sdk/provider";

import { Caller } from "./caller.js";
import { collect } from "./collect.js";
import { SpragError } from "./error.js";
import type { SpragOptions } from "./options.js";

export { SpragError };
export type { Budget, Contract, SpragCallOptions, SpragOptions } from "./options.js";

/** A model's id is `PROVIDER/MODEL`, or else any name, such as `default`, for the one in the options or settings. */
export function createSprag(options: SpragOptions = {}): ProviderV3 {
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
        return { ...(await collect(stream)), request };
      },
    }),
    embeddingModel: refuse,
    imageModel: refuse,
  };
}
