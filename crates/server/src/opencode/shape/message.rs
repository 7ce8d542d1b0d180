//! Messages and their parts: a user message for each turn, and an assistant message for each step.

use std::fmt::Display;

use serde_json::{Value, json};
use sprag_core::{
    Author, Cause, Channel, ContentId, Ending, Mention, MessageId, Millis, Mode, SessionId, Standing, Step, StepId,
    Stop, Turn, Usage,
};

use super::session::{tokens, without_nulls};
use super::{Phase, View};

/// Where each kind of part stands in an assistant message. Clients order parts by id.
const STEP_START: usize = 0;
const FIRST_TEXT: usize = 1;
pub(super) const FIRST_CALL: usize = 3;
const STEP_FINISH: usize = 0xfff0;
const PATCH: usize = 0xfff1;

/// Our native clients choose any id, and OpenCode's clients demand the prefix.
pub(in crate::opencode) fn message_id(id: &MessageId) -> String {
    if id.as_str().starts_with("msg") { id.to_string() } else { format!("msg_{id}") }
}

fn part_id(message: impl Display, place: usize) -> String {
    format!("prt_{}{place:04x}", message.to_string().trim_start_matches("msg_"))
}

pub(super) fn part(session: &SessionId, message: impl Display, place: usize, fields: Value) -> Value {
    let mut part = without_nulls(fields);
    part["id"] = part_id(&message, place).into();
    part["sessionID"] = json!(session);
    part["messageID"] = message.to_string().into();
    part
}

pub(in crate::opencode) fn text_part_id(step: &StepId, channel: Channel) -> String {
    part_id(step, FIRST_TEXT + channel as usize)
}

pub(in crate::opencode) fn text_part(
    session: &SessionId,
    step: &StepId,
    channel: Channel,
    text: &str,
    (start, end): (Millis, Option<Millis>),
) -> Value {
    let time = without_nulls(json!({"start": start, "end": end}));
    part(session, step, FIRST_TEXT + channel as usize, json!({"type": channel, "text": text, "time": time}))
}

