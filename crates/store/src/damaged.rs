//! Reads what can still be read of a damaged database. It works on a copy, which it may have to patch.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, SQLITE_DBCONFIG_WRITABLE_SCHEMA};
use rusqlite::{Connection, Row};
use sprag_core::{Record, SessionId};

use crate::data_dir::ignore_missing;
use crate::error::DbError;
use crate::{StoreError, database, reads, space};

/// The first page holds the file's header and the schema.
const PAGE_BYTES: usize = 4096;
/// Where the header counts the pages. At zero, SQLite goes by the file's size.
const PAGE_COUNT: std::ops::Range<usize> = 28..32;
/// After an unreadable row, this many keys are tried one by one. Then the stride grows with the distance.
const SINGLE_STEP_TRIES: i64 = 1024;

/// `VACUUM` puts the tables at other pages than they have in a new database.
#[derive(Clone, Copy)]
enum Layout {
    New,
    Vacuumed,
}

pub(crate) struct DamagedDb {
    db: Connection,
    /// Nothing has been found wrong so far.
    pub is_sound: bool,
}

/// What is known of one session.
#[derive(Default)]
pub(crate) struct SessionTraces {
    pub id: Option<SessionId>,
    pub last_seq: Option<u64>,
    /// Of its events, in order.
    pub positions: Vec<i64>,
}

impl DamagedDb {
    pub(crate) fn open(original: &Path, scratch: &Path) -> Result<Self, StoreError> {
        let copy = scratch.join("copy.db");
        fs::copy(original, &copy).map_err(StoreError::io(&copy))?;
        let open = || {
            // The log is copied for each attempt, since SQLite removes the log of a database that looks empty.
            let copied = fs::copy(original.with_extension("db-wal"), copy.with_extension("db-wal"));
            ignore_missing(copied.map(drop)).map_err(StoreError::io(&copy)).map(|()| Self::connect(&copy))
        };
        match open()?.map_err(|error| error.at(original)) {
            Ok(db) => return Ok(db),
            Err(StoreError::Damaged { .. }) => {}
            Err(error) => return Err(error),
        }
        let replace_first_page = |layout| {
            let page = first_page(layout, &scratch.join("template.db"))?;
            let written = File::options().write(true).open(&copy).and_then(|file| file.write_all_at(&page, 0));
            written.map_err(StoreError::io(&copy))?;
            Ok::<_, StoreError>(open()?.map(|db| Self { is_sound: false, ..db }))
        };
        for layout in [Layout::New, Layout::Vacuumed] {
            if let Ok(mut db) = replace_first_page(layout)?
                && db.sessions().iter().any(|session| session.id.is_some() && !session.positions.is_empty())
            {
                return Ok(db);
            }
        }
        // Nothing can be read, and every query will say so.
        let db = Connection::open_in_memory().map_err(|error| DbError::from(error).at(original))?;
        Ok(Self { db, is_sound: false })
    }

