//! Changes a `sprag.json`, and leaves its comments and layout as they were.

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use jsonc_parser::json;
use serde_json::Value;

use crate::sources::SPRAG_FILES;
use crate::{ConfigError, Environment, file, jsonc};

const BOM: &str = "\u{feff}";

/// It need not exist yet.
#[derive(PartialEq, Eq)]
pub struct SettingsFile {
    path: PathBuf,
    /// For a new file. One that exists keeps its own.
    mode: u32,
}

impl SettingsFile {
    pub fn of_user(env: &Environment) -> Result<Self, ConfigError> {
        let folder = env.config_dir().ok_or_else(|| ConfigError::Mistake {
            location: "cannot tell where to keep settings".into(),
            problem: "set HOME or XDG_CONFIG_HOME to an absolute path".into(),
        })?;
        Ok(Self { mode: 0o600, ..Self::in_folder(&folder) })
    }

    pub fn in_folder(folder: &Path) -> Self {
        // The file that is read last wins. A link, say into a repository of dotfiles, stays a link.
        let existing = SPRAG_FILES.iter().rev().find_map(|name| folder.join(name).canonicalize().ok());
        Self { path: existing.unwrap_or_else(|| folder.join(SPRAG_FILES[0])), mode: 0o644 }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fails if the file has another server of that name.
    pub fn add_server(&self, name: &str, server: &Value) -> Result<(), ConfigError> {
        self.edit(|root| match servers_named(root, name).last() {
            Some(found) if found.value().and_then(|it| it.to_serde_value()).as_ref() == Some(server) => Ok(()),
            Some(_) => {
                Err(format!("it has a server {name} already; choose another name, or run `sprag mcp remove` first"))
            }
            None => object_at(root, &["mcp"]).map(|servers| drop(servers.append(name, input(server)))),
        })
    }

    pub fn has_server(&self, name: &str) -> Result<bool, ConfigError> {
        let (_, document) = self.read()?;
        Ok(document.object_value().is_some_and(|root| !servers_named(&root, name).is_empty()))
    }

    pub fn remove_server(&self, name: &str) -> Result<(), ConfigError> {
        self.edit(|root| {
            servers_named(root, name).into_iter().for_each(CstObjectProp::remove);
            Ok(())
        })
    }

    /// The error of `change` is a problem to show to the user.
    pub(crate) fn edit(&self, change: impl FnOnce(&CstObject) -> Result<(), String>) -> Result<(), ConfigError> {
        let unwritable = |cause| ConfigError::Unwritable { path: self.path.clone(), cause };
        let mistake = |problem| ConfigError::Mistake { location: self.path.display().to_string(), problem };
        let _lock = self.lock().map_err(unwritable)?;
        let (bom, document) = self.read()?;
        let root = document.object_value_or_create().ok_or_else(|| not_an_object("its content"));
        root.and_then(|root| change(&root)).map_err(mistake)?;
        let permissions = fs::metadata(&self.path).map_or(Permissions::from_mode(self.mode), |it| it.permissions());
        file::write_privately(&self.path, format!("{bom}{document}").as_bytes())
            .and_then(|()| fs::set_permissions(&self.path, permissions))
            .map_err(unwritable)
    }

    /// The folder is locked, since the file is replaced. Two edits at once would otherwise lose one.
    fn lock(&self) -> std::io::Result<File> {
        let folder = self.path.parent().unwrap_or(&self.path);
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let lock = File::open(folder)?;
        // Some network file systems cannot lock a folder, which is no reason to refuse the edit.
        let _ = lock.lock();
        Ok(lock)
    }

    /// Its byte order mark, if it has one, and the rest.
    fn read(&self) -> Result<(&'static str, CstRootNode), ConfigError> {
        let text = match file::read_verbatim(&self.path).map_err(ConfigError::unreadable(&self.path)) {
            Err(error) if error.is_missing_file() => String::new(),
            text => text?,
        };
        let (location, rest) = (self.path.display().to_string(), text.trim_start_matches(BOM));
        // A mistake is reported in the same words as when the settings are loaded.
        jsonc::parse(&location, &file::clean(rest))?;
        let document = CstRootNode::parse(rest, &jsonc::JSONC)
            .map_err(|error| ConfigError::Unusable { location, cause: error.into() })?;
        Ok((if rest.len() < text.len() { BOM } else { "" }, document))
    }
}

/// The object that these keys lead to, which is made if it is missing.
pub(crate) fn object_at(root: &CstObject, keys: &[&str]) -> Result<CstObject, String> {
    let inner = |outer, key: &&str| property(&outer, key).object_value().ok_or_else(|| not_an_object(key));
    keys.iter().try_fold(root.clone(), inner)
}

/// The last of that name, since it wins, or else a new one that holds an empty object.
pub(crate) fn property(object: &CstObject, key: &str) -> CstObjectProp {
    properties_named(object, key).last().unwrap_or_else(|| object.append(key, json!({})))
}

fn properties_named(object: &CstObject, key: &str) -> impl Iterator<Item = CstObjectProp> {
    object.properties().into_iter().filter(move |property| property.decoded_name().as_deref() == Some(key))
}

/// A key may be repeated, and OpenCode 2 puts the servers one level down, under `servers`.
fn servers_named(root: &CstObject, name: &str) -> Vec<CstObjectProp> {
    let objects =
        |outer: &CstObject, key| Vec::from_iter(properties_named(outer, key).filter_map(|it| it.object_value()));
    let mut lists = objects(root, "mcp");
    lists.extend(lists.clone().iter().flat_map(|list| objects(list, "servers")));
    let is_list =
        |it: &CstObjectProp| name == "servers" && it.object_value().is_some_and(|it| it.get("type").is_none());
    lists.iter().flat_map(|list| properties_named(list, name)).filter(|it| !is_list(it)).collect()
}

fn not_an_object(what: &str) -> String {
    format!("{what} is not an object; write it in {{ }}")
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(is_true) => (*is_true).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}
