//! The `AGENTS.md` files that apply to a directory.

use std::io;
use std::path::{Path, PathBuf};

use crate::{ConfigError, Environment, file, folders};

/// Text past either limit is cut, and a mark says so. The nearest files get their share of the total first.
const MAX_FILE_BYTES: usize = 64 << 10;
const MAX_TOTAL_BYTES: usize = 256 << 10;
const CUT_MARK: &str = "\n\n[Cut here for length. Read the file for the rest.]";

/// A later name counts only if no folder has an earlier one.
const PROJECT_NAMES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instructions {
    pub path: PathBuf,
    pub text: String,
}

/// The user's global file, then the project's from the worktree root down to `directory`. Empty files are left out.
pub fn instructions(directory: &Path, env: &Environment) -> Result<Vec<Instructions>, ConfigError> {
    let project = project_files(&folders::down_to(directory)?)?;
    let global = global_file(env).filter(|global| !project.contains(global));
    let mut room = MAX_TOTAL_BYTES;
    let mut found = Vec::new();
    for path in global.into_iter().chain(project).rev() {
        let (bytes, cut) = file::read_start(&path, room.min(MAX_FILE_BYTES)).map_err(ConfigError::unreadable(&path))?;
        room -= bytes.len();
        let text = file::clean(&String::from_utf8_lossy(&bytes));
        if cut {
            // The cut may have split a character.
            found.push(Instructions { path, text: [text.trim_end_matches('\u{fffd}'), CUT_MARK].concat() });
        } else if !text.trim().is_empty() {
            found.push(Instructions { path, text });
        }
    }
    found.reverse();
    Ok(found)
}

fn global_file(env: &Environment) -> Option<PathBuf> {
    let agents = [env.config_dir(), env.opencode_config_dir()].into_iter().flatten().map(|dir| dir.join("AGENTS.md"));
    agents.chain(env.home().map(|home| home.join(".claude/CLAUDE.md"))).find(|path| path.exists())
}

fn project_files(folders: &[PathBuf]) -> Result<Vec<PathBuf>, ConfigError> {
    let existing =
        |name| folders.iter().map(|folder| folder.join(name)).filter(|path| path.exists()).collect::<Vec<_>>();
    let paths = PROJECT_NAMES.into_iter().map(existing).find(|paths| !paths.is_empty()).unwrap_or_default();
    for path in &paths {
        check_target(path, &folders[0]).map_err(ConfigError::unreadable(path))?;
    }
    Ok(paths)
}

/// A cloned repository must not be able to put a key file in the prompt by linking to it.
fn check_target(path: &Path, root: &Path) -> io::Result<()> {
    let target = path.canonicalize()?;
    let is_inside = root.join(".git").exists() && target.starts_with(root) || target.parent() == path.parent();
    if is_inside || target.extension().is_some_and(|extension| extension == "md") {
        return Ok(());
    }
    Err(io::Error::other("it links to a file outside the project that is not Markdown; copy the text in instead"))
}
