//! The shell reading: no text hides a denied command, quoted text stays data, and what is remembered is of use.

#![no_main]

#[path = "../../crates/shell/src/reader/mod.rs"]
#[expect(dead_code, reason = "only the reading itself is tried")]
mod reader;

use reader::need_of;
use sprag_core::{Action, Baseline, Mode, Policy, Rule, Subject};

/// What the rules say of each subject. With no rule, they ask.
fn actions(rules: &[(&str, Action)], subjects: &[Subject]) -> Vec<Action> {
    let rules = rules.iter().map(|&(pattern, action)| Rule::new("bash", pattern, action));
    let policy = Policy::new(Mode::Build, Baseline::ReadOnly, rules);
    subjects.iter().map(|subject| policy.action("bash", subject, &[])).collect()
}

libfuzzer_sys::fuzz_target!(|script: &str| {
    let need = need_of(script);
    assert!(!need.subjects.is_empty(), "it would pass any rules");
    for pattern in &need.remember {
        assert!(
            actions(&[(pattern.as_str(), Action::Allow)], &need.subjects).contains(&Action::Allow),
            "{pattern:?} is idle"
        );
    }

    // The argument is longer than the script, so that the line cannot be the end of one of its here-documents.
    let followed = need_of(&format!("{script}\n\nrm x{}", "x".repeat(script.len())));
    let actions = actions(&[("*", Action::Allow), ("rm *", Action::Deny)], &followed.subjects);
    assert!(actions.iter().any(|action| *action != Action::Allow), "the next command is hidden: {followed:?}");

    let quoted = need_of(&format!("echo '{}'", script.replace('\'', r"'\''")));
    let mut known = quoted.subjects.iter().filter(|subject| subject.spelling.stem.is_none());
    assert_eq!((known.next(), known.next()), (Some(&Subject::exact(format!("echo {script}"))), None));
});
