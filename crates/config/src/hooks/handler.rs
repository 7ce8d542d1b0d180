//! Reads one entry of a matcher's `hooks` list.

use std::path::PathBuf;
use std::time::Duration;

use sprag_core::{ContentId, HookEvent};

use super::{Handler, Hook, Matcher};
use crate::field::{Field, nearest};
use crate::trust::parts::Parts;
use crate::{ConfigError, claude};

const MAX_NAME_CHARS: usize = 80;
const MAX_TIMEOUT: Duration = Duration::from_hours(24);

pub(super) fn read(
    field: &Field,
    event: HookEvent,
    matcher: &Matcher,
    project_dir: Option<&PathBuf>,
    parts: &Parts,
) -> Result<Hook, ConfigError> {
    let keys: Vec<_> = field.properties()?.filter(|(_, value)| !value.is_null()).collect();
    let get = |key: &str| keys.iter().rfind(|(name, _)| *name == key).map(|(_, value)| value);
    let need = |key: &str| get(key).ok_or_else(|| field.mistake(format!("this hook lacks its \"{key}\"")));
    let is_on = |key: &str| get(key).map_or(Ok(false), Field::boolean);
    let is_typo = |name: &str| name != "onFailure" && nearest(name, ["onFailure"].into_iter()).is_some();
    if let Some((_, value)) = keys.iter().find(|(name, _)| is_typo(name)) {
        return Err(value.mistake("Sprag does not know this key; did you mean \"onFailure\"?"));
    }

    let is_about_answer = matches!(event, HookEvent::Stop | HookEvent::SubagentStop);
    let (handler, name) = match &*get("type").map_or(Ok("command".into()), Field::text)? {
        "command" if get("shell").is_some_and(|shell| shell.as_written() != "bash") => {
            return Err(field.mistake("Sprag runs hooks only with bash"));
        }
        "command" => command(need("command")?, get("args"))?,
        "http" => http(need("url")?, get("headers"), get("allowedEnvVars"))?,
        "prompt" | "agent" if !event.is_guard() && !event.is_about_tool() && !is_about_answer => {
            return Err(field.mistake("a model can judge only a message, a call or an answer"));
        }
        kind @ ("prompt" | "agent") => {
            let (text, is_agent) = (text_of(need("prompt")?)?, kind == "agent");
            let (name, ends_turn) = (shortened(&text), !is_agent && !is_on("continueOnBlock")?);
            (Handler::Prompt { text, is_agent, ends_turn }, name)
        }
        other => {
            return Err(
                field.mistake(format!("Sprag runs hooks of type command, http, prompt or agent, not {other:.40}"))
            );
        }
    };
    let condition = match get("if").filter(|rule| rule.as_written() != "") {
        Some(rule) if !event.is_about_tool() => return Err(rule.mistake("only a hook for tools can have this")),
        rule => rule.map(|rule| claude::condition(rule, parts)).transpose()?,
    };
    let on_failure = |text: &str| ["continue", "block"].contains(&text).then_some(text == "block");
    let blocks_on_failure =
        get("onFailure").map_or(Ok(false), |it| it.parse(r#""block" or "continue""#, on_failure))?;
    let is_prompt = matches!(handler, Handler::Prompt { .. });
    let wakes = is_on("asyncRewake")? && !is_prompt;
    let is_async = wakes || (is_on("async")? && !is_prompt);

    let written =
        ["command", "args", "url", "headers", "prompt", "continueOnBlock"].map(|key| get(key).map(Field::raw_json));
    // In two folders, the same line may run two scripts.
    let identity = format!("{written:?} {project_dir:?} {blocks_on_failure} {is_async} {wakes}");
    Ok(Hook {
        event,
        matcher: matcher.clone(),
        condition,
        timeout: timeout(get("timeout"), event, &handler)?,
        handler,
        blocks_on_failure,
        is_async,
        wakes,
        project_dir: project_dir.cloned(),
        location: field.location(),
        name,
        files: None,
        fingerprint: format!("{:.16}", ContentId::of(identity.as_bytes()).0),
    })
}

fn timeout(field: Option<&Field>, event: HookEvent, handler: &Handler) -> Result<Duration, ConfigError> {
    let (usual, longest) = match (event, handler) {
        (_, Handler::Prompt { is_agent: true, .. }) => (60.0, MAX_TIMEOUT),
        (HookEvent::UserPromptSubmit, _) | (_, Handler::Prompt { .. }) => (30.0, MAX_TIMEOUT),
        // The process waits for these before it exits.
        (HookEvent::SessionEnd, _) => (5.0, Duration::from_secs(60)),
        _ => (600.0, MAX_TIMEOUT),
    };
    let seconds = field.map(|it| it.number("a number of seconds")).transpose()?.filter(|seconds| *seconds > 0.0);
    Ok(Duration::from_secs_f64(seconds.unwrap_or(usual).min(longest.as_secs_f64())))
}

/// Nothing is substituted, since `${file:-x}` is the shell's to read.
fn text_of(field: &Field) -> Result<String, ConfigError> {
    field.as_written().as_str().map(String::from).ok_or_else(|| field.expected("text in double quotes"))
}

fn command(command: &Field, args: Option<&Field>) -> Result<(Handler, String), ConfigError> {
    let mut words = vec![text_of(command)?];
    if words[0].trim().is_empty() {
        return Err(command.mistake("this is empty"));
    }
    words.extend(args.map(|args| args.list(text_of)).transpose()?.unwrap_or_default());
    let quoted = |word: &String| {
        format!("'{}'", word.replace('\'', r"'\''").replace("${CLAUDE_PROJECT_DIR}", r#"'"$CLAUDE_PROJECT_DIR"'"#))
    };
    let line = if args.is_some() { words.iter().map(quoted).collect::<Vec<_>>().join(" ") } else { words[0].clone() };
    Ok((Handler::Command(line), shortened(&words.join(" "))))
}

/// It is cut between words, so that no secret is cut in two before it is masked.
fn shortened(text: &str) -> String {
    let mut name = String::new();
    for word in text.split_whitespace() {
        if !name.is_empty() && name.len() + word.len() > MAX_NAME_CHARS {
            name += " …";
            break;
        }
        name += if name.is_empty() { "" } else { " " };
        name += word;
    }
    name
}

fn http(url: &Field, headers: Option<&Field>, variables: Option<&Field>) -> Result<(Handler, String), ConfigError> {
    let parse = |text: &str| url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.parse("a URL, with https:// or http://", parse)?;
    let headers = headers.map(Field::entries).transpose()?.unwrap_or_default().into_iter();
    let headers = headers.map(|(name, value)| Ok((name, value.text()?))).collect::<Result<_, ConfigError>>()?;
    let variables = variables.map(|names| names.list(Field::text)).transpose()?.unwrap_or_default();
    let name = url.origin().ascii_serialization();
    Ok((Handler::Http { url, headers, variables }, name))
}
