//! Takes a call through its three stages.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use sprag_config::{Library, Programs, Secrets};
use sprag_core::{Author, Call, ContentId, IdSeed, Intent, Mask, Need, Outcome, Permit, Policy, Rule, SessionId};
use sprag_lsp::LanguageServers;
use sprag_workspace::Workspace;
use tokio_util::sync::CancellationToken;

use crate::input::{Input, parse};
use crate::webfetch::{FetchPolicy, WebFetch};
use crate::{Runner, ToolError, mcp};

/// All that the tools of one turn work with.
pub struct ToolContext {
    pub session: SessionId,
    pub workspace: Arc<Workspace>,
    pub runner: Runner,
    /// The root of the repository that holds the workspace, or else the workspace. Rules' paths start there.
    pub worktree: PathBuf,
    pub policy: Policy,
    /// The permissions that the policy denies for reasons of Sprag's own, each with its reason as a clause.
    pub withheld: Vec<(String, String)>,
    /// Whether the model's commands must write nothing.
    pub is_read_only: bool,
    pub language_servers: Arc<LanguageServers>,
    pub lsp: Programs,
    pub formatters: Programs,
    pub library: Arc<Library>,
    /// In the order of their names.
    pub mcp: Vec<Arc<sprag_mcp::Server>>,
    /// Whether the model is known to see images.
    pub takes_images: bool,
    /// The environment of commands, and what to mask in their output.
    pub secrets: Secrets,
    /// Absolute and without symlinks, like `artifact_dir`.
    pub data_dir: PathBuf,
    pub artifact_dir: PathBuf,
}

/// What the session knows when a call is about to start.
pub struct CallContext {
    /// Each file as the model last saw it.
    pub seen: HashMap<String, ContentId>,
    pub remembered: Vec<Rule>,
    /// The sessions of the subagents that have been started so far.
    pub subagents: Vec<SessionId>,
    /// A call that the user typed is not confined.
    pub author: Author,
    /// The id of the next job, if there is room for one.
    pub next_job: Option<u32>,
    pub seed: IdSeed,
}

#[derive(Clone)]
pub struct Tools {
    context: Arc<ToolContext>,
    credentials: Arc<OnceLock<Vec<PathBuf>>>,
}

impl std::ops::Deref for Tools {
    type Target = ToolContext;

    fn deref(&self) -> &ToolContext {
        &self.context
    }
}

impl Tools {
    pub fn new(context: ToolContext) -> Self {
        Self { context: Arc::new(context), credentials: Arc::default() }
    }

    /// The user's files of credentials, as the turn first found them. Blocks.
    pub(crate) fn credentials(&self) -> &[PathBuf] {
        self.credentials.get_or_init(|| self.runner.credentials())
    }

    /// The secrets as they are now.
    pub fn mask(&self) -> Mask {
        self.secrets.mask(self.workspace.root())
    }

    /// What must be permitted. Opens no file, so that a denied call learns nothing. Blocks.
    pub fn needs(&self, call: &Call) -> Result<Vec<Need>, ToolError> {
        self.unknown_arguments(call).map_or(Ok(()), |unknown| unknown.check())?;
        if let Some(request) = mcp::Request::of(call, self)? {
            return request.needs(self);
        }
        match Input::of(call)? {
            Input::Read(read) => self.read_needs(&read.file_path),
            Input::Glob(glob) => self.search_needs("glob", &glob.pattern, &glob.scope().start),
            Input::Grep(grep) => self.search_needs("grep", &grep.pattern, &grep.scope().start),
            Input::Git(git) => git.needs(self),
            Input::Lsp(lsp) => lsp.needs(self),
            Input::Edit(edit) => edit.needs(self),
            Input::Bash(bash) => Ok(self.with_line_needs(bash.needs(self)?, &bash.command, bash.workdir.as_deref())),
            Input::Job(job) => job.needs(self),
            Input::WebFetch(fetch) => fetch.needs(),
            Input::WebSearch(search) => search.needs(),
            Input::Task(task) => Ok(vec![task.need(self)]),
            Input::Skill(skill) => Ok(vec![Need::new("skill", &skill.name, &skill.name)]),
            Input::TodoWrite(_) | Input::Questions(_) => Ok(vec![Need::new(&call.tool, "*", "*")]),
        }
    }

    /// What a fetch needs for the address that its URL leads to. A DNS lookup reveals the name to others, so none is
    /// made until the URL is allowed. Blocks.
    pub fn address_need(&self, call: &Call, context: &CallContext) -> Result<Option<Need>, ToolError> {
        if call.tool == "webfetch" { parse::<WebFetch>(call)?.address_need(self, call, context) } else { Ok(None) }
    }

