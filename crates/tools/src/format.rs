//! Runs the configured formatters after an edit, and counts what they change as the edit's.
//!
//! Once a formatter has run, a file matches neither side of the edit's intent. So a receipt is put on disk first. A
//! call that finds its receipt after a crash knows that the edit was made, and only collects what followed.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};
use std::{fs, slice};

use serde::{Deserialize, Serialize};
use sprag_config::ProgramSettings;
use sprag_core::{Action, CallId, Change, Version};
use sprag_shell::Guarded;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::{ToolError, Tools};

/// For all the formatters of one call.
const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_COMPLAINT_BYTES: u64 = 500;
/// How long the last of a failed formatter's stderr is waited for.
const LAST_WORDS: Duration = Duration::from_millis(200);
/// Up to this size, the model is shown what formatting changed.
const MAX_SHOWN_DIFF_BYTES: usize = 4000;

#[derive(Serialize, Deserialize)]
pub(crate) enum Receipt {
    /// A change after `until` is not a formatter's.
    Begun {
        mark: Option<String>,
        until: SystemTime,
    },
    Done(Formatted),
}

/// What the formatters did after an edit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Formatted {
    changes: Vec<Change>,
    pub(crate) notes: Vec<String>,
}

impl Formatted {
    /// The edit and its formatting, as one list of changes.
    pub(crate) fn after(&self, mut changes: Vec<Change>) -> Vec<Change> {
        for later in &self.changes {
            match changes.iter_mut().rfind(|it| it.path == later.path && it.after == later.before) {
                Some(change) => change.after = later.after.clone(),
                None => changes.push(later.clone()),
            }
        }
        changes.retain(|change| change.before != change.after || change.after == Version::Unkept);
        changes
    }
}

impl Tools {
    /// Blocks.
    pub(crate) fn receipt(&self, call: &CallId) -> Option<Receipt> {
        serde_json::from_slice(&fs::read(self.receipt_path(call)).ok()?).ok()
    }

    /// What the formatters of a dead process did. They are not run again. Blocks.
    pub(crate) fn redeem(&self, receipt: Receipt, edit: &[Change]) -> Formatted {
        match receipt {
            Receipt::Done(formatted) => formatted,
            Receipt::Begun { mark, until } => {
                let note = "Formatting was interrupted. Read the files to see that they are whole.".into();
                self.collect(edit, mark, until.min(SystemTime::now()), vec![note])
            }
        }
    }

    /// The edit stands whatever becomes of its formatting.
    pub(crate) async fn format(&self, call: &CallId, edit: &[Change], cancel: &CancellationToken) -> Formatted {
        if cancel.is_cancelled() || edit.iter().all(|change| self.formatters_for(change).next().is_none()) {
            return Formatted::default();
        }
        self.run_formatters(call, edit, cancel).await.unwrap_or_else(|ToolError(why)| Formatted {
            changes: Vec::new(),
            notes: vec![format!("Not formatted: {why}.")],
        })
    }

    fn formatters_for(&self, change: &Change) -> impl Iterator<Item = (&String, &ProgramSettings)> {
        let file = Path::new(&change.path);
        let is_candidate = file.is_relative() && matches!(change.after, Version::File { .. });
        self.formatters.usable().filter(move |(_, formatter)| {
            is_candidate && formatter.is_for(file) && self.action_on(&formatter.command) != Action::Deny
        })
    }

    async fn run_formatters(
        &self,
        call: &CallId,
        edit: &[Change],
        cancel: &CancellationToken,
    ) -> Result<Formatted, ToolError> {
        let id = call.clone();
        let begin = move |tools: &Self| {
            // Some formatters go on to other files, such as a module's children.
            let (wrapper, mark) = (tools.confinement()?, tools.workspace.mark().ok());
            tools.keep_receipt(&id, &Receipt::Begun { mark: mark.clone(), until: SystemTime::now() + TIME_LIMIT })?;
            Ok((wrapper, mark))
        };
        let (wrapper, mark) = self.blocking(begin).await?;
        let deadline = Instant::now() + TIME_LIMIT;
        let (mut notes, mut failed) = (Vec::new(), Vec::new());
        for change in edit {
            let formatters: Vec<_> = self.formatters_for(change).collect();
            for (name, formatter) in formatters {
                if cancel.is_cancelled() || Instant::now() >= deadline {
                    break;
                }
                if let Err(why) = run(self.command(&wrapper, formatter, &change.path), deadline, cancel).await {
                    notes.push(format!("{} is as you wrote it, because the formatter {name} {why}", change.path));
                    failed.push(change.clone());
                    break;
                }
            }
        }
        let (id, edit) = (call.clone(), edit.to_vec());
        self.blocking(move |tools| {
            failed.iter().for_each(|change| tools.restore(change));
            let formatted = tools.collect(&edit, mark, SystemTime::now(), notes);
            // Without it the first receipt still leads to these changes.
            let _ = tools.keep_receipt(&id, &Receipt::Done(formatted.clone()));
            Ok(formatted)
        })
        .await
    }

