//! Stops a turn that is cancelled or out of time.

use std::time::Duration;

use sprag_core::{Breach, Dimension, Event, Session, Turn};
use tokio_util::sync::CancellationToken;

use crate::turn_log::TurnLog;
use crate::{Error, clock};

/// Fires `cancel` once the turn is cancelled or its deadline has passed, which interrupts whatever step is running.
pub(crate) async fn watch(log: TurnLog<'_>, cancel: &CancellationToken) -> Result<(), Error> {
    let id = &log.message.id;
    // Counted from no earlier than the turn's start, in case the clock has been set back.
    let time_left = |turn: &Turn| Some(turn.deadline()?.since(clock::now().max(turn.started_at?)));
    let has_begun = |turn: &&Turn| turn.is_started() || turn.pending_ending.is_some();
    let time_left = log.until(|session| session.turn(id).filter(has_begun).map(time_left)).await?;
    let ending = log.until(|session| session.turn(id)?.pending_ending.as_ref().map(drop));
    match tokio::time::timeout(time_left.unwrap_or(Duration::MAX), ending).await {
        Ok(ending) => ending?,
        Err(_) => stop(log).await?,
    }
    cancel.cancel();
    Ok(())
}

/// A turn that is resumed after its deadline must not take one more step.
pub(crate) async fn stop_if_late(log: TurnLog<'_>) -> Result<(), Error> {
    let deadline = log.inspect(|_, turn| turn.deadline()).await?;
    if deadline.is_some_and(|deadline| deadline <= clock::now()) { stop(log).await } else { Ok(()) }
}

async fn stop(log: TurnLog<'_>) -> Result<(), Error> {
    let stop = |session: &Session| {
        let turn = log.turn(session)?;
        let (Some(limit), Some(started_at)) = (turn.message.limits.max_seconds, turn.started_at) else {
            return Ok(Vec::new());
        };
        let used = clock::now().since(started_at).as_secs_f64().max(limit);
        let failure = Breach { dimension: Dimension::Seconds, limit, used }.into();
        let is_running = turn.is_due() && turn.pending_ending.is_none();
        Ok(Vec::from_iter(is_running.then_some(Event::TurnStopped { failure })))
    };
    log.record(stop).await
}
