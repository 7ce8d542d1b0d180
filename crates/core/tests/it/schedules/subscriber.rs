//! A client that follows the session from a cursor, falls behind, and reconnects.

use std::collections::VecDeque;

use sprag_core::*;

pub(super) struct Subscriber {
    /// Folded from the stored JSON. Its `seq` is the cursor.
    pub(super) replica: Session,
    /// The reply in progress, from live tokens and stored batches alike.
    shown: PartialReply,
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
        Self { replica: Session::begin(first).unwrap(), shown: PartialReply::default(), live: VecDeque::new() }
    }

    pub(super) fn publish(&mut self, after_seq: u64, written: &str, offset: usize) {
        self.live.push_back(Tokens { after_seq, written: written.into(), offset });
    }

    /// Live frames are lost with the connection.
    pub(super) fn reconnect(&mut self) {
        self.live.clear();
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
                self.shown.extend(Channel::Text, offset, &written[offset..]);
                assert!(written.starts_with(self.shown.on(Channel::Text)), "a subscriber shows text of its own");
            }
            let event = serde_json::from_str(&serde_json::to_string(&record.event).unwrap()).unwrap();
            self.replica.apply(&Record { event, session_id: record.session_id.clone(), ..*record }).unwrap();
            let stored = self.replica.current_turn().and_then(Turn::open_step).map(|step| &step.partial);
            if let Event::TextStreamed { channel, offset, text, .. } = &record.event {
                self.shown.extend(*channel, *offset, text);
                assert_eq!(Some(&self.shown), stored, "a subscriber repeats or lacks text");
            } else {
                self.shown = stored.cloned().unwrap_or_default();
            }
        }
    }
}
