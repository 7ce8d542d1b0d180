//! Keeps provider keys and server credentials out of commands, and out of what tools report.

use std::path::Path;

use sprag_config::{Environment, Secret, Settings};
use sprag_core::Event;
use sprag_providers::Catalog;

use crate::{Engine, Error};

/// What stands where a secret was.
pub const MASK: &str = "[secret hidden]";

pub(crate) struct Secrets {
    ours: Vec<Secret>,
    /// Hidden in output only: a command such as `gh` needs the token that the user also gave to a server.
    of_mcp: Vec<Secret>,
}

/// Every key and credential that a folder's settings can reach.
pub fn secrets_in(directory: &Path, env: &Environment) -> Result<Vec<Secret>, Error> {
    let settings = Settings::load(directory, env)?;
    let Secrets { ours, of_mcp } = Secrets::gather(&Catalog::new(&settings, env), &settings, env);
    Ok([ours, of_mcp].concat())
}

impl Engine {
    /// Masks the keys that a folder's settings can reach.
    pub fn hide_secrets<'a>(&self, directory: &str, texts: impl Iterator<Item = &'a mut String>) -> Result<(), Error> {
        let secrets = Secrets::of(self, directory)?;
        texts.for_each(|text| secrets.hide(text));
        Ok(())
    }
}

impl Secrets {
    pub(crate) fn of(engine: &Engine, directory: &str) -> Result<Self, Error> {
        let settings = engine.settings(directory)?;
        Ok(Self::gather(&Catalog::new(&settings, engine.env()), &settings, engine.env()))
    }

    pub(crate) fn gather(catalog: &Catalog, settings: &Settings, env: &Environment) -> Self {
        let password = env.server_password().map(Secret::new);
        Self {
            ours: catalog.secrets().into_iter().chain(settings.tokens.values().cloned()).chain(password).collect(),
            of_mcp: settings.mcp.values().flat_map(sprag_mcp::secrets_of).collect(),
        }
    }

    pub(crate) fn command_env(&self, env: &Environment) -> Vec<(String, String)> {
        let holds_secret = |name: &str, value: &str| {
            let is_for_secrets = ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.contains(word));
            name == "OPENCODE_AUTH_CONTENT"
                || distinctive(&self.ours).any(|secret| value.contains(secret))
                || (is_for_secrets && self.ours.iter().any(|secret| secret.expose() == value))
        };
        env.iter()
            .filter(|(name, value)| !holds_secret(name, value))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    pub(crate) fn hide(&self, text: &mut String) {
        for secret in self.distinctive() {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
            }
        }
    }

    /// Takes what may be shown from a text that is still growing. An end that could be the start of a secret stays.
    pub(crate) fn take_shown(&self, growing: &mut String) -> String {
        self.hide(growing);
        let begun = |secret: &str| {
            let starts = secret.char_indices().rev().map(|(length, _)| &secret[..length]);
            starts.filter(|start| growing.ends_with(start)).map(str::len).next()
        };
        let kept = self.distinctive().filter_map(begun).max().unwrap_or(0);
        growing.drain(..growing.len() - kept).collect()
    }

    pub(crate) fn hide_in(&self, event: &mut Event) {
        match event {
            Event::CallFinished { outcome, .. } => {
                outcome.diff.iter_mut().chain([&mut outcome.text]).for_each(|text| self.hide(text))
            }
            Event::PermissionAsked(request) => request.diff.iter_mut().for_each(|text| self.hide(text)),
            _ => {}
        }
    }

    /// Artifacts are served as they are, so one that holds a secret is rewritten, or else removed.
    pub(crate) async fn hide_in_file(&self, path: &Path) {
        let Ok(bytes) = tokio::fs::read(path).await else { return };
        let mut text = String::from_utf8_lossy(&bytes).into_owned();
        if self.distinctive().any(|secret| text.contains(secret)) {
            self.hide(&mut text);
            if tokio::fs::write(path, text).await.is_err() {
                let _ = tokio::fs::remove_file(path).await;
            }
        }
    }

    fn distinctive(&self) -> impl Iterator<Item = &str> {
        distinctive(&self.ours).chain(distinctive(&self.of_mcp))
    }
}

/// Local servers are given keys such as `placeholder`, and hiding that word would garble source files.
fn distinctive(secrets: &[Secret]) -> impl Iterator<Item = &str> {
    let is_distinctive = |key: &&str| key.len() >= 20 || (key.len() >= 8 && key.contains(|c: char| c.is_ascii_digit()));
    secrets.iter().map(Secret::expose).filter(is_distinctive)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_wherever_live_output_is_cut() {
        let secrets = Secrets { ours: vec![Secret::new("sk-sk-é-0123456789")], of_mcp: Vec::new() };
        let output = "sk-sk-sk-é-0123456789, not sk-sk-é!\n";
        for (cut, _) in output.char_indices() {
            let (mut growing, mut shown) = (String::new(), String::new());
            for piece in [&output[..cut], &output[cut..]] {
                growing += piece;
                shown += &secrets.take_shown(&mut growing);
            }
            assert_eq!(shown, "sk-[secret hidden], not sk-sk-é!\n", "cut at {cut}");
        }
    }
}
