//! Turns the front matter of Claude Code's agents, commands and skills into Sprag's keys.

use serde_json::Value;

use super::restrictions::{self, normalized};

const COLORS: [(&str, &str); 8] = [
    ("red", "#DC2626"),
    ("blue", "#2563EB"),
    ("green", "#16A34A"),
    ("yellow", "#CA8A04"),
    ("purple", "#9333EA"),
    ("orange", "#EA580C"),
    ("pink", "#DB2777"),
    ("cyan", "#0891B2"),
];

/// What becomes of a key.
pub(super) enum Translation {
    Key(String, Value),
    /// It asks nothing of Sprag.
    Dropped,
    /// With the reason.
    Unused(&'static str),
    /// A hook that can refuse calls. Sprag does not run it, so the definition must not be used without it.
    Guard,
}

const NO_SUCH_KEY: Translation = Translation::Unused("Sprag does not use this key");

pub(super) fn agent_key(key: &str, value: Value) -> Translation {
    match &*normalized(key) {
        "name" | "description" | "maxturns" => Translation::Key(key.into(), value),
        "skills" => Translation::Key("skills".into(), names(&value)),
        "color" => match COLORS.iter().find(|(name, _)| value.as_str().is_some_and(|it| it.eq_ignore_ascii_case(name)))
        {
            Some((_, code)) => Translation::Key(key.into(), (*code).into()),
            None => Translation::Dropped,
        },
        "model" => model(value),
        "hooks" => hooks(&value),
        // A misspelled restriction is passed on too, to be refused.
        plain if restrictions::looks_like_one(plain, &value) => Translation::Key(key.into(), value),
        _ => NO_SUCH_KEY,
    }
}

/// The agent that stands for one of Claude Code's own. Its `Plan`, like `Explore`, only reads.
pub(super) fn built_in_agent(name: &str) -> Option<&'static str> {
    match name {
        "general-purpose" => Some("general"),
        "Explore" | "Plan" => Some("explore"),
        _ => None,
    }
}

pub(super) fn command_key(key: &str, value: Value) -> Translation {
    match &*normalized(key) {
        "description" | "disallowedtools" | "permission" | "permissions" => Translation::Key(key.into(), value),
        "arguments" => Translation::Key("arguments".into(), names(&value)),
        "context" if value == "fork" => Translation::Key("subtask".into(), true.into()),
        "agent" => Translation::Key(key.into(), value.as_str().and_then(built_in_agent).map_or(value, Value::from)),
        "model" => model(value),
        "hooks" => hooks(&value),
        // The model calls no command in Sprag.
        "name" | "argumenthint" | "disablemodelinvocation" => Translation::Dropped,
        "allowedtools" => Translation::Unused("it grants nothing in Sprag; your rules decide"),
        _ => NO_SUCH_KEY,
    }
}

pub(super) fn skill_key(key: &str, value: Value) -> Translation {
    match &*normalized(key) {
        "name" => Translation::Key(key.into(), value),
        "whentouse" => Translation::Key("when_to_use".into(), value),
        "disablemodelinvocation" => Translation::Key("disable-model-invocation".into(), switch(value)),
        "userinvocable" => Translation::Key("user-invocable".into(), switch(value)),
        "license" | "metadata" | "version" | "compatibility" => Translation::Dropped,
        // Some authors list what a skill needs under these, and Claude Code ignores them.
        "permission" | "permissions" => NO_SUCH_KEY,
        _ => command_key(key, value),
    }
}

/// What Claude Code shows for a command or a skill that has no description.
pub(super) fn first_line(body: &str) -> String {
    format!("{:.200}", body.lines().next().unwrap_or_default().trim_start_matches('#').trim())
}

/// An alias such as `sonnet` must not send the code to a provider that the user did not choose.
fn model(value: Value) -> Translation {
    match value.as_str() {
        Some("inherit") => Translation::Dropped,
        _ => Translation::Unused("the session's model is used; to choose another, set \"model\" for it in sprag.json"),
    }
}

/// A hook that runs in the background refuses nothing.
fn hooks(value: &Value) -> Translation {
    let in_background =
        |group: &Value| group["hooks"].as_array().is_some_and(|all| all.iter().all(|it| it["async"] == true));
    let cannot_refuse = value["PreToolUse"].as_array().is_some_and(|groups| groups.iter().all(in_background));
    if value.to_string().contains("PreToolUse") && !cannot_refuse { Translation::Guard } else { NO_SUCH_KEY }
}

/// From a list, or from a text with commas or spaces.
fn names(value: &Value) -> Value {
    let texts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str);
    texts.flat_map(|text| text.split([',', ' '])).filter(|name| !name.is_empty()).collect()
}

fn switch(value: Value) -> Value {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_lowercase);
    (!matches!(&*text, "false" | "no" | "off" | "0")).into()
}
