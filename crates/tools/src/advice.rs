//! Tells the model how to ask for what its command was refused, and the user how to allow it for good.

use std::path::Path;

use sprag_core::Grants;
use sprag_shell::{CommandResult, End, Refusal};

/// What programs print, in lower case, when they have no credential.
const UNAUTHENTICATED: &[&str] =
    &["authenticat", "unauthorized", "credential", "auth login", "not logged in", "api key", "401"];
pub(crate) const READ_ONLY: &str = "Your commands can write nothing, not even a temporary file.";
const MAX_NAMES: usize = 20;

/// Lines for the end of a result. `withheld` are the variables that the command did not get.
pub(crate) fn after(
    report: &CommandResult,
    script: &str,
    grants: &Grants,
    withheld: &[&str],
    worktree: &Path,
) -> String {
    let mut advice = String::new();
    if grants.read_only && report.blocked {
        advice += &format!("\nThe sandbox may have blocked it. {READ_ONLY}");
    } else if let Some(Refusal::ReadOnly(path)) = &report.refusal {
        advice += &format!("\n{}", use_checkout(path, worktree));
    } else if report.blocked {
        advice += "\nThe sandbox may have blocked it. Commands can write only to the workspace, temporary folders and build \
                   caches, and cannot read credentials, connect to the user's sockets, or signal processes that this session \
                   did not start. If this one must, call it again with the paths or sockets in `writable`, or the credentials \
                   in `readable`, and the user will be asked. They can allow it for good with `sandbox.writable` or \
                   `sandbox.readable` in the settings.";
        if !grants.network {
            advice += " The settings also cut commands off from the network, with `sandbox.network`.";
        }
    }
    if grants.writable.is_none() && report.output.contains("no new privileges") {
        advice += "\nSprag records what commands write, which keeps them from gaining privileges, unless the command line \
                   itself names `sudo`. Begin it with `sudo -n true &&`.";
    }
    if report.git_put_back {
        advice += "\nIf the user wants that change, call again with `.git/hooks` in `writable`, and they will be asked. \
                   They can allow it for good with `sandbox.writable` in the settings.";
    }
    let missed = missed_variables(report, script, withheld);
    if !missed.is_empty() {
        advice += &format!(
            "\nVariables that hold secrets are withheld: {}. If the command needs one, call it again with the name in `env`, \
             and the user will be asked. They can allow it for good with `sandbox.env` in the settings.",
            missed.join(", ")
        );
    }
    advice
}

pub(crate) fn use_checkout(path: &Path, checkout: &Path) -> String {
    let (path, checkout) = (path.display(), checkout.display());
    format!("{path} is in the user's own repository, which you cannot change. Work in your checkout of it, {checkout}.")
}

/// Those that the command or its output names, or else all of them if it seems to have failed for want of one.
fn missed_variables<'a>(report: &CommandResult, script: &str, withheld: &[&'a str]) -> Vec<&'a str> {
    let has_failed = report.end != End::Exited(0);
    let is_named = |name: &&str| script.contains(name) || (has_failed && report.output.contains(name));
    let mut missed: Vec<_> = withheld.iter().copied().filter(is_named).collect();
    if missed.is_empty() && has_failed && !withheld.is_empty() {
        let output = report.output.to_ascii_lowercase();
        missed.extend(withheld.iter().filter(|_| UNAUTHENTICATED.iter().any(|sign| output.contains(sign))));
    }
    missed.truncate(MAX_NAMES);
    missed
}