    /// The path is absolute, so that it cannot be taken for an option.
    fn command(&self, wrapper: &[OsString], formatter: &ProgramSettings, path: &str) -> Command {
        let file = self.workspace.root().join(path).to_string_lossy().into_owned();
        let words = formatter.command.iter().map(|word| word.replace("$FILE", &file));
        let last = formatter.command.iter().all(|word| !word.contains("$FILE")).then(|| file.clone());
        let mut words = wrapper.iter().cloned().chain(words.chain(last).map(OsString::from));
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(self.workspace.root());
        command.env_clear().envs(self.secrets.command_env(&[])).envs(&formatter.env);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        command
    }

    /// A formatter that failed may have left half a file. What cannot be put back is collected as a change. Blocks.
    fn restore(&self, edit: &Change) {
        if let Some(Change { path, before, after }) = self.workspace.change_after(edit, SystemTime::now()) {
            let _ = self.workspace.apply(slice::from_ref(&Change { path, before: after, after: before }));
        }
    }

    /// The edited files are compared directly, because tracking leaves out ignored files and huge workspaces. Blocks.
    fn collect(&self, edit: &[Change], mark: Option<String>, until: SystemTime, mut notes: Vec<String>) -> Formatted {
        let tracked = mark.and_then(|mark| self.workspace.changes_since(&mark, until).ok()).unwrap_or_default();
        let others = tracked.into_iter().filter(|other| edit.iter().all(|change| change.path != other.path));
        let own = edit.iter().filter_map(|change| self.workspace.change_after(change, until));
        let changes: Vec<_> = own.chain(others).collect();
        match self.workspace.diff(&changes) {
            _ if changes.is_empty() => {}
            diff if diff.len() <= MAX_SHOWN_DIFF_BYTES => notes.push(format!("Then formatted:\n{}", diff.trim_end())),
            _ => notes.push("Then formatted, with many changes. Read a file again before you edit it.".into()),
        }
        Formatted { changes, notes }
    }

    fn receipt_path(&self, call: &CallId) -> PathBuf {
        self.artifact_dir.join(format!("{call}.formatting"))
    }

    fn keep_receipt(&self, call: &CallId, receipt: &Receipt) -> io::Result<()> {
        let path = self.receipt_path(call);
        let draft = path.with_extension("draft");
        fs::create_dir_all(&self.artifact_dir)?;
        let mut file = fs::File::create(&draft)?;
        file.write_all(&serde_json::to_vec(receipt)?)?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        fs::File::open(&self.artifact_dir)?.sync_all()
    }
}

/// The error completes a sentence about the formatter.
async fn run(mut command: Command, deadline: Instant, cancel: &CancellationToken) -> Result<(), String> {
    let mut process = Guarded::spawn(&mut command).map_err(|error| format!("cannot be started: {error}"))?;
    let stderr = process.child.stderr.take();
    let complaint = tokio::spawn(async move {
        let (mut stderr, mut start) = (stderr?, Vec::new());
        (&mut stderr).take(MAX_COMPLAINT_BYTES).read_to_end(&mut start).await.ok()?;
        tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.ok()?;
        Some(String::from_utf8_lossy(&start).trim().to_owned())
    });
    let ended = cancel.run_until_cancelled(timeout_at(deadline, process.child.wait())).await;
    // Nothing of it may still be writing when its changes are collected.
    process.end().await;
    match ended {
        Some(Ok(Ok(status))) if status.success() => Ok(()),
        Some(Ok(Ok(status))) => match tokio::time::timeout(LAST_WORDS, complaint).await {
            Ok(Ok(Some(complaint))) if !complaint.is_empty() => Err(format!("failed ({status}): {complaint}")),
            _ => Err(format!("failed ({status}).")),
        },
        Some(Ok(Err(error))) => Err(format!("was lost: {error}.")),
        Some(Err(_)) => Err(format!("was stopped after {} seconds.", TIME_LIMIT.as_secs())),
        None => Err("was stopped with the turn.".into()),
    }
}
