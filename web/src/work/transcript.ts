// Folds a session's updates into what the conversation shows. An update that comes twice changes nothing.

import { type Signal, signal } from "@preact/signals";

import type { Author, Call, TurnState, Update } from "../api/types";
import { sentence } from "../text/format";
import type { Tone } from "../ui/State";

export interface Turn {
  id: string;
  text: string;
  isAutomatic: boolean;
  state: Signal<TurnState>;
  /** A redo can bring back what is `undone`, but not what a later message has `replaced`. */
  standing: Signal<"in effect" | "undone" | "replaced">;
}

export type Entry = { turn: Turn | undefined } & (
  | { kind: "message"; turn: Turn }
  | { kind: "step"; author: Author; text: Signal<string>; reasoning: Signal<string> }
  | { kind: "call"; author: Author; call: Signal<Call>; session: string }
  | { kind: "notice"; tone: Tone; text: string }
);
export type EntryOf<Kind> = Extract<Entry, { kind: Kind }>;

const ENDINGS: Partial<Record<TurnState, string>> = { cancelled: "Cancelled", declined: "Stopped by a denial" };

export class Transcript {
  readonly #entries: Entry[] = [];
  readonly #turns: Turn[] = [];
  /** Rises whenever either list grows. */
  readonly version = signal(0);
  /** What the running turn does that has no entry. */
  readonly activity = signal("");
  /** Of the turn that ended last. */
  readonly failure = signal<string>();
  /** Where to resume. */
  lastId = "0";
  readonly #byKey = new Map<string, Entry>();
  readonly #turnsById = new Map<string, Turn>();

  /** A component that reads either list is drawn again when it grows. */
  get entries(): readonly Entry[] {
    return this.version.value > 0 ? this.#entries : [];
  }

  get turns(): readonly Turn[] {
    return this.version.value > 0 ? this.#turns : [];
  }

  apply(update: Update, id: string | undefined): void {
    this.#fold(update, this.#turnsById.get(update.message_id ?? ""));
    this.lastId = id ?? this.lastId;
  }

  #fold(update: Update, turn: Turn | undefined): void {
    const notice = (tone: Tone, text: string) =>
      this.#entry(`notice ${this.lastId} ${text}`, () => ({ kind: "notice", turn, tone, text }));
    const step = (id: string, author: Author = "model") =>
      this.#entry(id, () => ({ kind: "step", turn, author, text: signal(""), reasoning: signal("") }));
    if (update.type !== "message_accepted" && update.type !== "notice") this.activity.value = "";
    switch (update.type) {
      case "message_accepted":
        if (!turn) this.#accept(update.message_id ?? "", update.text, update.is_automatic);
        break;
      case "turn_started":
        this.#set(turn, "running");
        break;
      case "step_started":
      case "text_withdrawn": {
        const { text, reasoning } = step(update.step_id, "author" in update ? update.author : undefined);
        text.value = reasoning.value = "";
        break;
      }
      case "text":
        step(update.step_id)[update.channel].value += update.text;
        break;
      case "call_progress":
        this.activity.value = `Writing a call of ${update.tool}`;
        break;
      case "call": {
        const { author, call } = update;
        const make = (): EntryOf<"call"> => ({
          kind: "call",
          turn,
          author,
          call: signal(call),
          session: update.session_id,
        });
        this.#entry(call.id, make).call.value = call;
        break;
      }
      case "notice":
        notice(update.kind === "warning" || update.kind === "answer_rejected" ? "attention" : "muted", update.text);
        break;
      case "waiting":
        this.activity.value = `${sentence(update.failure.message)} Trying again at ${new Date(update.until).toLocaleTimeString()}`;
        break;
      case "turn_held":
        this.#set(turn, "held");
        notice("attention", update.reason ?? "The turn was cut off, and waits to be resumed");
        break;
      case "turn_finished": {
        this.#set(turn, update.state);
        this.failure.value = update.failure?.message;
        const ending = update.failure?.message ?? ENDINGS[update.state];
        if (ending) notice(update.failure ? "bad" : "muted", ending);
        break;
      }
      case "rewound":
        this.#rewind(update.undone_from);
        break;
      // Requests and live output are asked for, since only this server's own would come here.
      default:
    }
  }

  #entry<E extends Entry>(key: string, make: () => E): E {
    const known = this.#byKey.get(key) as E | undefined;
    if (known) return known;
    const entry = make();
    this.#byKey.set(key, entry);
    this.#entries.push(entry);
    this.version.value++;
    return entry;
  }

  #accept(id: string, text: string, isAutomatic: boolean): void {
    for (const { standing } of this.#turns) if (standing.value === "undone") standing.value = "replaced";
    const turn: Turn = { id, text, isAutomatic, state: signal("queued"), standing: signal("in effect") };
    this.#turnsById.set(id, turn);
    this.#turns.push(turn);
    this.version.value++;
  }

  /** A message gets its entry when it leaves the queue, so that it stands right above its replies. */
  #set(turn: Turn | undefined, state: TurnState): void {
    if (!turn) return;
    turn.state.value = state;
    this.#entry(`message ${turn.id}`, () => ({ kind: "message", turn }));
  }

  #rewind(undoneFrom: string | null | undefined): void {
    let isUndone = false;
    for (const { id, standing } of this.#turns) {
      isUndone ||= id === undoneFrom;
      if (standing.value !== "replaced") standing.value = isUndone ? "undone" : "in effect";
    }
  }
}
