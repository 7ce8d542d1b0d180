// What a user can set, for a provider or for one call.

/** Each limit covers one prompt and all the steps that follow from it. */
export interface Budget {
  /** Model calls. */
  maxSteps?: number;
  maxToolCalls?: number;
  maxSeconds?: number;
  /** For each model call. */
  maxModelSeconds?: number;
  maxTokens?: number;
  maxCostUsd?: number;
}

/** What must be true before the model's answer is accepted. */
export interface Contract {
  /** A command that Sprag runs itself. It must exit with 0. */
  verify?: string;
  /** Some file must end up different. */
  requireChange?: boolean;
  /** How often the model is sent back to meet the contract. */
  maxCorrections?: number;
  /** After the last correction, finish instead of failing. */
  advisory?: boolean;
}

/** Also accepted in a call's `providerOptions`, where it outranks the provider's. */
export interface SpragCallOptions extends Budget, Contract {
  /** `PROVIDER/MODEL`. By default, the one in Sprag's settings. */
  model?: string;
  /** The workspace. */
  cwd?: string;
  /** Any text that names the conversation. */
  sessionId?: string;
  /** Gives a call that has no tools Sprag's own. */
  localTools?: boolean;
}

export interface SpragOptions extends SpragCallOptions {
  /** The `sprag` program, or a program and its first arguments. No shell reads it. */
  command?: string | readonly [string, ...string[]];
  /** Laid over this process's environment. */
  env?: Record<string, string | undefined>;
  /** The key in `providerOptions` and `providerMetadata`. By default, `sprag`. */
  name?: string;
}
