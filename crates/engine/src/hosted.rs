//! Turns whose tools belong to a host. A host's call is a call whose executor is elsewhere: it is recorded as started,
//! the turn is held, and the host's report finishes it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Map, Value};
use sprag_core::{
    Block, Call, CallId, CallState, CallStatus, ContentId, Context, Delivery, Ending, Event, Failure, FileChanges,
    Format, Intent, JournalId, MessageId, ModelId, Outcome, Proposal, Reply, Rewind, Session, ToolSpec, Turn,
};

use crate::attachment::MAX_ATTACHMENTS;
use crate::past::{PastCall, PastStep, Timeline, admit};
use crate::send::{accept, resumed};
use crate::turn::TurnRun;
use crate::{Attachment, Error, NewMessage, SessionHandle, clock, context, structured};

/// Hosts' usual names for tools that change nothing. A step with only these needs no look at the workspace.
const READING_TOOLS: [&str; 8] = ["read", "glob", "grep", "list", "ls", "find", "todowrite", "todo"];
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

impl TurnRun<'_> {
    pub(crate) async fn hand_over(&self) -> Result<(), Error> {
        let (calls, names) = {
            let session = self.log().lock().await?;
            let tools = session.context.iter().flat_map(|context| &context.tools);
            (
                self.turn(&session)?.open_calls().cloned().collect::<Vec<_>>(),
                tools.map(|tool| tool.name.clone()).collect::<Vec<_>>(),
            )
        };
        let (mut events, mut handed) = (Vec::new(), Vec::new());
        for call in &calls {
            self.watch_named_files(call);
            match (&self.message.options.format, flaw(call, &names).or(self.loss_of_secret(call).await?)) {
                _ if call.state != CallState::Proposed => {}
                (Some(format), _) if call.tool == Format::TOOL => events.extend(structured::take_call(format, call)?),
                (_, Some(flaw)) => events.push(Event::CallFinished {
                    call: call.id.clone(),
                    outcome: Outcome::new(CallStatus::Failed, flaw),
                }),
                _ => handed.push(call),
            }
        }
        let mut mark = None;
        if handed.iter().any(|call| may_change(&call.tool)) {
            mark = self.tools.blocking(|tools| Ok(tools.workspace.mark()?)).await.ok();
        }
        events.extend(
            handed
                .iter()
                .map(|call| Event::CallStarted { call: call.id.clone(), intent: Intent::Host { mark: mark.clone() } }),
        );
        if !handed.is_empty() || calls.iter().any(|call| call.running().is_some()) {
            events.push(Event::TurnHeld { message: self.message.id.clone(), reason: None });
        }
        self.record_unless_ending(events).await
    }

    /// Nobody can say when the call ended, if it ran at all, so nothing is credited to it.
    pub(crate) async fn abandon(&self, mark: Option<String>) -> Outcome {
        let untracked = mark.is_some();
        let _ = self
            .tools
            .blocking(move |tools| Ok(mark.map(|mark| tools.workspace.changes_since(&mark, UNIX_EPOCH))))
            .await;
        let text = "No result came for this call. It may have been refused or interrupted; check before you repeat it.";
        Outcome {
            files: FileChanges { untracked, ..FileChanges::default() },
            ..Outcome::new(CallStatus::Unknown, text)
        }
    }
}

fn may_change(tool: &str) -> bool {
    !READING_TOOLS.contains(&tool)
}

fn flaw(call: &Call, names: &[String]) -> Option<String> {
    if !names.contains(&call.tool) {
        return Some(format!("There is no tool {:.80}. The tools are: {}.", call.tool, names.join(", ")));
    }
    let error = serde_json::from_str::<Map<String, Value>>(&call.arguments).err()?;
    Some(format!("Not run: the arguments are not a JSON object ({:.200}). Call it again.", error.to_string()))
}

/// What the host of a session can do to it, besides sending messages.
pub struct Host<'a>(&'a SessionHandle);

