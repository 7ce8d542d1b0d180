//! The top-level keys. Each source is merged into a `Draft` in turn, so a new key is a row here, its reader,
//! and its entry in `sprag.schema.json`.

mod limits;
pub(crate) mod mcp;
pub(crate) mod permission;
pub(crate) mod programs;
pub(crate) mod provider;
mod public;
pub(crate) mod retention;
mod sandbox;
mod server;
pub(crate) mod tool_names;
mod unsupported;

use std::cell::RefCell;

use sprag_core::{ModelId, NativeRule};

use self::permission::Written;
use crate::field::{Field, Key, MAX_WARNINGS, nearest};
use crate::sources::{Format, Layer};
use crate::{CompactionSettings, ConfigError, Environment, Settings, jsonc};

#[derive(Default)]
struct Draft {
    settings: Settings,
    tool_switches: Vec<Written>,
    permissions: Vec<Written>,
    native_rules: Vec<NativeRule>,
    tokens: server::Tokens,
    mcp: mcp::Servers,
    unsupported: unsupported::Unsupported,
}

const KEYS: &[Key<Draft>] = &[
    ("model", |draft, field| provider::merge_model(&mut draft.settings.model, field)),
    ("small_model", |draft, field| provider::merge_model(&mut draft.settings.small_model, field)),
    ("fallback_models", |draft, field| fallback_models(&mut draft.settings.fallback_models, field)),
    ("compaction", |draft, field| field.merge_keys(&mut draft.settings.compaction, COMPACTION)),
    ("default_agent", |draft, field| field.optional_text().map(|name| draft.settings.default_agent = name)),
    ("instructions", |draft, field| instructions(&mut draft.settings.instructions, field)),
    ("sandbox", |draft, field| sandbox::merge(&mut draft.settings.sandbox, field)),
    ("lsp", |draft, field| programs::merge_servers(&mut draft.settings.lsp, field)),
    ("formatter", |draft, field| programs::merge_formatters(&mut draft.settings.formatters, field)),
    ("limits", |draft, field| limits::merge(&mut draft.settings.limits, field)),
    ("retention", |_, field| retention::check(field)),
    ("provider", |draft, field| provider::merge(&mut draft.settings.providers, field)),
    ("enabled_providers", |draft, field| {
        field.list(Field::text).map(|ids| draft.settings.enabled_providers = Some(ids))
    }),
    ("disabled_providers", |draft, field| field.list(Field::text).map(|ids| draft.settings.disabled_providers = ids)),
    ("mcp", |draft, field| draft.mcp.merge(field)),
    ("permission", |draft, field| permission::ordered(&mut draft.permissions, field)),
    ("permissions", |draft, field| permission::ordered(&mut draft.permissions, field)),
    ("tools", |draft, field| permission::tool_switches(&mut draft.tool_switches, field)),
    ("rules", |draft, field| permission::native(&mut draft.native_rules, field)),
    // OpenCode's `server` configures OpenCode's own server.
    (
        "server",
        |draft, field| {
            if field.is_sprags() { server::merge(&mut draft.tokens, field) } else { unsupported(draft, field) }
        },
    ),
    // The library's.
    ("agent", pass),
    ("agents", pass),
    ("mode", pass),
    ("command", pass),
    ("skills", pass),
    // The gate's.
    ("gate", pass),
    // For editors and clients.
    ("$schema", pass),
    ("username", pass),
    ("autoupdate", pass),
    ("attachment", unsupported),
    ("autoshare", unsupported),
    ("enterprise", unsupported),
    ("experimental", |draft, field| permission::refuse_policies(field).and_then(|()| unsupported(draft, field))),
    ("plugin", unsupported),
    ("reference", unsupported),
    ("references", unsupported),
    ("share", unsupported),
    ("shell", unsupported),
    ("snapshot", unsupported),
    ("subagent_depth", unsupported),
    ("tool_output", unsupported),
];

/// The first of the keys above whose value Sprag makes no use of. The others follow it.
const FIRST_UNUSED: &str = "$schema";

