//! Runs hooks by Claude Code's contract.
//!
//! A run is prepared before its start is recorded, and can then be brought to its end by any process, any number of
//! times, with the effect of running it once.

mod command;
mod http;
mod output;
mod prompt;
mod translate;

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use sprag_config::{Environment, Handler, Hook, Hooks, Secrets};
use sprag_core::{CallId, HookEvent, HookRun, HookTrigger, SessionId};
use sprag_workspace::JournalTarget;
use tokio_util::sync::CancellationToken;

pub use self::output::HookOutput;
use self::output::Ran;
pub use self::prompt::HookModel;
use self::prompt::Question;
pub use self::translate::{ToolUse, fits_some_tool};
use crate::Runner;

/// What hooks are told of an event.
pub struct HookInput {
    /// What matchers are compared with: Claude Code's name first, and then any others for the same thing.
    pub names: Vec<String>,
    pub json: Value,
    /// For a call, the hooks whose `if` it does not meet.
    pub excluded: Vec<Arc<Hook>>,
}

pub struct HookRunner {
    pub hooks: Arc<Hooks>,
    pub runner: Runner,
    pub session: SessionId,
    /// Where the user's hooks run.
    pub directory: PathBuf,
    /// A folder of Sprag's own for the inputs, which a project's hooks may read.
    pub folder: PathBuf,
    pub secrets: Secrets,
    pub env: Environment,
}

impl HookInput {
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>, json: Value) -> Self {
        Self { names: names.into_iter().map(Into::into).collect(), json, excluded: Vec::new() }
    }
}

impl HookRunner {
    /// The runs that a trigger calls for. Notification hooks are never waited for, and SessionEnd hooks always are.
    pub fn choose(&self, trigger: &HookTrigger, inputs: &[HookInput]) -> Vec<HookRun> {
        let takes_all = matches!(trigger.event, HookEvent::Notification | HookEvent::SessionEnd);
        let is_meant =
            |hook: &&Arc<Hook>| takes_all || (hook.is_async, hook.wakes) == (trigger.is_async, trigger.wakes);
        let mut runs: Vec<HookRun> = Vec::new();
        for (input, HookInput { names, excluded, .. }) in inputs.iter().enumerate() {
            let first = runs.len();
            for hook in self.hooks.of(trigger.event).filter(is_meant) {
                if hook.matcher.matches(names)
                    && !excluded.iter().any(|other| Arc::ptr_eq(other, hook))
                    && runs[first..].iter().all(|run| run.hook != hook.fingerprint)
                {
                    let id = CallId::of_hooks(&format!("{} {} {input}", trigger.id, hook.fingerprint));
                    runs.push(HookRun { id, hook: hook.fingerprint.clone(), name: hook.name.clone(), input });
                }
            }
        }
        runs
    }

    /// Do this before recording the start. A run that could not be prepared is later found to have no verdict.
    pub async fn prepare(&self, runs: &[HookRun], inputs: &[HookInput]) {
        for run in runs {
            let json = format!("{}\n", inputs[run.input].json);
            if self.write(&self.input_path(run), &json).is_ok() {
                let _ = self.runner.shell.reserve(&self.session, &run.id).await;
            }
        }
    }

    /// Runs the hook, or joins the run that another process began, or repeats the result of one that is over.
    pub async fn run(
        &self,
        event: HookEvent,
        run: &HookRun,
        journal: Option<JournalTarget>,
        model: Option<&dyn HookModel>,
        cancel: &CancellationToken,
    ) -> HookOutput {
        let hook = self.hooks.find(event, &run.hook).map(Arc::as_ref);
        let ran = match hook.map(|hook| (hook, &hook.handler)) {
            None => Ran::Unknown("has been removed from the settings before it gave a verdict".into()),
            Some((hook, _)) if let Some(file) = self.hooks.changed_file(hook) => {
                let advice = "the user must review it and run `sprag trust`";
                Ran::Unknown(format!(
                    "did not run, since {} has changed since it was trusted; {advice}",
                    file.display()
                ))
            }
            Some((hook, Handler::Command(line))) => self.run_command(hook, line, run, journal, cancel).await,
            Some((hook, Handler::Http { url, headers, variables })) => {
                let posted = cancel.run_until_cancelled(self.post(hook, url, headers, variables, run)).await;
                posted.unwrap_or_else(Ran::interrupted)
            }
            Some((hook, &Handler::Prompt { ref text, is_agent, ends_turn })) => {
                let asked = self.ask(hook, Question { text, is_agent, ends_turn }, run, model);
                cancel.run_until_cancelled(asked).await.unwrap_or_else(Ran::interrupted)
            }
        };
        HookOutput::read(ran, event, &run.name, hook)
    }

    /// Removes the inputs of runs whose verdict is safe elsewhere.
    pub fn remove_inputs(&self, runs: &[HookRun]) {
        for path in runs.iter().flat_map(|run| [self.input_path(run), self.sent_path(run)]) {
            let _ = fs::remove_file(path);
        }
    }

    /// Replaces a file in `folder` in one step, since a hook may be reading it.
    pub fn write(&self, path: &Path, text: &str) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let new = path.with_added_extension(format!("{:x}", fastrand::u64(..)));
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&new)?;
        let written = file.write_all(text.as_bytes()).and_then(|()| fs::rename(&new, path));
        written.inspect_err(|_| drop(fs::remove_file(&new)))
    }

    fn input_path(&self, run: &HookRun) -> PathBuf {
        self.folder.join(format!("{}.json", run.id))
    }

    fn sent_path(&self, run: &HookRun) -> PathBuf {
        self.folder.join(format!("{}.sent", run.id))
    }
}
