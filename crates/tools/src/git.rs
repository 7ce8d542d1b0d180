//! The `git` tool: a view of the repository for an agent that may run no command.

use std::fmt::Write;
use std::path::Path;

use serde::Deserialize;
use sprag_core::{Action, CallStatus, Need, Outcome, Subject};
use sprag_git::{Git, Repository, verified_common_dir};
use sprag_workspace::Located;
use tokio_util::sync::CancellationToken;

use crate::access::or_workspace;
use crate::{ToolError, Tools};

const MAX_COMMITS: &str = "--max-count=200";
const MAX_FILES: usize = 1000;
const MAX_NAMED_FILES: usize = 10;
const MAX_LINE_BYTES: usize = 2000;
const MAX_RESULT_BYTES: usize = 50 * 1024;
/// No program of the repository's runs, and no file's text appears under another's name.
const PLAIN: [&str; 5] = ["--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--ignore-submodules=dirty"];
const PLAIN_COMMITS: [&str; 3] = ["--no-show-signature", "--no-color", "--date=short"];

#[derive(Deserialize)]
pub(crate) struct GitView {
    operation: Operation,
    revision: Option<String>,
    path: Option<String>,
    offset: Option<usize>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Status,
    Diff,
    Log,
    Show,
    Blame,
}

impl GitView {
    pub(crate) fn path(&self) -> &str {
        or_workspace(&self.path)
    }

    fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or_default().trim()
    }

    /// The command that would show the same, for rules and hooks.
    pub(crate) fn command_line(&self) -> String {
        let command = format!("git {:?}", self.operation).to_lowercase();
        let words = [&*command, self.revision(), self.path.as_deref().unwrap_or_default()];
        words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }

    /// It is a read. But what a rule denies as a command is denied here too.
    pub(crate) fn needs(&self, tools: &Tools) -> Result<Vec<Need>, ToolError> {
        let line = self.command_line();
        let is_denied = tools.policy.action("bash", &Subject::exact(&line), &[]) == Action::Deny;
        let mut needs = tools.read_needs(self.path())?;
        needs.extend(is_denied.then(|| Need::new("bash", &line, &line)));
        Ok(needs)
    }

    pub(crate) async fn run(
        self,
        tools: &Tools,
        permitted: &str,
        cancel: &CancellationToken,
    ) -> Result<Outcome, ToolError> {
        let start = tools.locate_again(self.path(), permitted)?;
        let view = View::open(tools, &start, cancel)?;
        let (revision, scope) = (view.resolve(self.revision()).await?, &*view.scope);
        let commit = revision.as_deref().unwrap_or("HEAD");
        let mut text = match self.operation {
            Operation::Status => view.status().await?,
            Operation::Diff => view.patch(&["diff", commit]).await?,
            Operation::Log => {
                let options = ["--format=%h %ad %an: %s", MAX_COMMITS, commit, "--", scope];
                view.git.run(&[&["log"], &PLAIN_COMMITS[..], &options].concat()).await?
            }
            _ if commit.contains("..") => return Err(ToolError::new("show and blame take one commit, not a range.")),
            Operation::Show => {
                let options = ["--format=medium", "--max-count=1", commit, "--"];
                let message = view.git.run(&[&["log"], &PLAIN_COMMITS[..], &options].concat()).await?;
                let show = ["show", "--no-show-signature", "--format=", "-m", "--first-parent", commit];
                format!("{message}\n\n{}", view.patch(&show).await?)
            }
            Operation::Blame if start.absolute().is_dir() => return Err(ToolError::new("blame needs a file's path.")),
            Operation::Blame => {
                let blame = ["blame", "--no-textconv", "--no-ignore-revs-file", "--date=short"];
                view.git.run(&[&blame[..], &Vec::from_iter(revision.as_deref()), &["--", scope]].concat()).await?
            }
        };
        let show = move |tools: &Tools| {
            // Before it is cut, which could leave half a secret.
            tools.mask().hide(&mut text);
            Ok(Outcome::new(CallStatus::Completed, page(&text, self.offset.unwrap_or(1).max(1))?))
        };
        tools.blocking(show).await
    }
}

struct View<'a> {
    tools: &'a Tools,
    git: Git,
    start: &'a Located,
    /// `start`, as git names it.
    scope: String,
}

impl<'a> View<'a> {
    fn open(tools: &'a Tools, start: &'a Located, cancel: &CancellationToken) -> Result<Self, ToolError> {
        let worktree = &tools.worktree;
        if !tools.has_repository() {
            return Err(ToolError::new("The workspace is not in a git repository of its own."));
        }
        let Ok(scope) = start.absolute().strip_prefix(worktree) else {
            return Err(ToolError::new(format!("{} is outside the repository.", start.name())));
        };
        // The repository's settings could otherwise name another work tree, or follow a file to a protected name.
        let git = Git::in_folder(worktree).with_env("GIT_WORK_TREE", worktree).with_config("log.follow", "false");
        let git = git.with_config("core.quotePath", "false").with_cancel(cancel.clone());
        let scope = if scope.as_os_str().is_empty() { ".".into() } else { scope.to_string_lossy().into_owned() };
        Ok(Self { tools, git, start, scope })
    }

