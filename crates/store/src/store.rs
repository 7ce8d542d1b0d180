//! The handle through which everything else uses the store.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::Connection;
use sprag_core::{Live, MessageId, ProjectId, Record, SessionId, Summary};
use tokio::sync::Mutex;

use crate::data_dir::DataDir;
use crate::error::DbError;
use crate::feeds::Feeds;
use crate::limits::WRITERS_PAUSE;
use crate::reads::Head;
use crate::replica::{self, Primary};
use crate::session_lock::ProcessLock;
use crate::writer::Writer;
use crate::writes::{Encoded, Write};
use crate::{Append, Ownership, Page, Query, SessionLock, StoreError, WaiterLock, database, listing, orphans, reads};

/// Cheap to clone. A write whose future is dropped happens whole or not at all. Dropping the last clone waits for
/// the writes that are queued.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    folder: DataDir,
    feeds: Arc<Feeds>,
    /// Opened on first use. Declared before the writer, which must close last to fold the WAL into the database.
    reader: Arc<Mutex<Option<Connection>>>,
    writer: Writer,
    /// Taken when it is first needed.
    process_lock: parking_lot::Mutex<Option<Arc<ProcessLock>>>,
    primary: Option<Arc<dyn Primary>>,
    _open_lock: Ownership,
}

impl Store {
    /// Creates the folder and the database if need be, and makes the folder private to the user.
    pub fn open(data_dir: &Path) -> Result<Self, StoreError> {
        Self::open_with(data_dir, None)
    }

    /// With a `primary`, it is a replica of that.
    pub fn open_with(data_dir: &Path, primary: Option<Arc<dyn Primary>>) -> Result<Self, StoreError> {
        let folder = DataDir::create(data_dir)?;
        let _open_lock = folder.share()?;
        let feeds = Arc::new(Feeds::new());
        let writer = Writer::start(&folder, feeds.clone())?;
        Ok(Self(Arc::new(Shared {
            folder,
            feeds,
            reader: Arc::default(),
            writer,
            process_lock: None.into(),
            primary,
            _open_lock,
        })))
    }

    /// Of the database and its write-ahead log.
    pub fn database_bytes(&self) -> u64 {
        self.0.folder.database_bytes()
    }

    /// An artifact is the file named by its id in here. Whoever writes the first one creates the folder.
    pub fn artifact_dir(&self, session: &SessionId) -> PathBuf {
        self.0.folder.artifacts_of(session)
    }

    pub async fn put_project(&self, id: &ProjectId, path: &str) -> Result<(), StoreError> {
        self.writer().submit(Write::PutProject { id: id.clone(), path: path.into() }).await
    }

    pub async fn project(&self, id: &ProjectId) -> Result<Option<String>, StoreError> {
        let id = id.clone();
        self.query(move |db| reads::project(db, &id)).await
    }

    /// The folders of all projects.
    pub async fn projects(&self) -> Result<Vec<String>, StoreError> {
        self.query(reads::projects).await
    }

    /// Commits the records, the summary and the keys together, then wakes subscribers. Without records it does nothing.
    ///
    /// Fails with `Conflict` unless the first record is the log's next, and with `NoSession` after a deletion.
    pub async fn append(&self, append: Append) -> Result<(), StoreError> {
        self.append_all([append]).await
    }

    /// As `append`, to several different sessions in one transaction.
    pub async fn append_all(&self, appends: impl IntoIterator<Item = Append>) -> Result<(), StoreError> {
        let encoded = appends.into_iter().filter(|append| !append.records.is_empty()).map(Encoded::new);
        let all = encoded.collect::<Result<Vec<_>, _>>()?;
        match self.primary() {
            _ if all.is_empty() => Ok(()),
            Some(primary) => Box::pin(self.append_through(primary, all)).await,
            None => self.writer().submit(Write::Append(all)).await,
        }
    }

    /// The next page of the log. It is empty at the end, and if there is no such session.
    pub async fn read(&self, session: &SessionId, after: u64) -> Result<Vec<Arc<Record>>, StoreError> {
        if after == 0 && self.primary().is_some() {
            Box::pin(self.pull(session)).await?;
        }
        let session = session.clone();
        self.query(move |db| reads::records(db, &session, after)).await
    }

    pub async fn summary(&self, session: &SessionId) -> Result<Option<Summary>, StoreError> {
        if let Some(primary) = self.primary() {
            match self.head(session).await? {
                Head::At(0) => return primary.summary(session).await,
                _ => Box::pin(self.pull(session)).await?,
            }
        }
        let session = session.clone();
        self.query(move |db| reads::summary(db, &session)).await
    }

