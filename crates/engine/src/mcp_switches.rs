//! The MCP servers that a client has switched on or off. That lasts while this process does, and changes no file.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use sprag_config::{McpServer, Settings};

use crate::handle::Scope;

#[derive(Default)]
pub(crate) struct Switches(Mutex<HashMap<Scope, BTreeMap<String, Switch>>>);

pub(crate) enum Switch {
    /// With the entry that was checked. It does not hold for another one under the same name.
    On(Box<McpServer>),
    Off,
}

impl Switches {
    pub(crate) fn set(&self, scope: Scope, name: &str, switch: Switch) {
        self.0.lock().entry(scope).or_default().insert(name.into(), switch);
    }

    pub(crate) fn apply_to(&self, settings: &mut Settings, scope: &Scope) {
        for (name, switch) in self.0.lock().get(scope).into_iter().flatten() {
            match (settings.mcp.get_mut(name), switch) {
                (Some(server), Switch::Off) => server.enabled = false,
                (Some(server), Switch::On(checked)) if *server == **checked => server.enabled = true,
                _ => {}
            }
        }
    }
}
