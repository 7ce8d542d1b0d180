//! Sprag's engine as the agent. A task's key names its session and its message, so asking again only ever resumes.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use sprag_core::{
    Baseline, CallId, Channel, Delivery, Ending, Event, Format, Live, MessageId, MessageOptions, Mode, ModelId,
    PartialReply, Problem, RequestId, Session, SessionId, Turn,
};
use sprag_engine::{
    Decision, Engine, Environment, Error, Finished, NewMessage, NewSession, Notice, Query, SessionHandle, title_of,
};
use tokio_util::sync::CancellationToken;

use crate::retry::{AttemptError, Cause, Evidence};
use crate::{Answer, OnProgress, Progress, Task, approval, call_line};

pub(crate) struct BuiltIn {
    env: Environment,
    /// With the folder whose settings it trusts.
    engine: Option<(Engine, Option<PathBuf>)>,
}

impl BuiltIn {
    pub(crate) fn new(env: Environment) -> Self {
        Self { env, engine: None }
    }

    pub(crate) async fn attempt(
        &mut self,
        task: &Task,
        on_progress: &mut OnProgress<'_>,
        cancel: &CancellationToken,
    ) -> Result<Answer, AttemptError> {
        let session = self.open_session(task).await?;
        let result = Follower::new(&session, task, on_progress).see_through(cancel).await;
        let record = |session: &Session| match session.turn(&task.key) {
            Some(turn) => (evidence_in(turn), turn.spend.usage, can_resume(session, &task.key)),
            None => (Evidence::None, sprag_core::Usage::default(), false),
        };
        let (evidence, usage, resumable) =
            session.inspect(record).await.unwrap_or((Evidence::Unknown, sprag_core::Usage::default(), false));
        let (cause, message) = match result {
            Ok(Finished { ending: Ending::Answered, answer, structured, .. }) => {
                return Ok(Answer { text: answer, structured, usage });
            }
            _ if cancel.is_cancelled() => (Cause::Cancelled, "cancelled".into()),
            Ok(Finished { ending: Ending::Failed(failure), .. }) => (cause_of(&failure, resumable), failure.message),
            Ok(_) => (Cause::BadResult, "the turn was stopped before it finished".into()),
            Err(error) => (Cause::Permanent, error.to_string()),
        };
        Err(AttemptError { cause, evidence, message, resumable, session: Some(session.id().to_string()) })
    }

    /// Whether the task came here, and cannot have been handed on.
    pub(crate) async fn has_kept(&mut self, task: &Task) -> bool {
        let is_kept = |turn: &Turn| evidence_in(turn) > Evidence::None || turn.ending == Some(Ending::Answered);
        let Ok(session) = self.open_session(task).await else { return false };
        session.inspect(|session| session.turn(&task.key).is_some_and(is_kept)).await.unwrap_or(false)
    }

    /// What cannot be deleted stays for `sprag session delete`.
    pub(crate) async fn clear(&mut self, directory: &Path) {
        let trusted = self.engine.as_ref().and_then(|(_, trusted)| trusted.clone());
        let Ok(engine) = self.engine(trusted).await else { return };
        let directory = directory.canonicalize().unwrap_or_else(|_| directory.into());
        let query = Query { directory: Some(directory.to_string_lossy().into()), roots: true, ..Query::default() };
        for summary in engine.all_sessions(query).await.unwrap_or_default() {
            if let Ok(session) = engine.session(&summary.id).await {
                let _ = session.discard().await;
            }
        }
    }

    pub(crate) async fn shutdown(&mut self) {
        if let Some((engine, _)) = self.engine.take() {
            engine.shutdown().await;
        }
    }

    async fn engine(&mut self, trusted: Option<PathBuf>) -> Result<Engine, Error> {
        if let Some((engine, _)) = self.engine.as_ref().filter(|(_, folder)| *folder == trusted) {
            return Ok(engine.clone());
        }
        self.shutdown().await;
        let folder = trusted.as_ref().map(|folder| folder.to_string_lossy());
        let env = folder.iter().fold(self.env.clone(), |env, folder| env.with("SPRAG_PROJECT_DIR", folder));
        let engine = Engine::open(env)?;
        self.engine = Some((engine.clone(), trusted));
        Ok(engine)
    }

