//! Settings, agents, commands and skills.

use std::path::Path;

use sprag_engine::config::{GateSettings, Library};
use sprag_engine::{Environment, Settings, worktree_of};

use super::Finding;
use crate::terminal::counted;

pub(super) fn load(env: &Environment, folder: &Path) -> (Option<Settings>, Vec<Finding>) {
    let settings = match Settings::load(folder, env) {
        Ok(settings) => settings,
        Err(error) => {
            let remedy = "Correct it. Until then, keys, models, agents and servers cannot be checked.";
            return (None, vec![Finding::broken(error).remedy(remedy)]);
        }
    };
    let mut findings: Vec<_> = settings.layers.sources().map(|name| Finding::ok(format!("read {name}"))).collect();
    if findings.is_empty() {
        findings.push(Finding::ok("no file, so the defaults apply"));
    }
    findings.extend(settings.warnings.iter().map(Finding::warning));
    match GateSettings::load(worktree_of(folder).unwrap_or(folder), env) {
        Ok(gate) => findings.extend(gate.warnings.iter().map(Finding::warning)),
        Err(error) => findings.push(Finding::broken(error).remedy("Correct it; the gate cannot run until then.")),
    }
    (Some(settings), findings)
}

pub(super) fn library(library: &Library) -> Vec<Finding> {
    let Library { agents, commands, skills, warnings } = library;
    let counts = [counted(agents.len(), "agent"), counted(commands.len(), "command"), counted(skills.len(), "skill")];
    let found = Finding::ok(format!("{}; the default agent is {}", counts.join(", "), library.default_agent().name));
    [found].into_iter().chain(warnings.iter().map(Finding::warning)).collect()
}
