//! Takes a task's commits through the repository's hooks, and sends a refusal back to its session.
//!
//! The hooks run in the sandbox, in a checkout that has only the commit's files, since they may stash or drop others.

use sprag_core::{CallId, ContentId, Contract, Event, MessageId, Session, Task, TaskEvent, TaskStep};
use sprag_git::{Checkout, CommitObject, HookScript, remove_all};

use super::{Worker, implied, message};
use crate::Error;
use crate::error::refuse;

impl Worker<'_> {
    pub(super) async fn commit_or_send_back(&self, task: &Task) -> Result<(), Error> {
        let committed = self.commit(task).await;
        let folder = self.folder.hooks().0;
        if folder.exists() {
            self.end_commands().await;
            // A hook may have left something that cannot be removed, which must not undo the commit.
            let _ = remove_all(&folder);
        }
        // The changes that a person has made by hand before a landing are theirs to correct.
        let may_correct =
            task.hook_refusals.count() < self.setup.max_corrections && (task.landing.is_none() || task.is_correcting());
        let (is_of_message, output) = match committed {
            Err(Error::HookRefused { is_of_message, output }) if may_correct => (is_of_message, output),
            other => return other,
        };
        let request = if is_of_message {
            "The repository's commit-msg hook refuses the message for your work. Change no file. Answer with a commit \
             message that it accepts, and nothing else: your whole answer is used."
        } else {
            "The repository's pre-commit hook refuses your work. Correct the files, leave the hook and its settings as \
             they are, and then answer."
        };
        let mut message = self.session.landing_message(&format!("{request}\n\n{output}")).await?;
        let look = |it: &Session| (it.seq, it.last_request().and_then(|turn| turn.message.options.contract.clone()));
        let (seq, contract) = self.session.inspect(look).await?;
        message.id = MessageId::of_hook(seq);
        // The check has to hold for the corrected files too. A landing runs it by itself.
        let contract = contract.filter(|it| it.verify.is_some() && task.landing.is_none());
        message.options.contract = contract.map(|it| Contract { require_change: false, ..it });
        let events = [Event::Task(TaskEvent::HookRefused { is_of_message }), Event::MessageAccepted(message.into())];
        let decide = |it: &Session| if it.task_step() == TaskStep::Commit { events.to_vec() } else { Vec::new() };
        Ok(self.session.record_for_task(decide).await.map(drop)?)
    }

    /// Gives `object` the message that the hooks accept. If they have rewritten its files, returns the tree with those.
    pub(super) async fn run_hooks(&self, object: &mut CommitObject) -> Result<Option<String>, Error> {
        let (hooks, is_merge) = (&self.repository.hooks, object.parents.len() > 1);
        if !hooks.judge_commit(is_merge) {
            return Ok(None);
        }
        self.checkout.export_lfs(&self.repository.lfs_store)?;
        let checkout = self.repository.checkout(&self.folder.hooks());
        if let Some(why) = self.runner(&checkout)?.why_unconfined() {
            return refuse(format!(
                "the repository's hooks would run without the sandbox: {why}. To accept that, put \"sandbox\": false in your \
                 settings"
            ));
        }
        let look =
            |it: &Session| (it.seq, it.task.clone().unwrap_or_default(), message::alternatives(it, &object.message));
        let (seq, task, alternatives) = self.session.inspect(look).await?;
        let mut messages = vec![object.message.clone()];
        for message in alternatives {
            messages.push(self.mask().masked(&self.signed_off(message).await?));
        }
        // A worker that finds the checkout made for this very commit joins the hooks that a dead one has started.
        let key = ContentId::of(format!("{:?}", (&object.tree, &object.parents, &messages)).as_bytes()).0;
        self.watch_secrets(&checkout, &implied(&task.work)?.base).await?;
        if !checkout.has_files_for(&key)? {
            self.end_commands().await;
            self.set_up_for_hooks(&checkout, &task, object, seq).await?;
            checkout.begin(&key)?;
        }
        let (branch, checks_files) = (self.setup.id.branch(), !is_merge && hooks.has("pre-commit"));
        let proposal = checkout.git().read_commit(&checkout.head().await?).await?;
        let refs = format!("update refs/heads/{branch} {}", object.parents[0]);
        let mut settings = self.repository.hook_settings.clone();
        settings.extend(self.repository.identity.iter().map(|(key, value)| (format!("user.{key}"), value.clone())));
        let script = HookScript::commit(&proposal, checks_files, &messages).calling(hooks, &branch, &refs, settings);
        let call = CallId::of_worker("hooks", task.reset_seq);
        let ran = self.run_script(&checkout, checkout.path(), call, &script.text(), &script.variables).await?;
        checkout.clean_up_after_hooks()?;
        let output = ran.output;
        match ran.code {
            Some(0) => {}
            _ if ran.is_refused => {
                return refuse(format!("a hook fails, since the sandbox has refused it something\n{output}"));
            }
            Some(HookScript::REFUSED) => return Err(Error::HookRefused { is_of_message: false, output }),
            Some(HookScript::MESSAGE_REFUSED) => return Err(Error::HookRefused { is_of_message: true, output }),
            Some(HookScript::NOT_FOUND) => {
                return refuse(format!(
                    "a hook needs a program that its checkout lacks; install it with `checkout.prepare`\n{output}"
                ));
            }
            _ => return refuse(format!("the repository's hooks did not finish\n{output}")),
        }
        let Some(message) = checkout.message_from_hooks()? else {
            return refuse("a hook has removed the commit's message; mend the hook");
        };
        object.message = self.mask().masked(&message);
        if !checks_files {
            return Ok(None);
        }
        checkout.stage_resolution().await?;
        let tree = checkout.git().run(&["write-tree"]).await?;
        if tree == object.tree {
            return Ok(None);
        }
        let rewritten = checkout.git().write_commit(&CommitObject { tree: tree.clone(), ..proposal }, false).await?;
        checkout.export(&object.parents[0], &rewritten, self.checkout.git_dir()).await?;
        Ok(Some(tree))
    }

    /// What the hooks may yet refuse is kept out of the user's repository.
    async fn set_up_for_hooks(
        &self,
        checkout: &Checkout,
        task: &Task,
        object: &CommitObject,
        seq: u64,
    ) -> Result<(), Error> {
        let draft = self.checkout.git().write_commit(object, false).await?;
        checkout.remove_stale_locks()?;
        let start = &implied(&task.work)?.head;
        checkout.reset(start).await?;
        self.checkout.export(start, &draft, checkout.git_dir()).await?;
        let mut target = None;
        if let Some(branch) = &self.setup.lands_on {
            target = self.repository.tip_of(branch).await?.map(|tip| (branch, tip));
        }
        checkout.begin("")?;
        self.set_up(checkout, &draft, seq, target.as_ref().map(|(branch, tip)| (branch.as_str(), tip.as_str()))).await
    }
}
