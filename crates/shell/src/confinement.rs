//! Runs a program in a sandbox without a shell or a supervisor: this program is run again, and becomes that one.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;

use crate::Sandbox;
use crate::sandbox::{Bounds, system};

/// The first argument. The sandbox follows, and then the command.
pub(crate) const FLAG: &str = "--confine-command";

pub(crate) fn words(this_program: &Path, sandbox: &Sandbox) -> io::Result<Vec<OsString>> {
    Ok(vec![this_program.into(), FLAG.into(), serde_json::to_string(sandbox)?.into()])
}

/// Exits as a shell does if the program cannot be run.
pub(crate) fn enter(mut args: impl Iterator<Item = OsString>) -> ! {
    let (sandbox, program) = (args.next().unwrap_or_default(), args.next().unwrap_or_default());
    let (program, name) = (Path::new(&program), program.to_string_lossy());
    let exec = || -> io::Result<Infallible> {
        let sandbox: Sandbox = serde_json::from_slice(sandbox.as_encoded_bytes())?;
        let env = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let bounds = Bounds::new(sandbox, &name, &std::env::current_dir()?, &env.collect::<Vec<_>>());
        bounds.sandbox.scope.iter().try_for_each(system::enter)?;
        Err(system::command(program, &bounds, None)?.args(args).exec())
    };
    let Err(error) = exec();
    eprintln!("cannot run {name}: {error}");
    std::process::exit(127)
}
