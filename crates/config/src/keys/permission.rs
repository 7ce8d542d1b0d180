//! The keys that make permission rules: OpenCode's `permission`, `permissions` and `tools`, and Sprag's `rules`.

use sprag_core::{Action, NativeRule, Rule, Scope};

use super::tool_names::{check_tool_name, is_editing_tool, permission_for_alias};
use crate::ConfigError;
use crate::field::{Field, unknown_key};
use crate::sources::Format;

const RULE_KEYS: [&str; 4] = ["tool", "pattern", "action", "scope"];
/// Only this many of the last rules are searched for one that hides another, since each is compared with each.
const MAX_COMPARED_RULES: usize = 500;

/// A rule, and where it was written.
pub(crate) struct WrittenRule {
    pub rule: Rule,
    source: String,
    key: String,
    is_from_project: bool,
}

impl WrittenRule {
    fn new(permission: &str, pattern: &str, action: Action, field: &Field) -> Self {
        let rule = Rule::new(permission, field.env.expand_home(pattern), action);
        Self {
            rule,
            source: field.source.name.clone(),
            key: field.path.clone(),
            is_from_project: field.source.project.is_some(),
        }
    }
}

/// The rules of one of the keys.
pub(crate) fn rules_of(key: &str, field: &Field) -> Result<Vec<Rule>, ConfigError> {
    let (mut written, mut unordered) = (Vec::new(), Vec::new());
    match key {
        "tools" => tool_switches(&mut written, field)?,
        "rules" => native(&mut unordered, field)?,
        _ => ordered(&mut written, field)?,
    }
    Ok(written.into_iter().map(|it| it.rule).chain(NativeRule::into_ordered(unordered)).collect())
}

/// An action for everything; for each permission an action or an object of patterns and actions; or OpenCode 2's list.
pub(crate) fn ordered(rules: &mut Vec<WrittenRule>, field: &Field) -> Result<(), ConfigError> {
    if field.is_list() {
        rules.extend(field.list(listed_rule)?);
        return Ok(());
    }
    if !field.is_object() {
        rules.push(WrittenRule::new("*", "*", action(field)?, field));
        return Ok(());
    }
    for (name, field) in field.entries()? {
        let patterns = if field.is_object() { field.entries()? } else { vec![("*".into(), field)] };
        for (pattern, field) in patterns {
            let action = action(&field)?;
            if action == Action::Allow && sprag_core::EDITING_TOOLS.contains(&&*name) {
                field.warn("is not a permission; \"edit\" covers every change to a file");
            }
            let new = WrittenRule::new(&canonical_name(&name, action, &field)?, &pattern, action, &field);
            // `"write": "ask"` is not meant to lift an `"edit": "deny"` before it.
            let last = rules.iter().rev().find(|earlier| earlier.rule.covers(&new.rule));
            if new.rule.permission == name || last.is_none_or(|last| last.rule.action <= action) {
                rules.push(new);
            }
        }
    }
    Ok(())
}

