//! The state of one schedule, how much of its log has reached the disk, and the faults that are injected into it.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use fastrand::Rng;
use sprag_core::*;

use super::checks::Ledger;
use super::engine::Engine;
use super::outside::Outside;
use super::subscriber::Subscriber;
use crate::log::Log;

pub(super) struct World {
    seed: u64,
    pub(super) rng: Rng,
    pub(super) log: Log,
    /// Set if the session is a cluster's: the files as of its last result. Such a log loses no event.
    checkpoint: Option<BTreeMap<String, Version>>,
    /// Where a power cut may leave the log: at the last sync, or after any transaction since.
    cuts: Vec<usize>,
    /// `None` while no process owns the session.
    pub(super) engine: Option<Engine>,
    pub(super) outside: Outside,
    /// The turns whose callers are alive and waiting.
    pub(super) callers: Vec<MessageId>,
    pub(super) subscriber: Subscriber,
    pub(super) ledger: Ledger,
    /// What has happened, in words.
    pub(super) observed: Vec<&'static str>,
    ids: u32,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let log = Log::new(Limits::default());
        Self {
            seed,
            rng: Rng::with_seed(seed),
            subscriber: Subscriber::new(&log.records[0]),
            log,
            checkpoint: seed.is_multiple_of(3).then(BTreeMap::new),
            cuts: vec![1],
            engine: None,
            outside: Outside::default(),
            callers: Vec::new(),
            ledger: Ledger::default(),
            observed: Vec::new(),
            ids: 0,
        }
    }

    pub(super) fn one_in(&mut self, times: u8) -> bool {
        self.rng.u8(..times) == 0
    }

    /// Never the same twice, even after a power cut.
    pub(super) fn fresh_id<T: FromStr<Err = InvalidId>>(&mut self) -> T {
        self.ids += 1;
        format!("id{}", self.ids).parse().unwrap()
    }

    /// One transaction.
    pub(super) fn commit(&mut self, events: impl IntoIterator<Item = Event>) {
        let mut syncs = false;
        for event in events {
            syncs |= event.must_survive_power_loss();
            if matches!(event, Event::CallFinished { .. } | Event::RewindFinished { .. }) {
                self.checkpoint.iter_mut().for_each(|files| files.clone_from(&self.outside.files));
            }
            self.log.add([event]);
            self.check_latest_event();
        }
        if syncs {
            self.cuts.clear();
        }
        self.cuts.push(self.log.records.len());
    }

    /// Starts a process, if there is none, which takes over what the last one left.
    pub(super) fn own(&mut self) {
        if self.engine.is_none() {
            let context = RecoveryContext { now: self.log.now, workspace_exists: true, wanted: &self.callers };
            let events = self.log.session.recovery_events(context);
            self.check_takeover(&events);
            self.commit(events);
            self.engine = Some(Engine::default());
        }
    }

    /// Something that runs by itself makes a step.
    pub(super) fn work(&mut self) {
        self.log.now.0 += 1;
        match self.rng.u8(..10) {
            0 if self.outside.advance_stale_owner() => self.observed.push("stale-effect"),
            0 => self.outside.advance(),
            1 => self.subscriber.read(&self.log.records, self.rng.usize(..20)),
            _ if self.engine.is_none() => self.own(),
            _ => self.step_engine(),
        }
    }

    pub(super) fn strike(&mut self) {
        match self.rng.u8(..20) {
            0..8 => self.crash(),
            8 => {
                for _ in 0..5 {
                    self.crash();
                    self.own();
                }
            }
            9..12 => self.kill_supervisors(),
            12..14 => {
                self.kill_supervisors();
                self.crash();
            }
            14..18 if self.checkpoint.is_some() => self.move_away(),
            14..18 => self.cut_power(),
            18 => self.log.now.0 = self.log.now.0.saturating_sub(self.rng.u64(..100)),
            _ => {
                self.log.now = self.log.now.plus(Duration::from_hours(25));
                // Work that has lain for a day waits for a person.
                self.ledger.acknowledged.clear();
            }
        }
    }

    fn crash(&mut self) {
        self.observed.push("crash");
        self.engine = None;
        // Some callers were in the process that died.
        self.callers.retain(|_| self.rng.bool());
        let open = self.log.session.current_turn().into_iter().flat_map(Turn::open_calls);
        let sent = open.filter(|call| call.running() == Some(&Intent::External));
        self.outside.orphans.extend(sent.map(|call| call.id.clone()));
    }

    fn kill_supervisors(&mut self) {
        if self.outside.kill_supervisors() {
            self.observed.push("lost-supervisor");
        }
    }

    /// Another machine takes over. The last owner may only be frozen, and then still does what it has recorded.
    fn move_away(&mut self) {
        self.observed.push("moved");
        let unsent = self.engine.as_ref().map(|engine| engine.unsent.clone()).unwrap_or_default();
        for call in self.log.session.calls_under_way() {
            self.observed.push("moved-in-call");
            self.outside.leave_behind(call, unsent.contains(&call.id));
        }
        self.crash();
        self.outside.forget();
        self.outside.files = self.checkpoint.clone().unwrap();
        self.commit(self.log.session.arrival_events());
    }

    fn cut_power(&mut self) {
        let kept = *self.rng.choice(&self.cuts).unwrap();
        assert!(kept >= self.ledger.promised, "a power cut lost an event that had been acknowledged");
        if kept < self.log.records.len() {
            self.observed.push("lost-events");
            self.log.records.truncate(kept);
            self.log.session = Session::begin(&self.log.records[0]).unwrap();
            self.log.records[1..].iter().for_each(|record| self.log.session.apply(record).unwrap());
            self.ledger.forget_after(kept);
        }
        self.cuts = vec![kept];
        self.subscriber.reconnect_after_power_cut(&self.log.records);
        self.callers.clear();
        self.kill_supervisors();
        self.outside.lose_statuses(&mut self.rng);
        self.crash();
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for record in &self.log.records {
                eprintln!("{:4} {:.300}", record.seq, serde_json::to_string(&record.event).unwrap());
            }
            eprintln!("seed {0} failed; repeat it with SPRAG_SEEDS={0}..{1}", self.seed, self.seed + 1);
        }
    }
}
