//! Tells "the file is not there" from "there was no descriptor to open it with".
//!
//! Much code passes over an optional file that cannot be read, such as a `.gitignore` or a `.env`. That is wrong if
//! only descriptors or memory were lacking. So such code reads through [`ok`] or [`note`], and whoever acts on what it
//! found runs it inside [`check`].

use std::cell::Cell;
use std::io;

use crate::descriptors::is_shortage;

thread_local! {
    /// The error number of a shortage on this thread since the innermost `check` began.
    static NOTED: Cell<Option<i32>> = const { Cell::new(None) };
}

/// Fails if `work` noted a shortage on this thread, since its result may then be incomplete. Outer checks fail too.
pub fn check<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    let outer = NOTED.take();
    let result = work();
    let noted = NOTED.get();
    NOTED.set(noted.or(outer));
    noted.map_or(Ok(result), |number| Err(io::Error::from_raw_os_error(number)))
}

/// Does nothing unless the error is a shortage.
pub fn note(error: &io::Error) {
    if is_shortage(error) {
        NOTED.set(error.raw_os_error());
    }
}

/// `Result::ok`, which notes a shortage.
pub fn ok<T>(result: Result<T, impl Into<io::Error>>) -> Option<T> {
    result.map_err(|error| note(&error.into())).ok()
}

/// Fails unless this many more threads can run at once just now. It is for libraries that panic when one cannot start.
pub fn check_threads(count: usize) -> io::Result<()> {
    let Some(others) = count.checked_sub(1) else { return Ok(()) };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || check_threads(others))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
