//! Describes one run of a helper program.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::{Output, Running, descriptors};

/// A program that runs to its end. It has no input unless it is given some, and leads a process group of its own, which
/// is killed if it runs out of time or is dropped. A Ctrl-C does not reach that group, so Sprag can still ask git what a
/// cancelled command changed.
pub struct Program {
    command: Command,
    timeout: Duration,
    leads_group: bool,
}

impl Program {
    /// It starts with an empty environment.
    pub fn new(name: impl AsRef<OsStr>, timeout: Duration) -> Self {
        let mut command = Command::new(name);
        command.env_clear().stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, timeout, leads_group: true }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// `PATH` loses its relative entries.
    pub fn envs(mut self, env: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        for (name, value) in env {
            if name.as_ref() == "PATH" {
                self.command.env(name, absolute_search_path(&value.as_ref().to_string_lossy()));
            } else {
                self.command.env(name, value);
            }
        }
        self
    }

    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    /// Lets [`Running::send`] write to it.
    pub fn piped_stdin(mut self) -> Self {
        self.command.stdin(Stdio::piped());
        self
    }

    /// Leaves it in Sprag's process group, where it can prompt at the terminal and Ctrl-C reaches it. What it starts is
    /// then not killed with it.
    pub fn in_foreground(self) -> Self {
        Self { leads_group: false, ..self }
    }

    pub fn spawn(mut self) -> io::Result<Running> {
        if self.leads_group {
            self.command.process_group(0);
        }
        Ok(Running::new(descriptors::restore_limit(&mut self.command).spawn()?, self.leads_group, self.timeout))
    }

    /// See [`Running::output`]. Dropping the future kills the program.
    pub async fn output(self, max_bytes: u64) -> io::Result<Output> {
        self.spawn()?.unblock(move |running| running.output(max_bytes)).await
    }
}

/// `path` without its relative folders, through which a file in the workspace could pass for git or another helper.
pub fn absolute_search_path(path: &str) -> String {
    let folders: Vec<_> = path.split(':').filter(|folder| folder.starts_with('/')).collect();
    // An empty `PATH` means the current folder.
    if folders.is_empty() { "/usr/bin:/bin".into() } else { folders.join(":") }
}
