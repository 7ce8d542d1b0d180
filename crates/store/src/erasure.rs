//! Removes the last bytes of deleted sessions from the database's files.
//!
//! `secure_delete` is not enough. When SQLite moves rows between pages it may leave a copy in a page's unused part,
//! and only writing the database anew removes those. Writers wait for that, so a large one waits for a quiet time.

use std::fs;
use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant, UNIX_EPOCH};

use rusqlite::{Connection, TransactionBehavior};

use crate::data_dir::DataDir;
use crate::error::DbError;
use crate::limits::{BUSY_WAIT, WRITERS_PAUSE};
use crate::private::private_file;
use crate::{database, orphans, space};

/// Rewriting this much takes a fraction of a second.
const MAX_BUSY_REWRITE_BYTES: u64 = 16 << 20;
/// A writer that comes during a rewrite must not wait anywhere near `BUSY_WAIT`.
const MAX_QUIET_REWRITE_BYTES: u64 = 256 << 20;
/// The database is quiet if no session has changed for this long.
const QUIET_TIME: Duration = Duration::from_secs(5 * 60);
/// How long others may keep the write-ahead log from being emptied, before that is left for the next collection.
const READERS_WAIT: Duration = Duration::from_secs(5);
/// Writers go in between two tries.
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// Gives free pages back, and erases the sessions that have been deleted since the last time. With
/// `may_rewrite`, a database of any size is written anew for that, if nobody else has it open.
pub(crate) fn erase(db: &mut Connection, folder: &DataDir, may_rewrite: bool) -> Result<(), DbError> {
    let deleted: u64 = db.query_one("SELECT ifnull(max(position), 0) FROM deletions", [], |row| row.get(0))?;
    let erased = fs::read_to_string(folder.erasure_record()).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
    // A restored backup may have a lower position.
    if deleted == erased {
        return space::shrink(db);
    }
    remove_orphans(db)?;
    space::shrink(db)?;
    let bytes: u64 =
        db.query_one("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [], |row| row.get(0))?;
    let is_rewritten = bytes <= MAX_BUSY_REWRITE_BYTES
        || (bytes <= MAX_QUIET_REWRITE_BYTES && is_quiet(db)?)
        || (may_rewrite && is_alone(db)?);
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

fn remove_orphans(db: &mut Connection) -> Result<(), DbError> {
    for session in orphans::sessions(db)? {
        while orphans::next_batch(db, session)?.is_some() {
            // The write-ahead log is used again from its start, which matters on a full disk.
            space::checkpoint(db)?;
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            orphans::remove_batch(&transaction, session)?;
            transaction.commit()?;
            sleep(WRITERS_PAUSE);
        }
    }
    Ok(())
}

fn is_quiet(db: &Connection) -> Result<bool, DbError> {
    let since = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(QUIET_TIME).as_millis() as u64;
    let sql = "SELECT 1 FROM sessions WHERE json_valid(summary) AND summary ->> 'updated_at' > ?1";
    Ok(!db.prepare(sql)?.exists([since])?)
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
