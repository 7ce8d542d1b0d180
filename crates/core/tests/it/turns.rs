//! What `next_step` chooses, and what a context decides.

use std::time::Duration;

use sprag_core::*;

use crate::log::Log;

const CALL_MODEL: Next = Next::CallModel { reply_limit: None };

fn running(delivery: Delivery, limits: Limits) -> Log {
    let mut log = Log::new(limits);
    log.send(delivery);
    log.start_turn();
    log
}

fn acknowledged() -> Log {
    running(Delivery::Acknowledged, Limits::default())
}

fn cause(next: Next) -> Option<Cause> {
    if let Next::FinishTurn(Ending::Failed(failure)) = next { Some(failure.cause) } else { None }
}

/// Plays one-call steps, and says of each whether it needed the `doom_loop` permission.
fn play<'a>(log: &mut Log, calls: impl IntoIterator<Item = &'a str>, result: impl Fn(usize) -> String) -> Vec<bool> {
    let mut flagged = Vec::new();
    for (n, call) in calls.into_iter().enumerate() {
        if log.next() != CALL_MODEL {
            break;
        }
        let id = log.reply(&[call]).remove(0);
        flagged.push(log.turn().repetition_need(log.turn().open_call(&id).unwrap()).is_some());
        log.finish(&id, &result(n));
    }
    flagged
}

#[test]
fn neighbouring_reads_run_together_and_effects_run_alone_in_order() {
    let mut log = acknowledged();
    let calls = log.reply(&["read a", "read b", "bash c", "edit d", "read e"]);
    for group in [&calls[..2], &calls[2..3], &calls[3..4], &calls[4..]] {
        for call in group {
            assert_eq!(log.next(), Next::Authorize(call.clone()));
            log.start(call);
        }
        assert_eq!(log.next(), Next::Run(group.to_vec()));
        group.iter().for_each(|call| log.finish(call, "ok"));
    }
    assert_eq!(log.next(), CALL_MODEL);
}

#[test]
fn a_cancel_stops_started_calls_before_it_closes_the_rest() {
    let mut log = acknowledged();
    let calls = log.reply(&["bash a", "bash b"]);
    log.start(&calls[0]);
    log.add([Event::CancelRequested { message: None }]);
    assert_eq!(log.next(), Next::Stop(vec![calls[0].clone()]));
    log.finish(&calls[0], "stopped");
    assert_eq!(log.next(), Next::FinishTurn(Ending::Cancelled));
}

#[test]
fn an_awaited_turn_is_held_after_a_crash_and_a_new_message_closes_it() {
    let mut log = running(Delivery::Awaited, Limits::default());
    log.crash();
    assert_eq!((log.next(), log.session.status()), (Next::Idle, Status::Failed));
    log.send(Delivery::Awaited);
    assert_eq!(log.next(), Next::FinishTurn(Ending::Superseded));
}

#[test]
fn acknowledged_work_resumes_only_while_it_is_recent_and_its_folder_exists() {
    let log = acknowledged();
    for (hours, workspace_exists, resumes) in [(23, true, true), (25, true, false), (0, false, false)] {
        let now = log.now.plus(Duration::from_secs(hours * 3600));
        let events = log.session.recovery_events(RecoveryContext { now, workspace_exists, wanted: &[] });
        assert_eq!(matches!(events[..], [Event::TurnResumed { .. }]), resumes, "{hours} h, {events:?}");
    }
}

#[test]
fn a_turn_fails_after_eight_resumes_without_progress() {
    let mut log = acknowledged();
    (0..8).for_each(|_| log.crash());
    assert_eq!(log.next(), CALL_MODEL);
    let call = log.reply(&["read a"]).remove(0);
    log.finish(&call, "progress");
    (0..8).for_each(|_| log.crash());
    assert_eq!(log.next(), CALL_MODEL);
    log.crash();
    assert_eq!(cause(log.next()), Some(Cause::Crashes));
}

#[test]
fn a_call_that_starts_is_progress() {
    let mut log = acknowledged();
    let call = log.reply(&["read a"]).remove(0);
    (0..3).for_each(|_| log.crash());
    log.start(&call);
    (0..3).for_each(|_| log.crash());
    assert_eq!(log.next(), Next::Run(vec![call]));
}

#[test]
fn waiting_for_a_person_is_no_lack_of_progress() {
    let mut log = acknowledged();
    let call = log.reply(&["bash a"]).remove(0);
    log.ask(&call);
    (0..30).for_each(|_| log.crash());
    assert!(matches!(log.next(), Next::AwaitAnswer(_)));
}

