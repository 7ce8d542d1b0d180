//! The top-level keys. Each source is merged into a `SettingsBuilder` in turn, so a new key is a row here, its reader,
//! and its entry in `sprag.schema.json`.

pub(crate) mod cluster;
pub(crate) mod limits;
pub(crate) mod mcp;
pub(crate) mod mcp_oauth;
pub(crate) mod model;
pub(crate) mod permission;
pub(crate) mod policies;
pub(crate) mod programs;
mod provider;
mod public;
pub(crate) mod retention;
mod sandbox;
mod server;
pub(crate) mod sources;
pub(crate) mod tool_names;
mod unsupported;

use std::cell::RefCell;
use std::time::Duration;

use sprag_core::{ModelId, NativeRule};

use self::permission::WrittenRule;
use crate::field::{Field, Key, MAX_WARNINGS, nearest};
use crate::sources::{Format, Layer};
use crate::{CompactionSettings, ConfigError, Environment, Settings, TerminalSettings, opencode2};

#[derive(Default)]
struct SettingsBuilder {
    settings: Settings,
    tool_switches: Vec<WrittenRule>,
    permissions: Vec<WrittenRule>,
    native_rules: Vec<NativeRule>,
    server: server::Server,
    mcp: mcp::Servers,
    unsupported: unsupported::Unsupported,
}

const KEYS: &[Key<SettingsBuilder>] = &[
    ("model", |builder, field| model::merge_model(&mut builder.settings.model, field)),
    ("small_model", |builder, field| model::merge_model(&mut builder.settings.small_model, field)),
    ("fallback_models", |builder, field| fallback_models(&mut builder.settings.fallback_models, field)),
    ("retry", |builder, field| field.merge_keys(&mut builder.settings.max_retry_wait, RETRY)),
    ("compaction", |builder, field| field.merge_keys(&mut builder.settings.compaction, COMPACTION)),
    ("default_agent", |builder, field| field.optional_text().map(|name| builder.settings.default_agent = name)),
    ("instructions", |builder, field| instructions(&mut builder.settings.instructions, field)),
    ("sandbox", |builder, field| sandbox::merge(&mut builder.settings.sandbox, field)),
    ("lsp", |builder, field| programs::merge_servers(&mut builder.settings.lsp, field)),
    ("formatter", |builder, field| programs::merge_formatters(&mut builder.settings.formatters, field)),
    ("limits", |builder, field| field.merge_strictly(&mut builder.settings.limits, limits::KEYS)),
    ("tasks", |builder, field| field.merge_strictly(&mut builder.settings, TASKS)),
    ("terminal", |builder, field| field.merge_keys(&mut builder.settings.terminal, TERMINAL)),
    ("cluster", |builder, field| cluster::merge(&mut builder.settings.cluster, field)),
    ("retention", |_, field| retention::check(field)),
    ("provider", |builder, field| provider::merge(&mut builder.settings.providers, field)),
    ("enabled_providers", |builder, field| {
        field.list(Field::text).map(|ids| builder.settings.enabled_providers = Some(ids))
    }),
    ("disabled_providers", |builder, field| {
        field.list(Field::text).map(|ids| builder.settings.disabled_providers = ids)
    }),
    ("mcp", |builder, field| builder.mcp.merge(field)),
    ("permission", |builder, field| permission::ordered(&mut builder.permissions, field)),
    ("permissions", |builder, field| permission::ordered(&mut builder.permissions, field)),
    ("policies", |builder, field| builder.settings.policies.merge(field)),
    ("tools", |builder, field| permission::tool_switches(&mut builder.tool_switches, field)),
    ("rules", |builder, field| permission::native(&mut builder.native_rules, field)),
    ("server", |builder, field| {
        if field.is_sprag_format() {
            server::merge(&mut builder.server, field)
        } else if server::merge_opencodes(&mut builder.server, field)? {
            Ok(())
        } else {
            unsupported(builder, field)
        }
    }),
    // It is read before the others.
    ("sources", skip),
    // `library` reads these.
    ("agent", skip),
    ("agents", skip),
    ("mode", skip),
    ("command", skip),
    ("skills", skip),
    // `hooks` reads this.
    ("hooks", skip),
    // `checkout` and `gate` read these.
    ("checkout", skip),
    ("gate", skip),
    // For editors and clients.
    ("$schema", skip),
    ("username", skip),
    ("autoupdate", skip),
    ("attachment", unsupported),
    ("autoshare", unsupported),
    ("enterprise", unsupported),
    ("experimental", unsupported),
    ("plugin", unsupported),
    ("reference", unsupported),
    ("references", unsupported),
    ("share", unsupported),
    ("shell", unsupported),
    ("snapshot", unsupported),
    ("subagent_depth", unsupported),
    ("tool_output", unsupported),
];

