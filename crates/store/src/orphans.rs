//! The events of deleted sessions. They go in small transactions, so that other sessions' writes go in between.

use rusqlite::Connection;

use crate::error::DbError;

/// A batch ends at this many events, or with the event that reaches `BATCH_BYTES`.
const BATCH_EVENTS: u32 = 512;
const BATCH_BYTES: u64 = 1 << 20;

/// The numbers of the deleted sessions that still have events.
pub(crate) fn sessions(db: &Connection) -> Result<Vec<i64>, DbError> {
    let sql =
        "SELECT session FROM (SELECT DISTINCT session FROM events) WHERE session NOT IN (SELECT number FROM sessions)";
    Ok(db.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// The last `seq` of the next batch. `None` if none is left, and so also if a new session has the number.
pub(crate) fn next_batch(db: &Connection, session: i64) -> Result<Option<u64>, DbError> {
    let mut query = db.prepare_cached(
        "SELECT seq, octet_length(event) FROM events
         WHERE session = ?1 AND NOT EXISTS (SELECT 1 FROM sessions WHERE number = ?1) ORDER BY seq LIMIT ?2",
    )?;
    let (mut rows, mut last, mut bytes) = (query.query((session, BATCH_EVENTS))?, None, 0);
    while bytes < BATCH_BYTES
        && let Some(row) = rows.next()?
    {
        last = Some(row.get(0)?);
        bytes += row.get::<_, u64>(1)?;
    }
    Ok(last)
}

/// Runs inside the caller's transaction.
pub(crate) fn remove_batch(db: &Connection, session: i64) -> Result<(), DbError> {
    if let Some(last) = next_batch(db, session)? {
        db.prepare_cached("DELETE FROM events WHERE session = ?1 AND seq <= ?2")?.execute((session, last))?;
    }
    Ok(())
}
