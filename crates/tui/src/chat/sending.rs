//! Turns what was typed into a message, and takes messages back.

use std::path::Path;

use sprag_core::{Invocation, MessageId, MessageKind, Mode, Span};
use sprag_engine::{Attachment, Error, NewMessage};

use super::operations::OperationResult;
use super::transcript::typed;
use super::{Chat, commands, completion};
use crate::editor::{Editor, as_text};

/// What a message does if a turn is running. A command always queues.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfBusy {
    Steer,
    Queue,
}

impl IfBusy {
    pub(super) fn apply(self, message: NewMessage) -> NewMessage {
        if self == Self::Steer { message.steering() } else { message }
    }
}

impl Chat {
    /// On an error the text stays in the editor.
    pub(super) async fn submit(&mut self, if_busy: IfBusy) -> Result<(), Error> {
        let text = self.editor.text();
        if text.trim().is_empty() {
            return Ok(());
        }
        // Other errors in the settings are ignored here: sending reports them, and `/exit` must still work.
        let is_untrusted = matches!(self.reload(), Err(Error::Untrusted(_)));
        let is_built_in = commands::invocation(&text).is_some_and(|it| self.library.command(&it.name).is_none());
        if is_untrusted && !is_built_in {
            return self.ask_for_trust(if_busy);
        }
        match (text.strip_prefix('!'), commands::invocation(&text)) {
            (Some(command), _) if command.trim().is_empty() => return Ok(()),
            (Some(command), _) => self.send(&text, self.plain(&text).running(command.trim()), None).await?,
            (_, Some(it)) if self.is_users_command(&it.name) => self.send(&text, self.message(&text), Some(it)).await?,
            // A name with a slash in it is a path.
            (_, Some(it)) if !it.name.contains('/') => self.run_command(&it, if_busy).await?,
            _ => self.send(&text, if_busy.apply(self.message(text.trim())), None).await?,
        }
        self.remember(&text);
        self.editor = Editor::default();
        Ok(())
    }

    pub(super) fn remember(&mut self, text: &str) {
        self.history.add(text, self.open.as_ref().map(|open| open.handle.id()));
    }

    /// A message with the mentioned files attached. Mentions inside a collapsed paste are ignored.
    pub(super) fn message(&self, text: &str) -> NewMessage {
        let mut message = self.plain(text);
        for spellings in completion::mentions(&self.editor.mentioning()) {
            let found = |name: &str| {
                let file =
                    Attachment::of_file(&Path::new(self.workspace()).join(name)).ok().filter(|_| !name.is_empty())?;
                let start =
                    text[..text.find(&format!("@{name}")).or(text.find(&format!("@\"{name}")))?].chars().count() as u64;
                let span = Span { text: format!("@{name}"), start, end: start + 1 + name.chars().count() as u64 };
                Some(Attachment { name: Some(name.into()), span: Some(span), ..file })
            };
            let is_new = |file: &Attachment| message.attachments.iter().all(|other| other.url != file.url);
            message.attachments.extend(spellings.into_iter().find_map(found).filter(is_new));
        }
        message
    }

    fn plain(&self, text: &str) -> NewMessage {
        let mut message = NewMessage::awaited(text);
        // An agent that only plans overrides this.
        (message.mode, message.model) = (Some(Mode::Build), self.choices.model.clone());
        (message.options.agent, message.options.variant) =
            (Some(self.agent().name.clone()), self.choices.effort.clone());
        message
    }

    pub(super) async fn send(
        &mut self,
        typed: &str,
        message: NewMessage,
        command: Option<Invocation>,
    ) -> Result<(), Error> {
        if self.task.is_some() {
            self.send_to_task(typed, message, command);
            return Ok(());
        }
        let (session, typed) = (self.ensure_session().await?, typed.to_owned());
        self.operations.add(async move {
            let sent = match command {
                Some(command) => session.send_command(command, message).await,
                None => session.send(message).await,
            };
            Ok(sent.map_or_else(
                |error| OperationResult::SendFailed(typed, error),
                |id| OperationResult::Started(vec![id]),
            ))
        });
        Ok(())
    }

    pub(super) fn cancel(&mut self) {
        if let Some(session) = self.open.as_ref().map(|open| open.handle.clone()) {
            self.operations.add(async move { session.cancel().await.map(|()| OperationResult::Rows(Vec::new())) });
        }
    }

    /// A message of ours that was cancelled in the queue goes back to the editor.
    pub(super) fn restore_if_unstarted(&mut self, id: &MessageId) {
        let turn = self.session().and_then(|session| session.turn(id));
        if let Some(turn) = turn.filter(|turn| !turn.is_started() && self.own_turns.contains(id)) {
            let (text, sent) = (typed(turn), &turn.message);
            let is_command = sent.command.is_some() || sent.user_call.is_some() || sent.kind == MessageKind::Compaction;
            self.return_to_editor(&if is_command { text } else { as_text(text) });
        }
    }

    /// Puts text in the editor, beneath whatever is there.
    pub(super) fn return_to_editor(&mut self, text: &str) {
        let current = self.editor.text();
        self.replace_text(Editor::with(&if current.is_empty() { text.into() } else { format!("{current}\n{text}") }));
    }
}
