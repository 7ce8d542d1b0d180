//! Keeps a project's rules from loosening the user's, and tells when they would.
//!
//! Comparing patterns only decides whether to ask for trust. What holds is decided for each call, by the policy.

use sprag_core::{Action, Baseline, Mode, Policy, Rule};

use super::part::Reason;
use super::safeguards::{Safeguards, UserRules};
use crate::{Agent, ConfigError, LISTED_MCP, Settings, claude};

impl UserRules {
    pub(crate) fn of(user: &Settings) -> Self {
        let agents = user.library.agents.iter().map(|agent| (agent.name.clone(), agent.rules.clone()));
        Self { general: user.rules.clone(), by_agent: agents.collect() }
    }
}

impl Settings {
    /// The policy for an agent's turn. `session` are the rules that the caller gave, which come last.
    pub fn policy(&self, mode: Mode, baseline: Baseline, agent: &Agent, session: &[Rule]) -> Policy {
        let Safeguards { restrictions, user, is_trusted, .. } = &self.safeguards;
        let policy = Policy::new(mode, baseline, [&agent.built_in_rules, &self.rules, &agent.rules, session].concat());
        let policy = restrictions.iter().fold(policy, |policy, list| {
            let (literal, others) = list.iter().cloned().partition(claude::is_literal);
            policy.with_literal_restrictions(literal).with_restrictions(others)
        });
        let Some(UserRules { general, by_agent }) = user else { return policy };
        let users = [&general[..], by_agent.get(&agent.name).map_or(&[][..], Vec::as_slice), session].concat();
        if *is_trusted {
            return policy.with_ceiling(users);
        }
        let unmatched = vec![Rule::new("*", "*", Action::Ask)];
        policy.with_restrictions([unmatched, baseline.rules(), agent.built_in_rules.clone(), users].concat())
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
