//! Messages and their parts: a user message for each turn, and an assistant message for each step.

use serde_json::{Value, json};
use sprag_core::{
    Author, Cause, Channel, ContentId, Ending, Mention, MessageKind, Millis, Step, Stop, Turn, UndoState, Usage,
};

use super::agent::agent_name;
use super::fields::{message_id, tokens, without_nulls};
use super::part::{PATCH, STEP_FINISH, STEP_START, part, text_part};
use super::tool::Phase;
use super::view::View;

/// One of OpenCode's messages, before it is written out.
#[derive(Clone, Copy)]
pub(crate) enum MessageRef<'a> {
    User(&'a Turn),
    Step(&'a Turn, usize),
    /// Carries the error of a turn that ended before its first step.
    Placeholder(&'a Turn),
}

impl<'a> MessageRef<'a> {
    pub(crate) fn id(self) -> String {
        match self {
            Self::User(turn) => message_id(turn.id()),
            Self::Step(turn, at) => turn.steps[at].id.to_string(),
            Self::Placeholder(turn) => format!("{}0", message_id(turn.id())),
        }
    }

    pub(crate) fn turn(self) -> &'a Turn {
        let (Self::User(turn) | Self::Step(turn, _) | Self::Placeholder(turn)) = self;
        turn
    }
}

impl<'a> View<'a> {
    /// Oldest first. Undone turns stay until a new one starts; the session's `revert` says where they begin.
    pub(crate) fn messages(&self) -> Vec<MessageRef<'a>> {
        let turns = self.session.turns.iter().filter(|turn| !matches!(turn.undo_state, UndoState::Discarded { .. }));
        turns.flat_map(|turn| self.messages_of(turn)).collect()
    }

    pub(crate) fn messages_of(&self, turn: &'a Turn) -> Vec<MessageRef<'a>> {
        let placeholder =
            (turn.steps.is_empty() && self.error(turn).is_some()).then_some(MessageRef::Placeholder(turn));
        [MessageRef::User(turn)]
            .into_iter()
            .chain((0..turn.steps.len()).map(|at| MessageRef::Step(turn, at)))
            .chain(placeholder)
            .collect()
    }

    pub(crate) fn find_message(&self, id: &str) -> Option<MessageRef<'a>> {
        self.messages().into_iter().rfind(|entry| entry.id() == id)
    }

    pub(crate) fn with_parts(&self, entry: MessageRef) -> Value {
        let (info, parts) = match entry {
            MessageRef::User(turn) => (self.user(turn), self.user_parts(turn)),
            MessageRef::Placeholder(turn) => (self.placeholder(turn).unwrap_or_default(), Vec::new()),
            MessageRef::Step(turn, at) => {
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

    pub(crate) fn user(&self, turn: &Turn) -> Value {
        let (message, options) = (&turn.message, &turn.message.options);
        let model =
            json!({"providerID": message.model.provider, "modelID": message.model.name, "variant": options.variant});
        let format = options
            .format
            .as_ref()
            .map(|it| json!({"type": "json_schema", "schema": it.schema, "retryCount": it.repairs}));
        without_nulls(json!({
            "id": message_id(turn.id()), "sessionID": self.session.id, "role": "user", "time": {"created": turn.accepted_at},
            "agent": agent_of(turn), "model": without_nulls(model), "system": options.system, "format": format,
        }))
    }

    pub(crate) fn user_parts(&self, turn: &Turn) -> Vec<Value> {
        let (text, options) = (&turn.message.text, &turn.message.options);
        let mut parts = vec![json!({"type": "text", "text": text, "synthetic": text.is_empty().then_some(true)})];
        if turn.message.kind == MessageKind::Compaction {
            parts = vec![json!({"type": "compaction", "auto": false})];
        }
        parts.extend(options.notes.iter().map(|note| json!({"type": "text", "text": note, "synthetic": true})));
        parts.extend(options.mentions.iter().map(mention));
        parts.extend(options.media.iter().map(|media| {
            let url = format!("data:{};base64,{}", media.mime, media.base64);
            json!({"type": "file", "mime": media.mime, "filename": media.name, "url": url})
        }));
        let id = message_id(turn.id());
        parts.into_iter().enumerate().map(|(index, fields)| part(&self.session.id, &id, index, fields)).collect()
    }

    /// A step is complete when the next begins or its turn ends, so that "completed" on the last means "idle".
    fn closed_at(&self, turn: &Turn, at: usize) -> Option<Millis> {
        let held_at = (turn.held && !turn.is_asking()).then_some(self.session.updated_at);
        turn.steps.get(at + 1).map(|next| next.started_at).or(turn.finished_at).or(held_at)
    }

    pub(crate) fn assistant(&self, turn: &Turn, at: usize, is_closed: bool) -> Value {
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
            // An answer of `null` stays, unlike every other null.
            let ending = [("error", self.error(turn)), ("structured", turn.structured.clone())];
            ending
                .into_iter()
                .filter_map(|(field, value)| Some((field, value?)))
                .for_each(|(field, value)| info[field] = value);
        }
        info
    }

    pub(crate) fn placeholder(&self, turn: &Turn) -> Option<Value> {
        let mut info = self.blank_assistant(turn, MessageRef::Placeholder(turn).id(), turn.accepted_at);
        info["time"]["completed"] = json!(turn.finished_at.unwrap_or(turn.accepted_at));
        info["error"] = self.error(turn)?;
        Some(info)
    }

    fn blank_assistant(&self, turn: &Turn, id: String, created: Millis) -> Value {
        let (model, agent) = (&turn.message.model, agent_of(turn));
        without_nulls(json!({
            "id": id, "sessionID": self.session.id, "role": "assistant", "parentID": message_id(turn.id()),
            "agent": agent, "mode": agent, "providerID": model.provider, "modelID": model.name,
            "variant": turn.message.options.variant, "path": {"cwd": self.folder.directory, "root": self.folder.root()},
            "cost": 0, "tokens": tokens(Usage::default()), "time": {"created": created},
        }))
    }

    pub(crate) fn error(&self, turn: &Turn) -> Option<Value> {
        let named = |name: &str, data: Value| Some(json!({"name": name, "data": without_nulls(data)}));
        let failure = match &turn.ending {
            Some(Ending::Failed(failure)) => failure,
            Some(Ending::Cancelled) => {
                return named("MessageAbortedError", json!({"message": "The turn was cancelled."}));
            }
            ending if *ending == Some(Ending::Superseded) || (turn.held && !turn.is_asking()) => {
                let crash = "The server stopped during this turn. A command may still be running, and nothing is run twice. Send a message to go on.";
                return named("UnknownError", json!({"message": turn.hold_reason.as_deref().unwrap_or(crash)}));
            }
            _ => return None,
        };
        let message = &failure.message;
        match failure.cause {
            Cause::Provider | Cause::Auth | Cause::ForcedToolRefused => {
                let headers = failure.retry_after_ms.map(|wait| json!({"retry-after-ms": wait.to_string()}));
                let (status, retryable) = (failure.status, failure.retryable);
                let data = json!({"message": message, "statusCode": status, "isRetryable": retryable, "responseHeaders": headers});
                named("APIError", data)
            }
            Cause::ContextOverflow => named("ContextOverflowError", json!({"message": message})),
            Cause::Refusal => named("ContentFilterError", json!({"message": message})),
            Cause::Schema => {
                let retries = turn.message.options.format.as_ref().map_or(0, |format| format.repairs);
                named("StructuredOutputError", json!({"message": message, "retries": retries}))
            }
            // A cut text has `finish: "length"` and no error.
            Cause::OutputLimit if turn.message.options.format.is_none() && !turn.answer().is_empty() => None,
            Cause::OutputLimit => named("MessageOutputLengthError", json!({})),
            _ => named("UnknownError", json!({"message": message})),
        }
    }

    pub(crate) fn step_start(&self, turn: &Turn, at: usize) -> Option<Value> {
        let step = &turn.steps[at];
        (step.author == Author::Model)
            .then(|| part(&self.session.id, &step.id, STEP_START, json!({"type": "step-start"})))
    }

    pub(crate) fn written_part(&self, step: &Step, channel: Channel) -> Option<Value> {
        let text = step.written(channel);
        (!text.is_empty())
            .then(|| text_part(&self.session.id, &step.id, channel, &text, (step.started_at, step.replied_at)))
    }

    pub(crate) fn step_end(&self, turn: &Turn, at: usize) -> Vec<Value> {
        let step = &turn.steps[at];
        let Some(reply) = step.reply.as_ref().filter(|_| step.author == Author::Model) else { return Vec::new() };
        let finish = json!({"type": "step-finish", "reason": finish_of(step), "tokens": step_tokens(reply.usage), "cost": step.cost_usd.unwrap_or(0.0)});
        let changes: Vec<_> =
            step.calls.iter().filter_map(|call| call.outcome()).flat_map(|outcome| &outcome.files.changes).collect();
        let patch = (!changes.is_empty()).then(|| {
            let files: Vec<_> = changes.iter().map(|change| self.absolute(&change.path)).collect();
            json!({"type": "patch", "hash": ContentId::of(json!(changes).to_string().as_bytes()), "files": files})
        });
        let parts = [(STEP_FINISH, Some(finish)), (PATCH, patch)].into_iter();
        parts.filter_map(|(index, fields)| Some(part(&self.session.id, &step.id, index, fields?))).collect()
    }
}

fn agent_of(turn: &Turn) -> &str {
    agent_name(turn.message.options.agent.as_deref(), turn.message.mode)
}

fn step_tokens(usage: Usage) -> Value {
    let mut tokens = tokens(usage);
    tokens["total"] = usage.total().into();
    tokens
}

fn finish_of(step: &Step) -> &'static str {
    match step.reply.as_ref().map(|reply| reply.stop) {
        Some(Stop::Refusal) => "content-filter",
        _ if !step.calls.is_empty() => "tool-calls",
        Some(Stop::Length) => "length",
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
