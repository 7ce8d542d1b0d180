//! Gets a checkout ready: the task's own for its agent, or the one in which landings are checked.

use std::fs;

use sprag_config::{CheckoutSettings, Secrets};
use sprag_core::{CallId, Mask, Task};
use sprag_engine::secrets_in;
use sprag_git::Checkout;
use sprag_transfer::Snapshot;

use super::command::Failure;
use super::{Worker, implied, restore};
use crate::Error;
use crate::error::refuse;
use crate::repository::{READY, has_later_changes};

/// What a task's checkout is marked with once it is ready. A checkout without the mark holds no work.
pub(crate) fn reset_key(task: &Task) -> String {
    format!("{READY}{}", task.reset_seq)
}

impl Worker<'_> {
    pub(super) async fn set_up_for_agent(&self, task: &Task) -> Result<(), Error> {
        let target = self.target_of(task).await?;
        let target = target.as_ref().map(|(branch, tip)| (branch.as_str(), tip.as_str()));
        self.watch_secrets(&self.checkout, &implied(&task.work)?.base).await?;
        let unpacked = self.set_aside_unpacked(task).await?;
        if !self.checkout.has_files_for(&reset_key(task))? {
            self.refuse_to_overwrite(task).await?;
            self.start_reset(task).await?;
            self.fill_for_agent(task, target).await?;
            self.finish_reset(task, unpacked.as_ref()).await?;
            self.keep_checkout(task).await?;
        }
        let is_between_turns = self.session.inspect(|it| it.open_turns().all(|turn| !turn.is_started())).await?;
        if is_between_turns && let Some((branch, tip)) = target {
            self.checkout.show_other_branch(branch, tip)?;
        }
        self.refuse_folder_outside()?;
        // The user may have added the task in a folder that git does not have.
        fs::create_dir_all(self.session.directory()).map_err(Error::file(self.session.directory()))
    }

    /// The branch to land on, with its tip. `None` if there is none, or it is gone.
    async fn target_of(&self, task: &Task) -> Result<Option<(String, String)>, Error> {
        let branch = task.landing.as_ref().map(|landing| &landing.branch).or(self.setup.lands_on.as_ref());
        let Some(branch) = branch else { return Ok(None) };
        Ok(self.repository.tip_of(branch).await?.map(|tip| (branch.clone(), tip)))
    }

    /// Fails if somebody has worked in the checkout since the task landed.
    async fn refuse_to_overwrite(&self, task: &Task) -> Result<(), Error> {
        let starts_afresh = task.has_landed && task.landing.is_none() && implied(&task.work)?.is_empty();
        if !starts_afresh || !has_later_changes(&self.checkout).await? {
            return Ok(());
        }
        let id = &self.setup.id;
        refuse(format!(
            "its checkout has changes that were not landed, which going on would overwrite; move them out of \
             `sprag task path {id}`, and run `sprag task resume {id}`"
        ))
    }

    async fn start_reset(&self, task: &Task) -> Result<(), Error> {
        // Files that are half reset must not pass for somebody's changes.
        if self.checkout.work_key()?.is_some_and(|key| key.starts_with(READY)) {
            self.set_other_work_aside(task).await?;
            self.checkout.begin("")?;
        }
        self.keep_start(task).await
    }

    /// Puts the task's work in the checkout, with the conflict that it is to resolve, if any.
    async fn fill_for_agent(&self, task: &Task, target: Option<(&str, &str)>) -> Result<(), Error> {
        match self.set_up(&self.checkout, &implied(&task.work)?.head, task.reset_seq, target).await {
            // That may be just what it is to correct.
            Err(Error::Unprepared { .. }) if task.is_correcting() => {}
            set_up => set_up?,
        }
        let Some(conflict) = task.landing.as_ref().and_then(|landing| landing.conflict.as_ref()) else { return Ok(()) };
        self.checkout.apply_difference(&conflict.commits.base, &conflict.commits.head).await?;
        self.populate(&self.checkout).await
    }

    /// `unpacked` is the work that a task brought from another machine.
    async fn finish_reset(&self, task: &Task, unpacked: Option<&Snapshot>) -> Result<(), Error> {
        let (checkout, work) = (&self.checkout, implied(&task.work)?);
        if let Some(snapshot) = unpacked {
            restore(checkout, snapshot).await?;
        }
        checkout.show_branch(&self.setup.id.branch(), unpacked.map_or(&work.head, |it| &it.head))?;
        checkout.show_settings("user", &self.repository.identity.each_ref().map(|(key, it)| (*key, &**it)))?;
        self.restore_checkout(task).await?;
        checkout.begin(&reset_key(task))?;
        Ok(sprag_git::remove_all(&self.folder.unprepared())?)
    }

    /// A reset replaces the agent's `.git`, with the stash and the branches that the task's warning may name.
    async fn set_other_work_aside(&self, task: &Task) -> Result<(), Error> {
        let (result, target) = (implied(&task.result)?, self.setup.lands_on.as_deref());
        if task.warning.is_none() || self.checkout.agents_other_work(result, target).await?.is_empty() {
            return Ok(());
        }
        let (from, folder) = (self.checkout.path().join(".git"), self.folder.set_aside());
        let to = folder.join(format!("{}.git", task.reset_seq));
        fs::create_dir_all(&folder).and_then(|()| fs::rename(from, to)).map_err(Error::file(folder))
    }

    /// Makes it a usable copy of `commit`, for the event at `seq`. A later worker joins the `prepare` of a dead one.
    /// `target` is the branch to land on, with its tip.
    pub(super) async fn set_up(
        &self,
        checkout: &Checkout,
        commit: &str,
        seq: u64,
        target: Option<(&str, &str)>,
    ) -> Result<(), Error> {
        let settings = self.checkout_settings()?;
        let fill = async || -> Result<(), Error> {
            checkout.reset(commit).await?;
            target.iter().try_for_each(|(branch, tip)| checkout.set_remote_branch(branch, tip))?;
            self.populate(checkout).await
        };
        let preparing = format!("{} preparing {seq}", self.session.id());
        if !checkout.has_files_for(&preparing)? {
            self.repository.fetch_files(commit).await?;
            fill().await?;
            let copied = [settings.copy.clone(), self.agents_files()?].concat();
            checkout.copy_in(&self.repository.clone.ignored_files(&copied).await?).await?;
            match &settings.prepare {
                Some(command) if !checkout.is_prepared(command, commit).await? => checkout.start_preparing().await?,
                _ => return Ok(()),
            }
            checkout.begin(&preparing)?;
        }
        let Some(command) = &settings.prepare else { return fill().await };
        // A project's needs no trust, but only because of the sandbox.
        if let Some(why) = self.runner(checkout)?.why_unconfined() {
            checkout.begin("")?;
            return refuse(format!(
                "`checkout.prepare` would run without the sandbox: {why}. To accept that, put \"sandbox\": false in your \
                 settings"
            ));
        }
        let failure = self.run_command(checkout, checkout.path(), CallId::of_worker("prepare", seq), command).await?;
        checkout.finish_preparing(command, commit, failure.is_none()).await?;
        fill().await?;
        let Some(Failure { output, is_refused }) = failure else { return Ok(()) };
        checkout.begin("")?;
        Err(Error::Unprepared { command: command.clone(), output, is_refused })
    }

    pub(super) async fn populate(&self, checkout: &Checkout) -> Result<(), Error> {
        let downloads = checkout.git_dir().with_file_name("submodules");
        Ok(checkout.populate(&self.repository.clone, &downloads).await?)
    }

    fn checkout_settings(&self) -> Result<CheckoutSettings, Error> {
        Ok(CheckoutSettings::load(self.setup.settings_folder.as_ref(), self.tasks.engine.env())?)
    }

    /// Has the secrets of the user's own folder masked in the checkout too, since a command there can read them.
    /// What the copied files hold is secret too, unless `commit` has it.
    pub(super) async fn watch_secrets(&self, checkout: &Checkout, commit: &str) -> Result<(), Error> {
        let (copied, of_copies) = self.repository.copies(self.setup, self.tasks.engine.env(), commit).await?;
        let folders = [&self.setup.work_tree, &self.setup.settings_folder].into_iter().flat_map(fs::read_dir);
        let dotenvs = folders.flatten().flatten().map(|entry| entry.path()).filter(|it| sprag_config::is_dotenv(it));
        let files: Vec<_> = copied.iter().map(|file| file.path()).chain(dotenvs).collect();
        for workspace in [checkout.path(), self.session.directory().as_ref(), self.setup.settings_folder.as_ref()] {
            files.iter().for_each(|file| Secrets::watch(workspace, file.clone()));
            Secrets::add(workspace, &of_copies);
        }
        Ok(())
    }

    /// Hides all that must not reach a commit.
    pub(super) fn mask(&self) -> Mask {
        let folder = self.setup.settings_folder.as_ref();
        let secrets = secrets_in(folder, self.tasks.engine.env());
        secrets.mask(folder).with(&secrets.mask(self.checkout.path()))
    }
}
