//! A person's answers to permission requests and questions.

use std::sync::atomic::Ordering;

use sprag_core::{
    Answer, CallStatus, Delivery, ElicitationAnswer, Event, Intent, Objection, Outcome, QuestionId, Request, RequestId,
    Session, ToolDetail,
};

use crate::send::resumed;
use crate::{Error, SessionHandle, clock};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    AllowOnce,
    /// Also allows what the request's `remember` patterns match, for the rest of the session.
    AllowRule,
    /// As `AllowRule`, and for the principal's other trusting sessions in the folder, while this engine lives.
    AllowInFolder,
    /// The model is told, with the reason if there is one, and goes on.
    Deny {
        reason: Option<String>,
    },
    /// As `Deny`, but Sprag decided, since nobody is there to ask.
    Refuse(&'static str),
    /// Denies, and ends the turn.
    Stop,
}

impl From<Objection> for Decision {
    fn from(objection: Objection) -> Self {
        Self::Refuse(objection.for_model)
    }
}

impl SessionHandle {
    /// Answers a request of this session or of a subagent. An approval is checked against the files as they are now.
    pub async fn answer(&self, id: &RequestId, decision: Decision) -> Result<(), Error> {
        let asker = self.inspect(|session| session.asks().into_iter().find(|ask| ask.request.id == *id)).await?;
        let asker = match asker {
            Some(ask) if ask.session != *self.id() => self.engine.session(&ask.session).await?,
            _ => self.clone(),
        };
        let closed = asker.close(id, decision).await;
        asker.relay_to_parked_task().await?;
        let refusal = closed?;
        // If the asker is a subagent, the root's turn may be held too, and must resume to run it.
        if let Some(lineage) = asker.inspect(|session| session.setup.lineage.clone()).await? {
            self.engine.session(&lineage.root).await?.record_and_resume(|_| Ok(Vec::new())).await?;
        }
        refusal.map_or(Ok(()), Err)
    }

    /// Whether a request of this session or of a subagent still waits for its answer. An "always" can close several.
    pub async fn is_pending(&self, id: &RequestId) -> Result<bool, Error> {
        self.inspect(|session| session.asks().iter().any(|ask| ask.request.id == *id)).await
    }

    /// Gives the labels chosen for each question. `None` dismisses them. That ends the turn, unless they are an
    /// MCP server's, which is told that the user has declined.
    pub async fn answer_question(&self, id: &QuestionId, answers: Option<Vec<Vec<String>>>) -> Result<(), Error> {
        let id = id.clone();
        self.record_and_resume(move |session| {
            let call = session.open_calls().find(|call| call.open_questions().is_some_and(|(other, _)| *other == id));
            let call = call.ok_or(Error::AlreadyAnswered)?;
            if call.open_elicitation().is_some() {
                let answer = answers
                    .clone()
                    .map_or(ElicitationAnswer::Declined, |answers| ElicitationAnswer::Answered { answers });
                return Ok(vec![Event::ElicitationClosed { call: call.id.clone(), id: id.clone(), answer }]);
            }
            let outcome = match (&answers, call.running()) {
                (Some(answers), Some(Intent::Question { questions, .. })) => {
                    let lines = questions.iter().enumerate().map(|(n, question)| {
                        let chosen = answers.get(n).filter(|chosen| !chosen.is_empty());
                        format!(
                            "{}\nThe user's answer: {}",
                            question.question,
                            chosen.map_or("(none)".into(), |it| it.join(", "))
                        )
                    });
                    let text = lines.collect::<Vec<_>>().join("\n\n");
                    Outcome {
                        detail: ToolDetail::Answers(answers.clone()),
                        ..Outcome::new(CallStatus::Completed, text)
                    }
                }
                _ => Outcome::new(CallStatus::Denied, "The user dismissed the question."),
            };
            Ok(vec![call.close(outcome)])
        })
        .await
    }

    /// Returns why the answer did not count, if it did not. The request is closed either way.
    async fn close(&self, id: &RequestId, decision: Decision) -> Result<Option<Error>, Error> {
        let request = self.inspect(|session| pending(session, id).cloned()).await??;
        let mut refusal = None;
        let mut answer = match decision.clone() {
            Decision::AllowOnce => Answer::AllowOnce,
            Decision::AllowRule | Decision::AllowInFolder => Answer::AllowRule,
            Decision::Deny { reason } => Answer::Deny { reason, ends_turn: false },
            Decision::Refuse(why) => Answer::Deny { reason: Some(why.into()), ends_turn: false },
            Decision::Stop => Answer::Deny { reason: None, ends_turn: true },
        };
        if request.expires_at <= clock::now() {
            (answer, refusal) = (Answer::Expired, Some(Error::Expired));
        } else if answer.allows() && !request.changes.is_empty() {
            let (workspace, changes) = (self.engine.workspace(self.directory())?, request.changes.clone());
            let stale = tokio::task::spawn_blocking(move || workspace.stale_paths(&changes)).await?;
            if !stale.is_empty() {
                (answer, refusal) = (Answer::Stale, Some(Error::Stale(stale)));
            }
        }
        let id = id.clone();
        let own_reason = if let (Decision::Refuse(why), None) = (&decision, &refusal) { Some(*why) } else { None };
        self.record_and_resume(move |session| {
            let mut events = close_request(session, &id, &answer)?;
            if let (Some(why), [_, Event::CallFinished { outcome, .. }, ..]) = (own_reason, &mut events[..]) {
                // OpenCode's clients know a refusal by the words "rejected permission".
                outcome.text = format!("Sprag rejected permission for this call: {why}");
            }
            Ok(events)
        })
        .await?;
        if decision == Decision::AllowInFolder && refusal.is_none() {
            self.engine.0.folder_rules.lock().entry(self.scope.clone()).or_default().extend(request.rules());
        }
        Ok(refusal)
    }

    /// Records an answer, and resumes its turn if that was held.
    async fn record_and_resume(
        &self,
        mut decide: impl FnMut(&Session) -> Result<Vec<Event>, Error> + Send + 'static,
    ) -> Result<(), Error> {
        let current = self.inspect(|session| session.current_turn().map(|turn| turn.id().clone())).await?;
        // A server finishes the turn by itself; any other caller stays for the answer.
        let delivery = if self.engine.0.recovers_work.load(Ordering::Relaxed) {
            Delivery::Acknowledged
        } else {
            Delivery::Awaited
        };
        let with_resume = move |session: &Session| {
            let held = session.current_turn().filter(|turn| turn.held && !session.has_work());
            Ok(held.map(|turn| resumed(turn, delivery)).into_iter().chain(decide(session)?).collect())
        };
        self.submit_wanting(current.into_iter().collect(), with_resume).await
    }
}

fn pending<'s>(session: &'s Session, id: &RequestId) -> Result<&'s Request, Error> {
    session.pending_requests().find(|request| request.id == *id).ok_or_else(|| match session.answer_to(id) {
        None => Error::NotFound("permission request"),
        Some(Answer::Expired) => Error::Expired,
        Some(_) => Error::AlreadyAnswered,
    })
}

fn close_request(session: &Session, id: &RequestId, answer: &Answer) -> Result<Vec<Event>, Error> {
    let request = pending(session, id)?;
    let mut events = request.close(answer.clone());
    if *answer == Answer::AllowRule {
        let covered = session
            .pending_requests()
            .filter(|other| other.id != *id && !other.might_be_denied && request.covers(other));
        events.extend(covered.flat_map(|other| other.close(Answer::AllowOnce)));
    }
    Ok(events)
}
