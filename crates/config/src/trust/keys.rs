//! Which keys of a project's settings need trust. A key needs it unless it is listed here as harmless.

use super::part::Reason;
use super::parts::Parts;
use super::rules;
use crate::field::Field;
use crate::folders::starts_outside;
use crate::keys::{self, mcp, permission};
use crate::{BRIDGE_PROVIDER, ConfigError, Programs, ProviderSettings, Settings};

/// Compares the settings without the project, `user`, to those with it, `merged`.
pub(crate) struct SettingsReviewer<'a> {
    pub user: &'a Settings,
    pub merged: &'a Settings,
    pub parts: &'a mut Parts,
}

impl SettingsReviewer<'_> {
    pub(crate) fn source(&mut self, root: &Field) -> Result<(), ConfigError> {
        root.properties()?.filter(|(key, _)| keys::is_read(key)).try_for_each(|(key, field)| self.key(key, &field))
    }

    fn key(&mut self, key: &str, field: &Field) -> Result<(), ConfigError> {
        let (user, merged) = (self.user, self.merged);
        let reason = match key {
            // A project cannot set the first three, and the others are reviewed where they are read.
            "server" | "retention" | "cluster" | "hooks" | "gate" | "checkout" => return Ok(()),
            "model" | "small_model" | "fallback_models" => names_script(field).then_some(Reason::Program),
            "compaction" | "limits" | "retry" | "tasks" | "sources" | "terminal" | "policies" => None,
            // The library reviews what these come to.
            "default_agent" | "skills" => None,
            "agent" | "agents" | "mode" | "command" => {
                field.properties_if_object().into_iter().flatten().for_each(|(_, entry)| self.note(&entry, None));
                return Ok(());
            }
            "instructions" => {
                for entry in field.list(|entry| Ok(entry.clone()))? {
                    self.note(
                        &entry,
                        starts_outside(&entry.env.expand_home(&entry.text()?)).then_some(Reason::Outside),
                    );
                }
                return Ok(());
            }
            "sandbox" => loosens_sandbox(user, merged).then_some(Reason::Sandbox),
            "enabled_providers" => {
                widens(&user.enabled_providers, &merged.enabled_providers).then_some(Reason::Provider)
            }
            "disabled_providers" => {
                lacks_any(&merged.disabled_providers, &user.disabled_providers).then_some(Reason::Provider)
            }
            "provider" => return self.providers(field),
            "mcp" => return self.servers(field),
            "lsp" => return self.programs(field, &user.lsp, &merged.lsp),
            "formatter" => return self.programs(field, &user.formatters, &merged.formatters),
            "permission" | "permissions" | "tools" | "rules" => {
                rules::reason(&permission::rules_of(key, field)?, &user.rules)
            }
            _ => Some(Reason::Other),
        };
        self.note(field, reason);
        Ok(())
    }

    /// Whatever else a value does, a substitution in it needs trust.
    fn note(&mut self, field: &Field, reason: Option<Reason>) {
        let stopping = reason.filter(|reason| *reason != Reason::Allows);
        if let Some(reason) = stopping.or_else(|| substitutes(field).then_some(Reason::Substitutes)).or(reason) {
            self.parts.add_field(field, reason);
        }
    }

    fn providers(&mut self, providers: &Field) -> Result<(), ConfigError> {
        let unset = ProviderSettings::default();
        for (id, field) in providers.entries()?.into_iter().filter(|(id, _)| id != BRIDGE_PROVIDER) {
            let [user, merged] = [self.user, self.merged].map(|it| it.providers.get(&id).unwrap_or(&unset));
            let only_narrows = field.properties()?.all(|(key, _)| matches!(key, "whitelist" | "blacklist"))
                && !widens(&user.whitelist, &merged.whitelist)
                && !lacks_any(&merged.blacklist, &user.blacklist);
            self.note(&field, (!only_narrows).then_some(Reason::Provider));
        }
        Ok(())
    }

    fn servers(&mut self, servers: &Field) -> Result<(), ConfigError> {
        for (name, field) in mcp::entries(servers)? {
            match self.merged.mcp.get(&name).filter(|server| server.enabled) {
                Some(server) => self.note(&field, (self.user.mcp.get(&name) != Some(server)).then_some(Reason::Server)),
                // Of a server that is off, only the name goes anywhere.
                None if has_substitution(&field.path) => self.note(&field, None),
                None => {}
            }
        }
        Ok(())
    }

    fn programs(&mut self, field: &Field, user: &Programs, merged: &Programs) -> Result<(), ConfigError> {
        let turns_on = user.off && !merged.off;
        if turns_on || !field.is_object() {
            self.note(field, turns_on.then_some(Reason::Program));
            return Ok(());
        }
        for (name, field) in field.entries()? {
            let program = merged.named.get(&name).filter(|program| !merged.off && !program.disabled);
            let is_new = program.is_some_and(|it| *it != user.named.get(&name).cloned().unwrap_or_default());
            self.note(&field, is_new.then_some(Reason::Program));
        }
        Ok(())
    }
}

/// The scripted model plays a file of calls, so it is a program and none of the user's models.
pub(crate) fn names_script(models: &Field) -> bool {
    models.raw_json().contains("scripted/")
}

pub(crate) fn substitutes(field: &Field) -> bool {
    has_substitution(&field.path) || has_substitution(&field.raw_json())
}

fn has_substitution(text: &str) -> bool {
    text.contains("{env:") || text.contains("{file:")
}

fn loosens_sandbox(user: &Settings, merged: &Settings) -> bool {
    // Taken apart, so that a new field cannot be forgotten here.
    let (user, crate::SandboxSettings { enabled, network, writable, readable, env }) = (&user.sandbox, &merged.sandbox);
    (user.enabled && !enabled)
        || (!user.network && *network)
        || lacks_any(&user.writable, writable)
        || lacks_any(&user.readable, readable)
        || lacks_any(&user.env, env)
}

/// For lists of all that may be used. The bridge's name is meant for its host.
fn widens(user: &Option<Vec<String>>, merged: &Option<Vec<String>>) -> bool {
    let is_new = |name: &String| name != BRIDGE_PROVIDER && user.as_ref().is_some_and(|user| !user.contains(name));
    merged.iter().flatten().any(is_new)
}

fn lacks_any<T: PartialEq>(list: &[T], wanted: &[T]) -> bool {
    wanted.iter().any(|item| !list.contains(item))
}
