//! Agents.

use sprag_config::{Agent, Role, Settings};
use sprag_core::{Action, Baseline, Mode, Policy, Rule};

/// OpenCode has no modes, so plan mode shows as the agent `plan`.
pub fn agent_name(agent: Option<&str>, mode: Mode) -> &str {
    match (agent, mode) {
        (None | Some("build"), Mode::Plan) => "plan",
        (agent, _) => agent.unwrap_or("build"),
    }
}

pub fn role_name(role: Role) -> &'static str {
    match role {
        Role::Primary => "primary",
        Role::Subagent => "subagent",
        Role::All => "all",
    }
}

/// All the rules that an agent works under, in order.
pub fn agent_rules(agent: &Agent, settings: &Settings) -> Vec<Rule> {
    let planning =
        ["edit", "bash"].into_iter().filter(|_| agent.plan).map(|permission| Rule::new(permission, "*", Action::Deny));
    let rules = [&agent.built_in_rules, &settings.rules, &agent.rules].into_iter().flatten().cloned().chain(planning);
    Policy::new(Mode::Build, Baseline::Trusting, rules).rules().to_vec()
}
