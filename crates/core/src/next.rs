//! Chooses a session's next step from its log alone, so that a fresh turn and a resumed one run the same code.

use crate::{
    Call, CallId, CallState, Cause, Ending, Failure, Format, Intent, Limits, Millis, Session, Stop, ToolKind, Turn,
    repetition,
};

/// The limit on a turn's model calls when its session sets none.
pub const DEFAULT_MAX_STEPS: u32 = 5000;
/// A turn that keeps killing its process must not be resumed for ever.
const MAX_RESUMES: u32 = 3;
/// A long command makes no visible progress, yet is rarely what killed the process.
const MAX_RESUMES_IN_COMMAND: u32 = 20;

/// All but the first two are about `Session::current_turn`.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Idle,
    ApplyRewind,
    StartTurn,
    /// Record the user's own call as the turn's first step.
    Open,
    CallModel,
    /// Accept the last reply as the answer, or say what is wrong with it.
    CheckAnswer,
    /// Judge a proposed call, or check that what a person allowed still holds, and then start it.
    Authorize(CallId),
    /// Nothing can be done until a person answers, or until this time, when a request expires.
    AwaitAnswer(Millis),
    /// Bring started calls to their outcome. They may already have acted, before a crash.
    Run(Vec<CallId>),
    /// Stop started calls and learn what they did, because the turn is ending.
    Stop(Vec<CallId>),
    FinishTurn(Ending),
}

pub fn next_step(session: &Session, kind_of: impl Fn(&str) -> Option<ToolKind>) -> Next {
    if session.rewinding.is_some() {
        return Next::ApplyRewind;
    }
    let Some(turn) = session.current_turn().filter(|_| session.has_work()) else { return Next::Idle };
    if let Some(ending) = forced_ending(turn, session.setup.limits) {
        let started = started(turn.open_calls());
        return if started.is_empty() { Next::FinishTurn(ending) } else { Next::Stop(started) };
    }
    if !turn.started {
        return Next::StartTurn;
    }
    let Some(first) = turn.open_calls().next() else { return after_calls(session, turn) };
    // Neighbouring reads go together, and so do subagents. Anything else goes alone, in order.
    let kind = kind_of(&first.tool).filter(|kind| matches!(kind, ToolKind::Read | ToolKind::Delegate));
    let goes_along = |call: &&Call| call.id == first.id || (kind.is_some() && kind_of(&call.tool) == kind);
    advance(&turn.open_calls().take_while(goes_along).collect::<Vec<_>>())
}

fn advance(calls: &[&Call]) -> Next {
    if let Some(call) = calls.iter().find(|call| matches!(call.state, CallState::Proposed | CallState::Allowed(_))) {
        return Next::Authorize(call.id.clone());
    }
    let started = started(calls.iter().copied());
    match calls.iter().filter_map(|call| call.waits_until()).min() {
        Some(expiry) if started.is_empty() => Next::AwaitAnswer(expiry),
        _ => Next::Run(started),
    }
}

/// The calls that are the engine's to bring to an outcome.
fn started<'a>(calls: impl Iterator<Item = &'a Call>) -> Vec<CallId> {
    calls.filter(|call| call.running().is_some() && call.question().is_none()).map(|call| call.id.clone()).collect()
}

fn failed(cause: Cause, message: impl Into<String>) -> Ending {
    Ending::Failed(Failure::new(cause, message))
}

/// An ending that does not wait for the model.
fn forced_ending(turn: &Turn, limits: Limits) -> Option<Ending> {
    if turn.cancelled {
        return Some(Ending::Cancelled);
    }
    if turn.held {
        return Some(Ending::Superseded);
    }
    if turn.declined {
        return Some(Ending::Declined);
    }
    let in_command = turn.open_calls().any(|call| matches!(call.running(), Some(Intent::Command { .. })));
    let max_resumes = if in_command { MAX_RESUMES_IN_COMMAND } else { MAX_RESUMES };
    if turn.resumes_without_progress > max_resumes {
        let message = format!("the turn was resumed {max_resumes} times without progress; resume it to try again");
        return Some(failed(Cause::Crashes, message));
    }
    let max = limits.max_tool_calls?;
    // A step that would go over the limit runs none of its calls.
    (turn.calls().count() > max as usize)
        .then(|| failed(Cause::Limit, format!("the turn asked for more than its limit of {max} tool calls")))
}

fn after_calls(session: &Session, turn: &Turn) -> Next {
    let extras = &turn.message.extras;
    let Some(step) = turn.steps.last() else {
        return match extras.opening {
            Some(_) => Next::Open,
            None if extras.no_reply => Next::FinishTurn(Ending::Answered),
            None => Next::CallModel,
        };
    };
    let Some(reply) = &step.reply else { return Next::CallModel };
    let is_final = step.calls.is_empty() && step.correction.is_none();
    let max_steps = turn.message.max_steps.into_iter().chain(session.setup.limits.max_steps).min();
    let max_steps = max_steps.unwrap_or(DEFAULT_MAX_STEPS);
    let ending = match (reply.stop, &extras.format) {
        _ if extras.no_reply || turn.structured.is_some() => Ending::Answered,
        (Stop::Done, None) if is_final => Ending::Answered,
        (Stop::Done, Some(_)) if is_final => return Next::CheckAnswer,
        (Stop::Length, _) if is_final => {
            failed(Cause::OutputLimit, "the answer was cut at the model's output limit; ask it to continue")
        }
        (Stop::Refusal, _) if is_final => failed(Cause::Refusal, "the model declined to answer"),
        (_, Some(format)) if turn.wrong_answers() > format.repairs as usize => {
            let last = step.calls.iter().rfind(|call| call.tool == Format::TOOL).and_then(Call::outcome);
            let why = step.correction.as_ref().or(last.map(|outcome| &outcome.text)).map_or("", String::as_str);
            let tries = turn.wrong_answers();
            failed(
                Cause::Schema,
                format!("no answer fitted the schema in {tries} tries. The model was last told: {why}"),
            )
        }
        (_, None) if is_steered(session) => Ending::Steered,
        _ if turn.steps.len() >= max_steps as usize => {
            failed(Cause::Limit, format!("the turn reached its limit of {max_steps} model calls"))
        }
        _ if repetition::is_endless(&turn.steps) => failed(
            Cause::Repetition,
            "the model kept repeating the same calls and was stopped; rephrase the task or try another model",
        ),
        _ => return Next::CallModel,
    };
    Next::FinishTurn(ending)
}

fn is_steered(session: &Session) -> bool {
    session.open_turns().nth(1).is_some_and(|next| next.is_due() && next.message.extras.steers)
}
