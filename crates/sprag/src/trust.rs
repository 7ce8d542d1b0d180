//! `sprag trust`, and the same question when the terminal interface starts.

use std::io::{self, IsTerminal};
use std::path::Path;

use rustix::termios::{QueueSelector, tcflush};
use sprag_config::{ConfigError, Trust};
use sprag_engine::Environment;

use crate::exit::Exit;
use crate::terminal::{self, BOLD, GREEN, PLAIN, YELLOW};

#[derive(clap::Args)]
pub(crate) struct TrustArgs {
    /// Trust them without asking
    #[arg(short, long)]
    yes: bool,
    /// Take back all trust in this project
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

pub(crate) fn run(env: &Environment, args: &TrustArgs) -> anyhow::Result<Exit> {
    let folder = crate::cwd::folder()?;
    if args.revoke {
        let had_any = Trust::revoke(&folder, env)?;
        terminal::note(
            PLAIN,
            if had_any { "This project is no longer trusted." } else { "This project had no trust." },
        );
        return Ok(Exit::Done);
    }
    let trust = Trust::review(&folder, env)?;
    if trust.waiting.is_empty() {
        list("Already trusted:", &trust.trusted);
        terminal::note(PLAIN, "Nothing in this project waits for trust.");
        return Ok(Exit::Done);
    }
    Ok(if offer(trust, args.yes)? { Exit::Done } else { Exit::Waiting })
}

/// Asks if the project waits for trust. False if it still does afterwards.
pub(crate) fn ask_if_needed(env: &Environment, folder: &Path) -> anyhow::Result<bool> {
    match Trust::require(folder, env) {
        Err(ConfigError::Untrusted(_)) => offer(Trust::review(folder, env)?, false),
        // Other mistakes are reported by whatever meets them.
        _ => Ok(true),
    }
}

fn offer(trust: Trust, is_agreed: bool) -> anyhow::Result<bool> {
    list("Already trusted:", &trust.trusted);
    list("These settings of the project need your trust:", &trust.waiting);
    let is_agreed = is_agreed || io::stdin().is_terminal() && ask()?;
    if !is_agreed {
        terminal::note(
            YELLOW,
            "Not trusted. To trust them later, run `sprag trust`, or `sprag trust --yes` in a script.",
        );
        return Ok(false);
    }
    trust.grant()?;
    terminal::note(GREEN, "Trusted, until they change. `sprag trust --revoke` takes it back.");
    Ok(true)
}

fn list(heading: &str, parts: &[String]) {
    if !parts.is_empty() {
        terminal::note(BOLD, heading);
        parts.iter().for_each(|part| terminal::note(PLAIN, &format!("  {part}")));
    }
}

fn ask() -> io::Result<bool> {
    // What was typed before the list appeared is no answer to it.
    tcflush(io::stdin(), QueueSelector::IFlush)?;
    terminal::note(PLAIN, "They act with your rights and your keys.");
    terminal::put(BOLD, "Trust them? [y/N] ");
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}
