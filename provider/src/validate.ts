// Checks options, which often come from a settings file and so have met no compiler.

import { SpragError } from "./error.js";
import type { SpragOptions } from "./options.js";

type Kind = [description: string, fits: (value: unknown) => boolean];

const isText = (value: unknown) => typeof value === "string";
const wholeFrom = (least: number): Kind => [
  `a whole number of at least ${least}`,
  (value) => Number.isSafeInteger(value) && Number(value) >= least,
];

const TEXT: Kind = ["text", isText];
const SWITCH: Kind = ["true or false", (value) => typeof value === "boolean"];
const AMOUNT: Kind = ["a number above 0", (value) => Number.isFinite(value) && Number(value) > 0];

const KINDS: Record<keyof SpragOptions, Kind> = {
  maxSteps: wholeFrom(1),
  maxToolCalls: wholeFrom(1),
  maxSeconds: AMOUNT,
  maxModelSeconds: AMOUNT,
  maxTokens: wholeFrom(1),
  maxCostUsd: AMOUNT,
  verify: TEXT,
  requireChange: SWITCH,
  maxCorrections: wholeFrom(0),
  advisory: SWITCH,
  model: TEXT,
  cwd: TEXT,
  sessionId: TEXT,
  localTools: SWITCH,
  command: [
    "a program, or an array of a program and its arguments",
    (value) => [value].flat().every(isText) && Boolean([value].flat()[0]),
  ],
  env: ["an object", (value) => typeof value === "object" && !Array.isArray(value)],
  name: TEXT,
};

/** Other keys are dropped, because hosts add their own. Null unsets an option, as JSON has no `undefined`. */
export function validated(options: Partial<Record<string, unknown>>): SpragOptions {
  const entries = Object.entries(KINDS).flatMap(([key, [description, fits]]) => {
    const value = options[key];
    if (value === undefined || value === null) return [];
    if (!fits(value)) throw new SpragError("invalid_request", `Sprag's option ${key} must be ${description}.`);
    return [[key, value] as const];
  });
  return Object.fromEntries(entries);
}
