//! Who resumes a turn whose process has gone.

use std::time::Duration;

use crate::{Call, Cause, Delivery, Ending, Event, Intent, MessageId, Millis, Outcome, Session, Turn, UndoState};

/// Acknowledged work that has been idle for longer is held for a person to resume, since it may be out of date.
const RESUME_WITHIN: Duration = Duration::from_secs(24 * 60 * 60);

/// A turn that keeps killing its process must not be resumed for ever.
const MAX_RESUMES: u32 = 8;
/// A long command makes no visible progress, yet is rarely what killed the process.
const MAX_RESUMES_IN_COMMAND: u32 = 20;
/// After this many resumes without progress, a server waits before the next. A server that dies meanwhile has died of
/// something else, and that is not counted against the turn.
const PROMPT_RESUMES: u32 = 3;
/// The last resumes are made one turn at a time, so that a turn is not blamed for its neighbour's crashes.
const LONE_RESUMES: u32 = 3;
const MAX_RESUME_DELAY: Duration = Duration::from_secs(8);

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
                turn.is_started().then_some(Event::TurnResumed { message, delivery, model: None })
            } else {
                Some(Event::TurnHeld { message, reason: None })
            }
        });
        events.collect()
    }

    /// The calls that may be having an effect, with the commands of running jobs. The other open ones can be made
    /// again, or only wait.
    pub fn calls_under_way(&self) -> impl Iterator<Item = &Call> {
        self.open_calls().filter(|call| acts(call)).chain(self.running_jobs().filter_map(|job| self.call_of(job)))
    }

    /// What a machine records first when the session has come from another. Those calls may have ended there, or still
    /// be running, so none is ever made again.
    pub fn arrival_events(&self) -> Vec<Event> {
        let mut lost = Outcome::unknown();
        lost.text += " The work has moved to another machine: the files are as they were before this call, and no \
                      process that you started is running here.";
        let calls = self.open_calls().filter(|call| acts(call)).map(|call| call.close(lost.clone()));
        calls.chain(self.running_jobs().map(|job| Event::JobEnded { job: job.id, outcome: lost.clone() })).collect()
    }

    /// The turns that `resume` continues: the held ones, and a turn before them that failed for a reason outside itself.
    pub fn resumable_turns(&self) -> Vec<&Turn> {
        if self.has_work() {
            // A newer message is closing whatever is held ahead of it.
            return self.open_turns().skip_while(|turn| turn.held).filter(|turn| turn.held).collect();
        }
        self.failed_turn().into_iter().chain(self.open_turns()).collect()
    }

    /// The turn that ran last, if resuming it could help.
    pub fn failed_turn(&self) -> Option<&Turn> {
        // A queued message that was cancelled or closed is passed over, but not if it is the session's last.
        let has_queue = self.current_turn().is_some();
        let turn = self.turns[self.imported_turns..].iter().rfind(|turn| !has_queue || turn.is_started())?;
        let Some(Ending::Failed(failure)) = &turn.ending else { return None };
        let may_help = matches!(failure.cause, Cause::Provider | Cause::Auth | Cause::Setup | Cause::Crashes);
        // Another agent would start over, which is safe only if it never got to work.
        let may_help = may_help && (!turn.message.is_for_other_agent() || failure.cause == Cause::Setup);
        (may_help && turn.undo_state == UndoState::InEffect).then_some(turn)
    }

    /// The events that end a turn. If it failed in a way that may pass, the messages behind it are held, since they may
    /// depend on its work.
    pub fn finish_turn(&self, message: &MessageId, ending: Ending) -> Vec<Event> {
        let Some(turn) = self.turn(message).filter(|turn| turn.is_open()) else { return Vec::new() };
        let reason = match &ending {
            Ending::Failed(failure) if failure.is_transient() => format!("the turn ahead of it failed: {failure}"),
            // The message that was to take over has been cancelled meanwhile.
            Ending::Steered if !self.is_steered() => return Vec::new(),
            _ => return turn.close(ending),
        };
        let queue = self.open_turns().filter(|it| it.id() != message && it.is_due() && !it.is_cancelled());
        let holds = queue.map(|turn| Event::TurnHeld { message: turn.id().clone(), reason: Some(reason.clone()) });
        holds.chain(turn.close(ending)).collect()
    }

    /// What a new message resumes ahead of itself, instead of closing it: the acknowledged messages that are held behind a
    /// failed turn, with that turn if it was acknowledged too. Any other sender knows of the failure, and may be retrying.
    pub fn stalled_queue(&self) -> Vec<&Turn> {
        let is_promised = |turn: &&Turn| turn.message.delivery == Delivery::Acknowledged;
        let is_stalled =
            !self.has_work() && self.failed_turn().is_some() && self.open_turns().any(|it| is_promised(&it));
        self.resumable_turns().into_iter().filter(|turn| is_stalled && is_promised(turn)).collect()
    }
}

fn acts(call: &Call) -> bool {
    call.running().is_some_and(|intent| {
        !matches!(intent, Intent::Read { .. } | Intent::Internal | Intent::Question { .. } | Intent::Task { .. })
    })
}

impl Turn {
    pub(crate) fn max_resumes(&self) -> u32 {
        let in_command = self.open_calls().any(|call| matches!(call.running(), Some(Intent::Command { .. })));
        if in_command { MAX_RESUMES_IN_COMMAND } else { MAX_RESUMES }
    }

    /// How long a server waits before it resumes the turn. `jitter`, from 0 to 1, sets suspects apart from each other.
    pub fn resume_delay(&self, jitter: f64) -> Duration {
        let Some(doublings) = self.resumes_without_progress.checked_sub(PROMPT_RESUMES) else { return Duration::ZERO };
        Duration::from_secs(2u64.saturating_pow(doublings)).min(MAX_RESUME_DELAY).mul_f64(0.5 + jitter)
    }

    /// Whether a server resumes it only once every other such turn has made progress.
    pub fn must_resume_alone(&self) -> bool {
        self.resumes_without_progress + LONE_RESUMES >= self.max_resumes()
    }
}
