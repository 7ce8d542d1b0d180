//! A question to a person, and their answer.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::policy::decides;
use crate::{Action, CallId, Change, ContentId, Millis, Need, RequestId, Rule, SessionId};

/// How long a request can be answered.
pub const REQUEST_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub call: CallId,
    pub input_hash: ContentId,
    pub needs: Vec<Need>,
    /// It may do something that a rule denies, so no blanket approval should cover it.
    pub might_be_denied: bool,
    /// The exact edit that is asked for. An approval is stale once a file differs from its `before`.
    pub changes: Vec<Change>,
    pub diff: Option<String>,
    pub expires_at: Millis,
}

impl Request {
    /// The rules that "remember" makes: the patterns that were shown, and no wider.
    pub fn rules(&self) -> impl Iterator<Item = Rule> {
        self.needs
            .iter()
            .flat_map(|need| need.remember.iter().map(|pattern| Rule::new(&need.permission, pattern, Action::Allow)))
    }

    /// Whether remembering this request grants all that `other` asks for.
    pub fn covers(&self, other: &Self) -> bool {
        other.needs.iter().all(|need| {
            let granted =
                |subject| self.rules().any(|rule| rule.permission == need.permission && decides(&rule, subject));
            need.subjects.iter().all(granted)
        })
    }
}

/// A pending request with all that a person needs to answer it, wherever in a tree of subagents it was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub session: SessionId,
    pub tool: String,
    pub arguments: String,
    pub request: Request,
}

/// How a request was closed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Answer {
    AllowOnce,
    /// Allow, and remember the request's rules for the rest of the session.
    AllowRule,
    Deny {
        /// Passed on to the model.
        reason: Option<String>,
        ends_turn: bool,
    },
    /// A file changed between the request and its approval.
    Stale,
    Expired,
    /// The turn ended first.
    Withdrawn,
}

impl Answer {
    pub fn allows(&self) -> bool {
        matches!(self, Self::AllowOnce | Self::AllowRule)
    }
}
