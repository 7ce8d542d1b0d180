//! The files of a plan, held in memory while it is worked out.

use std::collections::BTreeMap;
use std::path::Path;

use bstr::ByteSlice;
use rustix::fs::Access;
use sprag_core::ContentId;

use super::{EditError, Edited, Mismatch, Plan, SeenFiles};
use crate::disk::{self, Body, MAX_FILE_BYTES, Opened};
use crate::encoding::{Utf16, changes_only_ascii};
use crate::{FileError, Located, Workspace, looks_binary};

/// The most that one plan reads.
const MAX_PLAN_BYTES: usize = 64 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

pub(super) struct PlanBuilder<'a> {
    workspace: &'a Workspace,
    seen: &'a SeenFiles,
    files: BTreeMap<String, Sides>,
    bytes_read: usize,
    notes: Vec<String>,
}

struct Sides {
    before: Body,
    after: Body,
}

impl<'a> PlanBuilder<'a> {
    pub(super) fn new(workspace: &'a Workspace, seen: &'a SeenFiles) -> Self {
        Self { workspace, seen, files: BTreeMap::new(), bytes_read: 0, notes: Vec::new() }
    }

    /// The file as the plan has left it so far.
    pub(super) fn open(&mut self, file: &Located) -> Result<&mut Body, EditError> {
        if file.through_git || self.workspace.is_reserved(file.name()) {
            return Err(EditError::Reserved { path: file.name().to_owned() });
        }
        if file.names_folder {
            return Err(EditError::NamesFolder { path: file.name().to_owned() });
        }
        let sides = match self.files.remove(file.name()) {
            Some(sides) => sides,
            None => self.read(file).map(|before| Sides { after: before.clone(), before })?,
        };
        Ok(&mut self.files.entry(file.name().to_owned()).or_insert(sides).after)
    }

    fn read(&mut self, file: &Located) -> Result<Body, EditError> {
        let path = file.name().to_owned();
        let failed = |error| FileError::new(file.name(), error);
        let is_being_emptied = || self.files.keys().any(|other| Path::new(other).starts_with(file.name()));
        let body = match disk::open(file.absolute()).map_err(failed)? {
            Opened::Folder if !is_being_emptied() => return Err(FileError::Folder { path }.into()),
            Opened::Special => return Err(FileError::NotRegular { path }.into()),
            // Replacing a file needs no right to write to it, so that has to be asked about.
            Opened::File(_) if rustix::fs::access(file.absolute(), Access::WRITE_OK).is_err() => {
                return Err(EditError::ReadOnly { path });
            }
            opened => opened.read().map_err(failed)?.ok_or(EditError::TooLarge { path })?,
        };
        if let Body::File { bytes, .. } = &body {
            self.bytes_read += bytes.len();
        }
        if self.bytes_read > MAX_PLAN_BYTES { Err(EditError::PatchTooLarge) } else { Ok(body) }
    }

    /// Refuses a file that has changed since the model saw it.
    pub(super) fn check_seen(&mut self, file: &Located) -> Result<(), EditError> {
        self.open(file)?;
        match (self.before(file), self.seen.get(file.name())) {
            (Some(bytes), Some(seen)) if *seen != ContentId::of(bytes) => {
                Err(EditError::Stale { path: file.name().to_owned() })
            }
            _ => Ok(()),
        }
    }

    /// What an opened file holds on the disk.
    fn before(&self, file: &Located) -> Option<&[u8]> {
        if let Body::File { bytes, .. } = &self.files.get(file.name())?.before { Some(bytes) } else { None }
    }

    /// Fills a missing or empty file. One that the plan has deleted gets its encoding back.
    pub(super) fn create(&mut self, file: &Located, text: &str) -> Result<(), EditError> {
        let utf16 = self.before(file).and_then(Utf16::of);
        self.write(file, utf16.map_or_else(|| text.into(), |utf16| utf16.encode(text)))
    }

