//! Zeroes the unused parts of the database's pages, a few pages at a time.
//!
//! SQLite's only way to do that is `VACUUM`, which shuts writers out for as long as copying everything takes. So this
//! writes to the file itself, by the layout in <https://sqlite.org/fileformat.html#b_tree_pages>. That is safe because:
//!
//! - it holds the write lock, and the write-ahead log has been copied into the file, so nobody else has anything to write;
//! - it changes only bytes that mean nothing, so a reader or a crash sees the same database at every moment;
//! - it then commits, which makes every connection drop its cached pages instead of writing old bytes back.

use std::ffi::c_int;
use std::ops::Range;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior, ffi};

use crate::error::DbError;
use crate::limits::WRITERS_PAUSE;
use crate::{database, space};

/// Of every database that Sprag makes.
const PAGE_BYTES: usize = 4096;
/// Pages that are looked at while the lock is held once.
const BATCH_PAGES: u32 = 1024;
/// An overflow page begins with the number of the next, so in a larger file its first byte could pass for a page's kind.
const MAX_PAGES: u32 = 1 << 25;
/// A pointer map is page 2, and then every page this much further on.
const POINTER_MAP_INTERVAL: u32 = PAGE_BYTES as u32 / 5 + 1;
/// How long the lock is held for readers of older pages to finish.
const LOCKED_WAIT: Duration = Duration::from_millis(10);
/// Past this wait for one batch, the work is left for the next collection.
const READERS_WAIT: Duration = Duration::from_secs(5);

/// False if it did not get through. Nobody may move pages meanwhile, as `incremental_vacuum` does.
pub(crate) fn scrub(db: &mut Connection, path: &Path) -> Result<bool, DbError> {
    let version = count(db, "data_version")?;
    // Another connection's write can swap two neighbours in a tree, and so take a page to a place that was passed already.
    Ok(pass(db, path)? && (count(db, "data_version")? == version || pass(db, path)?))
}

fn count(db: &Connection, pragma: &str) -> rusqlite::Result<u32> {
    db.pragma_query_value(None, pragma, |row| row.get(0))
}

fn pass(db: &mut Connection, path: &Path) -> Result<bool, DbError> {
    let is_exclusive = db.pragma_query_value(None, "locking_mode", |row| row.get::<_, String>(0))? == "exclusive";
    if is_exclusive || count(db, "page_size")? as usize != PAGE_BYTES {
        return Ok(false);
    }
    // A connection cannot make a checkpoint inside its own transaction.
    let checkpointer = database::connect(path)?;
    // Page 1 has only the schema.
    let (mut first, mut advanced_at) = (2, Instant::now());
    while advanced_at.elapsed() < READERS_WAIT {
        space::checkpoint(&checkpointer)?;
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        database::pending_migrations(&transaction)?;
        let pages = count(&transaction, "page_count")?;
        if first > pages || pages >= MAX_PAGES {
            return Ok(pages < MAX_PAGES);
        }
        if checkpoint_all(&checkpointer)? {
            let end = (first + BATCH_PAGES).min(pages + 1);
            scrub_pages(&transaction, first..end)?;
            // This changes nothing, but counts as a write. It is needed even if a process that died did the zeroing.
            transaction.pragma_update(None, "user_version", count(&transaction, "user_version")?)?;
            (first, advanced_at) = (end, Instant::now());
        }
        transaction.commit()?;
        sleep(WRITERS_PAUSE);
    }
    Ok(false)
}

fn checkpoint_all(db: &Connection) -> Result<bool, DbError> {
    let began = Instant::now();
    while !space::checkpoint(db)? {
        if began.elapsed() > LOCKED_WAIT {
            return Ok(false);
        }
        sleep(Duration::from_millis(1));
    }
    Ok(true)
}

