//! What every shape is made from.

use std::path::Path;

use sprag_core::{Session, StepId, Turn};

use crate::folder::Folder;

/// A session, seen from OpenCode's side.
pub struct View<'a> {
    pub session: &'a Session,
    pub folder: &'a Folder,
}

impl<'a> View<'a> {
    pub fn find_step(&self, id: &StepId) -> Option<(&'a Turn, usize)> {
        self.session
            .turns
            .iter()
            .rev()
            .find_map(|turn| Some((turn, turn.steps.iter().rposition(|step| step.id == *id)?)))
    }

    pub(crate) fn absolute(&self, path: &str) -> String {
        Path::new(&self.folder.directory).join(path).to_string_lossy().into_owned()
    }
}
