//! The file of what was typed at the terminal in one folder, the oldest first.
//!
//! The terminal interface adds to it, and deleting a session removes that session's lines. A line is `[session, text]`
//! in JSON, or only the text if no session was open. Format 1 stored only the text.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sprag_config::Environment;
use sprag_core::{Event, Problem, ProjectId, Record, SessionId};

use crate::Error;

const FILE: &str = "history.jsonl";
/// Past this, the older half is dropped.
const MAX_FILE_BYTES: usize = 1 << 20;

pub struct InputHistory {
    folder: PathBuf,
    /// The file as it was opened for the last `read`.
    read: Option<File>,
}

impl InputHistory {
    /// `directory` is the workspace, as its sessions name it.
    pub fn of(env: &Environment, directory: &str) -> Result<Self, Error> {
        let state = env.state_dir().or_else(|_| env.data_dir())?;
        Ok(Self { folder: state.join("terminal").join(ProjectId::of(directory).as_str()), read: None })
    }

    /// The terminal interface makes it, and keeps its other files for the workspace there too.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn read(&mut self) -> io::Result<Vec<String>> {
        let mut bytes = Vec::new();
        self.read = None;
        self.read.insert(self.open()?).read_to_end(&mut bytes)?;
        Ok(lines(&bytes).filter_map(parse).map(|(_, text)| text).collect())
    }

    /// Whether lines have been removed since the last `read`.
    pub fn has_lost_lines(&self) -> bool {
        self.read.as_ref().is_some_and(|file| file.metadata().is_ok_and(|file| file.nlink() == 0))
    }

    pub fn append(&self, session: Option<&SessionId>, text: &str) -> io::Result<()> {
        let line = session.map_or_else(|| serde_json::to_string(text), |id| serde_json::to_string(&(id, text)))?;
        let _lock = self.lock()?;
        let mut file = self.open()?;
        file.write_all((line + "\n").as_bytes())?;
        if file.metadata()?.len() > MAX_FILE_BYTES as u64 {
            let bytes = fs::read(self.folder.join(FILE))?;
            let newer_half = &bytes[bytes.len().saturating_sub(MAX_FILE_BYTES / 2)..];
            self.replace(lines(newer_half).skip(1))?;
        }
        Ok(())
    }

    pub(crate) fn exists(&self) -> bool {
        self.folder.join(FILE).exists()
    }

    /// Removes the session's lines, and those of no session that spell one of its messages.
    pub(crate) fn forget(&self, session: &SessionId, messages: &HashSet<String>) -> Result<(), Error> {
        // A line that cannot be read may be the remains of one of them.
        let is_kept = |line: &&[u8]| match parse(line) {
            Some((Some(owner), _)) => owner != *session,
            Some((None, text)) => !messages.contains(&normalized(&text)),
            None => false,
        };
        let forget = || {
            let _lock = self.lock()?;
            let bytes = fs::read(self.folder.join(FILE))?;
            if lines(&bytes).all(|line| is_kept(&line)) { Ok(()) } else { self.replace(lines(&bytes).filter(is_kept)) }
        };
        // On a full disk there is no room for the new file, and the session's text must go all the same.
        match forget().or_else(|_| fs::remove_file(self.folder.join(FILE))) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::Setup(Problem::caused_by(
                format!(
                    "cannot remove what was typed from {}: {error}; make that folder writable",
                    self.folder.display()
                ),
                error,
            ))),
            _ => Ok(()),
        }
    }

    fn open(&self) -> io::Result<File> {
        File::options().create(true).read(true).append(true).mode(0o600).open(self.folder.join(FILE))
    }

    /// Keeps one writer from putting back what another has just removed.
    fn lock(&self) -> io::Result<File> {
        let folder = File::open(&self.folder)?;
        folder.lock().map(|()| folder)
    }

    /// By a new file, which is how a running interface learns of it.
    fn replace<'a>(&self, lines: impl Iterator<Item = &'a [u8]>) -> io::Result<()> {
        let draft = self.folder.join(FILE).with_extension("new");
        let mut file = File::options().create(true).write(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(&lines.collect::<Vec<_>>().concat())?;
        fs::rename(draft, self.folder.join(FILE))
    }
}

/// What was typed to send each message among the records, in the form that `forget` compares.
pub(crate) fn typed_in(records: &[Arc<Record>]) -> impl Iterator<Item = String> {
    records.iter().filter_map(|record| {
        let Event::MessageAccepted(message) = &record.event else { return None };
        let command = message.command.as_ref().map(|it| format!("/{} {}", it.name, it.arguments));
        Some(normalized(command.as_ref().unwrap_or(&message.text)))
    })
}

fn normalized(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

fn parse(line: &[u8]) -> Option<(Option<SessionId>, String)> {
    serde_json::from_slice(line).or_else(|_| serde_json::from_slice(line).map(|text| (None, text))).ok()
}
