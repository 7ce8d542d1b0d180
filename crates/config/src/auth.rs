//! The API keys that OpenCode has stored.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::field::Field;
use crate::sources::{Format, Source};
use crate::{ConfigError, Environment, Secret, file, jsonc};

const VARIABLE: &str = "OPENCODE_AUTH_CONTENT";

/// The file is another program's, so whatever is wrong with it is only a warning.
pub(crate) fn stored_keys(env: &Environment, warnings: &RefCell<Vec<String>>) -> BTreeMap<String, Secret> {
    read(env, warnings).unwrap_or_else(|error| {
        if !error.is_missing_file() {
            warnings.borrow_mut().push(format!("OpenCode's stored keys are ignored: {error}"));
        }
        BTreeMap::new()
    })
}

fn read(env: &Environment, warnings: &RefCell<Vec<String>>) -> Result<BTreeMap<String, Secret>, ConfigError> {
    let mut keys = BTreeMap::new();
    let (name, text) = match (env.get(VARIABLE), env.opencode_data_dir().map(|folder| folder.join("auth.json"))) {
        (Some(text), _) => (VARIABLE.into(), file::clean(text)),
        (_, Some(path)) => {
            (path.display().to_string(), file::read_text(&path).map_err(ConfigError::unreadable(&path))?)
        }
        _ => return Ok(keys),
    };
    let source = Source { name, text, folder: Default::default(), format: Format::OpenCode };
    let Some(node) = jsonc::parse(&source.name, &source.text)? else { return Ok(keys) };
    for (provider, field) in Field::root(&node, &source, env, warnings).properties()? {
        let entry = field.as_written();
        match (entry["type"].as_str(), entry["key"].as_str()) {
            (Some("api"), Some(key)) => drop(keys.insert(provider.into(), Secret::new(key))),
            (Some("oauth" | "wellknown"), _) => field.warn("Sprag cannot use this sign-in; give it an API key instead"),
            _ => field.warn("this entry holds no API key, and is ignored"),
        }
    }
    Ok(keys)
}
