//! Tells the editor what happens in a turn, or what has happened in a session.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{
    ContentChunk, MessageId, SessionUpdate, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};
use sprag_core::{
    Ask, Call, CallId, CallState, Channel, Ending, Message, Outcome, Session, SessionId, ToolDetail, Turn, Update,
};
use sprag_engine::Error;

use crate::call;
use crate::editor::EditorSession;

/// How much of the end of a running command's output is shown. Each update repeats all of it.
const OUTPUT_TAIL_BYTES: usize = 4096;

pub(crate) struct Transcript<'a> {
    editor: &'a EditorSession,
    /// Part of each text chunk's message id. Raising it makes the editor start a new message.
    message_number: u64,
    /// The calls that have been shown and have not finished, with the end of their output.
    open_calls: HashMap<CallId, String>,
    /// Subagents' calls that were shown in order to ask about them. Their results are in other logs.
    subagent_calls: Vec<(SessionId, CallId)>,
}

impl<'a> Transcript<'a> {
    pub(crate) fn new(editor: &'a EditorSession) -> Self {
        Self { editor, message_number: 0, open_calls: HashMap::new(), subagent_calls: Vec::new() }
    }

    /// Shows the turns that have not been undone, compacted ones too.
    pub(crate) async fn replay(mut self) -> Result<(), Error> {
        let history = |session: &Session| session.turns_in_effect().cloned().collect::<Vec<_>>();
        for turn in self.editor.session.inspect(history).await? {
            self.show_prompt(&turn.message);
            for update in turn.steps.iter().flat_map(|step| step.updates()) {
                self.show(&update).await;
            }
            match &turn.ending {
                Some(Ending::Failed(failure)) => self.note(&format!("The turn failed: {failure}")),
                None if turn.held => self.note("The turn was interrupted. `sprag session resume` continues it."),
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) async fn show(&mut self, update: &Update) {
        match update {
            Update::Text { step, channel, text } => {
                let id = MessageId::new(format!("{step}-{}-{}", self.message_number, *channel as u8));
                let chunk = ContentChunk::new(text.into()).message_id(id);
                self.editor.notify(match channel {
                    Channel::Reasoning => SessionUpdate::AgentThoughtChunk(chunk),
                    Channel::Text => SessionUpdate::AgentMessageChunk(chunk),
                });
            }
            Update::Call { call, .. } => self.show_call(call).await,
            Update::CallOutput { call, text } => {
                let Some(tail) = self.open_calls.get_mut(call) else { return };
                tail.push_str(text);
                tail.drain(..tail.ceil_char_boundary(tail.len().saturating_sub(OUTPUT_TAIL_BYTES)));
                let content = vec![call::code_block("", tail)];
                self.update(call, ToolCallUpdateFields::new().content(content));
            }
            // The editor can be asked only about a call that it has been shown.
            Update::RequestOpened(ask) if !self.open_calls.contains_key(&ask.request.call) => {
                let Ask { session, tool, arguments, request } = &**ask;
                self.propose(&request.call, tool, arguments);
                self.subagent_calls.push((session.clone(), request.call.clone()));
            }
            other => other.note().into_iter().for_each(|note| self.note(&note)),
        }
        if matches!(update, Update::RequestOpened(_) | Update::RequestClosed(_)) {
            self.finish_subagent_calls().await;
        }
    }

    async fn show_call(&mut self, call: &Call) {
        if !self.open_calls.contains_key(&call.id) {
            self.propose(&call.id, &call.tool, &call.arguments);
        }
        match &call.state {
            CallState::Started => self.update(&call.id, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress)),
            CallState::Finished(outcome) => {
                self.finish_subagent_calls().await;
                self.finish(&call.id, outcome).await;
            }
            _ => {}
        }
    }

    /// Shows a note from Sprag as a quoted message, separate from the model's text.
    pub(crate) fn note(&mut self, text: &str) {
        self.message_number += 1;
        let quoted = format!("\n\n> {}\n\n", text.trim().replace('\n', "\n> "));
        let chunk = ContentChunk::new(quoted.into()).message_id(MessageId::new(format!("note-{}", fastrand::u64(..))));
        self.editor.notify(SessionUpdate::AgentMessageChunk(chunk));
    }

    fn show_prompt(&self, Message { id, text, options, command, .. }: &Message) {
        let typed = command.as_ref().map(|command| format!("/{} {}", command.name, command.arguments));
        for block in [typed.as_ref().unwrap_or(text).into()].into_iter().chain(call::images(&options.media)) {
            let chunk = ContentChunk::new(block).message_id(MessageId::new(id.as_str()));
            self.editor.notify(SessionUpdate::UserMessageChunk(chunk));
        }
    }

    fn propose(&mut self, id: &CallId, tool: &str, arguments: &str) {
        self.open_calls.insert(id.clone(), String::new());
        self.editor.notify(SessionUpdate::ToolCall(call::proposed(&self.editor.session, id, tool, arguments)));
    }

    fn update(&self, id: &CallId, fields: ToolCallUpdateFields) {
        self.editor.notify(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_string(), fields)));
    }

    async fn finish(&mut self, id: &CallId, outcome: &Outcome) {
        self.open_calls.remove(id);
        self.update(id, call::finished(&self.editor.session, outcome).await);
        if let Some(todos) = outcome.todos() {
            self.editor.notify(SessionUpdate::Plan(call::plan(todos)));
        }
    }

    async fn finish_subagent_calls(&mut self) {
        for (session, id) in std::mem::take(&mut self.subagent_calls) {
            match self.outcome_in(&session, &id).await {
                Ok(Some(outcome)) => self.finish(&id, &Outcome { detail: ToolDetail::None, ..outcome }).await,
                Ok(None) => self.subagent_calls.push((session, id)),
                Err(_) => self.finish(&id, &Outcome::unknown()).await,
            }
        }
    }

    async fn outcome_in(&self, session: &SessionId, id: &CallId) -> Result<Option<Outcome>, Error> {
        let outcome = |session: &Session| {
            session.turns.iter().rev().flat_map(Turn::calls).find(|call| call.id == *id)?.outcome().cloned()
        };
        self.editor.engine.session(session).await?.inspect(outcome).await
    }
}
