//! An export for benchmarks: Harbor's Agent Trajectory Interchange Format.

use serde_json::{Map, Value, json};
use sprag_core::{Author, Call, Channel, Millis, Session, Step, Turn, UndoState, Usage};

use super::json::hide_in;
use super::log::Log;
use crate::redact::Redactor;

const VERSION: &str = "ATIF-v1.7";
const NOTES: &str = "The totals include subagents, and requests that are no step, such as web searches.";

/// All subagents are listed in the first session's trajectory, however deep they were.
pub(super) fn document(logs: &[Log], redactor: &Redactor) -> Value {
    let mut trajectories = logs.iter().map(|log| trajectory(&log.session, redactor));
    let mut document = trajectories.next().unwrap_or_default();
    if logs.len() > 1 {
        document["subagent_trajectories"] = trajectories.collect();
    }
    hide_in(&mut document, redactor);
    document
}

fn trajectory(session: &Session, redactor: &Redactor) -> Value {
    let context = session.context.as_ref();
    // A trajectory needs a step, so this one is there even before the first request.
    let mut steps = vec![said("system", session.created_at, context.map_or("", |context| &context.system))];
    for turn in session.turns.iter().filter(|turn| turn.is_started()) {
        steps.extend(steps_of(turn, redactor));
    }
    for (index, step) in steps.iter_mut().enumerate() {
        step["step_id"] = (index + 1).into();
    }
    let tools = context.into_iter().flat_map(|context| &context.tools).map(|tool| {
        let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
        json!({"type": "function", "function": function})
    });
    let (usage, root) = (session.spend.usage, session.root());
    json!({
        "schema_version": VERSION,
        "session_id": root,
        "trajectory_id": session.id,
        "agent": without_nulls(json!({
            "name": "sprag",
            "version": env!("CARGO_PKG_VERSION"),
            "model_name": session.turns.first().map(|turn| turn.model().to_string()),
            "tool_definitions": Vec::from_iter(tools),
        })),
        "notes": NOTES,
        "final_metrics": without_nulls(json!({
            "total_prompt_tokens": prompt_tokens(usage),
            "total_completion_tokens": completion_tokens(usage),
            "total_cached_tokens": usage.cache_read,
            "total_cost_usd": session.spend.known_cost_usd(),
            "total_steps": steps.len(),
        })),
        "steps": steps,
    })
}

fn steps_of(turn: &Turn, redactor: &Redactor) -> Vec<Value> {
    let (message, at) = (&turn.message, turn.started_at.unwrap_or(turn.accepted_at));
    let mut steps = vec![said("user", at, &message.text)];
    steps[0]["extra"] = without_nulls(json!({
        "ending": turn.ending,
        "undone": (turn.undo_state != UndoState::InEffect).then_some(true),
        "attachments": unless_empty(message.options.media.iter().map(|media| json!(media.name))),
    }));
    steps.extend(message.options.notes.iter().map(|note| said("system", at, note)));
    for step in &turn.steps {
        steps.extend(step.job_reports.iter().map(|report| said("system", step.started_at, &report.text)));
        steps.push(agent_step(step, redactor));
        let ended_at = step.replied_at.unwrap_or(step.started_at);
        steps.extend(step.correction.iter().map(|correction| said("system", ended_at, &correction.text)));
    }
    steps
}

fn said(source: &str, at: Millis, message: &str) -> Value {
    json!({"timestamp": at.timestamp().to_string(), "source": source, "message": message})
}

fn agent_step(step: &Step, redactor: &Redactor) -> Value {
    let is_request = matches!(step.author, Author::Model | Author::Summary);
    let metrics = step.reply.as_ref().filter(|_| is_request).map(|reply| {
        without_nulls(json!({
            "prompt_tokens": prompt_tokens(reply.usage),
            "completion_tokens": completion_tokens(reply.usage),
            "cached_tokens": reply.usage.cache_read,
            "cost_usd": step.cost_usd,
            "extra": {"reasoning_tokens": reply.usage.reasoning, "cache_write_tokens": reply.usage.cache_write},
        }))
    });
    let results = unless_empty(step.calls.iter().filter_map(result));
    without_nulls(json!({
        "timestamp": step.started_at.timestamp().to_string(),
        "source": "agent",
        "model_name": is_request.then(|| step.model.to_string()),
        "message": step.written(Channel::Text),
        "reasoning_content": Some(step.written(Channel::Reasoning)).filter(|text| is_request && !text.is_empty()),
        "tool_calls": unless_empty(step.calls.iter().map(|call| tool_call(call, redactor))),
        "observation": results.map(|results| json!({"results": results})),
        "metrics": metrics,
        "llm_call_count": u8::from(is_request),
        "extra": {"author": step.author},
    }))
}

fn tool_call(call: &Call, redactor: &Redactor) -> Value {
    // Some secrets are known only by the name before them, so they are hidden before the text is taken apart.
    let written = redactor.hide(&call.arguments);
    let arguments = serde_json::from_str::<Map<String, Value>>(&written).ok();
    without_nulls(json!({
        "tool_call_id": call.id,
        "function_name": call.tool,
        "extra": arguments.is_none().then(|| json!({"malformed_arguments": written})),
        "arguments": arguments.unwrap_or_default(),
    }))
}

fn result(call: &Call) -> Option<Value> {
    let outcome = call.outcome()?;
    Some(without_nulls(json!({
        "source_call_id": call.id,
        "content": outcome.text,
        "subagent_trajectory_ref": call.subagent().map(|session| json!([{"trajectory_id": session}])),
        "extra": {"status": outcome.status},
    })))
}

fn prompt_tokens(usage: Usage) -> u64 {
    Usage { output: 0, reasoning: 0, ..usage }.total()
}

fn completion_tokens(usage: Usage) -> u64 {
    usage.output.saturating_add(usage.reasoning)
}

fn unless_empty(items: impl Iterator<Item = Value>) -> Option<Vec<Value>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

/// Only at the top, since a null in a call's arguments is the model's.
fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
