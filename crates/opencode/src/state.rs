//! What the adapter's handlers share.

use std::sync::Arc;

use axum::extract::FromRef;
use sprag_engine::{Engine, Error, Query, SessionHandle};
use sprag_server::App;

use crate::folder::Folders;
use crate::shape::View;
use crate::subscribers::Subscribers;

/// The adapter, for [`sprag_server::Server::run`].
#[derive(Clone)]
pub struct OpenCode {
    pub engine: Engine,
    pub server: App,
    pub folders: Arc<Folders>,
    pub subscribers: Arc<Subscribers>,
}

impl FromRef<OpenCode> for Engine {
    fn from_ref(app: &OpenCode) -> Self {
        app.engine.clone()
    }
}

impl OpenCode {
    pub fn new(server: &App) -> Self {
        Self {
            engine: server.engine.clone(),
            server: server.clone(),
            folders: Arc::default(),
            subscribers: Arc::default(),
        }
    }

    pub async fn inspect<T>(&self, handle: &SessionHandle, read: impl FnOnce(&View) -> T) -> Result<T, Error> {
        let folder = self.folders.at(handle.directory()).await;
        handle.inspect(|session| read(&View { session, folder: &folder })).await
    }

    /// Collects from every session of a folder that has a turn under way.
    pub async fn collect<T>(
        &self,
        principal: Option<String>,
        directory: String,
        each: impl Fn(&View) -> Vec<T>,
    ) -> Result<Vec<T>, Error> {
        let query = Query { with_work: true, principal, directory: Some(directory), ..Query::default() };
        let mut found = Vec::new();
        for summary in self.engine.all_sessions(query).await? {
            // A session that has just been deleted, or cannot be read, must not hide the others.
            if let Ok(handle) = self.engine.session(&summary.id).await {
                found.extend(self.inspect(&handle, &each).await.unwrap_or_default());
            }
        }
        Ok(found)
    }

    /// Waits until subscribers have been sent every event so far, because a client may exit as soon as it is answered.
    pub async fn flush(&self) -> Result<(), Error> {
        self.subscribers.flush(self.engine.position().await?).await;
        Ok(())
    }
}
