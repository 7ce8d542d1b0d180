//! A client that follows the session from a cursor, falls behind, and reconnects.

use std::collections::{HashSet, VecDeque};

use sprag_core::*;

pub(super) struct Subscriber {
    /// Folded from the stored JSON. Its `seq` is the cursor.
    pub(super) replica: Session,
    interpreter: Interpreter,
    /// The reply in progress and the open requests, as the updates have them.
    shown: String,
    requests: Vec<RequestId>,
    live: VecDeque<Tokens>,
}

struct Tokens {
    after_seq: u64,
    /// All that the attempt had written, of which the frame carries the part from `offset` on.
    written: String,
    offset: usize,
}

impl Subscriber {
    pub(super) fn new(first: &Record) -> Self {
        let replica = Session::begin(first).unwrap();
        let interpreter = Interpreter::at(&replica);
        Self { replica, interpreter, shown: String::new(), requests: Vec::new(), live: VecDeque::new() }
    }

    pub(super) fn publish(&mut self, after_seq: u64, written: &str, offset: usize) {
        self.live.push_back(Tokens { after_seq, written: written.into(), offset });
    }

    /// Live frames are lost with the connection.
    pub(super) fn reconnect(&mut self) {
        self.live.clear();
        (self.interpreter, self.shown, self.requests) = (Interpreter::at(&self.replica), String::new(), Vec::new());
        self.show(self.replica.in_progress());
    }

    /// Events are shown before they are synced, so a cursor may now lie beyond the log, and mean nothing.
    pub(super) fn reconnect_after_power_cut(&mut self, records: &[Record]) {
        self.reconnect();
        if self.replica.seq > records.len() as u64 {
            *self = Self::new(&records[0]);
        }
    }

    pub(super) fn read(&mut self, records: &[Record], count: usize) {
        for record in records[self.replica.seq as usize..].iter().take(count) {
            while let Some(Tokens { written, offset, .. }) = self.live.pop_front_if(|it| it.after_seq < record.seq) {
                let Some(step) = self.replica.current_turn().and_then(Turn::open_step) else { continue };
                let (step, text) = (step.id.clone(), written[offset..].into());
                let updates = self.interpreter.live(&Live::TextDelta { step, channel: Channel::Text, offset, text });
                self.show(updates);
                assert!(written.starts_with(&self.shown), "a subscriber shows text of its own");
            }
            let event = serde_json::from_str(&serde_json::to_string(&record.event).unwrap()).unwrap();
            self.replica.apply(&Record { event, session_id: record.session_id.clone(), ..*record }).unwrap();
            let updates = self.interpreter.stored(record.clone().into());
            self.show(updates);
            if let Some(step) = self.replica.current_turn().and_then(Turn::open_step) {
                // Live tokens may be ahead of the log, but not after a batch of them has been stored.
                let stored = step.written(Channel::Text);
                let is_level = matches!(record.event, Event::TextStreamed { .. } | Event::StepRetrying { .. });
                assert!(
                    self.shown.starts_with(&stored) && (!is_level || self.shown == stored),
                    "text is repeated or lacking"
                );
            } else if let Event::StepFinished { reply, .. } = &record.event
                && self.replica.current_turn().and_then(|turn| turn.steps.last()).unwrap().author == Author::Model
            {
                assert_eq!(self.shown, reply.written(Channel::Text));
            }
            let pending = self.replica.asks().into_iter().map(|ask| ask.request.id);
            assert_eq!(HashSet::<_>::from_iter(pending), self.requests.iter().cloned().collect());
        }
    }

    fn show(&mut self, Batch { updates, .. }: Batch) {
        for update in updates {
            match update {
                Update::StepStarted { .. } | Update::TextWithdrawn { .. } => self.shown.clear(),
                Update::Text { text, .. } => self.shown += &text,
                Update::RequestOpened(ask) => self.requests.push(ask.request.id),
                Update::RequestClosed(id) => self.requests.retain(|open| *open != id),
                _ => {}
            }
        }
    }
}
