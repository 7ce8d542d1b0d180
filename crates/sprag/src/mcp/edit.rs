//! `sprag mcp add` and `sprag mcp remove`

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use sprag_config::{ConfigError, Environment, McpServer, McpTransport, Secret, Settings, SettingsFile};

use super::{forget_login, is_url, url_of};
use crate::exit::UsageError;
use crate::terminal::{self, PLAIN};

const MAX_NAME_BYTES: usize = 64;
/// The words that stand before a token in a header.
const SCHEMES: [&str; 4] = ["bearer", "basic", "token", "apikey"];

type Pair = (String, String);

#[derive(clap::Args)]
pub(crate) struct Add {
    /// A name for it, which the names of its tools begin with
    #[arg(value_parser = name)]
    name: String,
    /// Its URL, or after `--` its program and arguments
    #[arg(required = true, value_name = "URL|COMMAND")]
    target: Vec<String>,
    /// A variable for a local server. {env:NAME} in a value is read when the server starts
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for a remote server
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The OAuth client that you have registered, for a server that registers none itself
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// That client's secret
    #[arg(long, value_name = "SECRET", requires = "client_id")]
    client_secret: Option<String>,
    /// Write to the project's sprag.json instead of your own
    #[arg(long)]
    project: bool,
}

#[derive(clap::Args)]
pub(crate) struct Remove {
    /// The server's name in the settings
    name: String,
    /// Take it out of the project's sprag.json instead of your own
    #[arg(long)]
    project: bool,
}

fn name(text: &str) -> Result<String, String> {
    let is_word = text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if !is_word || !(1..=MAX_NAME_BYTES).contains(&text.len()) {
        return Err(format!("give the name first, as at most {MAX_NAME_BYTES} letters, digits, `_`, `-` and `.`"));
    }
    if text == "servers" {
        return Err("OpenCode 2 keeps its list of servers under that name; choose another".into());
    }
    Ok(text.into())
}

fn usage(why: &str) -> anyhow::Error {
    UsageError(why.into()).into()
}

/// The error repeats nothing, since the text may be a secret.
fn pairs(texts: &[String], separator: char, how: &str) -> anyhow::Result<Vec<Pair>> {
    let pair = |text: &String| {
        let (name, value) = text.split_once(separator)?;
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        is_name.then(|| (name.into(), if separator == ':' { value.trim() } else { value }.into()))
    };
    texts.iter().map(|text| pair(text).ok_or_else(|| usage(how))).collect()
}

fn secrets(pairs: &[Pair]) -> BTreeMap<String, Secret> {
    pairs.iter().map(|(name, value)| (name.clone(), Secret::new(value))).collect()
}

fn object(pairs: Vec<Pair>) -> Value {
    pairs.into_iter().collect()
}

impl Add {
    /// The entry for the settings, and whether it spells out a secret.
    fn entry(&self) -> anyhow::Result<(Map<String, Value>, bool)> {
        let environment = pairs(&self.env, '=', "write a variable as --env NAME=VALUE")?;
        let headers = pairs(&self.header, ':', "write a header as --header 'NAME: VALUE'")?;
        let (transport, fields) = match &self.target[..] {
            [url] if is_url(url) && environment.is_empty() => {
                if reqwest::Url::parse(url).is_err() && !has_substitution(url) {
                    return Err(usage("the URL is not valid; write it like https://example.com/mcp"));
                }
                let client = [("clientId", &self.client_id), ("clientSecret", &self.client_secret)];
                let client = client.into_iter().filter_map(|(key, value)| Some((key.into(), value.clone()?)));
                let transport = McpTransport::Remote { url: url.clone(), headers: secrets(&headers) };
                let more = [("headers", object(headers)), ("oauth", object(client.collect()))];
                (transport, [&[("type", json!("remote")), ("url", json!(url))][..], &more].concat())
            }
            [url, ..] if is_url(url) => return Err(usage("a remote server takes neither arguments nor --env")),
            _ if !headers.is_empty() || self.client_id.is_some() => {
                return Err(usage("--header and --client-id are for a remote server, whose URL begins with https://"));
            }
            [line] if line.contains(' ') && !std::path::Path::new(line).exists() => {
                return Err(usage(
                    "no shell reads the command, so give its words after `--`, without quotes around them",
                ));
            }
            words => {
                let (command, variables) = (words.to_vec(), secrets(&environment));
                let fields =
                    vec![("type", json!("local")), ("command", json!(command)), ("environment", object(environment))];
                (McpTransport::Local { command, cwd: None, environment: variables }, fields)
            }
        };
        let found = sprag_mcp::secrets_of(&McpServer::from(transport));
        let is_literal = |text: &str| !has_substitution(text) && !SCHEMES.contains(&&*text.to_lowercase());
        let has_secret = found.iter().map(Secret::expose).chain(self.client_secret.as_deref()).any(is_literal);
        let fields = fields.into_iter().filter(|(_, value)| *value != json!({}));
        Ok((fields.map(|(key, value)| (key.into(), value)).collect(), has_secret))
    }
}