/// A slip in one of these would drop a restriction.
const RESTRICTING: [&str; 8] =
    ["permission", "permissions", "tools", "rules", "sandbox", "limits", "enabled_providers", "disabled_providers"];

pub(crate) fn is_read(key: &str) -> bool {
    KEYS.iter().take_while(|(known, _)| *known != FIRST_UNUSED).any(|(known, _)| *known == key)
}

fn refuse_slips(root: &Field) -> Result<(), ConfigError> {
    for (key, field) in root.properties()?.filter(|(key, _)| KEYS.iter().all(|(known, _)| known != key)) {
        if let Some(meant) = nearest(key, RESTRICTING.into_iter()) {
            return Err(field.mistake(format!("Sprag does not know this key; did you mean \"{meant}\"?")));
        }
        let is_rule = |value: &serde_json::Value| value == "deny" || value == "ask";
        let value = field.as_written();
        if matches!(key, "deny" | "ask")
            || is_rule(&value)
            || value.as_object().is_some_and(|it| it.values().any(is_rule))
        {
            return Err(field.mistake("this looks like a rule; move it under \"permission\""));
        }
    }
    Ok(())
}

const COMPACTION: &[Key<CompactionSettings>] = &[
    ("auto", |compaction, field| field.boolean().map(|auto| compaction.auto = auto)),
    ("reserved", |compaction, field| {
        field.whole_number("a number of tokens").map(|it| compaction.reserved_tokens = Some(it))
    }),
];

fn fallback_models(models: &mut Vec<ModelId>, field: &Field) -> Result<(), ConfigError> {
    models.clear();
    for model in field.list(|model| model.parse("PROVIDER/MODEL", |text| text.parse().ok()))? {
        if !models.contains(&model) {
            models.push(model);
        }
    }
    Ok(())
}

fn pass(_: &mut Draft, _: &Field) -> Result<(), ConfigError> {
    Ok(())
}

fn unsupported(draft: &mut Draft, field: &Field) -> Result<(), ConfigError> {
    draft.unsupported.key(field);
    Ok(())
}

fn instructions(entries: &mut Vec<String>, field: &Field) -> Result<(), ConfigError> {
    for (entry, field) in field.list(|entry| Ok((entry.text()?, entry.clone())))? {
        let entry = field.env.expand_home(&entry);
        if entry.contains("://") {
            field.warn("Sprag does not fetch instructions; save the text in a file and name that");
        } else if !entry.is_empty() && !entries.contains(&entry) {
            entries.push(entry);
        }
    }
    Ok(())
}

/// Merges the sources among `layers`. Nothing is checked for trust here.
pub(crate) fn merge(layers: &[&Layer], env: &Environment, warnings: Vec<String>) -> Result<Settings, ConfigError> {
    let warnings = RefCell::new(warnings);
    let mut draft = Draft::default();
    let mut public = public::defaults(env);
    for layer in layers {
        if let Layer::Folder(folder, _) = layer {
            draft.unsupported.folder(folder);
        }
        let Layer::Source(source) = layer else { continue };
        if source.format == Format::Claude {
            continue;
        }
        let Some(node) = jsonc::parse(&source.name, &source.text)? else { continue };
        let root = Field::root(&node, source, env, &warnings);
        if source.format == Format::Permission {
            permission::ordered(&mut draft.permissions, &root)?;
        } else {
            refuse_slips(&root)?;
            root.merge_keys(&mut draft, KEYS)?;
            public::merge(&mut public, &root)?;
        }
    }
    let mut warnings = warnings.into_inner();
    let written: Vec<_> = draft.tool_switches.into_iter().chain(draft.permissions).collect();
    warnings.extend(permission::hidden(&written));
    let mcp = draft.mcp.finish(&mut warnings);
    warnings.extend(draft.unsupported.warnings());
    warnings.truncate(MAX_WARNINGS);
    Ok(Settings {
        rules: written.into_iter().map(|it| it.rule).chain(NativeRule::into_ordered(draft.native_rules)).collect(),
        tokens: draft.tokens.distinct()?,
        warnings,
        mcp,
        public: public.into(),
        ..draft.settings
    })
}
