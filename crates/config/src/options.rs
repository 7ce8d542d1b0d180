//! Options for a model's API, which have no fixed shape.

use serde_json::{Map, Value};

/// Merges objects key by key, and anything else by replacing it.
pub fn merge_options(target: &mut Map<String, Value>, later: Map<String, Value>) {
    for (name, value) in later {
        match (target.get_mut(&name), value) {
            (Some(Value::Object(earlier)), Value::Object(later)) => merge_options(earlier, later),
            (_, value) => drop(target.insert(name, value)),
        }
    }
}
