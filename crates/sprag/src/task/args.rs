//! The arguments of `sprag task`.

use std::path::PathBuf;

use clap::Subcommand;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sprag_core::{SessionId, TaskId};

use crate::args::{BudgetArgs, OtherAgentArgs};
use crate::format::Format;

#[derive(clap::Args)]
pub(crate) struct Task {
    #[command(subcommand)]
    pub(crate) command: Option<TaskCommand>,
    /// A folder of the repository. A new task works in its checkout's counterpart of it
    #[arg(long, global = true, value_name = "FOLDER", default_value = ".")]
    pub(crate) dir: PathBuf,
    #[arg(long, global = true, value_enum, default_value_t)]
    pub(crate) format: Format,
}

#[derive(Subcommand)]
pub(crate) enum TaskCommand {
    /// Hand over a task, and print its id as soon as it is on disk
    Add(Box<Add>),
    /// List this repository's tasks
    List,
    /// Wait until the tasks have ended or need a person
    Wait {
        /// All tasks by default
        ids: Vec<TaskId>,
    },
    /// Print a task's state, its answer, and what it waits for
    Show { id: TaskId },
    /// Follow a task live. Ctrl-C leaves it running
    Watch { id: TaskId },
    /// Print what a task has changed
    Diff { id: TaskId },
    /// Print the folder of a task's checkout
    Path { id: TaskId },
    /// Steer a running task, or continue one that has ended
    Send {
        id: TaskId,
        /// `-` reads stdin
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Answer a task's request or question
    Answer {
        id: TaskId,
        /// allow, always, or deny and a reason. For questions, one answer each
        #[arg(required = true)]
        answer: Vec<String>,
    },
    /// Try failed tasks again from where they stopped
    Resume {
        #[arg(required = true)]
        ids: Vec<TaskId>,
    },
    /// Stop tasks. Their work stays in their checkouts
    Cancel {
        #[arg(required = true)]
        ids: Vec<TaskId>,
    },
    /// Rebase each task on its branch, check it again there, and move the branch forward
    Land {
        #[arg(required_unless_present = "all")]
        ids: Vec<TaskId>,
        /// Land every task that is done
        #[arg(long, conflicts_with = "ids")]
        all: bool,
        /// Deliver each through the gate, to a pull request, instead of moving the branch
        #[arg(long)]
        gate: bool,
    },
    /// Remove tasks with their checkouts, branches and sessions, unless work would be lost
    Remove {
        #[arg(required = true)]
        ids: Vec<TaskId>,
        /// Remove them even if they are running or not landed
        #[arg(long)]
        force: bool,
    },
    /// Write a task's log and files to one file, so that it can go on elsewhere. An unfinished task stops here
    Pack { id: TaskId, file: PathBuf },
    /// Make a task of such a file, under this repository's settings. An unfinished task goes on
    Unpack {
        file: PathBuf,
        /// Its name here, instead of the one that it had
        #[arg(long)]
        id: Option<TaskId>,
    },
    /// Be a task's worker
    #[command(hide = true)]
    Work { session: SessionId },
}

#[derive(clap::Args)]
pub(crate) struct Add {
    /// The task. Piped input is awaited and added to it; `-` reads a terminal too
    pub(crate) prompt: Vec<String>,
    /// With a prompt, attach a file or an image. Without one, add a task for each line of this JSON Lines file
    #[arg(short, long, value_name = "FILE")]
    pub(crate) file: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) options: TaskOptions,
    /// The highest cost of all the tasks of this command together
    #[arg(long, value_name = "USD")]
    pub(crate) batch_max_cost: Option<f64>,
    /// The most tokens of all the tasks of this command together
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) batch_max_tokens: Option<u64>,
    #[command(flatten)]
    pub(crate) other_agents: OtherAgentArgs,
}

/// What a flag can say, and so can a line of a file of tasks.
#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct TaskOptions {
    /// Its name, and an idempotency key. By default one is made from the prompt
    #[arg(long)]
    pub(crate) id: Option<TaskId>,
    /// Start from this branch or commit, instead of HEAD
    #[arg(long, value_name = "REF", conflicts_with = "after")]
    pub(crate) from: Option<String>,
    /// Start from this task's result, once it has one
    #[arg(long, value_name = "ID")]
    pub(crate) after: Option<TaskId>,
    /// Land it as soon as it is done
    #[arg(long)]
    pub(crate) land: bool,
    /// The model, such as anthropic/claude-sonnet-5-6
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    pub(crate) model: Option<String>,
    /// The model's effort, or another of its variants, such as high
    #[arg(long, value_name = "EFFORT")]
    pub(crate) variant: Option<String>,
    /// Answer with JSON that fits this JSON Schema
    #[arg(long, value_name = "FILE", value_parser = |path: &str| Ok::<_, String>(Value::from(path)))]
    pub(crate) schema: Option<Value>,
    /// The agent to run as
    #[arg(long)]
    pub(crate) agent: Option<String>,
    /// Run this slash command, with the task as its arguments
    #[arg(long, value_name = "NAME")]
    pub(crate) command: Option<String>,
    /// Only read and plan: no edits and no commands
    #[arg(long)]
    pub(crate) plan: bool,
    /// Approve whatever would be asked inside its checkout and the sandbox
    #[arg(long)]
    pub(crate) auto: bool,
    /// In a cluster, run it only on a worker that has this label
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = sprag_tasks::parse_label)]
    pub(crate) label: Vec<String>,
    /// In a cluster, what happens if a command's outcome is lost with its machine
    #[arg(long, value_enum, value_name = "WHAT", default_value_t)]
    pub(crate) on_unknown: OnUnknown,
    /// The names of other agents. On the command line, three flags give them
    #[arg(skip)]
    pub(crate) via: Vec<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) budget: BudgetArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnUnknown {
    /// The model is told, and goes on
    #[default]
    Tell,
    /// The task waits for a person
    Hold,
}
