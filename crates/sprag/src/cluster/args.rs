//! The arguments of `sprag cluster` and `sprag worker`.

#![cfg_attr(not(feature = "cluster"), allow(dead_code, reason = "only the manual uses them in such a build"))]

use std::net::SocketAddr;

use sprag_core::SessionId;

use crate::format::Format;

#[derive(clap::Subcommand)]
pub(crate) enum ClusterCommand {
    /// Make or migrate the cluster's tables and its schedule; it can be repeated
    Init {
        /// Remove ended tasks after this many days, or `forever`, as at first
        #[arg(long, value_name = "DAYS", value_parser = KeepDays::parse)]
        keep_days: Option<KeepDays>,
    },
    /// Show the servers, the workers and the queues, and what is wrong with them
    Status {
        /// How to print it
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// The process of one task on a worker
    #[command(hide = true)]
    Work { session: SessionId, drain_seconds: u64 },
    /// The process that lands this clone's tasks
    #[command(hide = true)]
    Land,
}

/// `None` is for ever.
#[derive(Clone, Copy)]
pub(crate) struct KeepDays(pub(crate) Option<f64>);

impl KeepDays {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.parse::<f64>() {
            _ if text == "forever" => Ok(Self(None)),
            Ok(days) if days > 0.0 && days <= 36_500.0 => Ok(Self(Some(days))),
            _ => Err("give a number of days above zero, such as 30, or `forever`"),
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Worker {
    /// How many tasks to run at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub(crate) slots: u16,
    /// Also take the tasks that ask for this label
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = sprag_tasks::parse_label)]
    pub(crate) label: Vec<String>,
    /// Serve only the origins that match, such as 'github.com/acme/*'. By default, all that are not folders
    #[arg(long, value_name = "PATTERN")]
    pub(crate) repository: Vec<String>,
    /// After SIGTERM, let running commands go on for this long before their tasks are handed on
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    pub(crate) drain_seconds: u32,
    /// Serve Prometheus metrics at /metrics on this address, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) metrics: Option<SocketAddr>,
}
