//! Takes an MCP server's questions to the user, through the log, while its call goes on running.

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use sprag_core::{Call, CallId, ElicitationAnswer, Event, Question, QuestionId, REQUEST_LIFETIME, Session, describe};
use sprag_mcp::Asker;
use tokio_util::sync::CancellationToken;

use crate::hooks::TurnHooks;
use crate::turn_log::TurnLog;
use crate::{Error, clock};

pub(crate) struct CallAsker<'a> {
    log: TurnLog<'a>,
    hooks: Option<&'a TurnHooks<'a>>,
    call: &'a CallId,
    /// Whether the turn may put questions to a person.
    can_ask: bool,
    /// The last question that was declined because it may not.
    unasked: Mutex<Option<String>>,
}

impl<'a> CallAsker<'a> {
    pub(crate) fn new(log: TurnLog<'a>, hooks: Option<&'a TurnHooks<'a>>, call: &'a CallId, can_ask: bool) -> Self {
        Self { log, hooks, call, can_ask, unasked: Mutex::default() }
    }

    /// For the call's result, where the server will only say that the user has declined.
    pub(crate) fn note(self) -> Option<String> {
        let question = self.unasked.into_inner()?;
        Some(format!("\n<note>Sprag declined this, because it cannot ask anybody here. {question}</note>"))
    }

    async fn ask_person(
        &self,
        questions: Vec<Question>,
        withdrawn: &CancellationToken,
    ) -> Result<ElicitationAnswer, Error> {
        let (call, id) = (self.call.clone(), QuestionId::new(clock::id_seed()));
        self.log.append(vec![Event::ElicitationOpened { call: call.clone(), id: id.clone(), questions }]).await?;
        if let Some(hooks) = self.hooks {
            hooks.notify_of_waits().await?;
        }
        let answer_in = |session: &Session| {
            let asked = session.open_calls().find(|it| it.id == call).and_then(|it: &Call| it.elicitation(&id));
            asked.map_or(Some(ElicitationAnswer::Withdrawn), |asked| asked.answer.clone())
        };
        // A message that steers waits for this call, so the call must not wait for a person any longer.
        let is_over = |session: &Session| (answer_in(session).is_some() || session.is_preempted()).then_some(());
        tokio::select! {
            over = self.log.until(is_over) => over?,
            () = withdrawn.cancelled() => {}
            () = clock::sleep_until(clock::now().plus(REQUEST_LIFETIME), clock::now()) => {}
        }
        let closed =
            Event::ElicitationClosed { call: call.clone(), id: id.clone(), answer: ElicitationAnswer::Withdrawn };
        self.log.record(|session| Ok(Vec::from_iter(answer_in(session).is_none().then(|| closed.clone())))).await?;
        Ok(answer_in(&*self.log.lock().await?).unwrap_or(ElicitationAnswer::Withdrawn))
    }
}

impl Asker for CallAsker<'_> {
    fn ask<'a>(
        &'a self,
        questions: Vec<Question>,
        withdrawn: &'a CancellationToken,
    ) -> BoxFuture<'a, ElicitationAnswer> {
        Box::pin(async move {
            if !self.can_ask {
                *self.unasked.lock() = questions.into_iter().next().map(|first| first.question);
                return ElicitationAnswer::Declined;
            }
            // The log fails again when the call's result is recorded, and that stops the turn.
            self.ask_person(questions, withdrawn).await.unwrap_or_else(|error| {
                tracing::warn!("an MCP server's question was not asked: {}", describe(&error));
                ElicitationAnswer::Withdrawn
            })
        })
    }
}
