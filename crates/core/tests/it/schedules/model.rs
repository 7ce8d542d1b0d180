//! A model that says anything, and fails in every way.

use sprag_core::*;

use super::engine::{ALLOWED, ASKED, DENIED};
use super::world::World;

const MAX_RETRIES: u32 = 2;

/// A reply in progress.
pub(super) struct Attempt {
    step: StepId,
    /// Differs between attempts, so that text which should have been withdrawn shows.
    word: String,
    text: String,
    stored: usize,
}

impl World {
    pub(super) fn call_model(&mut self) {
        if self.one_in(15) {
            return self.compact();
        }
        if self.log.turn().open_step().is_none() {
            let (step, model) = (self.fresh_id(), self.log.turn().model().clone());
            self.commit_unless_ending([Event::StepStarted { step, model, author: Author::Model }]);
        }
        let Some(step) = self.log.turn().open_step().map(|step| step.id.clone()) else { return };
        self.check_request();
        let word = format!("世{} ", self.fresh_id::<StepId>());
        self.process().attempt = Some(Attempt { step, word, text: String::new(), stored: 0 });
    }

    /// The attempt goes on, or ends.
    pub(super) fn stream(&mut self) {
        let mut attempt = self.process().attempt.take().unwrap();
        let step = attempt.step.clone();
        match self.rng.u8(..12) {
            0..4 => {
                self.write(&mut attempt);
                self.process().attempt = Some(attempt);
            }
            4 => self.fail(step),
            _ => {
                let reply = self.reply(attempt.text + &attempt.word);
                self.commit([Event::StepFinished { step, reply, cost_usd: Some(0.25) }]);
            }
        }
    }

    fn write(&mut self, attempt: &mut Attempt) {
        let offset = attempt.text.len();
        attempt.text += &attempt.word;
        self.subscriber.publish(self.log.session.seq, &attempt.text, offset);
        if self.rng.bool() {
            let offset = std::mem::replace(&mut attempt.stored, attempt.text.len());
            let (step, text) = (attempt.step.clone(), attempt.text[offset..].into());
            self.commit([Event::TextStreamed { step, channel: Channel::Text, offset, text }]);
            let kept = self.log.turn().open_step().unwrap().written(Channel::Text);
            assert_eq!(kept, attempt.text, "the log mixes the text of two attempts");
        }
    }

    fn fail(&mut self, step: StepId) {
        let (failure, turn) = (Failure::new(Cause::Provider, "cut"), self.log.turn());
        if turn.open_step().unwrap().retries < MAX_RETRIES && self.rng.bool() {
            self.observed.push("retry");
            self.commit([Event::StepRetrying { step, failure, retry_at: self.log.now, repair: None }]);
        } else if turn.fallback.is_none() && self.rng.bool() {
            self.observed.push("fallback");
            self.commit_unless_ending([Event::ModelReplaced { model: "p/other".parse().unwrap(), failure }]);
        } else {
            self.finish_turn(Ending::Failed(failure));
        }
    }

    fn reply(&mut self, text: String) -> Reply {
        let mut blocks = vec![Block::Text { text }];
        // The reply may win the race with a cancel.
        if self.log.turn().pending_ending.is_some() && self.rng.bool() {
            return Reply { blocks, stop: Stop::Cancelled, ..Reply::default() };
        }
        let calls = if self.rng.bool() { 0 } else { self.rng.usize(1..4) };
        blocks.extend((0..calls).map(|_| Block::Call(self.proposal())));
        let odd_stop = [Stop::Length, Stop::Refusal, Stop::Paused].get(self.rng.usize(..30));
        Reply { blocks, stop: odd_stop.copied().unwrap_or_default(), ..Reply::default() }
    }

    fn proposal(&mut self) -> Proposal {
        let mut pick = |choices: &[&str]| self.rng.choice(choices).unwrap().to_string();
        Proposal {
            wire_id: pick(&["", "same", "same", "other"]),
            tool: pick(&["read", "read", "read", "edit", "edit", "bash", "bash", "bash", "fetch", "question", "warp"]),
            arguments: pick(&[ALLOWED, ALLOWED, ALLOWED, ALLOWED, ALLOWED, ASKED, ASKED, DENIED, r#"{"is": "#]),
            replay: None,
        }
    }

    pub(super) fn compact(&mut self) {
        let overflow = Ending::Failed(Failure::new(Cause::ContextOverflow, "compacting frees nothing"));
        let Some(plan) = self.log.session.plan_compaction(self.rng.u64(..2000), Trigger::NearLimit) else {
            return self.finish_turn(overflow);
        };
        let (step, model): (StepId, _) = (self.fresh_id(), self.log.turn().model().clone());
        let is_kept = self.log.turn().message.kind == MessageKind::Compaction || !self.one_in(5);
        let reply = Reply { blocks: vec![Block::Text { text: "gist".into() }], ..Reply::default() };
        let summary = [
            Event::StepStarted { step: step.clone(), model, author: Author::Summary },
            Event::StepFinished { step, reply, cost_usd: None },
        ];
        self.commit(summary.into_iter().chain(is_kept.then(|| Event::Compacted(plan.with_summary("gist")))));
    }
}
