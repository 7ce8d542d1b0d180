//! What becomes of a turn that this process cannot serve: it is left for another, held, or failed.

use sprag_core::{Cause, Delivery, Ending, Event, Failure, Session, Turn};
use sprag_providers::Model;

use crate::engine::check_folder;
use crate::turn_log::TurnLog;
use crate::{Error, SessionHandle};

/// Whether a turn that this process cannot serve is left as it is. The process that accepted it could, and another
/// with the same keys and settings may come.
pub(crate) async fn is_for_another(session: &SessionHandle, log: TurnLog<'_>, error: &Error) -> Result<bool, Error> {
    // If the user's own settings load, then the project's are broken, for every process alike.
    if matches!(error, Error::Settings(_)) && session.engine.settings("/").is_ok() {
        return Ok(false);
    }
    let is_wanted = session.is_wanted(&log.message.id).await;
    let may_go_on = |turn: &Turn| turn.is_due() && turn.pending_ending.is_none();
    let is_left = log.inspect(|_, turn| may_go_on(turn) && (!is_wanted || is_promised(turn))).await?;
    Ok(is_left && check_folder(session.directory()).is_ok())
}

/// Fails if the turn's provider has another address here, or no key, unless somebody has asked this process to go on.
pub(crate) async fn check_route(session: &SessionHandle, log: TurnLog<'_>, model: &Model) -> Result<(), Error> {
    let differs = model.id == log.message.model && log.message.route.as_ref().is_some_and(|it| *it != model.route_id());
    if !differs || session.is_wanted(&log.message.id).await {
        return Ok(());
    }
    Err(Error::setup(format!(
        "{} has another address or key here than where the message was accepted; resume the session to go on with this one",
        model.id.provider
    )))
}

/// Work on it has begun, and its sender has left in the belief that it will be finished.
fn is_promised(turn: &Turn) -> bool {
    turn.is_started() && turn.message.delivery == Delivery::Acknowledged
}

/// The settings, the model or the folder cannot be used. A new turn that is alone fails. If there is work to keep, a
/// queue or trust to wait for, every open turn is held until the cause is fixed.
pub(crate) async fn fail_or_hold(log: TurnLog<'_>, error: Error) -> Result<Option<Ending>, Error> {
    let (why, needs_trust) = (error.to_string(), matches!(error, Error::Untrusted(_)));
    tracing::warn!(session = %log.id, "{why}");
    let session = log.lock().await?;
    let Some(turn) = session.current_turn() else { return Ok(None) };
    if turn.pending_ending.is_some() || turn.held {
        return Ok(Some(Ending::Cancelled));
    }
    let has_work_to_keep = is_promised(turn) || turn.open_calls().next().is_some();
    if !needs_trust && !has_work_to_keep && session.open_turns().count() == 1 {
        return Ok(Some(Ending::Failed(Failure::new(Cause::Setup, why))));
    }
    drop(session);
    let hold = |turn: &Turn| Event::TurnHeld { message: turn.id().clone(), reason: Some(why.clone()) };
    let hold_all = |session: &Session| Ok(session.open_turns().filter(|turn| !turn.is_cancelled()).map(hold).collect());
    log.record(hold_all).await.map(|()| None)
}
