//! Tells the editor what happens in a turn, or what has happened in a session.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{
    ContentChunk, MessageId, SessionUpdate, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};
use sprag_core::{
    Ask, Author, CallId, Channel, Ending, Event, Live, Message, Outcome, PartialReply, Session, SessionId, StepId,
    ToolDetail, Turn,
};
use sprag_engine::Error;

use crate::call;
use crate::thread::Thread;

/// How much of the end of a running command's output is shown. Each update repeats all of it.
const OUTPUT_TAIL_BYTES: usize = 4096;
const CHANNELS: [Channel; 2] = [Channel::Reasoning, Channel::Text];
const COMPACTED: &str = "Compacted the history.";

pub(crate) struct Report<'a> {
    thread: &'a Thread,
    /// The model's step whose reply is being written.
    step: Option<StepId>,
    /// What has been shown of that reply.
    shown: PartialReply,
    /// Rises whenever the editor is to begin a new message.
    page: u64,
    /// The calls that have been shown and have not finished, with the end of their output.
    open_calls: HashMap<CallId, String>,
    /// Subagents' calls that were shown in order to ask about them. Their results are in other logs.
    borrowed: Vec<(SessionId, CallId)>,
}

impl<'a> Report<'a> {
    pub(crate) fn new(thread: &'a Thread) -> Self {
        Self {
            thread,
            step: None,
            shown: PartialReply::default(),
            page: 0,
            open_calls: HashMap::new(),
            borrowed: Vec::new(),
        }
    }

