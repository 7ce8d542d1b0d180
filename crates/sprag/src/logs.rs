//! The process's own log: on stderr, one line for each entry, without secrets.

use std::io;
use std::sync::LazyLock;

use sprag_engine::Environment;
use sprag_transfer::Redactor;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::exit::UsageError;

use crate::terminal::{self, PLAIN};

/// Made for the first entry, which most processes never write.
static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| {
    let here = std::env::current_dir().unwrap_or_default();
    Redactor::new(&sprag_engine::secrets_in(&here, &Environment::from_process()).mask(&here))
});

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub(crate) struct Logs {
    /// Log turns, calls and requests to stderr
    #[arg(long, global = true)]
    print_logs: bool,
    /// off, error, warn, info or debug; SPRAG_LOG by default
    #[arg(long, global = true, value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
}

impl Logs {
    /// `default` is the level when none is asked for.
    pub(crate) fn start(&self, env: &Environment, default: LevelFilter) -> Result<(), UsageError> {
        let level = match (self.log_level, env.get("SPRAG_LOG")) {
            (Some(level), _) => level,
            _ if self.print_logs => LevelFilter::INFO,
            (_, Some(name)) => {
                name.parse().map_err(|_| UsageError("set SPRAG_LOG to off, error, warn, info or debug".into()))?
            }
            _ => default,
        };
        if level != LevelFilter::OFF {
            // Below warnings, libraries log whole messages and headers.
            let targets = Targets::new().with_target("sprag", level).with_default(level.min(LevelFilter::WARN));
            // A failed MCP server is reported once, in our words.
            let targets = targets.with_target("rmcp", LevelFilter::OFF);
            let lines =
                tracing_subscriber::fmt::layer().with_target(false).with_ansi(false).with_writer(|| MaskingWriter);
            tracing_subscriber::registry().with(targets).with(lines).init();
        }
        Ok(())
    }
}

/// Relies on being given each entry in one write, so that no secret is split.
struct MaskingWriter;

impl io::Write for MaskingWriter {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        terminal::note(PLAIN, &REDACTOR.hide(String::from_utf8_lossy(entry).trim_end()).replace('\n', "\\n"));
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
