//! What a garbage collector needs of the store. It has a connection of its own, and everything here blocks.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, TransactionBehavior};
use sprag_core::{Record, SessionId, Summary};

use crate::data_dir::DataDir;
use crate::error::DbError;
use crate::reads::{self, Head};
use crate::writes::Write;
use crate::{Ownership, SessionLock, StoreError, WaiterLock, database, erasure, space};

/// Events read in one transaction. A long one would make the write-ahead log grow.
const SCAN_EVENTS: u32 = 1024;
/// Files of an unknown session are kept this long, because a backup that has the session may be about to be restored.
const ORPHAN_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub struct Maintenance {
    db: Connection,
    folder: DataDir,
    _open_lock: Ownership,
    _collector_lock: Ownership,
}

impl Maintenance {
    /// Waits for any other collector, and checks the whole file: moving pages about would spread damage.
    pub fn open(data_dir: &Path) -> Result<Self, StoreError> {
        let folder = DataDir::create(data_dir)?;
        let _collector_lock = Ownership::wait_for(&folder.collection_lock())?;
        let _open_lock = folder.share()?;
        let at = |error: DbError| error.at(&folder.database);
        let db = match database::open(&folder) {
            Err(StoreError::Full { .. }) if folder.database.exists() => {
                database::open_exclusively(&folder.database).map_err(at)?
            }
            opened => opened?,
        };
        if let Err(error) = database::check(&db, "quick_check") {
            let _ = db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
            return Err(at(error));
        }
        Ok(Self { db, folder, _open_lock, _collector_lock })
    }

    /// The least recently active first.
    pub fn sessions(&self) -> Result<Vec<Summary>, StoreError> {
        let list = || -> Result<_, DbError> {
            let mut query = self.db.prepare("SELECT id, summary FROM sessions ORDER BY recency")?;
            query.query_and_then([], reads::summary_in)?.collect()
        };
        list().map_err(|error| self.store_error(error))
    }

    /// Calls `visit` with the session's id and the JSON of each event after `position`, and advances `position`.
    pub fn scan(&self, position: &mut u64, mut visit: impl FnMut(&str, &[u8])) -> Result<(), StoreError> {
        let mut page = || -> Result<bool, DbError> {
            let mut query = self.db.prepare_cached(
                "SELECT position, id, event FROM events CROSS JOIN sessions ON number = session
                 WHERE position > ?1 ORDER BY position LIMIT ?2",
            )?;
            let start = *position;
            let mut rows = query.query((start, SCAN_EVENTS))?;
            while let Some(row) = rows.next()? {
                visit(&row.get::<_, String>(1)?, row.get_ref(2)?.as_bytes().unwrap_or_default());
                *position = row.get(0)?;
            }
            Ok(*position > start)
        };
        while page().map_err(|error| self.store_error(error))? {}
        Ok(())
    }

    /// The next page of a session's log. It is empty at the end.
    pub fn read(&self, session: &SessionId, after: u64) -> Result<Vec<Arc<Record>>, StoreError> {
        reads::records(&self.db, session, after).map_err(|error| self.store_error(error))
    }

    pub fn artifact_dir(&self, session: &SessionId) -> PathBuf {
        self.folder.artifacts_of(session)
    }

    pub fn is_owned(&self, session: &SessionId) -> Result<bool, StoreError> {
        let lock = self.folder.lock_of(session);
        Ok(lock.exists() && SessionLock::try_take(lock)?.is_none())
    }

