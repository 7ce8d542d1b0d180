//! The `bash` tool.

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;
use sprag_core::{ArtifactId, Author, CallId, CallStatus, Intent, Need, Outcome};
use sprag_shell::{End, Job, Report, Sandbox, ShellError};
use tokio_util::sync::CancellationToken;

use crate::access::or_workspace;
use crate::{Occasion, ToolError, Tools, check};

const DEFAULT_TIMEOUT_MS: u64 = 2 * 60 * 1000;
const MAX_TIMEOUT_MS: u64 = 6 * 60 * 60 * 1000;
const MAX_WRITABLE_PATHS: usize = 32;

#[derive(Deserialize)]
pub(crate) struct Bash {
    pub(crate) command: String,
    timeout: Option<u64>,
    pub(crate) workdir: Option<String>,
    writable: Option<Vec<String>>,
}

impl Bash {
    fn timeout_ms(&self) -> u64 {
        self.timeout.filter(|ms| *ms > 0).unwrap_or(DEFAULT_TIMEOUT_MS)
    }

    pub(crate) fn needs(&self, tools: &Tools) -> Result<Vec<Need>, ToolError> {
        if self.command.trim().is_empty() {
            return Err(ToolError("Not run: the command is empty.".into()));
        }
        if self.timeout_ms() > MAX_TIMEOUT_MS {
            return Err(ToolError(format!("Not run: timeout is in milliseconds, and at most {MAX_TIMEOUT_MS}.")));
        }
        let mut needs = Vec::from_iter(tools.leave_need(&tools.locate(or_workspace(&self.workdir))?));
        for path in self.asked_paths(tools)? {
            let folder = if path.is_file() { path.parent().unwrap_or(&path) } else { &path };
            needs.extend(tools.folder_need(folder).filter(|need| !needs.contains(need)));
        }
        needs.push(sprag_shell::need_of(&self.command));
        Ok(needs)
    }

    fn asked_paths(&self, tools: &Tools) -> Result<Vec<PathBuf>, ToolError> {
        let asked = self.writable.as_deref().unwrap_or_default();
        if asked.len() > MAX_WRITABLE_PATHS {
            return Err(ToolError(format!("Not run: writable takes at most {MAX_WRITABLE_PATHS} paths.")));
        }
        let env = tools.secrets.command_env(&[]);
        let home = env.iter().find(|(name, _)| name == "HOME").map_or("~", |(_, home)| home);
        let expanded = asked.iter().map(|path| match path.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{home}{rest}"),
            _ => path.clone(),
        });
        expanded
            .map(|path| {
                Ok(tools.locate(path.strip_suffix('/').filter(|it| !it.is_empty()).unwrap_or(&path))?.absolute().into())
            })
            .collect()
    }

    pub(crate) fn intend(&self, tools: &Tools, occasion: &Occasion) -> Result<Intent, ToolError> {
        let folder = tools.locate(or_workspace(&self.workdir))?;
        if !folder.absolute().is_dir() {
            return Err(ToolError(format!("Not run: the folder {} does not exist.", folder.absolute().display())));
        }
        let is_confined = tools.sandbox.enabled && occasion.author != Author::User;
        let mut writable = tools.policy.open_folders(&occasion.remembered).filter(|_| is_confined);
        if let Some(writable) = &mut writable {
            // Working in a folder outside has just been permitted, like the paths that were asked for.
            let outside = (!folder.is_inside()).then(|| folder.absolute().to_owned());
            let granted = self.asked_paths(tools)?.into_iter().chain(outside).chain(tools.sandbox.writable.clone());
            writable.extend(granted.map(|path| path.to_string_lossy().into_owned()));
        }
        // A workspace that cannot be tracked still runs commands; their outcome says so.
        Ok(Intent::Command {
            mark: tools.workspace.mark().ok(),
            writable,
            network: tools.sandbox.network || !is_confined,
        })
    }

    pub(crate) async fn run(
        self,
        tools: &Tools,
        call: CallId,
        mark: Option<String>,
        sandbox: Option<Sandbox>,
        on_output: &mut (dyn FnMut(&str) + Send),
        cancel: &CancellationToken,
    ) -> Result<Outcome, ToolError> {
        let timeout = Duration::from_millis(self.timeout_ms());
        let artifact = ArtifactId::output_of(&call);
        let artifact_path = tools.artifact_dir.join(artifact.as_str());
        let advice = sandbox.as_ref().map(advice);
        let is_check = check::is_known_check(&self.command);
        let job = Job {
            sandbox,
            session: tools.session.clone(),
            call: call.clone(),
            directory: tools.workspace.root().join(or_workspace(&self.workdir)),
            script: self.command,
            env: tools.secrets.command_env(&[]),
            timeout,
            artifact: artifact_path.clone(),
        };
        let report = match tools.shell.run(job, on_output, cancel).await {
            Err(error @ ShellError::File { .. }) => {
                let text = format!("{}\n({error})", Outcome::unknown().text);
                return Ok(Outcome { text, untracked: true, ..Outcome::unknown() });
            }
            report => report?,
        };
        let mut outcome = outcome_of(&report, timeout);
        outcome.check = is_check.then_some(outcome.exit_code == Some(0));
        if let Some(advice) = advice.filter(|_| report.blocked) {
            outcome.text += &advice;
        }
        if report.cut {
            outcome.text += &format!("\nMore of the output is in {}", artifact_path.display());
            outcome.output_artifact = Some(artifact);
        }
        // With no known end, the user's later work could not be told from the command's, so nothing is credited.
        let (ended_at, is_unknown) = (report.ended_at.unwrap_or(UNIX_EPOCH), report.end == End::Unknown);
        let finish = move |tools: &Tools| match mark.map(|mark| tools.workspace.changes_since(&mark, ended_at)) {
            Some(Ok(changes)) if !is_unknown => Ok(tools.with_changes(&call, outcome, changes)),
            _ => Ok(Outcome { untracked: true, ..outcome }),
        };
        tools.blocking(finish).await
    }
}

