//! Reads a script for the commands that it can run.

use sprag_core::{Need, Subject};

/// What `script` needs permission for. Every script counts as unreadable, so only `*` allows it.
pub fn need_of(script: &str) -> Need {
    Need { permission: "bash".into(), subjects: vec![Subject::opaque(script)], remember: Vec::new() }
}
