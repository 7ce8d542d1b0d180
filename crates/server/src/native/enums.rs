//! The plain enums of the native API.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Declares the wire's own copy of a plain enum of another crate, `core` by default, so that the two can differ on purpose only.
macro_rules! mirror {
    ($(#[$doc:meta])* $name:ident { $($variant:ident),* }) => {
        mirror!($(#[$doc])* sprag_core::$name { $($variant),* });
    };
    ($(#[$doc:meta])* $source:ident::$name:ident { $($variant:ident),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub(super) enum $name { $($variant),* }

        impl From<$name> for $source::$name {
            fn from(value: $name) -> Self {
                match value { $($name::$variant => Self::$variant),* }
            }
        }

        impl From<$source::$name> for $name {
            fn from(value: $source::$name) -> Self {
                match value { $($source::$name::$variant => Self::$variant),* }
            }
        }
    };
}

mirror!(
    /// `plan` denies every edit and command.
    Mode { Plan, Build }
);
mirror!(
    /// What no rule decides. `read_only` asks for all but reading; `trusting` allows what the command line does.
    Baseline { ReadOnly, Trusting }
);
mirror!(Status { Idle, Running, WaitingPermission, Failed });
mirror!(Action { Allow, Ask, Deny });
mirror!(
    /// A narrower scope outranks a wider one.
    Scope { Global, Project, Session }
);
mirror!(
    /// Who wrote a step: the model, the user with a call of their own, a contract's `check`, or a compaction's `summary`.
    Author { Model, User, Check, Summary }
);
mirror!(
    /// A `paused` task waits for its provider, and a `waiting` one for a person.
    TaskState { Queued, Running, Paused, Waiting, Done, Failed, Cancelled, Landed }
);
mirror!(CheckState { Pending, Passed, Failed });
mirror!(Channel { Reasoning, Text });
mirror!(
    /// `approved` means that a person has let it pass with its findings.
    sprag_gate::StepState { Pending, Running, Fixing, Waiting, Passed, Approved, Skipped, Failed }
);
mirror!(sprag_gate::Severity { Error, Warning, Info });
mirror!(sprag_gate::FindingState { Open, Fixed, Dismissed });
mirror!(CallStatus { Completed, Failed, Denied, Cancelled, Unknown });