    /// Shows the turns that have not been undone, compacted ones too.
    pub(crate) async fn replay(mut self) -> Result<(), Error> {
        let history = |session: &Session| session.turns_in_effect().cloned().collect::<Vec<_>>();
        for turn in self.thread.session.inspect(history).await? {
            self.show_prompt(&turn.message);
            for step in &turn.steps {
                if step.author == Author::Summary {
                    step.compaction.iter().for_each(|_| self.note(COMPACTED));
                    continue;
                }
                self.begin(Some(&step.id));
                CHANNELS.into_iter().for_each(|channel| self.say(&step.id, channel, 0, &step.written(channel)));
                for call in &step.calls {
                    self.propose(&call.id, &call.tool, &call.arguments);
                    if let Some(outcome) = call.outcome() {
                        self.finish(&call.id, outcome).await;
                    }
                }
            }
            match &turn.ending {
                Some(Ending::Failed(failure)) => self.note(&format!("The turn failed: {failure}")),
                None if turn.held => self.note("The turn was interrupted. `sprag session resume` continues it."),
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) fn live(&mut self, live: &Live) {
        match live {
            Live::TextDelta { step, channel, offset, text } => self.say(step, *channel, *offset, text),
            Live::CallOutput { call, text } => {
                let Some(tail) = self.open_calls.get_mut(call) else { return };
                tail.push_str(text);
                tail.drain(..tail.ceil_char_boundary(tail.len().saturating_sub(OUTPUT_TAIL_BYTES)));
                let content = vec![call::verbatim("", tail)];
                self.update(call, ToolCallUpdateFields::new().content(content));
            }
            Live::CallProgress { .. } => {}
        }
    }

    pub(crate) async fn event(&mut self, event: &Event) {
        match event {
            Event::StepStarted { step, author, .. } => {
                self.withdraw("");
                self.begin(Some(step).filter(|_| *author == Author::Model));
            }
            Event::TextStreamed { step, channel, offset, text } => self.say(step, *channel, *offset, text),
            Event::StepRetrying { failure, .. } => self.withdraw(&format!("Asking the model again: {failure}")),
            Event::ModelReplaced { model, failure } => self.withdraw(&format!("Going on with {model}: {failure}")),
            Event::TurnResumed { .. } => self.withdraw(""),
            Event::Compacted(_) => self.note(COMPACTED),
            Event::StepFinished { step, reply, .. } => {
                CHANNELS.into_iter().for_each(|channel| self.say(step, channel, 0, &reply.written(channel)));
                self.begin(None);
                for (ordinal, proposal) in reply.proposals().enumerate() {
                    self.propose(&CallId::of(step, ordinal), &proposal.tool, &proposal.arguments);
                }
            }
            Event::CallStarted { call, .. } => {
                self.update(call, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress));
            }
            Event::CallFinished { call, outcome } => {
                self.finish_borrowed().await;
                self.finish(call, outcome).await;
            }
            Event::AsksRelayed { .. } => self.finish_borrowed().await,
            _ => {}
        }
    }

    /// Whether the editor can be asked about this call now: a request may be found before its call has been shown.
    pub(crate) fn introduce(&mut self, Ask { session, tool, arguments, request }: &Ask) -> bool {
        if session != self.thread.session.id() && !self.open_calls.contains_key(&request.call) {
            self.propose(&request.call, tool, arguments);
            self.borrowed.push((session.clone(), request.call.clone()));
        }
        self.open_calls.contains_key(&request.call)
    }

    /// Sprag's own words, as a message apart from the model's.
    pub(crate) fn note(&mut self, text: &str) {
        self.page += 1;
        let quoted = format!("\n\n> {}\n\n", text.trim().replace('\n', "\n> "));
        let chunk = ContentChunk::new(quoted.into()).message_id(MessageId::new(format!("note-{}", fastrand::u64(..))));
        self.thread.tell(SessionUpdate::AgentMessageChunk(chunk));
    }

    /// The protocol cannot take text back, so the person is told that it no longer counts.
    fn withdraw(&mut self, why: &str) {
        if std::mem::take(&mut self.shown) != PartialReply::default() {
            self.note(&format!("The unfinished reply above is withdrawn. {why}"));
        } else if !why.is_empty() {
            self.note(why);
        }
    }

    fn begin(&mut self, step: Option<&StepId>) {
        (self.step, self.shown) = (step.cloned(), PartialReply::default());
    }

    fn say(&mut self, step: &StepId, channel: Channel, offset: usize, text: &str) {
        if self.step.as_ref() != Some(step) {
            return;
        }
        let new = self.shown.extend(channel, offset, text);
        if !new.is_empty() {
            let id = MessageId::new(format!("{step}-{}-{}", self.page, channel as u8));
            let chunk = ContentChunk::new(new.into()).message_id(id);
            self.thread.tell(match channel {
                Channel::Reasoning => SessionUpdate::AgentThoughtChunk(chunk),
                Channel::Text => SessionUpdate::AgentMessageChunk(chunk),
            });
        }
    }

    fn show_prompt(&self, Message { id, text, options, command, .. }: &Message) {
        let typed = command.as_ref().map(|command| format!("/{} {}", command.name, command.arguments));
        for block in [typed.as_ref().unwrap_or(text).into()].into_iter().chain(call::images(&options.media)) {
            let chunk = ContentChunk::new(block).message_id(MessageId::new(id.as_str()));
            self.thread.tell(SessionUpdate::UserMessageChunk(chunk));
        }
    }

    fn propose(&mut self, id: &CallId, tool: &str, arguments: &str) {
        self.open_calls.insert(id.clone(), String::new());
        self.thread.tell(SessionUpdate::ToolCall(call::proposed(&self.thread.session, id, tool, arguments)));
    }

    fn update(&self, id: &CallId, fields: ToolCallUpdateFields) {
        self.thread.tell(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_string(), fields)));
    }

    async fn finish(&mut self, id: &CallId, outcome: &Outcome) {
        self.open_calls.remove(id);
        self.update(id, call::finished(&self.thread.session, outcome).await);
        if let Some(todos) = outcome.todos() {
            self.thread.tell(SessionUpdate::Plan(call::plan(todos)));
        }
    }

    async fn finish_borrowed(&mut self) {
        for (session, id) in std::mem::take(&mut self.borrowed) {
            match self.outcome_in(&session, &id).await {
                Ok(Some(outcome)) => self.finish(&id, &Outcome { detail: ToolDetail::None, ..outcome }).await,
                Ok(None) => self.borrowed.push((session, id)),
                Err(_) => self.finish(&id, &Outcome::unknown()).await,
            }
        }
    }

    async fn outcome_in(&self, session: &SessionId, id: &CallId) -> Result<Option<Outcome>, Error> {
        let outcome = |session: &Session| {
            session.turns.iter().rev().flat_map(Turn::calls).find(|call| call.id == *id)?.outcome().cloned()
        };
        self.thread.engine.session(session).await?.inspect(outcome).await
    }
}
