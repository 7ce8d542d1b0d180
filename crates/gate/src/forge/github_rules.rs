//! The checks that GitHub requires before a merge into a branch, from classic protection and from rulesets.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::api::encode;
use super::{Forge, ForgeError};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Required {
    /// With `app`, only that app's check counts.
    Check {
        name: String,
        app: Option<u64>,
    },
    Workflow {
        path: String,
    },
}

#[derive(Deserialize)]
struct Branch {
    protection: Option<Protection>,
}

#[derive(Deserialize)]
struct Protection {
    required_status_checks: Option<ProtectionChecks>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProtectionChecks {
    enforcement_level: String,
    /// The older form of `checks`.
    contexts: Vec<String>,
    checks: Vec<NamedCheck>,
}

#[derive(Deserialize)]
struct NamedCheck {
    context: String,
    /// Any app will do if this is missing or -1.
    #[serde(alias = "integration_id")]
    app_id: Option<i64>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Rule {
    RequiredStatusChecks {
        parameters: Option<RuleChecks>,
    },
    Workflows {
        parameters: Option<RuleWorkflows>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct RuleChecks {
    required_status_checks: Vec<NamedCheck>,
}

#[derive(Deserialize)]
struct RuleWorkflows {
    workflows: Vec<Workflow>,
}

#[derive(Deserialize)]
struct Workflow {
    path: String,
}

pub(super) async fn required(forge: &Forge, branch: &str) -> Result<BTreeSet<Required>, ForgeError> {
    let (Forge { api, root, .. }, branch) = (forge, encode(branch));
    let mut required = BTreeSet::new();
    // Only an administrator may read `branches/NAME/protection`, but the branch shows this part to any reader.
    let Branch { protection } = api.get(&format!("{root}/branches/{branch}")).await?;
    if let Some(classic) =
        protection.and_then(|it| it.required_status_checks).filter(|it| it.enforcement_level != "off")
    {
        let older = classic.contexts.into_iter().map(|context| NamedCheck { context, app_id: None });
        required.extend(older.chain(classic.checks).map(Required::from));
    }
    let rules = match api.list(&format!("{root}/rules/branches/{branch}"), "").await {
        // An Enterprise server from before rulesets.
        Err(ForgeError::Refused { http_status: Some(404), .. }) => Vec::new(),
        // A private repository on a free plan has none. Only the words tell this from a rate limit.
        Err(ForgeError::Refused { http_status: Some(403), message, .. }) if message.contains("Upgrade to GitHub") => {
            Vec::new()
        }
        rules => rules?,
    };
    for rule in rules {
        match rule {
            Rule::RequiredStatusChecks { parameters: Some(it) } => {
                required.extend(it.required_status_checks.into_iter().map(Required::from));
            }
            Rule::Workflows { parameters: Some(it) } => {
                required.extend(it.workflows.into_iter().map(|Workflow { path }| Required::Workflow { path }));
            }
            _ => {}
        }
    }
    Ok(required)
}

impl From<NamedCheck> for Required {
    fn from(NamedCheck { context, app_id }: NamedCheck) -> Self {
        Self::Check { name: context, app: app_id.and_then(|id| id.try_into().ok()) }
    }
}
