//! A reply on its way in, and how much of it has reached the subscribers and the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sprag_core::{Block, Channel, Event, Live, Mask, MaskStream, Reply, SessionId, StepId, Stop};
use sprag_providers::Delta;
use sprag_store::Store;
use tokio::sync::Notify;

/// Tokens that come faster than this share a live frame, since each frame costs a write for every subscriber.
const FRAME_GAP: Duration = Duration::from_millis(1);
/// This much is published at once, to stay well under the size that subscribers are left to read from the log.
const MAX_HELD_BYTES: usize = 8 << 10;

pub(crate) struct Streamed<'a> {
    store: &'a Store,
    session: &'a SessionId,
    step: &'a StepId,
    state: Mutex<State>,
    is_holding: Notify,
}

struct State {
    channels: [Written; 2],
    published_at: Option<Instant>,
}

#[derive(Default)]
struct Written {
    incoming: MaskStream,
    /// Masked.
    text: String,
    published: usize,
    stored: usize,
}

impl Written {
    fn flush(&mut self) {
        self.text += &self.incoming.flush_str();
    }
}

impl<'a> Streamed<'a> {
    pub(crate) fn new(store: &'a Store, session: &'a SessionId, step: &'a StepId, mask: &Mask) -> Self {
        let channels = Channel::ALL.map(|_| Written { incoming: mask.clone().stream(), ..Written::default() });
        Self {
            store,
            session,
            step,
            state: Mutex::new(State { channels, published_at: None }),
            is_holding: Notify::new(),
        }
    }

    pub(crate) fn push(&self, delta: Delta<'_>) {
        match delta {
            Delta::Text(channel, text) if self.add(channel, text) => self.publish(),
            Delta::Text(..) => self.is_holding.notify_one(),
            Delta::Usage { .. } => {}
            Delta::Call { index, tool, argument_chars } => {
                self.flush();
                self.publish();
                let progress = Live::CallProgress { step: self.step.clone(), index, tool: tool.into(), argument_chars };
                self.store.publish(self.session, progress);
            }
        }
    }

    /// Adds the text that was held back in case it began a secret.
    pub(crate) fn flush(&self) {
        self.state.lock().channels.iter_mut().for_each(Written::flush);
    }

    /// Says whether a frame is due.
    fn add(&self, channel: Channel, text: &str) -> bool {
        let State { channels, published_at } = &mut *self.state.lock();
        if channel == Channel::Text {
            // The last of the reasoning must not come after the answer has begun.
            channels[Channel::Reasoning as usize].flush();
        }
        let written = &mut channels[channel as usize];
        written.text += &written.incoming.push_str(text);
        written.text.len() - written.published >= MAX_HELD_BYTES
            || published_at.is_none_or(|at| at.elapsed() >= FRAME_GAP)
    }

    /// Publishes held text after a short wait, in case no further token comes to trigger that.
    pub(crate) async fn keep_publishing(&self) -> std::convert::Infallible {
        loop {
            self.is_holding.notified().await;
            tokio::time::sleep(FRAME_GAP).await;
            self.publish();
        }
    }

    pub(crate) fn publish(&self) {
        let State { channels, published_at } = &mut *self.state.lock();
        for (channel, written) in Channel::ALL.into_iter().zip(channels) {
            if let Some((offset, text)) = take_rest(&written.text, &mut written.published) {
                self.store.publish(self.session, Live::TextDelta { step: self.step.clone(), channel, offset, text });
                *published_at = Some(Instant::now());
            }
        }
    }

    /// The events for what is not in the log yet.
    pub(crate) fn take_batch(&self) -> Vec<Event> {
        self.publish();
        let event = |(channel, written): (Channel, &mut Written)| {
            let (offset, text) = take_rest(&written.text, &mut written.stored)?;
            Some(Event::TextStreamed { step: self.step.clone(), channel, offset, text })
        };
        Channel::ALL.into_iter().zip(&mut self.state.lock().channels).filter_map(event).collect()
    }

    /// What the person has already read stays in the history.
    pub(crate) fn cut_short(&self) -> Reply {
        self.flush();
        let [reasoning, text] = &self.state.lock().channels;
        let blocks = [
            (!reasoning.text.is_empty()).then(|| Block::Reasoning { text: reasoning.text.clone(), replay: None }),
            (!text.text.is_empty()).then(|| Block::Text { text: text.text.clone() }),
        ];
        Reply { blocks: blocks.into_iter().flatten().collect(), stop: Stop::Cancelled, ..Reply::default() }
    }
}

/// The text beyond `taken`, if there is any, with its offset.
fn take_rest(text: &str, taken: &mut usize) -> Option<(usize, String)> {
    let offset = std::mem::replace(taken, text.len());
    (offset < text.len()).then(|| (offset, text[offset..].into()))
}
