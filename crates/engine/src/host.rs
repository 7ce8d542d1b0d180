//! What a host does to its session: it sets the context, reports on calls, and keeps the history in step with its own.

use std::time::{Duration, SystemTime};

use sprag_core::{
    Block, Call, CallId, CallStatus, ContentId, Context, Delivery, Ending, Event, Failure, FileChanges, Format, Intent,
    JournalId, MessageId, ModelId, Outcome, Proposal, Reply, Rewind, Session, ToolSpec, Turn,
};

use crate::attachment::{MAX_ATTACHMENTS, check_media_of};
use crate::hand_over::may_change;
use crate::past::{PastCall, PastStep, Timeline};
use crate::send::{accept, resumed};
use crate::{Attachment, Error, NewMessage, SessionHandle, clock, context, structured};

/// How long a cancel waits for its turn to start, which takes a moment unless another process is in the way.
const START_WAIT: Duration = Duration::from_secs(2);

/// A reply from a host's history, with the results of its calls.
#[derive(Clone, Debug, Default)]
pub struct HostedStep {
    pub text: String,
    pub calls: Vec<(Proposal, Outcome)>,
}

impl HostedStep {
    fn by(self, model: ModelId) -> PastStep {
        let text = (!self.text.is_empty()).then_some(Block::Text { text: self.text });
        let (proposals, outcomes): (Vec<_>, Vec<_>) = self.calls.into_iter().unzip();
        let blocks = text.into_iter().chain(proposals.into_iter().map(Block::Call)).collect();
        let calls = outcomes.into_iter().map(|outcome| PastCall { outcome, ..PastCall::default() }).collect();
        PastStep::new(model, Reply { blocks, ..Reply::default() }, calls, clock::now())
    }
}

/// What becomes of a turn once its host has reported.
#[derive(Clone, Debug)]
pub enum AfterReport {
    Resume,
    /// A new message is about to take its place.
    Supersede,
    Fail(Failure),
}

/// What the host of a session can do to it, besides sending messages.
pub struct Host<'a> {
    session: &'a SessionHandle,
}

impl SessionHandle {
    pub fn as_host(&self) -> Host<'_> {
        Host { session: self }
    }
}

