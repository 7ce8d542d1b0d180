//! Turns a session into a prompt. Between compactions earlier items never change, which keeps caches warm and signed
//! reasoning valid.

use std::borrow::Cow;

use crate::{Author, Call, CallResult, CallStatus, Item, MessageKind, Mode, Outcome, Prompt, Session, Step, Turn};

// Notes travel with the message, because a change to the system prompt or tools would invalidate the provider's cache.
const PLAN_NOTE: &str = "<note>Plan mode: you can read and search, but not edit files or run commands.</note>";
const BUILD_NOTE: &str = "<note>Plan mode is over: you can now edit files and run commands.</note>";
const MEDIA_NOTE: &str = "<note>This is the file that you read.</note>";

/// The smallest part of a history that a compaction keeps or drops.
#[derive(Clone, Copy)]
pub(crate) enum Segment<'a> {
    /// With the mode before it.
    Message(&'a Turn, Mode),
    Step(&'a Step),
}

impl Session {
    pub fn prompt(&self) -> Prompt<'_> {
        let (summary, segments) = self.segments();
        let note = summary.and_then(|step| step.compaction.as_ref());
        let mut items = Vec::from_iter(note.map(|it| Item::User { text: (&it.note).into(), media: &[] }));
        segments.into_iter().for_each(|segment| self.add_items(segment, &mut items));
        let (system, tools) = self.context.as_ref().map_or(("", &[][..]), |context| (&context.system, &context.tools));
        Prompt { system, tools, items, force_tool: false, cache_key: self.id.as_str() }
    }

    /// The outcomes that the model still sees, because no compaction has dropped them.
    pub fn outcomes_in_view(&self) -> impl Iterator<Item = &Outcome> {
        let calls = self.segments().1.into_iter().flat_map(|segment| match segment {
            Segment::Step(step) => &step.calls[..],
            Segment::Message(..) => &[],
        });
        calls.filter_map(Call::outcome)
    }

    /// The step of the latest compaction, and all that the model sees after its note.
    pub(crate) fn segments(&self) -> (Option<&Step>, Vec<Segment<'_>>) {
        let (mut summary, mut segments, mut mode) = (None, Vec::new(), Mode::Build);
        for turn in self.turns_in_effect() {
            if turn.message.kind != MessageKind::Compaction {
                segments.push(Segment::Message(turn, std::mem::replace(&mut mode, turn.message.mode)));
            }
            for step in turn.steps.iter().filter(|step| step.reply.is_some()) {
                match &step.compaction {
                    Some(compaction) => {
                        segments.drain(..segments.len().saturating_sub(compaction.kept));
                        summary = Some(step);
                    }
                    None if step.author == Author::Summary => {}
                    None => segments.push(Segment::Step(step)),
                }
            }
        }
        (summary, segments)
    }

    pub(crate) fn add_items<'a>(&self, segment: Segment<'a>, items: &mut Vec<Item<'a>>) {
        let step = match segment {
            Segment::Message(turn, previous_mode) => return items.push(user_item(turn, previous_mode)),
            Segment::Step(step) => step,
        };
        if let Some(reply) = self.item_of(step).filter(|_| step.author == Author::Model) {
            items.push(reply);
            // Most APIs take no image in a tool's result.
            let shown = step.calls.iter().filter_map(Call::outcome).filter(|outcome| !outcome.media.is_empty());
            items.extend(shown.map(|outcome| Item::User { text: MEDIA_NOTE.into(), media: &outcome.media }));
        }
        items.extend(step.correction.as_ref().map(|it| Item::User { text: (&it.text).into(), media: &[] }));
    }

    /// `None` until the step has its reply and every result.
    fn item_of<'a>(&self, step: &'a Step) -> Option<Item<'a>> {
        let results = step.calls.iter().map(|call| {
            let outcome = call.outcome()?;
            Some(CallResult { call: &call.id, text: &outcome.text, is_error: outcome.status != CallStatus::Completed })
        });
        Some(Item::Reply {
            origin: &step.model,
            same_prefix: step.prefix_generation == self.prefix_generation,
            blocks: &step.reply.as_ref()?.blocks,
            results: results.collect::<Option<_>>()?,
        })
    }
}

pub(crate) fn user_item(turn: &Turn, previous_mode: Mode) -> Item<'_> {
    let message = &turn.message;
    let mode_note = match (previous_mode, message.mode) {
        (_, Mode::Plan) => Some(PLAN_NOTE),
        (Mode::Plan, Mode::Build) => Some(BUILD_NOTE),
        (Mode::Build, Mode::Build) => None,
    };
    let user_call = turn.steps.first().filter(|step| step.author == Author::User).and_then(|step| step.calls.first());
    let user_call = user_call.and_then(|call| {
        Some(format!(
            "<note>The user ran {} with {}. Its result:</note>\n{}",
            call.tool,
            call.arguments,
            call.outcome()?.text
        ))
    });
    let mut text = Cow::Borrowed(&*message.text);
    for note in message.options.notes.iter().chain(&user_call).map(String::as_str).chain(mode_note) {
        let gap = if text.is_empty() { "" } else { "\n\n" };
        text.to_mut().extend([gap, note]);
    }
    Item::User { text, media: &message.options.media }
}
