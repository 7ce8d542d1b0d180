//! The restrictions in Claude Code's settings, and below this module its servers and variables. Its allow rules and modes are ignored.

mod paths;
pub(crate) mod sandbox;
pub(crate) mod servers;
pub(crate) mod state;
pub(crate) mod variables;

use sprag_core::{Action, Rule};

use self::paths::BaseDirs;
use crate::ConfigError;
use crate::field::{Field, nearest};
use crate::keys::tool_names::{check_tool_name, permission_for_alias};
use crate::trust::parts::Parts;

/// Claude Code's tools that Sprag has too.
const TOOLS: [&str; 18] = [
    "Bash",
    "Read",
    "Edit",
    "Write",
    "MultiEdit",
    "Glob",
    "Grep",
    "LS",
    "WebFetch",
    "WebSearch",
    "Agent",
    "Task",
    "Skill",
    "TodoWrite",
    "AskUserQuestion",
    "LSP",
    "ListMcpResourcesTool",
    "ReadMcpResourceTool",
];
/// A rule may name a parameter, as in `Agent(model:opus)`. Sprag's tools have none of these.
const ABSENT_PARAMETERS: [&str; 3] = ["dangerouslyDisableSandbox", "model", "isolation"];
/// A rule's pattern is matched against one of these by default, so naming it changes nothing.
const MAIN_PARAMETERS: [&str; 6] = ["command:", "file_path:", "path:", "url:", "skill:", "subagent_type:"];
const FORM: &str = r#"a rule such as "Bash(git push *)", "Read(./secrets/**)" or "WebFetch""#;

/// One list of rules for each list in the file.
pub(crate) fn restrictions(root: &Field, parts: &Parts) -> Result<Vec<Vec<Rule>>, ConfigError> {
    let bases = BaseDirs::new(root, parts);
    let read = |list: &Field, action| Ok(list.list(|rule| rules_of(rule, action, &bases))?.concat());
    let mut lists = Vec::new();
    for (key, field) in root.properties()?.filter(|(_, field)| !field.is_null()) {
        match key {
            "permissions" => {
                for (key, field) in field.properties()?.filter(|(_, field)| !field.is_null()) {
                    match key {
                        "deny" => lists.push(read(&field, Action::Deny)?),
                        "ask" => lists.push(read(&field, Action::Ask)?),
                        _ => refuse_misplaced(key, &field)?,
                    }
                }
            }
            "sandbox" => lists.extend(sandbox::rules(&field, &bases)?),
            // Older forms.
            "disallowedTools" => lists.push(read(&field, Action::Deny)?),
            "ignorePatterns" => {
                lists.push(field.list(|path| bases.rules(&["read"], &path.text()?, Action::Deny, path))?.concat());
            }
            _ => refuse_misplaced(key, &field)?,
        }
    }
    lists.retain(|list| !list.is_empty());
    Ok(lists)
}

/// The rules that a hook's `if` stands for.
pub(crate) fn condition(field: &Field, parts: &Parts) -> Result<Vec<Rule>, ConfigError> {
    rules_of(field, Action::Ask, &BaseDirs::new(field, parts))
}

/// Whether a rule applies only to a command's text as written, which is how Claude Code matches: `*rm -rf*` must not
/// make `ls *.rs` ask. A rule that only names a command, such as `git push *`, also covers what `git $verb` expands to.
pub(crate) fn is_literal(rule: &Rule) -> bool {
    let is_word = |word: &str| {
        word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
    };
    rule.permission == "bash" && !rule.pattern.trim_end_matches([' ', ':', '*']).split(' ').all(is_word)
}

