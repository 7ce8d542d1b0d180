//! Who may do what: rules, their verdict on a call, and the requests that a person answers.

mod names;
mod need;
mod pattern;
mod policy;
mod request;
mod rule;
mod rule_set;
mod unattended;

pub use names::*;
pub use need::{Need, Spelling, Subject};
pub use pattern::{NAME_CHAR, WITHIN_NAME, matches as matches_pattern};
pub use policy::{Baseline, Mode, Permit, Policy, Verdict, denial};
pub use request::{Answer, Ask, REQUEST_LIFETIME, Request};
pub use rule::{Action, NativeRule, Rule, Scope};
pub use rule_set::{AgentRules, RuleSet, SandboxSettings};
pub use unattended::{AutoApproval, Objection};
