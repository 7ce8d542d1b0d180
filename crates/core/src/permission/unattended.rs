//! Answers a permission request when nobody is there to ask.

use crate::{CREDENTIALS, DOOM_LOOP, EXTERNAL, FORCE_PUSH, Request, UNCONFINED};

/// How much the person who left has approved in advance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AutoApproval {
    Nothing,
    /// What stays inside the task's folder and its sandbox. For the driver, whose agent may be anybody's.
    InsideFolder,
    /// Whatever would be asked. For `sprag run --auto`.
    Anywhere,
}

/// Why a request is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Objection {
    pub for_model: &'static str,
    /// Says what would allow it.
    pub for_person: &'static str,
}

/// The permissions that take more than [`AutoApproval::InsideFolder`], with the level that grants each, if one does.
const GUARDED: [(&str, Option<AutoApproval>, Objection); 5] = [
    (
        CREDENTIALS,
        None,
        Objection {
            for_model: "only the user can allow their credentials. Do what you can without them.",
            for_person: "it needs your credentials, which --auto does not give. List the file in sandbox.readable, or the \
                     variable in sandbox.env, in your settings.",
        },
    ),
    (
        DOOM_LOOP,
        Some(AutoApproval::Anywhere),
        Objection {
            for_model: "it repeats your earlier calls. Try something else.",
            for_person: "it repeats earlier calls.",
        },
    ),
    (
        UNCONFINED,
        Some(AutoApproval::Anywhere),
        Objection {
            for_model: "the sandbox cannot confine it, and nobody is there to approve it. Do what you can without it.",
            for_person: "there is no sandbox here, or the workspace holds your home folder. Accept that with \
                     \"sandbox\": false in your settings, or with `sprag run --auto`.",
        },
    ),
    (
        EXTERNAL,
        Some(AutoApproval::Anywhere),
        Objection {
            for_model: "it reaches outside the task's folder, and nobody is there to approve it. Do what you can inside it.",
            for_person: "it reaches outside the task's folder. Allow that with a rule for external_directory, or with \
                     `sprag run --auto`.",
        },
    ),
    (
        FORCE_PUSH,
        Some(AutoApproval::Anywhere),
        Objection {
            for_model: "it overwrites or deletes history on a remote. Do what you can without that.",
            for_person: "it overwrites or deletes history on a remote. Allow that with a rule for force_push, or with \
                     `sprag run --auto`.",
        },
    ),
];

const MIGHT_BE_DENIED: Objection = Objection {
    for_model: "a rule might deny it. Write the command out plainly.",
    for_person: "a deny rule might cover it.",
};

const NOT_APPROVED: Objection = Objection {
    for_model: "nobody is there to approve it. Do what you can without it.",
    for_person: "nobody is there to approve it. Pass --auto, or add a rule.",
};

impl AutoApproval {
    /// `None` approves a request for these permissions, once.
    pub fn objection(self, permissions: &[&str], might_be_denied: bool) -> Option<Objection> {
        let mut guarded = GUARDED.iter().filter(|(permission, ..)| permissions.contains(permission));
        let refused = guarded.find(|(_, granted_by, _)| granted_by.is_none_or(|level| self < level));
        (might_be_denied.then_some(MIGHT_BE_DENIED))
            .or(refused.map(|(.., objection)| *objection))
            .or((self == Self::Nothing).then_some(NOT_APPROVED))
    }

    pub fn objection_to(self, request: &Request) -> Option<Objection> {
        let permissions: Vec<_> = request.needs.iter().map(|need| &*need.permission).collect();
        self.objection(&permissions, request.might_be_denied)
    }
}
