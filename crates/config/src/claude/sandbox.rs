//! Claude Code's `sandbox`. Its paths become rules, and what Sprag cannot enforce stops the run.

use std::cell::RefCell;

use serde_json::{Value, json};
use sprag_core::{Action, CREDENTIALS, Rule};

use super::paths::BaseDirs;
use crate::field::Field;
use crate::sources::{Format, Layer};
use crate::{ConfigError, Environment, SandboxSettings, Secrets, jsonc};

const DENIALS: [&str; 3] = ["filesystem.denyRead", "filesystem.denyWrite", "network.deniedDomains"];
const DENYING_WORDS: [&str; 4] = ["deny", "denied", "block", "disallow"];
const NO_HOST_LISTS: &str = r#"Sprag cannot limit commands to some hosts. Put "sandbox": {"network": false} in Sprag's settings, with the sandbox on, to keep them off the network, or "sandbox": {"network": true} in your own ~/.config/sprag/sprag.json to let them reach every host"#;

/// Calls `visit` with each value that is set, and its name, such as `network.allowedDomains`.
fn each_value(
    sandbox: &Field,
    mut visit: impl FnMut(&str, &Field) -> Result<(), ConfigError>,
) -> Result<(), ConfigError> {
    for (key, field) in sandbox.properties_if_object().into_iter().flatten().filter(|(_, it)| !it.is_null()) {
        let Some(inner) = field.properties_if_object() else {
            visit(key, &field)?;
            continue;
        };
        inner.filter(|(_, it)| !it.is_null()).try_for_each(|(name, it)| visit(&format!("{key}.{name}"), &it))?;
    }
    Ok(())
}

/// Two lists, so that `allowRead` makes exceptions to `denyRead` alone.
pub(super) fn rules(sandbox: &Field, bases: &BaseDirs) -> Result<[Vec<Rule>; 2], ConfigError> {
    let (mut reads, mut others) = (Vec::new(), Vec::new());
    each_value(sandbox, |name, field| {
        let paths = |permission, action| field.list(|it| of_path(&it.text()?, permission, action, it, bases));
        match name {
            "filesystem.denyRead" => reads.extend(paths("read", Action::Deny)?),
            "filesystem.allowRead" => reads.extend(paths("read", Action::Allow)?),
            "filesystem.denyWrite" => others.extend(paths("edit", Action::Deny)?.into_iter().flat_map(|it| it.1)),
            "credentials.files" => {
                let files = field.list(|it| of_path(&named(it, "path")?, "read", Action::Deny, it, bases))?;
                others.extend(files.into_iter().flat_map(|it| it.1));
            }
            "credentials.envVars" => others
                .extend(field.list(|it| Ok(Rule::new(CREDENTIALS, format!("${}", named(it, "name")?), Action::Deny)))?),
            _ => refuse_misplaced(name, field)?,
        }
        Ok(())
    })?;
    // The narrower path wins, and between equals the exception.
    reads.sort_by_key(|(depth, rules)| (*depth, rules.iter().any(|rule| rule.action == Action::Allow)));
    Ok([reads.into_iter().flat_map(|it| it.1).collect(), others])
}

/// The rules, and how deep the path lies. Unlike in a permission rule, one slash starts at the root.
fn of_path(
    path: &str,
    permission: &str,
    action: Action,
    field: &Field,
    bases: &BaseDirs,
) -> Result<(usize, Vec<Rule>), ConfigError> {
    if path.is_empty() {
        return Err(field.expected("a path"));
    }
    let path = field.env.expand_home(path.strip_suffix("**").filter(|it| it.ends_with('/')).unwrap_or(path));
    let rules_of = |glob: &str| bases.rules(&[permission], glob, action, field);
    let rules = match path.strip_prefix('/') {
        Some(rest) => rules_of(&format!("//{}", rest.trim_start_matches('/')))?,
        // In the user's file it starts at `~/.claude`, though people mostly mean the project.
        None => [rules_of(&path)?, rules_of(&format!("/{}", path.trim_start_matches("./")))?].concat(),
    };
    let depth = if path.contains('*') { usize::MAX } else { bases.worktree.join(&path).components().count() };
    Ok((depth, rules))
}

