//! OpenCode's objects, made from a session.

mod diff;
mod message;
mod request;
mod session;
mod tool;

use std::path::Path;

pub(super) use diff::{file_diff, split_by_file};
pub(super) use message::{message_id, text_part, text_part_id};
pub(super) use session::{listed_session, retry_status, without_nulls};
use sprag_core::{CallId, Session, StepId, Turn};
pub(super) use tool::{CallAt, Phase};

use super::place::Place;

/// A session, seen from OpenCode's side.
pub(super) struct View<'a> {
    pub(super) session: &'a Session,
    pub(super) place: &'a Place,
}

impl<'a> View<'a> {
    pub(super) fn find_step(&self, id: &StepId) -> Option<(&'a Turn, usize)> {
        self.session
            .turns
            .iter()
            .rev()
            .find_map(|turn| Some((turn, turn.steps.iter().rposition(|step| step.id == *id)?)))
    }

    pub(super) fn find_call(&'a self, id: &CallId) -> Option<CallAt<'a>> {
        let (turn, (step, ordinal)) =
            self.session.turns.iter().rev().find_map(|turn| Some((turn, turn.place_of(id)?)))?;
        Some(self.call_at(turn, step, ordinal))
    }

    pub(super) fn call_at(&'a self, turn: &'a Turn, step: usize, ordinal: usize) -> CallAt<'a> {
        CallAt { view: self, turn, step: &turn.steps[step], ordinal }
    }

    pub(super) fn absolute(&self, path: &str) -> String {
        Path::new(&self.place.directory).join(path).to_string_lossy().into_owned()
    }
}
