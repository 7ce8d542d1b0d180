//! Who resumes a turn whose process has gone.

use std::time::Duration;

use crate::{Cause, Delivery, Ending, Event, MessageId, Millis, Session, Turn, UndoState};

/// Acknowledged work that has been idle for longer is held for a person to resume, since it may be out of date.
const RESUME_WITHIN: Duration = Duration::from_secs(24 * 60 * 60);

/// What a process knows when it takes a session over.
#[derive(Clone, Copy, Debug)]
pub struct RecoveryContext<'a> {
    pub now: Millis,
    pub workspace_exists: bool,
    /// Turns whose callers are alive and waiting, in whichever process.
    pub wanted: &'a [MessageId],
}

impl Session {
    /// Resumes or holds each turn that the previous owner left behind.
    pub fn recovery_events(&self, context: RecoveryContext<'_>) -> Vec<Event> {
        let resumable = context.workspace_exists && context.now.since(self.updated_at) < RESUME_WITHIN;
        let left_behind = self.turns.iter().filter(|turn| turn.is_due() && !turn.is_cancelled());
        let events = left_behind.filter_map(|turn| {
            let (message, delivery) = (turn.id().clone(), turn.message.delivery);
            if context.wanted.contains(&message) || (resumable && delivery == Delivery::Acknowledged) {
                turn.is_started().then_some(Event::TurnResumed { message, delivery })
            } else {
                Some(Event::TurnHeld { message, reason: None })
            }
        });
        events.collect()
    }

    /// The turns that `resume` continues: the held ones, or else a last turn that failed for a reason outside itself.
    pub fn resumable_turns(&self) -> Vec<&Turn> {
        if self.has_work() {
            // A newer message is closing whatever is held ahead of it.
            return self.open_turns().skip_while(|turn| turn.held).filter(|turn| turn.held).collect();
        }
        if self.current_turn().is_some() {
            return self.open_turns().filter(|turn| turn.held).collect();
        }
        let is_transient = |turn: &&Turn| {
            let Some(Ending::Failed(failure)) = &turn.ending else { return false };
            turn.undo_state == UndoState::InEffect
                && matches!(failure.cause, Cause::Provider | Cause::Auth | Cause::Setup | Cause::Crashes)
        };
        self.turns[self.imported_turns..].last().filter(is_transient).into_iter().collect()
    }
}
