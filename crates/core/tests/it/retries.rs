//! When a failed request is sent again, and to which model.

use std::time::Duration;

use sprag_core::{
    Author, Cause, Delivery, Event, Failure, Limits, Millis, ModelFacts, ModelId, SandboxSettings, StepId, Waiter,
};

use crate::log::Log;

fn outage(stated_seconds: u64) -> Failure {
    let retry_after_ms = Some(stated_seconds * 1000);
    Failure { retryable: true, is_outage: true, retry_after_ms, ..Failure::new(Cause::Provider, "") }
}

fn bad_reply() -> Failure {
    Failure { is_outage: false, ..outage(0) }
}

fn model(name: &str) -> ModelId {
    format!("p/{name}").parse().unwrap()
}

/// Fails each attempt as `failure_of` its model says, until the turn gives up. Returns each attempt's second and model.
fn attempts(waiter: Waiter, facts: &ModelFacts, failure_of: impl Fn(usize, &str) -> Failure) -> Vec<(u64, String)> {
    let mut log = Log::new(Limits::default());
    log.send(Delivery::Awaited);
    log.start_turn();
    let mut session = log.session;
    let message = &mut session.turns[0].message;
    (message.options.waiter, message.model) = (waiter, model("main"));
    let (step, mut now, mut attempts) = ("stp_1".parse::<StepId>().unwrap(), Millis(0), Vec::new());
    session
        .apply_next(Event::StepStarted { step: step.clone(), model: model("main"), author: Author::Model }, now)
        .unwrap();
    loop {
        let turn = &session.turns[0];
        now = turn.retry().map_or(now, |retry| retry.until);
        let failure = failure_of(attempts.len(), &turn.model().name);
        attempts.push((now.0 / 1000, turn.model().name.clone()));
        let event = match (facts.retry_wait(turn, &failure, now, 0.5), facts.next_model(turn, &failure)) {
            (Some(wait), _) => {
                Event::StepRetrying { step: step.clone(), failure, retry_at: now.plus(wait), repair: None }
            }
            (None, Some(model)) => Event::ModelReplaced { model: model.clone(), failure },
            (None, None) => return attempts,
        };
        session.apply_next(event, now).unwrap();
        assert!(attempts.len() < 5000, "it never gives up");
    }
}

fn seconds(attempts: &[(u64, String)]) -> Vec<u64> {
    attempts.iter().map(|(second, _)| *second).collect()
}

#[test]
fn how_long_an_outage_is_waited_out_depends_on_who_waits() {
    for (waiter, chosen, last) in [
        (Waiter::Nobody, None, 86_400),
        (Waiter::Person, None, 3600),
        (Waiter::Program, None, 21),
        (Waiter::Program, Some(100), 100),
        (Waiter::Nobody, Some(0), 0),
    ] {
        let facts = ModelFacts { max_wait: chosen.map(Duration::from_secs), ..ModelFacts::default() };
        let seconds = seconds(&attempts(waiter, &facts, |_, _| outage(0)));
        assert_eq!(seconds.last(), Some(&last), "{waiter:?} {chosen:?}");
        assert!(seconds.iter().zip([0, 1, 5, 21, 51, 111, 171]).all(|(at, usual)| *at == usual.min(last)));
    }
}

#[test]
fn a_stated_wait_is_made_whole_or_not_at_all() {
    for (waiter, stated, expected) in [
        (Waiter::Person, 1500, &[0, 1500, 3000][..]),
        (Waiter::Person, 3601, &[0]),
        (Waiter::Program, 120, &[0, 120, 240, 360]),
        (Waiter::Program, 121, &[0]),
    ] {
        assert_eq!(seconds(&attempts(waiter, &ModelFacts::default(), |_, _| outage(stated))), expected);
    }
}

#[test]
fn bad_replies_get_three_retries_of_their_own() {
    let facts = ModelFacts::default();
    assert_eq!(seconds(&attempts(Waiter::Nobody, &facts, |_, _| bad_reply())), [0, 1, 5, 21]);
    assert_eq!(attempts(Waiter::Nobody, &facts, |n, _| if n < 10 { outage(0) } else { bad_reply() }).len(), 14);
}

#[test]
fn models_that_are_all_down_take_turns_and_one_that_is_unusable_drops_out() {
    let facts = ModelFacts { fallbacks: vec![model("spare")], ..ModelFacts::default() };
    let initials =
        |attempts: &[(u64, String)]| attempts.iter().map(|(_, name)| &name[..1]).take(14).collect::<String>();
    let both_down = attempts(Waiter::Person, &facts, |_, _| outage(0));
    assert_eq!(initials(&both_down), "mmmmssssmmssmm");
    assert!(both_down.len() < 140 && both_down.last().unwrap().0 == 3600);
    assert_eq!(initials(&attempts(Waiter::Program, &facts, |_, _| outage(0))), "mmmmssss");

    let no_key = |_, name: &str| if name == "main" { outage(0) } else { Failure::new(Cause::Auth, "") };
    assert_eq!(initials(&attempts(Waiter::Person, &facts, no_key)), "mmmmsmmmmmmmmm");

    let asks_for_peace = attempts(Waiter::Person, &facts, |_, name| outage(if name == "main" { 1000 } else { 0 }));
    let main: Vec<_> = asks_for_peace.iter().filter(|(_, name)| name == "main").map(|(at, _)| *at).collect();
    assert!(main.len() > 1 && main.windows(2).all(|pair| pair[1] - pair[0] >= 1000), "{main:?}");
}

#[test]
fn two_sandboxes_allow_what_both_allow() {
    let sandbox = |enabled, writable: &[&str]| SandboxSettings {
        enabled,
        writable: writable.iter().map(Into::into).collect(),
        ..SandboxSettings::default()
    };
    for (ours, theirs, both) in [
        (sandbox(true, &["/a", "/b/c", "/d"]), sandbox(true, &["/a/x", "/b"]), sandbox(true, &["/b/c", "/a/x"])),
        (sandbox(false, &[]), sandbox(true, &["/a"]), sandbox(true, &["/a"])),
        (sandbox(true, &["/a"]), sandbox(false, &[]), sandbox(true, &["/a"])),
    ] {
        let mut narrowed = ours.clone();
        narrowed.narrow_to(&theirs);
        assert_eq!(narrowed, both, "{ours:?} {theirs:?}");
    }
}
