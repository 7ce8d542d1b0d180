// The one error that the provider reports.

import type { JSONObject } from "@ai-sdk/provider";

export class SpragError extends Error {
  override readonly name = "SpragError";

  /** `code` is one of the bridge's, or `spawn_failed`, `bridge_died` or `protocol_error`. */
  constructor(
    readonly code: string,
    message: string,
    readonly retryable = false,
    readonly details?: JSONObject,
  ) {
    super(message);
  }
}