impl Tools {
    pub(crate) fn sandbox(&self, writable: Option<Vec<String>>, network: bool) -> Option<Sandbox> {
        let mut sandbox = match writable {
            Some(_) => Sandbox::around(self.workspace.root(), &self.secrets.command_env(&[])),
            None if network => return None,
            None => Sandbox::unconfined_files(),
        };
        sandbox.writable.extend(writable.into_iter().flatten().map(PathBuf::from));
        Some(Sandbox { network, ..sandbox })
    }
}

fn advice(sandbox: &Sandbox) -> String {
    let network = if sandbox.network { "" } else { " The user has also cut commands off from the network." };
    format!(
        "\nThe sandbox may have blocked it. It lets commands write only to the workspace, temporary folders and build caches. If this one \
         must write elsewhere, call it again with those paths in `writable`, and the user will be asked.{network}"
    )
}

fn outcome_of(report: &Report, timeout: Duration) -> Outcome {
    let (status, ending) = match report.end {
        End::Exited(code) => (CallStatus::Completed, format!("Exit code {code}")),
        End::Signalled(signal) => (CallStatus::Completed, format!("Killed by signal {signal}")),
        End::TimedOut => {
            let ms = timeout.as_millis();
            (
                CallStatus::Completed,
                format!("Timed out after {ms} ms and was stopped. Raise timeout if it needs longer."),
            )
        }
        End::Cancelled => (CallStatus::Cancelled, "Stopped before it finished, because the turn ended.".into()),
        End::NotStarted => return Outcome::not_run(),
        End::Unknown => (CallStatus::Unknown, Outcome::unknown().text),
    };
    let gap = if report.output.is_empty() || report.output.ends_with('\n') { "" } else { "\n" };
    let exit_code = if let End::Exited(code) = report.end { Some(code) } else { None };
    Outcome { exit_code, ..Outcome::new(status, format!("{}{gap}[{ending}]", report.output)) }
}
