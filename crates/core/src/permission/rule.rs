//! Permission rules, in the two forms that people write.

use serde::{Deserialize, Serialize};

use super::pattern::{matches, may_overlap};

/// Ordered from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

/// One entry of an ordered list, in which the last match wins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub permission: String,
    pub pattern: String,
    pub action: Action,
}

impl Rule {
    pub fn new(permission: impl Into<String>, pattern: impl Into<String>, action: Action) -> Self {
        Self { permission: permission.into(), pattern: pattern.into(), action }
    }

    /// `network` rules count among those of `webfetch` and `websearch`.
    pub fn governs(&self, permission: &str) -> bool {
        matches(&self.permission, permission)
            || (self.permission == "network" && ["webfetch", "websearch"].contains(&permission))
    }

    /// Whether it matches every call that `other` matches.
    pub fn covers(&self, other: &Self) -> bool {
        self.governs(&other.permission) && matches(&self.pattern, &other.pattern)
    }

    /// Whether some call might match both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let shares_permission = may_overlap(&self.permission, &other.permission)
            || self.governs(&other.permission)
            || other.governs(&self.permission);
        shares_permission && may_overlap(&self.pattern, &other.pattern)
    }
}

/// Ordered from the widest to the narrowest, which wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Global,
    Project,
    #[default]
    Session,
}

/// A rule whose rank comes from its scope and specificity instead of its place in a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NativeRule {
    /// A tool, a kind of tool, a permission, or `*`.
    pub tool: String,
    #[serde(default = "anything")]
    pub pattern: String,
    pub action: Action,
    #[serde(default)]
    pub scope: Scope,
}

fn anything() -> String {
    "*".into()
}

impl NativeRule {
    /// Sorts by scope, then specificity. Between equals the stricter wins.
    pub fn into_ordered(mut rules: Vec<Self>) -> Vec<Rule> {
        let literal = |text: &str| text.chars().filter(|c| !matches!(c, '*' | '?')).count();
        rules.sort_by_key(|rule| (rule.scope, !rule.tool.contains('*'), literal(&rule.pattern), rule.action));
        let ordered = rules.iter().map(|rule| {
            let permission = match &*rule.tool {
                "execute" => "bash",
                tool => crate::permission_of(tool),
            };
            Rule::new(permission, &rule.pattern, rule.action)
        });
        ordered.collect()
    }
}