    /// Gives a file new bytes, or creates it.
    fn write(&mut self, file: &Located, bytes: Vec<u8>) -> Result<(), EditError> {
        let path = file.name().to_owned();
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(EditError::TooLarge { path });
        }
        super::check_lines(file, &bytes)?;
        let mode = match self.open(file)? {
            Body::File { mode, .. } => *mode,
            Body::Symlink { .. } => return Err(FileError::NotRegular { path }.into()),
            // Deleting a script and adding it again is a way of rewriting it.
            Body::Absent => match self.files.get(&path) {
                Some(Sides { before: Body::File { mode, .. }, .. }) => *mode,
                _ => 0o666 & !self.workspace.umask().map_err(EditError::Keep)?,
            },
        };
        *self.open(file)? = Body::File { bytes, mode };
        Ok(())
    }

    /// Passes an existing file through `change`, which sees UTF-16 as UTF-8, and no byte order mark.
    pub(super) fn edit(
        &mut self,
        file: &Located,
        change: impl FnOnce(&[u8]) -> Result<Edited, Mismatch>,
    ) -> Result<(), EditError> {
        let path = file.name().to_owned();
        let bytes = match self.open(file)? {
            Body::File { bytes, .. } => bytes,
            Body::Absent => return Err(FileError::NotFound { path }.into()),
            Body::Symlink { .. } => return Err(FileError::NotRegular { path }.into()),
        };
        let utf16 = Utf16::of(bytes);
        let not_text = || EditError::NotText { path: path.clone() };
        let decoded = utf16.map(|utf16| utf16.decode(bytes).ok_or_else(not_text)).transpose()?;
        let bytes = decoded.as_ref().map_or(&bytes[..], String::as_bytes);
        let (bom, text) = bytes.split_at(if bytes.starts_with(BOM) { BOM.len() } else { 0 });
        super::check_lines(file, text)?;
        let edited = change(text).map_err(|mismatch| EditError::Mismatch { path: path.clone(), mismatch })?;
        if bom.is_empty() && !text.is_utf8() && !changes_only_ascii(text, &edited.bytes) {
            return Err(EditError::NotUtf8 { path });
        }
        // UTF-16 without a mark looks like this, and one-byte characters must not get into it.
        if looks_binary(text) && looks_binary(&edited.bytes) {
            return Err(not_text());
        }
        let bytes = match utf16 {
            Some(utf16) => utf16.encode(&edited.bytes.to_str_lossy()),
            None => [if edited.bytes.starts_with(BOM) { b"" } else { bom }, &edited.bytes].concat(),
        };
        if let Some(line) = edited.loose_line {
            // What differs from the model's text may be somebody's change.
            self.check_seen(file)?;
            self.notes.push(format!(
                "The text matched {path} at line {line} only loosely, with spacing, quotes and dashes ignored. \
                 The file's own indentation was kept; check the result."
            ));
        }
        self.write(file, bytes)
    }

    /// Removes a file, and returns what it held.
    pub(super) fn take(&mut self, file: &Located) -> Result<Body, EditError> {
        self.check_seen(file)?;
        match std::mem::replace(self.open(file)?, Body::Absent) {
            Body::Absent => Err(FileError::NotFound { path: file.name().to_owned() }.into()),
            body => Ok(body),
        }
    }

    /// Locates a path at which there is nothing, not even a dangling symlink.
    pub(super) fn vacant(&mut self, path: &str) -> Result<Located, EditError> {
        let file = self.workspace.resolve_link(path)?.map_or_else(|| self.workspace.resolve(path), Ok)?;
        match self.open(&file)? {
            Body::Absent => Ok(file),
            _ => Err(EditError::Exists { path: path.to_owned() }),
        }
    }

    pub(super) fn finish(mut self) -> Result<Plan, EditError> {
        let contents = &self.workspace.contents;
        let changed = self.files.iter().filter(|(_, sides)| sides.before != sides.after);
        let changes = changed.map(|(path, sides)| contents.keep_change(path, &sides.before, &sides.after));
        let changes = changes.collect::<Result<Vec<_>, _>>().map_err(EditError::Keep)?;
        if let Some(path) = self.workspace.obstructed_path(&changes) {
            return Err(EditError::Obstructed { path });
        }
        contents.sync(&changes).map_err(EditError::Keep)?;
        if changes.is_empty() {
            self.notes.push("Nothing changed: the content was already as asked.".to_owned());
        }
        Ok(Plan { changes, note: (!self.notes.is_empty()).then(|| self.notes.join("\n")) })
    }
}
