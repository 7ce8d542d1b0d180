//! The worker: a detached process that takes one run to its end, or to a question. It acts, records, and acts again.

use std::fs;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use sprag_config::{GateSettings, Trust};
use sprag_core::{Mask, SessionId};
use sprag_driver::{Agent, Driver};
use sprag_engine::Environment;
use sprag_git::{Checkout, Commit};
use sprag_shell::Shell;
use tokio_util::sync::CancellationToken;

use crate::error::{on_default_branch, refuse};
use crate::folder::{self, Claim, RunFolder};
use crate::gate::{GIT_TIMEOUT, RUN_VARIABLE};
use crate::origin::Remote;
use crate::transition::StepResult;
use crate::{Error, Gate, Run, State, Step, StepState, orphans};

const CANCEL_POLL: Duration = Duration::from_millis(50);
/// Lets a git command that is about to end do so, since a killed push leaves its outcome unknown.
const GIT_GRACE: Duration = Duration::from_secs(1);
/// Agents and commands stop by themselves. Whatever else hangs is dropped after this.
const CANCEL_GRACE: Duration = Duration::from_secs(20);

pub(crate) struct Worker<'a> {
    pub(crate) gate: &'a Gate,
    pub(crate) claim: &'a Claim,
    pub(crate) run: &'a mut Run,
    pub(crate) remote: Remote,
    /// Where agents work, and commits are made.
    pub(crate) checkout: Checkout,
    /// Where commands run. No agent touches it.
    pub(crate) command_checkout: Checkout,
    pub(crate) shell: &'a Arc<Shell>,
    /// From the default branch, once `trust` has read them.
    pub(crate) settings: GateSettings,
    pub(crate) driver: &'a mut Driver,
    pub(crate) env: &'a Environment,
    pub(crate) cancel: &'a CancellationToken,
}

/// Works on the run in `folder`, whose claim is this process's standard input.
pub async fn work(folder: &Path, env: &Environment) -> Result<(), Error> {
    let claim = Claim {
        folder: RunFolder::new(folder.into()),
        lock: sprag_process::take_input().map_err(Error::file(folder))?,
    };
    let (git_lock_path, stop_git) = (folder.join("git.lock"), CancellationToken::new());
    let git_lock = Arc::new(folder::open_lock(&git_lock_path)?);
    let mut gate = Gate::at(folder.ancestors().nth(2).unwrap_or(folder), env);
    gate.git = gate.git.with_lock(git_lock.clone());
    let mut run = claim.folder.read()?;
    fs::write(claim.folder.pid_path(), std::process::id().to_string()).map_err(Error::file(folder))?;

    let name = run.worker_state.name.clone();
    let env = gate.env.clone().with(RUN_VARIABLE, &name);
    let [path, command_path] = crate::checkouts::paths(&env.state_dir()?, &name);
    let shell = Arc::new(Shell::new(folder.join("spool"), Shell::this_program()));
    let (mut driver, cancel) = (Driver::new(env.clone(), Vec::new()), CancellationToken::new());
    let steps = async {
        // A dead worker's git command goes on, and would get in the way of the same action when that is resumed.
        let locking = stop_git.run_until_cancelled(folder::lock_within(&git_lock, GIT_TIMEOUT)).await;
        if locking.transpose().map_err(Error::file(folder))? != Some(true) {
            orphans::end_git_commands(&git_lock_path);
        }
        claim.folder.add_to_mask(&gate.mask().await);
        let remote = Remote::of(&gate, git_lock.clone(), stop_git.clone()).await?;
        let [checkout, command_checkout] = [(&path, "checkout"), (&command_path, "commands")].map(|(path, name)| {
            Checkout::new(path, claim.folder.git_folders().join(name), gate.repository(), remote.as_user.clone())
                .with_lfs_store(remote.lfs_store.clone())
        });
        let (gate, claim, shell, env, cancel, settings) = (&gate, &claim, &shell, &env, &cancel, Default::default());
        let (run, driver) = (&mut run, &mut driver);
        Worker { gate, claim, run, remote, checkout, command_checkout, shell, settings, driver, env, cancel }
            .steps()
            .await
    };
    let outcome = tokio::select! {
        biased;
        () = watch(&claim.folder, &cancel, &stop_git) => Ok(()),
        outcome = steps => outcome,
    };
    if !run.state.is_over() {
        if let Some(why) = claim.folder.cancel_request() {
            run.end(State::Cancelled, why);
        } else if let Err(error) = outcome {
            run.end(State::Failed, claim.folder.mask().masked(&error.to_string()));
        }
    }
    // Nothing that the run started may still be acting when somebody sees that it has stopped.
    shell.end_processes(&[session_of(&run)?]).await;
    if run.state.is_over() && !matches!(run.state, State::Passed) {
        run.record_sessions(driver.cancel_sessions(&path).await);
    }
    if run.state == State::Passed && run.delivered.is_some() {
        // Only a convenience, and it fails if the name clashes with that of a branch long gone.
        let _ = gate.git.run(&["update-ref", &format!("refs/heads/{}", run.branch), &run.pushed]).await;
    }
    Box::pin(crate::notify::notify(&gate, &claim.folder, &run, &env)).await;
    claim.save(&run)?;
    if run.state == State::Passed {
        driver.cancel_sessions(&path).await;
    }
    driver.shutdown().await;
    if run.state.is_over() {
        [path, command_path, claim.folder.trusted(), claim.folder.git_folders(), folder.join("spool")]
            .iter()
            .try_for_each(|it| sprag_git::remove_all(it))?;
        gate.prune(&gate.runs()?).await?;
    }
    fs::remove_file(claim.folder.pid_path()).map_err(Error::file(folder))
}

