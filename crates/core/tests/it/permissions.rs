//! Verdicts, as tables.

use sprag_core::Action::{Allow, Ask, Deny};
use sprag_core::*;

/// Rules for `bash`, written `allow *; deny rm *`.
fn rules(text: &str) -> Vec<Rule> {
    let rule = |rule: &str| {
        let (action, pattern) = rule.split_once(' ').unwrap();
        Rule::new("bash", pattern, serde_json::from_value(action.into()).unwrap())
    };
    text.split("; ").filter(|rule| !rule.is_empty()).map(rule).collect()
}

/// Spellings are parted by ` = `, and whatever follows a `$` is unknown.
fn subject(text: &str) -> Subject {
    let mut spellings = text
        .split(" = ")
        .map(|text| Spelling { text: text.into(), stem: text.split_once('$').map(|(stem, _)| stem.into()) });
    Subject { spelling: spellings.next().unwrap(), aliases: spellings.collect() }
}

fn action(written: &str, remembered: &str, command: &str) -> Action {
    Policy::new(Mode::Build, Baseline::ReadOnly, rules(written)).action("bash", &subject(command), &rules(remembered))
}

#[test]
fn the_last_matching_rule_wins_and_no_match_asks() {
    for (rules, command, wanted) in [
        ("", "ls", Ask),
        ("allow *; deny rm *", "rm -rf x", Deny),
        ("deny rm *; allow *", "rm -rf x", Allow),
        ("allow *; deny rm *", "rm", Deny),
        ("allow *; deny rm *", "rmdir x", Allow),
        ("allow git ?og", "git log", Allow),
        ("allow git log", "git log -p", Ask),
        ("allow *a*a*a*a*a*a*a*a*a*b", &"a".repeat(5000), Ask),
    ] {
        assert_eq!(action(rules, "", command), wanted, "{rules}: {command:.20}");
    }
}

#[test]
fn another_spelling_is_caught_by_a_deny_but_not_passed_by_an_allow() {
    assert_eq!(action("allow *; deny rm *", "", "/bin/rm x = rm x"), Deny);
    assert_eq!(action("allow git *", "", "./git log = git log"), Ask);
    assert_eq!(action("ask *; allow /usr/bin/git *", "", "/usr/bin/git log = git log"), Allow);
}

#[test]
fn what_is_known_only_at_run_time_asks_if_a_deny_could_apply() {
    for (rules, command, wanted) in [
        ("allow *", "$cmd", Allow),
        ("allow *; deny rm *", "$cmd", Ask),
        ("allow *; ask rm *", "$cmd", Ask),
        ("deny rm *; allow *", "$cmd", Allow),
        ("allow *; deny rm *", "echo $x", Allow),
        ("allow *; deny rm *", "rm $x", Deny),
        ("allow *; deny git push*", "git $verb", Ask),
        ("allow *; deny git push", "git push $nothing", Ask),
        ("allow git log *", "git $verb", Ask),
        ("allow git log *", "git log $x", Allow),
        ("allow $cmd", "$cmd", Ask),
        ("deny *; allow git *", "$cmd", Deny),
    ] {
        assert_eq!(action(rules, "", command), wanted, "{rules}: {command}");
    }
}

#[test]
fn a_remembered_rule_never_beats_a_deny() {
    assert_eq!(action("", "allow git *", "git push"), Allow);
    assert_eq!(action("deny git push*", "allow git *", "git push"), Deny);
    assert_eq!(action("deny git push*", "allow git *", "git $verb"), Ask);
}

#[test]
fn plan_mode_denies_before_any_rule_is_read() {
    let policy = Policy::new(Mode::Plan, Baseline::Trusting, [Rule::new("*", "*", Allow)]);
    for kind in [ToolKind::Edit, ToolKind::Execute] {
        assert!(matches!(policy.judge(kind, &[], &[]), Verdict::Deny(_)));
    }
    assert_eq!(policy.judge(ToolKind::Read, &[Need::new("read", "a", "a")], &[]), Verdict::Allow);
}

