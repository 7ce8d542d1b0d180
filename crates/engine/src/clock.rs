//! The time, and the seeds of new ids. `core` reads neither a clock nor a random source.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use sprag_core::{IdSeed, Millis};

pub fn now() -> Millis {
    SystemTime::now().into()
}

/// Seeds rise strictly within a process, even if the clock does not.
pub(crate) fn id_seed() -> IdSeed {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_max(now().0 << 12, Ordering::Relaxed);
    let tick = LAST.fetch_add(1, Ordering::Relaxed) + 1;
    IdSeed { at: Millis(tick >> 12), counter: (tick & 0xfff) as u16, random: fastrand::u128(..) }
}
