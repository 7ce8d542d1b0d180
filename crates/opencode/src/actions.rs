//! What both of OpenCode's lines do to a session in the same way.

use axum::http::StatusCode;
use serde_json::{Value, json};
use sprag_core::{MessageId, Session};
use sprag_engine::{Error, SessionHandle, Unattributed};
use sprag_server::{ApiError, Caller};

use crate::projector::Frame;
use crate::state::OpenCode;

impl OpenCode {
    pub async fn delete(&self, session: &SessionHandle) -> Result<(), Error> {
        session.check_deletable().await?;
        if let Ok(summary) = session.inspect(Session::summary).await {
            self.subscribers.keep_deleted(summary);
        }
        // Events are made from the session, so subscribers must get theirs before it is deleted.
        let _ = session.cancel().await;
        self.flush().await?;
        session.delete().await
    }

    /// Fails with `conflict` if some of the files were left.
    pub async fn rewind(
        &self,
        session: &SessionHandle,
        to: Option<&MessageId>,
        unattributed: Unattributed,
    ) -> Result<(), ApiError> {
        let Some(done) = session.rewind_to(to, unattributed).await? else { return Ok(()) };
        if done.is_partial {
            let message = format!("Reverted only in part. {}", done.omissions().join(" "));
            let files = [done.unattributed, done.changed_since, done.left].concat();
            return Err(ApiError { files, ..ApiError::new(StatusCode::CONFLICT, "conflict", message) });
        }
        done.omissions().iter().for_each(|omission| self.toast(session, omission, "info"));
        Ok(())
    }

    /// Sends an event that no log holds to the caller's streams of a folder.
    pub fn announce(&self, directory: &str, caller: &Caller, kind: &'static str, properties: Value) {
        self.subscribers.broadcast(directory, caller.principal.as_deref(), Frame::new(kind, properties));
    }

    pub fn toast(&self, session: &SessionHandle, message: &str, variant: &str) {
        let toast = Frame::new("tui.toast.show", json!({"message": message, "variant": variant}));
        self.subscribers.broadcast(session.directory(), session.principal(), toast);
    }
}
