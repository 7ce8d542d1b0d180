//! The keys that make permission rules: OpenCode's `permission` and `tools`, and Sprag's `rules`.

use sprag_core::{Action, NativeRule, Rule, Scope};

use crate::ConfigError;
use crate::field::{Field, nearest, unknown_key};
use crate::sources::Format;

/// Only for catching slips: any name is accepted, since tools can be added.
const USUAL_NAMES: [&str; 10] =
    ["read", "edit", "glob", "grep", "bash", "write", "apply_patch", "execute", "external_directory", "doom_loop"];
/// Tools that come under the permission `edit`.
pub(crate) const EDITING_TOOLS: [&str; 4] = ["write", "patch", "apply_patch", "multiedit"];
const RULE_KEYS: [&str; 4] = ["tool", "pattern", "action", "scope"];

/// An action for everything, or for each permission an action or an object of patterns and actions.
pub(crate) fn ordered(rules: &mut Vec<Rule>, field: &Field) -> Result<(), ConfigError> {
    if !field.is_object() {
        rules.push(Rule::new("*", "*", action(field)?));
        return Ok(());
    }
    for (permission, field) in field.entries()? {
        warn_of_slip(&permission, &field);
        if matches!(&*permission, "write" | "apply_patch") {
            field.warn("is not a permission; \"edit\" covers every change to a file");
        }
        let patterns = if field.is_object() { field.entries()? } else { vec![("*".into(), field)] };
        for (pattern, field) in patterns {
            rules.push(Rule::new(&permission, field.env.expand_home(&pattern), action(&field)?));
        }
    }
    Ok(())
}

/// OpenCode's older form, `"bash": false`. Ignoring it would allow what its author had turned off.
pub(crate) fn tool_switches(rules: &mut Vec<Rule>, field: &Field) -> Result<(), ConfigError> {
    for (tool, field) in field.entries()? {
        warn_of_slip(&tool, &field);
        let permission = if EDITING_TOOLS.contains(&&*tool) { "edit" } else { &tool };
        rules.push(Rule::new(permission, "*", if field.boolean()? { Action::Allow } else { Action::Deny }));
    }
    Ok(())
}

pub(super) fn native(rules: &mut Vec<NativeRule>, field: &Field) -> Result<(), ConfigError> {
    if let Format::Sprag(scope) = field.source.format {
        rules.extend(field.list(|rule| native_rule(rule, scope))?);
    }
    Ok(())
}

fn native_rule(rule: &Field, mut scope: Scope) -> Result<NativeRule, ConfigError> {
    let (mut tool, mut pattern, mut verdict) = (None, "*".to_owned(), None);
    for (key, field) in rule.properties()? {
        match key {
            "tool" => tool = field.optional_text()?.inspect(|name| warn_of_slip(name, &field)),
            "pattern" => pattern = field.env.expand_home(&field.strict_text()?),
            "action" => verdict = Some(action(&field)?),
            "scope" => scope = self::scope(&field)?,
            // More than a warning, because a rule that lost its pattern would cover everything.
            _ => return Err(field.mistake(unknown_key(key, RULE_KEYS.into_iter()))),
        }
    }
    let (tool, action) = tool.zip(verdict).ok_or_else(|| {
        rule.mistake(r#"needs a tool and an action, as in { "tool": "bash", "pattern": "git *", "action": "allow" }"#)
    })?;
    Ok(NativeRule { tool, pattern, action, scope })
}

fn action(field: &Field) -> Result<Action, ConfigError> {
    field.parse(r#""allow", "ask" or "deny""#, |text| serde_json::from_value(text.into()).ok())
}

fn scope(field: &Field) -> Result<Scope, ConfigError> {
    field.parse(r#""global", "project" or "session""#, |text| serde_json::from_value(text.into()).ok())
}

fn warn_of_slip(name: &str, field: &Field) {
    if field.is_sprags()
        && !name.contains(['*', '?'])
        && let Some(usual) = nearest(name, USUAL_NAMES.into_iter()).filter(|usual| *usual != name)
    {
        field.warn(&format!("no built-in tool or permission has this name; did you mean \"{usual}\"?"));
    }
}