#[test]
fn repeats_and_cycles_ask_by_the_third_round_but_honest_iteration_does_not() {
    let flags = |calls: &[&str]| play(&mut acknowledged(), calls.iter().copied(), |n| n.to_string());
    assert_eq!(
        flags(&[r#"read {"a":1,"b":2}"#, r#"read {"b":2, "a":1}"#, r#"read {"a":1,"b":2}"#]),
        [false, false, true]
    );
    assert_eq!(
        flags(&["read a", "read b", "read a", "read b", "read a", "read b"]).iter().position(|flag| *flag),
        Some(5)
    );
    assert!(!flags(&["edit 1", "bash test", "edit 2", "bash test", "edit 3", "bash test"]).contains(&true));
}

#[test]
fn endless_repetition_is_stopped_whatever_the_rules_allow() {
    for (same_results, rounds) in [(true, 10), (false, 50)] {
        let mut log = acknowledged();
        let result = |n: usize| if same_results { String::new() } else { n.to_string() };
        assert_eq!(play(&mut log, ["bash poll"; 100], result).len(), rounds);
        assert_eq!(cause(log.next()), Some(Cause::Repetition));
    }
}

#[test]
fn limits_end_a_turn_before_anything_goes_over_them() {
    let mut log = running(Delivery::Awaited, Limits { max_steps: Some(2), ..Limits::default() });
    assert_eq!(play(&mut log, ["read a", "read b", "read c"], |_| "ok".into()).len(), 2);
    assert_eq!(cause(log.next()), Some(Cause::Limit));

    let mut log = running(Delivery::Awaited, Limits { max_tool_calls: Some(1), ..Limits::default() });
    log.reply(&["bash a", "bash b"]);
    assert_eq!(cause(log.next()), Some(Cause::Limit));
}

#[test]
fn undone_turns_leave_the_prompt_until_they_are_redone() {
    let mut log = Log::new(Limits::default());
    let turn = |log: &mut Log| {
        let id = log.send(Delivery::Awaited);
        log.start_turn();
        log.close(Ending::Answered);
        id
    };
    let (first, second) = (turn(&mut log), turn(&mut log));
    for (undone_from, items) in [(Some(&second), 1), (Some(&first), 0), (Some(&second), 1)] {
        log.rewind(undone_from.cloned());
        assert_eq!((log.session.prompt().items.len(), log.session.undos.len()), (items, 2 - items));
    }
    turn(&mut log);
    assert_eq!((log.session.prompt().items.len(), log.session.undos.len()), (2, 0));
    assert!(matches!(log.session.turn(&second).unwrap().undo_state, UndoState::Discarded { .. }));
}

#[test]
fn an_event_out_of_place_is_refused() {
    let mut log = acknowledged();
    let call = log.reply(&["bash a"]).remove(0);
    log.start(&call);
    let again = Record { seq: log.session.seq + 1, ..log.records.last().unwrap().clone() };
    assert!(log.session.apply(&again).is_err(), "a call was started twice");
}

/// A started turn whose history is about 9,000 tokens.
fn long_turn() -> Log {
    let mut log = Log::new(Limits::default());
    log.send(Delivery::Awaited);
    log.start_turn();
    for file in 0..3 {
        let calls = log.reply(&[&format!("read {file}")]);
        log.finish(&calls[0], &"x".repeat(9000));
    }
    log
}

#[test]
fn the_history_is_compacted_near_the_limit_and_after_an_overflow() {
    let (log, overflow) = (long_turn(), Failure::new(Cause::ContextOverflow, "too long"));
    let decide = |window, auto_compacts, failed| {
        let model = ModelFacts { window_tokens: Some(window), auto_compacts, ..ModelFacts::default() };
        match next_step(&log.session, crate::log::kind_of, &model, failed) {
            Next::Compact(plan) => format!("compact: {:?}", plan.trigger),
            Next::FinishTurn(Ending::Failed(failure)) => format!("fail: {failure}"),
            CALL_MODEL => "call".into(),
            other => panic!("{other:?}"),
        }
    };
    let refused = || Some(Failed::Request(overflow.clone()));
    let freed_nothing = |trigger| Some(Failed::Compaction(trigger, overflow.clone()));
    assert_eq!(decide(100_000, true, None), "call");
    assert_eq!(decide(10_000, true, None), "compact: NearLimit");
    assert_eq!(decide(10_000, false, None), "call");
    assert_eq!(decide(100_000, true, refused()), "compact: Overflow");
    assert_eq!(decide(100_000, false, refused()), "fail: too long");
    assert_eq!(decide(10_000, true, freed_nothing(Trigger::NearLimit)), "call");
    assert_eq!(decide(5000, true, freed_nothing(Trigger::NearLimit)), "fail: too long");
    assert_eq!(decide(10_000, true, freed_nothing(Trigger::Overflow)), "fail: too long");
}

#[test]
fn each_fallback_is_tried_once_and_only_for_a_failure_of_the_provider() {
    let mut log = long_turn();
    let fallbacks = ["p/a", "p/m", "p/b"].map(|id| id.parse().unwrap()).into();
    let model = ModelFacts { fallbacks, ..ModelFacts::default() };
    let after = |log: &Log, cause| {
        next_step(&log.session, crate::log::kind_of, &model, Some(Failed::Request(Failure::new(cause, "no"))))
    };
    assert!(matches!(after(&log, Cause::Refusal), Next::FinishTurn(Ending::Failed(_))));
    for expected in ["p/a", "p/b"] {
        let Next::FallBack(model, failure) = after(&log, Cause::Provider) else { panic!("no fallback to {expected}") };
        assert_eq!(model.to_string(), expected);
        log.add([Event::ModelReplaced { model, failure }]);
    }
    assert!(matches!(after(&log, Cause::Provider), Next::FinishTurn(Ending::Failed(_))));
}
