//! Ends the processes of commands: a session's together with its subagents', or all of an engine's.

use std::slice;

use sprag_core::{Call, CallId, JobPolicy, MessageId, Session, SessionId, Status, Turn};
use sprag_store::Query;

use crate::{Engine, Error, SessionHandle};

impl Engine {
    /// Stops working, and ends the running commands too. Their turns stay open, and whoever resumes one has the model
    /// told that its command was stopped. Call [`shutdown`](Self::shutdown) afterwards.
    pub async fn interrupt(&self) {
        self.0.stopping.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
        self.0.shell.interrupt().await;
    }

    /// Lets the background processes that commands have left so far outlive this engine.
    pub fn keep_background(&self) {
        self.0.shell.keep_background();
    }

    /// Whether it has been interrupted or shut down.
    pub fn is_stopping(&self) -> bool {
        self.0.stopping.is_cancelled()
    }
}

impl SessionHandle {
    /// For a caller who leaves: ends the background processes of the session and its subagents, whichever engine started
    /// them, but for other callers' jobs. All stay while any turn but the caller's `own` has work to do.
    pub async fn end_background(&self, own: &[MessageId]) -> Result<(), Error> {
        let is_used = |session: &Session| session.open_turns().any(|turn| turn.is_due() && !own.contains(turn.id()));
        if !self.inspect(is_used).await? {
            let sessions = self.with_subagents().await?;
            let spared = self.jobs_of_others(own, &sessions).await?;
            self.stop_subagents_jobs(&sessions).await?;
            self.stop_jobs(|job| !spared.contains(&job.call)).await?;
            self.engine.0.shell.end_background(&sessions, &spared).await;
        }
        Ok(())
    }

    /// Ends every process of the session and its subagents, whichever engine started it.
    pub async fn end_processes(&self) -> Result<(), Error> {
        self.engine.0.shell.end_processes(&self.with_subagents().await?).await;
        Box::pin(self.stop_jobs(|_| true)).await
    }

    /// A turn that answers for its own jobs, as that of `sprag run` does, leaves other callers' alone even now.
    pub(crate) async fn end_processes_of_cancelled(&self, turn: &MessageId) -> Result<(), Error> {
        let policy = self.inspect(|session| session.turn(turn).map(|turn| session.job_policy(turn))).await?;
        if !matches!(policy, Some(JobPolicy::End | JobPolicy::Keep)) {
            return self.end_processes().await;
        }
        let sessions = self.with_subagents().await?;
        let spared = self.jobs_of_others(slice::from_ref(turn), &sessions).await?;
        self.engine.0.shell.end_processes_except(&sessions, &spared).await;
        self.stop_jobs(|job| !spared.contains(&job.call)).await
    }

    /// The calls of the running jobs that do not belong to the caller of the `own` turns. `sessions` are this one
    /// and its subagents, where a job is somebody else's for as long as another process watches it.
    async fn jobs_of_others(&self, own: &[MessageId], sessions: &[SessionId]) -> Result<Vec<CallId>, Error> {
        let mut calls: Vec<_> = {
            let session = self.log().lock().await?;
            session.running_jobs().filter(|job| !session.owns_job(own, job)).map(|job| job.call.clone()).collect()
        };
        for id in sessions.iter().filter(|id| *id != self.id() && self.engine.0.shell.has_processes(id)) {
            let Some(summary) = self.engine.0.store.summary(id).await? else { continue };
            let subagent = self.engine.handle(&summary);
            let session = subagent.log().lock().await?;
            let watched = session.running_jobs().filter(|job| subagent.is_watched_elsewhere(job));
            calls.extend(watched.map(|job| job.call.clone()));
        }
        Ok(calls)
    }

    /// `sessions` are this one and its subagents. One that is idle has nobody to tell.
    async fn stop_subagents_jobs(&self, sessions: &[SessionId]) -> Result<(), Error> {
        for id in sessions.iter().filter(|id| *id != self.id()) {
            if let Some(summary) = self.engine.0.store.summary(id).await?.filter(|it| it.status != Status::Idle) {
                self.engine.handle(&summary).stop_jobs(|_| true).await?;
            }
        }
        Ok(())
    }

    /// At any depth, finished or not.
    pub(crate) async fn with_subagents(&self) -> Result<Vec<SessionId>, Error> {
        let called: Vec<_> = {
            let session = self.log().lock().await?;
            session.turns.iter().flat_map(Turn::calls).filter_map(Call::subagent).cloned().collect()
        };
        let (mut sessions, mut next) = (vec![self.id().clone()], 0);
        while let Some(parent) = sessions.get(next).filter(|_| !called.is_empty()).cloned() {
            let children = self.engine.all_sessions(Query { parent: Some(parent), ..Query::default() }).await?;
            // A client may give a session children that work by themselves.
            sessions.extend(children.into_iter().map(|child| child.id).filter(|id| next > 0 || called.contains(id)));
            next += 1;
        }
        Ok(sessions)
    }
}
