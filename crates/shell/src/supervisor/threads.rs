//! What the journal needs to know of a command's threads.

use std::fs;

use sprag_workspace::{Processes, ThreadId};

use crate::listener;

pub(super) struct Threads;

impl Processes for Threads {
    fn has_returned(&self, ThreadId(thread): ThreadId) -> bool {
        // The file begins with the number of the call in which the thread is blocked, or else with `running`.
        let Ok(call) = fs::read_to_string(format!("/proc/{thread}/syscall")) else { return true };
        call.split(' ')
            .next()
            .and_then(|number| number.parse().ok())
            .is_some_and(|number| !listener::intercepts(number))
    }

    fn user_time(&self, ThreadId(thread): ThreadId) -> u64 {
        // The twelfth field after the program's name, which may hold spaces.
        let fields = fs::read(format!("/proc/{thread}/task/{thread}/stat")).unwrap_or_default();
        let fields = String::from_utf8_lossy(&fields);
        fields.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(11)?.parse().ok()).unwrap_or(0)
    }

    fn is_git(&self, ThreadId(thread): ThreadId) -> bool {
        fs::read(format!("/proc/{thread}/comm")).is_ok_and(|name| name == b"git\n" || name.starts_with(b"git-"))
    }
}
