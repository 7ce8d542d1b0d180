//! Starting, finding, steering and reviving a gate's runs. There is no daemon: any command that reads a run replaces its dead worker.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use sprag_shell::Shell;
use tokio::process::Command;

use crate::error::refuse;
use crate::folder::{self, Claim, RunFolder};
use crate::patch::Patch;
use crate::{Decision, Error, Finding, Gate, Options, Run, State, Step};

const POLL: Duration = Duration::from_millis(20);
/// How long a worker gets to stop.
const STOP_WAIT: Duration = Duration::from_secs(60);
/// Longer than the push before this one may wait for a worker.
const ADMISSION_WAIT: Duration = Duration::from_secs(120);
/// Older runs are removed, unless they are unfinished or hold fixes that origin never got.
const KEPT_RUNS: usize = 200;
const MAX_ACTIVE_RUNS: usize = 32;
const MAX_SHOWN_DIFF_BYTES: usize = 4 << 20;

impl Gate {
    /// Ends a finding's diff that was too long.
    pub const DIFF_CUT: &str = "\n[diff cut here]";

    pub(crate) fn folder(&self, id: u64) -> RunFolder {
        RunFolder::new(self.root.join("runs").join(id.to_string()))
    }

    /// The newest first.
    pub(crate) fn ids(&self) -> Result<Vec<u64>, Error> {
        let runs = self.root.join("runs");
        let entries = fs::read_dir(&runs).map_err(Error::file(&runs))?;
        let mut ids: Vec<u64> = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        Ok(ids)
    }

    /// The newest first, as stored. A damaged one is left out, so that it does not stop the others.
    pub fn runs(&self) -> Result<Vec<Run>, Error> {
        self.read_after(0)?.filter(|run| !matches!(run, Err(Error::Damaged { .. }))).collect()
    }

    /// Fails if a run later than this one is damaged. It may be the branch's latest, with another result.
    pub fn check_after(&self, id: u64) -> Result<(), Error> {
        self.read_after(id)?.try_for_each(|run| run.map(drop))
    }

    fn read_after(&self, after: u64) -> Result<impl Iterator<Item = Result<Run, Error>>, Error> {
        let folders = self.ids()?.into_iter().filter(move |id| *id > after).map(|id| self.folder(id));
        Ok(folders.filter(RunFolder::exists).map(|folder| folder.read()))
    }

    /// Gives a worker to every run that has lost its own, and returns all runs.
    pub fn revive(&self) -> Result<Vec<Run>, Error> {
        self.runs()?.into_iter().map(|run| self.ensure_worker(run)).collect()
    }

    pub fn has_run(&self, id: u64) -> bool {
        self.folder(id).exists()
    }

    /// One run as it is now, with a worker if it has lost its own.
    pub fn refresh(&self, id: u64) -> Result<Run, Error> {
        self.ensure_worker(self.folder(id).read()?)
    }

    /// Follows a run until it ends or needs a decision.
    pub async fn wait(&self, id: u64, mut on_change: impl FnMut(&Run)) -> Result<Run, Error> {
        let (folder, mut seen) = (self.folder(id), None);
        loop {
            let run = folder.read()?;
            if seen.as_ref() != Some(&run) {
                on_change(&run);
            }
            if !self.needs_worker(&run) {
                return Ok(run);
            }
            seen = Some(run.clone());
            self.ensure_worker(run)?;
            tokio::time::sleep(POLL).await;
        }
    }

    /// Answers a run that is waiting. `Abort` also ends one that is running.
    pub async fn respond(&self, id: u64, decision: Decision) -> Result<Run, Error> {
        self.respond_to(self.folder(id).read()?, decision).await
    }

