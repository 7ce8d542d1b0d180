//! Writes the model that a user has chosen into their own settings, and leaves the rest of the file as it was.

use std::fs;
use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstObject, CstObjectProp, CstRootNode};
use jsonc_parser::json;
use sprag_core::ModelId;

use crate::sources::SPRAG_FILES;
use crate::{ConfigError, Environment, file, jsonc};

const BOM: &str = "\u{feff}";

/// Makes `model` the default, with `base_url` as its provider's address. Returns the file that was changed.
pub fn save_choice(env: &Environment, model: &ModelId, base_url: Option<&str>) -> Result<PathBuf, ConfigError> {
    let folder = env.config_dir().ok_or_else(|| ConfigError::Mistake {
        location: "cannot tell where to keep settings".into(),
        problem: "set HOME or XDG_CONFIG_HOME to an absolute path".into(),
    })?;
    // The file that is read last wins. A link, say into a repository of dotfiles, stays a link.
    let existing = SPRAG_FILES.iter().rev().find_map(|name| folder.join(name).canonicalize().ok());
    let before = existing.as_ref().map(|path| fs::read_to_string(path).map_err(ConfigError::unreadable(path)));
    let before = before.transpose()?.unwrap_or_default();
    let path = existing.unwrap_or_else(|| folder.join(SPRAG_FILES[0]));

    let after = with_choice(&path, &before, model, base_url)?;
    let permissions = fs::metadata(&path).map(|metadata| metadata.permissions());
    file::write_privately(&path, after.as_bytes())
        .and_then(|()| permissions.map_or(Ok(()), |permissions| fs::set_permissions(&path, permissions)))
        .map_err(|cause| ConfigError::Unwritable { path: path.clone(), cause })?;
    Ok(path)
}

fn with_choice(path: &Path, text: &str, model: &ModelId, base_url: Option<&str>) -> Result<String, ConfigError> {
    let mistake = |problem: String| ConfigError::Mistake { location: path.display().to_string(), problem };
    let not_an_object = |what: &str| mistake(format!("{what} is not an object; write it in {{ }}"));
    let (bom, text) = text.strip_prefix(BOM).map_or(("", text), |rest| (BOM, rest));
    let document = CstRootNode::parse(text, &jsonc::JSONC)
        .map_err(|error| ConfigError::Unusable { location: path.display().to_string(), cause: error.into() })?;
    let root = document.object_value_or_create().ok_or_else(|| not_an_object("its content"))?;
    property(&root, "model").set_value(model.to_string().into());
    if let Some(url) = base_url {
        let object = |keys: &[&str]| {
            let inner = |outer, key: &&str| property(&outer, key).object_value().ok_or_else(|| not_an_object(key));
            keys.iter().try_fold(root.clone(), inner)
        };
        property(&object(&["provider", &model.provider, "options"])?, "baseURL").set_value(url.into());
        // Named, so that menus list it.
        object(&["provider", &model.provider, "models", &model.name])?;
    }
    Ok(format!("{bom}{document}"))
}

/// The last of that name, since it wins, or else a new one that holds an empty object.
fn property(object: &CstObject, key: &str) -> CstObjectProp {
    let found = object.properties().into_iter().rfind(|property| property.decoded_name().as_deref() == Some(key));
    found.unwrap_or_else(|| object.append(key, json!({})))
}
