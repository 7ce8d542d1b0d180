//! Keeps the turns that run at once within what the limit on open files can serve. Others wait for a slot.

use std::sync::LazyLock;

use sprag_core::{Session, Turn};
use sprag_process::descriptors;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::Error;
use crate::turn_log::TurnLog;

/// A turn holds about six descriptors. The rest is for clients, and for the turns that wait or whose subagents work.
const DESCRIPTORS_PER_SLOT: u64 = 16;
const MAX_LOADED_WAITS: usize = 128;

/// They belong to the process, as the limit does.
static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(count().max(1)));

pub(crate) type Slot = Option<SemaphorePermit<'static>>;

fn count() -> usize {
    (descriptors::limit().min(u32::MAX.into()) / DESCRIPTORS_PER_SLOT) as usize
}

/// How many turns may wait in memory. They keep their slots, and must leave most to the turns that can work.
pub(crate) fn loaded_waits() -> usize {
    (count() / 4).min(MAX_LOADED_WAITS)
}

/// A turn that is ending needs none.
pub(crate) async fn take(log: TurnLog<'_>) -> Result<Slot, Error> {
    let goes_on = |turn: &Turn| turn.is_due() && turn.pending_ending.is_none();
    let ending = |session: &Session| (!log.turn(session).is_ok_and(goes_on)).then_some(());
    let slot = async {
        let slot = SLOTS.acquire().await.ok();
        descriptors::wait_for_room().await;
        slot
    };
    tokio::select! {
        biased;
        slot = slot => Ok(slot),
        ending = log.until(ending) => ending.map(|()| None),
    }
}

/// Refuses a new message while the work that has been accepted needs all the descriptors that are left.
pub(crate) fn check_room() -> Result<(), Error> {
    if descriptors::are_scarce() { Err(Error::Overloaded) } else { Ok(()) }
}
