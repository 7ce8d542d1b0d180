//! What Claude Code's settings forbid its skills and commands. No later file lifts it.

use std::collections::BTreeSet;

use crate::field::Field;

#[derive(Default)]
pub(super) struct SkillLimits {
    pub forbids_scripts: bool,
    pub not_for_model: BTreeSet<String>,
    pub not_for_user: BTreeSet<String>,
}

impl SkillLimits {
    pub(super) fn add(&mut self, root: &Field) {
        self.forbids_scripts |= root.get("disableSkillShellExecution").is_some_and(|it| !it.is_false());
        let overrides = root.get("skillOverrides").map(|it| it.as_written()).unwrap_or_default();
        for (name, state) in overrides.as_object().into_iter().flatten() {
            if *state == "off" || *state == "user-invocable-only" {
                self.not_for_model.insert(name.clone());
            }
            if *state == "off" {
                self.not_for_user.insert(name.clone());
            }
        }
    }
}
