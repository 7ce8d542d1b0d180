//! Keeps a project's rules from loosening the user's, and tells when they would.
//!
//! Comparing patterns only decides whether to ask for trust. What holds is decided for each call, by the policy.

use std::sync::Arc;

use sprag_core::{Action, AgentRules, Baseline, Mode, Policy, Rule, RuleSet};

use super::part::Reason;
use super::safeguards::Safeguards;
use crate::{Agent, ConfigError, LISTED_MCP, Settings, claude};

impl Settings {
    /// The policy for an agent's turn. `session` are the rules that the caller gave, which come last.
    pub fn policy(&self, mode: Mode, baseline: Baseline, agent: &Agent, session: &[Rule]) -> Policy {
        let policy = |rules: &RuleSet| rules.policy(mode, baseline, &agent.name, &agent.built_in_rules, session);
        self.safeguards.accepted.as_deref().map(policy).into_iter().fold(policy(&self.own_rules()), Policy::within)
    }

    /// The rules for a message to record. A subagent's are those of its parent's turn.
    pub fn rule_set(&self) -> Arc<RuleSet> {
        self.safeguards.accepted.clone().unwrap_or_else(|| self.own_rules().into())
    }

    /// Allows from now on only what `accepted` allows too.
    pub fn narrow_to(&mut self, accepted: &Arc<RuleSet>) {
        if *accepted != self.rule_set() {
            self.sandbox.narrow_to(&accepted.sandbox);
            self.safeguards.accepted = Some(accepted.clone());
        }
    }

    fn own_rules(&self) -> RuleSet {
        let Safeguards { restrictions, user, is_trusted, .. } = &self.safeguards;
        let split = restrictions.iter().map(|list| list.iter().cloned().partition(claude::is_literal));
        let (literal_restrictions, restrictions) = split.unzip();
        RuleSet {
            merged: self.agent_rules(),
            users: user.clone(),
            is_trusted: *is_trusted,
            restrictions,
            literal_restrictions,
            sandbox: self.sandbox.clone(),
        }
    }

    pub(crate) fn agent_rules(&self) -> AgentRules {
        let agents = self.library.agents.iter().filter(|agent| !agent.rules.is_empty());
        let by_agent = agents.map(|agent| (agent.name.clone(), agent.rules.clone())).collect();
        AgentRules { general: self.rules.clone(), by_agent }
    }

    /// Fails if a file that a project's MCP server runs has changed since these settings were loaded.
    pub fn check_servers(&self) -> Result<(), ConfigError> {
        self.safeguards.server_files.check()
    }
}

/// Why a project's rules need trust, if they do. They cannot lift a deny of the user's, so only asks are at stake.
pub(crate) fn reason(project: &[Rule], user: &[Rule]) -> Option<Reason> {
    let mut allows = project.iter().filter(|rule| is_grant(rule)).peekable();
    allows.peek()?;
    let baseline = Baseline::Trusting.rules();
    let loosens = |allow: &Rule| {
        // Nearly every rule that allows reading takes in `.env` files, without meaning to.
        let usual = baseline.iter().filter(|rule| rule.permission != "read" || allow.pattern.contains(".env"));
        let earlier: Vec<_> = usual.chain(user).filter(|rule| rule.overlaps(allow)).collect();
        let is_overruled = |at: usize| earlier[at + 1..].iter().any(|it| it.covers(allow) || it.covers(earlier[at]));
        (0..earlier.len()).any(|at| earlier[at].action == Action::Ask && !is_overruled(at))
    };
    Some(if allows.any(loosens) { Reason::Loosens } else { Reason::Allows })
}

/// An agent's list of tools is made of allow rules too, but they only narrow.
pub(super) fn is_grant(rule: &Rule) -> bool {
    rule.action == Action::Allow && rule.permission != LISTED_MCP
}
