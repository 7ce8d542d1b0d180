//! Bounds the JSON values of an export: all of them before it is parsed, and those that stay as trees while it is.

use std::fmt;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use sprag_core::{Block, Event, MAX_JSON_VALUES, Proposal, TaskEvent, begins_json_value, json_values, unquoted};

use super::error::ReadError;

/// A long session has millions, in small messages.
pub(super) const MAX_EXPORT_VALUES: usize = 20 * MAX_JSON_VALUES;
/// A message or an event is held as a tree while it is read. It may wrap the most that a model or a client can send.
pub(super) const MAX_ITEM_VALUES: usize = 2 * MAX_JSON_VALUES;
/// Free-form JSON, such as a structured answer, stays a tree. This is for all of it together.
pub(super) const MAX_KEPT_VALUES: usize = 4 * MAX_JSON_VALUES;

/// `item_depth` is how many arrays and objects lie around each message or event.
pub(super) fn check_values(json: &[u8], item_depth: usize) -> Result<(), ReadError> {
    let (mut depth, mut in_all, mut in_item) = (0usize, 0, 0);
    for (_, byte) in unquoted(json) {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if begins_json_value(byte) {
            in_all += 1;
            in_item = if depth > item_depth { in_item + 1 } else { 0 };
            if in_all > MAX_EXPORT_VALUES || in_item > MAX_ITEM_VALUES {
                return Err(ReadError::TooManyValues);
            }
        }
    }
    Ok(())
}

pub(super) fn values_of(json: &impl Serialize) -> usize {
    serde_json::to_vec(json).map_or(0, |json| json_values(&json))
}

/// Something with free-form JSON in it.
pub(super) trait Keeps {
    fn kept_values(&self) -> usize;
}

impl Keeps for Event {
    fn kept_values(&self) -> usize {
        let of_call = |call: &Proposal| values_of(&call.replay);
        let of_block = |block: &Block| match block {
            Block::Text { .. } => 0,
            Block::Reasoning { replay, .. } => values_of(replay),
            Block::Call(call) => of_call(call),
        };
        match self {
            Event::SessionCreated(_) | Event::SessionAmended(_) | Event::AnswerAccepted { .. } => values_of(self),
            Event::ContextFixed(context) => values_of(&context.tools),
            Event::MessageAccepted(it) => values_of(&it.options.format) + it.user_call.as_ref().map_or(0, of_call),
            Event::StepFinished { reply, .. } => reply.blocks.iter().map(of_block).sum(),
            Event::Task(TaskEvent::RewindPlanned { report: Ok(report) }) => values_of(report),
            _ => 0,
        }
    }
}

/// A list that stops taking items once they keep over [`MAX_KEPT_VALUES`].
pub(super) struct Bounded<T> {
    items: Vec<T>,
    pub(super) kept_values: usize,
}

impl<T> Bounded<T> {
    pub(super) fn into_items(self) -> Result<Vec<T>, ReadError> {
        if self.kept_values > MAX_KEPT_VALUES { Err(ReadError::TooManyValues) } else { Ok(self.items) }
    }
}

impl<'de, T: Deserialize<'de> + Keeps> Deserialize<'de> for Bounded<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self { items: Vec::new(), kept_values: 0 })
    }
}

impl<'de, T: Deserialize<'de> + Keeps> Visitor<'de> for Bounded<T> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(item) = list.next_element::<T>()? {
            self.kept_values += item.kept_values();
            self.items.push(item);
            if self.kept_values > MAX_KEPT_VALUES {
                return IgnoredAny.visit_seq(list).map(|_| self);
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_values_pass_unless_one_item_holds_them() {
        let json = format!("[[{0}0],[{0}0]]", "0,".repeat(MAX_ITEM_VALUES / 2));
        assert!(check_values(json.as_bytes(), 1).is_ok());
        assert!(matches!(check_values(json.as_bytes(), 0), Err(ReadError::TooManyValues)));
    }
}
