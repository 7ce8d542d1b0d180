//! A turn's limits and counters, as `finish` reports them.

use serde_json::{Value, json};
use sprag_core::{Call, Cause, Millis, Turn};

use crate::history::is_host_call;

const MAX_LISTED_PATHS: usize = 200;

pub(crate) fn of(turn: &Turn, termination: &Value) -> Value {
    let (limits, spend) = (turn.message.limits, turn.spend);
    let time = |at: Millis| at.timestamp().to_string();
    let outcomes = || turn.calls().filter_map(Call::outcome);
    let context = turn.model_steps().rev().find_map(|step| step.reply.as_ref()).map_or(0, |reply| reply.usage.total());
    let verification =
        match turn.verification().map(|outcome| outcome.exit().code == Some(0)).or(turn.last_check_passed()) {
            Some(true) => "passed",
            Some(false) => "failed",
            None => "not_run",
        };
    let (changes, output) = (turn.net_changes(), spend.usage.output.saturating_add(spend.usage.reasoning));
    let calls = turn.model_steps().flat_map(|step| &step.calls);
    let calls = calls.filter(|call| call.started_at.is_some() || is_host_call(call)).count();
    json!({
        "limits": {
            "max_model_turns": limits.max_steps, "max_tool_calls": limits.max_tool_calls,
            "wall_timeout_seconds": limits.max_seconds, "model_timeout_seconds": limits.max_model_seconds,
            "max_context_bytes": limits.max_context_bytes, "max_total_tokens": limits.max_tokens, "max_cost_usd": limits.max_cost_usd,
        },
        "usage": {
            "model_turns": spend.steps, "tool_calls": calls,
            "input_tokens": spend.usage.total() - output, "output_tokens": output, "context_tokens": context,
            "cost_usd": spend.known_cost_usd(), "mutation_count": changes.len(),
            "effect_count": outcomes().filter(|outcome| outcome.has_outside_effect() || !outcome.files.changes.is_empty()).count(),
            "changed_paths": changes.iter().take(MAX_LISTED_PATHS).map(|change| &change.path).collect::<Vec<_>>(),
            "correction_count": turn.corrections(Cause::Contract), "focused_verification_status": verification,
            "latest_completion_warning": turn.warning(),
        },
        "started_at": turn.started_at.map(time), "deadline_at": turn.deadline().map(time), "termination": termination,
    })
}