/// `{ "action": "shell", "resource": "git push *", "effect": "deny" }`
fn listed_rule(rule: &Field) -> Result<WrittenRule, ConfigError> {
    let (mut name, mut pattern, mut effect) = (None, None, None);
    for (key, field) in rule.properties()? {
        match key {
            "action" => name = Some(field.strict_text()?),
            "resource" => pattern = Some(field.strict_text()?),
            "effect" => effect = Some(action(&field)?),
            _ => return Err(field.mistake(unknown_key(key, ["action", "resource", "effect"].into_iter()))),
        }
    }
    let (Some(name), Some(pattern), Some(effect)) = (name, pattern, effect) else {
        return Err(rule.mistake(r#"needs all three of { "action": "shell", "resource": "git *", "effect": "ask" }"#));
    };
    Ok(WrittenRule::new(&listed_permission(&name, effect, rule)?, &pattern, effect, rule))
}

/// The permission that OpenCode 2 calls `name`.
pub(super) fn listed_permission(name: &str, effect: Action, rule: &Field) -> Result<String, ConfigError> {
    match name {
        "shell" | "subagent" => Ok(permission_for_alias(name)),
        // There it is a tool that runs JavaScript, which Sprag does not have.
        "execute" => Ok(name.into()),
        _ => canonical_name(name, effect, rule),
    }
}

/// OpenCode's older form, `"bash": false`. Ignoring it would allow what its author had turned off.
pub(crate) fn tool_switches(rules: &mut Vec<WrittenRule>, field: &Field) -> Result<(), ConfigError> {
    for (tool, field) in field.entries()? {
        let action = if field.boolean()? { Action::Allow } else { Action::Deny };
        let permission = if is_editing_tool(&tool) { "edit".into() } else { canonical_name(&tool, action, &field)? };
        rules.push(WrittenRule::new(&permission, "*", action, &field));
    }
    Ok(())
}

pub(super) fn native(rules: &mut Vec<NativeRule>, field: &Field) -> Result<(), ConfigError> {
    let scope = match field.source.format {
        Format::Sprag(scope) => scope,
        // In OpenCode's files, people also use this key for text that neither program reads.
        _ if !field.as_written()[0].is_object() => return Ok(()),
        _ if field.source.project.is_some() => Scope::Project,
        _ => Scope::Global,
    };
    rules.extend(field.list(|rule| native_rule(rule, scope))?);
    Ok(())
}

fn native_rule(rule: &Field, mut scope: Scope) -> Result<NativeRule, ConfigError> {
    let (mut tool, mut pattern, mut effect) = (None, "*".to_owned(), None);
    for (key, field) in rule.properties()? {
        match key {
            "tool" => tool = field.optional_text()?.map(|name| (name, field)),
            "pattern" => pattern = field.env.expand_home(&field.strict_text()?),
            "action" => effect = Some(action(&field)?),
            "scope" => scope = self::scope(&field)?,
            // More than a warning, because a rule that lost its pattern would cover everything.
            _ => return Err(field.mistake(unknown_key(key, RULE_KEYS.into_iter()))),
        }
    }
    let ((tool, field), action) = tool.zip(effect).ok_or_else(|| {
        rule.mistake(r#"needs a tool and an action, as in { "tool": "bash", "pattern": "git *", "action": "allow" }"#)
    })?;
    Ok(NativeRule { tool: canonical_name(&tool, action, &field)?, pattern, action, scope })
}

fn action(field: &Field) -> Result<Action, ConfigError> {
    field.parse(r#""allow", "ask" or "deny""#, |text| serde_json::from_value(text.into()).ok())
}

fn scope(field: &Field) -> Result<Scope, ConfigError> {
    field.parse(r#""global", "project" or "session""#, |text| serde_json::from_value(text.into()).ok())
}

/// The name under which a rule takes effect. A restriction gets the name that was meant, or is an error.
fn canonical_name(name: &str, action: Action, field: &Field) -> Result<String, ConfigError> {
    if action != Action::Allow {
        return check_tool_name(&permission_for_alias(name), field).map(Into::into);
    }
    if field.is_sprag_format() {
        field.tolerate(check_tool_name(name, field).map(drop));
    }
    Ok(name.into())
}

/// A warning for each rule that a later one overrides completely. There is none if the later rule is a stricter one
/// from another source, which is intended, or a project's rule after the user's deny, which it cannot override.
pub(crate) fn shadowing_warnings(rules: &[WrittenRule]) -> Vec<String> {
    let rules = &rules[rules.len().saturating_sub(MAX_COMPARED_RULES)..];
    let warning = |(at, early): (usize, &WrittenRule)| {
        let is_safe =
            |late: &&WrittenRule| early.rule.action == Action::Deny && late.is_from_project && !early.is_from_project;
        let late = rules[at + 1..].iter().rev().filter(|late| !is_safe(late)).find(|it| it.rule.covers(&early.rule))?;
        let later = match (late.source == early.source, late.rule.action.cmp(&early.rule.action)) {
            (_, std::cmp::Ordering::Equal) | (false, std::cmp::Ordering::Greater) => return None,
            (true, _) => late.key.clone(),
            (false, _) => format!("{} in {}", late.key, late.source),
        };
        Some(format!(
            "{}: {}: this rule has no effect, because {later} hides it; the last match wins, so put the wider rule first",
            early.source, early.key
        ))
    };
    rules.iter().enumerate().filter_map(warning).collect()
}
