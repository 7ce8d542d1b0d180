//! Gathers the secrets that a folder's settings can reach.

use std::borrow::Cow;
use std::path::Path;

use sprag_config::{Environment, Secret, Secrets, Settings};
use sprag_core::Mask;
use sprag_process::shortage;
use sprag_providers::Catalog;

use crate::Engine;

/// Settings that cannot be read are reported by whoever needs them. Here the user's own stand in for them.
pub fn secrets_in(directory: &Path, env: &Environment) -> Secrets {
    let read = || {
        let settings =
            Settings::load_or_users(directory, env).or_else(|_| Settings::load("/".as_ref(), env)).unwrap_or_default();
        gather(&Catalog::new(&settings, env), &settings, env)
    };
    shortage::check(read).unwrap_or_else(|_| Secrets::incomplete(env))
}

pub(crate) fn gather(catalog: &Catalog, settings: &Settings, env: &Environment) -> Secrets {
    let password = env.server_password().map(Secret::new);
    let own = catalog.secrets().into_iter().chain(settings.tokens.values().cloned()).chain(password);
    let own: Vec<_> = own.chain(settings.cluster.secrets(env)).collect();
    // A variable that the settings replace is still a secret.
    let replaced = settings.variables.keys().filter(|name| Secret::is_suggested_by(name));
    let replaced = replaced.filter_map(|name| env.get(name)).map(Secret::new);
    let others: Vec<_> = settings.mcp.values().flat_map(sprag_mcp::secrets_of).chain(replaced).collect();
    Secrets::new(&settings.with_variables(env), &own, &others, &settings.sandbox.env)
}

impl Engine {
    /// Hides every secret that is known in a folder.
    pub fn mask(&self, directory: &str) -> Mask {
        secrets_in(directory.as_ref(), self.env()).mask(directory.as_ref())
    }
}

/// Artifacts are served as they are, so one that holds a secret is rewritten. If that fails, it is removed.
pub(crate) async fn hide_in_file(mask: &Mask, path: &Path) {
    let hide = async {
        match mask.hidden(&tokio::fs::read(path).await?) {
            Cow::Owned(masked) => tokio::fs::write(path, masked).await,
            Cow::Borrowed(_) => Ok(()),
        }
    };
    if hide.await.is_err() {
        let _ = tokio::fs::remove_file(path).await;
    }
}
