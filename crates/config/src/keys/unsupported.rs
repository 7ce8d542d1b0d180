//! OpenCode's keys and folders that Sprag does not support. Each earns one warning, unless it is empty or off.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value};

use crate::field::Field;
use crate::merge_options;

const SCRIPT_FOLDERS: [&str; 4] = ["plugin", "plugins", "tool", "tools"];

#[derive(Default)]
pub(super) struct Unsupported {
    /// Merged, since a later source may switch off what an earlier one set.
    values: Map<String, Value>,
    /// Where each key was last switched on.
    locations: BTreeMap<String, String>,
    folders: Vec<String>,
}

impl Unsupported {
    pub(super) fn key(&mut self, field: &Field) {
        let (key, value) = (&field.path, field.as_written());
        if !asks_nothing(key, &value) {
            self.locations.insert(key.clone(), field.location());
        } else if value.is_array() {
            // Lists of plugins are joined.
            return;
        }
        merge_options(&mut self.values, Map::from_iter([(key.clone(), value)]));
    }

    pub(super) fn folder(&mut self, parent: &Path) {
        let is_script = |path: &Path| path.extension().is_some_and(|it| it == "js" || it == "ts" || it == "mjs");
        for folder in SCRIPT_FOLDERS.map(|name| parent.join(name)) {
            let warning = format!("{}: Sprag runs no JavaScript, so these files are ignored", folder.display());
            let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
            if entries.any(|entry| is_script(&entry.path())) && !self.folders.contains(&warning) {
                self.folders.push(warning);
            }
        }
    }

    pub(super) fn warnings(self) -> impl Iterator<Item = String> {
        let asked = self.locations.into_iter().filter(move |(key, _)| !asks_nothing(key, &self.values[key]));
        asked
            .map(|(key, location)| {
                let ignored = if key == "server" { "the rest" } else { "this" };
                format!("{location}: {}, so {ignored} is ignored", reason(&key))
            })
            .chain(self.folders)
    }
}

fn asks_nothing(key: &str, value: &Value) -> bool {
    match (key, value) {
        ("share", _) => value == "disabled",
        ("snapshot" | "snapshots", _) => value == true,
        // The terminal interface reads that one itself.
        ("experimental", Value::Object(flags)) => {
            flags.iter().all(|(it, on)| it == "disable_paste_summary" || is_off(on))
        }
        _ => is_off(value),
    }
}

fn is_off(value: &Value) -> bool {
    match value {
        Value::Object(_) if value["enabled"] == false || value["disabled"] == true => true,
        Value::Object(entries) => entries.values().all(is_off),
        Value::Array(items) => items.is_empty(),
        _ => value.is_null() || value == false || value == "",
    }
}

fn reason(key: &str) -> &'static str {
    match key {
        "plugin" | "plugins" => "Sprag runs no JavaScript plugins",
        "share" | "autoshare" | "enterprise" => "Sprag does not share sessions",
        "snapshot" | "snapshots" => "Sprag always records its changes for undo",
        "shell" => "Sprag runs commands with bash",
        "server" => "Sprag takes its address from the options of `sprag serve`, and `cors` only from your own settings",
        _ => "Sprag does not support this setting",
    }
}
