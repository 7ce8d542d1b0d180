//! The engine's side of a command that has gone to the background. Any process can do these, whichever started it.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use sprag_core::{CallId, Mask, SessionId};
use sprag_process::descriptors::retry_in_shortage;

use crate::shell::abandoned;
use crate::spool::{CallFiles, Record, State, reach_pipe};
use crate::{CommandResult, Sandbox, Shell, ShellError, fold_terminal_output};

impl Shell {
    pub fn is_running(&self, session: &SessionId, call: &CallId) -> bool {
        CallFiles::new(&self.spool, session, call).is_running()
    }

    /// Whether the command, which has ended, has left children that are followed.
    pub fn follows_children(&self, session: &SessionId, call: &CallId) -> bool {
        CallFiles::new(&self.spool, session, &call.children()).record().exists()
    }

    /// The command's report, or `None` while it runs. `sandbox` serves only to tell whether that blocked something.
    pub async fn collect(
        &self,
        session: &SessionId,
        call: &CallId,
        mask: Mask,
        artifact: PathBuf,
        sandbox: Option<Sandbox>,
    ) -> Result<Option<CommandResult>, ShellError> {
        let call_files = CallFiles::new(&self.spool, session, call);
        let state = match retry_in_shortage(|| Record::open(&call_files)?.state()).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => State::Abandoned,
            state => state.map_err(ShellError::file(call_files.record()))?,
        };
        let status = match state {
            State::Running => return Ok(None),
            State::Finished(status) => status,
            State::Abandoned | State::Unclaimed => abandoned(call_files.clone()).await,
        };
        self.report(call_files, status, mask, artifact, sandbox).await.map(Some)
    }

    /// What the command has printed so far, folded, or the latest part of that if it is long. Blocks.
    pub fn output_so_far(&self, session: &SessionId, call: &CallId, mask: &Mask) -> String {
        self.placed_output(session, call, mask).1
    }

    /// The same, after the number of bytes that it leaves out at the beginning.
    pub fn placed_output(&self, session: &SessionId, call: &CallId, mask: &Mask) -> (usize, String) {
        let call_files = CallFiles::new(&self.spool, session, call);
        let recent = || {
            let mut printed = fs::read(call_files.recent_output()).ok()?;
            let first_line: Vec<_> = printed.drain(..=printed.iter().position(|byte| *byte == b'\n')?).collect();
            Some((str::from_utf8(&first_line).ok()?.trim_end().parse().ok()?, printed))
        };
        let (skipped, printed) = recent().unwrap_or_else(|| (0, fs::read(call_files.output()).unwrap_or_default()));
        (skipped, String::from_utf8_lossy(&fold_terminal_output(&printed, mask)).into_owned())
    }

    /// Ends the wait for a command that would go to the background later anyway. Any other is not affected.
    pub fn send_to_background(&self, session: &SessionId, call: &CallId) -> io::Result<()> {
        CallFiles::new(&self.spool, session, call).ask_to_background()
    }

    /// Fails with `NotFound` if the command has no terminal.
    pub fn type_into(&self, session: &SessionId, call: &CallId, keys: &str) -> io::Result<()> {
        reach_pipe(&CallFiles::new(&self.spool, session, call).input())?.write_all(keys.as_bytes())
    }
}
