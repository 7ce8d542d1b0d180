//! Turns whose tools belong to a host. A host's call is a call whose executor is elsewhere: it is recorded as started,
//! the turn is held, and the host's report finishes it.

use std::time::UNIX_EPOCH;

use serde_json::{Map, Value};
use sprag_config::Environment;
use sprag_core::{Call, CallState, CallStatus, Event, FileChanges, Format, Intent, Outcome, Session, Turn};
use sprag_tools::Tools;

use crate::call_secrets::CallSecrets;
use crate::turn_log::TurnLog;
use crate::{Error, structured};

/// Hosts' usual names for tools that change nothing. A step with only these needs no look at the workspace.
const READING_TOOLS: [&str; 8] = ["read", "glob", "grep", "list", "ls", "find", "todowrite", "todo"];

/// Records the open calls as started, and holds the turn. Calls that cannot be run are finished here instead.
pub(crate) async fn hand_over(log: TurnLog<'_>, tools: &Tools, env: &Environment) -> Result<(), Error> {
    let copy = |session: &Session, turn: &Turn| -> (Vec<Call>, Vec<String>) {
        let offered = session.context.iter().flat_map(|context| &context.tools);
        (turn.open_calls().cloned().collect(), offered.map(|tool| tool.name.clone()).collect())
    };
    let (calls, names) = log.inspect(copy).await?;
    let secrets = CallSecrets { log: &log, tools, env };
    let (mut events, mut handed) = (Vec::new(), Vec::new());
    for call in &calls {
        secrets.watch_named_files(call);
        match (&log.message.options.format, why_malformed(call, &names).or(secrets.loss_of_secret(call).await?)) {
            _ if call.state != CallState::Proposed => {}
            (Some(format), _) if call.tool == Format::TOOL => events.extend(structured::take_call(format, call)?),
            (_, Some(why)) => events.push(call.close(Outcome::new(CallStatus::Failed, why))),
            _ => handed.push(call),
        }
    }
    let mut mark = None;
    if handed.iter().any(|call| may_change(&call.tool)) {
        mark = tools.blocking(|tools| Ok(tools.workspace.mark()?)).await.ok();
    }
    let intent = Intent::Host { mark };
    events.extend(handed.iter().map(|call| Event::CallStarted { call: call.id.clone(), intent: intent.clone() }));
    if !handed.is_empty() || calls.iter().any(|call| call.running().is_some()) {
        events.push(Event::TurnHeld { message: log.message.id.clone(), reason: None });
    }
    log.record_unless_ending(events).await
}

/// The outcome of a call that the host never reported on. Its end is unknown, so no change is credited to it.
pub(crate) async fn abandon(tools: &Tools, mark: Option<String>) -> Outcome {
    let files = FileChanges { untracked: mark.is_some(), ..FileChanges::default() };
    let _ = tools.blocking(move |tools| Ok(mark.map(|mark| tools.workspace.changes_since(&mark, UNIX_EPOCH)))).await;
    let text = "No result came for this call. It may have been refused or interrupted; check before you repeat it.";
    Outcome { files, ..Outcome::new(CallStatus::Unknown, text) }
}

pub(crate) fn may_change(tool: &str) -> bool {
    !READING_TOOLS.contains(&tool)
}

fn why_malformed(call: &Call, names: &[String]) -> Option<String> {
    if !names.contains(&call.tool) {
        return Some(format!("There is no tool {:.80}. The tools are: {}.", call.tool, names.join(", ")));
    }
    let error = serde_json::from_str::<Map<String, Value>>(&call.arguments).err()?;
    Some(format!("Not run: the arguments are not a JSON object ({:.200}). Call it again.", error.to_string()))
}
