//! The queries that read logs and look things up.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Row};
use sprag_core::{EVENT_VERSION, Millis, ProjectId, Record, SessionId, Summary};

use crate::error::DbError;
use crate::{TailEntry, large};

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

pub(crate) fn records(db: &Connection, session: &SessionId, after: u64) -> Result<Vec<Arc<Record>>, DbError> {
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
        if row.get::<_, u64>(0)? != seq {
            return Err(DbError::Damaged(format!("event {seq} of session {session} is missing")));
        }
        page.push(record_in(row, session.clone(), &mut bytes)?);
    }
    Ok(page)
}

/// The next page of all sessions' events and deletions.
pub(crate) fn entries(db: &Connection, after: u64) -> Result<Vec<TailEntry>, DbError> {
    let mut query = db.prepare_cached(
        "SELECT seq, created_at, version, event, id, position FROM events JOIN sessions ON number = session
         WHERE position > ?1 UNION ALL SELECT NULL, 0, 0, '', id, position FROM deletions WHERE position > ?1
         ORDER BY position",
    )?;
    let mut rows = query.query([i64::try_from(after).unwrap_or(i64::MAX)])?;
    let (mut page, mut bytes) = (Vec::new(), 0);
    while page.len() < PAGE_EVENTS
        && bytes < PAGE_BYTES
        && let Some(row) = rows.next()?
    {
        let (session, position) = (session_at(row, 4)?, row.get(5)?);
        page.push(match head_in(row, 0)? {
            Head::At(_) => TailEntry::Stored { position, record: record_in(row, session, &mut bytes)? },
            Head::Deleted => TailEntry::Deleted { position, session },
        });
    }
    Ok(page)
}

/// Reads a row that starts with `seq, created_at, version, event`, and adds its size to `bytes`.
pub(crate) fn record_in(row: &Row, session_id: SessionId, bytes: &mut usize) -> Result<Arc<Record>, DbError> {
    if row.get::<_, u32>(2)? > EVENT_VERSION {
        return Err(DbError::Newer);
    }
    let (seq, created_at) = (row.get(0)?, Millis(row.get(1)?));
    let json = row.get_ref(3)?.as_bytes().unwrap_or_default();
    *bytes += json.len();
    let key = (json.len() >= large::LARGE_BYTES).then(|| format!("{session_id} {seq} {}", created_at.0));
    let parse = || match serde_json::from_slice(json) {
        Ok(event) => Ok(Arc::new(Record { session_id, seq, event, created_at })),
        // Serde's message could quote the session's content.
        Err(_) => Err(DbError::Damaged(format!("event {seq} of session {session_id} cannot be read"))),
    };
    match key {
        Some(key) => large::shared(key, json, parse),
        None => parse(),
    }
}

pub(crate) fn summary(db: &Connection, session: &SessionId) -> Result<Option<Summary>, DbError> {
    let mut query = db.prepare_cached("SELECT id, summary FROM sessions WHERE id = ?1")?;
    query.query_and_then([session.as_str()], summary_in)?.next().transpose()
}

/// Reads a row that starts with `id, summary`.
pub(crate) fn summary_in(row: &Row) -> Result<Summary, DbError> {
    let (id, json) = (session_in(row)?, row.get::<_, String>(1)?);
    serde_json::from_str(&json).map_err(|_| DbError::Damaged(format!("the summary of session {id} cannot be read")))
}

pub(crate) fn session_in(row: &Row) -> Result<SessionId, DbError> {
    session_at(row, 0)
}

fn session_at(row: &Row, column: usize) -> Result<SessionId, DbError> {
    SessionId::try_from(row.get::<_, String>(column)?)
        .map_err(|_| DbError::Damaged("a session's id is not valid".into()))
}

pub(crate) fn number(db: &Connection, session: &SessionId) -> Result<Option<i64>, DbError> {
    Ok(db.query_one("SELECT number FROM sessions WHERE id = ?1", [session.as_str()], |row| row.get(0)).optional()?)
}

pub(crate) fn session_by_key(db: &Connection, key: &str) -> Result<Option<SessionId>, DbError> {
    let mut query = db.prepare_cached("SELECT id FROM keys JOIN sessions ON number = session WHERE key = ?1")?;
    query.query_and_then([key], session_in)?.next().transpose()
}

pub(crate) fn project(db: &Connection, id: &ProjectId) -> Result<Option<String>, DbError> {
    let mut query = db.prepare_cached("SELECT path FROM projects WHERE id = ?1")?;
    Ok(query.query_one([id.as_str()], |row| row.get(0)).optional()?)
}

pub(crate) fn projects(db: &Connection) -> Result<Vec<String>, DbError> {
    let mut query = db.prepare_cached("SELECT path FROM projects")?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub(crate) fn head(db: &Connection, session: &SessionId) -> Result<Head, DbError> {
    let mut query = db.prepare_cached(
        "SELECT last_seq FROM sessions WHERE id = ?1 UNION ALL SELECT NULL FROM deletions WHERE id = ?1",
    )?;
    Ok(query.query_row([session.as_str()], |row| head_in(row, 0)).optional()?.unwrap_or(Head::At(0)))
}

fn head_in(row: &Row, column: usize) -> rusqlite::Result<Head> {
    Ok(row.get::<_, Option<u64>>(column)?.map_or(Head::Deleted, Head::At))
}

/// The position of the newest event or deletion of any session.
pub(crate) fn last_position(db: &Connection) -> Result<u64, DbError> {
    let mut query = db.prepare_cached(
        "SELECT max(ifnull((SELECT max(position) FROM events), 0), ifnull((SELECT max(position) FROM deletions), 0))",
    )?;
    Ok(query.query_one([], |row| row.get(0))?)
}

/// The heads of the sessions that have changed since `position`.
pub(crate) fn heads_after(db: &Connection, position: u64) -> Result<Vec<(SessionId, Head)>, DbError> {
    let mut query = db.prepare_cached(
        "SELECT id, last_seq FROM sessions WHERE number IN (SELECT session FROM events WHERE position > ?1)
         UNION ALL SELECT id, NULL FROM deletions WHERE position > ?1",
    )?;
    query.query_and_then([position], |row| Ok((session_in(row)?, head_in(row, 1)?)))?.collect()
}

pub(crate) fn active_after(db: &Connection, position: u64) -> Result<Vec<SessionId>, DbError> {
    // The plus keeps SQLite from going through every session that has work.
    let mut query = db.prepare_cached(
        "SELECT id FROM sessions WHERE number IN (SELECT session FROM events WHERE position > ?1) AND +has_work",
    )?;
    query.query_and_then([position], session_in)?.collect()
}
