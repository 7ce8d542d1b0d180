//! The instruction files that apply to a directory.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use sprag_process::shortage;

use crate::folders::{Folders, starts_outside};
use crate::trust::parts::Parts;
use crate::walk::{self, WalkMode};
use crate::{ConfigError, Environment, Settings, file};

/// Text past either limit is cut, and a mark says so. The nearest files get their share of the total first.
const MAX_FILE_BYTES: usize = 64 << 10;
const MAX_TOTAL_BYTES: usize = 256 << 10;
/// Further files that the settings name are left out.
const MAX_FILES: usize = 500;
const CUT_MARK: &str = "\n\n[Cut here for length. Read the file for the rest.]";

/// A later name counts only if no folder has an earlier one.
const PROJECT_NAMES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instructions {
    pub path: PathBuf,
    pub text: String,
}

/// The user's global file, the project's from the worktree root down to `directory`, then those that `settings` name.
/// Empty files are left out. Fails if a project's file links outside it and has no trust.
pub fn instructions(
    directory: &Path,
    settings: &Settings,
    env: &Environment,
) -> Result<Vec<Instructions>, ConfigError> {
    let mut parts = Parts::new(directory, env)?;
    let found = read_all(directory, settings, env, &mut parts)?;
    parts.check(env).map(|_| found)
}

pub(crate) fn read_all(
    directory: &Path,
    settings: &Settings,
    env: &Environment,
    parts: &mut Parts,
) -> Result<Vec<Instructions>, ConfigError> {
    let chain = Folders::down_to(env.project_dir(directory), env)?;
    let (folders, project) = (&chain.all, project_files(&chain.all));
    for path in &project {
        parts.add_if_outside(path.parent().and_then(|folder| chain.project(folder)).as_ref(), path);
    }
    let global = global_file(env).filter(|global| !project.contains(global));
    let usual: Vec<_> = global.into_iter().chain(project).collect();
    let mut room = MAX_TOTAL_BYTES;
    let mut found = Vec::new();
    for path in usual.iter().rev() {
        found.extend(read(path, &mut room)?);
    }
    found.reverse();

    // Outside git the folders reach up to `/`, which no glob should search.
    let bases = if folders[0].join(".git").exists() { folders } else { &folders[folders.len() - 1..] };
    let mut seen: HashSet<_> = usual.iter().filter_map(|path| path.canonicalize().ok()).collect();
    for entry in &settings.instructions {
        for base in if entry.starts_with('/') || entry.starts_with("**") { &bases[..1] } else { bases } {
            for path in matching(base, entry)? {
                if seen.len() < MAX_FILES && path.canonicalize().is_ok_and(|real| seen.insert(real)) {
                    // An entry that starts outside is the user's, or has been trusted as a whole.
                    parts.add_if_outside(chain.project(base).filter(|_| !starts_outside(entry)).as_ref(), &path);
                    found.extend(read(&path, &mut room)?);
                }
            }
        }
    }
    Ok(found)
}

/// The `AGENTS.md` files in the folders strictly below `workspace` on the way to `file`, outermost first.
/// One that cannot be read or that links out of the project is left out, and so is `file` itself. Fails only in a
/// shortage of descriptors or memory.
pub fn nested_instructions(workspace: &Path, file: &Path, env: &Environment) -> io::Result<Vec<Instructions>> {
    shortage::check(|| read_nested(workspace, file, env))
}

fn read_nested(workspace: &Path, file: &Path, env: &Environment) -> Vec<Instructions> {
    let file = workspace.join(file);
    let (Ok(workspace), Some(Ok(folder))) = (workspace.canonicalize(), file.parent().map(Path::canonicalize)) else {
        return Vec::new();
    };
    let itself = folder.join(file.file_name().unwrap_or_default());
    let below = folder.ancestors().take_while(|folder| folder.starts_with(&workspace) && *folder != workspace);
    let paths = below.map(|folder| folder.join(PROJECT_NAMES[0]));
    let is_inside = |path: &Path| {
        let folders = Folders::down_to(&workspace, env);
        !path.is_symlink() || folders.is_ok_and(|folders| folders.innermost().target_outside(path).is_none())
    };
    let paths = paths.filter(|path| *path != itself && path.exists() && is_inside(path));
    let mut room = MAX_TOTAL_BYTES;
    let mut found: Vec<_> = paths.filter_map(|path| read(&path, &mut room).ok()?).collect();
    found.reverse();
    found
}

fn read(path: &Path, room: &mut usize) -> Result<Option<Instructions>, ConfigError> {
    let (bytes, cut) = file::read_start(path, MAX_FILE_BYTES.min(*room)).map_err(ConfigError::unreadable(path))?;
    *room -= bytes.len();
    let text = file::clean(&sprag_core::decode_text(&bytes));
    // The cut may have split a character.
    let text = if cut { [text.trim_end_matches('\u{fffd}'), CUT_MARK].concat() } else { text };
    Ok((!text.trim().is_empty()).then(|| Instructions { path: path.into(), text }))
}

/// The files that a path or glob names.
fn matching(base: &Path, entry: &str) -> Result<Vec<PathBuf>, ConfigError> {
    let literal = base.join(entry);
    let Some(wildcard) = entry.find(['*', '?', '[', '{']).filter(|_| !literal.is_file()) else {
        return Ok(literal.is_file().then_some(literal).into_iter().collect());
    };
    let (prefix, pattern) = entry.split_at(entry[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    let glob = GlobBuilder::new(pattern).literal_separator(true).build().map_err(|error| ConfigError::Mistake {
        location: "instructions".into(),
        problem: format!("an entry is not a valid glob: {}", error.kind()),
    })?;
    let (glob, root) = (glob.compile_matcher(), base.join(prefix));
    let mode = if pattern.contains("**") { WalkMode::Unignored } else { WalkMode::Depth(pattern.split('/').count()) };
    let mut paths = walk::files(&root, mode)?;
    paths.retain(|path| path.strip_prefix(&root).is_ok_and(|rest| glob.is_match(rest)) && path.is_file());
    Ok(paths)
}

fn global_file(env: &Environment) -> Option<PathBuf> {
    let agents = [env.config_dir(), env.opencode_config_dir()].into_iter().flatten().map(|dir| dir.join("AGENTS.md"));
    agents.chain(env.home().map(|home| home.join(".claude/CLAUDE.md"))).find(|path| path.exists())
}

fn project_files(folders: &[PathBuf]) -> Vec<PathBuf> {
    let existing =
        |name| folders.iter().map(|folder| folder.join(name)).filter(|path| path.exists()).collect::<Vec<_>>();
    PROJECT_NAMES.into_iter().map(existing).find(|paths| !paths.is_empty()).unwrap_or_default()
}