    /// Deletes all of the sessions, or none if one has an owner or has events newer than its summary.
    pub fn delete(&mut self, sessions: &[Summary]) -> Result<bool, StoreError> {
        let owned = sessions.iter().map(|session| SessionLock::try_take(self.folder.lock_of(&session.id)));
        let Some(_owned) = owned.collect::<Result<Option<Vec<_>>, _>>()? else { return Ok(false) };
        let deleted = match self.delete_logs(sessions).map_err(|error| self.store_error(error)) {
            // The sessions were found unchanged before the disk filled, so their artifacts can go first to make room.
            Err(StoreError::Full { .. }) => {
                sessions.iter().for_each(|session| drop(fs::remove_dir_all(self.artifact_dir(&session.id))));
                let _ = space::shrink(&mut self.db);
                // Zeroing the freed pages takes as much room as they have. They are cut off the file afterwards.
                let _ = self.db.pragma_update(None, "secure_delete", "FAST");
                self.delete_logs(sessions).map_err(|error| self.store_error(error))?
            }
            deleted => deleted?,
        };
        if deleted {
            sessions.iter().try_for_each(|session| self.folder.remove_files_of(&session.id))?;
        }
        Ok(deleted)
    }

    fn delete_logs(&mut self, sessions: &[Summary]) -> Result<bool, DbError> {
        // Their files are removed next, so a power loss must not undo the deletion.
        self.db.pragma_update(None, "synchronous", "FULL")?;
        let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        database::pending_migrations(&transaction)?;
        for session in sessions {
            if !matches!(reads::head(&transaction, &session.id)?, Head::At(seq) if seq == session.last_event_seq) {
                return Ok(false);
            }
        }
        for session in sessions {
            let _never_refused = Write::Delete(session.id.clone()).apply(&transaction)?;
        }
        transaction.commit()?;
        Ok(true)
    }

    /// Whether a file that is named after this session has outlived it.
    pub fn has_outlived(&self, file: &Path, session: &SessionId) -> Result<bool, StoreError> {
        Ok(match reads::head(&self.db, session).map_err(|error| self.store_error(error))? {
            Head::Deleted => true,
            Head::At(0) => is_older(file, ORPHAN_LIFETIME),
            Head::At(_) => false,
        })
    }

    /// The artifacts and locks that crashes have left without a session, or without a caller.
    pub fn leftovers(&self) -> Result<Vec<PathBuf>, StoreError> {
        let mut leftovers = Vec::new();
        for entry in [&self.folder.artifacts, &self.folder.locks].into_iter().flat_map(fs::read_dir).flatten().flatten()
        {
            let (path, name) = (entry.path(), entry.file_name());
            let is_orphan = match name.to_string_lossy().parse() {
                Ok(session) => self.has_outlived(&path, &session)?,
                Err(_) if name.as_encoded_bytes().contains(&b'+') => {
                    is_older(&path, ORPHAN_LIFETIME) && !WaiterLock::is_held(&path)
                }
                Err(_) => false,
            };
            leftovers.extend(is_orphan.then_some(path));
        }
        Ok(leftovers)
    }

    /// Frees the disk space that is set aside for deleting. `restore_reserve` sets it aside again.
    pub fn release_reserve(&self) {
        space::release_reserve(&self.folder);
    }

    pub fn restore_reserve(&self) {
        space::set_reserve_aside(&self.folder);
    }

    /// Makes the file as small as its contents, and writes it anew to leave nothing of deleted sessions in it, unless
    /// that would hold others up. `may_rewrite` allows that at any size, while nobody else has it open.
    pub fn shrink(&mut self, may_rewrite: bool) -> Result<(), StoreError> {
        match erasure::erase(&mut self.db, &self.folder, may_rewrite).map_err(|error| self.store_error(error)) {
            // Its free pages will be used again, at least.
            Err(StoreError::Full { .. }) => Ok(()),
            outcome => outcome,
        }
    }

    /// Of the database and its write-ahead log.
    pub fn database_bytes(&self) -> u64 {
        self.folder.database_bytes()
    }

    fn store_error(&self, error: DbError) -> StoreError {
        error.at(&self.folder.database)
    }
}

fn is_older(file: &Path, age: Duration) -> bool {
    file.symlink_metadata().and_then(|file| file.modified()).is_ok_and(|at| at.elapsed().is_ok_and(|it| it > age))
}