/// One of OpenCode's messages, before it is written out.
#[derive(Clone, Copy)]
pub(in crate::opencode) enum Entry<'a> {
    User(&'a Turn),
    Step(&'a Turn, usize),
    /// Carries the error of a turn that ended before its first step.
    StandIn(&'a Turn),
}

impl<'a> Entry<'a> {
    pub(in crate::opencode) fn id(self) -> String {
        match self {
            Self::User(turn) => message_id(turn.id()),
            Self::Step(turn, at) => turn.steps[at].id.to_string(),
            Self::StandIn(turn) => format!("{}0", message_id(turn.id())),
        }
    }

    pub(in crate::opencode) fn turn(self) -> &'a Turn {
        let (Self::User(turn) | Self::Step(turn, _) | Self::StandIn(turn)) = self;
        turn
    }
}

impl<'a> View<'a> {
    /// Oldest first. Undone turns stay until a new one starts; the session's `revert` says where they begin.
    pub(in crate::opencode) fn entries(&self) -> Vec<Entry<'a>> {
        let turns = self.session.turns.iter().filter(|turn| !matches!(turn.standing, Standing::Discarded { .. }));
        turns.flat_map(|turn| self.entries_of(turn)).collect()
    }

    pub(in crate::opencode) fn entries_of(&self, turn: &'a Turn) -> Vec<Entry<'a>> {
        let stand_in = (turn.steps.is_empty() && self.error(turn).is_some()).then_some(Entry::StandIn(turn));
        [Entry::User(turn)]
            .into_iter()
            .chain((0..turn.steps.len()).map(|at| Entry::Step(turn, at)))
            .chain(stand_in)
            .collect()
    }

    pub(in crate::opencode) fn find_entry(&self, id: &str) -> Option<Entry<'a>> {
        self.entries().into_iter().rfind(|entry| entry.id() == id)
    }

    pub(in crate::opencode) fn with_parts(&self, entry: Entry) -> Value {
        let (info, parts) = match entry {
            Entry::User(turn) => (self.user(turn), self.user_parts(turn)),
            Entry::StandIn(turn) => (self.stand_in(turn).unwrap_or_default(), Vec::new()),
            Entry::Step(turn, at) => {
                let (step, is_closed) = (&turn.steps[at], self.closed_at(turn, at).is_some());
                let mut parts = Vec::from_iter(self.step_start(turn, at));
                parts.extend(
                    [Channel::Reasoning, Channel::Text]
                        .into_iter()
                        .filter_map(|channel| self.written_part(step, channel)),
                );
                parts.extend((0..step.calls.len()).map(|ordinal| self.call_at(turn, at, ordinal).part(Phase::Now)));
                parts.extend(if is_closed { self.step_end(turn, at) } else { Vec::new() });
                (self.assistant(turn, at, is_closed), parts)
            }
        };
        json!({"info": info, "parts": parts})
    }

    pub(in crate::opencode) fn user(&self, turn: &Turn) -> Value {
        let (message, extras) = (&turn.message, &turn.message.extras);
        let model =
            json!({"providerID": message.model.provider, "modelID": message.model.name, "variant": extras.variant});
        let format = extras
            .format
            .as_ref()
            .map(|it| json!({"type": "json_schema", "schema": it.schema, "retryCount": it.repairs}));
        without_nulls(json!({
            "id": message_id(turn.id()), "sessionID": self.session.id, "role": "user", "time": {"created": turn.accepted_at},
            "agent": agent_of(turn), "model": without_nulls(model), "system": extras.system, "format": format,
        }))
    }

    pub(in crate::opencode) fn user_parts(&self, turn: &Turn) -> Vec<Value> {
        let (text, extras) = (&turn.message.text, &turn.message.extras);
        let mut parts = vec![json!({"type": "text", "text": text, "synthetic": text.is_empty().then_some(true)})];
        if extras.compacts {
            parts = vec![json!({"type": "compaction", "auto": false})];
        }
        parts.extend(extras.notes.iter().map(|note| json!({"type": "text", "text": note, "synthetic": true})));
        parts.extend(extras.mentions.iter().map(mention));
        parts.extend(extras.media.iter().map(|media| {
            let url = format!("data:{};base64,{}", media.mime, media.base64);
            json!({"type": "file", "mime": media.mime, "filename": media.name, "url": url})
        }));
        let id = message_id(turn.id());
        parts.into_iter().enumerate().map(|(place, fields)| part(&self.session.id, &id, place, fields)).collect()
    }

    /// A step is complete when the next begins or its turn ends, so that "completed" on the last means "at rest".
    fn closed_at(&self, turn: &Turn, at: usize) -> Option<Millis> {
        let held_at = (turn.held && !turn.is_asking()).then_some(self.session.updated_at);
        turn.steps.get(at + 1).map(|next| next.started_at).or(turn.finished_at).or(held_at)
    }

    pub(in crate::opencode) fn assistant(&self, turn: &Turn, at: usize, is_closed: bool) -> Value {
        let step = &turn.steps[at];
        let mut info = self.blank_assistant(turn, step.id.to_string(), step.started_at);
        (info["providerID"], info["modelID"]) = (json!(step.model.provider), json!(step.model.name));
        if step.author == Author::Summary {
            (info["summary"], info["agent"], info["mode"]) = (true.into(), "compaction".into(), "compaction".into());
        }
        if is_closed {
            info["time"]["completed"] = json!(self.closed_at(turn, at).unwrap_or(self.session.updated_at));
            if let Some(reply) = &step.reply {
                (info["tokens"], info["finish"]) = (step_tokens(reply.usage), finish_of(step).into());
                info["cost"] = step.cost_usd.unwrap_or(0.0).into();
            }
        }
        if is_closed && at + 1 == turn.steps.len() {
            info["error"] = self.error(turn).unwrap_or_default();
            info["structured"] = turn.structured.clone().unwrap_or_default();
        }
        without_nulls(info)
    }

    pub(in crate::opencode) fn stand_in(&self, turn: &Turn) -> Option<Value> {
        let mut info = self.blank_assistant(turn, Entry::StandIn(turn).id(), turn.accepted_at);
        info["time"]["completed"] = json!(turn.finished_at.unwrap_or(turn.accepted_at));
        info["error"] = self.error(turn)?;
        Some(info)
    }

    fn blank_assistant(&self, turn: &Turn, id: String, created: Millis) -> Value {
        let (model, agent) = (&turn.message.model, agent_of(turn));
        without_nulls(json!({
            "id": id, "sessionID": self.session.id, "role": "assistant", "parentID": message_id(turn.id()),
            "agent": agent, "mode": agent, "providerID": model.provider, "modelID": model.name,
            "variant": turn.message.extras.variant, "path": {"cwd": self.place.directory, "root": self.place.root()},
            "cost": 0, "tokens": tokens(Usage::default()), "time": {"created": created},
        }))
    }

    pub(in crate::opencode) fn error(&self, turn: &Turn) -> Option<Value> {
        let named = |name: &str, data: Value| Some(json!({"name": name, "data": without_nulls(data)}));
        let failure = match &turn.ending {
            Some(Ending::Failed(failure)) => failure,
            Some(Ending::Cancelled) => {
                return named("MessageAbortedError", json!({"message": "The turn was cancelled."}));
            }
            ending if *ending == Some(Ending::Superseded) || (turn.held && !turn.is_asking()) => {
                let crash = "The server stopped during this turn. A command may still be running, and nothing is run twice. Send a message to go on.";
                return named("UnknownError", json!({"message": turn.obstacle.as_deref().unwrap_or(crash)}));
            }
            _ => return None,
        };
        let message = &failure.message;
        match failure.cause {
            Cause::Provider | Cause::Auth | Cause::ForcedToolRefused => named(
                "APIError",
                json!({"message": message, "statusCode": failure.status, "isRetryable": failure.retryable}),
            ),
            Cause::ContextOverflow => named("ContextOverflowError", json!({"message": message})),
            Cause::Refusal => named("ContentFilterError", json!({"message": message})),
            Cause::Schema => {
                let retries = turn.message.extras.format.as_ref().map_or(0, |format| format.repairs);
                named("StructuredOutputError", json!({"message": message, "retries": retries}))
            }
            // A cut text has `finish: "length"` and no error.
            Cause::OutputLimit if turn.message.extras.format.is_none() && !turn.answer().is_empty() => None,
            Cause::OutputLimit => named("MessageOutputLengthError", json!({})),
            _ => named("UnknownError", json!({"message": message})),
        }
    }

    pub(in crate::opencode) fn step_start(&self, turn: &Turn, at: usize) -> Option<Value> {
        let step = &turn.steps[at];
        (step.author == Author::Model)
            .then(|| part(&self.session.id, &step.id, STEP_START, json!({"type": "step-start"})))
    }

    pub(in crate::opencode) fn written_part(&self, step: &Step, channel: Channel) -> Option<Value> {
        let text = step.written(channel);
        (!text.is_empty())
            .then(|| text_part(&self.session.id, &step.id, channel, &text, (step.started_at, step.replied_at)))
    }

    pub(in crate::opencode) fn step_end(&self, turn: &Turn, at: usize) -> Vec<Value> {
        let step = &turn.steps[at];
        let Some(reply) = step.reply.as_ref().filter(|_| step.author == Author::Model) else { return Vec::new() };
        let finish = json!({"type": "step-finish", "reason": finish_of(step), "tokens": step_tokens(reply.usage), "cost": step.cost_usd.unwrap_or(0.0)});
        let changes: Vec<_> =
            step.calls.iter().filter_map(|call| call.outcome()).flat_map(|outcome| &outcome.changes).collect();
        let patch = (!changes.is_empty()).then(|| {
            let files: Vec<_> = changes.iter().map(|change| self.absolute(&change.path)).collect();
            json!({"type": "patch", "hash": ContentId::of(json!(changes).to_string().as_bytes()), "files": files})
        });
        let parts = [(STEP_FINISH, Some(finish)), (PATCH, patch)].into_iter();
        parts.filter_map(|(place, fields)| Some(part(&self.session.id, &step.id, place, fields?))).collect()
    }
}

fn agent_of(turn: &Turn) -> &str {
    match (turn.message.extras.agent.as_deref(), turn.message.mode) {
        (None | Some("build"), Mode::Plan) => "plan",
        (agent, _) => agent.unwrap_or("build"),
    }
}

fn step_tokens(usage: Usage) -> Value {
    let mut tokens = tokens(usage);
    tokens["total"] = usage.total().into();
    tokens
}

fn finish_of(step: &Step) -> &'static str {
    match step.reply.as_ref().map(|reply| reply.stop) {
        _ if !step.calls.is_empty() => "tool-calls",
        Some(Stop::Length) => "length",
        Some(Stop::Refusal) => "content-filter",
        Some(Stop::Done) => "stop",
        _ => "unknown",
    }
}

fn mention(Mention { name, file, span }: &Mention) -> Value {
    let span = span.as_ref().map(|span| json!({"value": span.text, "start": span.start, "end": span.end}));
    let Some(file) = file else { return json!({"type": "agent", "name": name, "source": span}) };
    let source = span.map(|text| json!({"type": "file", "path": name, "text": text}));
    json!({"type": "file", "mime": file.mime, "filename": name, "url": file.url, "source": source})
}
