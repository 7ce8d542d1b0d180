// Finds the folder that a call is about, and whose settings choose the model.

import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import type { LanguageModelV3CallOptions as Call } from "@ai-sdk/provider";

import { isOpenCode, purposeOf, workingDirectory } from "./opencode.js";

/** After this a title takes the process's folder. */
const TITLE_WAIT_MS = 5000;

/** OpenCode makes a provider for each folder, but names the folder only in chat calls. */
export class Folder {
  #latest?: string;
  #announce?: () => void;
  readonly #named = new Promise<void>((resolve) => (this.#announce = resolve));

  async of(call: Call, chosen: string | undefined): Promise<string> {
    if (chosen) return path.resolve(chosen);
    const purpose = purposeOf(call);
    if (purpose === "chat") {
      this.#latest = workingDirectory(call);
      this.#announce?.();
    } else if (purpose === "title" && isOpenCode(call)) {
      // The first title is asked for just before the first chat call.
      await Promise.race([this.#named, sleep(TITLE_WAIT_MS, undefined, { ref: false })]);
    }
    return this.#latest ?? process.cwd();
  }
}
