//! Lands a task: rebases it on its branch as that now is, checks it there, and moves the branch.
//!
//! The check runs in a checkout that no agent has touched. A conflict or a failure goes back to the task's session.

use std::path::Path;

use sprag_core::{
    CallId, CommitRange, Conflict, Event, HoldBack, Landing, Session, Task, TaskEvent, TaskStep, describe,
};
use sprag_engine::abridged;
use sprag_git::{Checkout, Integration};

use super::command::Failure;
use super::{Worker, hold_back, implied};
use crate::Error;
use crate::error::refuse;
use crate::repository::UserRepository;

/// Why a task cannot land as it is.
struct Objection {
    why: HoldBack,
    /// What the session is told, if it gets the chance to correct that.
    request: String,
    /// What its checkout is reset to first, and the conflict that is then applied there.
    commits: Option<CommitRange>,
    conflict: Option<Conflict>,
}

impl Worker<'_> {
    pub(super) async fn rebase(&self, task: &Task) -> Result<(), Error> {
        if self.adopt_branch(task).await? {
            return Ok(());
        }
        let (Landing { branch, .. }, git) = (implied(&task.landing)?, &self.repository.git);
        if let Some(earlier) = self.tasks.unlanded_predecessor(&self.tasks.find(&self.setup.id).await?).await? {
            return refuse(format!("it builds on {}, which has not landed", earlier.id()));
        }
        let Some(tip) = self.repository.tip_of(branch).await? else {
            let advice =
                if self.tasks.is_in_cluster() { "make it, or land in a clone that has it" } else { "make it again" };
            return refuse(format!("the branch {branch}, which it lands on, is gone; {advice}"));
        };
        self.require_predecessor(&tip).await?;
        let mut work = implied(&task.work)?.clone();
        if let Some(base) = task.inherited_base.as_ref().filter(|_| !task.has_landed && !task.is_correcting()) {
            work.base.clone_from(base);
        }
        let own = UserRepository::own_commits(git, &work, &tip).await?;
        if own.is_empty() && task.is_correcting() {
            return refuse("its correction has dropped all of its changes");
        }
        let head = match () {
            () if own.is_empty() => Ok(tip.clone()),
            () if own.base == tip => Ok(own.head.clone()),
            () => self.replay(&own, &tip).await?,
        };
        let files = match head {
            Ok(head) => {
                let commits = CommitRange { base: tip, head };
                return self.record_at(TaskStep::Rebase, TaskEvent::Rebased { commits }).await.map(drop);
            }
            Err(files) => files,
        };
        let names = abridged(&files, ", ");
        let objection = Objection {
            why: HoldBack { reason: format!("it conflicts with {branch} in {names}"), has_failed_check: false },
            request: format!(
                "Your work is being landed, but {branch} has moved on, and the two conflict in {names}. The checkout now \
                 has the latest {branch}, with your changes applied on top and conflict markers in those files. A file \
                 that is binary, or that one side has deleted, has no markers: `git show {head}:FILE` gives your side. \
                 Resolve each conflict so that both sides keep their purpose, and then answer. A file that you leave as \
                 it is counts as unresolved, and is for the user to decide.",
                head = sprag_git::short(&own.head),
            ),
            commits: Some(CommitRange::empty_at(&tip)),
            conflict: Some(Conflict { commits: own, files }),
        };
        self.send_back(task, TaskStep::Rebase, objection).await
    }

    /// Puts the commits on `tip`, and returns the last. Or else returns the files that conflict.
    async fn replay(&self, own: &CommitRange, tip: &str) -> Result<Result<String, Vec<String>>, Error> {
        let checkout = self.landing_checkout()?;
        let git = checkout.git();
        self.repository.fetch_files(tip).await?;
        checkout.reset(tip).await?;
        let commits = git.commits(&[&own.head], &[&own.base]).await?;
        // A merge may hold changes of its own, which replaying would drop.
        let has_merges = !git.commits(&["--merges", &own.head], &[&own.base]).await?.is_empty();
        let integration = if has_merges {
            Integration::Merge(own.head.clone())
        } else {
            Integration::Rebase { commits, onto: tip.into() }
        };
        checkout.integrate(&integration).await?;
        if checkout.conflict().await?.is_some() {
            // The session gets all its conflicts at once. Later commits may even have taken some back.
            git.run(&[if has_merges { "merge" } else { "rebase" }, "--abort"]).await?;
            let files = checkout.apply_difference(&own.base, &own.head).await?;
            if !files.is_empty() {
                return Ok(Err(files));
            }
            checkout.commit(tip, &self.messages_of(own).await?).await?;
        }
        let mut head = checkout.head().await?;
        if self.repository.signs {
            let made = git.commits(&["--first-parent", &head], &[tip]).await?;
            head = tip.into();
            for commit in made {
                let mut object = git.read_commit(&commit).await?;
                object.parents.splice(..1, [head]);
                head = self.repository.write_commit(&checkout, &object).await?;
            }
        }
        checkout.export(tip, &head, &self.repository.clone.git_dir).await?;
        // The next reset has to see which files the commits have deleted, to drop what was built from them.
        git.run(&["update-ref", "--no-deref", "HEAD", tip]).await?;
        Ok(Ok(head))
    }

    pub(super) async fn check(&self, task: &Task) -> Result<(), Error> {
        let Landing { branch, attempt, .. } = implied(&task.landing)?;
        let (seq, rebased) = implied(attempt).map(|attempt| (attempt.seq, &attempt.rebased))?;
        let command = self.session.inspect(|session| session.task_check().map(String::from)).await?;
        let Some(command) = command.filter(|_| !rebased.is_empty()) else {
            return self.record_at(TaskStep::Check, TaskEvent::CheckPassed).await.map(drop);
        };
        let (checkout, key) = (self.landing_checkout()?, format!("{} check {seq}", self.session.id()));
        let is_from_pack = |it: &Session| Some(it.last_request()?.message.options.contract.as_ref()?.needs_permission);
        let is_others = self.setup.placement.as_ref().is_some_and(|it| Some(&*it.added_in) != self.tasks.clone_id());
        if (is_others || self.session.inspect(is_from_pack).await? == Some(true))
            && let Some(why) = self.runner(&checkout)?.why_unconfined()
        {
            let advice = "To accept that, put \"sandbox\": false in your settings";
            return refuse(format!(
                "its check came from another clone, and would run without the sandbox: {why}. {advice}"
            ));
        }
        self.watch_secrets(&checkout, &rebased.base).await?;
        let run = async {
            if !checkout.has_files_for(&key)? {
                self.set_up(&checkout, &rebased.head, seq, Some((branch, &rebased.base))).await?;
                checkout.begin(&key)?;
            }
            let inside = Path::new(self.session.directory()).strip_prefix(self.checkout.path()).unwrap_or(".".as_ref());
            let folder = match &self.setup.placement {
                Some(placement) => crate::folder_within(checkout.path(), &placement.folder),
                None => checkout.path().join(inside),
            };
            self.run_command(&checkout, &folder, CallId::of_worker("check", seq), &command).await
        };
        let (command, Failure { output, is_refused }) = match run.await {
            Ok(None) => return self.record_at(TaskStep::Check, TaskEvent::CheckPassed).await.map(drop),
            Ok(Some(failure)) => (command, failure),
            // The task's own changes may be why, as with a dependency that does not install.
            Err(Error::Unprepared { command, output, is_refused }) => (command, Failure { output, is_refused }),
            Err(error) => return Err(error),
        };
        let why = HoldBack { reason: format!("`{command}` fails on {branch}\n{output}"), has_failed_check: true };
        if is_refused {
            let hold =
                |it: &Session| if it.task_step() == TaskStep::Check { hold_back(it, why.clone()) } else { Vec::new() };
            self.session.record_for_task(hold).await?;
            self.end_commands().await;
            return Ok(());
        }
        let objection = Objection {
            why,
            request: format!(
                "Your work is being landed, but `{command}` fails in a clean checkout of it on top of the latest \
                 {branch}. Your checkout now has those commits. Files that git ignores were not part of the check. Make \
                 it pass without undoing what others have landed, and then answer.\n\n{output}"
            ),
            commits: Some(rebased.clone()),
            conflict: None,
        };
        self.send_back(task, TaskStep::Check, objection).await
    }

    pub(super) async fn fast_forward(&self, task: &Task) -> Result<(), Error> {
        let Landing { branch, attempt, .. } = implied(&task.landing)?;
        let (CommitRange { base, head }, repository) = (&implied(attempt)?.rebased, &self.repository);
        let reason = format!("sprag task land {}", self.setup.id);
        if base != head && !repository.clone.fast_forward(branch, base, head, &reason).await? {
            return self.record(TaskEvent::Overtaken).await;
        }
        // Git then counts the task's branch as merged. It stays behind if the user has it checked out.
        let _ = repository.move_branch(Some(&implied(&task.result)?.head), Some(head)).await;
        self.end_commands().await;
        self.record(TaskEvent::Landed).await
    }

    /// Returns whether the session has left some of the conflict unresolved, which is then dealt with.
    pub(super) async fn send_back_unresolved(&self, task: &Task, conflict: &Conflict) -> Result<bool, Error> {
        // A file without markers that is as git has left it would drop one side's change, and nobody would have chosen that.
        let changed = self.checkout.changed_files().await?;
        // Only the index tells that, and committing rewrites it. So a worker that repeats the commit goes by the note.
        let (note, reset) = (self.folder.resolved(), super::reset_key(task));
        let was_resolved = std::fs::read_to_string(&note).is_ok_and(|noted| noted == reset);
        let is_untouched = |file: &String| {
            !was_resolved && !changed.contains(file) && self.checkout.path().join(file).symlink_metadata().is_ok()
        };
        let files = conflict.files.iter().filter(|file| is_untouched(file) || self.checkout.has_markers(file));
        let files: Vec<_> = files.cloned().collect();
        if files.is_empty() {
            if !was_resolved {
                std::fs::write(&note, reset).map_err(Error::file(&note))?;
            }
            return Ok(false);
        }
        let (branch, names) = (&implied(&task.landing)?.branch, abridged(&files, ", "));
        let objection = Objection {
            why: HoldBack { reason: format!("it conflicts with {branch} in {names}"), has_failed_check: false },
            request: format!("The conflicts in {names} are not resolved yet. Resolve them, and leave no markers."),
            commits: None,
            conflict: Some(conflict.clone()),
        };
        self.send_back(task, TaskStep::Commit, objection).await.map(|()| true)
    }

    /// Has the session correct it. If the landing has no corrections left, the task is held back.
    async fn send_back(&self, task: &Task, step: TaskStep, objection: Objection) -> Result<(), Error> {
        let Objection { mut why, request, commits, conflict } = objection;
        let mut events = Vec::new();
        if implied(&task.landing)?.corrections < self.setup.max_corrections {
            let sent_back = TaskEvent::SentBack { commits, conflict };
            self.share(&sent_back).await?;
            match self.session.landing_message(&request).await {
                Ok(message) => events.extend([Event::Task(sent_back), Event::MessageAccepted(message.into())]),
                Err(error) => why.reason += &format!("\nIt could not be sent back: {}", describe(&error)),
            }
        }
        let decide = |session: &Session| match () {
            () if session.task_step() != step => Vec::new(),
            () if events.is_empty() => hold_back(session, why.clone()),
            () => events.clone(),
        };
        self.session.record_for_task(decide).await?;
        self.end_commands().await;
        Ok(())
    }

    /// Only the task that has the slot for landing uses it.
    fn landing_checkout(&self) -> Result<Checkout, Error> {
        let checkout = self.repository.checkout(&self.tasks.folder.landing());
        Ok(checkout.remove_stale_locks().map(|()| checkout)?)
    }
}
