//! The notices that wait for this process's listeners. A session has a feed only while somebody listens to it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use sprag_core::{Live, Record, SessionId};
use tokio::sync::{Notify, broadcast};

use crate::StoreError;
use crate::notice::{Notice, TailEntry, TailMessage};
use crate::reads::Head;

/// A subscriber that is further behind loses its backlog, and nothing queues for it until it has caught up from the
/// log. The backlogs of one session therefore all share the same few notices.
const BACKLOG_NOTICES: usize = 1024;
const BACKLOG_BYTES: usize = 256 << 10;
/// A larger event is left to be read from the log, so that it does not cost a prompt subscriber its live frames.
const MAX_QUEUED_EVENT_BYTES: usize = BACKLOG_BYTES / 4;
/// The room that an empty backlog keeps.
const IDLE_BACKLOG_NOTICES: usize = 16;
/// One channel serves all tails. A tail that is further behind misses live frames, and reads the rest from the log.
const TAIL_BACKLOG: usize = 1024;

/// What a subscriber is to do next.
pub(crate) enum Next {
    Deliver(Notice),
    ReadLog,
    Wait,
    End,
}

pub(crate) struct Feeds {
    state: Mutex<State>,
    pub tails: broadcast::Sender<TailMessage>,
}

#[derive(Default)]
struct State {
    feeds: HashMap<SessionId, Feed>,
    /// The feeds that may lack their `start`, so that a poll need not go through all of them.
    new: Vec<SessionId>,
    last_listener: u64,
    /// The error of the last poll of the database, if it failed.
    failure: Option<StoreError>,
}

#[derive(Default)]
struct Feed {
    /// The last `seq` when the feed was made; `None` until the writer has looked it up.
    start: Option<u64>,
    last_seq: u64,
    deleted: bool,
    listeners: HashMap<u64, Listener>,
}

struct Listener {
    wake: Arc<Notify>,
    /// `None` for a watch, which only wants to know that the log has grown.
    backlog: Option<Backlog>,
}

#[derive(Default)]
struct Backlog {
    queue: VecDeque<Queued>,
    bytes: usize,
    lagging: bool,
}

#[derive(Clone)]
struct Queued {
    notice: Notice,
    /// The `seq` that comes just before it.
    follows: u64,
    bytes: usize,
}

impl Feeds {
    pub(crate) fn new() -> Self {
        Self { state: Mutex::default(), tails: broadcast::Sender::new(TAIL_BACKLOG) }
    }

    pub(crate) fn tell_tails(&self, message: impl FnOnce() -> TailMessage) {
        if self.tails.receiver_count() > 0 {
            let _ = self.tails.send(message());
        }
    }

    /// Returns the listener's number.
    pub(crate) fn join(&self, session: &SessionId, wake: Arc<Notify>, wants_notices: bool) -> u64 {
        let state = &mut *self.state.lock();
        state.last_listener += 1;
        let listener = Listener { wake, backlog: wants_notices.then(Backlog::default) };
        if !state.feeds.contains_key(session) {
            state.new.push(session.clone());
        }
        state.feeds.entry(session.clone()).or_default().listeners.insert(state.last_listener, listener);
        state.last_listener
    }

