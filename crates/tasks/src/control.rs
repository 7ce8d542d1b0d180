//! What a person does to a task while it is there: wait, answer, send, resume and cancel.

use std::collections::HashMap;
use std::time::Duration;

use sprag_core::{Delivery, Event, Question, QuestionId, Session, Task, TaskId, TaskState, TaskStep};
use sprag_engine::{Decision, NewMessage};

use crate::error::refuse;
use crate::{Error, Row, Tasks};

/// The cancel stands even if it takes longer.
const CANCEL_WAIT: Duration = Duration::from_secs(30);

/// A person's answer to what a task waits for.
#[derive(Clone, Debug)]
pub enum Reply {
    Allow,
    /// Also allows what the request's patterns match, for the rest of the task.
    Always,
    /// The model is told, with the reason if there is one, and goes on.
    Deny(Option<String>),
    /// The chosen labels, or any text, for each question.
    Answers(Vec<Vec<String>>),
}

impl Tasks {
    /// Waits until none of these tasks can go on without a person, and returns their rows. No ids means all tasks.
    /// `on_change` is shown the rows whenever they may have changed.
    pub async fn wait(&self, ids: &[TaskId], mut on_change: impl FnMut(&[Row])) -> Result<Vec<Row>, Error> {
        let mut changes = self.changes().await?;
        loop {
            let mut rows = self.list().await?;
            if let Some(missing) = ids.iter().find(|id| rows.iter().all(|row| row.id != **id)) {
                return Err(Error::NotFound(missing.clone()));
            }
            let moving = moving(&rows);
            rows.retain(|row| ids.is_empty() || ids.contains(&row.id));
            on_change(&rows);
            if !rows.iter().any(|row| moving[&row.id]) {
                return Ok(rows);
            }
            changes.of_state().await?;
        }
    }

    /// Answers the first request or question that waits.
    pub async fn answer(&self, id: &TaskId, reply: Reply) -> Result<Row, Error> {
        let session = self.session(id).await?;
        let (request, question) = session.inspect(|it| (it.asks().into_iter().next(), question_of(it))).await?;
        let decision = match (reply, &request, question) {
            (Reply::Allow, Some(_), _) => Decision::AllowOnce,
            (Reply::Always, Some(_), _) => Decision::AllowRule,
            (Reply::Deny(reason), Some(_), _) => Decision::Deny { reason },
            (reply, _, Some(asked)) => {
                let answers = match reply {
                    Reply::Answers(answers) => Some(answers),
                    Reply::Deny(_) if asked.is_servers => None,
                    Reply::Deny(reason) => Some(vec![vec![reason.unwrap_or("No answer. Decide for yourself.".into())]]),
                    Reply::Allow | Reply::Always => {
                        let asked = asked.questions.first().map_or("", |first| &first.question);
                        return Err(Error::Invalid(format!("{id} asks a question, so answer in words: {asked}")));
                    }
                };
                session.answer_question(&asked.id, answers).await?;
                return self.get(id).await;
            }
            (Reply::Answers(_), Some(_), None) => {
                return Err(Error::Invalid(format!("{id} asks for permission, so answer allow, always or deny")));
            }
            (_, None, None) => {
                let row = self.get(id).await?;
                return refuse(match row.state {
                    TaskState::Waiting if row.is_landing => format!("{id} {}", row.activity),
                    TaskState::Waiting => format!("{id} waits for no answer: {}", row.note()),
                    state => format!("{id} is {}, and waits for no answer", state.name()),
                });
            }
        };
        if let Some(ask) = request {
            session.answer(&ask.request.id, decision).await?;
        }
        self.get(id).await
    }

