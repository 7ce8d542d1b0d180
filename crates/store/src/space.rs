//! Gives the database's free pages back to the file system, and keeps room for doing so on a full disk.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rusqlite::Connection;
use rustix::fs::FallocateFlags;

use crate::data_dir::DataDir;
use crate::database;
use crate::error::DbError;
use crate::limits::{BUSY_WAIT, WRITERS_PAUSE};
use crate::private::private_file;

/// Deleting from SQLite takes room before it gives any. This much is set aside.
const RESERVE_BYTES: u64 = 8 << 20;
/// Pages moved in one transaction. Other writers go in between.
const VACUUM_PAGES: u32 = 128;
/// How long a checkpoint waits for readers, blocking writers meanwhile. Past it, the write-ahead log keeps its size.
const READER_WAIT: Duration = Duration::from_millis(100);

pub(crate) fn shrink(db: &mut Connection) -> Result<(), DbError> {
    let free_pages: u32 = db.pragma_query_value(None, "freelist_count", |row| row.get(0))?;
    for _ in 0..free_pages.div_ceil(VACUUM_PAGES) {
        checkpoint(db)?;
        db.pragma(None, "incremental_vacuum", VACUUM_PAGES, |_| Ok(()))?;
        sleep(WRITERS_PAUSE);
    }
    empty_wal(db).map(drop)
}

/// Copies what it can of the write-ahead log into the database, and holds nobody up.
pub(crate) fn checkpoint(db: &Connection) -> Result<(), DbError> {
    Ok(db.pragma(None, "wal_checkpoint", "PASSIVE", |_| Ok(()))?)
}

/// False if another connection was in the way.
pub(crate) fn empty_wal(db: &mut Connection) -> Result<bool, DbError> {
    // Writers then wait only for what has been written since.
    checkpoint(db)?;
    database::wait_for_locks(db, READER_WAIT)?;
    let was_busy = db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    database::wait_for_locks(db, BUSY_WAIT)?;
    Ok(!was_busy?)
}

/// Writes the database anew. That takes room for a copy, and writers wait meanwhile.
pub(crate) fn rewrite(db: &Connection) -> Result<(), DbError> {
    Ok(db.execute_batch("PRAGMA temp_store = FILE; VACUUM")?)
}

/// Does nothing on a disk that has little else left.
pub(crate) fn set_reserve_aside(folder: &DataDir) {
    let free = rustix::fs::statvfs(&folder.root).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    if free > 2 * RESERVE_BYTES
        && let Ok(file) = private_file(&folder.reserve())
    {
        let _ = rustix::fs::fallocate(file, FallocateFlags::empty(), 0, RESERVE_BYTES);
    }
}

pub(crate) fn release_reserve(folder: &DataDir) {
    let _ = fs::remove_file(folder.reserve());
}