    pub async fn sessions(&self, query: Query) -> Result<Page, StoreError> {
        if let Some(primary) = self.primary() {
            return replica::page(primary, &query).await;
        }
        let ceiling = query.ceiling()?;
        self.query(move |db| listing::page(db, &query, ceiling)).await
    }

    /// The folders of one principal's sessions, or of all, the most recently used first.
    pub async fn folders(&self, principal: Option<String>) -> Result<Vec<listing::UsedFolder>, StoreError> {
        self.query(move |db| listing::folders(db, principal.as_deref())).await
    }

    /// The newest position, and the sessions with work that have had events after `position`.
    pub async fn active_after(&self, position: u64) -> Result<(u64, Vec<SessionId>), StoreError> {
        self.query(move |db| Ok((reads::last_position(db)?, reads::active_after(db, position)?))).await
    }

    pub async fn session_by_key(&self, key: &str) -> Result<Option<SessionId>, StoreError> {
        if let Some(primary) = self.primary() {
            return primary.session_by_key(key).await;
        }
        let key = key.to_owned();
        self.query(move |db| reads::session_by_key(db, &key)).await
    }

    /// Lets `session_by_key` find the session by this key. It is on disk when this returns.
    pub async fn put_key(&self, session: &SessionId, key: &str) -> Result<(), StoreError> {
        self.writer().submit(Write::PutKey { key: key.into(), session: session.clone() }).await
    }

    /// Removes the session and its files, and ends its subscriptions. Its id cannot be used again. Deleting what is not
    /// there succeeds. [`Maintenance::shrink`](crate::Maintenance::shrink) finishes the job, even if it was cut short.
    pub async fn delete(&self, session: &SessionId) -> Result<(), StoreError> {
        if let Some(primary) = self.primary() {
            primary.delete(session).await?;
        }
        self.delete_here(session).await
    }

    pub(crate) async fn delete_here(&self, session: &SessionId) -> Result<(), StoreError> {
        let id = session.clone();
        let number = self.query(move |db| reads::number(db, &id)).await?;
        self.writer().submit(Write::Delete(session.clone())).await?;
        let (folder, id) = (self.0.folder.clone(), session.clone());
        tokio::task::spawn_blocking(move || folder.remove_files_of(&id)).await.map_err(|_| StoreError::Stopped)??;
        while let Some(number) = number
            && self.query(move |db| orphans::next_batch(db, number)).await?.is_some()
        {
            tokio::time::sleep(WRITERS_PAUSE).await;
            self.writer().submit(Write::Purge(number)).await?;
        }
        Ok(())
    }

    /// The position of the newest event or deletion of any session.
    pub async fn position(&self) -> Result<u64, StoreError> {
        self.query(reads::last_position).await
    }

    /// Sends a frame to the session's subscribers in this process.
    pub fn publish(&self, session: &SessionId, live: Live) {
        self.feeds().publish(session, live);
    }

    /// `None` if the session already has an owner, in this process or another.
    pub fn try_own(&self, session: &SessionId) -> Result<Option<SessionLock>, StoreError> {
        SessionLock::try_take(self.0.folder.lock_of(session))
    }

    /// Keeps the session for this process without its descriptor, until [`SessionLock::reopen`].
    pub fn close_lock(&self, lock: &mut SessionLock) -> Result<(), StoreError> {
        let mut process = self.0.process_lock.lock();
        let process = match &mut *process {
            Some(process) => process,
            none => none.insert(ProcessLock::acquire(&self.0.folder.locks)?.into()),
        };
        lock.close(process.clone())
    }

    /// Tells every process that somebody is waiting for this message's answer.
    pub fn attend(&self, session: &SessionId, message: &MessageId) -> Result<WaiterLock, StoreError> {
        WaiterLock::acquire(self.0.folder.waiter_lock_of(session, message))
    }

    pub fn has_waiter(&self, session: &SessionId, message: &MessageId) -> bool {
        WaiterLock::is_held_or_remove(&self.0.folder.waiter_lock_of(session, message))
    }

    pub(crate) fn primary(&self) -> Option<&dyn Primary> {
        self.0.primary.as_deref()
    }

    pub(crate) fn feeds(&self) -> &Feeds {
        &self.0.feeds
    }

    pub(crate) fn writer(&self) -> &Writer {
        &self.0.writer
    }

    /// Readers wait for the connection before they start a blocking task, so together they use at most one thread.
    pub(crate) async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, DbError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let path = &self.0.folder.database;
        let (mut reader, file) = (self.0.reader.clone().lock_owned().await, path.clone());
        let answer = tokio::task::spawn_blocking(move || match &mut *reader {
            Some(db) => query(db),
            unopened => query(unopened.insert(database::connect(&file)?)),
        });
        answer.await.map_err(|_| StoreError::Stopped)?.map_err(|error| error.at(path))
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.0.folder.root).finish()
    }
}
