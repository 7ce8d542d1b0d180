//! A message that steers ends the running turn between two steps, and its own turn carries on the work.

use crate::{Author, Delivery, Ending, MessageId, MessageKind, Session, Turn};

impl Session {
    /// Whether the current turn is to start nothing more, because a message that preempts it is waiting.
    pub fn is_preempted(&self) -> bool {
        self.current_turn().is_some_and(Turn::can_be_preempted)
            && self.next_in_line().is_some_and(|next| next.message.options.preempts)
    }

    /// Whether no call may start. The user's own call still does, since no later turn would make it again.
    pub fn holds_calls_back(&self) -> bool {
        let step = self.current_turn().and_then(|turn| turn.steps.last());
        step.is_some_and(|step| step.author != Author::User) && self.is_preempted()
    }

    /// Whether the current turn ends once all the calls of its step have run.
    pub fn is_steered(&self) -> bool {
        let Some(options) = self.current_turn().map(|turn| &turn.message.options) else { return false };
        // A message that does not preempt inherits neither of these, unless it is a task's.
        let loses_nothing = self.task.is_some() || (options.contract.is_none() && options.format.is_none());
        self.is_preempted()
            || (loses_nothing && self.next_in_line().is_some_and(|next| next.message.kind == MessageKind::Steering))
    }

    /// The turn that answers a message: its own, or the last of those that have taken over from it.
    pub fn answering_turn(&self, message: &MessageId) -> Option<&Turn> {
        std::iter::successors(self.turn(message), |turn| self.turn(turn.steered_by.as_ref()?)).last()
    }

    /// Whether a message that steers has to preempt, because others than `own` are queued that would hold it up.
    pub fn must_overtake(&self, own: Option<&MessageId>) -> bool {
        self.open_turns().skip(1).any(|turn| Some(turn.id()) != own && turn.message.kind != MessageKind::Steering)
    }

    fn next_in_line(&self) -> Option<&Turn> {
        self.open_turns().nth(1).filter(|next| next.is_due() && !next.is_cancelled())
    }

    /// Where a new turn goes in `turns`. One that preempts overtakes those that are only queued.
    pub(crate) fn place_in_line(&self, preempts: bool) -> usize {
        let mut queue = self.turns.iter().enumerate().skip(self.queue_start).filter(|(_, turn)| turn.is_open()).skip(1);
        let overtaken = preempts.then(|| queue.find(|(_, turn)| !turn.message.options.preempts)).flatten();
        overtaken.map_or(self.turns.len(), |(place, _)| place)
    }

    /// Gives what a turn still owes to the turn that has taken its place, if one has.
    pub(crate) fn pass_on(&mut self, ended: &MessageId) -> Option<()> {
        let from = self.turns.iter().rposition(|turn| turn.id() == ended)?;
        let (earlier, later) = self.turns.split_at_mut(from + 1);
        let (turn, next) = (earlier.last_mut()?, later.iter_mut().find(|turn| turn.is_open())?);
        if turn.ending == Some(Ending::Steered) {
            turn.steered_by = Some(next.id().clone());
            // It carries on acknowledged work, so it too must be resumed after a crash.
            if turn.message.delivery == Delivery::Acknowledged {
                next.message.delivery = Delivery::Acknowledged;
            }
        }
        // A crash may have left the turn held, and so to be superseded by the message that was to steer it.
        if next.message.options.preempts && matches!(turn.ending, Some(Ending::Steered | Ending::Superseded)) {
            let (owed, options) = (&turn.message.options, &mut next.message.options);
            options.contract = options.contract.take().or_else(|| owed.contract.clone());
            options.format = options.format.take().or_else(|| owed.format.clone());
            next.inherited_changes = if options.contract.is_some() { turn.net_changes() } else { Vec::new() };
        }
        Some(())
    }
}

impl Turn {
    /// A host and another agent choose their own calls, and the other kinds of turn make none of the model's.
    fn can_be_preempted(&self) -> bool {
        matches!(self.message.kind, MessageKind::Prompt | MessageKind::Steering) && !self.message.is_for_other_agent()
    }
}
