//! The limit on open files. Sprag raises its own, and gives the programs that it starts the one that the user had,
//! since some fail on a descriptor above 1,023 or try to close every possible one.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Tried in this order. macOS reports no hard limit, yet refuses more than its `OPEN_MAX` in some versions.
const RAISED_LIMITS: [u64; 2] = [1 << 20, 10_240];
/// Enough descriptors to start a command, or to change a file.
const ROOM: usize = 8;
/// How long a shortage is waited out.
const SHORTAGE_WAIT: Duration = Duration::from_secs(60);
const SHORTAGE_PAUSE: Duration = Duration::from_millis(100);

/// Set only if this process has a higher one.
static USER_LIMIT: OnceLock<u64> = OnceLock::new();

/// How many files this process may have open.
pub fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Raises the soft limit as far as the hard one allows.
pub fn raise_limit() {
    let (before, maximum) = (limit(), getrlimit(Resource::Nofile).maximum);
    let raise = |wanted: u64| {
        let current = wanted.min(maximum.unwrap_or(u64::MAX));
        current > before && setrlimit(Resource::Nofile, Rlimit { current: Some(current), maximum }).is_ok()
    };
    if RAISED_LIMITS.into_iter().any(raise) {
        set_user_limit(before);
    }
}

/// The limit that this process had before it was raised.
pub fn user_limit() -> Option<u64> {
    USER_LIMIT.get().copied()
}

/// For a process that has inherited a raised limit.
pub fn set_user_limit(limit: u64) {
    let _ = USER_LIMIT.set(limit);
}

/// Has the program start with the user's limit.
#[expect(unsafe_code, reason = "std cannot set a limit for a child")]
pub fn restore_limit(command: &mut Command) -> &mut Command {
    let Some(user) = user_limit() else { return command };
    let maximum = getrlimit(Resource::Nofile).maximum;
    let limit = Rlimit { current: Some(user.min(maximum.unwrap_or(u64::MAX))), maximum };
    // SAFETY: the child makes one system call, which takes no lock and allocates nothing.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) }
}

/// Whether over three quarters of the descriptors are in use. The kernel always gives out the lowest free number.
pub fn are_scarce() -> bool {
    match fcntl_dupfd_cloexec(io::stderr(), 0) {
        Ok(lowest_free) => lowest_free.as_raw_fd() as u64 > limit() / 4 * 3,
        Err(error) => is_shortage(&error.into()),
    }
}

/// Whether descriptors, processes, threads or memory ran out. Such an error says nothing about the file or program.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::AGAIN | Errno::NOMEM))
}

/// Waits, up to a minute, until there are descriptors for one more piece of work. Past that, the work reports its own error.
pub async fn wait_for_room() {
    let take = || (0..ROOM).map(|_| Ok(fcntl_dupfd_cloexec(io::stderr(), 0)?)).collect::<io::Result<Vec<_>>>();
    let _ = retry_in_shortage(take).await;
}

/// Tries again for as long as a shortage lasts, up to a minute.
pub async fn retry_in_shortage<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(error) if is_shortage(&error) && began.elapsed() < SHORTAGE_WAIT => {}
            result => return result,
        }
        tokio::time::sleep(SHORTAGE_PAUSE).await;
    }
}
