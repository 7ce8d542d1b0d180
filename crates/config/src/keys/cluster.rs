//! `cluster`. Only the user's own sources count: a cloned repository must not be able to send tasks elsewhere.

use std::cell::RefCell;

use sprag_core::Scope;

use crate::field::{Field, Key};
use crate::sources::{self, Format, Layer};
use crate::{ConfigError, Environment, Secret, jsonc};

const KEYS: &[Key<ClusterSettings>] = &[
    ("postgres_url", |cluster, field| field.secret().map(|url| cluster.postgres_url = url)),
    ("temporal_address", |cluster, field| field.optional_text().map(|it| cluster.temporal_address = it)),
    ("temporal_namespace", |cluster, field| field.optional_text().map(|it| cluster.temporal_namespace = it)),
    ("temporal_api_key", |cluster, field| field.secret().map(|key| cluster.temporal_api_key = key)),
];

/// The servers that tasks run on. Variables outrank the settings.
#[derive(Clone, Debug, Default)]
pub struct ClusterSettings {
    /// There is a cluster if this is set. Temporal's own variables may be meant for other programs.
    pub postgres_url: Option<Secret>,
    pub temporal_address: Option<String>,
    pub temporal_namespace: Option<String>,
    pub temporal_api_key: Option<Secret>,
}

impl ClusterSettings {
    pub const POSTGRES_URL: &str = "SPRAG_POSTGRES_URL";

    /// Reads no project's files, so it is the same in every folder.
    pub fn load(env: &Environment) -> Result<Self, ConfigError> {
        let (mut cluster, warnings) = (Self::default(), RefCell::default());
        for layer in sources::sprag_layers_of_user(env)? {
            let Layer::Source(source) = layer else { continue };
            let Some(node) = jsonc::parse(&source.name, &source.text)? else { continue };
            let root = Field::root(&node, &source, env, &warnings);
            root.merge_keys(&mut cluster, &[("cluster", |cluster, field| field.merge_strictly(cluster, KEYS))])?;
        }
        Ok(cluster.with_variables(env))
    }

    fn with_variables(self, env: &Environment) -> Self {
        Self {
            postgres_url: env.get(Self::POSTGRES_URL).map(Secret::new).or(self.postgres_url),
            temporal_address: env.get("TEMPORAL_ADDRESS").map(Into::into).or(self.temporal_address),
            temporal_namespace: env.get("TEMPORAL_NAMESPACE").map(Into::into).or(self.temporal_namespace),
            temporal_api_key: env.get("TEMPORAL_API_KEY").map(Secret::new).or(self.temporal_api_key),
        }
    }

    /// Whoever has these can give every worker commands to run.
    pub fn secrets(&self, env: &Environment) -> Vec<Secret> {
        let Self { postgres_url, temporal_api_key, .. } = self.clone().with_variables(env);
        let key = temporal_api_key.filter(|_| postgres_url.is_some());
        postgres_url.into_iter().chain(key).collect()
    }
}

pub(super) fn merge(cluster: &mut ClusterSettings, field: &Field) -> Result<(), ConfigError> {
    if matches!(field.source.format, Format::Sprag(Scope::Global | Scope::Session)) {
        return field.merge_strictly(cluster, KEYS);
    }
    field.warn("this is ignored here; write it in your own settings, ~/.config/sprag/sprag.json");
    Ok(())
}
