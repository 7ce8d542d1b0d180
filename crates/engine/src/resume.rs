//! Resumes a turn that a dead process left, with care if that turn may be what killed it.

use std::convert::Infallible;
use std::sync::atomic::Ordering;

use sprag_core::{Event, Session};
use tokio::sync::SemaphorePermit;

use crate::turn_log::TurnLog;
use crate::{Error, SessionHandle};

/// Records that the turn goes on. Returns the permit that keeps other suspects waiting, if it needs one.
pub(crate) async fn resume<'a>(
    session: &'a SessionHandle,
    log: TurnLog<'_>,
) -> Result<Option<SemaphorePermit<'a>>, Error> {
    let (engine, id) = (&session.engine.0, &log.message.id);
    let (delay, is_alone) =
        log.inspect(|_, turn| (turn.resume_delay(fastrand::f64()), turn.must_resume_alone())).await?;
    let mut permit = None;
    // Any other process runs this one turn for a caller who waits.
    if !delay.is_zero() && engine.recovers_work.load(Ordering::Relaxed) {
        let held_back = async {
            let permit = if is_alone { engine.suspects.acquire().await.ok() } else { None };
            tokio::time::sleep(delay).await;
            permit
        };
        tokio::select! {
            granted = held_back => permit = granted,
            ending = log.until(|session| session.turn(id)?.pending_ending.as_ref().map(drop)) => ending?,
        }
    }
    let resumed = |session: &Session| {
        let turn = Some(log.turn(session)?).filter(|turn| turn.is_due() && !turn.is_cancelled());
        Ok(Vec::from_iter(turn.map(|it| Event::TurnResumed {
            message: id.clone(),
            delivery: it.message.delivery,
            model: None,
        })))
    };
    log.record(resumed).await?;
    session.note_resumed().await;
    Ok(permit)
}

/// Gives the permit up as soon as the turn has made progress.
pub(crate) async fn hold_until_progress(
    log: TurnLog<'_>,
    permit: Option<SemaphorePermit<'_>>,
) -> Result<Infallible, Error> {
    if let Some(_permit) = permit {
        log.until(|session| session.turn(&log.message.id).filter(|it| it.resumes_without_progress == 0).map(drop))
            .await?;
    }
    std::future::pending().await
}
