//! Answers a permission request when nobody is there to ask.

use crate::{CREDENTIALS, DOOM_LOOP, EXTERNAL, FORCE_PUSH, HOOK, Request, UNCONFINED};

/// How much the person who left has approved in advance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AutoApproval {
    Nothing,
    /// What stays inside the task's folder and its sandbox. For the driver, whose agent may be anybody's.
    InsideFolder,
    /// Whatever would be asked. For `sprag run --auto`.
    Anywhere,
}

/// Why a request is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    pub for_model: &'static str,
    /// Says what would allow it.
    pub for_person: String,
}

impl AutoApproval {
    /// `None` approves a request for these permissions, once.
    pub fn objection(self, permissions: &[&str], might_be_denied: bool) -> Option<Objection> {
        let refuse = |for_model, for_person: &str| Some(Objection { for_model, for_person: for_person.into() });
        let needs = |permission| permissions.contains(&permission);
        if might_be_denied {
            refuse("a rule might deny it. Write the command out plainly.", "a deny rule might cover it.")
        } else if needs(CREDENTIALS) {
            refuse(
                "only the user can allow their credentials. Do what you can without them.",
                "it needs your credentials, which --auto does not give. List the file in sandbox.readable, or the \
                 variable in sandbox.env, in your settings.",
            )
        } else if self == Self::Anywhere {
            None
        } else if needs(DOOM_LOOP) {
            refuse("it repeats your earlier calls. Try something else.", "it repeats earlier calls.")
        } else if needs(UNCONFINED) {
            refuse(
                "the sandbox cannot confine it, and nobody is there to approve it. Do what you can without it.",
                "there is no sandbox here, or the workspace holds your home folder. Accept that with \
                 \"sandbox\": false in your settings, or with `sprag run --auto`.",
            )
        } else if needs(EXTERNAL) {
            refuse(
                "it reaches outside the task's folder, and nobody is there to approve it. Do what you can inside it.",
                "it reaches outside the task's folder. Allow that with a rule for external_directory, or with \
                 `sprag run --auto`.",
            )
        } else if needs(FORCE_PUSH) {
            refuse(
                "it overwrites or deletes history on a remote. Do what you can without that.",
                "it overwrites or deletes history on a remote. Allow that with a rule for force_push, or with \
                 `sprag run --auto`.",
            )
        } else if self == Self::InsideFolder {
            None
        } else if needs(HOOK) {
            refuse(
                "a hook wants a person to approve it, and nobody is there. Do what you can without it.",
                "nobody is there to approve it, and no rule overrides a hook. Pass --auto, or change the hook.",
            )
        } else {
            // Another agent's request may name no permission.
            let wanted = if permissions.is_empty() { "approval".into() } else { permissions.join(" and ") };
            let advice = format!("nobody is there to ask for {wanted}. Pass --auto, or add a rule.");
            refuse("nobody is there to approve it. Do what you can without it.", &advice)
        }
    }

    pub fn objection_to(self, request: &Request) -> Option<Objection> {
        let permissions: Vec<_> = request.needs.iter().map(|need| &*need.permission).collect();
        let mut objection = self.objection(&permissions, request.might_be_denied)?;
        for reason in request.needs.iter().filter(|need| need.permission == HOOK).flat_map(|need| &need.subjects) {
            objection.for_person += &format!(" A hook says: {:.300}", reason.spelling.text);
        }
        Some(objection)
    }
}
