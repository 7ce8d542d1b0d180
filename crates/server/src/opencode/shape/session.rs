//! Sessions and their status.

use serde_json::{Value, json};
use sprag_core::{Failure, Millis, Standing, Status, Step, Summary, Turn, Usage};

use super::{View, message_id};
use crate::opencode::place::Place;

const MAX_REVERT_DIFF_BYTES: usize = 256 << 10;

pub(super) fn tokens(usage: Usage) -> Value {
    let cache = json!({"read": usage.cache_read, "write": usage.cache_write});
    json!({"input": usage.input, "output": usage.output, "reasoning": usage.reasoning, "cache": cache})
}

/// OpenCode's schemas leave a field out where ours would have null.
pub(in crate::opencode) fn without_nulls(mut object: Value) -> Value {
    if let Some(object) = object.as_object_mut() {
        object.retain(|_, value| !value.is_null());
    }
    object
}

/// What a list shows of a session, which needs no reading of its log.
pub(in crate::opencode) fn listed_session(summary: &Summary, place: &Place) -> Value {
    let created = summary.created_at.timestamp();
    let title = if summary.title.is_empty() { format!("New session - {created:.3}") } else { summary.title.clone() };
    without_nulls(json!({
        "id": summary.id,
        "slug": summary.id.as_str().trim_start_matches("ses_").to_lowercase(),
        "projectID": place.project,
        "directory": summary.directory,
        "path": place.relative(),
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

pub(in crate::opencode) fn retry_status(step: &Step, failure: &Failure, next: Millis) -> Value {
    json!({"type": "retry", "attempt": step.retries.max(1), "message": failure.message, "next": next})
}

impl View<'_> {
    pub(in crate::opencode) fn info(&self) -> Value {
        let session = self.session;
        let mut info = listed_session(&session.summary(), self.place);
        if !session.setup.rules.is_empty() {
            info["permission"] = json!(session.setup.rules);
        }
        if let Some(metadata) = &session.metadata {
            info["metadata"] = json!(metadata);
        }
        if let Some(revert) = info.get_mut("revert") {
            let undone = session.turns.iter().filter(|turn| turn.standing == Standing::Undone).flat_map(Turn::calls);
            let mut diff = String::new();
            // A diff that was cut would not parse.
            for outcome in undone.filter_map(|call| call.outcome()).filter(|outcome| outcome.patch_artifact.is_none()) {
                diff.extend(outcome.diff.as_deref().filter(|_| diff.len() < MAX_REVERT_DIFF_BYTES));
            }
            revert["diff"] = diff.into();
        }
        info
    }

    /// `None` when idle.
    pub(in crate::opencode) fn status(&self) -> Option<Value> {
        let step = self.session.current_turn().and_then(Turn::open_step);
        let retry =
            step.and_then(|step| Some((step, step.retry.as_ref().filter(|(_, at)| *at > sprag_engine::now())?)));
        matches!(self.session.status(), Status::Running | Status::WaitingPermission).then(|| match retry {
            Some((step, (failure, next))) => retry_status(step, failure, *next),
            None => json!({"type": "busy"}),
        })
    }
}
