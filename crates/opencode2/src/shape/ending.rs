//! How work ends. What OpenCode calls an execution is a run of turns with no rest between them.

use serde_json::{Value, json};
use sprag_core::{Cause, Ending, Failure, Millis, Step, Turn};
use sprag_opencode::shared::{message_id, without_nulls};

const STOPPED: &str = "The server stopped during this turn. A command may still be running, and nothing is run twice. \
                       Send a message to go on.";

/// It is held, and nothing but a new message will move it.
pub(crate) fn is_stopped(turn: &Turn) -> bool {
    turn.held && !turn.is_asking()
}

/// The next turn belongs to the same execution.
pub(crate) fn is_continued(turn: &Turn) -> bool {
    turn.ending == Some(Ending::Steered) || (turn.ending == Some(Ending::Answered) && !turn.left_idle)
}

/// The outcome of the execution that ends with this turn, and the error if it failed.
pub(crate) fn outcome(turn: &Turn) -> Option<(&'static str, Option<Value>)> {
    match &turn.ending {
        _ if is_continued(turn) => None,
        Some(Ending::Answered) => Some(("succeeded", None)),
        Some(Ending::Cancelled | Ending::Declined) => Some(("interrupted", None)),
        _ => turn_error(turn).map(|error| ("failed", Some(error))),
    }
}

/// Clients compare ids to find what a revert hides, so this one sorts right after the turn's last message.
pub(crate) fn idle_id(turn: &Turn) -> String {
    format!("{}i", turn.steps.last().map_or_else(|| message_id(turn.id()), |step| step.id.to_string()))
}

pub(super) fn turn_error(turn: &Turn) -> Option<Value> {
    match &turn.ending {
        Some(Ending::Failed(failure)) => Some(failure_error(failure)),
        Some(Ending::Cancelled | Ending::Declined) => Some(error("aborted", "Step interrupted")),
        ending if *ending == Some(Ending::Superseded) || is_stopped(turn) => {
            Some(error("unknown", turn.hold_reason.as_deref().unwrap_or(STOPPED)))
        }
        _ => None,
    }
}

pub(super) fn error(kind: &str, message: &str) -> Value {
    json!({"type": kind, "message": message})
}

fn failure_error(failure: &Failure) -> Value {
    let kind = match (failure.cause, failure.status) {
        (Cause::Auth, _) => "provider.auth",
        (Cause::Refusal, _) => "provider.content-filter",
        (Cause::Provider, Some(429)) => "provider.rate-limit",
        (Cause::Provider, Some(400..500)) | (Cause::ContextOverflow, _) => "provider.invalid-request",
        (Cause::Provider, Some(_)) => "provider.internal",
        (Cause::Provider, None) => "provider.transport",
        _ => "unknown",
    };
    without_nulls(json!({"type": kind, "message": failure.message, "status": failure.status}))
}

/// `attempt` counts the one that is to come.
pub(crate) fn retry(step: &Step, failure: &Failure, at: Millis) -> Value {
    json!({"attempt": step.retries.max(1) + 1, "at": at, "error": failure_error(failure)})
}
