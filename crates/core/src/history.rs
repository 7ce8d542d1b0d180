//! Turns a session into a prompt. Earlier items never change, which keeps caches warm and signed reasoning valid.

use std::borrow::Cow;

use crate::{CallResult, CallStatus, Item, Mode, Prompt, Session, Step};

// Notes travel with the message, because a change to the system prompt or tools would void the prefix.
const PLAN_NOTE: &str = "<note>Plan mode: you can read and search, but not edit files or run commands.</note>";
const BUILD_NOTE: &str = "<note>Plan mode is over: you can now edit files and run commands.</note>";

impl Session {
    pub fn prompt(&self) -> Prompt<'_> {
        let mut items = Vec::new();
        let mut previous_mode = Mode::Build;
        for turn in self.turns_in_effect() {
            let text = &turn.message.text;
            let text = match (previous_mode, turn.message.mode) {
                (_, Mode::Plan) => Cow::Owned(format!("{text}\n\n{PLAN_NOTE}")),
                (Mode::Plan, Mode::Build) => Cow::Owned(format!("{text}\n\n{BUILD_NOTE}")),
                (Mode::Build, Mode::Build) => Cow::Borrowed(&**text),
            };
            previous_mode = turn.message.mode;
            items.push(Item::User { text, media: &[] });
            items.extend(turn.steps.iter().filter_map(|step| self.item_of(step)));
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
