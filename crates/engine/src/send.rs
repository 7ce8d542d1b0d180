//! Accepting messages, and waiting for their answers.

use serde_json::Value;
use sprag_config::Settings;
use sprag_core::{
    Amendment, Delivery, Ending, Event, Invocation, Limits, Message, MessageId, MessageKind, MessageOptions, Mode,
    ModelId, Proposal, Rule, Session, Turn,
};
use sprag_providers::Catalog;

use crate::attachment::MAX_ATTACHMENTS;
use crate::engine::{check_folder, check_limits};
use crate::handle::amended;
use crate::settings::find_agent;
use crate::turn_config::TurnConfig;
use crate::{Attachment, Engine, Error, Schema, SessionHandle, clock};

pub const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// The text, the notes and the encoded media together.
const MAX_TOTAL_BYTES: usize = 32 << 20;
const MAX_QUEUED_MESSAGES: usize = 256;
const MAX_REPAIRS: u32 = 20;

#[derive(Clone, Debug, Default)]
pub struct NewMessage {
    /// Sending the same id again adds nothing; it resumes the turn if that is held.
    pub id: Option<MessageId>,
    pub kind: MessageKind,
    pub text: String,
    /// These two stay in force for later messages.
    pub mode: Option<Mode>,
    pub model: Option<ModelId>,
    pub delivery: Delivery,
    pub attachments: Vec<Attachment>,
    pub options: MessageOptions,
    /// See [`Message::user_call`].
    pub user_call: Option<Proposal>,
    /// Set by [`SessionHandle::send_command`].
    pub command: Option<Invocation>,
    pub limits: Limits,
    /// Added to the session's rules, if the message is accepted.
    pub rules: Vec<Rule>,
}

impl NewMessage {
    pub fn awaited(text: impl Into<String>) -> Self {
        Self { text: text.into(), delivery: Delivery::Awaited, ..Self::default() }
    }

    pub fn acknowledged(text: impl Into<String>) -> Self {
        Self { delivery: Delivery::Acknowledged, ..Self::awaited(text) }
    }

    /// Asks for the history to be replaced by a summary, instead of an answer.
    pub fn compaction(delivery: Delivery) -> Self {
        Self::compaction_with_focus(delivery, "")
    }

    /// `focus` says what the summary must keep.
    pub fn compaction_with_focus(delivery: Delivery, focus: &str) -> Self {
        Self { delivery, kind: MessageKind::Compaction, ..Self::awaited(format!("/compact {focus}").trim_end()) }
    }

    fn check_size(&self) -> Result<(), Error> {
        let options = &self.options;
        let beside = options.notes.iter().chain(&options.system).chain(options.media.iter().map(|media| &media.base64));
        let total_bytes = self.text.len() + beside.map(String::len).sum::<usize>();
        if self.text.len() <= MAX_MESSAGE_BYTES && total_bytes <= MAX_TOTAL_BYTES {
            return Ok(());
        }
        let (text, total) = (MAX_MESSAGE_BYTES >> 20, MAX_TOTAL_BYTES >> 20);
        Err(Error::invalid(format!(
            "the message is over {text} MiB, or {total} MiB with attachments; name a file instead"
        )))
    }

