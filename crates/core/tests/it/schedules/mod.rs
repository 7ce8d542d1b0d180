//! A seeded simulation: random interleavings of the loop, a model, people, crashes and moves between machines, around one session.
//!
//! The fold, the next step, permissions, context, the history and the choice of what to sync are the real ones. The
//! engine and all that it touches are stand-ins, so that a schedule takes milliseconds and its seed repeats it.
//!
//! ```sh
//! SPRAG_SEEDS=0..100000 cargo test -p sprag-core schedules -- --nocapture
//! ```

mod checks;
mod engine;
mod model;
mod outside;
mod people;
mod subscriber;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use world::World;

const QUICK_SEEDS: Range<u64> = 0..500;
/// A subscriber joins while a failed turn is undone, and that turn is then redone and resumed.
const RARE_SEED: u64 = 21_304;
const MAX_MOVES: usize = 120;

/// Each must happen in the quick run, or it would prove less than it seems to.
const SIGHTS: &str = "answered approval cancel compaction crash crashes declined denial disconnect expiry fallback \
                      lost-events lost-supervisor malformed preempted question reconnect redo resend resume retry \
                      moved moved-in-call stale-effect steered superseded undo unknown";

fn seeds() -> Option<Range<u64>> {
    let seeds = std::env::var("SPRAG_SEEDS").ok()?;
    let range = seeds.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    Some(range.expect("SPRAG_SEEDS is a range, such as 0..100000"))
}

fn play(seed: u64) -> World {
    let mut world = World::new(seed);
    // Some schedules get far, and some hardly make a step between two crashes.
    let (people, faults) = (world.rng.u8(10..35), world.rng.u8(..20));
    for _ in 0..world.rng.usize(..MAX_MOVES) {
        match world.rng.u8(..100) {
            roll if roll < people => world.intervene(),
            roll if roll < people + faults => world.strike(),
            _ => world.work(),
        }
    }
    world.settle();
    world
}

#[test]
fn every_schedule_keeps_the_promises() {
    let mut tally = BTreeMap::<&str, u64>::new();
    for seed in seeds().unwrap_or(QUICK_SEEDS).chain([RARE_SEED]) {
        play(seed).observed.iter().for_each(|sight| *tally.entry(sight).or_default() += 1);
    }
    println!("{tally:#?}");
    let missing: Vec<_> = SIGHTS.split(' ').filter(|sight| !tally.contains_key(sight)).collect();
    assert!(missing.is_empty() || seeds().is_some(), "no schedule had {missing:?}");
}

#[test]
fn a_seed_repeats_its_schedule() {
    for seed in 0..10 {
        assert_eq!(play(seed).log.records, play(seed).log.records);
    }
}