/// Sprag does not use this key's value, nor that of any key after it in `KEYS`.
const FIRST_UNUSED: &str = "$schema";

/// A typo in one of these would drop a restriction.
const RESTRICTING: [&str; 10] = [
    "hooks",
    "permission",
    "permissions",
    "policies",
    "tools",
    "rules",
    "sandbox",
    "limits",
    "enabled_providers",
    "disabled_providers",
];

pub(crate) fn is_read(key: &str) -> bool {
    KEYS.iter().take_while(|(known, _)| *known != FIRST_UNUSED).any(|(known, _)| *known == key)
}

fn refuse_typos(root: &Field) -> Result<(), ConfigError> {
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

const RETRY: &[Key<Option<Duration>>] = &[("max_seconds", |max_wait, field| {
    const WANTED: &str = "a number of seconds, zero or more";
    *max_wait = Some(Duration::try_from_secs_f64(field.number(WANTED)?).map_err(|_| field.expected(WANTED))?);
    Ok(())
})];

const TASKS: &[Key<Settings>] = &[("max_running", |settings, field| {
    const WANTED: &str = "a whole number from 1 to 256";
    let number = usize::try_from(field.whole_number(WANTED)?).ok().filter(|number| (1..=256).contains(number));
    settings.max_running_tasks = Some(number.ok_or_else(|| field.expected(WANTED))?);
    Ok(())
})];

const TERMINAL: &[Key<TerminalSettings>] = &[
    ("title", |terminal, field| field.boolean().map(|is_on| terminal.title = is_on)),
    ("notify", |terminal, field| field.boolean().map(|is_on| terminal.notify = is_on)),
];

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

fn skip(_: &mut SettingsBuilder, _: &Field) -> Result<(), ConfigError> {
    Ok(())
}

fn unsupported(builder: &mut SettingsBuilder, field: &Field) -> Result<(), ConfigError> {
    builder.unsupported.key(field);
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
    let mut builder = SettingsBuilder::default();
    let mut public = public::defaults(env);
    for layer in layers {
        if let Layer::Folder(folder, _) = layer {
            builder.unsupported.folder(folder);
        }
        let Layer::Source(source) = layer else { continue };
        if source.format == Format::Claude {
            continue;
        }
        let Some(node) = opencode2::parse_and_warn(source, &mut warnings.borrow_mut())? else { continue };
        let root = Field::root(&node, source, env, &warnings);
        if source.format == Format::Permission {
            permission::ordered(&mut builder.permissions, &root)?;
        } else {
            refuse_typos(&root)?;
            root.merge_keys(&mut builder, KEYS)?;
            public::merge(&mut public, &root)?;
        }
    }
    let mut warnings = warnings.into_inner();
    let written: Vec<_> = builder.tool_switches.into_iter().chain(builder.permissions).collect();
    warnings.extend(permission::shadowing_warnings(&written));
    let mcp_names = builder.mcp.names();
    let mcp = builder.mcp.finish(&mut warnings);
    warnings.extend(builder.unsupported.warnings());
    warnings.truncate(MAX_WARNINGS);
    Ok(Settings {
        rules: written.into_iter().map(|it| it.rule).chain(NativeRule::into_ordered(builder.native_rules)).collect(),
        tokens: builder.server.tokens.distinct()?,
        origins: builder.server.origins,
        warnings,
        mcp,
        mcp_names,
        public: public.into(),
        ..builder.settings
    })
}
