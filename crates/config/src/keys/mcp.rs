//! `mcp`: the MCP servers, by name.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::mcp_oauth::{McpOAuth, OAuthBuilder};
use crate::field::{Field, Key};
use crate::{ConfigError, Secret};

/// More are refused.
pub(crate) const MAX_SERVERS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct McpServer {
    pub transport: McpTransport,
    pub enabled: bool,
    /// The longest wait for it to start, and for a call to make progress.
    pub timeout: Option<Duration>,
    pub tools: ToolFilter,
    /// `None` if it is switched off. It matters only for a remote server that asks for a log-in.
    pub oauth: Option<McpOAuth>,
}

/// Which of a server's tools exist for Sprag, by the server's own names for them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolFilter {
    pub only: Option<Vec<String>>,
    pub except: Vec<String>,
}

impl ToolFilter {
    pub fn keeps(&self, tool: &str) -> bool {
        let has = |names: &Vec<String>| names.iter().any(|name| name == tool);
        self.only.as_ref().is_none_or(has) && !has(&self.except)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum McpTransport {
    /// A program that speaks on its stdin and stdout. `cwd` is relative to the workspace.
    Local { command: Vec<String>, cwd: Option<String>, environment: BTreeMap<String, Secret> },
    /// Streamable HTTP, or the older HTTP with SSE. The server's answer tells which.
    Remote { url: String, headers: BTreeMap<String, Secret> },
}

impl From<McpTransport> for McpServer {
    fn from(transport: McpTransport) -> Self {
        Self { transport, enabled: true, timeout: None, tools: ToolFilter::default(), oauth: Some(McpOAuth::default()) }
    }
}

#[derive(Default)]
pub(super) struct Servers(BTreeMap<String, ServerBuilder>);

#[derive(Default)]
struct ServerBuilder {
    location: String,
    is_remote: Option<bool>,
    command: Vec<String>,
    cwd: Option<String>,
    environment: BTreeMap<String, Secret>,
    url: Option<String>,
    headers: BTreeMap<String, Secret>,
    oauth: OAuthBuilder,
    is_disabled: bool,
    timeout: Option<Duration>,
    /// The first mistake. Only this server is left out, and silently if a later source switches it off.
    mistake: Option<ConfigError>,
}

const KEYS: &[Key<ServerBuilder>] = &[
    ("type", |server, field| {
        let is_remote = |text: &str| matches!(text, "local" | "remote").then(|| text == "remote");
        field.parse("\"local\" or \"remote\"", is_remote).map(|it| server.is_remote = Some(it))
    }),
    ("command", |server, field| field.list(Field::text).map(|words| server.command = words)),
    ("cwd", |server, field| field.optional_text().map(|it| server.cwd = it.map(|it| field.env.expand_home(&it)))),
    ("environment", |server, field| {
        for (name, value) in field.entries()? {
            server.environment.insert(name, value.parse("text in double quotes", |text| Some(Secret::new(text)))?);
        }
        Ok(())
    }),
    ("url", |server, field| {
        let url = field.optional_text()?;
        // Credentials were meant for the address that they were written with.
        if server.url.is_some() && server.url != url {
            server.headers.clear();
            server.oauth = OAuthBuilder::default();
        }
        server.url = url;
        Ok(())
    }),
    // These two are read last, in `ServerBuilder::merge`.
    ("headers", |_, _| Ok(())),
    ("oauth", |_, _| Ok(())),
    ("enabled", |server, field| field.boolean().map(|enabled| server.is_disabled = !enabled)),
    // OpenCode 2's spelling.
    ("disabled", |server, field| field.boolean().map(|disabled| server.is_disabled = disabled)),
    ("timeout", |server, field| {
        let millis = field.whole_number("a number of milliseconds")?;
        server.timeout = (millis > 0).then(|| Duration::from_millis(millis));
        Ok(())
    }),
];

/// Each server with its name. OpenCode 2 puts them one level down, under `servers`.
pub(crate) fn entries<'a>(mcp: &Field<'a>) -> Result<Vec<(String, Field<'a>)>, ConfigError> {
    let mut servers = Vec::new();
    for (name, field) in mcp.entries()? {
        if name == "servers" && field.properties_if_object().is_some_and(|mut all| all.all(|(_, it)| it.is_object())) {
            servers.extend(field.entries()?);
        } else {
            servers.push((name, field));
        }
    }
    Ok(servers)
}

impl Servers {
    pub(super) fn merge(&mut self, servers: &Field) -> Result<(), ConfigError> {
        for (name, field) in entries(servers)? {
            let server = self.0.entry(name).or_default();
            server.location = field.location();
            let mistake = server.merge(&field).err();
            server.mistake = server.mistake.take().or(mistake);
            let written = field.as_written();
            server.is_disabled |= written["enabled"] == false || written["disabled"] == true;
            if self.0.len() > MAX_SERVERS {
                return Err(servers.mistake(format!("there are more than {MAX_SERVERS} servers; remove some")));
            }
        }
        Ok(())
    }

    pub(super) fn names(&self) -> BTreeSet<String> {
        self.0.keys().cloned().collect()
    }

    /// A server that cannot be used is left out, with a warning.
    pub(super) fn finish(self, warnings: &mut Vec<String>) -> BTreeMap<String, McpServer> {
        let mut servers = BTreeMap::new();
        for (name, builder) in self.0 {
            let is_wanted = !builder.is_disabled;
            match builder.finish() {
                Ok(server) => drop(servers.insert(name, server)),
                Err(mistake) if is_wanted => warnings.push(format!("{mistake}. Until then this server is left out")),
                Err(_) => {}
            }
        }
        servers
    }
}

impl ServerBuilder {
    fn merge(&mut self, server: &Field) -> Result<(), ConfigError> {
        server.merge_keys(self, KEYS)?;
        for (_, headers) in server.properties()?.filter(|(key, _)| *key == "headers") {
            for (name, value) in headers.entries()? {
                match value.secret()? {
                    Some(value) => self.headers.insert(name, value),
                    None => self.headers.remove(&name),
                };
            }
        }
        server.get("oauth").map_or(Ok(()), |oauth| self.oauth.merge(&oauth))
    }

    fn finish(self) -> Result<McpServer, ConfigError> {
        let Self { location, command, cwd, environment, headers, .. } = self;
        let lacks = |problem: &str| ConfigError::Mistake { location, problem: problem.into() };
        let transport = match (self.mistake, self.is_remote.unwrap_or(self.url.is_some()), self.url) {
            (Some(mistake), ..) => return Err(mistake),
            (_, true, Some(url)) => McpTransport::Remote { url, headers },
            (_, true, None) => return Err(lacks("has no address; add \"url\": \"https://…\"")),
            _ if command.is_empty() => return Err(lacks("has no command; add \"command\": [\"program\", …]")),
            _ => McpTransport::Local { command, cwd, environment },
        };
        Ok(McpServer {
            enabled: !self.is_disabled,
            timeout: self.timeout,
            oauth: self.oauth.finish(),
            ..transport.into()
        })
    }
}
