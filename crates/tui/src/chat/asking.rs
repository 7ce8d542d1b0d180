//! The dialogs of a chat: when each opens, and what its reply does.

use sprag_config::Trust;
use sprag_core::{Ask, Call, Delivery, Intent, Question, QuestionId, RequestId, Session, Turn};
use sprag_engine::{Decision, Error, Unattributed};

use super::jobs::Done;
use super::{Chat, card};
use crate::dialog::{Dialog, Reply};
use crate::editor::Editor;
use crate::menu::Item;
use crate::row::Row;
use crate::theme::{DIM, NOTICE, PLAIN};

/// A longer question is printed, where all of it can be read.
const MAX_TITLE_CHARS: usize = 200;

pub(super) enum Purpose {
    Permit(RequestId),
    /// The request is denied, and the person may say why.
    Explain(RequestId),
    Answer {
        id: QuestionId,
        questions: Vec<Question>,
        answers: Vec<Vec<String>>,
    },
    Resume,
    /// The project's settings have changed, and the message in the editor waits.
    Trust(Trust),
    Undo,
    PickModel,
    PickEffort,
    PickSession,
    PickHistory,
}

impl Purpose {
    /// Another process may have answered, or ended the turn.
    fn stands(&self, session: &Session) -> bool {
        match self {
            Self::Permit(id) | Self::Explain(id) => session.asks().iter().any(|ask| ask.request.id == *id),
            Self::Answer { id, .. } => questions(session).any(|(other, _)| other == id),
            Self::Resume => cut_off(session).is_some(),
            _ => true,
        }
    }
}

impl Chat {
    /// Opens a dialog for whatever the session waits for. Nothing opens under the fingers of somebody who is typing.
    pub(super) fn offer(&mut self) {
        let is_typing = self.is_typing();
        let Some(open) = &mut self.open else { return };
        let session = &open.transcript.session;
        self.dialog.take_if(|(purpose, _)| !purpose.stands(session));
        if self.dialog.is_some()
            || is_typing
            || self.is_leaving
            || session.current_turn().is_none_or(Turn::is_cancelled)
        {
            return;
        }
        let is_new = |id: &str| !open.answered.contains(id);
        let asked =
            questions(session).find(|(id, _)| is_new(id.as_str())).map(|(id, asked)| (id.clone(), asked.to_vec()));
        if let Some(ask) = session.asks().into_iter().find(|ask| is_new(ask.request.id.as_str())) {
            open.transcript.show_request(&ask, &mut self.page);
            let dialog = permit(&ask, &self.directory);
            let dialog = if self.editor.is_empty() { dialog } else { dialog.beside_draft() };
            self.dialog = Some((Purpose::Permit(ask.request.id.clone()), dialog));
        } else if let Some((id, questions)) = asked {
            self.put_questions(id, questions, Vec::new());
        } else if let Some(turn) = cut_off(session).filter(|turn| is_new(turn.id().as_str())) {
            let why = turn.hold_reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            let items = vec![
                Item::new("Resume it", "nothing that has run is run again").valued("y"),
                Item::new("Not now", "/resume goes on later; a new message closes it").valued("n"),
            ];
            self.dialog =
                Some((Purpose::Resume, Dialog::choice(format!("This turn was cut off{why}. Resume it?"), items)));
        }
    }

    pub(super) fn ask_for_trust(&mut self) -> Result<(), Error> {
        let trust = Trust::review(self.directory.as_ref(), self.engine.env())?;
        self.page.note("These settings of the project are new or changed, and need your trust:", NOTICE);
        trust.waiting.iter().for_each(|part| self.page.note(part.clone(), PLAIN));
        // The refusal comes first, so that a second Enter trusts nothing.
        let items = vec![
            Item::new("Not now", "your message stays in the editor").valued("n"),
            Item::new("Trust them", "they act with your rights and your keys").valued("y"),
        ];
        self.dialog = Some((Purpose::Trust(trust), Dialog::choice("Trust them?", items)));
        Ok(())
    }

