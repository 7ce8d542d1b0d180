//! Decides what events mean to somebody who watches: the one translation from a log to [`Update`]s.

use std::sync::Arc;

use crate::{
    Ask, Author, Batch, Call, CallId, CallState, Channel, Elicitation, Event, Live, MessageId, ModelId, PartialReply,
    Record, Reply, Request, RequestId, Retry, Session, StepId, Turn, Update, UserNotice,
};

/// Follows one session. It keeps only the step in progress, so it stays small however long the log is.
#[derive(Debug, Default)]
pub struct Interpreter {
    seq: u64,
    /// The turn that runs, or that ran last.
    turn: Option<MessageId>,
    step: Option<OpenStep>,
    /// The calls that have not finished, with their step's author.
    calls: Vec<(Author, Call)>,
    /// The open requests, each with the call that waits for it. For a subagent's request, that call started the subagent.
    requests: Vec<(CallId, Ask)>,
    /// The latest wait for a provider, which a resumed turn may have to finish.
    retry: Option<Retry>,
    /// The target of the undo or redo in progress.
    undone_from: Option<MessageId>,
}

/// A step whose reply has not come yet.
#[derive(Debug)]
struct OpenStep {
    id: StepId,
    author: Author,
    model: ModelId,
    /// What has been given out as [`Update::Text`].
    shown: PartialReply,
}

impl Interpreter {
    /// Takes up the log after the last event of `session`.
    pub fn at(session: &Session) -> Self {
        // The last turn counts even if it has failed or is undone, since a redo and a resume go on with the same step.
        let last = || session.turns.iter().rfind(|turn| turn.is_started());
        let turn = session.current_turn().filter(|turn| turn.is_started()).or_else(last);
        let step = turn.and_then(|turn| turn.steps.last());
        let calls: Vec<_> = step
            .into_iter()
            .flat_map(|step| step.calls.iter().filter(|it| it.outcome().is_none()).map(|it| (step.author, it.clone())))
            .collect();
        let asks_of =
            |call: &Call| call.asks(&session.id).into_iter().map(|ask| (call.id.clone(), ask)).collect::<Vec<_>>();
        Self {
            seq: session.seq,
            turn: turn.map(|turn| turn.id().clone()),
            step: turn.and_then(Turn::open_step).map(|step| OpenStep {
                id: step.id.clone(),
                author: step.author,
                model: step.model.clone(),
                shown: step.partial.clone(),
            }),
            requests: session.open_calls().flat_map(asks_of).collect(),
            retry: turn.filter(|turn| turn.is_open()).and_then(Turn::latest_wait).cloned(),
            undone_from: session.rewinding.as_ref().and_then(|rewind| rewind.undone_from.clone()),
            calls,
        }
    }

