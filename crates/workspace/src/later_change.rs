//! What another program, such as a formatter, made of a file that had just been changed.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sprag_core::Change;

use crate::{Workspace, disk};

impl Workspace {
    /// The change from where `earlier` left its path to what is there now, with the contents kept for undo.
    ///
    /// `None` if there is none, if it cannot be kept, or if the file was touched after `until`.
    pub fn change_after(&self, earlier: &Change, until: SystemTime) -> Option<Change> {
        let path = self.root.join(&earlier.path);
        let now = disk::read(&path).filter(|now| now.version() != earlier.after)?;
        let touched = path.symlink_metadata().map_or(0, |it| it.ctime().try_into().unwrap_or(0));
        if UNIX_EPOCH + Duration::from_secs(touched) > until {
            return None;
        }
        let change = self.contents.keep_change(&earlier.path, &self.contents.load(&earlier.after)?, &now).ok()?;
        self.contents.sync(std::slice::from_ref(&change)).ok()?;
        Some(change)
    }
}
