//! Where git looks for hooks, attributes and settings.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use sprag_git::{Repository, read_small};
use sprag_process::shortage;

pub(super) const CONFIG_FILES: [&str; 2] = ["config", "config.worktree"];
/// How deep submodules and the folders of their names may nest.
const MAX_DEPTH: usize = 16;
const MAX_SEARCHED_FOLDERS: usize = 2000;

/// The folder that `.git` is or names, and then the one that it shares with other worktrees, if there is one.
pub(super) fn git_folders(checkout: &Path) -> Vec<PathBuf> {
    let Some(repository) = Repository::at(checkout) else { return Vec::new() };
    let shared = Some(repository.common_dir()).filter(|shared| *shared != repository.git_dir);
    [repository.git_dir].into_iter().chain(shared).collect()
}

/// The files in a git folder that may matter, with those of its worktrees and submodules. Some do not exist.
pub(super) fn names_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    add_repository(folder, MAX_DEPTH, &mut paths);
    paths.iter().flat_map(|path| path.strip_prefix(folder)).map(Into::into).collect()
}

fn add_repository(folder: &Path, depth: usize, paths: &mut Vec<PathBuf>) {
    // The two folders are listed in case a link has taken their place.
    paths.extend(CONFIG_FILES.iter().chain(&["hooks", "info", "info/attributes"]).map(|name| folder.join(name)));
    paths.extend(entries(&folder.join("hooks")).filter(|path| path.extension().is_none_or(|it| it != "sample")));
    paths.extend(entries(&folder.join("worktrees")).map(|worktree| worktree.join("config.worktree")));
    add_submodules(&folder.join("modules"), depth, paths);
}

fn add_submodules(folder: &Path, depth: usize, paths: &mut Vec<PathBuf>) {
    let Some(depth) = depth.checked_sub(1) else { return };
    for entry in entries(folder) {
        if entry.join("HEAD").exists() {
            add_repository(&entry, depth, paths)
        } else {
            add_submodules(&entry, depth, paths)
        }
    }
}

/// The folder of the submodule or worktree that one of [`names_in`] belongs to.
pub(super) fn repository_of(name: &Path) -> Option<&Path> {
    let parent = name.parent()?;
    let folder = if parent.ends_with("hooks") || parent.ends_with("info") { parent.parent()? } else { parent };
    Some(folder).filter(|folder| !folder.as_os_str().is_empty())
}

/// Whether a path in a git folder could be one of [`names_in`], or change which folder git uses.
pub(super) fn may_matter(path: &Path) -> bool {
    let is_hook = path.parent().is_some_and(|parent| parent.ends_with("hooks"));
    let names = [".git", "commondir", "hooks", "info", "attributes", "config", "config.worktree"];
    is_hook || names.iter().any(|name| path.ends_with(name))
}

/// The places outside the git folder that it makes git use: `core.hooksPath`, included settings, and what linked hooks
/// lead to.
pub(super) fn other_places(checkout: &Path, git_folders: &[PathBuf]) -> Vec<PathBuf> {
    let Some(folder) = git_folders.last() else { return Vec::new() };
    let mut places = Vec::new();
    let home = std::env::home_dir().unwrap_or_default();
    let xdg = std::env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
    let files = [folder.join("config"), home.join(".gitconfig"), xdg.join("git/config")];
    let texts = files.map(|file| String::from_utf8_lossy(&read_small(&file).unwrap_or_default()).into_owned());
    for (line, is_local) in texts
        .iter()
        .zip([true, false, false])
        .flat_map(|(text, is_local)| text.lines().map(move |line| (line, is_local)))
    {
        let Some((key, value)) = line.split_once('=') else { continue };
        let value = value.trim().trim_matches('"');
        match &*key.trim().to_ascii_lowercase() {
            // Husky's hooks are in `_`, and run their namesakes in the folder above.
            "hookspath" => places.extend([value, value.trim_end_matches("/_")].map(|path| checkout.join(path))),
            "path" if is_local => places.push(folder.join(value)),
            _ => {}
        }
    }
    let hooks = folder.join("hooks");
    let linked = shortage::ok(fs::read_dir(&hooks)).into_iter().flatten().flatten();
    places.extend(linked.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink())).map(|hook| hook.path()));
    places.push(hooks);
    let mut places: Vec<_> =
        places.into_iter().map(|path| path.canonicalize().unwrap_or_else(|_| path.components().collect())).collect();
    places.retain(|place| !place.starts_with(folder.join("hooks")) && !checkout.starts_with(place));
    places.dedup();
    places
}

/// The checkouts at `folder` and not far beneath it, as paths from there.
pub(super) fn checkouts_in(folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut queue) = (Vec::new(), VecDeque::from([PathBuf::new()]));
    for _ in 0..MAX_SEARCHED_FOLDERS {
        let Some(next) = queue.pop_front() else { break };
        for entry in shortage::ok(fs::read_dir(folder.join(&next))).into_iter().flatten().flatten() {
            if entry.file_name() == ".git" {
                found.push(next.clone());
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                queue.push_back(next.join(entry.file_name()));
            }
        }
    }
    found
}

/// The place itself, and the files in it.
pub(super) fn files_at(place: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    [place.to_owned()].into_iter().chain(entries(place))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    shortage::ok(fs::read_dir(folder)).into_iter().flatten().flatten().map(|entry| entry.path())
}
