//! Turns a YAML file of settings into JSON, for the readers that all sources share.

use std::path::Path;

use serde_json::Value;

use crate::folders::Project;
use crate::sources::{Format, Source};
use crate::{ConfigError, file};

/// Each top-level key stays on its line, so that messages point to the right place. `None` if the file is empty.
pub(crate) fn source(path: &Path, format: Format, project: Option<Project>) -> Result<Option<Source>, ConfigError> {
    let yaml = file::read_text(path).map_err(ConfigError::unreadable(path))?;
    let name = path.display().to_string();
    let mistake = |problem: String| ConfigError::Mistake { location: name.clone(), problem };
    let keys = match serde_saphyr::from_str(&yaml).map(without_nulls) {
        Ok(Value::Object(keys)) => keys,
        Ok(Value::Null) => return Ok(None),
        Ok(_) => return Err(mistake("write keys with their values, as in `key: value`".into())),
        Err(error) => return Err(mistake(format!("this is not valid YAML: {error}"))),
    };
    let (mut text, mut line) = (String::from("{"), 0);
    for (key, value) in keys {
        let at = yaml.lines().position(|it| it.starts_with(&format!("{key}:"))).unwrap_or(line).max(line);
        text += &format!("{}{}:{value},", "\n".repeat(at - line), Value::from(key));
        line = at;
    }
    Ok(Some(Source { name, text: text + "}", folder: Default::default(), format, project }))
}

/// A key with nothing under it, or only comments, is unset.
fn without_nulls(value: Value) -> Value {
    let Value::Object(keys) = value else { return value };
    keys.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, without_nulls(value))).collect()
}
