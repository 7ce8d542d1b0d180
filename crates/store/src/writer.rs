//! The thread that commits writes in groups, and notices those of other processes.
//!
//! Only this thread moves a feed's head, which is what keeps live frames in order with stored events.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::error::Fault;
use crate::feeds::Feeds;
use crate::folder::Folder;
use crate::reads::{self, Head};
use crate::tail::Signal;
use crate::writes::{Verdict, Write};
use crate::{StoreError, database, space};

/// The most writes that are queued, and so the largest group. Further callers wait for a place.
const MAX_QUEUED_WRITES: usize = 256;
/// How often other processes' commits are looked for, while anybody listens.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

enum Order {
    Write(Job),
    /// There is a new feed.
    Look,
    Stop,
}

struct Job {
    write: Write,
    reply: oneshot::Sender<Verdict>,
    _place: OwnedSemaphorePermit,
}

pub(crate) struct Writer {
    orders: Sender<Order>,
    places: Arc<Semaphore>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub(crate) fn start(folder: &Folder, feeds: Arc<Feeds>) -> Result<Self, StoreError> {
        let worker = Worker { db: database::open(folder)?, folder: folder.clone(), feeds, syncing: false, seen: None };
        let (orders, inbox) = mpsc::channel();
        let thread = thread::Builder::new().name("sprag-store".into()).spawn(move || worker.run(&inbox));
        let thread = Some(thread.map_err(StoreError::io(&folder.database))?);
        Ok(Self { orders, places: Arc::new(Semaphore::new(MAX_QUEUED_WRITES)), thread })
    }

    /// Once queued, the write goes ahead even if this future is dropped.
    pub(crate) async fn submit(&self, write: Write) -> Verdict {
        let _place = self.places.clone().acquire_owned().await.map_err(|_| StoreError::Stopped)?;
        let (reply, verdict) = oneshot::channel();
        self.orders.send(Order::Write(Job { write, reply, _place })).map_err(|_| StoreError::Stopped)?;
        verdict.await.map_err(|_| StoreError::Stopped)?
    }

    pub(crate) fn look(&self) {
        let _ = self.orders.send(Order::Look);
    }
}

impl Drop for Writer {
    /// Waits for the queued writes, and for the database to close.
    fn drop(&mut self) {
        let _ = self.orders.send(Order::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Worker {
    db: Connection,
    folder: Folder,
    feeds: Arc<Feeds>,
    /// Whether the connection is set to sync each commit.
    syncing: bool,
    /// The position up to which the feeds have been told; `None` while there are none.
    seen: Option<u64>,
}

impl Worker {
    fn run(mut self, inbox: &Receiver<Order>) {
        let mut next_look = Instant::now();
        let mut stopping = false;
        while !stopping {
            let first = if self.feeds.is_empty() {
                self.seen = None;
                inbox.recv().map_err(RecvTimeoutError::from)
            } else {
                inbox.recv_timeout(next_look.saturating_duration_since(Instant::now()))
            };
            let mut look = Instant::now() >= next_look;
            let mut group = Vec::new();
            for order in first.into_iter().chain(inbox.try_iter()) {
                match order {
                    Order::Write(job) => group.push(job),
                    Order::Look => look = true,
                    Order::Stop => stopping = true,
                }
            }
            // Before the group, so that a new feed starts where the log stood when it was made.
            if look && !self.feeds.is_empty() {
                let outcome = self.look().map_err(|fault| fault.at(&self.folder.database));
                self.feeds.set_failure(outcome.err());
                next_look = Instant::now() + POLL_INTERVAL;
            }
            if !group.is_empty() {
                self.write(group);
            }
        }
    }

    /// Brings the feeds' heads up to date with the database.
    fn look(&mut self) -> Result<(), Fault> {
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
            self.feeds.ring.send(|| Signal::Grew(position));
        }
        for session in unstarted {
            self.feeds.start(&session, reads::head(&snapshot, &session)?);
        }
        Ok(())
    }

    fn write(&mut self, group: Vec<Job>) {
        let verdicts = match self.commit(&group).map_err(|fault| fault.at(&self.folder.database)) {
            Ok(verdicts) => verdicts,
            Err(error) if group.len() == 1 || matches!(error, StoreError::Busy { .. }) => vec![Err(error); group.len()],
            // One write may be to blame, as when it alone does not fit on the disk.
            Err(_) => return group.into_iter().for_each(|job| self.write(vec![job])),
        };
        if group.iter().any(|job| matches!(job.write, Write::Delete(_))) {
            // The deletion stands even if this fails, and its pages will be used again.
            let _ = space::shrink(&mut self.db);
        }
        for (job, verdict) in group.into_iter().zip(verdicts) {
            let _ = job.reply.send(verdict.and_then(|()| self.follow_up(&job.write)));
        }
    }

    fn commit(&mut self, group: &[Job]) -> Result<Vec<Verdict>, Fault> {
        let sync = group.iter().any(|job| job.write.needs_sync());
        if sync != self.syncing {
            self.db.pragma_update(None, "synchronous", if sync { "FULL" } else { "NORMAL" })?;
            self.syncing = sync;
        }
        let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // A newer version may have migrated the file since this process opened it.
        database::pending_migrations(&transaction)?;
        let verdicts = group.iter().map(|job| job.write.apply(&transaction)).collect::<Result<_, _>>()?;
        transaction.commit()?;
        Ok(verdicts)
    }

    fn follow_up(&self, committed: &Write) -> Verdict {
        match committed {
            Write::Append(all) => {
                for encoded in all {
                    let sized = encoded.append.records.iter().zip(encoded.events.iter().map(String::len));
                    self.feeds.announce(&encoded.append.summary.id, encoded.position.get(), sized);
                }
            }
            Write::Delete(session) => {
                self.feeds.advance(session, Head::Deleted);
                self.feeds.ring.send(|| Signal::Grew(u64::MAX));
                self.folder.remove_files_of(session)?;
            }
            Write::PutProject { .. } => {}
        }
        Ok(())
    }
}
