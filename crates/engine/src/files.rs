//! A folder's files, for a front end that shows them. The rules and masks of the model's tools apply.

use std::path::Path;
use std::sync::Arc;

use sprag_config::{ConfigError, Settings};
use sprag_core::{Baseline, Mask, Mode, SessionId};
use sprag_providers::Catalog;
use sprag_store::UsedFolder;
use sprag_tools::{BrowseError, Browser, Content, Entry, LineMatch, Runner, Symbol, ToolContext, Tools};
use tokio_util::sync::CancellationToken;

use crate::{Engine, Error, Paths, clock};

const MAX_FOUND_PATHS: usize = 200;
const MAX_FOUND_LINES: usize = 1000;
const MAX_FOUND_SYMBOLS: usize = 200;

/// It holds the settings as they were when it was made, so make one for each request.
pub struct Files {
    tools: Tools,
    browser: Arc<Browser>,
    /// Why only names are given out.
    contents_refusal: Option<String>,
}

impl Engine {
    /// Where a project waits for trust its rules are not known, so only names are given out.
    pub async fn files(&self, directory: &str) -> Result<Files, Error> {
        let (engine, directory) = (self.clone(), directory.to_owned());
        tokio::task::spawn_blocking(move || Files::open(&engine, &directory)).await?
    }

    /// The folders of one principal's sessions, or of all, the most recently used first. Checkouts are left out.
    pub async fn used_folders(&self, principal: Option<String>) -> Result<Vec<UsedFolder>, Error> {
        let mut folders = self.0.store.folders(principal).await?;
        folders.retain(|folder| !Path::new(&folder.directory).starts_with(self.data_dir()));
        Ok(folders)
    }
}

impl Files {
    fn open(engine: &Engine, directory: &str) -> Result<Self, Error> {
        let (folder, env) = (Path::new(directory), engine.env());
        if !folder.is_dir() {
            return Err(Error::NotFound("folder"));
        }
        if folder.canonicalize().is_ok_and(|real| real.starts_with(engine.data_dir())) {
            return Err(Error::Denied(format!("{directory:.500} is in Sprag's own data folder")));
        }
        let (settings, contents_refusal) = match Settings::load(folder, env) {
            Err(ConfigError::Untrusted(why)) => (Settings::load_users(folder, env)?, Some(why)),
            settings => (settings?, None),
        };
        let (workspace, session) = (engine.workspace(directory)?, SessionId::new(clock::id_seed()));
        let secrets = crate::secrets::gather(&Catalog::new(&settings, env), &settings, env);
        let tools = Tools::new(ToolContext {
            runner: Runner::new(
                engine.0.shell.clone(),
                workspace.root(),
                settings.sandbox.clone(),
                secrets.clone(),
                env,
            ),
            worktree: sprag_git::worktree_of(workspace.root()).unwrap_or(workspace.root()).into(),
            workspace,
            policy: settings.policy(Mode::Plan, Baseline::Trusting, settings.library.default_agent(), &[]),
            withheld: Vec::new(),
            is_read_only: true,
            language_servers: engine.0.language_servers.clone(),
            lsp: settings.lsp,
            formatters: settings.formatters,
            library: settings.library,
            mcp: Vec::new(),
            takes_images: true,
            secrets,
            data_dir: engine.0.data_dir.clone(),
            // No session has this id, so no session's artifacts are in reach.
            artifact_dir: engine.0.store.artifact_dir(&session),
            session,
        });
        Ok(Self { browser: Browser::new(tools.clone())?.into(), tools, contents_refusal })
    }

    /// Refuses from now on, for this reason, all that would show what a file holds.
    pub fn names_only(self, why: String) -> Self {
        Self { contents_refusal: self.contents_refusal.or(Some(why)), ..self }
    }

    pub fn mask(&self) -> Mask {
        self.tools.mask()
    }

    /// Whether a listing may have this relative path.
    pub fn may_name(&self, path: &str) -> bool {
        self.browser.may_name(path.as_ref())
    }

    /// Tells of which relative paths a diff may show lines.
    pub fn may_show(&self) -> impl Fn(&str) -> bool + Sync {
        let may_show = self.browser.may_show();
        move |path| self.contents_refusal.is_none() && may_show(path.as_ref())
    }

    /// The entries of one folder, folders first.
    pub async fn list(&self, path: &str) -> Result<Vec<Entry>, Error> {
        let path = path.to_owned();
        self.blocking(move |browser| browser.list(&path)).await
    }

    /// The relative paths that fit a few letters, the best first. A folder's ends in a slash.
    pub async fn find(
        &self,
        query: &str,
        is_wanted: impl Fn(&str) -> bool + Send + 'static,
        limit: usize,
    ) -> Result<Vec<String>, Error> {
        let (query, root) = (query.to_owned(), self.tools.workspace.root().to_string_lossy().into_owned());
        self.blocking(move |browser| {
            let paths = Paths::walk(&root);
            let found = paths.matching(&query).filter(|path| is_wanted(path) && browser.may_name(path.as_ref()));
            Ok(found.take(limit.min(MAX_FOUND_PATHS)).cloned().collect())
        })
        .await
    }

    /// `None` if there is no such file.
    pub async fn read(&self, path: &str) -> Result<Option<Content>, Error> {
        self.check_contents()?;
        let path = path.to_owned();
        self.blocking(move |browser| browser.read(&path)).await
    }

    /// The first lines that match a regular expression. Dropping the future stops the search.
    pub async fn search(&self, pattern: &str, limit: usize) -> Result<Vec<LineMatch>, Error> {
        self.check_contents()?;
        let (pattern, cancel) = (pattern.to_owned(), CancellationToken::new());
        let _stop = cancel.clone().drop_guard();
        self.blocking(move |browser| browser.search(&pattern, limit.min(MAX_FOUND_LINES), &cancel)).await
    }

    /// What the language servers know that are running already. None is started, since it could run the project's code.
    pub async fn symbols(&self, query: &str) -> Result<Vec<Symbol>, Error> {
        self.check_contents()?;
        let symbols = self.tools.language_servers.symbols(self.tools.workspace.root(), query).await;
        let tools = self.tools.clone();
        self.blocking(move |browser| {
            let (may_show, mask) = (browser.may_show(), tools.mask());
            let is_shown = |symbol: &Symbol| {
                !mask.finds_in(symbol.name.as_bytes()) && symbol.path.canonicalize().is_ok_and(|real| may_show(&real))
            };
            Ok(symbols.into_iter().filter(is_shown).take(MAX_FOUND_SYMBOLS).collect())
        })
        .await
    }

    fn check_contents(&self) -> Result<(), Error> {
        self.contents_refusal.clone().map_or(Ok(()), |why| Err(Error::Denied(why)))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Browser) -> Result<T, BrowseError> + Send + 'static,
    ) -> Result<T, Error> {
        let browser = self.browser.clone();
        Ok(tokio::task::spawn_blocking(move || work(&browser)).await??)
    }
}

impl From<BrowseError> for Error {
    fn from(error: BrowseError) -> Self {
        match error {
            BrowseError::Denied(why) => Self::Denied(why),
            BrowseError::Failed(problem) => Self::Invalid(problem),
        }
    }
}
