// Comments on lines, which are kept in this browser until they are sent.

import type { Signal } from "@preact/signals";

import { stored } from "../state/stored";
import type { Line } from "./parse";

export interface Comment {
  path: string;
  line: number;
  isRemoved: boolean;
  /** The line as it was, so that a comment does not slide onto other code as the task works on. */
  code: string;
  text: string;
}

export type Comments = Signal<Comment[]>;

export const commentsOn = (session: string): Comments => stored<Comment[]>(`comments:${session}`, []);

export function blankComment(path: string, line: Line): Comment {
  return { path, line: line.new ?? line.old ?? 0, isRemoved: line.kind === "removed", code: line.text, text: "" };
}

export const keyOf = ({ path, line, isRemoved, code }: Comment): string =>
  JSON.stringify([path, line, isRemoved, code]);

export const placeOf = ({ path, line, isRemoved }: Comment): string =>
  `${path}:${line}${isRemoved ? " (a removed line)" : ""}`;

export function asMessage(comments: Comment[]): string {
  const inOrder = comments.toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line);
  const parts = inOrder.map((it) => `${placeOf(it)}\n> ${it.code.trim().slice(0, 300)}\n${it.text.trim()}`);
  return ["Please address these comments on your changes.", ...parts].join("\n\n");
}
