//! The servers in `.mcp.json`, and the lists in Claude Code's settings that keep some of them from starting.

use std::time::Duration;

use serde_json::Value;

use crate::field::Field;
use crate::keys::mcp_oauth::OAuthBuilder;
use crate::{ConfigError, McpServer, McpTransport, Secret};

/// `None` if Sprag does not speak its transport.
pub(crate) fn server(entry: &Field) -> Result<Option<McpServer>, ConfigError> {
    let pairs = |key| -> Result<_, ConfigError> {
        let Some(object) = entry.get(key) else { return Ok(Default::default()) };
        let text = |value: &Field| match value.as_written() {
            plain @ (Value::Number(_) | Value::Bool(_)) => Ok(plain.to_string()),
            _ => value.strict_text(),
        };
        object.properties()?.map(|(name, value)| Ok((name.to_owned(), Secret::new(text(&value)?)))).collect()
    };
    let text = |key| entry.get(key).map(|field| field.strict_text()).transpose();
    let transport = match (text("type")?.as_deref(), text("command")?, text("url")?) {
        (None | Some("stdio"), Some(program), _) => {
            let arguments = entry.get("args").map(|list| list.list(Field::strict_text)).transpose()?;
            let command = [program].into_iter().chain(arguments.unwrap_or_default()).collect();
            McpTransport::Local { command, cwd: text("cwd")?, environment: pairs("env")? }
        }
        (None | Some("http" | "streamable-http" | "sse"), _, Some(url)) => {
            McpTransport::Remote { url, headers: pairs("headers")? }
        }
        (Some("ws"), ..) => return Ok(None),
        _ => return Err(entry.mistake(r#"write "command", or "type": "http" and "url""#)),
    };
    let millis = entry.get("timeout").map(|field| field.whole_number("a number of milliseconds")).transpose()?;
    let timeout = millis.filter(|millis| *millis >= 1000).map(Duration::from_millis);
    let mut oauth = OAuthBuilder::default();
    entry.get("oauth").map_or(Ok(()), |field| oauth.merge(&field))?;
    Ok(Some(McpServer { timeout, oauth: oauth.finish_for_claude_code(), ..transport.into() }))
}

#[derive(Default)]
pub(crate) struct ServerLists {
    pub denied: Vec<String>,
    /// These hold only for a project's servers, so that the user can have one of the same name.
    pub declined: Vec<String>,
    /// A server must be in each of these.
    allowed: Vec<Vec<String>>,
}

impl ServerLists {
    /// Sprag matches servers by name alone. So an entry with a command or an address denies all, and allows none.
    pub(crate) fn add(&mut self, root: &Field) {
        let names = |key| {
            let list = root.get(key)?.as_written();
            let name = |entry: &Value| entry.as_str().or(entry["serverName"].as_str()).map(String::from);
            Some(list.as_array().map_or_else(|| vec![name(&list)], |entries| entries.iter().map(name).collect()))
        };
        for (key, list) in [("disabledMcpjsonServers", &mut self.declined), ("deniedMcpServers", &mut self.denied)] {
            for name in names(key).unwrap_or_default() {
                match name {
                    Some(name) => list.push(name),
                    None => self.allowed.push(Vec::new()),
                }
            }
        }
        self.allowed.extend(names("allowedMcpServers").map(|names| names.into_iter().flatten().collect()));
    }

    pub(crate) fn allow(&self, name: &str, is_projects: bool) -> bool {
        let has = |names: &Vec<String>| names.iter().any(|it| it == name);
        let is_off = has(&self.denied) || is_projects && has(&self.declined);
        !is_off && self.allowed.iter().all(has)
    }
}
