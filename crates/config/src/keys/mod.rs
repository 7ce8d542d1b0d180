//! The top-level keys. Each source is merged into a `Draft` in turn, so a new key is a row here and its reader.

mod permission;
mod provider;
mod server;

use std::cell::RefCell;
use std::path::Path;

use sprag_core::{NativeRule, Rule};

use crate::field::{Field, Key};
use crate::sources::{self, Format};
use crate::{ConfigError, Environment, Settings, jsonc};

#[derive(Default)]
struct Draft {
    settings: Settings,
    tool_switches: Vec<Rule>,
    permissions: Vec<Rule>,
    native_rules: Vec<NativeRule>,
    tokens: server::Tokens,
}

const KEYS: &[Key<Draft>] = &[
    ("$schema", |_, _| Ok(())),
    ("model", |draft, field| provider::model_id(field).map(|model| draft.settings.model = model)),
    ("provider", |draft, field| provider::merge(&mut draft.settings.providers, field)),
    ("enabled_providers", |draft, field| {
        field.list(Field::text).map(|ids| draft.settings.enabled_providers = Some(ids))
    }),
    ("disabled_providers", |draft, field| field.list(Field::text).map(|ids| draft.settings.disabled_providers = ids)),
    ("permission", |draft, field| permission::ordered(&mut draft.permissions, field)),
    ("tools", |draft, field| permission::tool_switches(&mut draft.tool_switches, field)),
    ("rules", |draft, field| permission::native(&mut draft.native_rules, field)),
    ("server", |draft, field| server::merge(&mut draft.tokens, field)),
];

impl Settings {
    /// Reads and merges every source that applies to `directory`. Nothing is cached.
    pub fn load(directory: &Path, env: &Environment) -> Result<Self, ConfigError> {
        let mut warnings = RefCell::default();
        let mut draft = Draft::default();
        for source in sources::find(directory, env, warnings.get_mut())? {
            let Some(node) = jsonc::parse(&source.name, &source.text)? else { continue };
            let root = Field::root(&node, &source, env, &warnings);
            match source.format {
                Format::Permission => permission::ordered(&mut draft.permissions, &root)?,
                Format::OpenCode | Format::Sprag(_) => root.merge_keys(&mut draft, KEYS)?,
            }
        }
        let rules = [draft.tool_switches, draft.permissions, NativeRule::into_ordered(draft.native_rules)];
        Ok(Self {
            rules: rules.into_iter().flatten().collect(),
            tokens: draft.tokens.distinct()?,
            warnings: warnings.into_inner(),
            ..draft.settings
        })
    }
}