impl SessionHandle {
    pub fn as_host(&self) -> Host<'_> {
        Host(self)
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
                None => context::default_system(&self.0.engine, self.0.directory())?,
            };
            let mut context =
                Context { system, tools: tools.clone(), recipe: ContentId::of(b"host"), warnings: Vec::new() };
            if session.context.as_ref() != Some(&context) {
                context.hide(&self.0.mask());
            }
            Ok((session.context.as_ref() != Some(&context))
                .then_some(Event::ContextFixed(context))
                .into_iter()
                .collect())
        };
        self.0.log().record(fix).await
    }

    /// Finishes every call that the host was handed. What they changed is taken from the disk, not from the host.
    pub async fn report(&self, mut outcomes: Vec<(CallId, Outcome)>, after: AfterReport) -> Result<(), Error> {
        let pending = |session: &Session| {
            let turn = session.current_turn().filter(|turn| turn.waits_for_host())?;
            // Another process may have taken the same report, and handed over the next calls already.
            let is_meant = outcomes.iter().any(|(id, _)| turn.open_call(id).is_some());
            is_meant.then(|| (turn.id().clone(), turn.open_calls().cloned().collect::<Vec<_>>()))
        };
        let Some((message, calls)) = self.0.inspect(pending).await? else { return Ok(()) };
        outcomes.iter_mut().for_each(|(_, outcome)| admit(outcome));
        let mut finished: Vec<_> = calls
            .iter()
            .map(|call| {
                let reported = outcomes.iter().position(|(id, _)| *id == call.id).map(|at| outcomes.swap_remove(at).1);
                (
                    call,
                    reported
                        .unwrap_or_else(|| Outcome::new(CallStatus::Unknown, "The host sent no result for this call.")),
                )
            })
            .collect();
        // The calls may have run at once, so one of them stands for all; a check only if nothing else could.
        let suspects = finished.iter_mut().filter(|(call, _)| may_change(&call.tool));
        if let Some((call, outcome)) = suspects.max_by_key(|(_, outcome)| outcome.exit().check.is_none()) {
            let (workspace, intent) = (self.0.engine.workspace(self.0.directory())?, call.intent.clone());
            let (journal, mut compared) =
                (JournalId { session: self.0.id().clone(), call: call.id.clone() }, outcome.files.clone());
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
        let events: Vec<_> = finished
            .into_iter()
            .map(|(call, outcome)| Event::CallFinished { call: call.id.clone(), outcome })
            .collect();
        let wanted = vec![message.clone()];
        self.0
            .submit_wanting(wanted, move |session| {
                // Another process may have been sent the same report.
                let is_pending = |turn: &&Turn| {
                    turn.waits_for_host()
                        && turn.open_calls().map(|call| &call.id).eq(calls.iter().map(|call| &call.id))
                };
                let Some(turn) = session.turn(&message).filter(is_pending) else { return Ok(Vec::new()) };
                let last = match after.clone() {
                    AfterReport::Resume => resumed(turn, Delivery::Awaited),
                    AfterReport::Supersede => {
                        Event::TurnFinished { message: message.clone(), ending: Ending::Superseded }
                    }
                    AfterReport::Fail(failure) => {
                        Event::TurnFinished { message: message.clone(), ending: Ending::Failed(failure) }
                    }
                };
                Ok(events.iter().cloned().chain([last]).collect())
            })
            .await
    }

    /// Lets go of a turn that waits for a person, so that whichever process gets the answer can go on with it.
    pub async fn hold(&self, message: &MessageId) -> Result<(), Error> {
        let hold = |session: &Session| {
            let waiting = session.turn(message).filter(|turn| turn.is_due() && turn.is_asking());
            Ok(waiting.map(|_| Event::TurnHeld { message: message.clone(), reason: None }).into_iter().collect())
        };
        self.0.log().record(hold).await
    }

    /// Cancels a turn and keeps its message, which enters the history only when the turn starts.
    pub async fn cancel_once_begun(&self, message: &MessageId) -> Result<(), Error> {
        let begun =
            |session: &Session| session.turn(message).is_none_or(|it| it.is_started() || !it.is_due()).then_some(());
        tokio::time::timeout(START_WAIT, self.0.until(begun)).await.unwrap_or(Ok(()))?;
        self.0.cancel_turn(message).await
    }

    /// Takes the turns from `message` on out of the history. The files are the host's to take back.
    pub async fn forget_from(&self, message: &MessageId) -> Result<(), Error> {
        let start = Event::RewindStarted(Rewind { undone_from: Some(message.clone()), ..Rewind::default() });
        self.0
            .log()
            .record(|session| at_rest(session).map(|()| vec![start.clone(), Event::RewindFinished { refusal: None }]))
            .await
    }

    /// Adds a turn from a host's history. One that is not over goes on from its last step.
    pub async fn import(&self, new: NewMessage, mut steps: Vec<HostedStep>, is_over: bool) -> Result<MessageId, Error> {
        let (engine, id, new) =
            (self.0.engine.clone(), MessageId::new(clock::id_seed()), self.prepare_past(new).await?);
        for (call, outcome) in steps.iter_mut().flat_map(|step| &mut step.calls) {
            admit(outcome);
            // Nobody watched the disk, so a check from before this call proves nothing.
            outcome.files.untracked = may_change(&call.tool);
        }
        let message = id.clone();
        let import = move |session: &Session| {
            at_rest(session)?;
            let accepted = accept(&engine, None, session, &message, &new)?;
            let model = accepted.model.clone();
            let mut events =
                vec![Event::MessageAccepted(Box::new(accepted)), Event::TurnStarted { message: message.clone() }];
            let mut timeline = Timeline::new();
            steps.iter().for_each(|step| step.clone().by(model.clone()).tell(&mut timeline));
            events.extend(timeline.into_iter().map(|(_, event)| event));
            events.extend(is_over.then(|| Event::TurnFinished { message: message.clone(), ending: Ending::Answered }));
            Ok(events)
        };
        self.0.submit_wanting(Vec::from_iter((!is_over).then(|| id.clone())), import).await?;
        Ok(id)
    }

    /// A host keeps a message that was refused for its attachments, and that must not bar every later one.
    async fn prepare_past(&self, new: NewMessage) -> Result<NewMessage, Error> {
        match self.0.prepare(new.clone()).await {
            Err(Error::Invalid(_)) => {}
            prepared => return prepared,
        }
        let stand_in =
            |it: &Attachment| Attachment { url: "data:,(left out)".into(), mime: "text/plain".into(), ..it.clone() };
        self.0
            .prepare(NewMessage {
                attachments: new.attachments.iter().take(MAX_ATTACHMENTS).map(stand_in).collect(),
                ..new
            })
            .await
    }
}

fn at_rest(session: &Session) -> Result<(), Error> {
    if session.current_turn().is_some() || session.rewinding.is_some() { Err(Error::Busy) } else { Ok(()) }
}
