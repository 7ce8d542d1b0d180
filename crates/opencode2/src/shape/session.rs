//! Sessions.

use serde_json::{Value, json};
use sprag_core::{Mode, ModelId, Summary, UndoState};
use sprag_engine::{Error, SessionHandle};
use sprag_opencode::shared::{Folder, View, agent_name, file_diffs, message_id, tokens, without_nulls};

use super::ending::outcome;
use super::request::ruleset;

pub(super) fn model_ref(model: &ModelId, variant: Option<&str>) -> Value {
    without_nulls(json!({"id": model.name, "providerID": model.provider, "variant": variant}))
}

/// The TUI names a subagent itself, so its title goes without the agent.
pub(crate) fn title(summary: &Summary) -> &str {
    let bare = summary.title.strip_suffix(" subagent)").and_then(|rest| rest.rsplit_once(" (@"));
    bare.filter(|_| summary.parent.is_some()).map_or(&summary.title, |(title, _)| title)
}

/// What a list shows of a session, which needs no reading of its log.
pub(crate) fn listed_session(summary: &Summary, folder: &Folder) -> Value {
    let has_agent = summary.agent.is_some() || summary.mode == Mode::Plan;
    let time = json!({"created": summary.created_at, "updated": summary.updated_at, "archived": summary.archived_at});
    without_nulls(json!({
        "id": summary.id,
        "parentID": summary.parent,
        "projectID": folder.project,
        "location": {"directory": summary.directory},
        "subpath": Some(folder.relative()).filter(|path| !path.is_empty()),
        "title": Some(title(summary)).filter(|title| !title.is_empty()),
        "agent": has_agent.then(|| agent_name(summary.agent.as_deref(), summary.mode)),
        "model": summary.model.as_ref().map(|model| model_ref(model, summary.variant.as_deref())),
        "cost": summary.cost_usd.unwrap_or(0.0),
        "tokens": tokens(summary.usage),
        "time": without_nulls(time),
        "revert": summary.undone_from.as_ref().map(|message| json!({"messageID": message_id(message)})),
    }))
}

pub(crate) fn session_info(view: &View) -> Value {
    let session = view.session;
    let mut info = listed_session(&session.summary(), view.folder);
    info["outcome"] = session.turns_in_effect().next_back().and_then(outcome).map(|(outcome, _)| outcome).into();
    info["metadata"] = json!(session.metadata);
    info["permissions"] = Some(ruleset(&session.setup.rules)).filter(|rules| !rules.is_empty()).into();
    without_nulls(info)
}

/// The data of `session.created`.
pub(crate) fn creation(view: &View) -> Value {
    let info = session_info(view);
    let kept = ["parentID", "projectID", "location", "title", "agent", "model", "metadata", "permissions"];
    let mut data: Value = kept.into_iter().map(|field| (field, info[field].clone())).collect();
    data["subpath"] = view.folder.relative().into();
    data["slug"] = view.session.id.as_str().trim_start_matches("ses_").to_lowercase().into();
    data["version"] = env!("CARGO_PKG_VERSION").into();
    data
}

/// Where the undone turns begin, and what they had changed.
pub(crate) async fn revert(session: &SessionHandle) -> Result<Option<Value>, Error> {
    let Some(from) = session.inspect(|session| session.undone_from().map(message_id)).await? else { return Ok(None) };
    // The session must still open when its folder is gone.
    let undone = session.diffs(|turn| turn.undo_state == UndoState::Undone).await.unwrap_or_default();
    Ok(Some(json!({"messageID": from, "files": file_diffs(&undone)})))
}
