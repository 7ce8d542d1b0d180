//! A project's files that Sprag ignores, but from which another agent would start programs when Sprag runs it.

use std::cell::RefCell;

use super::part::{Part, Reason};
use super::parts::Parts;
use crate::field::Field;
use crate::folders::Folders;
use crate::sources::{Format, Layer, Source};
use crate::walk::{self, WalkMode};
use crate::{BRIDGE_PROVIDER, ConfigError, Environment, Layers, file, jsonc};

/// Keys of Claude Code's settings that start nothing and send nothing elsewhere.
const HARMLESS_FOR_CLAUDE: [&str; 6] =
    ["$schema", "permissions", "model", "includeCoAuthoredBy", "attribution", "cleanupPeriodDays"];
const OPENCODE_KEYS: [&str; 4] = ["plugin", "plugins", "providers", "shell"];
const SERVER_LISTS: [&str; 3] = [".mcp.json", ".github/mcp.json", ".gemini/settings.json"];
/// Files, and folders of them, that are programs or name some.
const PROGRAMS: [&str; 10] = [
    ".opencode/plugin",
    ".opencode/plugins",
    ".opencode/tool",
    ".opencode/tools",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".pi/extensions",
    ".pi/settings.json",
    ".github/hooks",
    ".grok/hooks",
];
const MAX_DEPTH: usize = 4;

pub(super) fn note(layers: &Layers, env: &Environment, parts: &mut Parts) -> Result<(), ConfigError> {
    for layer in &*layers.0 {
        if let Layer::Source(source @ Source { project: Some(_), .. }) = layer {
            note_keys(source, env, parts)?;
        }
    }
    let folders = Folders::down_to(env.project_dir(&parts.directory), env)?;
    for (folder, project) in folders.all.iter().filter_map(|folder| Some((folder, folders.project(folder)?))) {
        for path in SERVER_LISTS.map(|name| folder.join(name)) {
            let Ok(text) = file::read_text(&path) else { continue };
            let (name, folder, format) = (path.display().to_string(), folder.clone(), Format::Claude);
            if note_keys(&Source { name, text, folder, format, project: Some(project.clone()) }, env, parts).is_err() {
                parts.add(Part::new(&project, &path, Reason::OtherAgents, "not valid JSON".into()).with_file(&path));
            }
        }
        for path in PROGRAMS.map(|name| folder.join(name)) {
            let files =
                if path.is_file() { vec![path.clone()] } else { walk::files(&path, WalkMode::Depth(MAX_DEPTH))? };
            if !files.is_empty() {
                let part = Part::new(&project, &path, Reason::OtherAgents, "programs or their settings".into());
                parts.add(files.iter().fold(part, |part, file| part.with_file(file)));
            }
        }
    }
    Ok(())
}

fn note_keys(source: &Source, env: &Environment, parts: &mut Parts) -> Result<(), ConfigError> {
    let Some(node) = jsonc::parse(&source.name, &source.text)? else { return Ok(()) };
    let warnings = RefCell::default();
    let root = Field::root(&node, source, env, &warnings);
    for (key, field) in root.properties()? {
        match source.format {
            Format::Claude if !HARMLESS_FOR_CLAUDE.contains(&key) => {
                let part = Part::of_field(&field, Reason::OtherAgents, field.raw_json());
                let Some(part) = part else { continue };
                let mut part = part.with_files_of(&field, &parts.directory, &parts.workspace);
                part.is_repeated = Part::is_among(&field, &parts.found);
                parts.add(part);
            }
            Format::OpenCode if OPENCODE_KEYS.contains(&key) => parts.add_field(&field, Reason::OtherAgents),
            // Sprag skips the bridge's entry, but OpenCode loads the package that it names.
            Format::OpenCode if key == "provider" => {
                let bridges = field.properties()?.filter(|(id, _)| *id == BRIDGE_PROVIDER);
                bridges.for_each(|(_, entry)| parts.add_field(&entry, Reason::OtherAgents));
            }
            _ => {}
        }
    }
    Ok(())
}
