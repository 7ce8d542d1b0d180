//! The agents that a task can be given to, and their names.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use url::Url;

use crate::{AcpAgent, CliAgent};

#[derive(Clone, Debug)]
pub enum Agent {
    /// Sprag's engine, in this process.
    BuiltIn,
    /// A running server with OpenCode's routes.
    Attached(Url),
    /// A program whose `serve` command is such a server. It is started on first use.
    Managed(PathBuf),
    /// A command-line agent.
    Cli(CliAgent),
    /// A command that speaks the Agent Client Protocol.
    Acp(AcpAgent),
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidAgent {
    #[error(
        "there is no agent {0:?}; use sprag, opencode, claude, codex, pi, copilot, grok, acp:COMMAND, server:PROGRAM, or a server's http(s) URL"
    )]
    Unknown(String),
    #[error("the server's URL cannot be read: {0}; write it like http://127.0.0.1:4096")]
    Url(#[from] url::ParseError),
    #[error("a server's URL takes no password or query; set SPRAG_SERVER_PASSWORD instead")]
    Credentials,
    #[error("the command after acp: is empty or has an open quote; write it like 'acp:opencode acp'")]
    Command,
}

impl FromStr for Agent {
    type Err = InvalidAgent;

    fn from_str(name: &str) -> Result<Self, InvalidAgent> {
        match (name, name.split_once(':')) {
            ("sprag", _) => Ok(Self::BuiltIn),
            ("opencode", _) => Ok(Self::Managed(name.into())),
            (_, Some(("server", program))) if !program.is_empty() => Ok(Self::Managed(program.into())),
            (_, Some(("acp", line))) => AcpAgent::parse(line).map(Self::Acp).ok_or(InvalidAgent::Command),
            (_, Some(("http" | "https", _))) => {
                // The URL is shown in messages and logs.
                let url = Url::parse(name)?;
                let is_plain = url.username().is_empty() && url.password().is_none() && url.query().is_none();
                if is_plain { Ok(Self::Attached(url)) } else { Err(InvalidAgent::Credentials) }
            }
            _ => CliAgent::named(name).map(Self::Cli).ok_or_else(|| InvalidAgent::Unknown(name.into())),
        }
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("sprag"),
            Self::Attached(url) => f.write_str(url.as_str().trim_end_matches('/')),
            Self::Managed(program) if program.as_os_str() == "opencode" => f.write_str("opencode"),
            Self::Managed(program) => write!(f, "server:{}", program.display()),
            Self::Cli(program) => f.write_str(program.name()),
            Self::Acp(agent) => write!(f, "{agent}"),
        }
    }
}
