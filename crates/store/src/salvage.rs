//! Replaces a damaged database by a new one with all that can be read of it. The damaged file is kept.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::Connection;
use sprag_core::{Record, SessionId, Summary};

use crate::damaged::{DamagedDb, SessionTraces};
use crate::data_dir::{DataDir, ignore_missing};
use crate::error::DbError;
use crate::writes::{Encoded, Write};
use crate::{Append, StoreError, database, reads, space};

/// A session that has been rebuilt from the start of its log.
pub struct Rebuilt {
    pub append: Append,
    pub is_whole: bool,
}

#[derive(Debug, Default)]
pub struct Salvaged {
    /// Where the damaged file is now. `None` if nothing was wrong with it, and so nothing was changed.
    pub damaged_file: Option<PathBuf>,
    pub whole: usize,
    /// Sessions whose last events are missing, or may be.
    pub cut: Vec<Summary>,
    /// Sessions of which there is a trace, but no beginning.
    pub lost: usize,
}

/// `rebuild` is given the readable start of each log, and the `seq` that it should end with if that is known.
///
/// Fails while any other process has the database open.
pub fn salvage(
    data_dir: &Path,
    rebuild: impl Fn(Vec<Arc<Record>>, Option<u64>) -> Option<Rebuilt>,
) -> Result<Salvaged, StoreError> {
    let folder = DataDir::create(data_dir)?;
    let _exclusive = folder.take()?;
    if !folder.database.exists() {
        return Ok(Salvaged::default());
    }
    space::release_reserve(&folder);
    let scratch = folder.root.join("salvage");
    let _ = fs::remove_dir_all(&scratch);
    fs::create_dir(&scratch).map_err(StoreError::io(&scratch))?;
    let salvaged = salvage_in(&scratch, &folder, rebuild);
    let _ = fs::remove_dir_all(&scratch);
    space::set_reserve_aside(&folder);
    salvaged
}

fn salvage_in(
    scratch: &Path,
    folder: &DataDir,
    rebuild: impl Fn(Vec<Arc<Record>>, Option<u64>) -> Option<Rebuilt>,
) -> Result<Salvaged, StoreError> {
    let mut damaged = DamagedDb::open(&folder.database, scratch)?;
    let staging = DataDir::create(scratch)?;
    let mut db = database::open(&staging)?;
    let mut salvaged = copy(&mut damaged, &mut db, rebuild).map_err(|error| error.at(&staging.database))?;
    drop(db);
    if !damaged.is_sound || !salvaged.cut.is_empty() || salvaged.lost > 0 {
        salvaged.damaged_file = Some(swap(folder, &staging.database).map_err(StoreError::io(&folder.database))?);
    }
    Ok(salvaged)
}

fn copy(
    damaged: &mut DamagedDb,
    db: &mut Connection,
    rebuild: impl Fn(Vec<Arc<Record>>, Option<u64>) -> Option<Rebuilt>,
) -> Result<Salvaged, DbError> {
    // The new database is of no use after a crash, so it needs no journal. It is synced when it is complete.
    db.execute_batch("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")?;
    let transaction = db.transaction()?;
    let mut salvaged = Salvaged::default();
    let mut deleted = damaged.deletions();
    let mut projects = damaged.projects();
    for SessionTraces { id, last_seq, positions } in damaged.sessions() {
        let rebuilt = id.as_ref().and_then(|id| rebuild(damaged.log(id, &positions), last_seq));
        if let Some(Rebuilt { append, is_whole }) = rebuilt
            && let summary = append.summary.clone()
            && let Ok(encoded) = Encoded::new(append)
            && Write::Append(vec![encoded]).apply(&transaction)?.is_ok()
        {
            projects.push((summary.project_id.to_string(), summary.directory.clone()));
            if is_whole { salvaged.whole += 1 } else { salvaged.cut.push(summary) }
        } else {
            salvaged.lost += 1;
            // Marking it as deleted makes a retry of its task fail, instead of repeating its effects.
            deleted.extend(id);
        }
    }
    deleted.iter().try_for_each(|id| record_deletion(&transaction, id))?;
    for project in projects {
        transaction.prepare_cached("INSERT OR REPLACE INTO projects VALUES (?1, ?2)")?.execute(project)?;
    }
    transaction.commit()?;
    db.pragma_update(None, "journal_mode", "WAL")?;
    Ok(salvaged)
}

fn record_deletion(db: &Connection, id: &SessionId) -> Result<(), DbError> {
    let sql = "INSERT OR IGNORE INTO deletions SELECT ?1, ?2 WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE id = ?2)";
    db.prepare_cached(sql)?.execute((reads::last_position(db)? + 1, id.as_str()))?;
    Ok(())
}

/// There is a database in place at every moment, so a crash does not lead to an empty one.
fn swap(folder: &DataDir, staging: &Path) -> io::Result<PathBuf> {
    File::open(staging)?.sync_all()?;
    let names = (1..).map(|n| folder.root.join(format!("sprag.damaged-{n}.db")));
    let kept = names.take(u16::MAX.into()).find(|name| !name.exists()).ok_or(ErrorKind::AlreadyExists)?;
    fs::hard_link(&folder.database, &kept).or_else(|_| fs::copy(&folder.database, &kept).map(drop))?;
    for companion in ["db-wal", "db-shm"] {
        ignore_missing(fs::rename(folder.database.with_extension(companion), kept.with_extension(companion)))?;
    }
    // The old log must be out of the way for good, or it could be replayed over the new file.
    File::open(&folder.root)?.sync_all()?;
    fs::rename(staging, &folder.database)?;
    File::open(&folder.root)?.sync_all()?;
    Ok(kept)
}