/// Fails for a list of rules that is misspelled or in the wrong place.
fn refuse_misplaced(key: &str, field: &Field) -> Result<(), ConfigError> {
    let value = field.as_written();
    let is_empty = value.as_array().is_some_and(Vec::is_empty);
    let is_near = nearest(key, ["permissions", "deny", "denied", "denylist", "disallow", "ask"].into_iter()).is_some();
    // People write comments as keys such as `_deny`.
    if key.starts_with(char::is_alphabetic) && (is_near && !is_empty || value == "deny") {
        return Err(field.mistake(r#"this looks like a restriction; write it as "permissions": { "deny": [ … ] }"#));
    }
    Ok(())
}

fn rules_of(field: &Field, action: Action, bases: &BaseDirs) -> Result<Vec<Rule>, ConfigError> {
    let text = field.text()?;
    // JSON has no comments, so people put headings in the list.
    if text.is_empty() || ["#", "// ", "--", "=="].iter().any(|mark| text.starts_with(mark)) {
        return Ok(Vec::new());
    }
    let (tool, specifier) = match text.split_once('(') {
        Some((tool, rest)) => (tool.trim_end(), rest.strip_suffix(')').ok_or_else(|| field.expected(FORM))?.trim()),
        None => (&*text, ""),
    };
    let specifier = Some(specifier).filter(|it| !matches!(*it, "" | "*" | ":*"));
    let whole = |permission: &str| Rule::new(permission, "*", action);
    if tool.starts_with("mcp__") {
        return match specifier {
            Some(_) => Err(field.mistake("Sprag cannot match an MCP tool's arguments; name the tool alone")),
            None => Ok(vec![Rule::new("mcp", permission_for_alias(tool), action)]),
        };
    }
    if !tool.chars().all(|c| c.is_ascii_alphanumeric() || "_*".contains(c)) {
        return Err(field.expected(FORM));
    }
    if tool.contains('*') && specifier.is_none() {
        let names = TOOLS.into_iter().chain(["mcp__server__tool"]).filter(|name| whole(tool).governs(name));
        return Ok(names
            .map(|name| whole(&if name.contains('_') { "mcp".into() } else { permission_for_alias(name) }))
            .collect());
    }
    let permission = permission_for_alias(tool);
    if !TOOLS.iter().any(|known| permission_for_alias(known) == permission) {
        // A tool that Sprag lacks leaves nothing to restrict. Its name has a capital, unlike a bare command's.
        check_tool_name(&permission, field)?;
        let is_tool = tool.starts_with(char::is_uppercase) && !tool.contains('*') || tool.contains('_');
        return if is_tool { Ok(Vec::new()) } else { Err(field.expected(FORM)) };
    }
    let Some(specifier) = specifier else { return Ok(vec![whole(&permission)]) };
    if let Some(value) = specifier.strip_prefix("run_in_background:") {
        // Only commands run in the background. A rule against the foreground covers every command that Sprag waits for.
        let permission = if value.trim() == "false" { "bash" } else { sprag_core::BACKGROUND };
        return Ok(Vec::from_iter((permission_for_alias(tool) == "bash").then(|| whole(permission))));
    }
    if specifier.split_once(':').is_some_and(|(name, _)| ABSENT_PARAMETERS.contains(&name.trim())) {
        return Ok(Vec::new());
    }
    let named = MAIN_PARAMETERS.iter().find_map(|name| specifier.strip_prefix(name)).map(str::trim);
    // `Bash(command:*)` is about the program `command`.
    let specifier = named.filter(|value| *value != "*" || permission != "bash").unwrap_or(specifier);
    let patterns = match &*permission {
        // What may not be read may not be overwritten either.
        "read" if action == Action::Deny => return bases.rules(&["read", "edit"], specifier, action, field),
        // `read` lists a folder too, so the rule must cover the folder itself.
        "glob" | "list" => {
            let folder = specifier.strip_suffix("**").filter(|folder| folder.ends_with('/')).unwrap_or(specifier);
            return bases.rules(&["read"], folder, action, field);
        }
        "read" | "grep" => return bases.rules(&["read"], specifier, action, field),
        "edit" => return bases.rules(&["edit"], specifier, action, field),
        // A rule that was copied from a web page may have no-break spaces.
        "bash" | "skill" => {
            vec![specifier.into(), specifier.replace('\u{a0}', " ").replace(":*", " *").replace("  *", " *")]
        }
        "task" if specifier == "general-purpose" => vec![specifier.into(), "general".into()],
        "task" => vec![specifier.into(), specifier.to_lowercase()],
        "webfetch" => addresses(specifier).ok_or_else(|| field.expected(r#""WebFetch(domain:example.com)""#))?,
        // No domain can be kept out of a provider's results, so a rule about one covers every search.
        "websearch" => vec![if specifier.starts_with("domain:") { "*" } else { specifier }.into()],
        _ => return Err(field.mistake("this tool takes no pattern; name it alone")),
    };
    let mut rules: Vec<_> = patterns.into_iter().map(|pattern| Rule::new(&permission, pattern, action)).collect();
    rules.dedup();
    Ok(rules)
}

/// A fetch is known to the rules by its URL and by its host.
fn addresses(specifier: &str) -> Option<Vec<String>> {
    let address = specifier.strip_prefix("domain:").unwrap_or(specifier).trim();
    if address.contains("://") {
        return Some(vec![format!("{address}*")]);
    }
    let host = address.trim_end_matches(":*").trim_end_matches('.').to_lowercase();
    if host.is_empty() || host.contains(char::is_whitespace) {
        return None;
    }
    let host = url::Host::parse(&host).map_or(host, |host| host.to_string());
    // With a port or a path it is the start of a URL.
    Some(if host.contains([':', '/']) { vec![format!("http*://{host}*"), host] } else { vec![host] })
}
