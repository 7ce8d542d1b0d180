//! The session that a chat shows: opening, making, following and leaving it.

use std::collections::HashSet;

use sprag_core::{Baseline, Intent, MessageKind, Session, SessionId, Status, Summary, Turn};
use sprag_engine::{Batch, Engine, Error, NewSession, Query, SessionHandle, SessionUpdates};

use super::Chat;
use super::activity::Activity;
use super::choices::Choices;
use super::dialogs::DialogKind;
use super::operations::OperationResult;
use super::task::OpenTask;
use super::transcript::Transcript;
use crate::card;
use crate::dialog::Dialog;
use crate::menu::Item;
use crate::numbers;
use crate::theme::DIM;

/// How much of a session is printed when it is opened.
const REPLAYED_STEPS: usize = 30;
const LISTED_SESSIONS: usize = 500;

pub(super) struct OpenSession {
    pub(super) handle: SessionHandle,
    pub(super) transcript: Transcript,
    updates: SessionUpdates,
    /// What it was doing when it was last drawn.
    pub(super) activity: Activity,
    /// The requests, questions and cut-off turns that have had their dialog.
    pub(super) answered: HashSet<String>,
    /// The log says that there is work, but this process has had to give up on it.
    pub(super) is_stalled: bool,
}

impl OpenSession {
    /// Cancel-safe.
    pub(super) async fn next(&mut self, is_ours: bool) -> Result<Batch, Error> {
        tokio::select! {
            biased;
            batch = self.updates.next() => batch,
            error = self.handle.interruption(), if is_ours => Err(error),
        }
    }

    /// A subagent has a log of its own. Its latest calls are shown as the output of the call that started it.
    pub(super) async fn poll_subagents(&mut self, engine: &Engine) -> Result<(), Error> {
        let Transcript { session, outputs, .. } = &mut self.transcript;
        for call in session.current_turn().into_iter().flat_map(Turn::open_calls) {
            if let Some(Intent::Task { session: child, .. }) = call.running() {
                outputs.insert(call.id.clone(), engine.session(child).await?.inspect(card::latest_calls).await?);
            }
        }
        Ok(())
    }

    /// Answering a held turn resumes it in this process, so the chat then counts it as its own.
    pub(super) fn held_turn(&self) -> OperationResult {
        let held = self.transcript.session.current_turn().filter(|turn| turn.held);
        OperationResult::Started(held.map(|turn| turn.id().clone()).into_iter().collect())
    }
}

impl Chat {
    pub(super) fn session(&self) -> Option<&Session> {
        self.open.as_ref().map(|open| &open.transcript.session)
    }

    /// The folder with the session's files, which for a task is its checkout.
    pub(super) fn workspace(&self) -> &str {
        self.open.as_ref().map_or(&self.directory, |open| open.handle.directory())
    }

    pub(super) fn our_open_turns(&self) -> Vec<&Turn> {
        self.session()
            .into_iter()
            .flat_map(Session::open_turns)
            .filter(|turn| self.own_turns.contains(turn.id()))
            .collect()
    }

    /// A session is made with its first message, so that opening and closing the chat stores nothing.
    pub(super) async fn ensure_session(&mut self) -> Result<SessionHandle, Error> {
        if let Some(open) = &self.open {
            return Ok(open.handle.clone());
        }
        let project = self.engine.open_project(self.directory.as_ref()).await?;
        let new = NewSession { baseline: Baseline::Trusting, interactive: true, ..NewSession::default() };
        let handle = self.engine.create_session(&project.id, new).await?;
        self.has_made_session = true;
        self.follow(handle.clone()).await.map(|()| handle)
    }

