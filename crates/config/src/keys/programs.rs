//! `lsp` and `formatter`: programs that are started for files of certain kinds.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value};

use crate::ConfigError;
use crate::field::{Field, Key};

/// These have a command and extensions already.
const BUILT_IN_SERVERS: &[&str] = &["rust", "pyright", "typescript", "gopls", "clangd"];

#[derive(Clone, Debug, Default)]
pub struct Programs {
    /// The whole key is `false`.
    pub off: bool,
    pub named: BTreeMap<String, ProgramSettings>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProgramSettings {
    pub disabled: bool,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Endings of file names, such as `.rs`, or whole names.
    pub extensions: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// A language server's options.
    pub initialization: Map<String, Value>,
}

impl Programs {
    /// Those that are on and have a command.
    pub fn usable(&self) -> impl Iterator<Item = (&String, &ProgramSettings)> {
        self.named.iter().filter(|(_, program)| !self.off && !program.disabled && !program.command.is_empty())
    }
}

impl ProgramSettings {
    pub fn is_for(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        self.extensions.iter().any(|ending| match name.strip_suffix(ending.as_str()) {
            Some(rest) => ending.starts_with('.') || rest.is_empty() || rest.ends_with('.'),
            None => false,
        })
    }
}

const KEYS: &[Key<ProgramSettings>] = &[
    ("disabled", |program, field| field.boolean().map(|disabled| program.disabled = disabled)),
    ("command", |program, field| {
        field.list(|word| Ok(word.env.expand_home(&word.text()?))).map(|words| program.command = words)
    }),
    ("extensions", |program, field| field.list(Field::text).map(|endings| program.extensions = endings)),
    // OpenCode has one name for servers and another for formatters.
    ("env", variables),
    ("environment", variables),
    ("initialization", |program, field| field.merge_json(&mut program.initialization)),
];

fn variables(program: &mut ProgramSettings, field: &Field) -> Result<(), ConfigError> {
    for (name, value) in field.entries()? {
        program.env.insert(name, value.text()?);
    }
    Ok(())
}

pub(super) fn merge_servers(servers: &mut Programs, field: &Field) -> Result<(), ConfigError> {
    merge(servers, field, BUILT_IN_SERVERS)
}

pub(super) fn merge_formatters(formatters: &mut Programs, field: &Field) -> Result<(), ConfigError> {
    merge(formatters, field, &[])?;
    if !field.is_object() && !formatters.off && formatters.named.is_empty() {
        field.warn(r#"Sprag has no built-in formatters; name each, with its "command" and "extensions""#);
    }
    Ok(())
}

fn merge(programs: &mut Programs, field: &Field, built_in: &[&str]) -> Result<(), ConfigError> {
    if !field.is_object() {
        programs.off = !field.parse("false, or an object of names", |text| text.parse::<bool>().ok())?;
        return Ok(());
    }
    programs.off = false;
    for (name, field) in field.entries()? {
        let is_built_in = built_in.contains(&&*name);
        let program = programs.named.entry(name).or_default();
        field.merge_keys(program, KEYS)?;
        if !is_built_in && !program.disabled && (program.command.is_empty() || program.extensions.is_empty()) {
            field.warn(r#"this is ignored until it has both "command" and "extensions""#);
        }
    }
    Ok(())
}
