//! Chooses between TypeScript's two servers. From version 7, `tsc` is a server itself, and the `tsserver` that
//! `typescript-language-server` wraps is gone.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub(crate) const WRAPPER: &str = "typescript-language-server";
const FIRST_WITH_SERVER: u64 = 7;

/// The `tsc` to use in place of the wrapper, if any. `find` looks a program up on the `PATH`.
pub(crate) fn tsc_for(root: &Path, workspace: &Path, find: impl Fn(&str) -> Option<PathBuf>) -> Option<String> {
    let mut folders = root.ancestors().take_while(|folder| folder.starts_with(workspace));
    let own = folders.find_map(|folder| Some((folder, major_version(&folder.join("node_modules/typescript"))?)));
    // npm links `tsc` to `bin/tsc` in its package. Behind a version manager's shim, the version is not known.
    let installed = find("tsc").map(|tsc| major_version(tsc.canonicalize().ok()?.parent()?.parent()?));
    match (own, installed, find(WRAPPER).is_some()) {
        (Some((_, ..FIRST_WITH_SERVER)), _, true) => None,
        (_, Some(Some(FIRST_WITH_SERVER..)), _) | (_, Some(None), false) => Some("tsc".into()),
        // The wrapper runs the project's TypeScript too, so this gives the project no say that it did not have.
        (Some((folder, _)), _, true) => {
            let tsc = folder.join("node_modules/typescript/bin/tsc");
            Some(tsc.strip_prefix(workspace).ok()?.to_str()?.into())
        }
        _ => None,
    }
}

fn major_version(package: &Path) -> Option<u64> {
    let manifest = package.join("package.json");
    fs::metadata(&manifest).ok().filter(|it| it.is_file() && it.len() < 1 << 20)?;
    let manifest: Value = sprag_core::parse_json(&fs::read(manifest).ok()?).ok()?;
    manifest["version"].as_str().filter(|_| manifest["name"] == "typescript")?.split('.').next()?.parse().ok()
}