/// Returns once a cancelled step has had its time to stop.
async fn watch(folder: &RunFolder, cancel: &CancellationToken, stop_git: &CancellationToken) {
    while folder.cancel_request().is_none() {
        tokio::time::sleep(CANCEL_POLL).await;
    }
    cancel.cancel();
    tokio::time::sleep(GIT_GRACE).await;
    stop_git.cancel();
    tokio::time::sleep(CANCEL_GRACE).await;
}

/// The session id under which the shell keeps a run's commands.
pub(crate) fn session_of(run: &Run) -> Result<SessionId, Error> {
    id_in(run, &run.worker_state.name)
}

/// Parses an id that was built from a run's record. That fails only if the record is damaged.
pub(crate) fn id_in<T: FromStr>(run: &Run, text: &str) -> Result<T, Error> {
    text.parse().or_else(|_| refuse(format!("run {} is damaged; push again", run.id)))
}

impl Worker<'_> {
    /// Leaves the last state for the caller to save.
    async fn steps(&mut self) -> Result<(), Error> {
        self.await_older_runs().await?;
        if let Some(origin) = self.run.worker_state.origin.clone() {
            self.trust(origin.trusted.as_ref()).await?;
        }
        self.run.advance();
        while self.run.state == State::Running && !self.cancel.is_cancelled() {
            self.claim.save(self.run)?;
            let Some((step, state)) = self.run.current().map(|step| (step.name, step.state)) else { break };
            let (gate, before) = (self.run.current_gate(), (self.run.head.clone(), self.run.fixes.len()));
            let mut outcome = match (step, state) {
                (_, StepState::Running) if let Some(draft) = self.run.worker_state.draft.clone() => {
                    self.commit_draft(step, draft).await?
                }
                (Step::Rebase, _) if gate.is_none() => self.rebase().await?,
                (_, StepState::Fixing) => self.fix(step).await?,
                (Step::Rebase, _) => self.extra_gate(step).await?,
                _ if gate.is_some() => self.extra_gate(step).await?,
                (Step::Review, _) => self.review().await?,
                (Step::Test, _) => self.test().await?,
                (Step::Document, _) => self.document().await?,
                (Step::Lint, _) => self.lint().await?,
                (Step::Push, _) => self.push().await?,
                (Step::Pr, _) => self.publish().await?,
                (Step::Ci, _) => self.watch_checks().await?,
            };
            if let Some(refusal) = self.drop_protected_changes(step, before).await? {
                outcome = refusal;
            }
            if self.cancel.is_cancelled() {
                break;
            }
            if state == StepState::Fixing {
                self.run.conclude_fix(step);
            }
            outcome.hide(&self.mask());
            let auto_fixes = gate.map_or(self.settings.auto_fix.get(&step), |it| self.settings.gate_fixes.get(&it));
            self.run.conclude(step, outcome, auto_fixes.copied().unwrap_or(0));
            (self.run.worker_state.serial, self.run.worker_state.workers) = (self.run.worker_state.serial + 1, 0);
            self.run.advance();
        }
        Ok(())
    }

    /// Two runs of one branch must not race to origin.
    async fn await_older_runs(&self) -> Result<(), Error> {
        let runs = self.gate.runs()?;
        self.gate.supersede(self.run, &runs)?;
        for older in runs.iter().filter(|it| it.branch == self.run.branch && it.id < self.run.id && !it.state.is_over())
        {
            self.gate.wait_for_end(older.id).await?;
        }
        Ok(())
    }

    /// Checks out the default branch, and takes the settings and the agents from there.
    pub(crate) async fn trust(&mut self, commit: Option<&Commit>) -> Result<(), Error> {
        let folder = self.claim.folder.trusted();
        match commit {
            Some(commit) => {
                self.remote.obtain(commit).await?;
                let git_dir = self.claim.folder.git_folders().join("trusted");
                Checkout::new(&folder, git_dir, self.gate.repository(), self.remote.as_user.clone())
                    .reset_once(commit, commit)
                    .await?;
            }
            // The search for settings stops at a repository's root.
            None => fs::create_dir_all(folder.join(".git")).map_err(Error::file(&folder))?,
        }
        Trust::share(&self.claim.folder.path, &self.gate.user_git_dir().await?)?;
        self.claim.folder.add_to_mask(&sprag_engine::secrets_in(&folder, self.env).mask(&folder));
        self.settings = GateSettings::load(&folder, self.env)
            .map_err(|cause| Error::TrustedSettings { checkout: folder.clone(), cause: Box::new(cause.into()) })?;
        self.mask_copies().await?;
        for warning in &self.settings.warnings {
            self.log(Step::Rebase, &format!("warning: {}", on_default_branch(warning, &folder)));
        }
        self.plan_gates();
        let agents: Result<Vec<Agent>, _> = self.settings.agents.iter().map(|name| name.parse()).collect();
        let agents = agents.map_err(Error::Agent)?;
        if agents.iter().any(|agent| !matches!(agent, Agent::BuiltIn)) {
            Trust::require_for_other_agents(&folder, self.env)?;
        }
        let agent_env = crate::secrets::agent_env(&folder, self.env, &self.settings, &agents);
        std::mem::replace(self.driver, Driver::new(self.env.clone(), agents).with_agent_env(agent_env))
            .shutdown()
            .await;
        Ok(())
    }

    /// Names the current action, and stays the same if another worker resumes it.
    pub(crate) fn key(&self) -> String {
        format!("{}_{}", self.run.worker_state.name, self.run.worker_state.serial)
    }

    pub(crate) fn mask(&self) -> Mask {
        self.claim.folder.mask()
    }

    pub(crate) fn log(&self, step: Step, line: &str) {
        self.claim.folder.log(step, &format!("{line}\n"));
    }

    /// Copies the checkout's head into the gate, before the run's record names it.
    pub(crate) async fn save_head(&self) -> Result<(), Error> {
        let refspec = format!("+HEAD:{}", self.run.head_ref());
        Ok(self.gate.git.fetch(&self.checkout.git_dir().to_string_lossy(), &refspec).await?)
    }
}

/// An obstacle, for an error that a retry may cure.
pub(crate) fn obstacle(error: impl std::fmt::Display) -> StepResult {
    StepResult::Obstacle(error.to_string())
}
