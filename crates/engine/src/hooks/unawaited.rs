//! Collects the hooks that no turn waits for, and wakes the session for those that ask for it.

use std::fs::File;
use std::time::Duration;

use sprag_core::{HookEvent, HookTrigger, HookVerdict, Session, describe};
use sprag_tools::HookOutput;
use tokio_util::sync::CancellationToken;

use super::{EXIT_WAIT, SessionHooks, only_warnings, open_runs};
use crate::{Error, SessionHandle};

/// A hook that wakes often watches something for hours, so a process that exits only gives it the time to start.
const WAKING_EXIT_WAIT: Duration = Duration::from_secs(1);

impl SessionHooks {
    /// Brings started hooks that decide nothing to their end, unless somebody else is doing that.
    pub(super) async fn collect(&self, trigger: &HookTrigger) -> Result<(), Error> {
        let lock_path = self.runner.folder.join(format!("{}.lock", trigger.id));
        let lock = File::create(&lock_path).ok();
        if lock.as_ref().is_some_and(|lock| lock.try_lock().is_err()) {
            return Ok(());
        }
        let runs = open_runs(&*self.session.log().latest().await?, trigger);
        let outputs = self.run_all(trigger, &runs, |_| None, None, &CancellationToken::new()).await;
        self.finish(trigger, &runs, late_verdict(trigger, HookOutput::join(&outputs))).await?;
        self.session.engine.0.shell.forget_except(self.session.id(), |id| runs.iter().all(|run| run.id != *id));
        let _ = std::fs::remove_file(lock_path);
        if trigger.wakes {
            self.session.wake_for_hooks();
        }
        Ok(())
    }

    pub(super) fn collect_in_background(&self, trigger: HookTrigger) {
        let (hooks, exit_wait) = (self.clone(), if trigger.wakes { WAKING_EXIT_WAIT } else { EXIT_WAIT });
        self.in_background(exit_wait, async move { hooks.collect(&trigger).await });
    }

    /// A process that exits gives the work `exit_wait` to finish.
    pub(super) fn in_background(
        &self,
        exit_wait: Duration,
        work: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) {
        let (engine, session) = (&self.session.engine.0, self.session.id().clone());
        let stopping = engine.stopping.clone();
        let too_late = async move {
            stopping.cancelled().await;
            tokio::time::sleep(exit_wait).await;
        };
        engine.tasks.spawn(async move {
            tokio::select! {
                done = Box::pin(work) => if let Err(error) = done {
                    tracing::warn!(%session, "cannot record its hooks: {}", describe(&error));
                },
                () = too_late => {}
            }
        });
    }
}

impl SessionHandle {
    /// For a server: takes over the hooks that may wake the session, and the news that one has left.
    pub(crate) async fn watch_hooks(&self) -> Result<(), Error> {
        let look = |it: &Session| (Vec::from_iter(it.hooks_to_watch().cloned()), has_waking_report(it));
        let (triggers, has_news) = self.inspect(look).await?;
        if has_news {
            self.wake_for_hooks();
        }
        if !triggers.is_empty() {
            let hooks = SessionHooks::new(self, &self.engine.settings(self.directory())?, self.directory(), None);
            triggers.into_iter().for_each(|trigger| hooks.collect_in_background(trigger));
        }
        Ok(())
    }

    fn wake_for_hooks(&self) {
        let (engine, session) = (&self.engine.0, self.clone());
        engine.tasks.spawn(engine.stopping.clone().run_until_cancelled_owned(async move {
            if let Err(error) = session.wake(has_waking_report).await {
                tracing::warn!(session = %session.id(), "cannot wake it for a hook: {}", describe(&error));
            }
        }));
    }
}

fn has_waking_report(session: &Session) -> bool {
    session.hook_reports_in_effect().any(|report| report.wakes)
}

/// What is left of a verdict that comes too late to decide anything.
fn late_verdict(trigger: &HookTrigger, mut verdict: HookVerdict) -> HookVerdict {
    let is_for_model = !matches!(trigger.event, HookEvent::Notification | HookEvent::SessionEnd);
    let (block, context) = (verdict.block.take_if(|_| trigger.wakes), verdict.context.take_if(|_| is_for_model));
    HookVerdict { block, context, ..only_warnings(trigger, verdict) }
}
