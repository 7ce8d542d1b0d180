//! The thread that commits writes in groups, and notices those of other processes.
//!
//! Only this thread moves a feed's head, which is what keeps live frames in order with stored events.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::data_dir::DataDir;
use crate::error::DbError;
use crate::feeds::Feeds;
use crate::notice::TailMessage;
use crate::reads::{self, Head};
use crate::writes::{Write, WriteResult};
use crate::{StoreError, database};

/// The most writes that are queued, and so the largest group. Further callers wait until there is room.
const MAX_QUEUED_WRITES: usize = 256;
/// How often other processes' commits are looked for, while anybody listens.
const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// Once nothing has been committed for this long, they are looked for only every `QUIET_POLL_INTERVAL`.
const QUIET_AFTER: Duration = Duration::from_secs(5);
const QUIET_POLL_INTERVAL: Duration = Duration::from_millis(250);

enum Command {
    Write(PendingWrite),
    /// There is a new feed.
    Poll,
    Stop,
}

struct PendingWrite {
    write: Write,
    reply: oneshot::Sender<WriteResult>,
    _permit: OwnedSemaphorePermit,
}

pub(crate) struct Writer {
    commands: Sender<Command>,
    permits: Arc<Semaphore>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub(crate) fn start(folder: &DataDir, feeds: Arc<Feeds>) -> Result<Self, StoreError> {
        let worker = Worker { db: database::open(folder)?, folder: folder.clone(), feeds, syncing: false, seen: None };
        let (commands, inbox) = mpsc::channel();
        let thread = thread::Builder::new().name("sprag-store".into()).spawn(move || worker.run(&inbox));
        let thread = Some(thread.map_err(StoreError::io(&folder.database))?);
        Ok(Self { commands, permits: Arc::new(Semaphore::new(MAX_QUEUED_WRITES)), thread })
    }

    /// Once queued, the write goes ahead even if this future is dropped.
    pub(crate) async fn submit(&self, write: Write) -> WriteResult {
        let _permit = self.permits.clone().acquire_owned().await.map_err(|_| StoreError::Stopped)?;
        let (reply, result) = oneshot::channel();
        self.commands.send(Command::Write(PendingWrite { write, reply, _permit })).map_err(|_| StoreError::Stopped)?;
        result.await.map_err(|_| StoreError::Stopped)?
    }

    pub(crate) fn poll(&self) {
        let _ = self.commands.send(Command::Poll);
    }
}

impl Drop for Writer {
    /// Waits for the queued writes, and for the database to close.
    fn drop(&mut self) {
        let _ = self.commands.send(Command::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Worker {
    db: Connection,
    folder: DataDir,
    feeds: Arc<Feeds>,
    /// Whether the connection is set to sync each commit.
    syncing: bool,
    /// The position up to which the feeds have been told; `None` while there are none.
    seen: Option<u64>,
}

impl Worker {
    fn run(mut self, inbox: &Receiver<Command>) {
        let (mut next_poll, mut last_change) = (Instant::now(), Instant::now());
        let mut stopping = false;
        while !stopping {
            let first = if self.feeds.is_empty() {
                self.seen = None;
                inbox.recv().map_err(RecvTimeoutError::from)
            } else {
                inbox.recv_timeout(next_poll.saturating_duration_since(Instant::now()))
            };
            let mut poll = Instant::now() >= next_poll;
            let mut group = Vec::new();
            for command in first.into_iter().chain(inbox.try_iter()) {
                match command {
                    Command::Write(pending) => group.push(pending),
                    Command::Poll => poll = true,
                    Command::Stop => stopping = true,
                }
            }
            // Before the group, so that a new feed starts where the log stood when it was made.
            if poll && !self.feeds.is_empty() {
                let seen = self.seen;
                let outcome = self.poll().map_err(|error| error.at(&self.folder.database));
                self.feeds.set_failure(outcome.err());
                if self.seen != seen {
                    last_change = Instant::now();
                }
                let is_quiet = last_change.elapsed() >= QUIET_AFTER;
                next_poll = Instant::now() + if is_quiet { QUIET_POLL_INTERVAL } else { POLL_INTERVAL };
            }
            if !group.is_empty() {
                self.write(group);
            }
        }
    }

    /// Brings the feeds' heads up to date with the database.
    fn poll(&mut self) -> Result<(), DbError> {
        // Listed before the snapshot is taken, so that none of them is started from an older state.
        let unstarted = self.feeds.unstarted();
        let snapshot = self.db.transaction()?;
        let position = reads::last_position(&snapshot)?;
        if let Some(seen) = self.seen.filter(|seen| *seen < position) {
            for (session, head) in reads::heads_after(&snapshot, seen)? {
                self.feeds.advance(&session, head);
            }
        }
        if self.seen.replace(position) != Some(position) {
            self.feeds.tell_tails(|| TailMessage::Grew(position));
        }
        for session in unstarted {
            self.feeds.start(&session, reads::head(&snapshot, &session)?);
        }
        Ok(())
    }

    fn write(&mut self, group: Vec<PendingWrite>) {
        let results = match self.commit(&group).map_err(|error| error.at(&self.folder.database)) {
            Ok(results) => results,
            Err(error) if group.len() == 1 || matches!(error, StoreError::Busy { .. }) => vec![Err(error); group.len()],
            // One write may be to blame, as when it alone does not fit on the disk.
            Err(_) => return group.into_iter().for_each(|pending| self.write(vec![pending])),
        };
        for (pending, result) in group.into_iter().zip(results) {
            let _ = pending.reply.send(result.map(|()| self.follow_up(&pending.write)));
        }
    }

    fn commit(&mut self, group: &[PendingWrite]) -> Result<Vec<WriteResult>, DbError> {
        let sync = group.iter().any(|pending| pending.write.needs_sync());
        if sync != self.syncing {
            self.db.pragma_update(None, "synchronous", if sync { "FULL" } else { "NORMAL" })?;
            self.syncing = sync;
        }
        let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // A newer version may have migrated the file since this process opened it.
        database::pending_migrations(&transaction)?;
        let results = group.iter().map(|pending| pending.write.apply(&transaction)).collect::<Result<_, _>>()?;
        transaction.commit()?;
        Ok(results)
    }

    fn follow_up(&self, committed: &Write) {
        match committed {
            Write::Append(all) => {
                for encoded in all {
                    let sized = encoded.append.records.iter().zip(encoded.events.iter().map(String::len));
                    self.feeds.announce(&encoded.append.summary.id, encoded.position.get(), sized);
                }
            }
            Write::Delete(session) => {
                self.feeds.advance(session, Head::Deleted);
                self.feeds.tell_tails(|| TailMessage::Grew(u64::MAX));
            }
            Write::Purge(_) | Write::PutKey { .. } | Write::PutProject { .. } => {}
        }
    }
}
