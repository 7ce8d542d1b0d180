//! Messages that steer a running turn, and through it its subagents.

use std::borrow::Cow;

use sprag_core::{Delivery, Ending, Event, Limits, Message, MessageId, MessageKind, MessageOptions, Session, Turn};

use crate::{Error, NewMessage, SessionHandle, clock};

const TO_SUBAGENT: &str = "<note>You were stopped here, because the user sent a new message.</note>";

impl NewMessage {
    /// Reaches the running turn's next request, ahead of queued messages. Calls that have not started are not run, and
    /// the turn's contract and schema must still be met. In a session at rest it is a message like any other.
    pub fn steering(mut self) -> Self {
        (self.kind, self.options.preempts) = (MessageKind::Steering, true);
        self
    }
}

impl SessionHandle {
    /// Makes a waiting message steer, or wait for its own turn. It is closed and accepted again under a new id, in one
    /// commit, so it is neither lost nor answered twice.
    pub async fn requeue(&self, message: &MessageId, steers: bool) -> Result<(), Error> {
        let (old, id) = (message.clone(), MessageId::new(clock::id_seed()));
        let wanted = vec![id.clone()];
        let requeue = move |session: &Session| {
            let waiting = session.open_turns().skip(1).find(|turn| *turn.id() == old && turn.is_due());
            let is_prompt = |turn: &&Turn| matches!(turn.message.kind, MessageKind::Prompt | MessageKind::Steering);
            let turn = waiting.filter(is_prompt).ok_or(Error::NothingTo("move: that message is not waiting"))?;
            let kind = if steers { MessageKind::Steering } else { MessageKind::Prompt };
            let mut again = Message { id: id.clone(), kind, rules: turn.rules.clone(), ..turn.message.clone() };
            again.options.preempts = steers && session.must_overtake(Some(&old));
            let accepted = Event::MessageAccepted(Box::new(again));
            Ok(turn.close(Ending::Cancelled).into_iter().chain([accepted]).collect())
        };
        self.submit_wanting(wanted, requeue).await
    }
}

/// A message that steers gets the choices of the running turn, unless it makes its own.
pub(crate) fn fit<'a>(session: &Session, new: &'a NewMessage) -> Result<Cow<'a, NewMessage>, Error> {
    if !new.options.preempts {
        return Ok(Cow::Borrowed(new));
    }
    let mut new = new.clone();
    let Some(current) = session.current_turn().filter(|turn| turn.is_due()) else {
        (new.kind, new.options.preempts) = (MessageKind::Prompt, false);
        return Ok(Cow::Owned(new));
    };
    // After a crash, the turn must not be resumed without it.
    if current.message.delivery == Delivery::Acknowledged {
        new.delivery = Delivery::Acknowledged;
    }
    // A task has its own rule for further messages.
    if session.task.is_some() {
        return Ok(Cow::Owned(new));
    }
    let steers = session.open_turns().skip(1).filter(|turn| turn.message.options.preempts);
    let ahead: Vec<_> = [current].into_iter().chain(steers).map(|turn| &turn.message).collect();
    let options = &mut new.options;
    if ahead
        .iter()
        .any(|it| clash(&it.options.contract, &options.contract) || clash(&it.options.format, &options.format))
    {
        return Err(Error::invalid(
            "a message that steers keeps the running turn's contract and schema; leave yours out, or do not steer",
        ));
    }
    if let Some(earlier) = ahead.into_iter().rfind(|message| message.kind.asks_model()) {
        options.agent = options.agent.take().or(earlier.options.agent.clone());
        options.system = options.system.take().or(earlier.options.system.clone());
        options.jobs = earlier.options.jobs;
        // A variant is one model's.
        if new.model.is_none() && options.agent == earlier.options.agent {
            options.variant = options.variant.take().or(earlier.options.variant.clone());
        }
        if new.limits == Limits::default() {
            new.limits = earlier.limits;
        }
    }
    Ok(Cow::Owned(new))
}

fn clash<T: PartialEq>(running: &Option<T>, new: &Option<T>) -> bool {
    running.is_some() && new.is_some() && running != new
}

/// Ends a subagent's turn as its parent's is ending: running calls finish, and no other starts. Safe to repeat.
pub(crate) async fn preempt_subagent(child: &SessionHandle, turn: &MessageId) -> Result<(), Error> {
    let id = MessageId::new(clock::id_seed());
    let notice = |turn: &Turn| Message {
        id: id.clone(),
        kind: MessageKind::NoReply,
        text: TO_SUBAGENT.into(),
        delivery: Delivery::Acknowledged,
        options: MessageOptions { agent: turn.message.options.agent.clone(), preempts: true, ..Default::default() },
        rules: None,
        ..turn.message.clone()
    };
    let preempt = |session: &Session| {
        let running = session.current_turn().filter(|it| it.id() == turn && it.is_due() && !session.is_preempted());
        Ok(Vec::from_iter(running.map(|turn| Event::MessageAccepted(Box::new(notice(turn))))))
    };
    child.log().record(preempt).await
}