    /// The last event that it has taken in.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    pub fn live(&mut self, live: &Live) -> Batch {
        let update = match live.clone() {
            Live::TextDelta { step, channel, offset, text } => self.text(&step, channel, offset, &text),
            Live::CallProgress { step, index, tool, argument_chars } => {
                self.model_step(&step).map(|_| Update::CallProgress { index, tool, argument_chars })
            }
            Live::CallOutput { call, text } => self.call_mut(&call).map(|_| Update::CallOutput { call, text }),
        };
        Batch { turn: self.turn.clone(), updates: update.into_iter().collect(), record: None }
    }

    pub fn stored(&mut self, record: Arc<Record>) -> Batch {
        self.seq = record.seq;
        let turn = match &record.event {
            Event::MessageAccepted(message) => Some(message.id.clone()),
            Event::TurnStarted { message } => Some(self.turn.insert(message.clone()).clone()),
            Event::TurnResumed { message, .. }
            | Event::TurnHeld { message, .. }
            | Event::TurnFinished { message, .. } => Some(message.clone()),
            Event::HooksFinished { trigger, .. } => trigger.message.clone().or(self.turn.clone()),
            Event::RewindFinished { .. } => None,
            _ => self.turn.clone(),
        };
        // A queued turn can be held or cancelled while another one streams.
        let withdrawal = (record.event.withdraws_text() && turn == self.turn).then(|| self.withdraw()).flatten();
        let updates = withdrawal.into_iter().chain(self.interpret(&record)).collect();
        Batch { turn, updates, record: Some(record) }
    }

    fn interpret(&mut self, record: &Record) -> Vec<Update> {
        let at = record.created_at;
        let update = match &record.event {
            Event::MessageAccepted(message) => Some(Update::MessageAccepted(message.clone())),
            Event::TurnStarted { .. } => Some(Update::TurnStarted { is_resumed: false }),
            Event::TurnResumed { message, .. } => {
                let retry = self.retry.clone().filter(|retry| retry.until > at && self.turn.as_ref() == Some(message));
                let waiting = retry.map(|retry| Retry { since: at, ..retry }.into());
                return [Update::TurnStarted { is_resumed: true }].into_iter().chain(waiting).collect();
            }
            Event::TurnHeld { reason, .. } => Some(Update::TurnHeld { reason: reason.clone() }),
            Event::TurnFinished { message, ending } => {
                self.retry.take_if(|_| self.turn.as_ref() == Some(message));
                Some(Update::TurnFinished(ending.clone()))
            }
            Event::ContextFixed(context) => {
                return context.warnings.iter().cloned().map(UserNotice::Warning).map(Update::Notice).collect();
            }
            Event::StepStarted { step, model, author } => {
                let (id, model) = (step.clone(), model.clone());
                self.step = Some(OpenStep { id, author: *author, model, shown: PartialReply::default() });
                Some(Update::StepStarted { step: step.clone(), author: *author })
            }
            Event::TextStreamed { step, channel, offset, text } => self.text(step, *channel, *offset, text),
            Event::StepRetrying { failure, repair: Some(_), .. } => {
                Some(Update::Notice(UserNotice::Warning(failure.message.clone())))
            }
            Event::StepRetrying { failure, retry_at, .. } => {
                Some(self.retry.insert(Retry { failure: failure.clone(), since: at, until: *retry_at }).clone().into())
            }
            Event::ModelReplaced { model, failure } => {
                self.step.iter_mut().for_each(|step| step.model = model.clone());
                Some(Update::Notice(UserNotice::Fallback { model: model.clone(), failure: failure.clone() }))
            }
            Event::StepFinished { reply, .. } => return self.finish_step(reply),
            Event::Compacted(_) => Some(Update::Notice(UserNotice::Compacted)),
            Event::AnswerRejected { correction, .. } => {
                let first_line = correction.text.lines().next().unwrap_or_default();
                let reason = first_line.replace("<note>", "").replace("</note>", "");
                Some(Update::Notice(UserNotice::AnswerRejected { reason }))
            }
            Event::PermissionAsked(request) => return self.open_request(record, request),
            Event::PermissionAnswered { request, .. } => {
                self.requests.retain(|(_, ask)| ask.request.id != *request);
                Some(Update::RequestClosed(request.clone()))
            }
            Event::AsksRelayed { call, asks, waiting } => {
                self.retry = waiting.as_deref().map(|retry| Retry { since: at, ..retry.clone() });
                let waiting = self.retry.clone().map(Update::from);
                return self.set_requests(call, asks).into_iter().chain(waiting).collect();
            }
            Event::CallStarted { call, intent } => self.call_mut(call).map(|(author, call)| {
                (call.state, call.intent, call.started_at) = (CallState::Started, Some(intent.clone()), Some(at));
                call_update(*author, call.clone())
            }),
            Event::ElicitationOpened { call, id, questions } => self.call_mut(call).map(|(author, call)| {
                call.elicitations.push(Elicitation { id: id.clone(), questions: questions.clone(), answer: None });
                call_update(*author, call.clone())
            }),
            Event::ElicitationClosed { call, answer, .. } => self.call_mut(call).and_then(|(author, call)| {
                call.elicitations.last_mut()?.answer = Some(answer.clone());
                Some(call_update(*author, call.clone()))
            }),
            Event::CallFinished { call: id, outcome } => {
                let mut updates = self.set_requests(id, &[]);
                for (author, call) in self.calls.extract_if(.., |(_, call)| call.id == *id) {
                    let state = CallState::Finished(Box::new(outcome.clone()));
                    updates.push(call_update(author, Call { state, finished_at: Some(at), ..call }));
                }
                return updates;
            }
            Event::JobEnded { job, outcome } => Some(Update::Notice(UserNotice::JobEnded {
                job: *job,
                status: outcome.status,
                code: outcome.exit().code,
            })),
            Event::HooksStarted { .. } => None,
            Event::HooksFinished { trigger, verdict } => {
                let rewritten = trigger.call.as_ref().and_then(|id| self.call_mut(id)).zip(verdict.arguments.as_ref());
                rewritten.into_iter().for_each(|((_, call), arguments)| call.arguments.clone_from(arguments));
                return verdict.warnings.iter().cloned().map(UserNotice::Warning).map(Update::Notice).collect();
            }
            Event::RewindStarted(rewind) => {
                self.undone_from = rewind.undone_from.clone();
                None
            }
            Event::RewindFinished { refusal: None } => Some(Update::Rewound { undone_from: self.undone_from.take() }),
            Event::RewindFinished { refusal: Some(_) }
            | Event::SessionCreated(_)
            | Event::SessionAmended(_)
            | Event::SessionImported { .. }
            | Event::CancelRequested { .. }
            | Event::TurnStopped { .. }
            | Event::Charged { .. }
            | Event::Task(_)
            | Event::AnswerAccepted { .. } => None,
        };
        update.into_iter().collect()
    }

    fn model_step(&mut self, id: &StepId) -> Option<&mut OpenStep> {
        self.step.as_mut().filter(|step| step.id == *id && step.author == Author::Model)
    }

    fn text(&mut self, step: &StepId, channel: Channel, offset: usize, text: &str) -> Option<Update> {
        let new = self.model_step(step)?.shown.extend(channel, offset, text);
        (!new.is_empty()).then(|| Update::Text { step: step.clone(), channel, text: new.into() })
    }

    fn withdraw(&mut self) -> Option<Update> {
        let step = self.step.as_mut()?;
        (std::mem::take(&mut step.shown) != PartialReply::default())
            .then(|| Update::TextWithdrawn { step: step.id.clone() })
    }

    fn finish_step(&mut self, reply: &Reply) -> Vec<Update> {
        let Some(step) = &self.step else { return Vec::new() };
        let (id, author, model) = (step.id.clone(), step.author, step.model.clone());
        self.calls = Call::all_in(&id, reply).map(|call| (author, call)).collect();
        let mut updates = Vec::new();
        if author == Author::Model {
            let texts = Channel::ALL.map(|channel| (channel, reply.written(channel)));
            // A live frame of a failed attempt can arrive late. The stored reply is what counts.
            if texts.iter().any(|(channel, text)| !text.starts_with(step.shown.on(*channel))) {
                updates.extend(self.withdraw());
            }
            updates.extend(texts.iter().filter_map(|(channel, text)| self.text(&id, *channel, 0, text)));
            updates.push(Update::ReplyFinished {
                step: id,
                model,
                usage: reply.usage,
                has_calls: !self.calls.is_empty(),
            });
        }
        self.step = None;
        updates.extend(self.calls.iter().map(|(_, call)| call_update(author, call.clone())));
        updates
    }

    fn call_mut(&mut self, id: &CallId) -> Option<&mut (Author, Call)> {
        self.calls.iter_mut().find(|(_, call)| call.id == *id)
    }

    fn open_request(&mut self, record: &Record, request: &Request) -> Vec<Update> {
        let Some((author, call)) = self.call_mut(&request.call) else { return Vec::new() };
        call.state = CallState::Asking(Box::new(request.clone()));
        let (asking, asks) = (call_update(*author, call.clone()), call.asks(&record.session_id));
        [asking].into_iter().chain(self.set_requests(&request.call, &asks)).collect()
    }

    /// Makes `asks` the requests that `call` waits for, and returns the difference.
    fn set_requests(&mut self, call: &CallId, asks: &[Ask]) -> Vec<Update> {
        let is_listed = |id: &RequestId| asks.iter().any(|ask| ask.request.id == *id);
        let closed = self.requests.extract_if(.., |(waiting, ask)| waiting == call && !is_listed(&ask.request.id));
        let mut updates: Vec<_> = closed.map(|(_, ask)| Update::RequestClosed(ask.request.id)).collect();
        for ask in asks {
            if self.requests.iter().all(|(_, open)| open.request.id != ask.request.id) {
                self.requests.push((call.clone(), ask.clone()));
                updates.push(Update::RequestOpened(ask.clone().into()));
            }
        }
        updates
    }
}

fn call_update(author: Author, call: Call) -> Update {
    Update::Call { author, call: call.into() }
}
