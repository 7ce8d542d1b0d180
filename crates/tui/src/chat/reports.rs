//! `/mcp` and `/permissions`: what the model can reach from this folder.

use sprag_core::{Action, Baseline, Mode, NAME_CHAR, Rule, WITHIN_NAME};
use sprag_engine::{Error, McpPrompt, McpStatus};

use super::Chat;
use super::operations::OperationResult;
use crate::numbers;
use crate::row::Row;
use crate::theme::{BAD, BOLD, DIM, GOOD, NOTICE, PLAIN};
use crate::untrusted::stripped;

/// `sprag mcp list` names them all.
const SHOWN_TOOLS: usize = 30;

impl Chat {
    pub(super) fn show_mcp(&mut self) -> Result<(), Error> {
        if self.engine.settings(&self.directory)?.mcp.is_empty() {
            self.scrollback.note("No MCP servers. `sprag mcp add` adds one.", DIM);
        } else if self.mcp_report.is_empty() {
            self.scrollback.note("Asking the MCP servers…", DIM);
            let (engine, directory) = (self.engine.clone(), self.directory.clone());
            self.mcp_report.spawn(async move {
                let (statuses, prompts) =
                    (engine.mcp_status(&directory).await?, engine.mcp_prompts(&directory, None).await?);
                let rows =
                    statuses.into_iter().flat_map(|(name, status)| server_rows(name, status, &prompts)).collect();
                Ok(OperationResult::Prompts(prompts, rows))
            });
        }
        Ok(())
    }

    /// Once the editor holds `/SERVER:`.
    pub(super) fn list_prompts_if_wanted(&mut self) {
        let text = self.editor.text();
        let command = text.strip_prefix('/').filter(|it| it.ends_with(':') && !it.contains(char::is_whitespace));
        if self.mcp_report.is_empty() && command.is_some_and(|it| self.engine.is_mcp_prompt(&self.directory, it)) {
            let (engine, directory) = (self.engine.clone(), self.directory.clone());
            self.mcp_report.spawn(async move {
                Ok(OperationResult::Prompts(engine.mcp_prompts(&directory, None).await?, Vec::new()))
            });
        }
    }

    pub(super) fn offer_prompts(&mut self, prompts: Vec<McpPrompt>) {
        self.mcp_prompts = prompts;
        if self.completion.word().starts_with('/') {
            self.completion.dismiss("");
            self.update_completion();
        }
    }

    pub(super) fn show_permissions(&mut self) -> Result<(), Error> {
        let (settings, agent, session) = (self.engine.settings(&self.directory)?, self.agent(), self.session());
        let (baseline, own) = session.map_or((Baseline::Trusting, &[][..]), |it| (it.setup.baseline, &it.setup.rules));
        let (policy, set) = (settings.policy(Mode::Build, baseline, agent, own), settings.rule_set());
        let sandbox = match (settings.sandbox.enabled, settings.sandbox.network) {
            (false, _) => "The sandbox is off.",
            (true, true) => "The sandbox is on, with the network.",
            (true, false) => "The sandbox is on, without the network.",
        };
        let plan = if agent.plan { " This agent neither edits nor runs commands, whatever the rules." } else { "" };
        let restrictions = set.restrictions.iter().chain(&set.literal_restrictions).flatten();
        let remembered = session.map(|it| it.remembered.clone()).unwrap_or_default();
        let sections = [
            (format!("The rules for {}. The last that matches decides:", agent.name), policy.rules().to_vec()),
            (
                "These hold as well, from Claude Code's or Codex's settings:".into(),
                readable(restrictions, &self.directory),
            ),
            ("Allowed for this session:".into(), remembered),
        ];
        let sections = sections.iter().filter(|(_, rules)| !rules.is_empty());
        let rows: Vec<_> = sections
            .flat_map(|(heading, rules)| [Row::new(heading, BOLD)].into_iter().chain(rules.iter().map(rule_row)))
            .collect();
        self.scrollback.block(rows);
        self.scrollback.note(format!("{sandbox}{plan} To change a rule, edit \"permission\" in sprag.json."), DIM);
        Ok(())
    }
}

fn server_rows(name: String, status: McpStatus, prompts: &[McpPrompt]) -> impl Iterator<Item = Row> + use<> {
    let (state, style, detail) = match status {
        McpStatus::Connected(tools) => {
            let prompts = prompts.iter().filter(|it| it.server == name).map(|it| format!("/{}", it.command));
            let all: Vec<_> = tools.iter().cloned().chain(prompts).collect();
            let more = if all.len() > SHOWN_TOOLS { ", …" } else { "" };
            let names = all[..all.len().min(SHOWN_TOOLS)].join(", ") + more;
            (format!("connected, {}", numbers::counted(tools.len(), "tool")), GOOD, names)
        }
        McpStatus::Disabled => ("disabled".into(), DIM, String::new()),
        McpStatus::Failed(why) => ("failed".into(), BAD, why),
    };
    let detail = (!detail.is_empty()).then(|| Row::new(stripped(&detail), DIM).with_gutter("  "));
    [Row::new(name, BOLD).and(format!(": {state}"), PLAIN).prefixed("■ ", style)].into_iter().chain(detail)
}

/// One of Claude Code's rules for a path becomes several with absolute paths and wildcards that cannot be printed.
fn readable<'a>(restrictions: impl Iterator<Item = &'a Rule>, directory: &str) -> Vec<Rule> {
    let (mut rules, inside) = (Vec::new(), format!("{directory}/"));
    for rule in restrictions.filter(|rule| rule.action != Action::Allow) {
        let pattern = rule.pattern.strip_prefix(&inside).unwrap_or(&rule.pattern);
        let pattern = if rule.permission == "bash" { pattern.replace(":*", " *") } else { pattern.into() };
        let rule = Rule::new(&rule.permission, pattern.replace(WITHIN_NAME, "*").replace(NAME_CHAR, "?"), rule.action);
        // The rule for what is inside a folder follows the one for its name.
        let of_name =
            Rule::new(&rule.permission, rule.pattern.strip_suffix("/*").unwrap_or(&rule.pattern), rule.action);
        if !rules.contains(&rule) && !rules.contains(&of_name) {
            rules.push(rule);
        }
    }
    rules
}

fn rule_row(rule: &Rule) -> Row {
    let (action, style) = match rule.action {
        Action::Allow => ("  allow  ", GOOD),
        Action::Ask => ("  ask    ", NOTICE),
        Action::Deny => ("  deny   ", BAD),
    };
    Row::new(format!("{} {}", rule.permission, rule.pattern), PLAIN).prefixed(action, style)
}
