//! Stored API keys: Sprag's own, which it may change, and OpenCode's, which it only reads.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::field::Field;
use crate::sources::{Format, Source};
use crate::{ConfigError, Environment, Secret, file, jsonc};

const VARIABLE: &str = "OPENCODE_AUTH_CONTENT";
const FILE: &str = "auth.json";
pub const MAX_KEY_BYTES: usize = 16 * 1024;
const MAX_PROVIDER_BYTES: usize = 100;

/// Sprag's own file of keys, which only its owner can read.
pub struct Keys(PathBuf);

impl Keys {
    pub fn of(env: &Environment) -> Result<Self, ConfigError> {
        Ok(Self(env.data_dir()?.join(FILE)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// White space around the key is dropped.
    pub fn save(&self, provider: &str, key: &str) -> Result<(), ConfigError> {
        let mistake =
            |location: &str, problem: String| Err(ConfigError::Mistake { location: location.into(), problem });
        let is_word = |text: &str, max: usize| text.len() <= max && text.bytes().all(|byte| byte.is_ascii_graphic());
        let key = key.trim_start_matches('\u{feff}').trim();
        if provider.is_empty() || provider.contains('/') || !is_word(provider, MAX_PROVIDER_BYTES) {
            return mistake("the provider", "name it by its id alone, such as anthropic".into());
        }
        if key.is_empty() {
            return mistake("the key", "it is empty, so nothing was stored".into());
        }
        if !is_word(key, MAX_KEY_BYTES) {
            return mistake(
                "the key",
                format!("give it alone, as up to {MAX_KEY_BYTES} ASCII characters with no space"),
            );
        }
        self.change(|entries| entries.insert(provider.into(), json!({ "type": "api", "key": key }))).map(drop)
    }

    /// Returns whether there was one.
    pub fn remove(&self, provider: &str) -> Result<bool, ConfigError> {
        self.change(|entries| entries.shift_remove(provider).is_some())
    }

    /// A damaged file is an error, so that its other keys are not written over.
    fn change<T>(&self, change: impl FnOnce(&mut Map<String, Value>) -> T) -> Result<T, ConfigError> {
        let unwritable = |cause| ConfigError::Unwritable { path: self.0.clone(), cause };
        let _lock = file::lock(&self.0.with_extension("lock")).map_err(unwritable)?;
        let mut entries = match crate::read_json(&self.0) {
            Ok(Value::Object(entries)) => entries,
            Ok(Value::Null) => Map::new(),
            Err(error) if error.is_missing_file() => Map::new(),
            Err(error) => return Err(error),
            Ok(_) => {
                let location = self.0.display().to_string();
                return Err(ConfigError::Mistake {
                    location,
                    problem: "it is not a JSON object; repair or remove it".into(),
                });
            }
        };
        let outcome = change(&mut entries);
        file::write_privately(&self.0, format!("{:#}\n", Value::Object(entries)).as_bytes()).map_err(unwritable)?;
        Ok(outcome)
    }
}

pub(crate) fn saved_keys(env: &Environment, warnings: &RefCell<Vec<String>>) -> BTreeMap<String, Secret> {
    let keys = Keys::of(env).map_or(Ok(BTreeMap::new()), |keys| read_file(keys.path(), env, warnings));
    or_warn(keys, "Sprag's", warnings)
}

pub(crate) fn opencode_keys(env: &Environment, warnings: &RefCell<Vec<String>>) -> BTreeMap<String, Secret> {
    let keys = match (env.get(VARIABLE), env.opencode_data_dir()) {
        (Some(text), _) => parse(VARIABLE.into(), file::clean(text), env, warnings),
        (None, Some(folder)) => read_file(&folder.join(FILE), env, warnings),
        (None, None) => Ok(BTreeMap::new()),
    };
    or_warn(keys, "OpenCode's", warnings)
}

type LoadedKeys = Result<BTreeMap<String, Secret>, ConfigError>;

/// The key that is needed may come from elsewhere, so whatever is wrong here is only a warning.
fn or_warn(keys: LoadedKeys, whose: &str, warnings: &RefCell<Vec<String>>) -> BTreeMap<String, Secret> {
    keys.unwrap_or_else(|error| {
        if !error.is_missing_file() {
            warnings.borrow_mut().push(format!("{whose} stored keys are ignored: {error}"));
        }
        BTreeMap::new()
    })
}

fn read_file(path: &Path, env: &Environment, warnings: &RefCell<Vec<String>>) -> LoadedKeys {
    parse(path.display().to_string(), file::read_text(path).map_err(ConfigError::unreadable(path))?, env, warnings)
}

fn parse(name: String, text: String, env: &Environment, warnings: &RefCell<Vec<String>>) -> LoadedKeys {
    let mut keys = BTreeMap::new();
    let source = Source { name, text, folder: Default::default(), format: Format::OpenCode, project: None };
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
