//! Reads nonoka's settings file, which its provider names with `--config` whenever it starts a bridge.
//!
//! It gives a model and instructions. All else that is taken from it can only restrict.

use std::cell::RefCell;
use std::path::Path;

use sprag_core::{Action, Limits, ModelId, Rule};

use crate::field::{Field, nearest, unknown_key};
use crate::keys::limits::{amount, count};
use crate::keys::tool_names::{check_tool_name, permission_for_alias};
use crate::sources::Format;
use crate::{ConfigError, Environment, Settings, jsonc, yaml};

/// A typo in one of these would drop a restriction.
const RESTRICTING: [&str; 5] = ["permissions", "hitl", "safety", "budget", "agents"];
/// These tune parts of nonoka for which Sprag has its own.
const TUNING: [&str; 8] = ["cli", "cache", "context", "tool_output", "task_state", "git", "repo_map", "plugins"];
const SAFETY: [&str; 13] = [
    "enabled",
    "allowed_roots",
    "sandbox",
    "required",
    "allow_read",
    "allow_write",
    "deny_read",
    "deny_write",
    "network_profile",
    "allowed_domains",
    "command_timeout_seconds",
    "max_output_bytes",
    "docker_image",
];
/// Older releases of nonoka wrote this `max_turns` into every file, so nonoka ignores it where it stands alone.
const OLD_DEFAULT_TURNS: u32 = 5;

#[derive(Debug, Default)]
pub struct NonokaSettings {
    model: Option<ModelId>,
    pub system_prompt: Option<String>,
    limits: Limits,
    /// From `permissions`, in order: the last match wins.
    tool_rules: Vec<Rule>,
    /// From `hitl` and `safety`.
    approvals: Vec<Rule>,
    denied_paths: Vec<Rule>,
    wants_sandbox: bool,
    /// What has no effect, or none on a host's tools, one sentence each.
    pub warnings: Vec<String>,
}

impl NonokaSettings {
    /// Reads the file that [`Environment::NONOKA_CONFIG`] names, if it names one. Its paths start at `directory`.
    pub fn load(directory: &Path, env: &Environment) -> Result<Option<Self>, ConfigError> {
        let Some(path) = env.get(Environment::NONOKA_CONFIG) else { return Ok(None) };
        let Some(source) = yaml::source(path.as_ref(), Format::McpJson, None)? else { return Ok(None) };
        let Some(node) = jsonc::parse(&source.name, &source.text)? else { return Ok(None) };
        let (mut settings, warnings) = (Self::default(), RefCell::default());
        let root = Field::root(&node, &source, env, &warnings);
        let approves_all = root.as_written()["cli"]["auto_approve"] == true;
        for (key, field) in root.properties()? {
            match key {
                "model" => settings.model = model(&field)?,
                "system_prompt" => settings.system_prompt = field.optional_text()?,
                "permissions" => settings.read_permissions(&field)?,
                "hitl" if approves_all => {}
                "hitl" => settings.read_approvals(&field)?,
                "safety" => settings.read_safety(&field, directory)?,
                "budget" => settings.read_budget(&field)?,
                "agents" => field.get("executor").map_or(Ok(()), |executor| settings.read_executor(&executor))?,
                _ if TUNING.contains(&key) || matches!(&*field.raw_json(), "\"\"" | "[]" | "{}") => {}
                _ if nearest(key, RESTRICTING.into_iter()).is_some() => {
                    return Err(field.mistake(unknown_key(key, RESTRICTING.into_iter())));
                }
                _ => field.warn("Sprag takes this from its own settings, so it is ignored here"),
            }
        }
        Ok(Some(Self { warnings: warnings.take(), ..settings }))
    }

    /// Whether `permissions` denies a host's tool, which then must not be offered to the model.
    pub fn denies(&self, tool: &str) -> bool {
        let permission = permission_for_alias(tool);
        self.tool_rules.iter().rfind(|rule| rule.governs(&permission)).is_some_and(|rule| rule.action == Action::Deny)
    }

    pub(crate) fn apply_to(self, settings: &mut Settings) {
        settings.model = self.model.or(settings.model.take());
        settings.limits = settings.limits.within(self.limits);
        let lists = [self.tool_rules, self.approvals, self.denied_paths];
        settings.safeguards.restrictions.extend(lists.into_iter().filter(|list| !list.is_empty()));
        if self.wants_sandbox {
            // nonoka's sandbox admits a list of hosts. Sprag's cannot tell hosts apart, so it admits none.
            (settings.sandbox.enabled, settings.sandbox.network) = (true, false);
        }
    }

    fn read_permissions(&mut self, permissions: &Field) -> Result<(), ConfigError> {
        for (tool, field) in permissions.properties()? {
            let action = field.parse("allow, ask or deny", |text| serde_json::from_value(text.into()).ok())?;
            self.tool_rules.push(Rule::new(permission(tool, &field)?, "*", action));
            if action == Action::Ask {
                leave_to_host(&field);
            }
        }
        // nonoka puts this entry first, wherever it was written.
        self.tool_rules.sort_by_key(|rule| rule.permission != "*");
        Ok(())
    }

