//! The system prompt and the tools. They are stored, so that neither the date nor an edited file breaks a cache.

use std::fmt::Write;
use std::path::Path;

use sprag_config::{Environment, Settings};
use sprag_core::{Action, ContentId, Context, Format, Mode, Subject, ToolSpec};
use sprag_tools::{McpOffer, Tools};
use tokio_util::sync::CancellationToken;

use crate::turn_config::TurnConfig;
use crate::turn_log::TurnLog;
use crate::{Engine, Error, structured};

const BASE: &str = include_str!("system_prompt.md");

/// A new context for the turn, unless the session's was made from the same choices.
pub(crate) async fn renewed(
    log: TurnLog<'_>,
    TurnConfig { settings, agent, tools, .. }: &TurnConfig,
    warning: Option<&str>,
    env: &Environment,
    cancel: &CancellationToken,
) -> Result<Option<Context>, Error> {
    let (options, mode) = (&log.message.options, log.message.mode);
    let subagents = tools.subagents().map(|agent| (&*agent.name, agent.description.as_deref().unwrap_or("")));
    let subagents = listing(tools, "Subagents", "task", subagents);
    let skills = listing(tools, "Skills", "skill", tools.library.skills.iter().map(|it| (&*it.name, &*it.description)));
    let is_offered = |tool: &&ToolSpec| match &*tool.name {
        "skill" if skills.is_empty() => false,
        "task" if subagents.is_empty() => false,
        name => tools.can_use(name, mode),
    };
    let offered: Vec<_> = sprag_tools::specs().iter().filter(is_offered).collect();
    let mut names: Vec<_> = offered.iter().map(|tool| &*tool.name).collect();
    let runs_commands = names.contains(&"bash");
    // MCP servers count only by name, so that a change in their health or their tools does not replace the context.
    names.extend(tools.mcp_in_reach().filter(|_| mode == Mode::Build).map(|server| server.name()));
    // A warning is shown only with a new context.
    names.extend(warning);
    // Agents without a prompt of their own, such as `build` and `general`, share one context.
    let agent_name = (agent.prompt.is_some() || !agent.skills.is_empty()).then_some(&agent.name);
    let choices = serde_json::json!([agent_name, options.system, names, options.format.as_ref().map(|it| &it.schema)]);
    let choices_hash = ContentId::of(choices.to_string().as_bytes());
    if log.lock().await?.context.as_ref().is_some_and(|current| current.choices_hash == choices_hash) {
        return Ok(None);
    }
    let McpOffer { specs, mut warnings } = mcp_offer(tools, mode, cancel).await;
    warnings.extend(warning.map(String::from));
    let specs = offered.into_iter().cloned().chain(specs).chain(options.format.as_ref().map(structured::tool_for));
    let asks_for_json = format!("A program reads your final answer, so give it by calling {}.", Format::TOOL);
    let additions =
        preloaded(tools, &agent.skills).into_iter().chain([subagents, skills]).chain(options.system.clone());
    let additions = additions.chain(options.format.as_ref().map(|_| asks_for_json));
    let system = compose(agent.prompt.as_deref().unwrap_or(BASE), additions, tools.workspace.root(), settings, env)?;
    let facts = [tools.workspace.branch().map(describe_branch), runs_commands.then(|| tools.describe_sandbox())];
    let system = [system].into_iter().chain(facts.into_iter().flatten()).collect::<Vec<_>>().join(" ");
    Ok(Some(Context { system, tools: specs.collect(), choices_hash, warnings }))
}

/// An agent gets its skills even without the `skill` tool, but not one that a rule denies by name.
fn preloaded(tools: &Tools, names: &[String]) -> Vec<String> {
    let is_allowed = |name: &&String| {
        let by_name = tools.policy.filtered(|rule| rule.pattern != "*");
        by_name.action("skill", &Subject::exact(name.as_str()), &[]) != Action::Deny
    };
    let skills = names.iter().filter(is_allowed).filter_map(|name| tools.library.skill(name));
    skills.map(|skill| format!("The skill {}:\n\n{}", skill.name, skill.instructions(tools.workspace.root()))).collect()
}

/// `head` is a branch, or the id of a commit.
fn describe_branch(head: String) -> String {
    if head.len() >= 40 && head.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return "Git had no branch checked out then.".into();
    }
    // A command can put anything in the file that this comes from.
    format!("Git was then on the branch {:.200}.", head.split_whitespace().next().unwrap_or_default())
}

/// Nothing in plan mode, which runs no programs.
async fn mcp_offer(tools: &Tools, mode: Mode, cancel: &CancellationToken) -> McpOffer {
    let started = match mode {
        Mode::Build => cancel.run_until_cancelled(Box::pin(tools.mcp_offer())).await,
        Mode::Plan => Some(McpOffer::default()),
    };
    let mut offer = started.unwrap_or_else(|| tools.mcp_offer_on_demand());
    for warning in &mut offer.warnings {
        tools.mask().hide(warning);
        tracing::warn!(session = %tools.session, "{warning}");
    }
    offer
}

/// Empty if the rules leave nothing to list.
fn listing<'a>(tools: &Tools, heading: &str, tool: &str, entries: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut lines = String::new();
    for (name, about) in entries {
        if tools.policy.action(tool, &Subject::exact(name), &[]) != Action::Deny {
            let _ = write!(lines, "\n- {name}: {about}");
        }
    }
    if lines.is_empty() { lines } else { format!("{heading}, for the {tool} tool:{lines}") }
}

/// For a host that brings no system prompt of its own.
pub(crate) fn default_system(engine: &Engine, directory: &str) -> Result<String, Error> {
    compose(BASE, std::iter::empty(), directory.as_ref(), &engine.settings(directory)?, engine.env())
}

fn compose(
    base: &str,
    additions: impl Iterator<Item = String>,
    directory: &Path,
    settings: &Settings,
    env: &Environment,
) -> Result<String, Error> {
    let mut parts = vec![base.trim().to_owned()];
    for file in sprag_config::instructions(directory, settings, env)? {
        parts.push(format!("Follow these instructions from {}:\n\n{}", file.path.display(), file.text.trim()));
    }
    parts.extend(additions.filter(|part| !part.is_empty()));
    // What differs between sessions comes last, so that they can share the cache of the rest.
    parts.push(format!(
        "You work in {}, on {}. Paths are relative to that folder. The session began on {}.",
        directory.display(),
        std::env::consts::OS,
        jiff::Timestamp::now().strftime("%Y-%m-%d"),
    ));
    Ok(parts.join("\n\n"))
}
