//! Git's ignore rules, as they stand in one folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use sprag_git::{Repository, read_small};

use crate::stamp::Stamp;

/// The rules of a folder and of those above it, innermost last.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    files: Vec<Arc<Gitignore>>,
    /// When the newest of them was written.
    pub(crate) changed_ns: i64,
}

impl Rules {
    pub(crate) fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.files.iter().rev().map(|rules| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// Compiling rules costs far more than reading them again.
#[derive(Debug, Default)]
pub(crate) struct RuleCache(HashMap<(PathBuf, PathBuf), Compiled>);

#[derive(Debug)]
struct Compiled {
    text: Vec<u8>,
    rules: Arc<Gitignore>,
}

impl RuleCache {
    /// The rules that a repository starts from: the user's own, then the repository's.
    pub(crate) fn for_repository(&mut self, repository: &Repository) -> Rules {
        let mut rules = Rules::default();
        for file in gitconfig_excludes_path().into_iter().chain([repository.common_dir().join("info/exclude")]) {
            self.add_file(&mut rules, &repository.worktree, file);
        }
        rules
    }

    /// The repository above `root`, and the rules that it passes down. If they ignore `root`, that is no part of it.
    pub(crate) fn above(&mut self, root: &Path) -> Option<(Repository, Rules)> {
        let repository = root.ancestors().find_map(Repository::at).filter(|repository| repository.worktree != root)?;
        let mut rules = self.for_repository(&repository);
        let mut folder = repository.worktree.clone();
        for name in root.iter().skip(folder.iter().count()) {
            self.add_folder(&mut rules, &folder);
            folder.push(name);
            if rules.ignore(&folder, true) {
                return None;
            }
        }
        Some((repository, rules))
    }

    pub(crate) fn add_folder(&mut self, rules: &mut Rules, folder: &Path) {
        self.add_file(rules, folder, folder.join(".gitignore"));
    }

    fn add_file(&mut self, rules: &mut Rules, folder: &Path, file: PathBuf) {
        let Some(text) = read_small(&file) else { return };
        rules.changed_ns = rules.changed_ns.max(file.metadata().map_or(0, |found| Stamp::from(&found).changed_ns));
        let key = (folder.to_owned(), file);
        let known = self.0.remove(&key).filter(|known| known.text == text);
        let compiled = known.unwrap_or_else(|| Compiled { rules: Arc::new(compile(folder, &text)), text });
        if !compiled.rules.is_empty() {
            rules.files.push(compiled.rules.clone());
        }
        self.0.insert(key, compiled);
    }
}

/// Like git, passes over a line that makes no sense.
fn compile(folder: &Path, text: &[u8]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
