//! Starts a program that outlives its terminal.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::descriptors::restore_limit;

/// Has the program start in a session of its own, so that neither Ctrl-C nor a closing terminal can ever reach it.
#[expect(unsafe_code, reason = "std cannot start a child in a new session")]
pub fn detach(command: &mut Command) -> &mut Command {
    // SAFETY: the child makes one system call, which takes no lock and allocates nothing.
    unsafe { restore_limit(command).pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
}

/// Takes over the standard input, through which a worker is handed its locked claim. The copy is closed on exec, so only
/// the children that are given it keep the claim alive.
pub fn take_input() -> std::io::Result<File> {
    let input = rustix::stdio::stdin().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(input.into())
}
