//! Who may do what: rules, their verdict on a call, and the requests that a person answers.

mod need;
mod pattern;
mod policy;
mod request;
mod rule;

pub use need::{Need, Spelling, Subject};
pub use policy::{Baseline, Mode, Permit, Policy, Verdict};
pub use request::{Answer, REQUEST_LIFETIME, Request};
pub use rule::{Action, NativeRule, Rule, Scope};
