//! Turns Claude Code's patterns for paths, which follow gitignore, into patterns for absolute paths.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sprag_core::{Action, NAME_CHAR, Rule, WITHIN_NAME};

use crate::ConfigError;
use crate::field::Field;
use crate::trust::parts::Parts;

/// A pattern with more alternatives is refused.
const MAX_ALTERNATIVES: usize = 256;

/// The folders that one file's patterns start from.
pub(super) struct BaseDirs {
    /// For `path` and `./path`. Claude Code starts where it was run, which may be any of these.
    current: BTreeSet<PathBuf>,
    /// For `/path`.
    source: BTreeSet<PathBuf>,
    pub worktree: PathBuf,
}

impl BaseDirs {
    pub(super) fn new(root: &Field, parts: &Parts) -> Self {
        let (folder, worktree) = (&root.source.folder, parts.workspace.root.clone());
        let mut current = BTreeSet::from([parts.directory.clone(), worktree.clone()]);
        if root.source.project.is_none() {
            return Self { current, source: [folder.clone()].into(), worktree };
        }
        current.extend(folder.parent().map(Path::to_owned));
        Self { source: current.clone(), current, worktree }
    }

    pub(super) fn rules(
        &self,
        permissions: &[&str],
        glob: &str,
        action: Action,
        field: &Field,
    ) -> Result<Vec<Rule>, ConfigError> {
        let (glob, action) = glob.strip_prefix('!').map_or((glob, action), |exception| (exception, Action::Allow));
        let expanded = field.env.expand_home(glob);
        let (folders, rest) = match (glob.strip_prefix("//"), glob.strip_prefix('/')) {
            (Some(rest), _) => from_root(rest),
            _ if expanded != glob => from_root(&expanded[1..]),
            (_, Some(rest)) => (self.source.clone(), rest.into()),
            _ => self.relative(glob.strip_prefix("./").unwrap_or(glob)),
        };
        let too_many = || field.mistake(format!("this has over {MAX_ALTERNATIVES} alternatives; split it up"));
        let endings = alternatives(rest.trim_end_matches('/')).ok_or_else(too_many)?;
        let mut patterns = BTreeSet::new();
        for (folder, ending) in folders.iter().flat_map(|folder| endings.iter().map(move |it| (folder, it))) {
            let path = if ending.is_empty() { folder.clone() } else { folder.join(ending) };
            // An exception is an allow rule, and those see only the path from the worktree's root.
            let relative = path.strip_prefix(&self.worktree).ok().filter(|_| action == Action::Allow);
            if action == Action::Allow && self.worktree.starts_with(&path) {
                patterns.extend([String::new(), format!("{NAME_CHAR}*")]);
            }
            let path = relative.filter(|_| path != self.worktree).unwrap_or(&path).to_string_lossy();
            // A pattern that matches a folder covers all that is in it.
            patterns.extend([format!("{}/*", path.trim_end_matches('/')), path.into_owned()]);
        }
        let each = permissions.iter().flat_map(|name| patterns.iter().map(move |it| Rule::new(*name, it, action)));
        Ok(each.collect())
    }

    fn relative(&self, mut glob: &str) -> (BTreeSet<PathBuf>, String) {
        let mut folders = self.current.clone();
        let name = glob.trim_end_matches("/**").trim_end_matches('/');
        if name == "." {
            return (folders, String::new());
        }
        // A single name, of a file or of a folder, counts at any depth.
        if !name.contains('/') && name != ".." {
            return (folders, format!("**/{glob}"));
        }
        while let Some(rest) = glob.strip_prefix("../") {
            (folders, glob) = (folders.iter().filter_map(|it| it.parent().map(Path::to_owned)).collect(), rest);
        }
        (folders, glob.into())
    }
}

/// Splits an absolute glob before its first wildcard. The start may be a link, so it counts under both its names.
fn from_root(glob: &str) -> (BTreeSet<PathBuf>, String) {
    let (start, rest) = match glob.find(['*', '?', '[', '{', '\\']) {
        Some(wildcard) => glob.split_at(glob[..wildcard].rfind('/').map_or(0, |slash| slash + 1)),
        None => (glob, ""),
    };
    let start = Path::new("/").join(start);
    (start.canonicalize().into_iter().chain([start]).collect(), rest.into())
}

/// Patterns that together match what the glob does. `None` if they are too many.
fn alternatives(glob: &str) -> Option<Vec<String>> {
    let (mut patterns, mut rest) = (vec![String::new()], glob);
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let enclosed = |end: char| after.split_once(end).filter(|(inside, _)| !inside.is_empty());
        let (choices, after): (Vec<String>, _) = match (first, enclosed(']'), enclosed('}')) {
            _ if rest.starts_with("**/") => (vec![String::new(), "*/".into()], &rest[3..]),
            _ if rest == "**" => (vec!["*".into()], ""),
            ('*', ..) => (vec![WITHIN_NAME.into()], after),
            ('\\', ..) if !after.is_empty() => {
                let (escaped, after) = after.split_at(after.ceil_char_boundary(1));
                (vec![escaped.into()], after)
            }
            // Brackets are also part of many a folder's name. Any character stands in for a range.
            ('[', Some((class, after)), _) => {
                let members = if class.contains(['-', '!', '^']) { "?" } else { class };
                (members.chars().map(String::from).chain([format!("[{class}]")]).collect(), after)
            }
            ('{', _, Some((list, after))) if list.contains(',') => {
                (list.split(',').map(alternatives).collect::<Option<Vec<_>>>()?.concat(), after)
            }
            _ => (vec![first.into()], after),
        };
        if patterns.len() * choices.len() > MAX_ALTERNATIVES {
            return None;
        }
        patterns = patterns.iter().flat_map(|start| choices.iter().map(move |it| format!("{start}{it}"))).collect();
        rest = after;
    }
    Some(patterns)
}
