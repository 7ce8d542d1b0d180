//! The parts of a message, and their ids.

use std::fmt::Display;

use serde_json::{Value, json};
use sprag_core::{Channel, Millis, SessionId, StepId};

use super::fields::without_nulls;

/// Where each kind of part stands in an assistant message. Clients order parts by id.
pub(super) const STEP_START: usize = 0;
const FIRST_TEXT: usize = 1;
pub(super) const FIRST_CALL: usize = 3;
pub(super) const STEP_FINISH: usize = 0xfff0;
pub(super) const PATCH: usize = 0xfff1;

fn part_id(message: impl Display, index: usize) -> String {
    format!("prt_{}{index:04x}", message.to_string().trim_start_matches("msg_"))
}

pub(super) fn part(session: &SessionId, message: impl Display, index: usize, fields: Value) -> Value {
    let mut part = without_nulls(fields);
    part["id"] = part_id(&message, index).into();
    part["sessionID"] = json!(session);
    part["messageID"] = message.to_string().into();
    part
}

pub(crate) fn text_part_id(step: &StepId, channel: Channel) -> String {
    part_id(step, FIRST_TEXT + channel as usize)
}

pub(crate) fn text_part(
    session: &SessionId,
    step: &StepId,
    channel: Channel,
    text: &str,
    (start, end): (Millis, Option<Millis>),
) -> Value {
    let time = without_nulls(json!({"start": start, "end": end}));
    part(session, step, FIRST_TEXT + channel as usize, json!({"type": channel, "text": text, "time": time}))
}
