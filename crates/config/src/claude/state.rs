//! The MCP servers in `~/.claude.json`, where `claude mcp add` puts them.
//!
//! The file also holds Claude Code's sign-in and history. Those are skipped, and no message quotes the file.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::folders::Folders;
use crate::sources::{Format, Source};
use crate::{ConfigError, Environment, file};

/// A larger file is refused. The history in it can come to many megabytes.
const MAX_BYTES: usize = 64 << 20;

/// What the file says about one directory.
pub(crate) struct State {
    /// Each is in the form of an `.mcp.json`. Those of the local scope come first, and the user scope's last.
    pub sources: Vec<Source>,
    /// The servers that the user has switched off here, wherever they are set up.
    pub disabled: Vec<String>,
    /// The servers of the project's `.mcp.json` that the user has declined.
    pub declined: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scope<'a> {
    #[serde(borrow)]
    mcp_servers: Option<&'a RawValue>,
    disabled_mcp_servers: Option<Vec<String>>,
    disabled_mcpjson_servers: Option<Vec<String>>,
    projects: Option<BTreeMap<PathBuf, Scope<'a>>>,
}

pub(crate) fn read(path: &Path, directory: &Path, env: &Environment) -> Result<State, ConfigError> {
    let (bytes, more) = file::read_start(path, MAX_BYTES).map_err(ConfigError::unreadable(path))?;
    if more {
        let problem = format!("it is over the limit of {} MiB; clear the history in it", MAX_BYTES >> 20);
        return Err(ConfigError::unreadable(path)(io::Error::other(problem)));
    }
    let (name, json) = (path.display().to_string(), bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
    let json = if json.trim_ascii().is_empty() { b"{}" } else { json };
    let user: Scope = serde_json::from_slice(json).map_err(|error| ConfigError::Mistake {
        location: format!("{name}:{}:{}", error.line(), error.column()),
        problem: "this is not JSON as Claude Code writes it; correct it".into(),
    })?;
    let folders = project_folders(directory, env)?;
    let local = folders.iter().filter_map(|folder| user.projects.as_ref()?.get(folder));
    let scopes: Vec<_> = local.chain([&user]).collect();
    let source = |servers: &RawValue| {
        // The entries stay on their lines, so that messages point to them.
        let line = file::line_at(json, servers.get().as_ptr().addr() - json.as_ptr().addr());
        let text = format!("{}{{\"mcpServers\":{servers}}}", "\n".repeat(line - 1));
        Source { name: name.clone(), text, folder: path.with_file_name(""), format: Format::McpJson, project: None }
    };
    Ok(State {
        sources: scopes.iter().filter_map(|scope| scope.mcp_servers).map(source).collect(),
        disabled: scopes.iter().flat_map(|it| it.disabled_mcp_servers.clone().unwrap_or_default()).collect(),
        declined: scopes.iter().flat_map(|it| it.disabled_mcpjson_servers.clone().unwrap_or_default()).collect(),
    })
}

/// The folders under which the project may be listed, the nearest first. A linked worktree shares the main one's entry.
fn project_folders(directory: &Path, env: &Environment) -> Result<Vec<PathBuf>, ConfigError> {
    let folders = Folders::down_to(env.project_dir(directory), env)?;
    let root = folders.innermost().root;
    let git_dir = sprag_git::verified_common_dir(&root).filter(|folder| folder.ends_with(".git"));
    let main_worktree = git_dir.and_then(|folder| Some(folder.parent()?.to_owned()));
    Ok(folders.all.into_iter().rev().filter(|folder| folder.starts_with(&root)).chain(main_worktree).collect())
}
