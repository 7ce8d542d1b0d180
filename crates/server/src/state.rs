//! What handlers share, and the only way in which they reach a session.

use sprag_engine::core::SessionId;
use sprag_engine::{Engine, Error, SessionHandle};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) struct App {
    pub(crate) engine: Engine,
    /// Fires when event streams must end, so that they do not hold up the exit.
    pub(crate) closing: CancellationToken,
}

/// Who is asking. Put on every request by the door.
#[derive(Clone, Debug, Default)]
pub(crate) struct Caller {
    /// The name of its token; `None` where no tokens are configured, and every session is in view.
    pub(crate) holder: Option<String>,
}

impl Caller {
    pub(crate) fn sees(&self, holder: Option<&str>) -> bool {
        self.holder.is_none() || self.holder.as_deref() == holder
    }

    pub(crate) async fn session(&self, app: &App, id: &str) -> Result<SessionHandle, Error> {
        let id: SessionId = id.parse().map_err(|_| Error::NotFound("session"))?;
        self.admit(app.engine.session(&id).await?, "session")
    }

    /// The session that holds a permission request or an artifact.
    pub(crate) async fn session_with(&self, app: &App, id: &str, what: &'static str) -> Result<SessionHandle, Error> {
        self.admit(app.engine.session_with(id).await?.ok_or(Error::NotFound(what))?, what)
    }

    /// Somebody else's session is answered exactly like one that does not exist.
    fn admit(&self, session: SessionHandle, what: &'static str) -> Result<SessionHandle, Error> {
        if self.sees(session.holder()) { Ok(session) } else { Err(Error::NotFound(what)) }
    }
}