    /// Git gets only the ids of commits. Any other revision could be an option, or name a protected file's contents.
    async fn resolve(&self, revision: &str) -> Result<Option<String>, ToolError> {
        if revision.is_empty() {
            return Ok(None);
        }
        let range = ["...", ".."].into_iter().find_map(|dots| Some((dots, revision.split_once(dots)?)));
        Ok(Some(match range {
            Some((dots, (from, to))) => format!("{}{dots}{}", self.commit(from).await?, self.commit(to).await?),
            None => self.commit(revision).await?,
        }))
    }

    async fn commit(&self, name: &str) -> Result<String, ToolError> {
        let peeled = format!("{}^{{commit}}", if name.is_empty() { "HEAD" } else { name });
        let is_name = !name.starts_with(['-', '^']) && !name.contains([':', '\0']);
        let id = if is_name { self.git.query(&["rev-parse", "--verify", "--quiet", &peeled]).await? } else { None };
        id.filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit())).ok_or_else(|| {
            ToolError::new(format!(
                "{name:.100} is not a commit. Give a branch, tag or id, or a range such as main...HEAD."
            ))
        })
    }

    async fn status(&self) -> Result<String, ToolError> {
        let options = ["--porcelain", "-z", "--branch", "--no-renames", "--ignore-submodules=dirty", "--", &self.scope];
        let entries = self.git.entries(&[&["status"], &options[..]].concat()).await?;
        let line = |entry: &String| match entry.split_at_checked(3)? {
            ("## ", _) => Some(entry.clone()),
            (state, name) => self.name_to_list(name).map(|name| format!("{state}{name}")),
        };
        Ok(entries.iter().filter_map(line).collect::<Vec<_>>().join("\n"))
    }

    /// `None` if the rules hide even that the file exists.
    fn name_to_list(&self, name: &str) -> Option<String> {
        let file = self.tools.worktree.join(name);
        self.tools.may_list(&file, self.start).then(|| self.tools.name_of(&file))
    }

    /// The changes of the files that `read` would show. They are named one by one, so that no other can slip in.
    async fn patch(&self, command: &[&str]) -> Result<String, ToolError> {
        let names = self.git.entries(&[command, &PLAIN, &["--name-only", "-z", "--", &self.scope]].concat()).await?;
        let (mut shown, protected): (Vec<&str>, Vec<&str>) = {
            let may_show = self.tools.may_show(self.start);
            names.iter().map(String::as_str).partition(|name| may_show(&self.tools.worktree.join(name)))
        };
        let count = shown.len();
        shown.truncate(MAX_FILES);
        // A file may have become a folder, and its name would then take in all that is there.
        shown.retain(|name| !protected.iter().any(|other| Path::new(other).starts_with(name)));
        let mut text = String::new();
        if count > MAX_FILES {
            writeln!(text, "({MAX_FILES} of {count} files are shown. Narrow the path.)")?;
        }
        let named: Vec<_> = protected.iter().filter_map(|name| self.name_to_list(name)).take(MAX_NAMED_FILES).collect();
        if !named.is_empty() {
            writeln!(text, "(Protected files are left out: {}.)", named.join(", "))?;
        }
        if !shown.is_empty() {
            text += &self.git.run(&[command, &PLAIN, &["--"], &shown].concat()).await?;
        }
        Ok(text)
    }
}

fn page(text: &str, first: usize) -> Result<String, ToolError> {
    let mut page = String::new();
    for (number, line) in (1..).zip(text.lines()).skip(first - 1) {
        if page.len() >= MAX_RESULT_BYTES {
            write!(page, "(There is more: {} lines in all. Continue with offset {number}.)", text.lines().count())?;
            break;
        }
        let mark = if line.len() > MAX_LINE_BYTES { " … (line cut)" } else { "" };
        writeln!(page, "{}{mark}", &line[..line.floor_char_boundary(MAX_LINE_BYTES)])?;
    }
    Ok(if page.is_empty() { "Nothing to show.".into() } else { page })
}

impl Tools {
    /// A `.git` that only points to some other repository does not count, since a command may have written it.
    pub(crate) fn has_repository(&self) -> bool {
        Repository::at(&self.worktree).is_some_and(|repository| {
            repository.common_dir().starts_with(&self.worktree) || verified_common_dir(&self.worktree).is_some()
        })
    }
}