    async fn open_session(&mut self, task: &Task) -> Result<SessionHandle, AttemptError> {
        let refused = |error: Error| AttemptError::refused(error.to_string());
        let engine = self.engine(task.trust.as_ref().map(|trust| trust.folder.clone())).await.map_err(refused)?;
        if let Some(id) = &task.session {
            let id = id.parse().map_err(|error| AttemptError::refused(format!("{id} is not a session: {error}")))?;
            return engine.session(&id).await.map_err(refused);
        }
        let project = engine.open_project(&task.directory).await.map_err(refused)?;
        let id = SessionId::known_as(&project.id, task.key.as_str());
        match engine.session(&id).await {
            Err(Error::NotFound(_)) => {}
            found => {
                return found
                    .map_err(|error| AttemptError::new(Cause::Permanent, Evidence::Unknown, error.to_string()));
            }
        }
        // Checked first, so that a missing key leaves no empty session behind.
        let agents_model = engine.library(&project.path).map_err(refused)?.default_agent().model.clone();
        let model = engine.choose_model(&project.path, model_of(task).map_err(refused)?.or(agents_model));
        engine.check_variant(&project.path, &model.map_err(refused)?, task.effort.as_deref()).map_err(refused)?;
        let new = NewSession { id: Some(id), mode: Mode::Build, baseline: Baseline::Trusting, ..NewSession::default() };
        engine.create_session(&project.id, new).await.map_err(|error| match error {
            Error::NotFound(_) => AttemptError::new(
                Cause::Permanent,
                Evidence::Unknown,
                "this task's session was deleted; give it a new id",
            ),
            error => refused(error),
        })
    }
}

fn model_of(task: &Task) -> Result<Option<ModelId>, Error> {
    task.model.as_deref().map(str::parse::<ModelId>).transpose().map_err(|error| Error::Invalid(Problem::of(error)))
}

fn can_resume(session: &Session, message: &MessageId) -> bool {
    session.resumable_turns().iter().any(|turn| turn.id() == message)
}

fn evidence_in(turn: &Turn) -> Evidence {
    if turn.calls().any(|call| call.started_at.is_some() && call.tool != Format::TOOL) {
        Evidence::Ran
    } else if turn.is_open() {
        Evidence::Unknown
    } else {
        Evidence::None
    }
}

fn cause_of(failure: &sprag_core::Failure, resumable: bool) -> Cause {
    match failure.cause {
        sprag_core::Cause::Schema | sprag_core::Cause::OutputLimit | sprag_core::Cause::Refusal => Cause::BadResult,
        _ if failure.retryable && resumable => Cause::Transient,
        _ => Cause::Permanent,
    }
}

/// Stays with the task's turn: reports it, and answers its requests.
struct Follower<'a, 'p> {
    session: &'a SessionHandle,
    task: &'a Task,
    on_progress: &'a mut OnProgress<'p>,
    /// What has been reported of the current reply.
    said: PartialReply,
    proposed: HashMap<CallId, String>,
    answered: HashSet<RequestId>,
}

impl<'a, 'p> Follower<'a, 'p> {
    fn new(session: &'a SessionHandle, task: &'a Task, on_progress: &'a mut OnProgress<'p>) -> Self {
        Self {
            session,
            task,
            on_progress,
            said: PartialReply::default(),
            proposed: HashMap::new(),
            answered: HashSet::new(),
        }
    }

    async fn see_through(mut self, cancel: &CancellationToken) -> Result<Finished, Error> {
        let (session, key) = (self.session, &self.task.key);
        let mut seq = session.inspect(|session| session.seq).await?;
        let mut notices = session.subscribe(seq);
        self.send().await?;
        self.answer_requests().await?;
        // A task of its own: a wait that is not polled while requests are answered could hold the session's lock.
        let (waiter, message) = (session.clone(), key.clone());
        let wait = tokio::spawn(async move { waiter.wait(&message).await });
        let mut wait = tokio_util::task::AbortOnDropHandle::new(wait);
        let finished = loop {
            tokio::select! {
                biased;
                () = cancel.cancelled() => {
                    session.cancel_turn(key).await?;
                    return Err(Error::Interrupted("it was cancelled".into()));
                }
                notice = notices.next() => self.take(notice?, &mut seq).await?,
                finished = &mut wait => break finished??,
            }
        };
        let last = session.inspect(|session| session.seq).await?;
        while seq < last {
            self.take(notices.next().await?, &mut seq).await?;
        }
        Ok(finished)
    }

