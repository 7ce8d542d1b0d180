//! The further checks that the settings demand, each after one of the steps.

use sprag_config::ExtraGate;

use crate::error::on_default_branch;
use crate::transition::StepResult;
use crate::worker::{Worker, obstacle};
use crate::{Error, Step};

impl Worker<'_> {
    /// Unknown keys are a gate of their own, so that a person who lets them pass waives nothing else.
    pub(crate) fn plan_gates(&mut self) {
        let unknown = self.settings.unknown_checks.first().map(|_| (Step::Rebase, ExtraGate::UNKNOWN_KEYS));
        let gates = self.settings.gates.iter().map(|gate| (gate.after, &*gate.name));
        self.run.set_gates(unknown.into_iter().chain(gates));
    }

    /// Runs the gate that the run is at. Its output goes to the log of `step`, which it follows.
    pub(crate) async fn extra_gate(&mut self, step: Step) -> Result<StepResult, Error> {
        let name = self.run.current_gate();
        if let Some(gate) = self.settings.gates.iter().find(|gate| Some(&gate.name) == name.as_ref()).cloned() {
            return self.execute(step, &gate.command).await;
        }
        let keys = on_default_branch(self.settings.unknown_checks.join("; "), &self.claim.folder.trusted());
        Ok(obstacle(format!(
            "Sprag does not know a key that could demand a check: {keys}. Correct it or make it one of `gates`, or \
             answer approve to go on without it"
        )))
    }
}