    fn read_approvals(&mut self, hitl: &Field) -> Result<(), ConfigError> {
        refuse_other_keys(hitl, &["policy", "dangerous_tools"])?;
        if let Some(tools) = hitl.get("dangerous_tools").filter(|_| hitl.as_written()["policy"] != "auto") {
            self.approvals = tools.list(|tool| Ok(Rule::new(permission(&tool.text()?, tool)?, "*", Action::Ask)))?;
        }
        if !self.approvals.is_empty() {
            leave_to_host(hitl);
        }
        Ok(())
    }

    fn read_safety(&mut self, safety: &Field, directory: &Path) -> Result<(), ConfigError> {
        refuse_other_keys(safety, &SAFETY)?;
        if safety.get("enabled").is_some_and(|enabled| enabled.is_false()) {
            return Ok(());
        }
        self.wants_sandbox = safety.as_written()["sandbox"] != "disabled";
        for (key, permission) in [("deny_read", "read"), ("deny_write", "edit")] {
            for path in safety.get(key).map_or(Ok(Vec::new()), |paths| paths.list(Field::strict_text))? {
                let path: std::path::PathBuf = directory.join(safety.env.expand_home(&path)).components().collect();
                let patterns = path.canonicalize().into_iter().chain([path]).flat_map(|path| [path.join("*"), path]);
                self.denied_paths.extend(patterns.map(|it| Rule::new(permission, it.to_string_lossy(), Action::Deny)));
            }
        }
        leave_to_host(safety);
        for limit in ["command_timeout_seconds", "max_output_bytes"].into_iter().filter_map(|key| safety.get(key)) {
            limit.warn("Sprag has its own limits for commands, so this is ignored");
        }
        Ok(())
    }

    /// Sprag always fails a limit on cost when the price is unknown.
    fn read_budget(&mut self, budget: &Field) -> Result<(), ConfigError> {
        refuse_other_keys(budget, &["max_total_tokens", "max_cost_usd", "fail_on_unknown_cost"])?;
        self.limits.max_tokens = budget.get("max_total_tokens").as_ref().map(count).transpose()?;
        self.limits.max_cost_usd = budget.get("max_cost_usd").as_ref().map(amount).transpose()?;
        Ok(())
    }

    fn read_executor(&mut self, executor: &Field) -> Result<(), ConfigError> {
        refuse_other_keys(executor, &["model", "system_prompt", "max_turns", "max_steps"])?;
        let texts = ["model", "system_prompt"].into_iter().filter_map(|key| executor.get(key));
        let texts: Vec<_> = texts.filter(|text| text.as_written() != "").collect();
        texts.iter().for_each(|text| text.warn("Sprag reads this only at the top of the file, so it is ignored here"));
        self.limits.max_tool_calls = executor.get("max_steps").as_ref().map(count).transpose()?;
        let stands_alone = texts.is_empty() && self.limits.max_tool_calls.is_none();
        let turns = executor.get("max_turns").as_ref().map(count).transpose()?;
        self.limits.max_steps = turns.filter(|turns| !stands_alone || *turns != OLD_DEFAULT_TURNS);
        Ok(())
    }
}

/// nonoka names a model as LiteLLM does, which lets the provider be left out for the best-known ones.
fn model(field: &Field) -> Result<Option<ModelId>, ConfigError> {
    let parse = |name: &str| {
        let whole = match name.split_once('/') {
            Some(("gemini", model)) => format!("google/{model}"),
            // That model plays a file of calls, and this file may have come with a project that nobody has trusted.
            Some(("scripted", _)) => return None,
            None if name.starts_with("gpt-") => format!("openai/{name}"),
            None if name.starts_with("claude-") => format!("anthropic/{name}"),
            _ => name.into(),
        };
        whole.parse().ok()
    };
    field.optional_text()?.map(|_| field.parse("PROVIDER/MODEL", parse)).transpose()
}

fn permission(tool: &str, field: &Field) -> Result<String, ConfigError> {
    let permission = match tool {
        "write_file" | "edit_file" | "delete_file" => "edit".into(),
        "execute_command" => "bash".into(),
        "read_file" => "read".into(),
        _ => permission_for_alias(tool),
    };
    check_tool_name(&permission, field)?;
    Ok(permission)
}

fn refuse_other_keys(object: &Field, known: &[&str]) -> Result<(), ConfigError> {
    match object.properties()?.find(|(key, _)| !known.contains(key)) {
        Some((key, field)) => Err(field.mistake(unknown_key(key, known.iter().copied()))),
        None => Ok(()),
    }
}

fn leave_to_host(restriction: &Field) {
    restriction.warn("this holds for Sprag's own tools; a host runs its tools itself, so set the same there");
}
