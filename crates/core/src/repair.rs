//! Changes to a request that a provider has refused. They are in the log, so later requests repeat them.

use serde::{Deserialize, Serialize};

use crate::{ContentId, Session, Step, Stop, Turn};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Repair {
    /// No call of a tool is forced.
    Unforced,
    WithoutField {
        /// Such as `reasoning.summary`. `*.NAME` is that field of every message, part and tool.
        path: String,
        /// A hash of the refused value. Another value is sent again, unless this is `None`.
        value: Option<ContentId>,
    },
    /// The longest reply that is asked for.
    ReplyLimit {
        tokens: u64,
    },
    /// `max_tokens` and `max_completion_tokens` change places.
    RenamedReplyLimit,
    /// Fillers make the user and the assistant take turns.
    AlternatingRoles,
    /// The system prompt opens the first message.
    SystemAsUser,
    /// Calls get ids of nine characters.
    ShortCallIds,
    /// A reply that lacks reasoning gets a placeholder.
    ReasoningPlaceholder,
    /// A call that lacks a signature gets a placeholder.
    SignaturePlaceholder,
    /// The replies so far are sent as if another model had written them, so without their signed reasoning.
    WithoutSignatures,
    /// These tools get a plain schema, and their own moves into the description.
    PlainSchemas {
        tools: Vec<String>,
    },
    WithoutTools {
        tools: Vec<String>,
    },
    /// A note stands for each file. This replaces an earlier attempt of the same step at the same problem.
    WithoutMedia {
        problem: MediaProblem,
        files: Vec<MediaId>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MediaProblem {
    /// The provider will not take the file itself.
    Refused,
    /// The request has too many files or bytes.
    TooMuch,
}

/// One place of an image or PDF in a history. The same file has another id when it is read again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MediaId {
    /// The id of the message or the call that brought it.
    pub owner: String,
    pub index: usize,
}

impl Repair {
    /// Whether it changes the system prompt, the tools or the history, to which signed reasoning is bound.
    pub(crate) fn changes_prefix(&self) -> bool {
        !matches!(self, Self::Unforced | Self::WithoutField { .. } | Self::ReplyLimit { .. } | Self::RenamedReplyLimit)
    }

    fn replaces(&self, earlier: &Self) -> bool {
        matches!(
            (self, earlier),
            (Self::WithoutMedia { problem, .. }, Self::WithoutMedia { problem: other, .. }) if problem == other
        )
    }
}

impl Step {
    /// The provider took the step's request.
    pub(crate) fn was_accepted(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.stop != Stop::Cancelled)
    }

    fn latest_repairs(&self) -> impl Iterator<Item = &Repair> {
        let is_replaced = |at: usize| self.repairs[at + 1..].iter().any(|later| later.replaces(&self.repairs[at]));
        self.repairs.iter().enumerate().filter(move |(at, _)| !is_replaced(*at)).map(|(_, repair)| repair)
    }
}

impl Session {
    /// The repairs for the current turn's model, each with its step: those that have led to a reply, and those that
    /// are being tried. A guess that did not help therefore takes nothing away from later turns.
    pub(crate) fn repairs(&self) -> Vec<(&Step, &Repair)> {
        let Some(turn) = self.current_turn() else { return Vec::new() };
        let earlier = self.turns.iter().flat_map(|turn| &turn.steps);
        let proven =
            earlier.filter(|step| !step.repairs.is_empty() && step.was_accepted() && step.model == *turn.model());
        let steps = proven.chain(Turn::open_step(turn));
        steps.flat_map(|step| step.latest_repairs().map(move |repair| (step, repair))).collect()
    }
}
