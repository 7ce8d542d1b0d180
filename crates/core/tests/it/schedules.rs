//! Random interleavings of the loop, people and crashes.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sprag_core::*;

use crate::log::Log;

/// Does what `next_step` says, as the engine would; `dice` stands in for the model and the rules.
fn work(log: &mut Log, dice: u8) {
    match log.next() {
        Next::Idle | Next::ApplyRewind => {}
        Next::StartTurn => log.start_turn(),
        Next::Propose(_) | Next::HandOver => unreachable!("no message here has an opening, a check or a host"),
        Next::Correct(correction) => {
            log.add([Event::AnswerRejected { step: log.turn().steps.last().unwrap().id.clone(), correction }]);
        }
        Next::CheckAnswer if dice.is_multiple_of(2) => log.add([Event::AnswerAccepted { value: dice.into() }]),
        Next::CheckAnswer => {
            log.add([Event::AnswerRejected {
                step: log.turn().steps.last().unwrap().id.clone(),
                correction: Correction { cause: Cause::Schema, text: "no".into() },
            }]);
        }
        Next::Compact => compact(log, dice),
        Next::CallModel if dice > 230 => compact(log, dice),
        Next::CallModel => {
            let step = log.open_step();
            let failure = Failure::new(Cause::Provider, "cut");
            match dice % 8 {
                0 => {
                    let offset = log.turn().open_step().unwrap().draft.on(Channel::Text).len();
                    log.add([Event::TextStreamed { step, channel: Channel::Text, offset, text: "世".into() }]);
                }
                1 => log.add([Event::StepRetrying { step, failure, retry_at: log.now }]),
                2 => log.close(Ending::Failed(failure)),
                3 | 4 => drop(log.reply(&[])),
                _ => drop(log.reply(&["read a", "read b", "bash c", "teleport", "edit d"][usize::from(dice % 5)..])),
            }
        }
        Next::Authorize(call) => match (&log.turn().open_call(&call).unwrap().state, dice % 4) {
            (CallState::Proposed, 0) => log.ask(&call),
            (_, 1) => log.finish(&call, "denied"),
            _ => log.start(&call),
        },
        Next::AwaitAnswer(_) => {
            let answers = [
                Answer::AllowOnce,
                Answer::AllowRule,
                Answer::Deny { reason: None, ends_turn: dice > 127 },
                Answer::Stale,
                Answer::Expired,
            ];
            let events = log.session.pending_requests().next().unwrap().close(answers[usize::from(dice % 5)].clone());
            log.add(events);
        }
        Next::Run(calls) | Next::Stop(calls) => log.finish(&calls[usize::from(dice) % calls.len()], "done"),
        Next::FinishTurn(ending) => log.close(ending),
    }
}

fn compact(log: &mut Log, dice: u8) {
    let Some(digest) = log.session.digest(u64::from(dice) * 10) else {
        return log.close(Ending::Failed(Failure::new(Cause::ContextOverflow, "nothing to compact")));
    };
    let (step, model): (StepId, _) = (format!("sum{}", log.session.seq).parse().unwrap(), log.turn().model().clone());
    log.add([
        Event::StepStarted { step: step.clone(), model, author: Author::Summary },
        Event::StepFinished { step, reply: Reply::default(), cost_usd: None },
        Event::Compacted(digest.with_summary("gist")),
    ]);
    assert!(matches!(log.session.prompt().items[0], Item::User { .. }));
}

fn resume(log: &mut Log) {
    let turns = log.session.resumable_turns().into_iter();
    let events: Vec<_> =
        turns.map(|turn| Event::TurnResumed { message: turn.id().clone(), delivery: Delivery::Awaited }).collect();
    log.add(events);
}

fn act(log: &mut Log, choice: u8, dice: u8) {
    let is_at_rest = log.session.current_turn().is_none();
    match choice {
        0 => drop(log.send(Delivery::Acknowledged)),
        1 => {
            let format = dice.is_multiple_of(3).then(|| Format { schema: true.into(), repairs: 1 });
            log.send_with(
                Delivery::Awaited,
                Extras {
                    contract: dice.is_multiple_of(5).then(|| Contract { require_change: true, ..Contract::default() }),
                    format,
                    steers: dice > 127,
                    no_reply: dice < 20,
                    compacts: dice > 240,
                    ..Extras::default()
                },
            );
        }
        2 if !is_at_rest => log.add([Event::CancelRequested { message: None }]),
        3 => log.crash(),
        4 => resume(log),
        5 | 6 if is_at_rest => {
            if let Some(latest) = log.session.turns_in_effect().last().map(|turn| turn.id().clone()) {
                log.rewind(Some(latest));
            }
        }
        7 if is_at_rest && !log.session.undos.is_empty() => {
            log.rewind(log.session.undos.iter().rev().nth(1).and_then(|undo| undo.undone_from.clone()));
        }
        _ => work(log, dice),
    }
}

fn compactions(session: &Session) -> usize {
    session.turns_in_effect().flat_map(|turn| &turn.steps).filter(|step| step.compaction.is_some()).count()
}

fn through_storage(record: &Record) -> Record {
    Record { event: serde_json::from_str(&serde_json::to_string(&record.event).unwrap()).unwrap(), ..record.clone() }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_schedule_keeps_the_invariants(schedule in prop::collection::vec((0..40u8, any::<u8>()), 0..200)) {
        let mut log = Log::new(Limits::default());
        for (choice, dice) in schedule {
            let before = log.session.clone();
            act(&mut log, choice, dice);
            if before.undos.len() >= log.session.undos.len() && compactions(&before) == compactions(&log.session) {
                let (before, after) = (before.prompt().items, log.session.prompt().items);
                prop_assert!(after.starts_with(&before), "the prompt lost its prefix");
            }
        }

        // Left alone with a model that answers, all accepted work comes to an end.
        resume(&mut log);
        for _ in 0..2000 {
            work(&mut log, 3);
        }
        prop_assert!(log.session.turns.iter().all(|turn| !turn.is_open()));
        prop_assert!(log.session.turns.iter().flat_map(Turn::calls).all(|call| call.outcome().is_some()));

        let mut started = HashSet::new();
        for record in &log.records {
            if let Event::CallStarted { call, .. } = &record.event {
                prop_assert!(started.insert(call), "{call} started twice");
            }
        }

        let mut rebuilt = Session::begin(&through_storage(&log.records[0])).unwrap();
        log.records[1..].iter().for_each(|record| rebuilt.apply(&through_storage(record)).unwrap());
        prop_assert_eq!(rebuilt, log.session);
    }
}
