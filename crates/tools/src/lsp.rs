//! Language servers: when one may start, the errors that follow an edit, and the `lsp` tool.

use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use sprag_core::{Action, CallStatus, Change, Need, Outcome, ToolDetail, ToolKind, Verdict, Version};
use sprag_lsp::{Catalog, CheckResult, Found, Launch, Location, LspError, NameAt, Query};
use sprag_workspace::{Located, MAX_FILE_BYTES};
use tokio_util::sync::CancellationToken;

use crate::{ToolError, Tools};

/// How many of an edit's files one server checks.
const MAX_CHECKED_FILES: usize = 10;
const MAX_SHOWN_ERRORS: usize = 20;
const MAX_SHOWN_PLACES: usize = 200;
const MAX_LINE_CHARS: usize = 200;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Lsp {
    pub(crate) file_path: String,
    operation: Operation,
    line: Option<usize>,
    symbol: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Definition,
    References,
    Symbols,
}

impl Lsp {
    pub(crate) fn needs(&self, tools: &Tools) -> Result<Vec<Need>, ToolError> {
        self.query()?;
        Ok(tools.read_needs(&self.file_path)?.into_iter().chain([Need::new("lsp", "*", "*")]).collect())
    }

    fn query(&self) -> Result<Query, ToolError> {
        let symbol = self.symbol.as_deref().map(str::trim).filter(|it| !it.is_empty()).map(String::from);
        match (self.operation, self.line, symbol) {
            (Operation::Symbols, _, name) => Ok(name.map_or(Query::Outline, Query::Search)),
            (Operation::Definition, Some(line), Some(name)) => Ok(Query::Definition(NameAt { line, name })),
            (Operation::References, Some(line), Some(name)) => Ok(Query::References(NameAt { line, name })),
            _ => Err(ToolError::new("Not run: definition and references need both line and symbol.")),
        }
    }

    pub(crate) async fn run(
        self,
        tools: &Tools,
        permitted: String,
        cancel: &CancellationToken,
    ) -> Result<Outcome, ToolError> {
        let (query, typed) = (self.query()?, self.file_path);
        let (file, launch) = tools
            .blocking(move |tools| {
                let file = tools.locate_again(&typed, &permitted)?;
                tools.check_exists(&file)?;
                tools.server_to_ask(&file).map(|launch| (file, launch))
            })
            .await?;
        let name = launch.name.clone();
        match cancel.run_until_cancelled(tools.language_servers.find(launch, file.absolute(), query)).await {
            Some(Ok(found)) => tools.blocking(move |tools| Ok(tools.list_places(found, &file))).await,
            Some(Err(LspError::Query(why))) => Err(ToolError::new(format!("No answer: {why}."))),
            Some(Err(error)) => {
                Err(ToolError::caused_by(format!("The language server {name} cannot help: {error}. Use grep."), error))
            }
            None => Ok(Outcome::not_run()),
        }
    }
}

impl Tools {
    /// Depends on neither the mode nor the workspace's files, so that the tool list stays the same. Blocks.
    pub fn offers_lsp(&self) -> bool {
        self.catalog().installed().any(|launch| self.action_on(&launch.command) == Action::Allow)
    }

