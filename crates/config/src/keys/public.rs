//! The part of the settings that clients may see: only the keys listed here, and only as they were written.

use serde_json::{Map, Value, json};

use super::model::names_bridge;
use crate::field::Field;
use crate::{ConfigError, Environment};

pub(super) fn defaults(env: &Environment) -> Map<String, Value> {
    let fixed = [("share", json!("disabled")), ("autoupdate", json!(false))];
    let username = env.get("USER").map(|name| ("username", json!(name)));
    fixed.into_iter().chain(username).map(|(key, value)| (key.into(), value)).collect()
}

pub(super) fn merge(public: &mut Map<String, Value>, source: &Field) -> Result<(), ConfigError> {
    // Whatever a variable or a file fills in could be a secret.
    let is_literal = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty() && !text.contains('{'));
    for (key, field) in source.properties()? {
        let value = match key {
            "model" | "small_model" if names_bridge(&field) => continue,
            "model" | "small_model" | "default_agent" | "username" => Some(field.as_written()).filter(is_literal),
            "enabled_providers" | "disabled_providers" => {
                Some(field.as_written()).filter(|ids| ids.as_array().is_some_and(|ids| ids.iter().all(is_literal)))
            }
            "experimental" => match field.as_written()["disable_paste_summary"] {
                Value::Bool(disabled) => Some(json!({ "disable_paste_summary": disabled })),
                _ => continue,
            },
            _ => continue,
        };
        match value {
            Some(value) => public.insert(key.into(), value),
            None => public.shift_remove(key),
        };
    }
    Ok(())
}
