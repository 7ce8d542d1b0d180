//! Writes the model that a user has chosen into their own settings.

use std::path::PathBuf;

use sprag_core::ModelId;

use crate::settings_file::{object_at, property};
use crate::{ConfigError, Environment, SettingsFile};

/// Makes `model` the default, with `base_url` as its provider's address. Returns the file that was changed.
pub fn save_choice(env: &Environment, model: &ModelId, base_url: Option<&str>) -> Result<PathBuf, ConfigError> {
    let file = SettingsFile::of_user(env)?;
    file.edit(|root| {
        property(root, "model").set_value(model.to_string().into());
        if let Some(url) = base_url {
            property(&object_at(root, &["provider", &model.provider, "options"])?, "baseURL").set_value(url.into());
            // Named, so that menus list it.
            object_at(root, &["provider", &model.provider, "models", &model.name])?;
        }
        Ok(())
    })?;
    Ok(file.path().into())
}
