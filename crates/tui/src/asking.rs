//! The dialogs for what a session asks of a person: a permission, or the answers to questions.

use sprag_core::{Ask, Call, Question, QuestionId, Session, Turn};

use crate::card;
use crate::dialog::Dialog;
use crate::menu::Item;
use crate::row::Row;
use crate::theme::{NOTICE, PLAIN};

/// A longer question is shown above the dialog instead of being its title.
const MAX_TITLE_CHARS: usize = 200;

/// Its values are `y`, `a` and `n`.
pub(crate) fn permission_dialog(ask: &Ask, directory: &str) -> Dialog {
    let rules: Vec<_> = ask.request.rules().map(|rule| format!("{} {}", rule.permission, rule.pattern)).collect();
    // Many messages begin with "a", so that key alone must not choose this.
    let always = Item { needs_enter: true, ..Item::new("Always", format!("in this session: {}", rules.join(", "))) };
    let always = (!rules.is_empty()).then(|| always.with_value("a"));
    let items = [
        Some(Item::new("Yes, once", "").with_value("y")),
        always,
        Some(Item::new("No", "and say why").with_value("n")),
    ];
    Dialog::choice(format!("Allow {}?", card::short_title(ask, directory)), items.into_iter().flatten().collect())
}

pub(crate) fn denial_dialog() -> Dialog {
    Dialog::question("Why not, or what instead?", Vec::new(), "Enter alone just denies")
}

/// For the question at this place, if there is one. The row is the question itself, if it is too long for a title.
pub(crate) fn question_dialog(questions: &[Question], at: usize) -> Option<(Dialog, Option<Row>)> {
    let next = questions.get(at)?;
    let place = if questions.len() > 1 { format!(" ({} of {})", at + 1, questions.len()) } else { String::new() };
    let items = next.options.iter().map(|choice| Item::new(&choice.label, &choice.description)).collect();
    let text = next.question.trim();
    let is_long = text.contains('\n') || text.chars().count() > MAX_TITLE_CHARS;
    let title = format!("{}{place}", if is_long { "Your answer" } else { text });
    let dialog = Dialog::question(title, items, "Or answer in your own words").with_ticks(next.multiple);
    Some((dialog, is_long.then(|| Row::new(text, PLAIN).prefixed("? ", NOTICE))))
}

pub(crate) fn questions(session: &Session) -> impl Iterator<Item = (&QuestionId, &[Question])> {
    session.current_turn().into_iter().flat_map(Turn::open_calls).filter_map(Call::open_questions)
}