#[test]
fn both_baselines_guard_env_files_and_the_world_outside() {
    for baseline in [Baseline::ReadOnly, Baseline::Trusting] {
        let policy = Policy::new(Mode::Build, baseline, []);
        let action = |permission, path| policy.action(permission, &Subject::exact(path), &[]);
        assert_eq!(
            [".env", "a/.env.local", ".env.example", "env.rs"].map(|path| action("read", path)),
            [Ask, Ask, Allow, Allow]
        );
        assert_eq!(action("external_directory", "/etc/*"), Ask);
        assert_eq!(action("edit", "a"), if baseline == Baseline::Trusting { Allow } else { Ask });
    }
}

#[test]
fn native_rules_rank_by_scope_and_then_specificity_whatever_their_order() {
    let rule =
        |pattern: &str, action, scope| NativeRule { tool: "execute".into(), pattern: pattern.into(), action, scope };
    let mut written = vec![
        rule("git push *", Deny, Scope::Project),
        rule("git *", Allow, Scope::Project),
        rule("git status --short", Deny, Scope::Global),
        rule("make", Allow, Scope::Session),
        rule("make", Deny, Scope::Session),
    ];
    for _ in 0..written.len() {
        written.rotate_left(1);
        let policy = Policy::new(Mode::Build, Baseline::ReadOnly, NativeRule::into_ordered(written.clone()));
        let actions =
            ["git push x", "git status --short", "make"].map(|line| policy.action("bash", &Subject::exact(line), &[]));
        assert_eq!(actions, [Deny, Allow, Deny]);
    }
}

#[test]
fn the_sandbox_opens_only_folders_that_are_allowed_through_and_through() {
    let open = |rules: &[(&str, Action)]| {
        let rules = rules.iter().map(|(pattern, action)| Rule::new(EXTERNAL, *pattern, *action));
        Policy::new(Mode::Build, Baseline::Trusting, rules).open_folders(&[])
    };
    assert_eq!(open(&[]), Some(vec![]));
    assert_eq!(open(&[("*", Allow)]), None);
    assert_eq!(open(&[("*", Allow), ("/etc/*", Deny)]), Some(vec![]));
    assert_eq!(
        open(&[("/a/**", Allow), ("/b/*", Allow), ("/b/keys/*", Deny), ("/c/*.txt", Allow)]),
        Some(vec!["/a/".into()])
    );
}

#[test]
fn a_ceiling_is_not_passed_by_what_is_known_only_at_run_time() {
    use sprag_core::{Action, Baseline, Mode, Need, Policy, Rule, Subject};
    let policy = Policy::new(Mode::Build, Baseline::Trusting, []);
    let policy = policy.with_ceiling(vec![Rule::new("bash", "git push*", Action::Deny)]);
    let subjects = [Subject::exact("ls"), Subject::opaque("$script"), Subject::exact("git push")];
    assert_eq!(
        subjects.each_ref().map(|it| policy.action("bash", it, &[])),
        [Action::Allow, Action::Ask, Action::Deny]
    );
    assert!(policy.might_deny(&[Need { permission: "bash".into(), subjects: subjects.into(), remember: Vec::new() }]));
}

#[test]
fn each_level_of_unattended_approval_grants_more_and_none_grants_credentials() {
    let levels = [AutoApproval::Nothing, AutoApproval::InsideFolder, AutoApproval::Anywhere];
    for (permissions, might_be_denied, approved) in [
        (&["bash"][..], false, [false, true, true]),
        (&["edit", EXTERNAL], false, [false, false, true]),
        (&["bash", FORCE_PUSH], false, [false, false, true]),
        (&["bash", UNCONFINED], false, [false, false, true]),
        (&["doom_loop"], false, [false, false, true]),
        (&[EXTERNAL, CREDENTIALS], false, [false; 3]),
        (&["bash"], true, [false; 3]),
    ] {
        assert_eq!(levels.map(|it| it.objection(permissions, might_be_denied).is_none()), approved, "{permissions:?}");
    }
}
