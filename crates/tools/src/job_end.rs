//! Makes the outcome of a job that has ended. It needs no turn and no settings, since there may be neither by then.

use std::path::PathBuf;
use std::sync::Arc;

use sprag_core::{ArtifactId, Call, CallStatus, Exit, FileChanges, Intent, Job, JournalId, Mask, Outcome, SessionId};
use sprag_shell::{CommandResult, End, Sandbox, Shell};
use sprag_workspace::Workspace;

use crate::tracking::{list_changes, read_own};
use crate::{advice, check};

/// How much of a job's output the model is shown at a time.
const LAST_OUTPUT_BYTES: usize = 6000;

/// The end of `output`, as whole lines where it has any.
pub fn last_output(output: &str) -> String {
    let start = output.ceil_char_boundary(output.len().saturating_sub(LAST_OUTPUT_BYTES));
    let mut text = output[start..].replace("\r\n", "\n");
    if start > 0 {
        let lines = text.split_once('\n').map(|(_, rest)| rest).filter(|rest| !rest.is_empty());
        text = format!("[... earlier output left out ...]\n{}", lines.unwrap_or(&text));
    }
    text.extend((!text.is_empty() && !text.ends_with('\n')).then_some('\n'));
    text
}

pub struct JobCollector<'a> {
    pub shell: &'a Shell,
    pub session: &'a SessionId,
    /// `None` if its folder is gone.
    pub workspace: Option<Arc<Workspace>>,
    pub artifact_dir: PathBuf,
    pub mask: Mask,
}

impl JobCollector<'_> {
    /// `call` has started the job. `None` while that runs.
    pub async fn collect(self, job: &Job, call: Call) -> Option<Outcome> {
        let (call, is_ampersand) = (Call { id: job.record(), ..call }, job.is_ampersand);
        let is_confined = matches!(&call.intent, Some(Intent::Command { grants, .. }) if grants.writable.is_some());
        let sandbox = self.workspace.as_ref().filter(|_| is_confined).map(|it| Sandbox::around(it.root(), &[]));
        let artifact = self.artifact_dir.join(ArtifactId::output_of(&call.id).as_str());
        let report =
            self.shell.collect(self.session, &call.id, self.mask, artifact.clone(), sandbox).await.transpose()?;
        let (workspace, journal) = (self.workspace, JournalId { session: self.session.clone(), call: call.id.clone() });
        let describe = move || {
            let is_whole = report.as_ref().is_ok_and(|report| report.end != End::Unknown && !report.journal_failed);
            let files = if is_ampersand {
                // Its writes go to the journal of its command, whose outcome has named that already.
                Some(FileChanges::default())
            } else {
                workspace.as_ref().and_then(|workspace| files_of(workspace, &journal, &call, is_whole))
            };
            let outcome = match report {
                Ok(report) => outcome_of(&report, &call, artifact, workspace.as_deref()),
                Err(error) => Outcome { text: format!("{}\n({error})", Outcome::unknown().text), ..Outcome::unknown() },
            };
            Outcome { files: files.unwrap_or(FileChanges { untracked: true, ..FileChanges::default() }), ..outcome }
        };
        tokio::task::spawn_blocking(describe).await.ok()
    }
}

/// Blocks.
fn outcome_of(report: &CommandResult, call: &Call, artifact: PathBuf, workspace: Option<&Workspace>) -> Outcome {
    let (status, ending) = match report.end {
        End::Exited(code) => (CallStatus::Completed, format!("Exit code {code}")),
        End::Signalled(signal) => (CallStatus::Completed, format!("Killed by signal {signal}")),
        End::TimedOut => (CallStatus::Completed, "Stopped at its timeout".into()),
        End::Cancelled | End::NotStarted => (CallStatus::Cancelled, "Stopped before it finished".into()),
        End::Unknown => (CallStatus::Unknown, Outcome::unknown().text),
    };
    let mut outcome = Outcome::new(status, format!("{}[{ending}]", last_output(&report.output)));
    let command = crate::title_of(&call.tool, &call.arguments).unwrap_or_default();
    let code = if let End::Exited(code) = report.end { Some(code) } else { None };
    // A watcher of tests that is stopped has neither passed nor failed.
    outcome.detail =
        Exit { code, check: code.filter(|_| check::is_known_check(&command)).map(|code| code == 0) }.into();
    if let (Some(Intent::Command { grants, .. }), Some(workspace)) = (&call.intent, workspace) {
        outcome.text += &advice::after(report, &command, grants, &[], workspace.root());
    }
    let save = || sprag_config::write_privately(&artifact, report.output.as_bytes()).is_ok();
    if report.cut || (report.output.len() > LAST_OUTPUT_BYTES && save()) {
        outcome.text += &format!("\nMore of the output is in {}", artifact.display());
        outcome.output_artifact = Some(ArtifactId::output_of(&call.id));
    }
    outcome
}

/// Blocks.
fn files_of(workspace: &Workspace, journal: &JournalId, call: &Call, is_whole: bool) -> Option<FileChanges> {
    let Some(Intent::Command { mark, untracked, stashes, branch, .. }) = &call.intent else { return None };
    let left = if stashes.is_empty() { Vec::new() } else { workspace.stashes() };
    let mut files = FileChanges {
        // A mark means that the journal alone would not have been enough.
        untracked: *untracked || mark.is_some() || !is_whole,
        unstashed: stashes.iter().filter(|commit| !left.contains(commit)).cloned().collect(),
        ..FileChanges::default()
    };
    let effects = read_own(workspace, journal, &mut files);
    list_changes(&mut files, sprag_core::net(effects.counted()));
    files.branch = if files.switched { workspace.branch() } else { branch.clone() };
    Some(files)
}
