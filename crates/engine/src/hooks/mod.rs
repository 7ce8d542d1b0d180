//! Hooks, under the log: record their start, run them, record their verdict.

mod calls;
mod model;
mod notify;
mod permission;
mod session_end;
mod transcript;
mod turn;
mod unawaited;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::json;
use sprag_config::{Environment, Settings};
use sprag_core::{Event, HookRun, HookTrigger, HookVerdict, Mode, Session, SessionId, TaskSetup, Turn};
use sprag_providers::Catalog;
use sprag_shell::Shell;
use sprag_tools::{HookInput, HookModel, HookOutput, HookRunner, Runner, ToolUse};
use sprag_workspace::JournalTarget;
use tokio_util::sync::CancellationToken;

pub(crate) use self::notify::TaskNews;
pub use self::notify::{Notification, notify_once};
pub(crate) use self::permission::GuardsSay;
pub(crate) use self::session_end::OpenSessions;
pub(crate) use self::transcript::Transcript;
pub(crate) use self::turn::TurnHooks;
use crate::{Error, SessionHandle};

const MAX_PARALLEL_HOOKS: usize = 16;
/// How long a process that is about to exit waits for async hooks. A command then goes on under its supervisor.
const EXIT_WAIT: Duration = Duration::from_secs(10);
const TRANSCRIPT: &str = "transcript.jsonl";

/// The hooks of one session, with the settings as they were read at one time.
#[derive(Clone)]
pub(crate) struct SessionHooks {
    session: SessionHandle,
    runner: Arc<HookRunner>,
}

/// `folder` is for the hooks' inputs.
fn runner_for(
    settings: &Settings,
    env: &Environment,
    shell: Arc<Shell>,
    session: SessionId,
    directory: &Path,
    folder: PathBuf,
) -> HookRunner {
    let secrets = crate::secrets::gather(&Catalog::new(settings, env), settings, env);
    HookRunner {
        hooks: settings.hooks.clone(),
        runner: Runner::new(shell, directory, settings.sandbox.clone(), secrets.clone(), env),
        session,
        directory: directory.into(),
        folder,
        secrets,
        env: env.clone(),
    }
}

impl SessionHooks {
    fn new(session: &SessionHandle, settings: &Settings, directory: &str, task: Option<&TaskSetup>) -> Self {
        let (engine, id) = (&session.engine.0, session.id());
        let folder = engine.store.artifact_dir(id);
        let runner = runner_for(settings, &engine.env, engine.shell.clone(), id.clone(), directory.as_ref(), folder);
        Self { session: session.clone(), runner: HookRunner { runner: runner.runner.for_task(task), ..runner }.into() }
    }

    /// Makes the runs ready, and returns the event that starts them. `None` if no hook matches.
    async fn prepare(&self, trigger: &HookTrigger, inputs: &mut [HookInput]) -> Result<Option<Event>, Error> {
        let runs = self.runner.choose(trigger, inputs);
        if runs.is_empty() {
            return Ok(None);
        }
        let path = self.runner.folder.join(TRANSCRIPT);
        let mask = self.runner.secrets.mask_after_shortage(&self.runner.directory).await;
        let session = self.session.log().lock().await?;
        let mut common = json!({
            "session_id": session.root(),
            "transcript_path": path,
            "cwd": self.runner.directory,
            "hook_event_name": trigger.event,
            "permission_mode": if session.mode == Mode::Plan { "plan" } else { "default" },
        });
        if session.setup.lineage.is_some() {
            common["agent_id"] = json!(session.id);
            common["agent_type"] = json!(ToolUse::agent_type(session.agent.as_deref().unwrap_or_default()));
            common["agent_transcript_path"] = json!(path);
        }
        let written = self.session.state.transcript.lock().update(&self.runner, &path, &session, &mask);
        drop(session);
        if let Err(error) = written {
            tracing::warn!(session = %self.session.id(), "cannot write {}: {error}", path.display());
        }
        for input in inputs.iter_mut().filter_map(|input| input.json.as_object_mut()) {
            for (key, value) in common.as_object().into_iter().flatten() {
                input.entry(key).or_insert_with(|| value.clone());
            }
        }
        self.runner.prepare(&runs, inputs).await;
        Ok(Some(Event::HooksStarted { trigger: trigger.clone(), runs }))
    }

    /// Starts the trigger's hooks, unless that has been done. Returns the runs, unless they have their verdict.
    async fn start(&self, trigger: &HookTrigger, inputs: &mut [HookInput]) -> Result<Vec<HookRun>, Error> {
        let (log, is_new) = (self.session.log(), |session: &Session| session.started_hooks(&trigger.id).is_none());
        if is_new(&*log.lock().await?) {
            let Some(started) = self.prepare(trigger, inputs).await? else { return Ok(Vec::new()) };
            log.record(|session| Ok(Vec::from_iter(is_new(session).then(|| started.clone())))).await?;
        }
        Ok(open_runs(&*log.lock().await?, trigger))
    }

    async fn run_all(
        &self,
        trigger: &HookTrigger,
        runs: &[HookRun],
        journal: impl Fn(&HookRun) -> Option<JournalTarget>,
        model: Option<&dyn HookModel>,
        cancel: &CancellationToken,
    ) -> Vec<HookOutput> {
        let all: Vec<_> =
            runs.iter().map(|run| self.runner.run(trigger.event, run, journal(run), model, cancel)).collect();
        stream::iter(all).buffered(MAX_PARALLEL_HOOKS).collect().await
    }

    async fn finish(&self, trigger: &HookTrigger, runs: &[HookRun], verdict: HookVerdict) -> Result<(), Error> {
        verdict.warnings.iter().for_each(|warning| tracing::warn!(session = %self.session.id(), "{warning}"));
        let finished = Event::HooksFinished { trigger: trigger.clone(), verdict: verdict.into() };
        let is_open = |session: &Session| !open_runs(session, trigger).is_empty();
        self.session.log().record(|session| Ok(Vec::from_iter(is_open(session).then(|| finished.clone())))).await?;
        self.runner.remove_inputs(runs);
        Ok(())
    }
}

fn open_runs(session: &Session, trigger: &HookTrigger) -> Vec<HookRun> {
    let open = session.started_hooks(&trigger.id).filter(|started| started.verdict.is_none());
    open.map(|started| started.runs.clone()).unwrap_or_default()
}

/// Tells apart the times that a turn comes to the same event.
fn count_replies(turn: &Turn) -> usize {
    turn.steps.iter().filter(|step| step.reply.is_some()).count()
}

/// For an event that nothing can refuse.
fn only_warnings(trigger: &HookTrigger, verdict: HookVerdict) -> HookVerdict {
    let mut warnings = verdict.warnings;
    let said = verdict.block.into_iter().chain(verdict.stop).filter(|text| !warnings.contains(text));
    warnings.extend(said.map(|text| format!("a {} hook says: {text}", trigger.event)).collect::<Vec<_>>());
    HookVerdict { warnings, ..HookVerdict::default() }
}