    pub(super) async fn show_session(&mut self, id: &SessionId) -> Result<(), Error> {
        let handle = self.engine.session(id).await?;
        let folder =
            handle.inspect(|it| sprag_engine::settings_folder(&it.setup.directory, it.setup.task.as_deref())).await?;
        if folder != self.directory {
            return Err(Error::invalid(format!(
                "that session works in {}; open it with `sprag -s {id}`",
                handle.directory()
            )));
        }
        self.close().await;
        self.follow(handle).await?;
        if let Some(OpenSession { transcript, .. }) = &self.open {
            let session = &transcript.session;
            let last = session
                .turns
                .iter()
                .rfind(|turn| turn.message.command.is_none() && turn.message.kind != MessageKind::Compaction);
            let options = last.map(|turn| turn.message.options.clone()).unwrap_or_default();
            self.choices = Choices { agent: options.agent, effort: options.variant, model: None };
            self.scrollback.note(format!("Opened {id}: {}", session.summary().title), DIM);
            transcript.replay(REPLAYED_STEPS, &mut self.scrollback);
        }
        Ok(())
    }

    pub(super) async fn switch_to(&mut self, id: &str) -> Result<(), Error> {
        self.check_settled()?;
        self.show_session(&id.parse().map_err(|_| Error::NotFound("session"))?).await
    }

    pub(super) async fn new_session(&mut self) -> Result<(), Error> {
        self.check_settled()?;
        self.close().await;
        self.scrollback.note("New session.", DIM);
        Ok(())
    }

    pub(super) async fn pick_session(&mut self) -> Result<(), Error> {
        let query =
            Query { directory: Some(self.directory.clone()), roots: true, limit: LISTED_SESSIONS, ..Query::default() };
        let item = |session: Summary| {
            let status = match session.status {
                _ if self.session().is_some_and(|open| open.id == session.id) => " · current",
                Status::Idle => "",
                Status::Running => " · running",
                Status::WaitingPermission => " · waiting for you",
                Status::Failed => " · cut off or failed",
            };
            let age = numbers::duration(sprag_engine::now().since(session.updated_at));
            Item::new(format!("{:.48}", session.title), format!("{age} ago{status}")).with_value(session.id.as_str())
        };
        let items: Vec<_> = self.engine.sessions(query).await?.sessions.into_iter().map(item).collect();
        if items.is_empty() {
            self.scrollback.note("This folder has no session yet.", DIM);
        } else {
            self.dialog = Some((DialogKind::PickSession, Dialog::search("Open a session", items)));
        }
        Ok(())
    }

    /// Returns the session's id. A new session without a message is deleted, or `--continue` would open it.
    pub(super) async fn close(&mut self) -> Option<SessionId> {
        let is_task = self.task.take().is_some();
        let OpenSession { handle, transcript, is_stalled, .. } = self.open.take()?;
        let (session, own_turns) = (&transcript.session, std::mem::take(&mut self.own_turns));
        // The transcript may not have heard yet of a turn that has just been sent.
        let is_working = own_turns.iter().any(|id| session.answering_turn(id).is_none_or(Turn::is_due));
        // A job of this chat's may be running, or may have started a turn by its end.
        let may_wake = !is_task
            && !own_turns.is_empty()
            && (session.running_jobs().next().is_some() || session.open_turns().any(Turn::is_due));
        if !is_stalled && (is_working || may_wake) {
            self.scrollback
                .note(format!("\"{:.48}\" goes on; /sessions leads back to it.", session.summary().title), DIM);
            let activity = if is_working { Activity::Working } else { Activity::of(session) };
            self.others.add(handle.clone(), own_turns, activity);
        }
        if std::mem::take(&mut self.has_made_session) && handle.inspect(|it| it.turns.is_empty()).await.unwrap_or(false)
        {
            let _ = handle.discard().await;
            return None;
        }
        Some(handle.id().clone())
    }

    async fn follow(&mut self, handle: SessionHandle) -> Result<(), Error> {
        let session = handle.inspect(Session::clone).await?;
        self.task = OpenTask::of(&self.engine, &session)?;
        self.own_turns = self.others.remove(handle.id());
        let (updates, activity, answered) = (handle.updates_from(&session), Activity::of(&session), HashSet::new());
        let transcript = Transcript::new(session);
        self.open = Some(OpenSession { handle, transcript, updates, activity, answered, is_stalled: false });
        Ok(())
    }

    /// Refuses to leave a session while an operation runs, since its result belongs to this session.
    pub(super) fn check_settled(&self) -> Result<(), Error> {
        if self.operations.is_empty() {
            Ok(())
        } else {
            Err(Error::invalid("the last command has not ended; try again in a moment"))
        }
    }
}
