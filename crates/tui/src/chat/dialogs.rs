//! The dialogs of a chat: when each opens, and what its reply does.

use sprag_config::Trust;
use sprag_core::{Delivery, Question, QuestionId, RequestId, Session, Turn};
use sprag_engine::{Decision, Error, Unattributed};

use super::Chat;
use super::operations::OperationResult;
use super::sending::IfBusy;
use crate::asking::{denial_dialog, permission_dialog, question_dialog, questions};
use crate::dialog::{Dialog, DialogResult};
use crate::editor::Editor;
use crate::menu::Item;
use crate::theme::{DIM, NOTICE, PLAIN};

pub(super) enum DialogKind {
    Permission(RequestId),
    /// The request is denied, and the person may say why.
    DenialReason(RequestId),
    Answer {
        id: QuestionId,
        questions: Vec<Question>,
        answers: Vec<Vec<String>>,
    },
    Resume,
    /// The project's settings have changed, and the message in the editor waits.
    Trust(Trust, IfBusy),
    Undo,
    PickJob,
    PickModel,
    PickEffort,
    PickSession,
    PickHistory,
}

impl DialogKind {
    /// False once another process has answered, or has ended the turn.
    fn is_still_needed(&self, session: &Session) -> bool {
        match self {
            Self::Permission(id) | Self::DenialReason(id) => session.asks().iter().any(|ask| ask.request.id == *id),
            Self::Answer { id, .. } => questions(session).any(|(other, _)| other == id),
            Self::Resume => interrupted_turn(session).is_some(),
            _ => true,
        }
    }
}

impl Chat {
    /// Opens a dialog for whatever the session waits for, but not while the user types: a stray key would answer it.
    pub(super) fn open_pending_dialog(&mut self) {
        let is_typing = self.is_typing();
        let Some(open) = &mut self.open else { return };
        let session = &open.transcript.session;
        self.dialog.take_if(|(kind, _)| !kind.is_still_needed(session));
        if self.dialog.is_some()
            || is_typing
            || self.is_leaving
            || session.is_preempted()
            || session.current_turn().is_none_or(Turn::is_cancelled)
        {
            return;
        }
        let is_new = |id: &str| !open.answered.contains(id);
        let asked =
            questions(session).find(|(id, _)| is_new(id.as_str())).map(|(id, asked)| (id.clone(), asked.to_vec()));
        if let Some(ask) = session.asks().into_iter().find(|ask| is_new(ask.request.id.as_str())) {
            open.transcript.show_request(&ask, &mut self.scrollback);
            let dialog = permission_dialog(&ask, self.workspace()).with_escape(self.escape());
            let dialog = if self.editor.is_empty() { dialog } else { dialog.unfocused() };
            self.dialog = Some((DialogKind::Permission(ask.request.id.clone()), dialog));
        } else if let Some((id, questions)) = asked {
            self.ask_questions(id, questions, Vec::new());
        } else if let Some(turn) = interrupted_turn(session).filter(|turn| is_new(turn.id().as_str())) {
            let why = turn.hold_reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            let items = vec![
                Item::new("Resume it", "nothing that has run is run again").with_value("y"),
                Item::new("Not now", "/resume goes on later; a new message closes it").with_value("n"),
            ];
            self.dialog =
                Some((DialogKind::Resume, Dialog::choice(format!("This turn was cut off{why}. Resume it?"), items)));
        }
    }

    pub(super) fn ask_for_trust(&mut self, if_busy: IfBusy) -> Result<(), Error> {
        let trust = Trust::review(self.directory.as_ref(), self.engine.env())?;
        self.scrollback.note("These settings of the project are new or changed, and need your trust:", NOTICE);
        trust.waiting.iter().for_each(|part| self.scrollback.note(part.clone(), PLAIN));
        // The refusal comes first, so that a second Enter trusts nothing.
        let items = vec![
            Item::new("Not now", "your message stays in the editor").with_value("n"),
            Item::new("Trust them", "they act with your rights and your keys").with_value("y"),
        ];
        self.dialog = Some((DialogKind::Trust(trust, if_busy), Dialog::choice("Trust them?", items)));
        Ok(())
    }

