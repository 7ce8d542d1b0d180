//! One thing in a project's files that needs trust, and the hashes that stand for it.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sprag_process::shortage;

use super::display;
use super::readers::without_readers;
use crate::ConfigError;
use crate::field::Field;
use crate::folders::Project;

/// Settings are read at every turn, so a larger file is known by its size and its time of change.
const MAX_HASHED_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    Server,
    Program,
    Hook,
    Provider,
    Sandbox,
    Loosens,
    Substitutes,
    Outside,
    Secret,
    Variable,
    Copies,
    OtherAgents,
    /// An allow rule that matters only where Sprag would otherwise ask, as in a session of the native API. It stops
    /// nothing, and has no effect there without trust.
    Allows,
    /// A key that is not known to be harmless.
    Other,
}

impl Reason {
    fn words(self) -> &'static str {
        match self {
            Self::Server => "adds an MCP server",
            Self::Program => "runs a program",
            Self::Hook => "adds a hook",
            Self::Provider => "changes where or how requests are sent",
            Self::Sandbox => "loosens the sandbox",
            Self::Loosens => "loosens your rules",
            Self::Substitutes => "reads your variables or files",
            Self::Outside => "leads outside the project's own files",
            Self::Secret => "imports a file that may hold secrets",
            Self::Variable => "sets a variable for commands",
            Self::Copies => "copies ignored files out of your clone",
            Self::OtherAgents => "is obeyed by other agents",
            Self::Allows => "allows calls unasked",
            Self::Other => "changes your settings",
        }
    }
}

pub(crate) struct Part {
    pub root: PathBuf,
    pub reason: Reason,
    /// The file, relative to `root` so that every checkout gives the same hash, and the key.
    location: String,
    /// As it was written, without substitution.
    text: String,
    /// The project's files that it names.
    files: BTreeSet<PathBuf>,
    /// Other parts show all of its text.
    pub(super) is_repeated: bool,
}

impl Part {
    pub(crate) fn new(project: &Project, file: &Path, reason: Reason, text: String) -> Self {
        let location = file.strip_prefix(&project.root).unwrap_or(file).display().to_string();
        Self { root: project.root.clone(), reason, location, text, files: BTreeSet::new(), is_repeated: false }
    }

    /// `None` if the field is the user's.
    pub(crate) fn of_field(field: &Field, reason: Reason, text: String) -> Option<Self> {
        let mut part = Self::new(field.source.project.as_ref()?, field.source.name.as_ref(), reason, text);
        if !field.path.is_empty() {
            part.location += &format!(": {}", field.path);
        }
        Some(part)
    }

    pub(crate) fn with_file(mut self, file: &Path) -> Self {
        self.files.insert(file.into());
        self
    }

