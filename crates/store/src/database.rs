//! Creates, checks, migrates and connects to the database file.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use crate::data_dir::DataDir;
use crate::error::DbError;
use crate::limits::BUSY_WAIT;
use crate::private::private_file;
use crate::{Ownership, StoreError};

/// SQLite's own pauses grow to 100 ms, which lets a busy neighbour starve a waiting process.
const BUSY_PAUSE: Duration = Duration::from_millis(1);
/// For each connection. The kernel caches the file as well.
const PAGE_CACHE_KIB: u32 = 256;
/// The write-ahead log shrinks back to this size after a large transaction.
const KEPT_WAL_BYTES: u32 = 8 << 20;

/// `user_version` counts those that have been applied. Add to the end; never edit a released one.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

/// The writer's connection, to a database that is up to date.
pub(crate) fn open(folder: &DataDir) -> Result<Connection, StoreError> {
    let deadline = Instant::now() + BUSY_WAIT;
    let path = &folder.database;
    while !path.try_exists().map_err(StoreError::io(path))? {
        match Ownership::try_take(&folder.creation_lock())? {
            Some(_creating) if !path.exists() => create(path)?,
            _ if Instant::now() > deadline => return Err(StoreError::Busy { path: folder.creation_lock() }),
            _ => sleep(BUSY_PAUSE),
        }
    }
    // SQLite would take it for a new database, and remove its write-ahead log.
    if fs::metadata(path).is_ok_and(|file| file.len() == 0) {
        return Err(DbError::Damaged("it is empty".into()).at(path));
    }
    connect(path).and_then(prepare).map_err(|error| error.at(path))
}

/// As `open`, but locks out other connections. SQLite then needs no shared-memory file, so this works on a full disk.
pub(crate) fn open_exclusively(path: &Path) -> Result<Connection, DbError> {
    let db = connect_unconfigured(path)?;
    db.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    prepare(db)
}

pub(crate) fn connect(path: &Path) -> Result<Connection, DbError> {
    let db = connect_unconfigured(path)?;
    db.execute_batch(&format!("PRAGMA cache_size = -{PAGE_CACHE_KIB}; PRAGMA temp_store = MEMORY"))?;
    Ok(db)
}

/// Does not read the file.
fn connect_unconfigured(path: &Path) -> Result<Connection, DbError> {
    let mut db =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    // A file that turns out to be damaged or too new must not be written to, even by closing it.
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    wait_for_locks(&mut db, BUSY_WAIT)?;
    db.set_prepared_statement_cache_capacity(32);
    Ok(db)
}

pub(crate) fn wait_for_locks(db: &mut Connection, wait: Duration) -> rusqlite::Result<()> {
    let mut since = Instant::now();
    db.busy_handler(Some(move |attempts| {
        if attempts == 0 {
            since = Instant::now();
        }
        sleep(BUSY_PAUSE);
        since.elapsed() < wait
    }))
}

/// Builds the database under another name. That takes one sync instead of several, and nobody sees it half made.
fn create(path: &Path) -> Result<(), StoreError> {
    let staging = path.with_extension("new");
    let file = private_file(&staging).map_err(StoreError::io(&staging))?;
    let build = || -> Result<(), DbError> {
        let mut db = connect(&staging)?;
        db.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; PRAGMA auto_vacuum = INCREMENTAL")?;
        migrate(&mut db)?;
        Ok(db.pragma_update(None, "journal_mode", "WAL")?)
    };
    build().map_err(|error| error.at(&staging))?;
    file.sync_all().map_err(StoreError::io(&staging))?;
    // Closing any descriptor of a file drops the process's SQLite locks on it, so close before others can open it.
    drop(file);
    // Left behind if a database was moved away without them. They would be replayed over the new one.
    for (stale, kept) in [("db-wal", "db-wal.old"), ("db-shm", "db-shm.old")] {
        let _ = fs::rename(path.with_extension(stale), path.with_extension(kept));
    }
    fs::rename(&staging, path).map_err(StoreError::io(path))
}

fn prepare(mut db: Connection) -> Result<Connection, DbError> {
    match pending_migrations(&db)? {
        [] => {}
        // A database is moved into place only after its first migration.
        pending if pending.len() == MIGRATIONS.len() => return Err(DbError::Damaged("it has no version".into())),
        _ => migrate(&mut db)?,
    }
    // A full check would read the whole file. Damage that lies deeper is reported when it is met.
    for table in ["sessions", "events", "keys", "deletions", "projects"] {
        db.prepare(&format!("SELECT * FROM {table} LIMIT 1"))?.exists([])?;
    }
    // With foreign keys, a session could only be deleted together with all its events, however long that took.
    db.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = {KEPT_WAL_BYTES};
         PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = OFF; PRAGMA secure_delete = ON"
    ))?;
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok(db)
}

/// Reads the whole file, by SQLite's `quick_check` or `integrity_check`.
pub(crate) fn check(db: &Connection, pragma: &str) -> Result<(), DbError> {
    let result: String = db.query_row(&format!("PRAGMA {pragma}(1)"), [], |row| row.get(0))?;
    if result == "ok" { Ok(()) } else { Err(DbError::Damaged(result.lines().last().unwrap_or_default().into())) }
}

/// Fails if a newer version has migrated the file.
pub(crate) fn pending_migrations(db: &Connection) -> Result<&'static [&'static str], DbError> {
    let applied: usize = db.prepare_cached("PRAGMA user_version")?.query_one([], |row| row.get(0))?;
    MIGRATIONS.get(applied..).ok_or(DbError::Newer)
}

/// Reads the version under the write lock, so that processes which start together apply each migration once.
pub(crate) fn migrate(db: &mut Connection) -> Result<(), DbError> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in pending_migrations(&transaction)? {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
    Ok(transaction.commit()?)
}
