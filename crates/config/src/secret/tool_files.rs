//! The settings of shells, git, npm and Claude Code, which hold tokens among much that commands need to read, and the
//! clouds' files of credentials.

use std::path::{Path, PathBuf};

use serde_json::Value;
use sprag_git::Repository;

use super::scan::Scan;
use super::{dotenv, values};
use crate::sources::CLAUDE_FILES;
use crate::{Environment, jsonc};

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Dotenv,
    /// Git's, npm's and AWS's.
    Ini,
    Json,
    Claude,
}

pub(super) fn of_user(env: &Environment) -> Vec<(PathBuf, Syntax)> {
    let named = ["GIT_CONFIG_GLOBAL", "NPM_CONFIG_USERCONFIG", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"]
        .into_iter()
        .filter_map(|name| env.get(name));
    let in_home = [".gitconfig", ".npmrc", ".aws/credentials", ".aws/config"]
        .into_iter()
        .filter_map(|name| Some(env.home()?.join(name)));
    let in_config = env.config_dir().map(|own| own.with_file_name("git/config"));
    let ini = named.map(PathBuf::from).chain(in_home).chain(in_config).map(|path| (path, Syntax::Ini));
    let google = env.google_credentials_file().map(|path| (path, Syntax::Json));
    let shells = [".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile"]
        .into_iter()
        .filter_map(|name| Some((env.home()?.join(name), Syntax::Dotenv)));
    ini.chain(google).chain(shells).chain(env.claude_config_dir().iter().flat_map(|folder| of_claude(folder))).collect()
}

/// The files that an entry of one of the workspace's folders stands for. They need not exist yet.
pub(super) fn of_entry(folder: &Path, name: &str) -> Vec<(PathBuf, Syntax)> {
    match name {
        ".git" => of_git(folder).map(|path| (path, Syntax::Ini)).into(),
        ".npmrc" => vec![(folder.join(name), Syntax::Ini)],
        ".yarnrc.yml" => vec![(folder.join(name), Syntax::Dotenv)],
        ".claude" => of_claude(&folder.join(name)).into(),
        _ => Vec::new(),
    }
}

fn of_claude(folder: &Path) -> [(PathBuf, Syntax); 2] {
    CLAUDE_FILES.map(|name| (folder.join(name), Syntax::Claude))
}

fn of_git(worktree: &Path) -> [PathBuf; 2] {
    let unborn = || Repository { worktree: worktree.into(), git_dir: worktree.join(".git") };
    let repository = Repository::at(worktree).unwrap_or_else(unborn);
    [repository.common_dir().join("config"), repository.git_dir.join("config.worktree")]
}

impl Syntax {
    /// Returns the files that this one includes, as it spells them.
    pub(super) fn read<'a>(self, text: &'a str, scan: &mut Scan) -> Vec<&'a str> {
        match self {
            Self::Dotenv => dotenv::read(text, scan),
            Self::Claude => read_claude(text, scan),
            Self::Json => scan.patterns.extend(values::embedded(text.trim_start())),
            Self::Ini => return read_ini(text, scan),
        }
        Vec::new()
    }
}

fn read_claude(text: &str, scan: &mut Scan) {
    let settings = jsonc::parse("", text).ok().flatten().map_or(Value::Null, Value::from);
    for (name, value) in settings["env"].as_object().into_iter().flatten() {
        scan.add(name, &format!("{name}\":\""), value.as_str().unwrap_or_default());
    }
}

fn read_ini<'a>(text: &'a str, scan: &mut Scan) -> Vec<&'a str> {
    let (mut included, mut is_include) = (Vec::new(), false);
    for line in text.lines().map(str::trim) {
        // A section's name can hold an address too, as in `[url "https://me:token@host/"]`.
        scan.patterns.extend(values::embedded(line));
        if line.starts_with('[') {
            is_include = line.to_ascii_lowercase().starts_with("[include");
            continue;
        }
        let Some((key, after)) = line.split_once('=') else { continue };
        let name = key.rsplit(':').next().unwrap_or(key).trim();
        let rest = after.trim_start().trim_start_matches(['"', '\'']);
        let value = [" #", " ;"].iter().fold(rest, |rest, mark| rest.split(mark).next().unwrap_or(rest));
        let value = value.trim_end().trim_end_matches(['"', '\'']);
        if is_include && name == "path" {
            included.push(value);
        // A signing key is named by its public half.
        } else if values::is_secret(name, value) && !name.eq_ignore_ascii_case("signingkey") {
            scan.patterns.extend(values::patterns(&line[..line.len() - rest.len()], value, ""));
            scan.patterns.extend(values::named(name, value));
        }
    }
    included
}