    /// The same, unless the run has changed since it was `seen`.
    pub async fn respond_to(&self, seen: Run, mut decision: Decision) -> Result<Run, Error> {
        self.refuse_nesting()?;
        if let Decision::Fix { note: Some(note), .. } = &mut decision {
            self.mask().await.hide(note);
        }
        let id = seen.id;
        if decision == Decision::Abort && !seen.state.is_over() {
            return self.cancel(id, "aborted").await;
        }
        let mut run = seen.clone();
        run.decide(decision)?;
        let claim = self.wait_for_claim(id).await?;
        if claim.folder.read()? != seen {
            return Err(Error::AlreadyAnswered(id));
        }
        (run.worker_state.serial, run.worker_state.workers) = (run.worker_state.serial + 1, 0);
        claim.save(&run)?;
        self.start_worker(claim)?;
        Ok(run)
    }

    /// Checks a run's head again, with the fixes that it has.
    pub async fn rerun(&self, earlier: &Run) -> Result<Run, Error> {
        self.admit(&earlier.branch, &earlier.pushed, earlier.options.clone(), Some(earlier)).await
    }

    pub fn log(&self, id: u64, step: Step) -> String {
        self.log_tail(id, step, u64::MAX)
    }

    pub fn log_tail(&self, id: u64, step: Step, most_bytes: u64) -> String {
        let mut tail = Vec::new();
        let _ = File::open(self.folder(id).log_path(step)).and_then(|mut log| {
            log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(most_bytes)))?;
            log.read_to_end(&mut tail)
        });
        String::from_utf8_lossy(&tail).into_owned()
    }

    /// What the branch had changed when a finding was reported: in the finding's file, or else everywhere.
    pub async fn diff(&self, run: &Run, finding: &Finding) -> Result<String, Error> {
        let base = run.base().map_or_else(|| format!("{}^", finding.commit), |(_, base)| base.clone());
        let range = format!("{base}...{}", finding.commit);
        let flags = ["diff", "--no-color", "--no-ext-diff", "--src-prefix=a/", "--dst-prefix=b/", &range, "--"];
        let args: Vec<_> = flags.into_iter().chain(finding.details.file.as_deref()).collect();
        let patch = Patch::of(&self.git, &args, &[], MAX_SHOWN_DIFF_BYTES).await?;
        let text = self.mask().await.masked(&patch.text);
        Ok(if patch.is_cut { text + Self::DIFF_CUT } else { text })
    }

    /// Records a run, and supersedes the branch's others. It is on disk when this returns.
    pub(crate) async fn admit(
        &self,
        branch: &str,
        pushed: &str,
        mut options: Options,
        continued: Option<&Run>,
    ) -> Result<Run, Error> {
        self.refuse_nesting()?;
        options.check()?;
        if let Some(intent) = &mut options.intent {
            self.mask().await.hide(intent);
        }
        let path = self.root.join("lock");
        let admission = Arc::new(folder::open_lock(&path)?);
        if !folder::lock_within(&admission, ADMISSION_WAIT).await.map_err(Error::file(&path))? {
            return refuse(format!("another push still holds {}; push again when it has ended", path.display()));
        }
        let runs = self.revive()?;
        let previous = runs.iter().find(|run| run.branch == branch);
        let is_repeated = |run: &&Run| !run.state.is_over() && run.pushed == pushed && run.options == options;
        if let Some(run) = previous.filter(is_repeated).filter(|_| continued.is_none()) {
            return Ok(run.clone());
        }
        if runs.iter().filter(|run| run.state == State::Running && run.branch != branch).count() >= MAX_ACTIVE_RUNS {
            return Err(Error::Full(MAX_ACTIVE_RUNS));
        }
        let mut run = Run::new(self.ids()?.first().map_or(1, |id| id + 1), branch, pushed, options, previous);
        if let Some(continued) = continued {
            (run.head, run.fixes) = (continued.head.clone(), continued.fixes.clone());
        }
        let git = self.git.clone().with_lock(admission.clone());
        git.run(&["update-ref", &format!("refs/runs/{}/pushed", run.id), pushed]).await?;
        git.run(&["update-ref", &run.head_ref(), &run.head]).await?;
        let folder = self.folder(run.id).path;
        let create = || fs::create_dir(&folder).and_then(|()| File::open(self.root.join("runs"))?.sync_all());
        create().map_err(Error::file(&folder))?;
        let claim = self.wait_for_claim(run.id).await?;
        claim.save(&run)?;
        self.start_worker(claim)?;
        self.supersede(&run, &runs).map(|()| run)
    }

    /// Asks the earlier runs of the same branch to end.
    pub(crate) fn supersede(&self, run: &Run, runs: &[Run]) -> Result<(), Error> {
        for older in runs.iter().filter(|it| it.branch == run.branch && it.id < run.id && !it.state.is_over()) {
            self.folder(older.id).request_cancel(&format!("superseded by run {}", run.id))?;
            self.ensure_worker(older.clone())?;
        }
        Ok(())
    }

    pub(crate) async fn cancel(&self, id: u64, why: &str) -> Result<Run, Error> {
        self.folder(id).request_cancel(why)?;
        self.wait_for_end(id).await
    }

    pub(crate) async fn wait_for_end(&self, id: u64) -> Result<Run, Error> {
        tokio::time::timeout(STOP_WAIT, self.wait(id, |_| {})).await.unwrap_or_else(|_| self.stuck(id))
    }

    pub(crate) async fn wait_for_claim(&self, id: u64) -> Result<Claim, Error> {
        for _ in 0..STOP_WAIT.as_millis() / POLL.as_millis() {
            match self.folder(id).claim()? {
                Some(claim) => return Ok(claim),
                None => tokio::time::sleep(POLL).await,
            }
        }
        self.stuck(id)
    }

    pub(crate) async fn prune(&self, runs: &[Run]) -> Result<(), Error> {
        for run in runs.iter().skip(KEPT_RUNS).filter(|run| run.state.is_over() && !run.has_stranded_fixes()) {
            for name in ["pushed", "head", "draft"] {
                self.git.run(&["update-ref", "-d", &format!("refs/runs/{}/{name}", run.id)]).await?;
            }
            sprag_git::remove_all(&self.folder(run.id).path)?;
        }
        Ok(())
    }

    fn stuck<T>(&self, id: u64) -> Result<T, Error> {
        let pid = self.folder(id).pid_path();
        refuse(format!("the worker of run {id} does not stop; end the process named in {}", pid.display()))
    }

    fn needs_worker(&self, run: &Run) -> bool {
        run.state == State::Running || (run.state == State::Waiting && self.folder(run.id).cancel_request().is_some())
    }

    /// Starts a worker if the run needs one and has none. Returns the run, which has failed if too many workers have died.
    fn ensure_worker(&self, mut run: Run) -> Result<Run, Error> {
        if self.needs_worker(&run)
            && let Some(claim) = self.folder(run.id).claim()?
        {
            // It may have ended since it was read. Counting here also catches a worker that dies as it starts.
            run = claim.folder.read()?;
            if self.needs_worker(&run) {
                run.count_worker();
                claim.save(&run)?;
                self.start_worker(claim)?;
            }
        }
        Ok(run)
    }

    /// The worker inherits the locked claim as its standard input, so that no other can start in between.
    fn start_worker(&self, claim: Claim) -> Result<(), Error> {
        let log = claim.folder.path.join("worker.log");
        let start = || {
            let mut worker = Command::new(Shell::this_program());
            sprag_process::detach(worker.as_std_mut());
            worker
                .arg0("sprag")
                .args(["gate", "work"])
                .arg(&claim.folder.path)
                .current_dir(&self.root)
                .env_clear()
                .envs(self.env.iter().chain(self.env.trust_variable()))
                .stdin(claim.lock)
                .stdout(Stdio::null())
                .stderr(File::options().create(true).append(true).open(&log)?)
                .spawn()
        };
        start().map(drop).map_err(Error::file(&log))
    }
}
