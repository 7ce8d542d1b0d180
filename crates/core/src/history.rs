//! Turns a session into a prompt. Between compactions earlier items never change, which keeps caches warm and signed
//! reasoning valid.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::{
    Author, Call, CallResult, CallStatus, Item, Media, MediaId, MediaProblem, MessageKind, Mode, ModelId, Outcome,
    Prompt, Repair, Session, Step, Turn,
};

// Notes travel with the message, because a change to the system prompt or tools would invalidate the provider's cache.
const PLAN_NOTE: &str = "<note>Plan mode: you can read and search, but not edit files or run commands.</note>";
const BUILD_NOTE: &str = "<note>Plan mode is over: you can now edit files and run commands.</note>";
const MEDIA_NOTE: &str = "<note>This is the file that you read.</note>";
const MORE_NOTE: &str = "<note>This belongs to the next message.</note>";

/// The smallest part of a history that a compaction keeps or drops.
#[derive(Clone, Copy)]
pub(crate) enum Segment<'a> {
    /// With the mode before it.
    Message(&'a Turn, Mode),
    Step(&'a Step),
}

/// An image or a PDF that the model is sent.
#[derive(Clone, Debug)]
pub struct MediaInView<'a> {
    pub id: MediaId,
    pub media: &'a Media,
    /// The current turn's model has not replied since it came.
    pub is_new: bool,
}

/// What repairs take out of a history.
#[derive(Default)]
pub(crate) struct Omissions<'a> {
    media: HashMap<(&'a str, usize), MediaProblem>,
    /// The steps that started before this event lose their signatures.
    unsigned_before_seq: u64,
}

impl<'a> Omissions<'a> {
    pub(crate) fn of(repairs: &[(&'a Step, &'a Repair)]) -> Self {
        let mut omissions = Self::default();
        for (step, repair) in repairs {
            match repair {
                Repair::WithoutMedia { problem, files } => {
                    omissions.media.extend(files.iter().map(|id| ((&*id.owner, id.index), *problem)));
                }
                Repair::WithoutSignatures => omissions.unsigned_before_seq = step.started_seq,
                _ => {}
            }
        }
        omissions
    }

    /// Adds a message from the user, with a note in place of each file that is left out.
    fn add_user<'i>(&self, owner: &str, mut text: Cow<'i, str>, media: &'i [Media], items: &mut Vec<Item<'i>>) {
        let mut start = 0;
        for (index, file) in media.iter().enumerate() {
            let Some(problem) = self.media.get(&(owner, index)) else { continue };
            let why = match problem {
                MediaProblem::Refused => "the provider refuses it. Do not guess what it shows",
                MediaProblem::TooMuch => "the request was too large with it. Read it again if you need it",
            };
            text.to_mut().push_str(&format!("\n\n<note>{:?} is left out, because {why}.</note>", file.name));
            // An item borrows its files as one slice, so those before a gap need an item of their own.
            items.extend((start < index).then(|| Item::User { text: MORE_NOTE.into(), media: &media[start..index] }));
            start = index + 1;
        }
        items.push(Item::User { text, media: &media[start..] });
    }
}

