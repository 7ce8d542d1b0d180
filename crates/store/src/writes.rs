//! The changes that can be made to the database, and their SQL.

use std::cell::Cell;
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};
use sprag_core::{ProjectId, Record, SessionId, Summary};

use crate::encoding::encode;
use crate::error::DbError;
use crate::reads::{self, Head};
use crate::{StoreError, orphans};

/// What one transaction adds to a session.
#[derive(Clone, Debug)]
pub struct Append {
    /// The session after the last of `records`.
    pub summary: Summary,
    /// Consecutive. `seq` 1 creates the session.
    pub records: Vec<Arc<Record>>,
    /// Ids by which `Store::session_by_key` finds the session. A key stays with the first session that gave it.
    pub keys: Vec<String>,
    /// Whether it must survive a loss of power, with all that came before it. Every append survives a killed process.
    pub sync: bool,
}

pub(crate) enum Write {
    /// Each append is to a different session, and they commit together.
    Append(Vec<Encoded>),
    /// Removes the session and its first events. Any others stay as orphans, which no query finds.
    Delete(SessionId),
    /// Removes some orphans of the session that had this number.
    Purge(i64),
    /// A key that needs no event.
    PutKey {
        key: String,
        session: SessionId,
    },
    PutProject {
        id: ProjectId,
        path: String,
    },
}

/// An append that has been checked and turned into JSON, which keeps that work off the writer's thread.
pub(crate) struct Encoded {
    pub append: Append,
    /// One for each record.
    pub events: Vec<String>,
    summary: String,
    /// The `seq` that the log must end with beforehand.
    follows: u64,
    /// The position of the first record, once it has been inserted.
    pub position: Cell<u64>,
}

/// Whether a write was made or refused. A refused write has changed nothing.
pub(crate) type WriteResult = Result<(), StoreError>;

impl Write {
    pub(crate) fn needs_sync(&self) -> bool {
        match self {
            Self::Append(all) => all.iter().any(|encoded| encoded.append.sync),
            // Its files are removed next, so a power loss must not undo the deletion.
            Self::Delete(_) | Self::PutKey { .. } => true,
            Self::Purge(_) | Self::PutProject { .. } => false,
        }
    }

    /// Runs inside the caller's transaction.
    pub(crate) fn apply(&self, db: &Connection) -> Result<WriteResult, DbError> {
        match self {
            Self::Append(all) => {
                for encoded in all {
                    match reads::head(db, &encoded.append.summary.id)? {
                        Head::At(seq) if seq == encoded.follows => {}
                        Head::At(0) | Head::Deleted => return Ok(Err(StoreError::NoSession)),
                        Head::At(_) => return Ok(Err(StoreError::Conflict)),
                    }
                }
                all.iter().try_for_each(|encoded| encoded.insert(db))?;
            }
            Self::Delete(session) => {
                let position = reads::last_position(db)? + 1;
                let sql = "DELETE FROM sessions WHERE id = ?1 RETURNING number";
                if let Some(number) = db.query_one(sql, [session.as_str()], |row| row.get(0)).optional()? {
                    db.execute("DELETE FROM keys WHERE session = ?1", [number])?;
                    orphans::remove_batch(db, number)?;
                    db.execute("INSERT INTO deletions VALUES (?1, ?2)", (position, session.as_str()))?;
                }
            }
            Self::Purge(number) => orphans::remove_batch(db, *number)?,
            Self::PutKey { key, session } => {
                let sql = "INSERT OR IGNORE INTO keys SELECT ?1, number FROM sessions WHERE id = ?2";
                db.execute(sql, (key, session.as_str()))?;
            }
            Self::PutProject { id, path } => {
                let sql = "INSERT INTO projects VALUES (?1, ?2) ON CONFLICT DO UPDATE SET path = ?2 WHERE path != ?2";
                db.prepare_cached(sql)?.execute((id.as_str(), path))?;
            }
        }
        Ok(Ok(()))
    }
}

impl Encoded {
    pub(crate) fn new(append: Append) -> Result<Self, StoreError> {
        let follows = append.records.first().map_or(0, |first| first.seq.saturating_sub(1));
        let mut events = Vec::with_capacity(append.records.len());
        for (record, offset) in append.records.iter().zip(1..) {
            if record.seq.checked_sub(offset) != Some(follows) || record.session_id != append.summary.id {
                let cause = std::io::Error::other("the records must be consecutive, and of one session");
                return Err(StoreError::BadAppend(Arc::new(cause)));
            }
            events.push(encode(&record.event)?);
        }
        Ok(Self { summary: encode(&append.summary)?, append, events, follows, position: Cell::new(0) })
    }

    fn insert(&self, db: &Connection) -> Result<(), DbError> {
        let position = reads::last_position(db)? + 1;
        self.position.set(position);
        let number = self.put_session(db, position)?;
        let mut insert = db.prepare_cached("INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?;
        for ((record, event), position) in self.append.records.iter().zip(&self.events).zip(position..) {
            insert.execute((position, number, record.seq, record.created_at.0, record.event.version(), event))?;
        }
        for key in &self.append.keys {
            db.prepare_cached("INSERT OR IGNORE INTO keys VALUES (?1, ?2)")?.execute((key, number))?;
        }
        Ok(())
    }

    /// Returns the session's number.
    fn put_session(&self, db: &Connection, position: u64) -> Result<i64, DbError> {
        let Summary { id, project_id, directory, principal, has_work, parent, .. } = &self.append.summary;
        let last_seq = self.follows + self.events.len() as u64;
        let (id, project) = (id.as_str(), project_id.as_str());
        if self.follows == 0 {
            // A number that orphans still have is not given out again.
            let mut insert = db.prepare_cached(
                "INSERT INTO sessions VALUES (
                     1 + max(ifnull((SELECT max(number) FROM sessions), 0), ifnull((SELECT max(session) FROM events), 0)),
                     ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
            )?;
            let parent = parent.as_ref().map(SessionId::as_str);
            return Ok(insert.insert((
                id,
                last_seq,
                position,
                project,
                directory,
                principal,
                has_work,
                &self.summary,
                parent,
            ))?);
        }
        // Setting an indexed column rewrites five indexes, so leave them alone when no list would change.
        db.prepare_cached(
            "UPDATE sessions SET (recency, project, directory, holder, has_work) = (?2, ?3, ?4, ?5, ?6)
             WHERE id = ?1 AND (recency, project, directory, holder, has_work)
                               IS NOT ((SELECT max(recency) FROM sessions), ?3, ?4, ?5, ?6)",
        )?
        .execute((id, position, project, directory, principal, has_work))?;
        let sql = "UPDATE sessions SET last_seq = ?2, summary = ?3 WHERE id = ?1 RETURNING number";
        Ok(db.prepare_cached(sql)?.query_one((id, last_seq, &self.summary), |row| row.get(0))?)
    }
}
