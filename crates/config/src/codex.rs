//! Codex's `config.toml`, of which the MCP servers and the skills that are switched off count.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use sprag_core::{Action, Rule};
use toml::de::{DeTable, DeValue};

use crate::field::Field;
use crate::keys::mcp_oauth;
use crate::keys::tool_names::permission_for_alias;
use crate::{ConfigError, McpOAuth, McpServer, McpTransport, Secret, ToolFilter, file};

/// The file as JSON. Keys stay on their lines where the order of the tables allows it, so that messages point to them.
pub(crate) fn to_json(name: &str, toml: &str) -> Result<String, ConfigError> {
    let table = DeTable::parse(toml).map_err(|error| ConfigError::Mistake {
        location: format!("{name}:{}", file::line_at(toml.as_bytes(), error.span().map_or(0, |span| span.start))),
        problem: "this is not valid TOML; correct it".into(),
    })?;
    let mut writer = JsonWriter { toml, offset: 0, json: String::new() };
    writer.value(&DeValue::Table(table.into_inner()));
    Ok(writer.json)
}

struct JsonWriter<'a> {
    toml: &'a str,
    /// How far the lines of `toml` have been counted.
    offset: usize,
    json: String,
}

impl JsonWriter<'_> {
    fn value(&mut self, value: &DeValue) {
        let plain: Value = match value {
            DeValue::Table(table) => return self.table(table),
            DeValue::Array(items) => {
                self.json.push('[');
                for item in items.iter() {
                    self.value(item.get_ref());
                    self.json.push(',');
                }
                return self.json.push(']');
            }
            DeValue::String(text) => (**text).into(),
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix()).ok().into(),
            DeValue::Float(number) => number.as_str().parse::<f64>().ok().into(),
            DeValue::Boolean(is_true) => (*is_true).into(),
            DeValue::Datetime(time) => time.to_string().into(),
        };
        self.json += &plain.to_string();
    }

    fn table(&mut self, table: &DeTable) {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        self.json.push('{');
        for (key, value) in entries {
            if let Some(passed) = self.toml.get(self.offset..key.span().start) {
                self.json.extend(passed.matches('\n'));
                self.offset = key.span().start;
            }
            self.json += &format!("{}:", Value::from(&**key.get_ref()));
            self.value(value.get_ref());
            self.json.push(',');
        }
        self.json.push('}');
    }
}

pub(crate) fn server(entry: &Field) -> Result<McpServer, ConfigError> {
    let text = |key| entry.get(key).map(|field| field.strict_text()).transpose();
    let list = |key| entry.get(key).map(|field| field.list(Field::strict_text)).transpose();
    let pairs = |key| -> Result<BTreeMap<_, _>, ConfigError> {
        let Some(table) = entry.get(key) else { return Ok(BTreeMap::new()) };
        table.properties()?.map(|(name, value)| Ok((name.to_owned(), Secret::new(value.strict_text()?)))).collect()
    };
    let variable = |name: &str| entry.env.get(name).map(Secret::new);
    let transport = match (text("command")?, text("url")?) {
        (Some(program), None) => {
            // A server gets the user's variables anyway, but for Sprag's own keys.
            let passed = entry.get("env_vars").and_then(|names| names.list(Field::text).ok()).unwrap_or_default();
            let passed = passed.into_iter().filter_map(|name| variable(&name).map(|value| (name, value)));
            McpTransport::Local {
                command: [program].into_iter().chain(list("args")?.unwrap_or_default()).collect(),
                cwd: text("cwd")?.map(|folder| entry.env.expand_home(&folder)),
                environment: passed.chain(pairs("env")?).collect(),
            }
        }
        (None, Some(url)) => {
            let mut headers = pairs("http_headers")?;
            let filled = pairs("env_http_headers")?.into_iter();
            headers.extend(filled.filter_map(|(header, name)| Some((header, variable(name.expose())?))));
            if let Some(name) = text("bearer_token_env_var")? {
                let unset = || entry.mistake(format!("the variable {name:?} is not set; set it"));
                let token = entry.env.get(&name).ok_or_else(unset)?;
                headers.insert("Authorization".into(), Secret::new(format!("Bearer {token}")));
            }
            McpTransport::Remote { url, headers }
        }
        _ => return Err(entry.mistake("write either \"command\" or \"url\"")),
    };
    let tools = ToolFilter { only: list("enabled_tools")?, except: list("disabled_tools")?.unwrap_or_default() };
    Ok(McpServer { timeout: timeout(entry)?, tools, oauth: Some(oauth(entry)?), ..transport.into() })
}

fn oauth(entry: &Field) -> Result<McpOAuth, ConfigError> {
    let table = entry.get("oauth");
    let text = |key| table.as_ref().and_then(|table| table.get(key)).map(|field| field.strict_text()).transpose();
    let mut oauth = McpOAuth {
        client_id: text("client_id")?,
        client_secret: text("client_secret")?.map(Secret::new),
        scopes: entry.get("scopes").map(|field| mcp_oauth::scopes(&field)).transpose()?.unwrap_or_default(),
        ..McpOAuth::default()
    };
    if let Some(mut url) = text("callback_url")?.and_then(|url| url::Url::parse(&url).ok()) {
        // Codex takes any free port for a loopback address that names none.
        if url.port().is_none() && crate::is_loopback(&url) {
            let _ = url.set_port(Some(0));
        }
        oauth.redirect_uri = url.into();
    }
    Ok(oauth)
}

/// Sprag has one timeout for starting and for calls, so it takes the longer, counting Codex's default for calls.
fn timeout(entry: &Field) -> Result<Option<Duration>, ConfigError> {
    const DEFAULT_CALL_SECONDS: f64 = 60.0;
    let seconds = |key| entry.get(key).map(|field| field.number("a number of seconds")).transpose();
    let longer = match (seconds("startup_timeout_sec")?, seconds("tool_timeout_sec")?) {
        (None, None) => return Ok(None),
        (start, call) => start.unwrap_or_default().max(call.unwrap_or(DEFAULT_CALL_SECONDS)),
    };
    Ok(Duration::try_from_secs_f64(longer).ok().filter(|timeout| !timeout.is_zero()))
}

/// The tools that Codex would ask about. They are restrictions, so an allow only makes an exception within the list.
pub(crate) fn approval_rules(name: &str, entry: &Field) -> Vec<Rule> {
    let rule = |tool: &str, mode: &Value| {
        let action = if matches!(mode.as_str()?, "auto" | "approve") { Action::Allow } else { Action::Ask };
        Some(Rule::new("mcp", permission_for_alias(&format!("mcp__{name}__{tool}")), action))
    };
    let written = entry.as_written();
    let of_tools = written["tools"].as_object().into_iter().flatten();
    let of_tools = of_tools.filter_map(|(tool, keys)| rule(tool, &keys["approval_mode"]));
    rule("*", &written["default_tools_approval_mode"]).into_iter().chain(of_tools).collect()
}

/// Each is a skill's folder, or its `SKILL.md`.
pub(crate) fn disabled_skills(root: &Field) -> Vec<PathBuf> {
    let skills = root.get("skills").map_or(Value::Null, |skills| skills.as_written());
    let off = skills["config"].as_array().into_iter().flatten().filter(|skill| skill["enabled"] == false);
    off.filter_map(|skill| Some(root.source.folder.join(root.env.expand_home(skill["path"].as_str()?)))).collect()
}
