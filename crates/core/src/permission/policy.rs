//! Judges a call's needs.

use serde::{Deserialize, Serialize};

use super::pattern::{matches, matches_every_ending, matches_some_ending};
use crate::{Action, Call, CallState, Intent, Need, Rule, Spelling, Subject, ToolKind};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Nothing is edited or executed, whatever the rules say.
    #[default]
    Plan,
    Build,
}

/// The rules that a session starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Baseline {
    /// Reads inside the workspace are allowed; everything else asks.
    #[default]
    ReadOnly,
    /// Everything is allowed, but leaving the workspace and repeating calls ask.
    Trusting,
}

impl Baseline {
    fn rules(self) -> Vec<Rule> {
        use Action::{Allow, Ask};
        let opening: &[_] = match self {
            Self::ReadOnly => &[("read", "*", Allow), ("glob", "*", Allow), ("grep", "*", Allow)],
            Self::Trusting => &[("*", "*", Allow), ("external_directory", "*", Ask), ("doom_loop", "*", Ask)],
        };
        let secrets = [("read", "*.env", Ask), ("read", "*.env.*", Ask), ("read", "*.env.example", Allow)];
        opening
            .iter()
            .chain(&secrets)
            .map(|&(permission, pattern, action)| Rule::new(permission, pattern, action))
            .collect()
    }
}

/// Proof that a call was permitted and is in the log as started. A tool cannot be run without one.
#[derive(Clone, Copy, Debug)]
pub struct Permit<'a> {
    call: &'a Call,
    intent: &'a Intent,
}

impl<'a> Permit<'a> {
    pub fn of(call: &'a Call) -> Option<Self> {
        match &call.state {
            CallState::Started(intent) => Some(Self { call, intent }),
            _ => None,
        }
    }

    pub fn call(self) -> &'a Call {
        self.call
    }

    pub fn intent(self) -> &'a Intent {
        self.intent
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    /// The needs that a person must grant.
    Ask(Vec<Need>),
    /// The reason, for the model.
    Deny(String),
}

#[derive(Clone, Debug)]
pub struct Policy {
    mode: Mode,
    rules: Vec<Rule>,
}

impl Policy {
    pub fn new(mode: Mode, baseline: Baseline, rules: impl IntoIterator<Item = Rule>) -> Self {
        Self { mode, rules: baseline.rules().into_iter().chain(rules).collect() }
    }

    /// `remembered` rules only ever turn an ask into an allow.
    pub fn judge(&self, kind: ToolKind, needs: &[Need], remembered: &[Rule]) -> Verdict {
        if self.mode == Mode::Plan && matches!(kind, ToolKind::Edit | ToolKind::Execute) {
            return Verdict::Deny(
                "Plan mode is on: files cannot be changed and commands cannot run. Describe the plan instead.".into(),
            );
        }
        let mut asked = Vec::new();
        for need in needs {
            let actions =
                need.subjects.iter().map(|subject| (self.action(&need.permission, subject, remembered), subject));
            match actions.max_by_key(|(action, _)| *action) {
                Some((Action::Deny, subject)) => {
                    return Verdict::Deny(format!(
                        "The user specified a rule that denies {} for `{}`. Do not try to get around it.",
                        need.permission, subject.spelling.text
                    ));
                }
                Some((Action::Ask, _)) => asked.push(need.clone()),
                Some((Action::Allow, _)) | None => {}
            }
        }
        if asked.is_empty() { Verdict::Allow } else { Verdict::Ask(asked) }
    }

    pub fn action(&self, permission: &str, subject: &Subject, remembered: &[Rule]) -> Action {
        let mut could_be_denied = false;
        let mut could_ask = false;
        let mut action = Action::Ask;
        for rule in self.rules.iter().rev().filter(|rule| matches(&rule.permission, permission)) {
            if decides(rule, subject) {
                action = rule.action;
                break;
            }
            if spellings(subject).filter_map(|s| s.stem.as_deref()).any(|stem| matches_some_ending(&rule.pattern, stem))
            {
                could_be_denied |= rule.action == Action::Deny;
                could_ask |= rule.action == Action::Ask;
            }
        }
        let remembered = || remembered.iter().any(|rule| rule.permission == permission && decides(rule, subject));
        match action {
            Action::Deny => Action::Deny,
            _ if could_be_denied => Action::Ask,
            Action::Allow if !could_ask => Action::Allow,
            _ if remembered() => Action::Allow,
            _ => Action::Ask,
        }
    }
}

fn spellings(subject: &Subject) -> impl Iterator<Item = &Spelling> {
    std::iter::once(&subject.spelling).chain(&subject.aliases)
}

pub(super) fn decides(rule: &Rule, subject: &Subject) -> bool {
    match (rule.action, &subject.spelling.stem) {
        (Action::Allow, Some(stem)) => matches_every_ending(&rule.pattern, stem),
        (Action::Allow, None) => matches(&rule.pattern, &subject.spelling.text),
        (Action::Ask | Action::Deny, _) => spellings(subject).any(|spelling| matches(&rule.pattern, &spelling.text)),
    }
}
