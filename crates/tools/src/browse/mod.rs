//! Lists, reads and searches a workspace for a client, under the rules of the model's tools.
//!
//! Nobody can be asked here, so what a tool would ask about is refused. So is all that lies outside the workspace.

mod search;

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use sprag_config::{Secrets, is_dotenv};
use sprag_core::{Action, Need, Problem, Subject, ToolKind, Verdict, decode_text};
use sprag_workspace::{FileError, Located, looks_binary};

pub use self::search::LineMatch;
use crate::{ToolError, Tools, media_type};

/// A larger file is neither read nor searched.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Further entries of a folder are not listed.
const MAX_ENTRIES: usize = 100_000;

#[derive(Debug, thiserror::Error)]
pub enum BrowseError {
    #[error("{0}")]
    Denied(String),
    #[error(transparent)]
    Failed(Problem),
}

impl From<ToolError> for BrowseError {
    fn from(error: ToolError) -> Self {
        Self::Failed(error.0)
    }
}

#[derive(Debug)]
pub struct Entry {
    /// From the workspace, without a slash at its end.
    pub path: String,
    pub is_folder: bool,
    /// By git's rules or an `.ignore` file.
    pub is_ignored: bool,
}

/// With its secrets masked.
#[derive(Debug)]
pub enum Content {
    Text(String),
    Binary { bytes: Vec<u8>, mime: &'static str },
}

/// All its methods block.
pub struct Browser {
    tools: Tools,
    root: Located,
}

impl Browser {
    /// The tools may work in a folder of credentials, since a session was opened there on purpose. A client's folder is
    /// only a parameter, so that is refused.
    pub fn new(tools: Tools) -> Result<Self, BrowseError> {
        let root = tools.locate(".")?;
        let (path, credentials) = (root.absolute(), tools.runner.credentials_with_workspace());
        if path.starts_with(&tools.data_dir) || credentials.iter().any(|place| path.starts_with(place)) {
            return Err(BrowseError::Denied(format!("{} holds credentials or Sprag's own data", path.display())));
        }
        Ok(Self { tools, root })
    }

    /// Whether a listing may have this path, which is real or relative to the workspace.
    pub fn may_name(&self, path: &Path) -> bool {
        let (tools, path) = (&self.tools, &self.real(path));
        let denies = |permission| tools.policy.action(permission, &Subject::exact("."), &[]) == Action::Deny;
        path.starts_with(self.root.absolute())
            && !tools.is_private(path)
            && self.allows(tools.credentials_need(path).as_slice())
            && tools.may_list(path, &self.root)
            && !(denies("read") && denies("glob"))
    }

    /// Tells of which files a search or a diff may show lines.
    pub fn may_show(&self) -> impl Fn(&Path) -> bool + Sync {
        let may_show = self.tools.may_show(&self.root);
        move |path| may_show(&self.real(path)) && self.may_name(path)
    }

    /// Folders come first. A link is listed as what it leads to, unless that is out of reach.
    pub fn list(&self, path: &str) -> Result<Vec<Entry>, BrowseError> {
        let folder = self.locate(path)?;
        let listed = std::fs::read_dir(folder.absolute())
            .map_err(|error| ToolError::caused_by(format!("cannot list {:.500}: {error}", folder.name()), error))?;
        let unignored = self.unignored_in(folder.absolute());
        let entry = |entry: std::fs::DirEntry| {
            let (path, name) = (entry.path(), self.tools.name_of(&entry.path()));
            let is_link = entry.file_type().ok()?.is_symlink();
            let is_in_reach = self.may_name(&path) && (!is_link || self.locate(path.to_str()?).is_ok());
            is_in_reach.then(|| Entry { path: name, is_folder: path.is_dir(), is_ignored: !unignored.contains(&path) })
        };
        let mut entries: Vec<_> = listed.flatten().take(MAX_ENTRIES).filter_map(entry).collect();
        entries.sort_by_cached_key(|entry| (!entry.is_folder, entry.path.to_lowercase(), entry.path.clone()));
        Ok(entries)
    }

    /// `None` if there is no such file.
    pub fn read(&self, path: &str) -> Result<Option<Content>, BrowseError> {
        let file = self.locate(path)?;
        if !self.allows(&self.tools.read_needs(path)?) {
            return Err(BrowseError::Denied(format!(
                "the rules deny reading {path:.500}, or ask first; allow `read` for it in your settings"
            )));
        }
        if is_dotenv(file.absolute()) {
            Secrets::watch(self.root.absolute(), file.absolute().into());
        }
        let Some(bytes) = self.bytes_of(&file)? else { return Ok(None) };
        let mask = self.tools.mask();
        Ok(Some(match text_of(&bytes) {
            Some(text) => Content::Text(mask.masked(&text)),
            None => Content::Binary {
                bytes: mask.hidden(&bytes).into_owned(),
                mime: media_type(&bytes).unwrap_or("application/octet-stream"),
            },
        }))
    }

    fn locate(&self, path: &str) -> Result<Located, BrowseError> {
        let located = self.tools.workspace.resolve(path).map_err(ToolError::from)?;
        if !located.is_inside() {
            return Err(BrowseError::Denied(format!("{path:.500} leads out of the folder; name a path inside it")));
        }
        if located != self.root && !self.may_name(located.absolute()) {
            return Err(BrowseError::Denied(format!(
                "{path:.500} is denied by a rule, or holds credentials or Sprag's own data"
            )));
        }
        Ok(located)
    }

    fn real(&self, path: &Path) -> PathBuf {
        self.root.absolute().join(path).components().collect()
    }

    fn allows(&self, needs: &[Need]) -> bool {
        self.tools.policy.judge(ToolKind::Read, needs, &[]) == Verdict::Allow
    }

    fn bytes_of(&self, file: &Located) -> Result<Option<Vec<u8>>, ToolError> {
        let opened = match self.tools.workspace.open_file(file) {
            Err(FileError::NotFound { .. }) => return Ok(None),
            opened => opened?,
        };
        if opened.metadata()?.len() > MAX_FILE_BYTES {
            let (name, mebibytes) = (file.name(), MAX_FILE_BYTES >> 20);
            return Err(ToolError::new(format!("{name} is over {mebibytes} MiB; open it with another program")));
        }
        let mut bytes = Vec::new();
        opened.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    /// The walk starts at the root, because all that is in an ignored folder is ignored.
    fn unignored_in(&self, folder: &Path) -> HashSet<PathBuf> {
        let (mut walk, wanted) = (WalkBuilder::new(self.root.absolute()), folder.to_owned());
        let depth = folder.components().count() - self.root.absolute().components().count() + 1;
        walk.hidden(false).require_git(false).max_depth(Some(depth));
        walk.filter_entry(move |entry| wanted.starts_with(entry.path()) || entry.path().parent() == Some(&wanted));
        walk.build().flatten().take(depth + MAX_ENTRIES).map(ignore::DirEntry::into_path).collect()
    }
}

/// `None` for a binary file.
fn text_of(bytes: &[u8]) -> Option<String> {
    let is_binary =
        media_type(bytes).is_some() || looks_binary(decode_text(&bytes[..bytes.len().min(8192)]).as_bytes());
    (!is_binary).then(|| decode_text(bytes).into_owned())
}
