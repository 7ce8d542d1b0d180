//! Judges a call's needs.

use serde::{Deserialize, Serialize};

use super::pattern::{matches, matches_every_ending, matches_some_ending};
use crate::{
    Action, CREDENTIALS, Call, DOOM_LOOP, EXTERNAL, FORCE_PUSH, Intent, Need, PRIVATE_NETWORK, Rule, Spelling, Subject,
    ToolKind, UNCONFINED,
};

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
    /// Work inside the workspace and the sandbox is allowed. What reaches further asks, as does a repeating call.
    Trusting,
}

impl Baseline {
    pub fn rules(self) -> Vec<Rule> {
        use Action::{Allow, Ask};
        let defaults: &[_] = match self {
            Self::ReadOnly => &[
                ("read", "*", Allow),
                ("glob", "*", Allow),
                ("grep", "*", Allow),
                ("todowrite", "*", Allow),
                ("skill", "*", Allow),
            ],
            Self::Trusting => &[
                ("*", "*", Allow),
                (EXTERNAL, "*", Ask),
                (PRIVATE_NETWORK, "*", Ask),
                (CREDENTIALS, "*", Ask),
                (FORCE_PUSH, "*", Ask),
                (UNCONFINED, "*", Ask),
                (DOOM_LOOP, "*", Ask),
                ("settings", "*", Ask),
            ],
        };
        let secrets = [("read", "*.env", Ask), ("read", "*.env.*", Ask), ("read", "*.env.example", Allow)];
        defaults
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
        call.running().map(|intent| Self { call, intent })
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
    /// Further lists, each judged by itself. They can only make a verdict stricter.
    ceilings: Vec<Ceiling>,
}

#[derive(Clone, Debug)]
struct Ceiling {
    rules: Vec<Rule>,
    /// An action that is more lenient than this one counts as `Allow`.
    threshold: Action,
    /// Whether its rules see only what is written, and not what that may expand to.
    is_literal: bool,
}

impl Policy {
    pub fn new(mode: Mode, baseline: Baseline, rules: impl IntoIterator<Item = Rule>) -> Self {
        Self { mode, rules: baseline.rules().into_iter().chain(rules).collect(), ceilings: Vec::new() }
    }

    /// What these rules deny stays denied, whatever the others say.
    pub fn with_ceiling(mut self, rules: Vec<Rule>) -> Self {
        self.ceilings.push(Ceiling { rules, threshold: Action::Deny, is_literal: false });
        self
    }

    /// What these rules deny stays denied, and what they ask about is never allowed unasked.
    pub fn with_restrictions(mut self, rules: Vec<Rule>) -> Self {
        self.ceilings.push(Ceiling { rules, threshold: Action::Ask, is_literal: false });
        self
    }

    /// As `with_restrictions`, for rules that match a command as it is written, whatever its variables and globs come to.
    pub fn with_literal_restrictions(mut self, rules: Vec<Rule>) -> Self {
        self.ceilings.push(Ceiling { rules, threshold: Action::Ask, is_literal: true });
        self
    }

    /// Each verdict is the stricter of the two policies'.
    pub fn within(self, other: Self) -> Self {
        let mut policy = self.with_restrictions([vec![Rule::new("*", "*", Action::Ask)], other.rules].concat());
        policy.ceilings.extend(other.ceilings);
        policy
    }

    /// Whether a literal restriction that starts with a wildcard matches the text.
    pub fn restricts_anywhere(&self, permission: &str, text: &str) -> bool {
        let mut rules = self.ceilings.iter().filter(|it| it.is_literal).flat_map(|it| &it.rules);
        rules.any(|rule| rule.pattern.starts_with('*') && rule.governs(permission) && matches(&rule.pattern, text))
    }