fn scrub_pages(db: &Connection, numbers: Range<u32>) -> Result<(), DbError> {
    const ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];
    let (file, mut page) = (DatabaseFile::of(db)?, ZEROS);
    for number in numbers.filter(|number| (number - 2) % POINTER_MAP_INTERVAL != 0) {
        let start = i64::from(number - 1) * PAGE_BYTES as i64;
        file.read(&mut page, start)?;
        for unused in unused_parts(&page).unwrap_or_default() {
            if page[unused.clone()] != ZEROS[unused.clone()] {
                file.write(&ZEROS[unused.clone()], start + unused.start as i64)?;
            }
        }
    }
    Ok(())
}

/// The gap between a b-tree page's cell pointers and its cells, and its free blocks. `None` for any other page.
fn unused_parts(page: &[u8; PAGE_BYTES]) -> Option<Vec<Range<usize>>> {
    let number_at = |at: usize| Some(usize::from(u16::from_be_bytes([*page.get(at)?, *page.get(at + 1)?])));
    let header_bytes = match page[0] {
        0x02 | 0x05 => 12,
        0x0a | 0x0d => 8,
        _ => return None,
    };
    let (mut parts, mut next_block) = (Vec::new(), number_at(1)?);
    let mut part = header_bytes + 2 * number_at(3)?..number_at(5)?;
    while part.start <= part.end && part.end <= PAGE_BYTES && (next_block == 0 || next_block >= part.end) {
        parts.push(part);
        if next_block == 0 {
            return Some(parts);
        }
        // A free block begins with the place of the next, and its own size.
        part = next_block + 4..next_block + number_at(next_block + 2)?;
        next_block = number_at(next_block)?;
    }
    None
}

/// SQLite's own handle of the file. Closing another would drop all of this process's locks on it.
struct DatabaseFile<'a> {
    file: *mut ffi::sqlite3_file,
    methods: &'a ffi::sqlite3_io_methods,
}

#[expect(unsafe_code, reason = "rusqlite does not wrap `SQLITE_FCNTL_FILE_POINTER`")]
impl<'a> DatabaseFile<'a> {
    fn of(db: &'a Connection) -> Result<Self, DbError> {
        let mut file = std::ptr::null_mut::<ffi::sqlite3_file>();
        let (name, place) = (c"main".as_ptr(), (&raw mut file).cast());
        // SAFETY: the connection is open, and this operation stores one pointer at `place`.
        check(unsafe { ffi::sqlite3_file_control(db.handle(), name, ffi::SQLITE_FCNTL_FILE_POINTER, place) })?;
        // SAFETY: SQLite keeps the file and its methods for as long as the connection is open.
        let methods = unsafe { file.as_ref().and_then(|file| file.pMethods.as_ref()) };
        Ok(Self { file, methods: methods.ok_or_else(|| failure(ffi::SQLITE_CANTOPEN))? })
    }

    fn read(&self, page: &mut [u8; PAGE_BYTES], at: i64) -> Result<(), DbError> {
        let read = self.methods.xRead.ok_or_else(|| failure(ffi::SQLITE_IOERR_READ))?;
        // SAFETY: the file is open, and `page` has room for that many bytes.
        check(unsafe { read(self.file, page.as_mut_ptr().cast(), PAGE_BYTES as c_int, at) })
    }

    fn write(&self, part: &[u8], at: i64) -> Result<(), DbError> {
        let write = self.methods.xWrite.ok_or_else(|| failure(ffi::SQLITE_IOERR_WRITE))?;
        // SAFETY: the file is open, and `part` has that many bytes, which are at most a page.
        check(unsafe { write(self.file, part.as_ptr().cast(), part.len() as c_int, at) })
    }
}

fn check(code: c_int) -> Result<(), DbError> {
    if code == ffi::SQLITE_OK { Ok(()) } else { Err(failure(code)) }
}

fn failure(code: c_int) -> DbError {
    rusqlite::Error::SqliteFailure(ffi::Error::new(code), None).into()
}