    pub(super) async fn settle(&mut self, purpose: Purpose, reply: Reply) -> Result<(), Error> {
        let Reply::Chosen(chosen) = reply else {
            match purpose {
                Purpose::Permit(id) => self.cancel_at(id.as_str()),
                Purpose::Answer { id, .. } => self.cancel_at(id.as_str()),
                Purpose::Resume => self.decline_resume(),
                _ => {}
            }
            return Ok(());
        };
        match (purpose, chosen.first().map(String::as_str)) {
            (Purpose::Permit(id), Some("y")) => self.decide(id, Decision::AllowOnce),
            (Purpose::Permit(id), Some("a")) => self.decide(id, Decision::AllowRule),
            (Purpose::Permit(id), _) => {
                let dialog = Dialog::question("Why not, or what instead?", Vec::new(), "Enter alone just denies");
                self.dialog = Some((Purpose::Explain(id), dialog));
            }
            (Purpose::Explain(id), reason) => self.decide(id, Decision::Deny { reason: reason.map(Into::into) }),
            (Purpose::Answer { id, questions, mut answers }, _) => {
                answers.push(chosen);
                self.put_questions(id, questions, answers);
            }
            (Purpose::Trust(trust), Some("y")) => {
                trust.grant()?;
                self.submit().await?;
            }
            (Purpose::Trust(_), _) => {}
            (Purpose::Resume, Some("y")) => self.resume(),
            (Purpose::Resume, _) => self.decline_resume(),
            (Purpose::Undo, choice) => self.undo(Unattributed::take_back_if(choice == Some("y"))),
            (Purpose::PickModel, Some(model)) => self.choose_model(model)?,
            (Purpose::PickEffort, Some(effort)) => self.choose_effort(effort)?,
            (Purpose::PickSession, Some(id)) => self.switch_to(id).await?,
            (Purpose::PickHistory, Some(text)) => {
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
        self.jobs.add(async move { session.resume(Delivery::Awaited).await.map(Done::Started) });
    }

    fn decline_resume(&mut self) {
        let Some(open) = &mut self.open else { return };
        open.answered.extend(open.transcript.session.open_turns().map(|turn| turn.id().to_string()));
        self.page.note("The turn was cut off. /resume goes on with it.", DIM);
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
        self.jobs.add(async move { session.answer(&id, decision).await.map(|()| adopted) });
    }

    /// Asks the next question, or sends the answers.
    fn put_questions(&mut self, id: QuestionId, questions: Vec<Question>, answers: Vec<Vec<String>>) {
        if let Some(next) = questions.get(answers.len()) {
            let place = if questions.len() > 1 {
                format!(" ({} of {})", answers.len() + 1, questions.len())
            } else {
                String::new()
            };
            let items = next.options.iter().map(|choice| Item::new(&choice.label, &choice.description)).collect();
            let mut title = next.question.trim();
            if title.contains('\n') || title.chars().count() > MAX_TITLE_CHARS {
                self.page.block([Row::new(title, PLAIN).led("? ", NOTICE)]);
                title = "Your answer";
            }
            let dialog = Dialog::question(format!("{title}{place}"), items, "Or answer in your own words");
            let dialog = dialog.with_ticks(next.multiple);
            self.dialog = Some((Purpose::Answer { id, questions, answers }, dialog));
        } else if let Some(open) = &mut self.open {
            open.answered.insert(id.to_string());
            let (session, adopted) = (open.handle.clone(), open.held_turn());
            self.jobs.add(async move { session.answer_question(&id, Some(answers)).await.map(|()| adopted) });
        }
    }
}

fn permit(ask: &Ask, directory: &str) -> Dialog {
    let rules: Vec<_> = ask.request.rules().map(|rule| format!("{} {}", rule.permission, rule.pattern)).collect();
    // Too many sentences begin with its key.
    let always = Item { needs_enter: true, ..Item::new("Always", format!("in this session: {}", rules.join(", "))) };
    let always = (!rules.is_empty()).then(|| always.valued("a"));
    let items =
        [Some(Item::new("Yes, once", "").valued("y")), always, Some(Item::new("No", "and say why").valued("n"))];
    Dialog::choice(format!("Allow {}?", card::gist(ask, directory)), items.into_iter().flatten().collect())
}

fn questions(session: &Session) -> impl Iterator<Item = (&QuestionId, &[Question])> {
    let intents = session.current_turn().into_iter().flat_map(Turn::open_calls).filter_map(Call::running);
    intents.filter_map(|intent| match intent {
        Intent::Question { id, questions, .. } => Some((id, &questions[..])),
        _ => None,
    })
}

/// The turn whose process has died, unless an answer is all that it needs.
fn cut_off(session: &Session) -> Option<&Turn> {
    session
        .current_turn()
        .filter(|turn| turn.held && !session.has_work() && !turn.is_asking() && !turn.waits_for_host())
}
