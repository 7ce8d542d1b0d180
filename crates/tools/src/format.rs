//! Runs the configured formatters after an edit, and counts what they change as the edit's.
//!
//! Once a formatter has run, a file matches neither side of the edit's intent. So a receipt is put on disk first. A
//! call that finds its receipt after a crash knows that the edit was made, and only collects what followed.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, slice};

use serde::{Deserialize, Serialize};
use sprag_config::ProgramSettings;
use sprag_core::{Action, ArtifactId, CallId, Change, JournalId, Version};
use sprag_shell::End;
use sprag_workspace::{Effects, Entry};
use tokio_util::sync::CancellationToken;

use crate::{Script, ToolError, Tools};

/// For all the formatters of one call.
const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_COMPLAINT_CHARS: usize = 500;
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
    /// What else changed meanwhile, where there was no journal to tell who changed it.
    #[serde(default)]
    unattributed: Vec<Change>,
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
    /// The file that says that formatting had begun before a crash. Blocks.
    pub(crate) fn formatting_receipt(&self, call: &CallId) -> Option<Receipt> {
        serde_json::from_slice(&fs::read(self.receipt_path(call)).ok()?).ok()
    }

    /// What the formatters of a dead process did. They are not run again.
    pub(crate) async fn recover_formatting(
        &self,
        call: &CallId,
        receipt: Receipt,
        edit: &[Change],
    ) -> Result<Formatted, ToolError> {
        let (mark, until) = match receipt {
            Receipt::Done(formatted) => return Ok(formatted),
            Receipt::Begun { mark, until } => (mark, until),
        };
        self.end_formatters(call).await;
        let (call, edit) = (call.clone(), edit.to_vec());
        let note = "Formatting was interrupted. Read the files to see that they are whole.".into();
        self.blocking(move |tools| Ok(tools.collect(&call, &edit, mark, until.min(SystemTime::now()), vec![note])))
            .await
    }

    /// Nothing of them may still be writing when their changes are collected.
    async fn end_formatters(&self, call: &CallId) {
        self.runner.shell.end_calls(&self.session, |other| other.is_formatter_of(call)).await;
    }

    /// The journal that an edit needs if some of its changes are unattributed. `changes` are the others. Blocks.
    pub(crate) fn journal_for(&self, call: &CallId, changes: &[Change], formatted: &Formatted) -> Option<JournalId> {
        formatted.unattributed.first()?;
        let entry = |change: &Change| Entry::new(change.clone(), SystemTime::now().into());
        let unattributed = formatted.unattributed.iter().map(|change| Entry { is_unattributed: true, ..entry(change) });
        let effects =
            Effects { entries: changes.iter().map(entry).chain(unattributed).collect(), ..Effects::default() };
        let journal = self.journal_of(call);
        self.workspace.write_journal(&journal, effects).ok().map(|()| journal)
    }

    /// The edit stands whatever becomes of its formatting.
    pub(crate) async fn format(&self, call: &CallId, edit: &[Change], cancel: &CancellationToken) -> Formatted {
        if cancel.is_cancelled() || edit.iter().all(|change| self.formatters_for(change).next().is_none()) {
            return Formatted::default();
        }
        self.run_formatters(call, edit, cancel).await.unwrap_or_else(|ToolError(why)| Formatted {
            notes: vec![format!("Not formatted: {why}.")],
            ..Formatted::default()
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
            let mark = (!sprag_shell::can_journal()).then(|| tools.workspace.mark().ok()).flatten();
            tools.keep_receipt(&id, &Receipt::Begun { mark: mark.clone(), until: SystemTime::now() + TIME_LIMIT })?;
            Ok(mark)
        };
        let mark = self.blocking(begin).await?;
        let deadline = Instant::now() + TIME_LIMIT;
        let (mut notes, mut failed, mut ordinal) = (Vec::new(), Vec::new(), 0);
        for change in edit {
            let formatters: Vec<_> = self.formatters_for(change).collect();
            for (name, formatter) in formatters {
                if cancel.is_cancelled() || Instant::now() >= deadline {
                    break;
                }
                ordinal += 1;
                let script = self.script(call, ordinal, formatter, &change.path, deadline);
                if let Err(why) = self.run_formatter(script, cancel).await {
                    notes.push(format!("{} is as you wrote it, because the formatter {name} {why}", change.path));
                    failed.push(change.clone());
                    break;
                }
            }
        }
        self.end_formatters(call).await;
        let (id, edit) = (call.clone(), edit.to_vec());
        self.blocking(move |tools| {
            failed.iter().for_each(|change| tools.restore(change));
            let formatted = tools.collect(&id, &edit, mark, SystemTime::now(), notes);
            // Without it the first receipt still leads to these changes.
            let _ = tools.keep_receipt(&id, &Receipt::Done(formatted.clone()));
            Ok(formatted)
        })
        .await
    }

    /// The path is absolute, so that it cannot be taken for an option.
    fn script(
        &self,
        call: &CallId,
        ordinal: usize,
        formatter: &ProgramSettings,
        path: &str,
        deadline: Instant,
    ) -> Script {
        let file = self.workspace.root().join(path).to_string_lossy().into_owned();
        let words = formatter.command.iter().map(|word| word.replace("$FILE", &file));
        let last = formatter.command.iter().all(|word| !word.contains("$FILE")).then(|| file.clone());
        let quoted: Vec<_> = words.chain(last).map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
        let own = call.formatter(ordinal);
        Script {
            session: self.session.clone(),
            text: format!("exec -- {} >/dev/null", quoted.join(" ")),
            directory: self.workspace.root().into(),
            env: formatter.env.clone().into_iter().collect(),
            timeout: deadline.saturating_duration_since(Instant::now()),
            artifact: self.artifact_dir.join(ArtifactId::output_of(&own).as_str()),
            readable: None,
            journal: sprag_shell::can_journal().then(|| self.workspace.journal_target(self.journal_of(call))),
            call: own,
        }
    }

    /// The error completes a sentence about the formatter.
    async fn run_formatter(&self, script: Script, cancel: &CancellationToken) -> Result<(), String> {
        let cannot_start = |error| format!("cannot be started: {error}");
        self.runner.shell.reserve(&script.session, &script.call).await.map_err(cannot_start)?;
        let report = self.runner.run(script, &self.default_grants(&[]), &mut |_| {}, cancel).await;
        let report = report.map_err(cannot_start)?;
        let complaint = format!("{:.MAX_COMPLAINT_CHARS$}", report.output.trim());
        let complaint = if complaint.is_empty() { ".".into() } else { format!(": {complaint}") };
        Err(match report.end {
            End::Exited(0) => return Ok(()),
            End::Exited(code) => format!("failed (exit status: {code}){complaint}"),
            End::Signalled(signal) => format!("failed (signal: {signal}){complaint}"),
            End::TimedOut => format!("was stopped after {} seconds.", TIME_LIMIT.as_secs()),
            End::Cancelled | End::NotStarted => "was stopped with the turn.".into(),
            End::Unknown => "was lost.".into(),
        })
    }

    /// A formatter that failed may have left half a file. What cannot be put back is collected as a change. Blocks.
    fn restore(&self, edit: &Change) {
        if let Some(Change { path, before, after }) = self.workspace.change_after(edit, SystemTime::now()) {
            let _ = self.workspace.apply(slice::from_ref(&Change { path, before: after, after: before }));
        }
    }

    /// The edited files are compared directly, because they count even if git ignores them. Blocks.
    fn collect(
        &self,
        call: &CallId,
        edit: &[Change],
        mark: Option<String>,
        until: SystemTime,
        mut notes: Vec<String>,
    ) -> Formatted {
        let is_other = |other: &Change| edit.iter().all(|change| change.path != other.path);
        let mut unattributed =
            mark.and_then(|mark| self.workspace.changes_since(&mark, until).ok()).unwrap_or_default();
        unattributed.retain(is_other);
        let journal = self.workspace.read_journal(&self.journal_of(call)).unwrap_or_default();
        let others = sprag_core::net(journal.counted()).into_iter().filter(is_other);
        let own = edit.iter().filter_map(|change| self.workspace.change_after(change, until));
        let changes: Vec<_> = own.chain(others).collect();
        match self.workspace.diff(&changes) {
            _ if changes.is_empty() => {}
            diff if diff.len() <= MAX_SHOWN_DIFF_BYTES => notes.push(format!("Then formatted:\n{}", diff.trim_end())),
            _ => notes.push("Then formatted, with many changes. Read a file again before you edit it.".into()),
        }
        Formatted { changes, unattributed, notes }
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
