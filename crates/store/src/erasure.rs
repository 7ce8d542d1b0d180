//! Removes the last bytes of deleted sessions from the database's files.
//!
//! `secure_delete` is not enough. When SQLite moves rows between pages it may leave a copy in a page's unused part,
//! and only writing the database anew removes those.

use std::fs;
use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rusqlite::Connection;

use crate::data_dir::DataDir;
use crate::database;
use crate::error::DbError;
use crate::limits::BUSY_WAIT;
use crate::private::private_file;
use crate::space;

/// Writers wait for a rewrite, and must not come near `BUSY_WAIT`.
const MAX_SHARED_REWRITE_BYTES: u64 = 256 << 20;
/// How long readers may keep the write-ahead log from being emptied, before that is left for the next collection.
const READERS_WAIT: Duration = Duration::from_secs(2);
/// Writers go in between two tries.
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// Does nothing unless a session has been deleted since the last time. A large database is rewritten only if
/// `may_take_long`, and if nobody else has it open.
pub(crate) fn erase(db: &mut Connection, folder: &DataDir, may_take_long: bool) -> Result<(), DbError> {
    let deleted: u64 = db.query_one("SELECT ifnull(max(position), 0) FROM deletions", [], |row| row.get(0))?;
    let erased = fs::read_to_string(folder.erasure_record()).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
    // A restored backup may have a lower position.
    if deleted == erased {
        return Ok(());
    }
    let is_rewritten = folder.database_bytes() <= MAX_SHARED_REWRITE_BYTES || (may_take_long && is_alone(db)?);
    if is_rewritten {
        space::rewrite(db)?;
    }
    let began = Instant::now();
    while !space::empty_wal(db)? {
        if began.elapsed() > READERS_WAIT {
            return Ok(());
        }
        sleep(RETRY_PAUSE);
    }
    if is_rewritten {
        // Without the record, the work is only done again.
        let _ = private_file(&folder.erasure_record()).and_then(|mut file| write!(file, "{deleted}"));
    }
    Ok(())
}

/// Every connection to a database in WAL mode holds a shared lock, which stands in the way of an exclusive one.
fn is_alone(db: &mut Connection) -> Result<bool, DbError> {
    database::wait_for_locks(db, Duration::ZERO)?;
    let locked = db.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT");
    database::wait_for_locks(db, BUSY_WAIT)?;
    // The lock is given up at the next read.
    db.execute_batch("PRAGMA locking_mode = NORMAL; SELECT 1 FROM deletions LIMIT 0")?;
    Ok(locked.is_ok())
}

#[test]
fn a_connection_knows_whether_it_is_alone_and_shuts_nobody_out() -> anyhow::Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = DataDir::create(scratch.path())?;
    let mut db = database::open(&folder)?;
    assert!(is_alone(&mut db)?);
    let other = database::open(&folder)?;
    assert!(!is_alone(&mut db)?);
    other.execute("INSERT INTO deletions VALUES (1, 'gone')", [])?;
    drop(other);
    assert!(is_alone(&mut db)?);
    Ok(())
}
