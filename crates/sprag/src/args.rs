//! The command line.

use std::path::PathBuf;

use clap::{ArgGroup, CommandFactory, Parser, Subcommand};
use serde::{Deserialize, Serialize};
use sprag_core::{Contract, Limits, MessageId, ModelId, SessionId};
use sprag_driver::Agent;

use crate::exit::UsageError;
use crate::format::Format;

/// A coding agent that finishes accepted work and never repeats an effect.
#[derive(Parser)]
#[command(name = "sprag", version)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    /// Trust the project's settings, whatever they are, for this process only
    #[arg(long, global = true)]
    pub(crate) trust: bool,
    #[command(flatten)]
    pub(crate) chat: Chat,
    #[command(flatten)]
    pub(crate) logs: crate::logs::Logs,
}

impl Args {
    /// The examples are put together only when there is help or an error to print.
    pub(crate) fn read() -> Self {
        Self::try_parse().unwrap_or_else(|plain| {
            let command = crate::examples::with_examples(Self::command(), "sprag");
            command.try_get_matches().err().unwrap_or(plain).exit()
        })
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Do a task in this folder, and print the answer
    Run(Box<Run>),
    /// Hand over tasks that run in checkouts of their own, and land them; alone, show the board
    Task(crate::task::args::Task),
    /// Open the board in a browser, to read diffs and answer tasks
    Web(crate::web::Web),
    /// Set up or look at the servers that run tasks on many machines
    #[command(subcommand)]
    Cluster(crate::cluster::args::ClusterCommand),
    /// Run a cluster's tasks on this machine
    Worker(crate::cluster::args::Worker),
    /// Serve the HTTP API, and the board's page
    Serve(Serve),
    /// List, show, export, undo, redo, resume, cancel or delete sessions
    #[command(subcommand)]
    Session(SessionCommand),
    /// Sum up sessions, tokens, cost and tool use
    Stats(crate::stats::Stats),
    /// Free disk space, or rescue a damaged database
    Gc(crate::gc::Gc),
    /// Be the agent of an editor such as Zed, by the Agent Client Protocol on stdin and stdout
    Acp {
        /// Do what `sprag auth login` does; an editor adds this to log you in
        #[arg(long)]
        login: bool,
    },
    /// Add, check and log in to MCP servers
    #[command(subcommand)]
    Mcp(crate::mcp::McpCommand),
    /// Choose a model, and store, list or remove providers' keys
    #[command(subcommand)]
    Auth(crate::auth::AuthCommand),
    /// Review the project's settings that start programs or loosen rules, and trust them
    Trust(crate::trust::TrustArgs),
    /// List models, with their windows and prices
    Models(crate::models::Models),
    /// Be the engine behind a host such as OpenCode, over stdin and stdout
    Bridge {
        /// nonoka's settings, for their model, budgets and restrictions
        // nonoka's provider appends this flag, also to a command that has it already.
        #[arg(long, value_name = "FILE", overrides_with = "config")]
        config: Option<String>,
        #[command(subcommand)]
        command: Option<BridgeCommand>,
    },
    /// Check each pushed branch before it reaches origin; alone, show the branch's run live
    Gate(crate::gate::args::Gate),
    /// Watch four tasks survive a crash and a conflict, and land; needs no key and no network
    Demo,
    /// Check the settings, keys, model, sandbox and servers, and say how to mend them
    Doctor(crate::doctor::Doctor),
    #[command(flatten)]
    Manual(crate::manual::Manual),
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Without a command, the terminal interface")]
pub(crate) struct Chat {
    /// Open this folder's latest session
    #[arg(short, long = "continue", conflicts_with = "session")]
    pub(crate) continue_: bool,
    /// Open this session
    #[arg(short, long, value_name = "ID")]
    pub(crate) session: Option<SessionId>,
    /// The model to start with
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    pub(crate) model: Option<ModelId>,
    /// The agent to start with, such as plan
    #[arg(long)]
    pub(crate) agent: Option<String>,
}

impl Chat {
    /// These options would be silently ignored before a command.
    pub(crate) fn refuse_before_command(&self) -> Result<(), UsageError> {
        if *self == Self::default() {
            Ok(())
        } else {
            Err(UsageError("put the options after the command, as in `sprag run -c`".into()))
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Run {
    /// The task. Piped input is awaited and added to it; `-` reads a terminal too
    pub(crate) prompt: Vec<String>,
    /// The model, such as anthropic/claude-sonnet-5-6
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    pub(crate) model: Option<String>,
    /// The model's effort, or another of its variants, such as high
    #[arg(long, value_name = "EFFORT")]
    pub(crate) variant: Option<String>,
    /// Continue this folder's latest session
    #[arg(short, long = "continue", conflicts_with = "session")]
    pub(crate) continue_: bool,
    /// Continue this session
    #[arg(short, long, value_name = "ID")]
    pub(crate) session: Option<SessionId>,
    /// An idempotency key: sent again, it resumes the turn or repeats its answer, never its work
    #[arg(long, value_name = "ID")]
    pub(crate) message_id: Option<MessageId>,
    /// Answer with JSON that fits this JSON Schema
    #[arg(long, value_name = "FILE")]
    pub(crate) schema: Option<PathBuf>,
    /// Attach a file or an image
    #[arg(short, long, value_name = "FILE")]
    pub(crate) file: Vec<PathBuf>,
    /// The agent to run as
    #[arg(long)]
    pub(crate) agent: Option<String>,
    /// Run this slash command, with the task as its arguments
    #[arg(long, value_name = "NAME")]
    pub(crate) command: Option<String>,
    /// Only read and plan: no edits and no commands
    #[arg(long)]
    pub(crate) plan: bool,
    /// Leave jobs and background processes running afterwards
    #[arg(long)]
    pub(crate) keep_jobs: bool,
    /// Work in this folder
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    pub(crate) dir: PathBuf,
    #[command(flatten)]
    pub(crate) follow: Follow,
    #[command(flatten)]
    pub(crate) budget: BudgetArgs,
    #[command(flatten)]
    pub(crate) other_agents: OtherAgentArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Other agents")]
#[group(multiple = false)]
pub(crate) struct OtherAgentArgs {
    /// Give the task to this OpenCode or Sprag server
    #[arg(long, value_name = "URL", value_parser = server_url)]
    attach: Option<Agent>,
    /// Start `PROGRAM serve` for the task, such as opencode
    #[arg(long, value_name = "PROGRAM")]
    server_bin: Option<PathBuf>,
    /// Try these in order: sprag, opencode, claude, codex, pi, copilot, grok, acp:COMMAND, server:PROGRAM or a URL
    #[arg(long, value_name = "AGENTS", value_delimiter = ',')]
    via: Vec<Agent>,
}

impl OtherAgentArgs {
    pub(crate) fn agents(&self) -> Vec<Agent> {
        self.attach.iter().chain(&self.via).cloned().chain(self.server_bin.clone().map(Agent::Managed)).collect()
    }
}

fn server_url(text: &str) -> Result<Agent, String> {
    if !text.starts_with("http://") && !text.starts_with("https://") {
        return Err("write the server's URL like http://127.0.0.1:4096".into());
    }
    text.parse().map_err(|error: sprag_driver::InvalidAgent| error.to_string())
}

#[derive(clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Budgets and contracts", group = ArgGroup::new("contract").multiple(true))]
pub(crate) struct BudgetArgs {
    /// Succeed only if this command exits with 0 when the model has answered
    #[arg(long, value_name = "COMMAND", group = "contract")]
    verify: Option<String>,
    /// Succeed only if a file has changed
    #[arg(long, group = "contract", conflicts_with = "plan")]
    require_change: bool,
    /// How often the model is sent back to meet those two
    #[arg(long, value_name = "N", default_value_t = Contract::default().max_corrections)]
    pub(crate) max_corrections: u32,
    /// Only warn if they stay unmet
    #[arg(long, requires = "contract")]
    advisory: bool,
    /// The most model calls
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_steps: Option<u32>,
    /// The most tool calls
    #[arg(long, value_name = "N")]
    max_tool_calls: Option<u32>,
    /// The most tokens, in and out, of all model calls together
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// The highest cost; needs a model whose price is known
    #[arg(long, value_name = "USD")]
    max_cost: Option<f64>,
    /// The longest time; a running command is then stopped
    #[arg(long, value_name = "SECONDS")]
    max_seconds: Option<f64>,
}

impl BudgetArgs {
    pub(crate) fn limits(&self) -> Limits {
        let &Self { max_steps, max_tool_calls, max_tokens, max_cost, max_seconds, .. } = self;
        Limits { max_steps, max_tool_calls, max_tokens, max_cost_usd: max_cost, max_seconds, ..Limits::default() }
    }

    pub(crate) fn mentions_contract(&self) -> bool {
        self.contract().is_some() || self.max_corrections != Contract::default().max_corrections
    }

    pub(crate) fn contract(&self) -> Option<Contract> {
        let &Self { require_change, max_corrections, advisory, .. } = self;
        let contract =
            Contract { require_change, verify: self.verify.clone(), max_corrections, advisory, ..Contract::default() };
        (require_change || self.verify.is_some()).then_some(contract)
    }
}

#[derive(Subcommand)]
pub(crate) enum BridgeCommand {
    /// Add Sprag to OpenCode, as the model sprag/default
    Install {
        /// The model that Sprag asks; the settings' by default
        #[arg(short, long, value_name = "PROVIDER/MODEL")]
        model: Option<ModelId>,
        /// For every project, not only this one
        #[arg(long)]
        global: bool,
    },
    /// Take it out again
    Uninstall {
        #[arg(long)]
        global: bool,
    },
}

#[derive(clap::Args, Clone, Copy, Default)]
pub(crate) struct Follow {
    /// Approve whatever would be asked, except what a deny rule might cover
    #[arg(long)]
    pub(crate) auto: bool,
    /// `json` prints one line for each event, and a last line of type `result`
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,
}

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// Any address but loopback needs a password or tokens
    #[arg(long, default_value = "127.0.0.1")]
    pub(crate) hostname: String,
    /// 0 takes any free port
    #[arg(long, default_value_t = 4096)]
    pub(crate) port: u16,
    /// Let the web pages of these origins call the server, such as http://localhost:5173
    #[arg(long, value_name = "ORIGIN", num_args = 1..)]
    pub(crate) cors: Vec<sprag_engine::Origin>,
    /// For programs that start OpenCode: Sprag never runs its plugins
    #[arg(long)]
    pure: bool,
    /// For programs that start OpenCode: Sprag only warns that it does not announce itself
    #[arg(long)]
    pub(crate) mdns: bool,
    /// For programs that start OpenCode, like --mdns
    #[arg(long, value_name = "NAME")]
    pub(crate) mdns_domain: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum SessionCommand {
    /// List this folder's sessions, the latest first
    List {
        /// List every folder's
        #[arg(short, long)]
        all: bool,
        /// The most sessions to list
        #[arg(short = 'n', long, default_value_t = 50)]
        limit: usize,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Print a session's messages and calls, and what it waits for
    Show {
        #[command(flatten)]
        target: SessionArg,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Print all that a session has changed, as a patch
    Diff(SessionArg),
    /// Print all of a session and its subagents, with secrets masked
    Export {
        #[command(flatten)]
        target: SessionArg,
        #[arg(long, value_enum, default_value_t)]
        format: crate::transfer::ExportFormat,
    },
    /// Add a session from `sprag session export` or `opencode export`, and print its id
    #[command(
        after_help = "Examples:\n  sprag session import session.json\n  opencode export ID | sprag session import -"
    )]
    Import {
        /// The export, or - for stdin
        file: PathBuf,
        /// The folder that the session will work in
        #[arg(long, value_name = "FOLDER", default_value = ".")]
        dir: PathBuf,
    },
    /// Take back the latest turn, and keep your own changes
    Undo {
        #[command(flatten)]
        target: SessionArg,
        /// Also take back files that changed while a command ran, where it is not known who changed them
        #[arg(long)]
        unattributed: bool,
    },
    /// Take back the latest undo
    Redo(SessionArg),
    /// Continue a turn that was cut off, or whose provider failed
    Resume {
        #[command(flatten)]
        target: SessionArg,
        #[command(flatten)]
        follow: Follow,
    },
    /// Replace the history, for the model, by a summary
    Compact(SessionArg),
    /// End a session's turns and commands, in whichever process they run
    Cancel(SessionArg),
    /// Remove a session's history. Its folder is left as it is
    Delete { id: SessionId },
}

#[derive(clap::Args)]
pub(crate) struct SessionArg {
    /// This folder's latest session by default
    pub(crate) id: Option<SessionId>,
}

impl SessionCommand {
    /// The session that it names.
    pub(crate) fn id(&self) -> Option<&SessionId> {
        match self {
            Self::Show { target, .. }
            | Self::Diff(target)
            | Self::Export { target, .. }
            | Self::Undo { target, .. }
            | Self::Redo(target)
            | Self::Resume { target, .. }
            | Self::Compact(target)
            | Self::Cancel(target) => target.id.as_ref(),
            Self::Delete { id } => Some(id),
            Self::List { .. } | Self::Import { .. } => None,
        }
    }
}
