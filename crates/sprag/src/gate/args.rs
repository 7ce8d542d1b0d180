//! The command line of `sprag gate`.

use std::path::PathBuf;

use clap::Subcommand;
use sprag_gate::{Decision, Step};

#[derive(clap::Args)]
pub(crate) struct Gate {
    #[command(subcommand)]
    pub(crate) command: Option<GateCommand>,
    /// Show this run live; the current branch's latest by default
    #[arg(long = "run", value_name = "N")]
    pub(crate) watched: Option<u64>,
}

#[derive(Subcommand)]
pub(crate) enum GateCommand {
    /// Add the remote `sprag` to this repository, or mend it
    Init,
    /// Remove the gate and its runs. Undelivered fixes are kept under refs/sprag
    Eject,
    /// Show a run's steps and findings
    Status {
        #[command(flatten)]
        which: RunArg,
        #[arg(long)]
        json: bool,
    },
    /// List the runs of every branch
    List {
        #[arg(long)]
        json: bool,
    },
    /// Follow a run. Exits with 0 if it passed, 1 if it did not, and 3 if it needs a decision
    Wait(RunArg),
    /// Decide what a waiting run does next
    Respond {
        #[command(flatten)]
        which: RunArg,
        #[command(subcommand)]
        response: Response,
    },
    /// Print what a run's commands and agents said
    Logs {
        #[command(flatten)]
        which: RunArg,
        /// Only this step's
        step: Option<Step>,
    },
    /// Check a run's commit again, with the fixes that it has
    Rerun(RunArg),
    /// Bring a run's rebase and fixes to your branch
    Sync(RunArg),
    /// Git calls this
    #[command(hide = true)]
    Receive,
    #[command(hide = true)]
    Work { folder: PathBuf },
}

#[derive(clap::Args)]
pub(crate) struct RunArg {
    /// The branch's latest run by default
    #[arg(long, global = true, value_name = "N", conflicts_with = "branch")]
    pub(crate) run: Option<u64>,
    /// The current branch by default
    #[arg(long, global = true)]
    pub(crate) branch: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Response {
    /// Dismiss the step's findings, and go on
    Approve,
    /// Have findings fixed, and run the step again
    Fix {
        /// All of the step's open findings by default
        #[arg(value_name = "FINDING", value_delimiter = ',')]
        findings: Vec<String>,
        /// Say how
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// Leave the step out of this run
    Skip,
    /// Run the step again as it is
    Retry,
    /// End the run, even while it is running
    Abort,
}

impl From<Response> for Decision {
    fn from(response: Response) -> Self {
        match response {
            Response::Approve => Self::Approve,
            Response::Fix { findings, note } => Self::Fix { findings, note },
            Response::Skip => Self::Skip,
            Response::Retry => Self::Retry,
            Response::Abort => Self::Abort,
        }
    }
}
