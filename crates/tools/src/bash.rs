//! The `bash` tool.

use std::time::Duration;

use serde::Deserialize;
use sprag_core::{ArtifactId, CallId, CallStatus, Intent, Need, Outcome};
use sprag_shell::{End, Job, Report};
use tokio_util::sync::CancellationToken;

use crate::access::or_workspace;
use crate::{ToolError, Tools};

const DEFAULT_TIMEOUT_MS: u64 = 2 * 60 * 1000;
const MAX_TIMEOUT_MS: u64 = 6 * 60 * 60 * 1000;

#[derive(Deserialize)]
pub(crate) struct Bash {
    command: String,
    timeout: Option<u64>,
    workdir: Option<String>,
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
        let leave = tools.leave_need(&tools.locate(or_workspace(&self.workdir))?);
        Ok(leave.into_iter().chain([sprag_shell::need_of(&self.command)]).collect())
    }

    pub(crate) fn intend(&self, tools: &Tools) -> Result<Intent, ToolError> {
        let folder = tools.locate(or_workspace(&self.workdir))?;
        if !folder.absolute().is_dir() {
            return Err(ToolError(format!("Not run: the folder {} does not exist.", folder.absolute().display())));
        }
        // A workspace that cannot be tracked still runs commands; their outcome says so.
        Ok(Intent::Command { mark: tools.workspace.mark().ok() })
    }

    pub(crate) async fn run(
        self,
        tools: &Tools,
        call: CallId,
        mark: Option<String>,
        on_output: &mut (dyn FnMut(&str) + Send),
        cancel: &CancellationToken,
    ) -> Result<Outcome, ToolError> {
        let timeout = Duration::from_millis(self.timeout_ms());
        let artifact = ArtifactId::output_of(&call);
        let artifact_path = tools.artifact_dir.join(artifact.as_str());
        let job = Job {
            session: tools.session.clone(),
            call: call.clone(),
            directory: tools.workspace.root().join(or_workspace(&self.workdir)),
            script: self.command,
            env: tools.env.clone(),
            timeout,
            artifact: artifact_path.clone(),
        };
        let report = tools.shell.run(job, on_output, cancel).await?;
        let mut outcome = outcome_of(&report, timeout);
        if report.cut {
            outcome.text += &format!("\nMore of the output is in {}", artifact_path.display());
            outcome.output_artifact = Some(artifact);
        }
        let finish = move |tools: &Tools| match mark.map(|mark| tools.workspace.changes_since(&mark)) {
            Some(Ok(changes)) => Ok(tools.with_changes(&call, outcome, changes)),
            Some(Err(_)) | None => Ok(Outcome { untracked: true, ..outcome }),
        };
        tools.blocking(finish).await
    }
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
