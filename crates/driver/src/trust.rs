//! Finds the files through which a change under review could give instructions to an outside agent.

use std::path::Path;

use sprag_process::shortage;

use crate::Trust;
use crate::retry::AttemptError;

impl Trust {
    /// The first differing path that an agent would obey. Each of `names` is a file or folder that it reads at any depth,
    /// such as `AGENTS.md`, `.claude` or `.github/agents`. A file also counts if one of these at the top of the
    /// project links to it, or is a settings file that names it.
    pub(crate) fn obeyed_path(&self, names: &[&str]) -> Option<&str> {
        let targets: Vec<_> = names.iter().filter_map(|name| self.target_of(name)).collect();
        let settings = names
            .iter()
            .filter(|name| [".json", ".jsonc", ".toml"].iter().any(|suffix| name.ends_with(suffix)))
            .filter_map(|name| shortage::ok(std::fs::read_to_string(self.folder.join(name))));
        // Settings that could not be read may name any file.
        let Ok(settings) = shortage::check(|| Vec::from_iter(settings)) else {
            return self.differing.first().map(String::as_str);
        };
        let is_obeyed = |path: &&str| {
            names.iter().any(|name| lies_in(path, name))
                || targets.iter().any(|target| Path::new(path).starts_with(target))
                || settings.iter().any(|text| names_file(text, path))
        };
        self.differing.iter().map(String::as_str).find(is_obeyed)
    }

    fn target_of(&self, name: &str) -> Option<std::path::PathBuf> {
        let target = self.folder.join(name).canonicalize().ok()?;
        Some(target.strip_prefix(self.folder.canonicalize().ok()?).ok()?.into())
    }
}

/// As a whole name: the file `a` is not named by every word with that letter.
fn names_file(text: &str, path: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    text.match_indices(path)
        .any(|(at, _)| !text[..at].ends_with(is_in_name) && !text[at + path.len()..].starts_with(is_in_name))
}

/// Ignores case, as some file systems do.
fn lies_in(path: &str, name: &str) -> bool {
    format!("/{path}/").to_lowercase().contains(&format!("/{name}/").to_lowercase())
}

/// For an agent that cannot be made to ignore `path`.
pub(crate) fn refusal(agent: &str, path: &str) -> AttemptError {
    AttemptError::refused(format!(
        "{path} differs from the trusted copy, and {agent} cannot be kept from obeying it; use the agent sprag for this work"
    ))
}
