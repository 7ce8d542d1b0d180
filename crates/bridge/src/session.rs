//! Finds the session that a host means by its id.

use sprag_core::{Baseline, Mode, SessionId};
use sprag_engine::{Engine, Error, NewSession, Project, SessionHandle};

use crate::error::BridgeError;
use crate::request::Chat;

/// A deleted session's id is never used again, so each of a host's ids maps to a series of this many.
const MAX_GENERATIONS: u32 = 1000;

/// Returns the session, and the id by which the host knows it.
pub(crate) async fn open(
    engine: &Engine,
    project: &Project,
    chat: &Chat,
) -> Result<(SessionHandle, String), BridgeError> {
    let new = |id| NewSession { id, mode: Mode::Build, baseline: Baseline::ReadOnly, ..NewSession::default() };
    let Some(name) = chat.session_id.as_ref().filter(|name| !chat.new_session && !name.is_empty()) else {
        let session = engine.create_session(&project.id, new(None)).await?;
        return Ok((session.clone(), session.id().to_string()));
    };
    if let Ok(id) = name.parse()
        && let Ok(session) = engine.session(&id).await
        && session.directory() == project.path
    {
        return Ok((session, name.clone()));
    }
    for generation in 0..MAX_GENERATIONS {
        let id = SessionId::known_as(&project.id, &format!("host {generation} {name}"));
        let session = match engine.session(&id).await {
            Err(Error::NotFound(_)) => engine.create_session(&project.id, new(Some(id))).await,
            found => found,
        };
        match session {
            Err(Error::NotFound(_)) => {}
            session => return Ok((session?, name.clone())),
        }
    }
    Err(BridgeError::invalid("this session has been deleted too often; use a new session_id"))
}
