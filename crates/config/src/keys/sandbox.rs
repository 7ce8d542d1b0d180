//! `sandbox`. It is Sprag's own key, but counts in OpenCode's sources too.

use std::path::{self, PathBuf};

use crate::field::{Field, Key};
use crate::{ConfigError, SandboxSettings};

const KEYS: &[Key<SandboxSettings>] = &[
    ("enabled", |sandbox, field| field.boolean().map(|enabled| sandbox.enabled = enabled)),
    ("network", |sandbox, field| field.boolean().map(|network| sandbox.network = network)),
    ("writable", |sandbox, field| field.list(absolute_path).map(|paths| sandbox.writable = paths)),
    ("readable", |sandbox, field| field.list(absolute_path).map(|paths| sandbox.readable = paths)),
    ("env", |sandbox, field| field.list(Field::text).map(|names| sandbox.env = names)),
];

pub(super) fn merge(sandbox: &mut SandboxSettings, field: &Field) -> Result<(), ConfigError> {
    if field.is_object() {
        return field.merge_strictly(sandbox, KEYS);
    }
    sandbox.enabled = field.parse(r#"false, or an object such as { "network": false }"#, |text| text.parse().ok())?;
    Ok(())
}

fn absolute_path(field: &Field) -> Result<PathBuf, ConfigError> {
    let path = field.env.expand_home(field.strict_text()?.trim());
    let absolute = path::absolute(field.source.folder.join(&path)).ok().filter(|_| !path.is_empty());
    absolute.ok_or_else(|| field.expected("a path"))
}
