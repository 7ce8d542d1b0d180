//! File locks between threads and processes, which the kernel frees at death.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::open_private;

/// How long to wait for a holder, which may be a suspended process.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(60);
const MAX_PAUSE: Duration = Duration::from_millis(4);

pub(crate) struct Lock(File);

impl Lock {
    pub(crate) fn exclusive(path: &Path) -> io::Result<Self> {
        Self::take(path, File::try_lock)
    }

    pub(crate) fn shared(path: &Path) -> io::Result<Self> {
        Self::take(path, File::try_lock_shared)
    }

    fn take(path: &Path, attempt: fn(&File) -> Result<(), TryLockError>) -> io::Result<Self> {
        let file = open_private(path, File::options().read(true).write(true).create(true))?;
        let began = Instant::now();
        let mut pause = Duration::from_micros(100);
        loop {
            match attempt(&file) {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if began.elapsed() > MAX_LOCK_WAIT => {
                    let message = format!("another Sprag process holds {}; is one suspended?", path.display());
                    return Err(io::Error::new(io::ErrorKind::TimedOut, message));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(pause),
            }
            pause = MAX_PAUSE.min(pause * 2);
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child, forked by another thread, still shares the descriptor.
        _ = self.0.unlock();
    }
}
