//! Answers permission requests, with nobody there to ask.

use sprag_core::{CREDENTIALS, EXTERNAL, FORCE_PUSH, UNCONFINED};

/// Why a request for these permissions is refused, in words for the model. `None` approves it.
pub(crate) fn objection(auto: bool, permissions: &[&str], might_be_denied: bool) -> Option<&'static str> {
    if permissions.contains(&"doom_loop") {
        Some("it repeats your earlier calls. Try something else.")
    } else if permissions.contains(&EXTERNAL) {
        Some("it reaches outside the task's folder. Do what you can inside it.")
    } else if permissions.contains(&CREDENTIALS) {
        Some("it needs the user's credentials, which only they can allow, with `sandbox.readable` or `sandbox.env`.")
    } else if permissions.contains(&FORCE_PUSH) {
        Some("it overwrites or deletes history on a remote. Do what you can without that.")
    } else if permissions.contains(&UNCONFINED) {
        Some("the sandbox cannot confine it. Only the user can allow that, with `\"sandbox\": false` in the settings.")
    } else if might_be_denied {
        Some("a rule might deny it. Write the command out plainly.")
    } else {
        (!auto).then_some("nobody is there to approve it. Do what you can without it.")
    }
}