impl Session {
    /// With the repairs that the current turn's model needs.
    pub fn prompt(&self) -> Prompt<'_> {
        let ((summary, segments), repairs) = (self.segments(), self.repairs());
        let omissions = Omissions::of(&repairs);
        let note = summary.and_then(|step| step.compaction.as_ref());
        let mut items = Vec::from_iter(note.map(|it| Item::User { text: (&it.note).into(), media: &[] }));
        segments.into_iter().for_each(|segment| self.add_items(segment, &omissions, &mut items));
        items.extend(self.current_turn().and_then(Turn::open_step).into_iter().flat_map(reports_of));
        let (system, tools) = self.context.as_ref().map_or(("", &[][..]), |context| (&context.system, &context.tools));
        let is_made = |repair: &&Repair| matches!(repair, Repair::WithoutMedia { .. } | Repair::WithoutSignatures);
        let repairs = repairs.into_iter().map(|(_, repair)| repair).filter(|it| !is_made(it)).cloned().collect();
        let allows_empty_reply = self.current_turn().is_some_and(|turn| turn.model_steps().any(Step::was_accepted));
        Prompt { system, tools, items, force_tool: false, cache_key: self.id.as_str(), repairs, allows_empty_reply }
    }

    /// The files in the prompt, oldest first, as it was before any repair of the open step.
    pub fn media_in_view(&self) -> Vec<MediaInView<'_>> {
        let mut repairs = self.repairs();
        repairs.retain(|(step, _)| step.reply.is_some());
        let (omissions, model) = (Omissions::of(&repairs), self.current_turn().map(Turn::model));
        let mut in_view: Vec<MediaInView<'_>> = Vec::new();
        for segment in self.segments().1 {
            let owners = match segment {
                Segment::Message(turn, _) => vec![(turn.id().as_str(), &turn.message.options.media[..])],
                Segment::Step(step) if step.author == Author::Model => {
                    if Some(&step.model) == model && step.was_accepted() {
                        in_view.iter_mut().for_each(|file| file.is_new = false);
                    }
                    media_of(step).collect()
                }
                Segment::Step(_) => continue,
            };
            for (owner, files) in owners {
                let shown =
                    files.iter().enumerate().filter(|(index, _)| !omissions.media.contains_key(&(owner, *index)));
                let id = |index| MediaId { owner: owner.into(), index };
                in_view.extend(shown.map(|(index, media)| MediaInView { id: id(index), media, is_new: true }));
            }
        }
        in_view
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

    pub(crate) fn add_items<'a>(&self, segment: Segment<'a>, omissions: &Omissions<'_>, items: &mut Vec<Item<'a>>) {
        let step = match segment {
            Segment::Message(turn, previous_mode) => {
                let (text, media) = (user_text(turn, previous_mode), &turn.message.options.media);
                return omissions.add_user(turn.id().as_str(), text, media, items);
            }
            Segment::Step(step) => step,
        };
        items.extend(reports_of(step));
        if let Some(reply) = self.item_of(step, omissions).filter(|_| step.author == Author::Model) {
            items.push(reply);
            // Most APIs take no image in a tool's result.
            media_of(step).for_each(|(call, media)| omissions.add_user(call, MEDIA_NOTE.into(), media, items));
        }
        items.extend(step.correction.as_ref().map(|it| Item::User { text: (&it.text).into(), media: &[] }));
    }

    /// `None` until the step has its reply and every result.
    fn item_of<'a>(&self, step: &'a Step, omissions: &Omissions<'_>) -> Option<Item<'a>> {
        let results = step.calls.iter().map(|call| {
            let outcome = call.outcome()?;
            Some(CallResult { call: &call.id, text: &outcome.text, is_error: outcome.status != CallStatus::Completed })
        });
        Some(Item::Reply {
            origin: if step.started_seq < omissions.unsigned_before_seq { ModelId::nobody() } else { &step.model },
            same_prefix: step.prefix_generation == self.prefix_generation,
            blocks: &step.reply.as_ref()?.blocks,
            results: results.collect::<Option<_>>()?,
        })
    }
}

fn reports_of(step: &Step) -> impl Iterator<Item = Item<'_>> {
    step.reports().map(|report| Item::User { text: report.into(), media: &[] })
}

/// The files that a step's calls brought, by the id of the call.
fn media_of(step: &Step) -> impl Iterator<Item = (&str, &[Media])> {
    let all = step.calls.iter().filter_map(|call| Some((call.id.as_str(), &call.outcome()?.media[..])));
    all.filter(|(_, media)| !media.is_empty())
}

pub(crate) fn user_text(turn: &Turn, previous_mode: Mode) -> Cow<'_, str> {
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
    text
}
