//! Turns a session into a prompt. Earlier items never change, which keeps caches warm and signed reasoning valid.

use std::borrow::Cow;

use crate::{Author, Call, CallResult, CallStatus, Item, Mode, Prompt, Session, Step, Turn};

// Notes travel with the message, because a change to the system prompt or tools would void the prefix.
const PLAN_NOTE: &str = "<note>Plan mode: you can read and search, but not edit files or run commands.</note>";
const BUILD_NOTE: &str = "<note>Plan mode is over: you can now edit files and run commands.</note>";
const MEDIA_NOTE: &str = "<note>This is the file that you read.</note>";

impl Session {
    pub fn prompt(&self) -> Prompt<'_> {
        let mut items = Vec::new();
        let mut previous_mode = Mode::Build;
        for turn in self.turns_in_effect() {
            items.push(user_item(turn, std::mem::replace(&mut previous_mode, turn.message.mode)));
            for step in &turn.steps {
                let reply = self.item_of(step).filter(|_| step.author == Author::Model);
                let is_whole = reply.is_some();
                items.extend(reply);
                // Most APIs take no image in a tool's result.
                let shown = step
                    .calls
                    .iter()
                    .filter(|_| is_whole)
                    .filter_map(Call::outcome)
                    .filter(|outcome| !outcome.media.is_empty());
                items.extend(shown.map(|outcome| Item::User { text: MEDIA_NOTE.into(), media: &outcome.media }));
                items.extend(step.correction.as_ref().map(|it| Item::User { text: (&it.text).into(), media: &[] }));
            }
        }
        let (system, tools) = self.context.as_ref().map_or(("", &[][..]), |context| (&context.system, &context.tools));
        Prompt { system, tools, items, force_tool: false, cache_key: self.id.as_str() }
    }

    /// `None` until the step has its reply and every result.
    fn item_of<'a>(&self, step: &'a Step) -> Option<Item<'a>> {
        let results = step.calls.iter().map(|call| {
            let outcome = call.outcome()?;
            Some(CallResult { call: &call.id, text: &outcome.text, is_error: outcome.status != CallStatus::Completed })
        });
        Some(Item::Reply {
            origin: &step.model,
            same_prefix: step.context_count == self.context_count,
            blocks: &step.reply.as_ref()?.blocks,
            results: results.collect::<Option<_>>()?,
        })
    }
}

fn user_item(turn: &Turn, previous_mode: Mode) -> Item<'_> {
    let message = &turn.message;
    let mode_note = match (previous_mode, message.mode) {
        (_, Mode::Plan) => Some(PLAN_NOTE),
        (Mode::Plan, Mode::Build) => Some(BUILD_NOTE),
        (Mode::Build, Mode::Build) => None,
    };
    let opening = turn.steps.first().filter(|step| step.author == Author::User).and_then(|step| step.calls.first());
    let opening = opening.and_then(|call| {
        Some(format!(
            "<note>The user ran {} with {}. Its result:</note>\n{}",
            call.tool,
            call.arguments,
            call.outcome()?.text
        ))
    });
    let mut text = Cow::Borrowed(&*message.text);
    for note in message.extras.notes.iter().chain(&opening).map(String::as_str).chain(mode_note) {
        let gap = if text.is_empty() { "" } else { "\n\n" };
        text.to_mut().extend([gap, note]);
    }
    Item::User { text, media: &message.extras.media }
}