    pub(crate) fn leave(&self, session: &SessionId, listener: u64) {
        let State { feeds, new, .. } = &mut *self.state.lock();
        let Some(feed) = feeds.get_mut(session) else { return };
        feed.listeners.remove(&listener);
        if feed.listeners.is_empty() {
            feeds.remove(session);
            new.retain(|other| other != session);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.state.lock().feeds.is_empty() && self.tails.receiver_count() == 0
    }

    pub(crate) fn sessions(&self) -> Vec<SessionId> {
        self.state.lock().feeds.keys().cloned().collect()
    }

    pub(crate) fn unstarted(&self) -> Vec<SessionId> {
        let State { feeds, new, .. } = &mut *self.state.lock();
        new.retain(|session| feeds.get(session).is_some_and(|feed| feed.start.is_none()));
        new.clone()
    }

    pub(crate) fn start(&self, session: &SessionId, head: Head) {
        self.with(session, |feed| {
            feed.advance(head);
            feed.start = Some(feed.last_seq);
            feed.wake_all();
        });
    }

    pub(crate) fn advance(&self, session: &SessionId, head: Head) {
        self.with(session, |feed| feed.advance(head));
    }

    /// Hands over records that have just been committed from `first_position` on, each with its size.
    pub(crate) fn announce<'a>(
        &self,
        session: &SessionId,
        first_position: u64,
        records: impl Iterator<Item = (&'a Arc<Record>, usize)> + Clone,
    ) {
        for ((record, bytes), position) in records.clone().zip(first_position..) {
            self.tell_tails(|| match bytes {
                ..=MAX_QUEUED_EVENT_BYTES => TailMessage::Entry(TailEntry::Stored { position, record: record.clone() }),
                _ => TailMessage::Grew(position),
            });
        }
        self.with(session, |feed| {
            for (record, bytes) in records {
                if bytes <= MAX_QUEUED_EVENT_BYTES {
                    feed.queue(&Queued { notice: Notice::Stored(record.clone()), follows: record.seq - 1, bytes });
                }
                feed.advance(Head::At(record.seq));
            }
        });
    }

    pub(crate) fn publish(&self, session: &SessionId, live: Live) {
        let (Live::TextDelta { text, .. } | Live::CallOutput { text, .. } | Live::CallProgress { tool: text, .. }) =
            &live;
        let (bytes, live) = (text.capacity(), Arc::new(live));
        if bytes <= MAX_QUEUED_EVENT_BYTES {
            self.tell_tails(|| TailMessage::Entry(TailEntry::Live { session: session.clone(), live: live.clone() }));
        }
        self.with(session, |feed| {
            if !feed.deleted {
                feed.queue(&Queued { notice: Notice::Live(live), follows: feed.last_seq, bytes });
            }
        });
    }

    pub(crate) fn set_failure(&self, failure: Option<StoreError>) {
        let mut state = self.state.lock();
        if failure.is_some() {
            state.feeds.values().for_each(Feed::wake_all);
        }
        state.failure = failure;
    }

    pub(crate) fn is_beyond(&self, session: &SessionId, seq: u64) -> bool {
        self.state.lock().feeds.get(session).is_none_or(|feed| feed.deleted || feed.last_seq > seq)
    }

    /// What comes next for a subscriber that has had everything up to `cursor`.
    pub(crate) fn next(&self, session: &SessionId, listener: u64, cursor: u64) -> Result<Next, StoreError> {
        let state = &mut *self.state.lock();
        match (state.feeds.get_mut(session).map_or(Next::End, |feed| feed.next(listener, cursor)), &state.failure) {
            (Next::Wait, Some(failure)) => Err(failure.clone()),
            (next, _) => Ok(next),
        }
    }

    fn with(&self, session: &SessionId, change: impl FnOnce(&mut Feed)) {
        if let Some(feed) = self.state.lock().feeds.get_mut(session) {
            change(feed);
        }
    }
}

impl Feed {
    fn advance(&mut self, head: Head) {
        match head {
            Head::At(seq) if seq <= self.last_seq => return,
            Head::At(seq) => self.last_seq = seq,
            Head::Deleted => self.deleted = true,
        }
        self.wake_all();
    }

    fn wake_all(&self) {
        self.listeners.values().for_each(|listener| listener.wake.notify_one());
    }

    fn queue(&mut self, queued: &Queued) {
        for listener in self.listeners.values_mut() {
            if let Some(backlog) = &mut listener.backlog {
                backlog.push(queued);
                listener.wake.notify_one();
            }
        }
    }

    fn next(&mut self, listener: u64, cursor: u64) -> Next {
        let Some(start) = self.start else { return Next::Wait };
        let Some(backlog) = self.listeners.get_mut(&listener).and_then(|listener| listener.backlog.as_mut()) else {
            return Next::End;
        };
        // Frames that were published before `start` was known still come after the history.
        if cursor >= start
            && let Some(notice) = backlog.pop(cursor)
        {
            Next::Deliver(notice)
        } else if self.deleted {
            Next::End
        } else if cursor < self.last_seq {
            Next::ReadLog
        } else {
            backlog.lagging = false;
            backlog.queue.shrink_to(IDLE_BACKLOG_NOTICES);
            Next::Wait
        }
    }
}

impl Backlog {
    fn push(&mut self, queued: &Queued) {
        if self.queue.len() >= BACKLOG_NOTICES || self.bytes >= BACKLOG_BYTES {
            *self = Self { lagging: true, ..Self::default() };
        }
        if !self.lagging {
            self.bytes += queued.bytes;
            self.queue.push_back(queued.clone());
        }
    }

    /// The next notice, unless events from the log must come first.
    fn pop(&mut self, cursor: u64) -> Option<Notice> {
        while let Some(queued) = self.queue.pop_front_if(|queued| queued.follows <= cursor) {
            self.bytes -= queued.bytes;
            if !matches!(&queued.notice, Notice::Stored(record) if record.seq <= cursor) {
                return Some(queued.notice);
            }
        }
        None
    }
}
