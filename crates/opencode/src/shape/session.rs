//! Sessions and their status.

use serde_json::{Value, json};
use sprag_core::{Failure, Millis, Status, Step, Summary, Turn, UndoState};

use super::fields::{message_id, tokens, without_nulls};
use super::view::View;
use crate::folder::Folder;

const MAX_REVERT_DIFF_BYTES: usize = 256 << 10;

/// What a list shows of a session, which needs no reading of its log.
pub(crate) fn listed_session(summary: &Summary, folder: &Folder) -> Value {
    let created = summary.created_at.timestamp();
    let title = if summary.title.is_empty() { format!("New session - {created:.3}") } else { summary.title.clone() };
    without_nulls(json!({
        "id": summary.id,
        "slug": summary.id.as_str().trim_start_matches("ses_").to_lowercase(),
        "projectID": folder.project,
        "directory": summary.directory,
        "path": folder.relative(),
        "parentID": summary.parent,
        "title": title,
        "agent": summary.agent,
        "model": summary.model.as_ref().map(|model| json!({"id": model.name, "providerID": model.provider})),
        "version": env!("CARGO_PKG_VERSION"),
        "cost": summary.cost_usd.unwrap_or(0.0),
        "tokens": tokens(summary.usage),
        "time": without_nulls(json!({"created": summary.created_at, "updated": summary.updated_at, "archived": summary.archived_at})),
        "revert": summary.undone_from.as_ref().map(|message| json!({"messageID": message_id(message)})),
    }))
}

pub(crate) fn retry_status(step: &Step, failure: &Failure, next: Millis) -> Value {
    json!({"type": "retry", "attempt": step.retries.max(1), "message": failure.message, "next": next})
}

impl View<'_> {
    pub(crate) fn info(&self) -> Value {
        let session = self.session;
        let mut info = listed_session(&session.summary(), self.folder);
        if !session.setup.rules.is_empty() {
            info["permission"] = json!(session.setup.rules);
        }
        if let Some(metadata) = &session.metadata {
            info["metadata"] = json!(metadata);
        }
        if let Some(revert) = info.get_mut("revert") {
            let undone = session.turns.iter().filter(|turn| turn.undo_state == UndoState::Undone).flat_map(Turn::calls);
            let mut diff = String::new();
            // A diff that was cut would not parse.
            for outcome in
                undone.filter_map(|call| call.outcome()).filter(|outcome| outcome.files.patch_artifact.is_none())
            {
                diff.extend(outcome.files.diff.as_deref().filter(|_| diff.len() < MAX_REVERT_DIFF_BYTES));
            }
            revert["diff"] = diff.into();
        }
        info
    }

    /// `None` when idle.
    pub(crate) fn status(&self) -> Option<Value> {
        let retry = self.session.current_turn().and_then(|turn| turn.open_step().zip(turn.retry()));
        matches!(self.session.status(), Status::Running | Status::WaitingPermission).then(|| match retry {
            Some((step, retry)) => retry_status(step, &retry.failure, retry.until),
            None => json!({"type": "busy"}),
        })
    }
}
