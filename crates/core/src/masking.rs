//! Which parts of an event are masked before it is stored.
//!
//! A call's arguments are not: they are run as they are stored, and the model that wrote them knows them already.

use serde_json::Value;

use crate::{
    Amendment, Answer, Ask, Block, Context, ElicitationAnswer, Ending, Event, Mask, Message, Outcome, Proposal,
    ToolDetail,
};

impl Event {
    /// `mask` is called only for an event that carries text.
    pub fn hide<'a>(&mut self, mask: impl FnOnce() -> &'a Mask) {
        match self {
            Self::ContextFixed(context) => context.hide(mask()),
            Self::MessageAccepted(message) => message.hide(mask()),
            Self::SessionAmended(Amendment { title: Some(text), .. })
            | Self::TurnHeld { reason: Some(text), .. }
            | Self::PermissionAnswered { answer: Answer::Deny { reason: Some(text), .. }, .. } => mask().hide(text),
            Self::AsksRelayed { waiting: Some(retry), .. } => mask().hide(&mut retry.failure.message),
            Self::TurnStopped { failure }
            | Self::TurnFinished { ending: Ending::Failed(failure), .. }
            | Self::StepRetrying { failure, .. }
            | Self::ModelReplaced { failure, .. } => mask().hide(&mut failure.message),
            Self::StepFinished { reply, .. } if reply.blocks.iter().any(|block| !matches!(block, Block::Call(_))) => {
                let mask = mask();
                reply.blocks.iter_mut().for_each(|block| block.hide(mask));
            }
            Self::HooksStarted { runs, .. } => mask().hide_all(runs.iter_mut().map(|run| &mut run.name)),
            Self::HooksFinished { verdict, .. } => verdict.hide(mask()),
            Self::Compacted(compaction) => mask().hide(&mut compaction.note),
            Self::AnswerAccepted { value } => mask().hide_in_json(value),
            Self::AnswerRejected { correction, .. } => mask().hide(&mut correction.text),
            Self::PermissionAsked(request) => mask().hide_all(&mut request.diff),
            Self::ElicitationOpened { questions, .. } => {
                let mask = mask();
                for question in questions {
                    mask.hide_all([&mut question.question, &mut question.header]);
                    mask.hide_all(question.options.iter_mut().flat_map(|it| [&mut it.label, &mut it.description]));
                }
            }
            Self::ElicitationClosed { answer: ElicitationAnswer::Answered { answers }, .. } => {
                mask().hide_all(answers.iter_mut().flatten());
            }
            Self::CallFinished { outcome, .. } | Self::JobEnded { outcome, .. } => outcome.hide(mask()),
            Self::Task(event) => {
                if let Some(text) = event.prose() {
                    mask().hide(text);
                }
            }
            // It is masked as it arrives, since a secret may span two batches.
            Self::TextStreamed { .. } => {}
            // These hold no prose. They are listed so that a new event cannot be forgotten here.
            Self::SessionCreated(_)
            | Self::SessionAmended(_)
            | Self::SessionImported { .. }
            | Self::TurnStarted { .. }
            | Self::TurnHeld { .. }
            | Self::TurnResumed { .. }
            | Self::CancelRequested { .. }
            | Self::TurnFinished { .. }
            | Self::StepStarted { .. }
            | Self::StepFinished { .. }
            | Self::PermissionAnswered { .. }
            | Self::Charged { .. }
            | Self::CallStarted { .. }
            | Self::AsksRelayed { .. }
            | Self::ElicitationClosed { .. }
            | Self::RewindStarted(_)
            | Self::RewindFinished { .. } => {}
        }
    }
}

impl Ask {
    /// For showing it. It is stored as the model wrote it.
    pub fn hide(&mut self, mask: &Mask) {
        let subjects = self.request.needs.iter_mut().flat_map(|need| &mut need.subjects);
        mask.hide_all(subjects.map(|subject| &mut subject.spelling.text).chain([&mut self.arguments]));
    }
}

impl Context {
    pub fn hide(&mut self, mask: &Mask) {
        mask.hide_all(self.warnings.iter_mut().chain([&mut self.system]));
        for tool in &mut self.tools {
            mask.hide(&mut tool.description);
            mask.hide_in_json(&mut tool.parameters);
        }
    }
}

impl Message {
    fn hide(&mut self, mask: &Mask) {
        let options = &mut self.options;
        mask.hide(&mut self.text);
        mask.hide_all(options.notes.iter_mut().chain(&mut options.system));
        mask.hide_all(self.command.as_mut().map(|command| &mut command.arguments));
        mask.hide_all(self.user_call.as_mut().map(|Proposal { arguments, .. }| arguments));
    }
}

impl Block {
    fn hide(&mut self, mask: &Mask) {
        match self {
            Self::Text { text } => mask.hide(text),
            // A provider refuses changed reasoning that comes with the signature of the original.
            Self::Reasoning { text, replay } if mask.finds_in(text.as_bytes()) => {
                mask.hide(text);
                *replay = None;
            }
            _ => {}
        }
    }
}

impl Outcome {
    fn hide(&mut self, mask: &Mask) {
        mask.hide_all(self.files.diff.iter_mut().chain([&mut self.text]));
        match &mut self.detail {
            ToolDetail::Answers(answers) => mask.hide_all(answers.iter_mut().flatten()),
            ToolDetail::Todos(todos) => mask.hide_all(todos.iter_mut().map(|todo| &mut todo.content)),
            _ => {}
        }
    }
}

impl Mask {
    pub fn hide_all<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        texts.into_iter().for_each(|text| self.hide(text));
    }

    pub fn hide_in_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide_in_json(field)),
            _ => {}
        }
    }
}