    fn connect(copy: &Path) -> Result<Self, DbError> {
        let db = Connection::open(copy)?;
        db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let is_sound = database::check(&db, "integrity_check").is_ok();
        // With this, SQLite reads a file that is shorter than its header says.
        db.set_db_config(SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
        db.pragma_update(None, "cell_size_check", true)?;
        if !database::pending_migrations(&db)?.is_empty() {
            return Err(DbError::Damaged("it has no version".into()));
        }
        db.prepare("SELECT number, sessions.id, event FROM sessions, events, deletions")?;
        Ok(Self { db, is_sound })
    }

    /// The least recently active first.
    pub(crate) fn sessions(&mut self) -> Vec<SessionTraces> {
        let mut found = BTreeMap::<i64, SessionTraces>::new();
        self.walk("SELECT id, summary, last_seq, number FROM sessions", "number", |row| {
            let session = found.entry(row.get("number")?).or_default();
            (session.id, session.last_seq) = (Some(reads::session_in(row)?), Some(row.get(2)?));
            reads::summary_in(row).map(drop)
        });
        // The index of ids is a second copy of them, and all else follows from the events.
        self.each("SELECT id, number FROM sessions INDEXED BY sqlite_autoindex_sessions_1", |row| {
            found.entry(row.get(1)?).or_default().id.get_or_insert(reads::session_in(row)?);
            Ok(())
        });
        self.walk("SELECT session, position FROM events", "position", |row| {
            found.entry(row.get(0)?).or_default().positions.push(row.get(1)?);
            Ok(())
        });
        let mut found: Vec<_> = found.into_values().collect();
        found.sort_by_key(|session| session.positions.last().copied());
        found
    }

    /// Up to the first event that is missing or cannot be read.
    pub(crate) fn log(&self, id: &SessionId, positions: &[i64]) -> Vec<Arc<Record>> {
        let read = |position: &i64| {
            let sql = "SELECT seq, created_at, version, event FROM events WHERE position = ?1";
            let mut query = self.db.prepare_cached(sql).ok()?;
            query.query_and_then([position], |row| reads::record_in(row, id.clone(), &mut 0)).ok()?.next()?.ok()
        };
        positions.iter().zip(1..).map_while(|(position, seq)| read(position).filter(|it| it.seq == seq)).collect()
    }

    pub(crate) fn deletions(&mut self) -> Vec<SessionId> {
        let mut ids = Vec::new();
        self.walk("SELECT id, position FROM deletions", "position", |row| {
            reads::session_in(row).map(|id| ids.push(id))
        });
        ids
    }

    pub(crate) fn projects(&mut self) -> Vec<(String, String)> {
        let mut projects = Vec::new();
        self.each("SELECT id, path FROM projects", |row| {
            projects.push(row.try_into()?);
            Ok(())
        });
        projects
    }

    /// Visits rows until the first that cannot be reached.
    fn each(&mut self, select: &str, mut visit: impl FnMut(&Row) -> Result<(), DbError>) {
        let mut read = || self.db.prepare(select)?.query_and_then([], &mut visit)?.collect::<Result<(), DbError>>();
        self.is_sound &= read().is_ok();
    }

    /// Visits a table's rows in the order of their `key`, and finds its way past those that cannot be reached.
    fn walk(&mut self, select: &str, key: &str, mut visit: impl FnMut(&Row) -> Result<(), DbError>) {
        let Ok(mut query) = self.db.prepare(&format!("{select} WHERE {key} > ?1 ORDER BY {key}")) else {
            self.is_sound = false;
            return;
        };
        let (mut reached, mut distance) = (0_i64, 0_i64);
        while let Some(after) = reached.checked_add(distance).filter(|after| *after < i64::MAX) {
            let mut read = || -> rusqlite::Result<()> {
                let mut rows = query.query([after])?;
                while let Some(row) = rows.next()? {
                    match row.get(key)? {
                        at if at > reached && visit(row).is_ok() => (reached, distance) = (at, 0),
                        _ => self.is_sound = false,
                    }
                }
                Ok(())
            };
            if read().is_ok() {
                return;
            }
            self.is_sound = false;
            distance = distance.saturating_add(1 + distance / SINGLE_STEP_TRIES);
        }
    }
}

/// The first page of an empty database, which is built at `template`.
fn first_page(layout: Layout, template: &Path) -> Result<Vec<u8>, StoreError> {
    let _ = fs::remove_file(template);
    let build = || -> Result<(), DbError> {
        let mut db = Connection::open(template)?;
        db.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        database::migrate(&mut db)?;
        if let Layout::Vacuumed = layout {
            space::rewrite(&db)?;
        }
        Ok(db.pragma_update(None, "journal_mode", "WAL")?)
    };
    build().map_err(|error| error.at(template))?;
    let mut page = vec![0; PAGE_BYTES];
    File::open(template).and_then(|file| file.read_exact_at(&mut page, 0)).map_err(StoreError::io(template))?;
    page[PAGE_COUNT].fill(0);
    Ok(page)
}