impl Host<'_> {
    /// Sets the system prompt and the tools of a hosted session. Without a prompt it keeps the one it has.
    pub async fn set_context(
        &self,
        system: Option<String>,
        mut tools: Vec<ToolSpec>,
        format: Option<&Format>,
    ) -> Result<(), Error> {
        tools.extend(format.map(structured::tool_for));
        let fix = |session: &Session| {
            let kept = || session.context.as_ref().map(|context| context.system.clone());
            let system = match system.clone().or_else(kept) {
                Some(system) => system,
                None => context::default_system(&self.session.engine, self.session.directory())?,
            };
            let mut context =
                Context { system, tools: tools.clone(), choices_hash: ContentId::of(b"host"), warnings: Vec::new() };
            if session.context.as_ref() != Some(&context) {
                context.hide(&self.session.mask());
            }
            let has_changed = session.context.as_ref() != Some(&context);
            Ok(Vec::from_iter(has_changed.then_some(Event::ContextFixed(context))))
        };
        self.session.log().record(fix).await
    }

    /// Finishes every call that the host was handed. What they changed is taken from the disk, not from the host.
    pub async fn report(&self, mut outcomes: Vec<(CallId, Outcome)>, after: AfterReport) -> Result<(), Error> {
        let pending = |session: &Session| {
            let turn = session.current_turn().filter(|turn| turn.waits_for_host())?;
            // Another process may have taken the same report, and handed over the next calls already.
            let is_meant = outcomes.iter().any(|(id, _)| turn.open_call(id).is_some());
            is_meant.then(|| (turn.id().clone(), turn.open_calls().cloned().collect::<Vec<_>>()))
        };
        let Some((message, calls)) = self.session.inspect(pending).await? else { return Ok(()) };
        check_results(outcomes.iter_mut().map(|(_, outcome)| outcome)).await?;
        let mut outcome_of = |call: &Call| match outcomes.iter().position(|(id, _)| *id == call.id) {
            Some(at) => outcomes.swap_remove(at).1,
            None => Outcome::new(CallStatus::Unknown, "The host sent no result for this call."),
        };
        let mut finished: Vec<_> = calls.iter().map(|call| (call, outcome_of(call))).collect();
        // The calls may have run at once, so all changes are credited to one of them. A check is the last choice, since
        // a check that changed files would still count as passed.
        let writers = finished.iter_mut().filter(|(call, _)| may_change(&call.tool));
        if let Some((call, outcome)) = writers.max_by_key(|(_, outcome)| outcome.exit().check.is_none()) {
            let (workspace, intent) = (self.session.engine.workspace(self.session.directory())?, call.intent.clone());
            let (journal, mut compared) =
                (JournalId { session: self.session.id().clone(), call: call.id.clone() }, outcome.files.clone());
            let compare = move || {
                match intent {
                    Some(Intent::Host { mark: Some(mark) }) => {
                        let changes =
                            sprag_tools::compare(&workspace, &journal, &mark, SystemTime::now(), &mut compared);
                        sprag_tools::list_changes(&mut compared, changes);
                    }
                    _ => compared.untracked = true,
                }
                FileChanges { branch: workspace.branch(), switched: true, ..compared }
            };
            outcome.files = tokio::task::spawn_blocking(compare).await?;
        }
        let events: Vec<_> = finished.into_iter().map(|(call, outcome)| call.close(outcome)).collect();
        let wanted = vec![message.clone()];
        let finish = move |session: &Session| {
            // Another process may have been sent the same report.
            let is_pending = |turn: &&Turn| {
                turn.waits_for_host() && turn.open_calls().map(|call| &call.id).eq(calls.iter().map(|call| &call.id))
            };
            let Some(turn) = session.turn(&message).filter(is_pending) else { return Ok(Vec::new()) };
            let last = match after.clone() {
                AfterReport::Resume => resumed(turn, Delivery::Awaited),
                AfterReport::Supersede => Event::TurnFinished { message: message.clone(), ending: Ending::Superseded },
                AfterReport::Fail(failure) => {
                    Event::TurnFinished { message: message.clone(), ending: Ending::Failed(failure) }
                }
            };
            Ok(events.iter().cloned().chain([last]).collect())
        };
        self.session.submit_wanting(wanted, finish).await
    }

    /// Lets go of a turn that waits for a person, so that whichever process gets the answer can go on with it.
    pub async fn hold(&self, message: &MessageId) -> Result<(), Error> {
        let hold = |session: &Session| {
            let waiting = session.turn(message).filter(|turn| turn.is_due() && turn.is_asking());
            Ok(waiting.map(|_| Event::TurnHeld { message: message.clone(), reason: None }).into_iter().collect())
        };
        self.session.log().record(hold).await
    }

    /// Cancels a turn and keeps its message, which enters the history only when the turn starts.
    pub async fn cancel_once_begun(&self, message: &MessageId) -> Result<(), Error> {
        let begun =
            |session: &Session| session.turn(message).is_none_or(|it| it.is_started() || !it.is_due()).then_some(());
        tokio::time::timeout(START_WAIT, self.session.until(begun)).await.unwrap_or(Ok(()))?;
        self.session.cancel_turn(message).await
    }

    /// Takes the turns from `message` on out of the history. The files are the host's to take back.
    pub async fn forget_from(&self, message: &MessageId) -> Result<(), Error> {
        let start = Event::RewindStarted(Rewind { undone_from: Some(message.clone()), ..Rewind::default() });
        self.session
            .log()
            .record(|session| {
                check_idle(session).map(|()| vec![start.clone(), Event::RewindFinished { refusal: None }])
            })
            .await
    }

    /// Adds a turn from a host's history. One that is not over goes on from its last step.
    pub async fn import(&self, new: NewMessage, mut steps: Vec<HostedStep>, is_over: bool) -> Result<MessageId, Error> {
        let (engine, id, new) =
            (self.session.engine.clone(), MessageId::new(clock::id_seed()), self.prepare_past(new).await?);
        for step in &mut steps {
            check_results(step.calls.iter_mut().map(|(_, outcome)| outcome)).await?;
        }
        for (call, outcome) in steps.iter_mut().flat_map(|step| &mut step.calls) {
            // Nobody watched the disk, so a check from before this call proves nothing.
            outcome.files.untracked = may_change(&call.tool);
        }
        let message = id.clone();
        let import = move |session: &Session| {
            check_idle(session)?;
            let accepted = accept(&engine, None, session, &message, &new)?;
            let model = accepted.model.clone();
            let mut events =
                vec![Event::MessageAccepted(Box::new(accepted)), Event::TurnStarted { message: message.clone() }];
            let mut timeline = Timeline::new();
            steps.iter().for_each(|step| step.clone().by(model.clone()).append_to(&mut timeline));
            events.extend(timeline.into_iter().map(|(_, event)| event));
            events.extend(is_over.then(|| Event::TurnFinished { message: message.clone(), ending: Ending::Answered }));
            Ok(events)
        };
        self.session.submit_wanting(Vec::from_iter((!is_over).then(|| id.clone())), import).await?;
        Ok(id)
    }

    /// A host keeps a message in its history even if its attachments were refused. They are left out then, so that
    /// later messages can still be sent.
    async fn prepare_past(&self, new: NewMessage) -> Result<NewMessage, Error> {
        match self.session.prepare(new.clone()).await {
            Err(Error::Invalid(_)) => {}
            prepared => return prepared,
        }
        let placeholder =
            |it: &Attachment| Attachment { url: "data:,(left out)".into(), mime: "text/plain".into(), ..it.clone() };
        self.session
            .prepare(NewMessage {
                attachments: new.attachments.iter().take(MAX_ATTACHMENTS).map(placeholder).collect(),
                ..new
            })
            .await
    }
}

async fn check_results(outcomes: impl Iterator<Item = &mut Outcome>) -> Result<(), Error> {
    for outcome in outcomes {
        if !outcome.media.is_empty() {
            let mut taken = std::mem::take(outcome);
            let check = move || {
                check_media_of(&mut taken);
                taken
            };
            *outcome = tokio::task::spawn_blocking(check).await?;
        }
    }
    Ok(())
}

fn check_idle(session: &Session) -> Result<(), Error> {
    if session.current_turn().is_some() || session.rewinding.is_some() { Err(Error::Busy) } else { Ok(()) }
}