    /// Steers a running task at its next step, or continues one that has ended. It keeps its check and its schema, and
    /// gets its budget afresh, unless the message brings its own. It answers the model's question, and withdraws
    /// a request or an MCP server's question.
    pub async fn send(&self, id: &TaskId, message: NewMessage) -> Result<Row, Error> {
        let session = self.session(id).await?;
        if let Some(asked) = session.inspect(question_of).await?.filter(|asked| !asked.is_servers) {
            session.answer_question(&asked.id, Some(vec![vec![message.text]])).await?;
            return self.get(id).await;
        }
        self.pass_on_own_commits(id).await?;
        session.send(message.steering()).await?;
        self.get(id).await
    }

    /// Tries a failed task again from where it stopped, after the cause has been mended.
    pub async fn resume(&self, id: &TaskId) -> Result<Row, Error> {
        let listed = self.find(id).await?;
        if listed.task.state.has_ended() && listed.task.state != TaskState::Failed {
            return refuse(format!("{id} is {}; `sprag task send` gives it more to do", listed.task.state.name()));
        }
        self.engine.session(&listed.session.id).await?.resume(Delivery::Acknowledged).await?;
        if let Some(cluster) = &self.cluster {
            cluster.retry(id).await?;
        }
        self.get(id).await
    }

    /// Ends their turns and their commands, and takes them out of the merge queue. Their work stays in their checkouts.
    pub async fn cancel(&self, ids: &[TaskId]) -> Result<Vec<Row>, Error> {
        let mut sessions = Vec::new();
        for id in ids {
            sessions.push(self.session(id).await?);
        }
        let cancel = |session: &Session| {
            let has_ended = session.task_step() == TaskStep::Idle
                && session.task.iter().all(|it| it.ending.is_some() && it.landing.is_none());
            Vec::from_iter((!has_ended).then_some(Event::CancelRequested { message: None }))
        };
        // From the last, so that none fails for want of the one that it comes after.
        for session in sessions.iter().rev() {
            session.record_for_task(cancel).await?;
            // A task without a slot has no process to end, so it needs no worker, unless that is to measure its checkout.
            let is_still = |task: &Task| {
                !task.has_slot() && task.gate_landing().is_none() && (self.is_in_cluster() || task.work.is_none())
            };
            let end =
                |it: &Session| it.task.as_deref().is_some_and(is_still).then(|| crate::worker::cancelled(it, None));
            session.record_for_task(|it| end(it).unwrap_or_default()).await?;
        }
        let slow = || refuse("the cancel is recorded, and the task is still stopping; `sprag task wait` waits for it");
        tokio::time::timeout(CANCEL_WAIT, self.wait(ids, |_| {})).await.unwrap_or_else(|_| slow())
    }
}

/// Whether each task will go on by itself. One that is in line behind a task that waits for a person will not.
fn moving(rows: &[Row]) -> HashMap<TaskId, bool> {
    let (mut moving, mut stuck) = (HashMap::new(), Vec::new());
    let is_landing_stuck = rows.iter().any(|row| row.is_landing && row.has_slot && row.error.is_some());
    for row in rows {
        let is_behind = |after: &TaskId| row.state == TaskState::Queued && row.seconds == 0.0 && stuck.contains(&after);
        let is_stuck = row.state == TaskState::Waiting
            || (is_landing_stuck && row.is_landing && row.state == TaskState::Queued)
            || row.after.as_ref().is_some_and(is_behind);
        stuck.extend(is_stuck.then_some(&row.id));
        moving.insert(row.id.clone(), !is_stuck && !row.state.has_ended());
    }
    moving
}

struct OpenQuestion {
    id: QuestionId,
    questions: Vec<Question>,
    /// An MCP server asks, which takes whatever it is sent as the value of a field.
    is_servers: bool,
}

fn question_of(session: &Session) -> Option<OpenQuestion> {
    session.open_calls().find_map(|call| {
        let (id, questions) = call.open_questions()?;
        Some(OpenQuestion {
            id: id.clone(),
            questions: questions.to_vec(),
            is_servers: call.open_elicitation().is_some(),
        })
    })
}
