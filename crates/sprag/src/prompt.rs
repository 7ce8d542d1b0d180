//! Gathers the task from the arguments and from piped input.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sprag_engine::MAX_MESSAGE_BYTES;

use crate::exit::UsageError;
use crate::terminal::{self, YELLOW};

/// Many CI systems leave stdin open and silent, which must not hang a task that was given in full.
const PIPE_TIMEOUT: Timespec = Timespec { tv_sec: 3, tv_nsec: 0 };

pub(crate) fn gather(mut words: Vec<String>) -> anyhow::Result<String> {
    let must_read = words.extract_if(.., |word| word == "-").count() > 0;
    let mut prompt = words.join(" ");
    if must_read || (!io::stdin().is_terminal() && (prompt.is_empty() || has_input()?)) {
        let mut input = Vec::new();
        io::stdin().take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut input).context("cannot read stdin")?;
        if input.len() > MAX_MESSAGE_BYTES {
            let limit = MAX_MESSAGE_BYTES >> 20;
            bail!(UsageError(format!("the input is over {limit} MiB; save it to a file and name that in the task")));
        }
        prompt = format!("{prompt}\n\n{}", String::from_utf8_lossy(&input).trim_start_matches('\u{feff}'));
    }
    Ok(prompt.trim().into())
}

fn has_input() -> io::Result<bool> {
    let is_ready = poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&PIPE_TIMEOUT))? > 0;
    if !is_ready {
        terminal::note(
            YELLOW,
            "No input came on stdin; going on without it. Add - to wait for it, or </dev/null not to.",
        );
    }
    Ok(is_ready)
}
