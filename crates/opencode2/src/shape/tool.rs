//! Tool calls. The TUI picks a renderer by the tool's name, and draws from `input` and `metadata`.

use serde_json::{Map, Value, json};
use sprag_core::{CallStatus, Intent, Outcome};
use sprag_opencode::shared::{CallAt, patches, without_nulls};

use super::ending::{error, is_stopped};
use super::shell::Shell;

/// Our names for tools and permissions, and OpenCode 2's.
const NAMES: [(&str, &str); 3] = [("bash", "shell"), ("task", "subagent"), ("apply_patch", "patch")];
/// The same for parameters, by our name of their tool.
const PARAMETERS: [(&str, &str, &str); 5] = [
    ("read", "filePath", "path"),
    ("edit", "filePath", "path"),
    ("write", "filePath", "path"),
    ("task", "subagent_type", "agent"),
    ("skill", "name", "id"),
];

pub(crate) fn tool_name(ours: &str) -> &str {
    NAMES.into_iter().find(|(name, _)| *name == ours).map_or(ours, |(_, theirs)| theirs)
}

pub(crate) fn own_name(theirs: &str) -> &str {
    NAMES.into_iter().find(|(_, name)| *name == theirs).map_or(theirs, |(ours, _)| ours)
}

pub(crate) fn tool_input(at: &CallAt) -> Map<String, Value> {
    let mut input = at.input();
    for (_, ours, theirs) in PARAMETERS.into_iter().filter(|(tool, ..)| *tool == at.call().tool) {
        if let Some(value) = input.remove(ours) {
            input.insert(theirs.into(), value);
        }
    }
    input
}

pub(super) fn tool(at: &CallAt) -> Value {
    let call = at.call();
    let (status, mut state) = match call.outcome() {
        Some(outcome) if outcome.status == CallStatus::Completed => ("completed", tool_result(at, outcome)),
        Some(outcome) => ("error", tool_result(at, outcome)),
        None if is_stopped(at.turn) => {
            ("error", json!({"error": error("aborted", "The server stopped during this call. It is not run again.")}))
        }
        None => ("running", json!({"metadata": progress(at)})),
    };
    (state["status"], state["input"]) = (status.into(), tool_input(at).into());
    let created = at.step.replied_at.unwrap_or(at.step.started_at);
    let time = without_nulls(json!({"created": created, "ran": call.started_at, "completed": call.finished_at}));
    json!({"type": "tool", "id": call.id, "name": tool_name(&call.tool), "state": state, "time": time})
}

/// The metadata of a call that goes on: where a client can follow it.
pub(crate) fn progress(at: &CallAt) -> Value {
    match (&at.call().intent, Shell::of(at)) {
        (Some(Intent::Task { session, .. }), _) => json!({"sessionID": session, "status": "running"}),
        (_, Some(shell)) => json!({"shellID": shell.id(), "status": "running"}),
        _ => json!({}),
    }
}

/// Its `metadata`, and its `content` or its `error` or both.
pub(crate) fn tool_result(at: &CallAt, outcome: &Outcome) -> Value {
    let is_command = matches!(at.call().intent, Some(Intent::Command { .. }));
    let kind = if outcome.status == CallStatus::Failed { "tool.execution" } else { "aborted" };
    let (text, failure) = match outcome.status {
        CallStatus::Completed if is_command => (Some(outcome.text.trim_end_matches("[Exit code 0]")), None),
        CallStatus::Completed => (Some(&*outcome.text), None),
        // The last line says why it ended.
        _ if is_command => {
            let (output, why) = outcome.text.rsplit_once('\n').unwrap_or(("", &outcome.text));
            (Some(output), Some(error(kind, why)))
        }
        _ => (None, Some(error(kind, &outcome.text))),
    };
    let mut metadata = without_nulls(metadata(at, outcome));
    metadata["truncated"] = outcome.output_artifact.is_some().into();
    let content = text.map(|text| json!([{"type": "text", "text": text}]));
    without_nulls(json!({"content": content, "error": failure, "metadata": metadata}))
}

fn metadata(at: &CallAt, outcome: &Outcome) -> Value {
    let call = at.call();
    match (&*call.tool, &call.intent) {
        _ if Shell::of(at).is_some_and(|shell| shell.job.is_some()) => progress(at),
        (_, Some(Intent::Command { .. })) => json!({"status": "completed", "exit": outcome.exit().code}),
        (_, Some(Intent::Task { session, .. })) => json!({"status": "completed", "sessionID": session}),
        _ if outcome.status != CallStatus::Completed => json!({}),
        (_, Some(Intent::Edit { .. })) => {
            json!({"files": patches(&outcome.files.changes, outcome.files.diff.as_deref())})
        }
        ("read", _) => json!({"loaded": outcome.loaded()}),
        ("grep", _) => json!({"matches": outcome.found()}),
        ("glob", _) => json!({"count": outcome.found()}),
        _ => json!({"todos": outcome.todos(), "answers": outcome.answers()}),
    }
}