    /// Fixes what the call will do, without doing it. `needs` are the ones that were judged. Blocks.
    pub fn intend(&self, call: &Call, needs: &[Need], context: &CallContext) -> Result<Intent, ToolError> {
        if let Some(request) = mcp::Request::of(call, self)? {
            return Ok(request.intent());
        }
        let read = |path: &str| Ok(Intent::Read { path: self.locate(path)?.name().into() });
        let intent = match Input::of(call)? {
            Input::Read(input) => read(&input.file_path),
            Input::Glob(glob) => read(&glob.scope().start),
            Input::Grep(grep) => read(&grep.scope().start),
            Input::Git(git) => read(git.path()),
            Input::Lsp(lsp) => read(&lsp.file_path),
            Input::Edit(edit) => edit.intend(self, context),
            Input::Bash(bash) => bash.intend(self, context),
            Input::Job(job) => Ok(job.intent()),
            Input::WebFetch(_) => Ok(WebFetch::intend(needs, context)),
            Input::WebSearch(_) => Ok(Intent::Fetch { approved: Vec::new(), remembered: Vec::new() }),
            Input::Task(task) => task.intend(self, context),
            Input::Questions(questions) => questions.intend(context),
            Input::TodoWrite(_) | Input::Skill(_) => Ok(Intent::Internal),
        }?;
        let paths = match &intent {
            Intent::Read { path } if matches!(&*call.tool, "read" | "lsp" | "git") => vec![path],
            Intent::Edit { changes, .. } => changes.iter().map(|change| &change.path).collect(),
            _ => Vec::new(),
        };
        // Paths were resolved twice, and a symlink may have changed in between.
        let judged: HashSet<_> = needs.iter().flat_map(|need| &need.subjects).map(|it| &it.spelling.text).collect();
        match paths.into_iter().find(|path| !judged.contains(&self.rule_name(&self.workspace.root().join(path)))) {
            Some(path) => Err(ToolError::new(format!("The way to {path} has just changed. Make the call again."))),
            None => Ok(intent),
        }
    }

    /// Brings a started call to its outcome. With `cancel` fired, a command that has not begun never will.
    pub async fn run(
        &self,
        permit: Permit<'_>,
        on_output: &mut (dyn FnMut(&str) + Send),
        asker: &dyn sprag_mcp::Asker,
        cancel: &CancellationToken,
    ) -> Outcome {
        let (call, intent) = (permit.call(), permit.intent().clone());
        let (id, cancelled) = (call.id.clone(), cancel.clone());
        if let Ok(Some(request)) = mcp::Request::of(call, self) {
            return Box::pin(request.run(self, id, asker, cancel)).await.unwrap_or_else(Outcome::from);
        }
        let outcome = match (Input::of(call), intent) {
            (Ok(Input::Bash(bash)), intent) => bash.run(self, id, intent, on_output, cancel).await,
            (Ok(Input::WebFetch(fetch)), Intent::Fetch { approved, remembered }) => {
                Box::pin(fetch.run(
                    FetchPolicy { tools: self, approved: &approved, remembered: &remembered },
                    &id,
                    cancel,
                ))
                .await
            }
            (Ok(Input::TodoWrite(todos)), _) => todos.run(),
            (Ok(Input::Skill(skill)), _) => skill.run(self),
            (_, Intent::Edit { changes, note }) => Box::pin(self.apply(id, changes, note, cancel)).await,
            (Ok(Input::Git(git)), Intent::Read { path }) => Box::pin(git.run(self, &path, cancel)).await,
            (Ok(Input::Lsp(lsp)), Intent::Read { path }) => Box::pin(lsp.run(self, path, cancel)).await,
            (Ok(Input::Read(read)), Intent::Read { path }) => self.blocking(move |tools| read.run(tools, &path)).await,
            (Ok(Input::Glob(glob)), Intent::Read { path }) => {
                self.blocking(move |tools| glob.run(tools, &path, &cancelled)).await
            }
            (Ok(Input::Grep(grep)), Intent::Read { path }) => {
                self.blocking(move |tools| grep.run(tools, &path, &cancelled)).await
            }
            // Only a version with other tools can have recorded this.
            _ => Ok(Outcome::unknown()),
        };
        outcome.unwrap_or_else(Outcome::from)
    }

    /// Runs file work off the runtime's threads. A panic in it costs one call.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let tools = self.clone();
        tokio::task::spawn_blocking(move || work(&tools)).await?
    }
}