    /// Adds the files that a value substitutes, and those that it names if it is a program's.
    pub(super) fn with_files_of(mut self, field: &Field, directory: &Path, workspace: &Project) -> Self {
        let substituted = self.text.split("{file:").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.trim()));
        let substituted: Vec<_> = substituted.map(|path| field.source.folder.join(path)).collect();
        self.files.extend(substituted.into_iter().filter(|path| path.starts_with(&self.root) && path.is_file()));
        if !matches!(
            self.reason,
            Reason::Server | Reason::Program | Reason::Hook | Reason::Variable | Reason::OtherAgents
        ) {
            return self;
        }
        let mut lines = Vec::new();
        // A model reads a hook's prompt, and runs none of the files that it names.
        collect_texts(field, matches!(self.reason, Reason::Hook).then_some("prompt"), &mut lines);
        self.with_files_in(&lines, directory, workspace)
    }

    /// Adds the workspace's files that command lines name, from `directory`, the root or a folder that they name.
    pub(crate) fn with_files_in(mut self, lines: &[String], directory: &Path, workspace: &Project) -> Self {
        let is_gap = |c: char| c.is_whitespace() || "\"'`;|&()<>=,:{}".contains(c);
        let lines: Vec<_> = lines.iter().map(|line| without_outputs(&without_readers(line))).collect();
        let quoted = lines.iter().flat_map(|line| line.split(['"', '\'']));
        let mut words: BTreeSet<_> = lines.iter().flat_map(|line| line.split(is_gap)).chain(quoted).collect();
        // In `$PWD/run.sh` and `"$(pwd)"/run.sh`, the variable most likely stands for the workspace.
        // The scripted model's name ends in its file too.
        let after_variable = words.iter().filter_map(|word| word.split_once('/'));
        let after_variable =
            after_variable.filter(|(start, _)| matches!(*start, "" | "scripted") || start.starts_with('$'));
        words.extend(after_variable.map(|(_, rest)| rest).collect::<Vec<_>>());

        let is_inside = |path: &PathBuf| path.starts_with(&workspace.root);
        let folders = words.iter().map(|word| directory.join(word)).filter(|path| is_inside(path) && path.is_dir());
        for folder in folders.chain([directory.into(), workspace.root.clone()]).collect::<BTreeSet<_>>() {
            // `node server` and `python -m tools.server` leave the ending out.
            let spellings = |word: &&str| [word.to_string(), format!("{word}.js"), word.replace('.', "/") + ".py"];
            let paths = words.iter().flat_map(spellings).map(|name| folder.join(name).components().collect());
            self.files.extend(paths.filter(|path| is_inside(path) && may_be_code(path)));
        }
        self
    }

    /// One for the part, and one for each file. A checkout that lacks an ignored file therefore keeps its trust.
    pub(super) fn digests(&self, workspace: &Path) -> Vec<String> {
        let digest = |of: Value| blake3::hash(of.to_string().as_bytes()).to_hex().to_string();
        let own = digest(json!([self.location, self.text]));
        let of_file = |file: &PathBuf| digest(json!([own, self.name_of(file, workspace), content_of(file)]));
        self.files.iter().map(of_file).chain([own.clone()]).collect()
    }

    pub(super) fn shown(&self) -> String {
        let names: Vec<_> = self.files.iter().map(|file| self.name_of(file, &self.root)).collect();
        let files = if names.is_empty() { String::new() } else { format!(" (with {})", names.join(", ")) };
        let text = if self.is_repeated { "the same entries".into() } else { display::without_keys(&self.text) };
        display::escaped(&format!("{} {}: {text}{files}", self.location, self.reason.words()))
    }

    /// Whether `parts` have this value, whole or entry by entry.
    pub(super) fn is_among(field: &Field, parts: &[Self]) -> bool {
        let Some(own) = Self::of_field(field, Reason::Other, field.raw_json()) else { return false };
        if parts.iter().any(|it| it.root == own.root && it.location == own.location && it.text == own.text) {
            return true;
        }
        let entries: Vec<_> = match field.properties_if_object() {
            Some(entries) => entries.map(|(_, entry)| Self::is_among(&entry, parts)).collect(),
            None => field.list(|entry| Ok(Self::is_among(entry, parts))).unwrap_or_default(),
        };
        !entries.is_empty() && !entries.contains(&false)
    }

    fn name_of(&self, file: &Path, workspace: &Path) -> String {
        file.strip_prefix(workspace).or_else(|_| file.strip_prefix(&self.root)).unwrap_or(file).display().to_string()
    }
}

/// Leaves out the files that a command redirects to, so that running it does not invalidate its trust.
fn without_outputs(line: &str) -> String {
    let mut pieces = line.split('>');
    let first = pieces.next().into_iter();
    let rest =
        pieces.map(|rest| rest.trim_start().trim_start_matches(|c: char| c.is_alphanumeric() || "_-./".contains(c)));
    first.chain(rest).collect::<Vec<_>>().join(" ")
}

/// Empty files, logs and databases are left out, because a program changes them by running.
fn may_be_code(path: &Path) -> bool {
    let is_data =
        path.extension().is_some_and(|ending| ["log", "db", "sqlite", "sqlite3"].iter().any(|it| ending == *it));
    !is_data && path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
}

fn collect_texts(field: &Field, skipped_key: Option<&str>, texts: &mut Vec<String>) {
    if let Some(properties) = field.properties_if_object() {
        properties
            .filter(|(key, _)| Some(*key) != skipped_key)
            .for_each(|(_, it)| collect_texts(&it, skipped_key, texts));
    } else if field.is_list() {
        field.list(|item| Ok(item.clone())).iter().flatten().for_each(|item| collect_texts(item, skipped_key, texts));
    } else if field.as_written().is_string() {
        texts.extend(field.text());
    }
}

/// `None` if it cannot be read.
fn content_of(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
    if metadata.len() > MAX_HASHED_BYTES {
        return Some(format!("{} {} {}", metadata.len(), metadata.ctime(), metadata.ctime_nsec()));
    }
    Some(blake3::Hasher::new().update_reader(shortage::ok(File::open(path))?).ok()?.finalize().to_hex().to_string())
}

/// Files that programs will be started from, with what they held when they were found to be trusted.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProgramFiles(Vec<(PathBuf, Option<String>)>);

impl ProgramFiles {
    pub(super) fn of<'a>(parts: impl Iterator<Item = &'a Part>) -> Self {
        Self(parts.flat_map(|part| &part.files).map(|file| (file.clone(), content_of(file))).collect())
    }

    pub(crate) fn changed(&self) -> Option<&Path> {
        self.0.iter().find(|(file, content)| content_of(file) != *content).map(|(file, _)| &**file)
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let Some(file) = self.changed() else { return Ok(()) };
        Err(ConfigError::Untrusted(format!(
            "{}, which an MCP server of the project runs, has changed since it was trusted; \
             the user must review it and run `sprag trust`",
            display::escaped(&file.to_string_lossy())
        )))
    }
}
