//! What the sandbox can enforce on this machine, and in this folder.

use std::path::Path;

use sprag_engine::{Environment, Settings, probe};

use super::finding::Finding;

pub(super) fn check(env: &Environment, settings: Option<&Settings>, folder: &Path) -> Vec<Finding> {
    let sandbox = settings.map(|settings| settings.sandbox.clone()).unwrap_or_default();
    if !sandbox.enabled {
        return vec![Finding::skipped("turned off in the settings")];
    }
    if let Some(problem) = probe::sandbox_problem() {
        let remedy = r#"In a container or a virtual machine, let them run unasked with "sandbox": false."#;
        return vec![Finding::warning(format!("there is none, so commands ask: {problem}")).remedy(remedy)];
    }
    let network = if sandbox.network { "" } else { ", and denies them the network" };
    let mut findings = vec![Finding::ok(format!("confines what commands read, write and reach{network}"))];
    findings.extend(probe::sandbox_gaps().into_iter().map(|gap| Finding::warning(format!("commands can {gap}"))));
    if env.home().and_then(|home| home.canonicalize().ok()).is_some_and(|home| home.starts_with(folder)) {
        let warning = Finding::warning("this folder holds your home folder, so commands ask");
        findings.push(warning.remedy("Start Sprag in a project's folder."));
    }
    findings
}