    pub(super) async fn apply_dialog_result(&mut self, kind: DialogKind, reply: DialogResult) -> Result<(), Error> {
        let DialogResult::Chosen(chosen) = reply else {
            match kind {
                DialogKind::Permission(_) | DialogKind::Answer { .. } if self.task.is_some() => self.leave_task(),
                DialogKind::Permission(id) => self.cancel_at(id.as_str()),
                DialogKind::Answer { id, .. } => self.cancel_at(id.as_str()),
                DialogKind::Resume => self.decline_resume(),
                _ => {}
            }
            return Ok(());
        };
        match (kind, chosen.first().map(String::as_str)) {
            (DialogKind::Permission(id), Some("y")) => self.decide(id, Decision::AllowOnce),
            (DialogKind::Permission(id), Some("a")) => self.decide(id, Decision::AllowRule),
            (DialogKind::Permission(id), _) => {
                self.dialog = Some((DialogKind::DenialReason(id), denial_dialog()));
            }
            (DialogKind::DenialReason(id), reason) => {
                self.decide(id, Decision::Deny { reason: reason.map(Into::into) })
            }
            (DialogKind::Answer { id, questions, mut answers }, _) => {
                answers.push(chosen);
                self.ask_questions(id, questions, answers);
            }
            (DialogKind::Trust(trust, if_busy), Some("y")) => {
                trust.grant()?;
                self.submit(if_busy).await?;
            }
            (DialogKind::Trust(..), _) => {}
            (DialogKind::Resume, Some("y")) => self.resume(),
            (DialogKind::Resume, _) => self.decline_resume(),
            (DialogKind::Undo, choice) => self.undo(Unattributed::take_back_if(choice == Some("y"))),
            (DialogKind::PickJob, Some(job)) => self.stop_job(job),
            (DialogKind::PickModel, Some(model)) => self.choose_model(model)?,
            (DialogKind::PickEffort, Some(effort)) => self.choose_effort(effort)?,
            (DialogKind::PickSession, Some(id)) => self.switch_to(id).await?,
            (DialogKind::PickHistory, Some(text)) => {
                self.remember(&self.editor.text());
                self.replace_text(Editor::with(text));
            }
            (_, None) => {}
        }
        Ok(())
    }

    pub(super) fn resume(&mut self) {
        let Some(open) = &mut self.open else { return };
        open.answered.extend(open.transcript.session.open_turns().map(|turn| turn.id().to_string()));
        let session = open.handle.clone();
        self.operations.add(async move { session.resume(Delivery::Awaited).await.map(OperationResult::Started) });
    }

    fn decline_resume(&mut self) {
        let Some(open) = &mut self.open else { return };
        open.answered.extend(open.transcript.session.open_turns().map(|turn| turn.id().to_string()));
        self.scrollback.note("The turn was cut off. /resume goes on with it.", DIM);
    }

    /// What Esc does to a request or a question.
    fn escape(&self) -> &'static str {
        if self.task.is_some() { "leaves it waiting" } else { "cancels" }
    }

    fn cancel_at(&mut self, asked: &str) {
        if let Some(open) = &mut self.open {
            open.answered.insert(asked.into());
        }
        self.cancel();
    }

    fn decide(&mut self, id: RequestId, decision: Decision) {
        let Some(open) = &mut self.open else { return };
        open.answered.insert(id.to_string());
        let (session, adopted) = (open.handle.clone(), open.held_turn());
        self.operations.add(async move { session.answer(&id, decision).await.map(|()| adopted) });
    }

    /// Asks the next question, or sends the answers.
    fn ask_questions(&mut self, id: QuestionId, questions: Vec<Question>, answers: Vec<Vec<String>>) {
        if let Some((dialog, long_question)) = question_dialog(&questions, answers.len()) {
            long_question.into_iter().for_each(|row| self.scrollback.block([row]));
            let dialog = dialog.with_escape(self.escape());
            self.dialog = Some((DialogKind::Answer { id, questions, answers }, dialog));
        } else if let Some(open) = &mut self.open {
            open.answered.insert(id.to_string());
            let (session, adopted) = (open.handle.clone(), open.held_turn());
            self.operations.add(async move { session.answer_question(&id, Some(answers)).await.map(|()| adopted) });
        }
    }
}

/// The turn whose process has died, unless an answer is all that it needs.
fn interrupted_turn(session: &Session) -> Option<&Turn> {
    session
        .current_turn()
        .filter(|turn| turn.held && !session.has_work() && !turn.is_asking() && !turn.waits_for_host())
}
