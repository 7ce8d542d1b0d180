//! Reads an API key from a pipe, or from the terminal without showing it.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::Context;
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};
use sprag_config::MAX_KEY_BYTES;

use crate::signals::StopSignals;
use crate::stdin;
use crate::terminal::{self, PLAIN};

/// `None` if the user interrupts.
pub(crate) async fn read_key(provider: &str) -> anyhow::Result<Option<String>> {
    let mut stops = StopSignals::listen()?;
    let is_typed = io::stdin().is_terminal();
    let _echo_off = is_typed.then(EchoOff::start).transpose()?;
    if is_typed {
        terminal::put(PLAIN, &format!("Key for {provider} (not shown): "));
    }
    let read = tokio::task::spawn_blocking(move || {
        if !is_typed {
            return stdin::read_to_end(2 * MAX_KEY_BYTES, "").map(|key| sprag_core::decode_text(&key).into_owned());
        }
        let mut key = String::new();
        io::stdin().lock().take(2 * MAX_KEY_BYTES as u64).read_line(&mut key).map(|_| key)
    });
    tokio::select! {
        key = read => Ok(Some(key?.context("cannot read the key")?)),
        () = stops.any() => Ok(None),
    }
}

/// While it lives, the terminal does not show what is typed.
struct EchoOff(Termios);

impl EchoOff {
    fn start() -> io::Result<Self> {
        let usual = tcgetattr(io::stdin())?;
        let mut quiet = usual.clone();
        quiet.local_modes.remove(LocalModes::ECHO);
        tcsetattr(io::stdin(), OptionalActions::Now, &quiet)?;
        Ok(Self(usual))
    }
}

impl Drop for EchoOff {
    fn drop(&mut self) {
        // Flushing keeps the rest of a paste from reaching the shell.
        let _ = tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
        terminal::note(PLAIN, "");
    }
}