    fn check(&self) -> Result<(), Error> {
        let refuse = |why: String| Err(Error::invalid(why));
        let options = &self.options;
        if self.text.trim().is_empty()
            && options.notes.is_empty()
            && options.media.is_empty()
            && self.user_call.is_none()
        {
            return refuse("the message is empty; say what should be done".into());
        }
        self.check_size()?;
        check_limits(&self.limits)?;
        if let Some(contract) = &options.contract {
            if contract.max_corrections > MAX_REPAIRS {
                return refuse(format!("a contract has at most {MAX_REPAIRS} corrections"));
            }
            if contract.verify.as_ref().is_some_and(|command| command.trim().is_empty()) {
                return refuse("the command to verify with is empty; name one, such as `cargo test`".into());
            }
        }
        match &options.format {
            Some(format) if format.repairs > MAX_REPAIRS => {
                refuse(format!("an answer is repaired at most {MAX_REPAIRS} times"))
            }
            Some(format) => Schema::compile(&format.schema).map(drop),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finished {
    /// The turn that gave the answer: a later one, if that steered this one.
    pub message: MessageId,
    pub ending: Ending,
    /// The text of the last reply.
    pub answer: String,
    /// The answer that fits the message's schema.
    pub structured: Option<Value>,
}

impl SessionHandle {
    /// Queues a message. It is on disk when this returns.
    pub async fn send(&self, new: NewMessage) -> Result<MessageId, Error> {
        let new = self.prepare(new).await?;
        let id = new.id.clone().unwrap_or_else(|| MessageId::new(clock::id_seed()));
        // The old answer must not pass for one that met a new contract or schema.
        let differs = |sent: &Message| {
            let (sent_with, now_with) = (&sent.options, &new.options);
            // A message that steers may have inherited what it was sent without.
            let counts = |is_given: bool| is_given || !sent_with.preempts;
            (counts(now_with.contract.is_some()) && sent_with.contract != now_with.contract)
                || (counts(now_with.format.is_some()) && sent_with.format != now_with.format)
                || self.mask().tells_apart(&sent.text, &new.text)
        };
        let is_reused = |session: &Session| session.turn(&id).is_some_and(|turn| differs(&turn.message));
        if new.id.is_some() && self.inspect(is_reused).await? {
            return Err(Error::IdReused(id));
        }
        if let Some(typed) = new.user_call.as_ref().filter(|it| it.tool == "bash")
            && self.mask().masked(&typed.arguments).contains(sprag_core::MASK)
        {
            self.state.typed.lock().insert(id.clone(), typed.arguments.clone());
        }
        let (engine, message, inherited) = (self.engine.clone(), id.clone(), self.state.inherited.lock().clone());
        let queue = move |session: &Session| {
            if session.turn(&message).is_some() {
                return Ok(resumed_with(session, &message, new.delivery));
            }
            let new = crate::task::follow_up(session, &new);
            let new = crate::steering::fit(session, &new)?;
            let accepted = accept(&engine, inherited.as_deref(), session, &message, &new)?;
            let mut events = resumed_queue(session, &accepted.model);
            if !new.rules.is_empty() {
                events.push(amended(Amendment { rules: new.rules.clone(), ..Amendment::default() })?);
            }
            events.push(Event::MessageAccepted(Box::new(accepted)));
            Ok(events)
        };
        self.submit_wanting(vec![id.clone()], queue).await?;
        Ok(id)
    }

    /// Waits for a message's turn to end, in whichever process it runs.
    pub async fn wait(&self, message: &MessageId) -> Result<Finished, Error> {
        let result = |session: &Session| {
            let Some(turn) = session.answering_turn(message) else { return Some(Err(Error::NotFound("message"))) };
            if turn.held && !session.has_work() {
                return Some(Err(Error::Interrupted(
                    turn.hold_reason.as_deref().unwrap_or("its process ended").into(),
                )));
            }
            let (message, ending) = (turn.id().clone(), turn.ending.clone()?);
            Some(Ok(Finished { message, ending, answer: turn.answer(), structured: turn.structured.clone() }))
        };
        drop(self.log().latest().await?);
        self.until(result).await?
    }

    /// Continues the turns that were cut off, or a last turn whose provider or set-up failed, with its queue.
    pub async fn resume(&self, delivery: Delivery) -> Result<Vec<MessageId>, Error> {
        if self.is_left_to_worker().await? {
            return self.resume_task().await;
        }
        let ids = |session: &Session| {
            let turns = if session.has_work() { session.open_turns().collect() } else { session.resumable_turns() };
            turns.iter().map(|turn| turn.id().clone()).collect::<Vec<_>>()
        };
        let turns = self.inspect(ids).await?;
        if turns.is_empty() {
            return Err(Error::NothingTo("resume"));
        }
        // Refused here, the turns stay as they are for a process that can serve them.
        let first = |session: &Session| session.turn(&turns[0]).map(|turn| turn.message.clone());
        if let Some(message) = self.inspect(first).await? {
            TurnConfig::load(self, &message).await?;
        }
        let resume =
            move |session: &Session| Ok(session.resumable_turns().iter().map(|turn| resumed(turn, delivery)).collect());
        self.submit_wanting(turns.clone(), resume).await?;
        Ok(turns)
    }

    /// Reads the attachments, and checks what can be checked without the session.
    pub async fn prepare(&self, mut new: NewMessage) -> Result<NewMessage, Error> {
        if !new.attachments.is_empty() {
            new = self.read_attachments(new).await?;
        }
        new.check().map(|()| new)
    }

    async fn read_attachments(&self, mut new: NewMessage) -> Result<NewMessage, Error> {
        if new.attachments.len() > MAX_ATTACHMENTS {
            return Err(Error::invalid(format!("a message takes at most {MAX_ATTACHMENTS} attachments")));
        }
        let (workspace, mask) = (self.engine.workspace(self.directory())?, self.mask());
        let is_tokens = self.principal().is_some();
        let read = move || {
            for file in std::mem::take(&mut new.attachments) {
                file.add_to(&mut new.options, &workspace, is_tokens)?;
                new.check_size()?;
            }
            new.options.notes.iter_mut().for_each(|note| mask.hide(note));
            Ok(new)
        };
        tokio::task::spawn_blocking(read).await?
    }
}

/// A turn that was acknowledged stays so, whoever resumes it.
pub(crate) fn resumed(turn: &Turn, delivery: Delivery) -> Event {
    let delivery = if turn.message.delivery == Delivery::Acknowledged { Delivery::Acknowledged } else { delivery };
    Event::TurnResumed { message: turn.id().clone(), delivery, model: None }
}

/// The events for a queue that a new message sets going again. If that message has another model than the one that
/// failed, its sender is trying to get round the failure, so the queue gets that model too.
fn resumed_queue(session: &Session, model: &ModelId) -> Vec<Event> {
    let failed_model = session.failed_turn().map(|turn| &turn.message.model).filter(|failed| *failed != model);
    let resumed = |turn: &&Turn| {
        let model = (failed_model == Some(&turn.message.model)).then(|| model.clone());
        Event::TurnResumed { message: turn.id().clone(), delivery: Delivery::Acknowledged, model }
    };
    session.stalled_queue().iter().map(resumed).collect()
}

/// The events for a message that is sent again. If it is held behind a failed turn, that whole queue goes on.
fn resumed_with(session: &Session, message: &MessageId, delivery: Delivery) -> Vec<Event> {
    let mut turns = session.resumable_turns();
    if turns.len() < 2 || turns[0].is_open() {
        turns.retain(|turn| turn.id() == message && turn.held);
    }
    let is_meant = turns.iter().any(|turn| turn.id() == message);
    turns.into_iter().filter(|_| is_meant).map(|turn| resumed(turn, delivery)).collect()
}

/// The message to store, with the agent, the mode, the model and the limits that the session and the settings give it.
pub(crate) fn accept(
    engine: &Engine,
    inherited: Option<&Settings>,
    session: &Session,
    id: &MessageId,
    new: &NewMessage,
) -> Result<Message, Error> {
    if session.open_turns().count() > MAX_QUEUED_MESSAGES {
        return Err(Error::QueueFull(MAX_QUEUED_MESSAGES));
    }
    let folder = &crate::settings_folder(&session.setup.directory, session.setup.task.as_deref());
    check_folder(folder)?;
    let settings = inherited.cloned().map_or_else(|| engine.settings(folder), Ok)?;
    if let Some(via) = session.setup.task.as_ref().and_then(|task| task.via.as_ref()) {
        return crate::via::accept(via, &settings, id, new);
    }
    if inherited.is_some() {
        settings.check_servers()?;
    } else {
        crate::slots::check_room()?;
    }
    let agent = match new.options.agent.as_ref().or(session.setup.agent.as_ref()) {
        Some(name) => find_agent(&settings.library, name)?,
        None => settings.library.default_agent(),
    };
    let model = new.model.as_ref().or(agent.model.as_ref()).or(session.model.as_ref());
    let agents = Limits { max_steps: agent.max_steps, ..Limits::default() };
    let catalog = Catalog::new(&settings, engine.env());
    let model = model.cloned().map_or_else(|| catalog.default_model(), Ok)?;
    let (model, route) = if engine.is_clusters_client(session) {
        // The worker has providers and keys of its own.
        (model, None)
    } else {
        catalog.resolve(&model).map(|model| (model.id.clone(), Some(model.route_id())))?
    };
    if engine.is_clusters_client(session) && new.user_call.as_ref().is_some_and(|call| call.tool != "task") {
        return Err(Error::invalid("a cluster's worker runs no command that you type; ask the agent to run it"));
    }
    Ok(Message {
        route,
        id: id.clone(),
        kind: new.kind,
        text: new.text.clone(),
        mode: if agent.plan { Mode::Plan } else { new.mode.unwrap_or(session.mode) },
        model,
        delivery: new.delivery,
        limits: new.limits.within(agents).within(session.setup.limits).within(settings.limits),
        options: MessageOptions { agent: Some(agent.name.clone()), ..new.options.clone() },
        user_call: new.user_call.clone(),
        command: new.command.clone(),
        rules: Some(settings.rule_set()).filter(|rules| session.latest_rules() != Some(rules)),
    })
}