/// An entry such as `{ "path": "~/.aws", "mode": "deny" }`.
fn named(entry: &Field, key: &str) -> Result<String, ConfigError> {
    let written = entry.as_written();
    let name = written[key].as_str().or(written.as_str());
    name.map(Into::into).ok_or_else(|| entry.expected(&format!(r#"{{ "{key}": "…", "mode": "deny" }}"#)))
}

fn refuse_misplaced(name: &str, field: &Field) -> Result<(), ConfigError> {
    let key = name.rsplit('.').next().unwrap_or(name).to_lowercase();
    let denies = DENYING_WORDS.iter().any(|word| key.starts_with(word)) && is_set(&field.as_written());
    if denies && !DENIALS.contains(&name) {
        return Err(field.mistake(format!("this looks like a restriction; Sprag knows {}", DENIALS.join(", "))));
    }
    Ok(())
}

fn is_set(value: &Value) -> bool {
    *value != false && *value != json!([])
}

/// What the files ask for that no rule can express. Claude Code merges them, so another may switch the sandbox on.
#[derive(Default)]
pub(crate) struct Unenforced {
    is_on: bool,
    /// A project cannot switch off what the user has switched on.
    is_on_for_user: bool,
    network: Option<ConfigError>,
    variables: Vec<(String, ConfigError)>,
}

impl Unenforced {
    pub(crate) fn add(&mut self, root: &Field) -> Result<(), ConfigError> {
        let mut sandboxes = root.properties()?.filter(|(key, _)| *key == "sandbox");
        sandboxes.try_for_each(|(_, sandbox)| each_value(&sandbox, |name, field| self.add_value(name, field)))
    }

    fn add_value(&mut self, name: &str, field: &Field) -> Result<(), ConfigError> {
        let value = field.as_written();
        let limits_network = match name {
            "enabled" => {
                self.is_on = field.boolean()?;
                if field.source.project.is_none() {
                    self.is_on_for_user = self.is_on;
                }
                false
            }
            "credentials.envVars" => {
                let problem = "Sprag would give this variable to commands; unset it, or take it out of sandbox.env";
                self.variables.extend(field.list(|it| Ok((named(it, "name")?, it.mistake(problem))))?);
                false
            }
            "network" => value == false,
            "network.allowedDomains" => !value.as_array().is_some_and(|hosts| hosts.contains(&json!("*"))),
            "network.deniedDomains"
            | "network.allowManagedDomainsOnly"
            | "network.strictAllowlist"
            | "network.httpProxyPort"
            | "network.socksProxyPort" => is_set(&value),
            _ => false,
        };
        if limits_network {
            self.network.get_or_insert_with(|| field.mistake(NO_HOST_LISTS));
        }
        Ok(())
    }

    pub(crate) fn check(self, own: &SandboxSettings, layers: &[&Layer], env: &Environment) -> Result<(), ConfigError> {
        if !self.is_on && !self.is_on_for_user {
            return Ok(());
        }
        if let Some(error) = self.network
            && (own.network || !own.enabled)
            && !user_opens_network(layers, env)?
        {
            return Err(error);
        }
        if self.variables.is_empty() {
            return Ok(());
        }
        let passed = Secrets::new(env, &[], &[], &own.env).command_env(&[]);
        let is_passed = |name: &str| passed.iter().any(|(it, value)| it == name && !value.is_empty());
        self.variables.into_iter().find(|(name, _)| is_passed(name)).map_or(Ok(()), |(_, error)| Err(error))
    }
}

/// Whether the user has written `"network": true`, which is also the default.
fn user_opens_network(layers: &[&Layer], env: &Environment) -> Result<bool, ConfigError> {
    let (mut opens, warnings) = (false, RefCell::default());
    for layer in layers.iter().filter(|layer| layer.project().is_none()) {
        let Layer::Source(source) = layer else { continue };
        if matches!(source.format, Format::Sprag(_) | Format::OpenCode)
            && let Some(node) = jsonc::parse(&source.name, &source.text)?
        {
            let root = Field::root(&node, source, env, &warnings);
            for (_, sandbox) in root.properties()?.filter(|(key, _)| *key == "sandbox") {
                each_value(&sandbox, |name, field| match name {
                    "network" => field.boolean().map(|it| opens = it),
                    _ => Ok(()),
                })?;
            }
        }
    }
    Ok(opens)
}
