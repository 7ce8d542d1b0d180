//! Answers permission requests, with nobody there to ask.

/// Why a request for these permissions is refused, in words for the model. `None` approves it.
pub(crate) fn objection(auto: bool, permissions: &[&str], might_be_denied: bool) -> Option<&'static str> {
    if permissions.contains(&"doom_loop") {
        Some("it repeats your earlier calls. Try something else.")
    } else if permissions.contains(&sprag_engine::core::EXTERNAL) {
        Some("it reaches outside the task's folder. Do what you can inside it.")
    } else if might_be_denied {
        Some("a rule might deny it. Write the command out plainly.")
    } else {
        (!auto).then_some("nobody is there to approve it. Do what you can without it.")
    }
}
