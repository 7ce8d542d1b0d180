//! The queries that read logs and look things up.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Row};
use sprag_core::{EVENT_VERSION, Millis, ProjectId, Record, SessionId, Summary};

use crate::error::Fault;

/// A page of a log ends at this many events, or with the event that reaches `PAGE_BYTES`.
const PAGE_EVENTS: usize = 256;
const PAGE_BYTES: usize = 256 << 10;

/// How far a session's log has come. It only ever rises.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Head {
    /// The last `seq`; zero before the session is created.
    At(u64),
    Deleted,
}

pub(crate) fn records(db: &Connection, session: &SessionId, after: u64) -> Result<Vec<Arc<Record>>, Fault> {
    let mut query = db.prepare_cached(
        "SELECT seq, created_at, version, event FROM events
         WHERE session = (SELECT number FROM sessions WHERE id = ?1) AND seq > ?2 ORDER BY seq",
    )?;
    let mut rows = query.query((session.as_str(), i64::try_from(after).unwrap_or(i64::MAX)))?;
    let (mut page, mut bytes) = (Vec::new(), 0);
    while page.len() < PAGE_EVENTS
        && bytes < PAGE_BYTES
        && let Some(row) = rows.next()?
    {
        let seq = after + page.len() as u64 + 1;
        let damaged = |how: &str| Fault::Damaged(format!("event {seq} of session {session} {how}"));
        if row.get::<_, u64>(0)? != seq {
            return Err(damaged("is missing"));
        }
        if row.get::<_, u32>(2)? > EVENT_VERSION {
            return Err(Fault::Newer);
        }
        let json: String = row.get(3)?;
        bytes += json.len();
        // Serde's message could quote the session's content.
        let event = serde_json::from_str(&json).map_err(|_| damaged("cannot be read"))?;
        page.push(Arc::new(Record { session_id: session.clone(), seq, event, created_at: Millis(row.get(1)?) }));
    }
    Ok(page)
}

pub(crate) fn summary(db: &Connection, session: &SessionId) -> Result<Option<Summary>, Fault> {
    let mut query = db.prepare_cached("SELECT id, summary FROM sessions WHERE id = ?1")?;
    query.query_and_then([session.as_str()], summary_in)?.next().transpose()
}

/// Reads a row that starts with `id, summary`.
pub(crate) fn summary_in(row: &Row) -> Result<Summary, Fault> {
    let (id, json) = (session_in(row)?, row.get::<_, String>(1)?);
    serde_json::from_str(&json).map_err(|_| Fault::Damaged(format!("the summary of session {id} cannot be read")))
}

fn session_in(row: &Row) -> Result<SessionId, Fault> {
    SessionId::try_from(row.get::<_, String>(0)?).map_err(|_| Fault::Damaged("a session's id is not valid".into()))
}

pub(crate) fn session_by_key(db: &Connection, key: &str) -> Result<Option<SessionId>, Fault> {
    let mut query = db.prepare_cached("SELECT id FROM keys JOIN sessions ON number = session WHERE key = ?1")?;
    query.query_and_then([key], session_in)?.next().transpose()
}

pub(crate) fn project(db: &Connection, id: &ProjectId) -> Result<Option<String>, Fault> {
    let mut query = db.prepare_cached("SELECT path FROM projects WHERE id = ?1")?;
    Ok(query.query_one([id.as_str()], |row| row.get(0)).optional()?)
}

pub(crate) fn head(db: &Connection, session: &SessionId) -> Result<Head, Fault> {
    let mut query = db.prepare_cached(
        "SELECT last_seq FROM sessions WHERE id = ?1 UNION ALL SELECT NULL FROM deletions WHERE id = ?1",
    )?;
    Ok(query.query_row([session.as_str()], |row| head_in(row, 0)).optional()?.unwrap_or(Head::At(0)))
}

fn head_in(row: &Row, column: usize) -> rusqlite::Result<Head> {
    Ok(row.get::<_, Option<u64>>(column)?.map_or(Head::Deleted, Head::At))
}

/// The position of the newest event or deletion of any session.
pub(crate) fn last_position(db: &Connection) -> Result<u64, Fault> {
    let mut query = db.prepare_cached(
        "SELECT max(ifnull((SELECT max(position) FROM events), 0), ifnull((SELECT max(position) FROM deletions), 0))",
    )?;
    Ok(query.query_one([], |row| row.get(0))?)
}

/// The heads of the sessions that have changed since `position`.
pub(crate) fn heads_after(db: &Connection, position: u64) -> Result<Vec<(SessionId, Head)>, Fault> {
    let mut query = db.prepare_cached(
        "SELECT id, last_seq FROM sessions WHERE number IN (SELECT session FROM events WHERE position > ?1)
         UNION ALL SELECT id, NULL FROM deletions WHERE position > ?1",
    )?;
    query.query_and_then([position], |row| Ok((session_in(row)?, head_in(row, 1)?)))?.collect()
}
