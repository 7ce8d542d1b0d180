//! Explains the failures of a command that no change to the code would mend. Those wait for a person, not the fixer.

use sprag_shell::{CommandResult, End};

use crate::Error;
use crate::worker::Worker;

/// With which a shell exits when it finds no such program.
const NOT_FOUND: i32 = 127;

/// What the sandbox has refused, and how to permit it.
pub(crate) fn refusal_of(report: &CommandResult) -> Option<String> {
    report.refusal.as_ref().map(|refusal| format!("{refusal}, and answer retry"))
}

impl Worker<'_> {
    /// `None` if the code may be at fault.
    pub(super) async fn outside_cause(&self, report: &CommandResult) -> Result<Option<String>, Error> {
        if let Some(refusal) = refusal_of(report) {
            return Ok(Some(format!("{refusal}. If it should not try that, answer fix")));
        }
        let Some(program) = missing_program(report) else { return Ok(None) };
        // A name that the branch has brought in may be its own mistake.
        let (search, fork) = (format!("-S{program}"), self.fork_point().await?);
        let changed = self.gate.git.run(&["diff-tree", "-r", "--name-only", &search, &fork, &self.run.head]).await?;
        Ok(changed.is_empty().then(|| {
            format!(
                "there is no program `{program}`. Install it and answer retry. If it is one of the project's \
                 dependencies, set `checkout.prepare` to the command that installs them, and run `sprag gate rerun`"
            )
        }))
    }
}

fn missing_program(report: &CommandResult) -> Option<&str> {
    let complaint = |line| str::strip_suffix(line, ": command not found").or(line.strip_suffix(": not found"));
    let name = report.output.lines().rev().find_map(complaint)?.rsplit(": ").next()?;
    (report.end == End::Exited(NOT_FOUND) && !name.is_empty() && !name.contains(['/', ' '])).then_some(name)
}