fn has_substitution(text: &str) -> bool {
    text.contains("{env:") || text.contains("{file:")
}

fn settings_file(env: &Environment, is_projects: bool) -> anyhow::Result<SettingsFile> {
    if !is_projects {
        return Ok(SettingsFile::of_user(env)?);
    }
    let folder = std::env::current_dir()?;
    Ok(SettingsFile::in_folder(sprag_git::worktree_of(&folder).unwrap_or(&folder)))
}

/// A new entry would inherit the other's folder, variables and switch. A project may repeat a server of the user's, to share it.
fn is_set_up_elsewhere(env: &Environment, Add { name, project, .. }: &Add) -> anyhow::Result<bool> {
    let folder = std::env::current_dir()?;
    let has_it = |settings: Result<Settings, ConfigError>| settings.is_ok_and(|it| it.mcp.contains_key(name));
    let is_users = has_it(Settings::load_users(&folder, env));
    Ok(if *project { !is_users && has_it(Settings::load(&folder, env)) } else { is_users })
}

pub(super) fn add(env: &Environment, args: &Add) -> anyhow::Result<()> {
    let ((entry, has_secret), name) = (args.entry()?, &args.name);
    if has_secret && args.project {
        return Err(usage("this would put a secret into the repository; write '{env:NAME}' in its place"));
    }
    let file = settings_file(env, args.project)?;
    if is_set_up_elsewhere(env, args)? && !file.has_server(name)? {
        return Err(usage(&format!(
            "another settings file has a server {name}, and the two entries would be merged; choose another name, or edit \
             that one"
        )));
    }
    file.add_server(name, &entry.into())?;
    let next = if args.project { "Run `sprag trust`, and then check" } else { "Check" };
    terminal::note(PLAIN, &format!("Added {name} to {}. {next} it with `sprag mcp list`.", file.path().display()));
    Ok(())
}

pub(super) async fn remove(env: &Environment, Remove { name, project }: &Remove) -> anyhow::Result<()> {
    let file = settings_file(env, *project)?;
    if !file.has_server(name)? {
        let advice = match settings_file(env, !project).is_ok_and(|other| other.has_server(name).unwrap_or(false)) {
            true if *project => "your own settings have one, so leave out --project",
            true => "the project has one, so add --project",
            false => "one from another program's file is switched off with \"enabled\": false in sprag.json",
        };
        return Err(usage(&format!("{} has no server {name}; {advice}", file.path().display())));
    }
    let folder = std::env::current_dir()?;
    let servers = || Settings::load_or_users(&folder, env).map(|settings| settings.mcp).unwrap_or_default();
    let url = servers().remove(name).and_then(url_of);
    file.remove_server(name)?;
    terminal::note(PLAIN, &format!("Removed {name} from {}.", file.path().display()));
    let remaining: Vec<_> = servers().into_values().filter_map(url_of).collect();
    if forget_login(env, url.filter(|url| !remaining.contains(url))).await? {
        terminal::note(PLAIN, "Its log-in is forgotten too.");
    }
    Ok(())
}
