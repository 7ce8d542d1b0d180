//! All that the settings say about what a turn may do. A turn records it, so that it never goes on under looser rules.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Action, Baseline, Mode, Policy, Rule, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuleSet {
    /// The user's and the project's together.
    #[serde(skip_serializing_if = "is_default")]
    pub merged: AgentRules,
    /// The rules as they would be without the project. `None` where no project has a say.
    #[serde(skip_serializing_if = "is_default")]
    pub users: Option<AgentRules>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_trusted: bool,
    /// See [`Policy::with_restrictions`].
    #[serde(skip_serializing_if = "is_default")]
    pub restrictions: Vec<Vec<Rule>>,
    /// See [`Policy::with_literal_restrictions`].
    #[serde(skip_serializing_if = "is_default")]
    pub literal_restrictions: Vec<Vec<Rule>>,
    #[serde(skip_serializing_if = "is_default")]
    pub sandbox: SandboxSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentRules {
    /// For every agent.
    #[serde(skip_serializing_if = "is_default")]
    pub general: Vec<Rule>,
    #[serde(skip_serializing_if = "is_default")]
    pub by_agent: BTreeMap<String, Vec<Rule>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SandboxSettings {
    pub enabled: bool,
    pub network: bool,
    /// Further absolute paths that commands may write to.
    pub writable: Vec<PathBuf>,
    /// Absolute paths of credentials that commands may read.
    pub readable: Vec<PathBuf>,
    /// Variables that commands get although their names mark a secret.
    pub env: Vec<String>,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self { enabled: true, network: true, writable: Vec::new(), readable: Vec::new(), env: Vec::new() }
    }
}

impl SandboxSettings {
    /// Leaves only what both allow.
    pub fn narrow_to(&mut self, other: &Self) {
        // Without a sandbox every file is within reach, whatever the lists say.
        if self.enabled && other.enabled {
            self.writable = shared_paths(&self.writable, &other.writable);
            self.readable = shared_paths(&self.readable, &other.readable);
        } else if other.enabled {
            (self.enabled, self.writable, self.readable) = (true, other.writable.clone(), other.readable.clone());
        }
        self.network &= other.network;
        self.env.retain(|name| other.env.contains(name));
    }
}

fn shared_paths(ours: &[PathBuf], theirs: &[PathBuf]) -> Vec<PathBuf> {
    let is_within = |path: &PathBuf, folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
    let deeper = theirs.iter().filter(|path| is_within(path, ours) && !ours.contains(path));
    ours.iter().filter(|path| is_within(path, theirs)).chain(deeper).cloned().collect()
}

impl AgentRules {
    fn of(&self, agent: &str, session: &[Rule]) -> Vec<Rule> {
        [&self.general[..], self.by_agent.get(agent).map_or(&[][..], Vec::as_slice), session].concat()
    }
}

impl RuleSet {
    /// `built_in` are Sprag's own rules for the agent, which come first. `session` are the caller's, which come last.
    pub fn policy(&self, mode: Mode, baseline: Baseline, agent: &str, built_in: &[Rule], session: &[Rule]) -> Policy {
        let policy = Policy::new(mode, baseline, [built_in, &self.merged.of(agent, session)].concat());
        let policy = self.restrictions.iter().cloned().fold(policy, Policy::with_restrictions);
        let policy = self.literal_restrictions.iter().cloned().fold(policy, Policy::with_literal_restrictions);
        let Some(users) = self.users.as_ref().map(|users| users.of(agent, session)) else { return policy };
        if self.is_trusted {
            return policy.with_ceiling(users);
        }
        let unmatched = vec![Rule::new("*", "*", Action::Ask)];
        policy.with_restrictions([unmatched, baseline.rules(), built_in.to_vec(), users].concat())
    }
}