    fn catalog(&self) -> Catalog<'_> {
        Catalog { settings: &self.lsp, workspace: self.workspace.root(), env: self.secrets.command_env(&[]) }
    }

    /// A server can run the project's code, so it is used only where its command could run without a question.
    fn servers_for(&self, file: &Path) -> Vec<Launch> {
        let catalog = self.catalog();
        let allowed = catalog.serving(file).filter(|launch| self.action_on(&launch.command) == Action::Allow);
        let confine = |mut launch: Launch| {
            launch.wrapper = self.confinement().ok()?;
            Some(launch)
        };
        if file.starts_with(self.workspace.root()) { allowed.filter_map(confine).collect() } else { Vec::new() }
    }

    fn server_to_ask(&self, file: &Located) -> Result<Launch, ToolError> {
        let Some(launch) = self.servers_for(file.absolute()).into_iter().next() else {
            return Err(ToolError::new(format!("No language server is available for {}. Use grep.", file.name())));
        };
        let may_start = self.policy.judge(ToolKind::Execute, &[], &[]) == Verdict::Allow;
        if !may_start && !self.language_servers.has(&launch) {
            return Err(ToolError::new("Plan mode starts no language server, as one can run project code. Use grep."));
        }
        Ok(launch)
    }

    /// Each place with its line, unless `read` would have to ask for that. Blocks.
    fn list_places(&self, Found { places, gaps }: Found, start: &Located) -> Outcome {
        let may_show = self.may_show(start);
        let content = |path: &Path| {
            let file = self.locate(path.to_str()?).ok().filter(|it| it.is_inside() && may_show(it.absolute()))?;
            let mut bytes = Vec::new();
            self.workspace.open_file(&file).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
            Some(sprag_core::decode_text(&bytes).into_owned())
        };
        let mut lines = Vec::new();
        for in_file in places[..places.len().min(MAX_SHOWN_PLACES)].chunk_by(|a, b| a.path == b.path) {
            let (name, content) = (self.name_of(&in_file[0].path), content(&in_file[0].path).unwrap_or_default());
            lines.extend(in_file.iter().map(|Location { line, .. }| match content.lines().nth(line - 1) {
                Some(text) => format!("{name}:{line}: {:.MAX_LINE_CHARS$}", text.trim()),
                None => format!("{name}:{line}"),
            }));
        }
        match places.len() {
            0 => lines.push("Nothing found. A server that has just started may not know the whole project yet.".into()),
            count if count > MAX_SHOWN_PLACES => lines.push(format!("… {count} places in all.")),
            _ => {}
        }
        lines.extend(gaps.iter().map(|gap| format!("(This answer may be partial: {gap}. Check with grep.)")));
        Outcome {
            detail: ToolDetail::Search { found: places.len() as u64 },
            ..Outcome::new(CallStatus::Completed, lines.join("\n"))
        }
    }

    /// Tells the running servers of changes to files that they do not have open.
    pub(crate) fn announce(&self, changes: &[Change]) {
        let root = self.workspace.root();
        self.language_servers.announce(
            changes.iter().map(|it| (root.join(&it.path), it.before != Version::Absent, it.after != Version::Absent)),
        );
    }

    /// The servers to ask after an edit, each with its files. Blocks.
    pub(crate) fn checks_after(&self, changes: &[Change]) -> Vec<(Launch, Vec<PathBuf>)> {
        let mut checks: Vec<(Launch, Vec<PathBuf>)> = Vec::new();
        for change in changes.iter().filter(|change| matches!(change.after, Version::File { .. })) {
            let file = self.workspace.root().join(&change.path);
            for launch in self.servers_for(&file) {
                match checks.iter_mut().find(|(known, _)| *known == launch) {
                    Some((_, files)) if files.len() < MAX_CHECKED_FILES => files.push(file.clone()),
                    Some(_) => {}
                    None => checks.push((launch, vec![file.clone()])),
                }
            }
        }
        checks
    }

    /// What to add to an edit's result. Empty if there are no errors.
    pub(crate) async fn diagnose(&self, checks: Vec<(Launch, Vec<PathBuf>)>) -> String {
        let mut text = String::new();
        for CheckResult { server, errors } in self.language_servers.check(checks).await {
            let files = match errors {
                Ok(files) => files,
                Err(why) => {
                    let _ = write!(text, "\nThe language server {server} is not checking edits for now: {why}.");
                    continue;
                }
            };
            let errors: Vec<_> =
                files.iter().flat_map(|(file, errors)| errors.iter().map(move |it| (file, it))).collect();
            if !errors.is_empty() {
                let _ = write!(text, "\nErrors now, according to {server}:");
            }
            for (file, error) in errors.iter().take(MAX_SHOWN_ERRORS) {
                let _ = write!(text, "\n{}:{}:{}: {}", self.name_of(file), error.line, error.column, error.message);
            }
            if errors.len() > MAX_SHOWN_ERRORS {
                let _ = write!(text, "\n… and {} more.", errors.len() - MAX_SHOWN_ERRORS);
            }
        }
        text
    }
}
