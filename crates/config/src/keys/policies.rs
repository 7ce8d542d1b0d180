//! OpenCode 2's `policies`, which take providers, MCP servers, skills and calls away whatever else allows them.

use sprag_core::{Action, Rule};

use super::permission::listed_permission;
use crate::ConfigError;
use crate::field::{Field, unknown_key};

const KEYS: [&str; 3] = ["action", "resource", "effect"];
const PROVIDER: &str = "provider.use";
const INTEGRATION: &str = "integration.use";
const MCP: &str = "mcp.use";
const SKILL: &str = "skill.use";

/// Each list is judged by itself, so an `allow` lifts only a `deny` before it in the same list.
#[derive(Clone, Debug, Default)]
pub struct Policies {
    /// A rule's permission is the policy's action.
    lists: Vec<Vec<Rule>>,
    /// The policies about calls, as permission rules.
    pub(crate) calls: Vec<Vec<Rule>>,
}

impl Policies {
    pub fn allow_provider(&self, id: &str) -> bool {
        // OpenCode 2 has one name for both halves of Vertex.
        let names = [id, if id == "google-vertex-anthropic" { "google-vertex" } else { id }];
        self.allow(PROVIDER, &names) && self.allow(INTEGRATION, &names)
    }

    pub fn allow_server(&self, name: &str) -> bool {
        self.allow(MCP, &[name])
    }

    /// OpenCode 2 knows a skill by its folder.
    pub(crate) fn allow_skill(&self, name: &str, folder: &str) -> bool {
        self.allow(SKILL, &[name, folder])
    }

    fn allow(&self, action: &str, names: &[&str]) -> bool {
        let applies = |rule: &&Rule| names.iter().any(|name| rule.covers(&Rule::new(action, *name, Action::Allow)));
        self.lists.iter().all(|list| list.iter().rfind(applies).is_none_or(|rule| rule.action == Action::Allow))
    }

    pub(super) fn merge(&mut self, list: &Field) -> Result<(), ConfigError> {
        let (mut uses, mut calls) = (Vec::new(), Vec::new());
        for policy in list.list(|policy| Ok(policy.clone()))? {
            let (action, resource, effect) = statement(&policy)?;
            // Before 2.2.3, these were kinds of integration.
            let (action, resource) = match (&*action, resource.split_once(':')) {
                (INTEGRATION, Some(("mcp", name))) => (MCP, name),
                (INTEGRATION, Some(("skill", name))) => (SKILL, name),
                (action, _) => (action, &*resource),
            };
            match action {
                PROVIDER | INTEGRATION | MCP | SKILL => uses.push(Rule::new(action, resource, effect)),
                "tool.use" | "permission" => calls.extend(call_rules(resource, effect, &policy)?),
                "websearch.use" if resource == "*" => calls.push(Rule::new("websearch", "*", effect)),
                // Sprag has none of OpenCode's search services, plugins or accounts to connect.
                "websearch.use" | "plugin.use" | "integration.connect" => {}
                _ if effect == Action::Allow => {}
                _ => return Err(policy.mistake("Sprag does not know this action, so it cannot enforce the policy")),
            }
        }
        self.lists.push(uses);
        self.calls.extend((!calls.is_empty()).then_some(calls));
        Ok(())
    }
}

fn statement(policy: &Field) -> Result<(String, String, Action), ConfigError> {
    if let Some((key, field)) = policy.properties()?.find(|(key, _)| !KEYS.contains(key)) {
        return Err(field.mistake(unknown_key(key, KEYS.into_iter())));
    }
    let [Some(action), Some(resource), Some(effect)] = KEYS.map(|key| policy.get(key)) else {
        return Err(policy.mistake(r#"needs all three of { "action": "mcp.use", "resource": "*", "effect": "deny" }"#));
    };
    let effect = effect.parse(r#""allow" or "deny""#, |text| match text {
        "allow" => Some(Action::Allow),
        "deny" => Some(Action::Deny),
        _ => None,
    })?;
    Ok((action.strict_text()?, resource.strict_text()?, effect))
}

/// The resource is one pattern for `PERMISSION:VALUE`, in which a wildcard may stand for the colon too.
fn call_rules(resource: &str, effect: Action, policy: &Field) -> Result<Vec<Rule>, ConfigError> {
    let mut rules = Vec::from_iter(resource.starts_with('*').then(|| Rule::new("*", resource, effect)));
    let (name, pattern) = resource.split_once(':').unwrap_or((resource, "*"));
    if name.contains(['*', '?']) {
        let written = Rule::new(name, policy.env.expand_home(pattern), effect);
        let aliases = [("shell", "bash"), ("subagent", "task")].into_iter().filter(|(alias, _)| written.governs(alias));
        rules.extend(aliases.map(|(_, own)| Rule::new(own, &written.pattern, effect)));
        rules.push(written);
    } else if effect == Action::Deny || resource.contains(':') {
        rules.push(Rule::new(listed_permission(name, effect, policy)?, policy.env.expand_home(pattern), effect));
    }
    Ok(rules)
}
