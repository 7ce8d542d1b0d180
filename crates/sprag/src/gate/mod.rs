//! `sprag gate`

pub(crate) mod args;
mod report;

use std::io;
use std::path::Path;

use anyhow::{Context, bail};
use sprag_engine::Environment;
use sprag_gate::{Gate, PushEvent, Run, State, Step};

use self::args::{GateCommand, RunArg};
use self::report::StepPrinter;
use crate::exit::{Exit, UsageError};
use crate::terminal::{self, PLAIN, YELLOW};

pub(crate) async fn run(env: &Environment, args: args::Gate) -> anyhow::Result<Exit> {
    let here = &crate::cwd::folder()?;
    let Some(command) = args.command else {
        let (gate, run) = find(here, env, RunArg { run: args.watched, branch: None }).await?;
        let run = if sprag_tui::is_possible(env) { sprag_tui::watch(&gate, run, env).await? } else { run };
        terminal::print(&report::status(&run))?;
        return Ok(Exit::Done);
    };
    if let Some(id) = args.watched {
        bail!(UsageError(format!("put --run {id} after the command")));
    }
    match command {
        GateCommand::Init => {
            Gate::init(here, env).await?.revive()?;
            terminal::note(
                PLAIN,
                "The gate is ready. `git push sprag BRANCH` checks a branch and delivers it to origin.",
            );
        }
        GateCommand::Eject => {
            for name in Gate::of(here, env).await?.eject(here).await? {
                terminal::note(YELLOW, &format!("Fixes that origin never got are kept at {name}."));
            }
            terminal::note(PLAIN, "Removed the gate and the remote `sprag`.");
        }
        GateCommand::Status { which, json } => {
            let (_, run) = find(here, env, which).await?;
            terminal::print(&if json { report::json(&run)?.to_string() } else { report::status(&run) })?;
        }
        GateCommand::List { json } => {
            let gate = Gate::of(here, env).await?;
            for run in gate.revive()? {
                terminal::print(&if json { report::json(&run)?.to_string() } else { report::headline(&run) })?;
            }
            gate.check_after(0)?;
        }
        GateCommand::Wait(which) => {
            let ((gate, run), mut printer) = (find(here, env, which).await?, StepPrinter::default());
            let run = gate.wait(run.id, |run| printer.show(run)).await?;
            terminal::print(&report::summary(&run))?;
            return Ok(match run.state {
                State::Passed => Exit::Done,
                State::Waiting => Exit::Waiting,
                _ => Exit::Failed,
            });
        }
        GateCommand::Respond { which, response } => {
            let (gate, run) = find(here, env, which).await?;
            terminal::note(PLAIN, &report::headline(&gate.respond(run.id, response.into()).await?));
        }
        GateCommand::Logs { which, step } => {
            let (gate, run) = find(here, env, which).await?;
            for name in Step::ALL.into_iter().filter(|name| step.is_none_or(|step| step == *name)) {
                let log = anstream::adapter::strip_str(&gate.log(run.id, name)).to_string();
                if !log.is_empty() {
                    terminal::print(&format!("== {name}\n{}", log.trim()))?;
                }
            }
        }
        GateCommand::Rerun(which) => {
            let (gate, run) = find(here, env, which).await?;
            terminal::note(PLAIN, &report::headline(&gate.rerun(&run).await?));
        }
        GateCommand::Sync(which) => {
            let (gate, run) = find(here, env, which).await?;
            terminal::note(PLAIN, &gate.sync(here, &run).await?);
        }
        GateCommand::Receive => {
            let mut printer = StepPrinter::default();
            sprag_gate::receive(here, env, io::stdin(), io::stdout(), |event| show_event(&mut printer, event)).await?;
        }
        GateCommand::Work { folder } => sprag_gate::work(&folder, env).await?,
    }
    Ok(Exit::Done)
}

async fn find(here: &Path, env: &Environment, which: RunArg) -> anyhow::Result<(Gate, Run)> {
    let gate = Gate::of(here, env).await?;
    let mut runs = gate.revive()?.into_iter();
    let run = if let Some(id) = which.run {
        let run = runs.find(|run| run.id == id);
        if run.is_none() {
            gate.check_after(id.saturating_sub(1))?;
        }
        run.with_context(|| format!("there is no run {id}; `sprag gate list` shows them"))?
    } else {
        let branch = if which.branch.is_some() { which.branch } else { sprag_gate::current_branch(here, env).await? };
        let branch = branch.context("no branch is checked out; name one with --branch, or a run with --run")?;
        let advice = || format!("{branch} has no run; start one with `git push sprag {branch}`");
        let run = runs.find(|run| run.branch == branch);
        gate.check_after(run.as_ref().map_or(0, |run| run.id))?;
        run.with_context(advice)?
    };
    Ok((gate, run))
}

fn show_event(printer: &mut StepPrinter, event: PushEvent<'_>) {
    match event {
        PushEvent::Admitted(run) => {
            terminal::note(PLAIN, &format!("{}. `sprag gate wait` follows it.", report::headline(run)))
        }
        PushEvent::Stranded(Run { id, .. }) => {
            terminal::note(
                YELLOW,
                &format!("This push lacks the fixes of run {id}; see `sprag gate sync --run {id}`."),
            );
        }
        PushEvent::Changed(run) => printer.show(run),
        PushEvent::Stopped(run) => terminal::note(PLAIN, &report::summary(run)),
    }
}