    async fn send(&self) -> Result<(), Error> {
        let Task { key, prompt, schema, effort, .. } = self.task;
        let format = schema.clone().map(|schema| Format { schema, repairs: Format::DEFAULT_REPAIRS });
        let has_failed = |session: &Session| session.current_turn().is_none() && can_resume(session, key);
        let had_failed = self.session.inspect(has_failed).await?;
        let new = NewMessage {
            id: Some(key.clone()),
            mode: Some(Mode::Build),
            model: model_of(self.task)?,
            options: MessageOptions { variant: effort.clone(), format, ..MessageOptions::default() },
            ..NewMessage::awaited(prompt)
        };
        self.session.send(new).await?;
        if had_failed {
            self.session.resume(Delivery::Awaited).await?;
        }
        Ok(())
    }

    async fn take(&mut self, notice: Option<Notice>, seq: &mut u64) -> Result<(), Error> {
        match notice.ok_or(Error::NotFound("session"))? {
            Notice::Live(live) => {
                if let Live::TextDelta { channel: Channel::Text, offset, text, .. } = &*live {
                    self.say(*offset, text);
                }
            }
            Notice::Stored(record) => {
                *seq = record.seq;
                self.report(&record.event);
                if matches!(record.event, Event::PermissionAsked(_) | Event::AsksRelayed { .. }) {
                    self.answer_requests().await?;
                }
            }
        }
        Ok(())
    }

    fn report(&mut self, event: &Event) {
        match event {
            Event::StepStarted { .. } | Event::TurnResumed { .. } => self.said = PartialReply::default(),
            Event::TextStreamed { channel: Channel::Text, offset, text, .. } => self.say(*offset, text),
            Event::StepRetrying { failure, .. } => {
                self.said = PartialReply::default();
                (self.on_progress)(Progress::Note(&format!("Asking the model again: {failure}")));
            }
            Event::StepFinished { step, reply, .. } => {
                self.say(0, &reply.written(Channel::Text));
                let line = |call: &sprag_core::Proposal| {
                    call_line(&call.tool, &title_of(&call.tool, &call.arguments).unwrap_or_default())
                };
                self.proposed = reply.proposals().enumerate().map(|(n, it)| (CallId::of(step, n), line(it))).collect();
            }
            Event::CallStarted { call, .. } => {
                if let Some(line) = self.proposed.remove(call) {
                    (self.on_progress)(Progress::Call(&line));
                }
            }
            _ => {}
        }
    }

    fn say(&mut self, offset: usize, text: &str) {
        let new = self.said.extend(Channel::Text, offset, text);
        if !new.is_empty() {
            (self.on_progress)(Progress::Text(new));
        }
    }

    async fn answer_requests(&mut self) -> Result<(), Error> {
        let key = &self.task.key;
        let ours = |session: &Session| session.current_turn().filter(|turn| turn.id() == key).map(|_| session.asks());
        for ask in self.session.inspect(ours).await?.unwrap_or_default() {
            // A subagent's request stays listed for a moment after its answer.
            if !self.answered.insert(ask.request.id.clone()) {
                continue;
            }
            let needs: Vec<_> = ask.request.needs.iter().map(|need| &*need.permission).collect();
            let decision = match approval::objection(self.task.auto, &needs, ask.request.might_be_denied) {
                None => Decision::AllowOnce,
                Some(reason) => {
                    let call = call_line(&ask.tool, &title_of(&ask.tool, &ask.arguments).unwrap_or_default());
                    (self.on_progress)(Progress::Note(&format!("Refused {call}: {reason}")));
                    Decision::Deny { reason: Some(reason.into()) }
                }
            };
            match self.session.answer(&ask.request.id, decision).await {
                Err(Error::Stale(_) | Error::Expired | Error::AlreadyAnswered) => {}
                result => result?,
            }
        }
        Ok(())
    }
}
