//! Tasks in a conversation: handing one over, and being in the session of one.
//!
//! A task's turns belong to its worker. The chat only records messages and answers, so leaving it changes nothing.

use sprag_core::{Invocation, MessageKind, Session};
use sprag_engine::{Engine, Error, NewMessage};
use sprag_tasks::{NewBatch, NewTask, TaskId, Tasks};

use super::operations::OperationResult;
use super::{Chat, commands};
use crate::cells;
use crate::row::Row;
use crate::task_feed::TaskFeed;
use crate::theme::{BOLD, DIM, GOOD, NOTICE, PLAIN};

/// The task whose session is open.
pub(super) struct OpenTask {
    tasks: Tasks,
    pub(super) id: TaskId,
    feed: TaskFeed,
    pub(super) row: Option<sprag_tasks::Row>,
}

impl OpenTask {
    pub(super) fn of(engine: &Engine, session: &Session) -> Result<Option<Self>, Error> {
        let (Some(setup), Some(_)) = (&session.setup.task, &session.task) else { return Ok(None) };
        let folder = sprag_engine::settings_folder(&session.setup.directory, Some(setup));
        let tasks = Tasks::of(engine, folder.as_ref()).map_err(engine_error)?;
        Ok(Some(Self { feed: TaskFeed::start(tasks.clone()), tasks, id: setup.id.clone(), row: None }))
    }

    /// Waits for a newer row. Cancel-safe.
    pub(super) async fn refresh(&mut self) -> Option<()> {
        // The feed tries again, and the session's own updates report what is wrong with the store.
        if let Ok(rows) = self.feed.next().await? {
            self.row = rows.into_iter().find(|row| row.id == self.id);
        }
        Some(())
    }
}

impl Chat {
    /// `/task`. The prompt may itself be one of the user's commands.
    pub(super) fn hand_over(&mut self, prompt: &str) -> Result<(), Error> {
        if prompt.is_empty() {
            return Err(Error::invalid("say what the task is, as in /task make the failing test pass"));
        }
        let command = commands::invocation(prompt).filter(|it| self.is_users_command(&it.name));
        let message = NewMessage { model: self.model().cloned(), ..self.message(prompt) };
        let batch = NewBatch::of(vec![NewTask { command, ..NewTask::new(message) }]);
        let (folder, typed) = (self.directory.clone(), format!("/task {prompt}"));
        let tasks = Tasks::of(&self.engine, folder.as_ref()).map_err(engine_error)?;
        self.operations.add(async move {
            Ok(match tasks.add(folder.as_ref(), batch).await {
                Ok(added) => OperationResult::Rows(added.iter().flat_map(announcement).collect()),
                Err(error) => OperationResult::SendFailed(typed, engine_error(error)),
            })
        });
        Ok(())
    }

    /// Steers the task, or continues it. Does nothing if no task is open.
    pub(super) fn send_to_task(&mut self, typed: &str, mut message: NewMessage, command: Option<Invocation>) {
        let (Some(task), Some(open)) = (&self.task, &self.open) else { return };
        // A task that only plans goes on so, until another agent is chosen.
        let request = open.transcript.session.last_request();
        if request.is_some_and(|turn| turn.message.options.agent == message.options.agent) {
            message.mode = None;
        }
        let (tasks, id, session, typed) = (task.tasks.clone(), task.id.clone(), open.handle.clone(), typed.to_owned());
        self.operations.add(async move {
            let sent = match command {
                Some(command) => session.send_command(command, message).await.map(drop),
                None if message.kind != MessageKind::Steering => session.send(message).await.map(drop),
                None => tasks.send(&id, message).await.map(drop).map_err(engine_error),
            };
            Ok(sent
                .map_or_else(|error| OperationResult::SendFailed(typed, error), |()| OperationResult::Rows(Vec::new())))
        });
    }

    /// `/cancel`
    pub(super) fn cancel_work(&mut self) {
        let Some(OpenTask { tasks, id, .. }) = &self.task else { return self.cancel() };
        let (tasks, ids) = (tasks.clone(), [id.clone()]);
        self.operations.add(async move {
            tasks.cancel(&ids).await.map(|_| OperationResult::Rows(Vec::new())).map_err(engine_error)
        });
    }

    /// What was being written can be had back with ↑.
    pub(super) fn leave_task(&mut self) {
        self.remember(&self.editor.text());
        self.is_leaving = true;
    }
}

fn announcement(task: &sprag_tasks::Row) -> Vec<Row> {
    let row = Row::new("Handed over as the task ", PLAIN).and(task.id.as_str(), BOLD).and(".", PLAIN);
    let row = row.and(" `sprag task` shows the board.", DIM).prefixed("■ ", GOOD);
    let left_out = task.left_out_changes.then(|| Row::new(cells::LEFT_OUT_CHANGES, NOTICE).prefixed("  ", PLAIN));
    [row].into_iter().chain(left_out).collect()
}

fn engine_error(error: sprag_tasks::Error) -> Error {
    match error {
        sprag_tasks::Error::Engine(error) => error,
        sprag_tasks::Error::InBatch { cause, .. } => engine_error(*cause),
        error => Error::Invalid(sprag_core::Problem::of(error)),
    }
}