    /// The same policy with only the rules that `keep` accepts. What none of them matches is allowed.
    pub fn filtered(&self, keep: impl Fn(&Rule) -> bool) -> Self {
        let kept = |rules: &[Rule]| rules.iter().filter(|rule| keep(rule)).cloned().collect::<Vec<_>>();
        Self {
            mode: self.mode,
            rules: [vec![Rule::new("*", "*", Action::Allow)], kept(&self.rules)].concat(),
            ceilings: self.ceilings.iter().map(|it| Ceiling { rules: kept(&it.rules), ..*it }).collect(),
        }
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// False if nothing at all can be done with the permission, so that its tools need not be offered.
    pub fn may_ever(&self, permission: &str) -> bool {
        let denies_all = |rules: &[Rule]| {
            let latest_first = rules.iter().rev().filter(|rule| rule.governs(permission));
            latest_first.take_while(|rule| rule.action == Action::Deny).any(|rule| rule.pattern == "*")
        };
        !denies_all(&self.rules) && !self.ceilings.iter().any(|ceiling| denies_all(&ceiling.rules))
    }

    /// The folders outside the workspace that are open without asking; `None` if all of them are.
    pub fn open_folders(&self, remembered: &[Rule]) -> Option<Vec<String>> {
        let is_open = |stem: &str| {
            let spelling = Spelling { text: format!("{stem}*"), stem: Some(stem.into()) };
            self.action(EXTERNAL, &Subject { spelling, aliases: Vec::new() }, remembered) == Action::Allow
        };
        let rules = self.rules.iter().chain(remembered).filter(|rule| matches(&rule.permission, EXTERNAL));
        let stems = rules.map(|rule| rule.pattern.trim_end_matches('*'));
        let folders = stems.filter(|stem| stem.starts_with('/') && stem.ends_with('/') && !stem.contains(['*', '?']));
        (!is_open("/")).then(|| folders.filter(|folder| is_open(folder)).map(Into::into).collect())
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
                    return Verdict::Deny(denial(&need.permission, &subject.spelling.text));
                }
                Some((Action::Ask, _)) => asked.push(need.clone()),
                Some((Action::Allow, _)) | None => {}
            }
        }
        if asked.is_empty() { Verdict::Allow } else { Verdict::Ask(asked) }
    }

    pub fn action(&self, permission: &str, subject: &Subject, remembered: &[Rule]) -> Action {
        self.decide(permission, subject, remembered).unwrap_or(Action::Ask)
    }

    /// Whether a deny rule may apply to some part that is known only at run time.
    pub fn might_deny(&self, needs: &[Need]) -> bool {
        needs
            .iter()
            .any(|need| need.subjects.iter().any(|subject| self.decide(&need.permission, subject, &[]).is_none()))
    }

    /// `None` if it cannot be told whether a deny rule applies.
    fn decide(&self, permission: &str, subject: &Subject, remembered: &[Rule]) -> Option<Action> {
        let (action, mut at_worst) = last_match(&self.rules, permission, subject);
        let mut action = action.unwrap_or(Action::Ask);
        for Ceiling { rules, threshold, is_literal } in &self.ceilings {
            let (cap, over_cap) = last_match(rules, permission, subject);
            let counted = |found: Action| if found < *threshold { Action::Allow } else { found };
            action = action.max(cap.map_or(Action::Allow, counted));
            if !is_literal {
                at_worst = at_worst.max(counted(over_cap));
            }
        }
        let remembered = || remembered.iter().any(|rule| rule.permission == permission && decides(rule, subject));
        Some(match action {
            Action::Deny => Action::Deny,
            _ if at_worst == Action::Deny => return None,
            Action::Allow if at_worst == Action::Allow => Action::Allow,
            _ if remembered() => Action::Allow,
            _ => Action::Ask,
        })
    }
}

/// What the model is told of a deny rule. It names no author, since the rule may be a project's, an agent's or a
/// client's. OpenCode's clients know a refusal by the words "specified a rule".
pub fn denial(permission: &str, subject: &str) -> String {
    format!("The settings specified a rule that denies {permission} for `{subject}`. Do not try to get around it.")
}

/// The action of the last rule that surely matches, and the strictest among the later ones that may at run time.
fn last_match(rules: &[Rule], permission: &str, subject: &Subject) -> (Option<Action>, Action) {
    let mut at_worst = Action::Allow;
    for rule in rules.iter().rev().filter(|rule| rule.governs(permission)) {
        if decides(rule, subject) {
            return (Some(rule.action), at_worst);
        }
        // An unknown argument cannot turn into a pipe or a redirection, though an unknown command can.
        let is_out_of_reach = |stem: &str| !stem.is_empty() && rule.pattern.contains(['|', '>']);
        let mut stems = spellings(subject).filter_map(|it| it.stem.as_deref()).filter(|stem| !is_out_of_reach(stem));
        if stems.any(|stem| matches_some_ending(&rule.pattern, stem)) {
            at_worst = at_worst.max(rule.action);
        }
    }
    (None, at_worst)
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
