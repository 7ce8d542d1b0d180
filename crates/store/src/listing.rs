//! Lists sessions, a page at a time, and their folders.

use rusqlite::{Connection, ToSql, params_from_iter};
use sprag_core::{Millis, ProjectId, SessionId, Summary};

use crate::StoreError;
use crate::error::DbError;
use crate::reads::summary_in;

const DEFAULT_PAGE_SESSIONS: usize = 100;
/// A larger `Query::limit` is lowered to this, and `Page::next` leads to the rest.
const MAX_PAGE_SESSIONS: usize = 1000;

/// Which sessions to list. Each field that is set narrows the list.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub principal: Option<String>,
    pub directory: Option<String>,
    pub project: Option<ProjectId>,
    /// Only the sessions of this one's subagents.
    pub parent: Option<SessionId>,
    /// No sessions of subagents.
    pub roots: bool,
    /// No sessions of tasks. A replica has only those, and ignores it.
    pub without_tasks: bool,
    /// Only those with `Summary::has_work`.
    pub with_work: bool,
    /// Only those that have had an event after this position.
    pub active_after: Option<u64>,
    /// `Page::next` of the page before.
    pub before: Option<String>,
    /// Zero means 100. At most 1,000.
    pub limit: usize,
}

#[derive(Clone, Debug)]
pub struct Page {
    /// Most recently active first. One that becomes active between two pages moves to the first page.
    pub sessions: Vec<Summary>,
    /// `None` on the last page.
    pub next: Option<String>,
}

impl Query {
    /// The recency that every listed session is below.
    pub(crate) fn ceiling(&self) -> Result<i64, StoreError> {
        let Some(cursor) = &self.before else { return Ok(i64::MAX) };
        cursor.parse().ok().filter(|recency| *recency > 0).ok_or(StoreError::BadCursor)
    }
}

pub(crate) fn page(db: &Connection, query: &Query, ceiling: i64) -> Result<Page, DbError> {
    let limit = if query.limit == 0 { DEFAULT_PAGE_SESSIONS } else { query.limit.min(MAX_PAGE_SESSIONS) };
    let project = query.project.as_ref().map(ProjectId::to_string);
    let parent = query.parent.as_ref().map(SessionId::to_string);

    // One statement for each combination of filters, so that each uses its index.
    let mut sql = String::from("SELECT id, summary, recency FROM sessions WHERE recency < ?");
    let mut values: Vec<&dyn ToSql> = vec![&ceiling];
    for (column, wanted) in
        [("holder", &query.principal), ("directory", &query.directory), ("project", &project), ("parent", &parent)]
    {
        if let Some(wanted) = wanted {
            sql += &format!(" AND {column} = ?");
            values.push(wanted);
        }
    }
    if let Some(position) = &query.active_after {
        sql += " AND number IN (SELECT session FROM events WHERE position > ?)";
        values.push(position);
    }
    if query.roots {
        sql += " AND parent IS NULL";
    }
    if query.without_tasks {
        sql += " AND summary -> 'task' IS NULL";
    }
    if query.with_work {
        sql += " AND has_work";
    }
    sql += " ORDER BY recency DESC";

    let mut statement = db.prepare_cached(&sql)?;
    let mut rows = statement.query(params_from_iter(values))?;
    let (mut sessions, mut recency) = (Vec::new(), ceiling);
    while let Some(row) = rows.next()? {
        if sessions.len() == limit {
            return Ok(Page { sessions, next: Some(recency.to_string()) });
        }
        sessions.push(summary_in(row)?);
        recency = row.get(2)?;
    }
    Ok(Page { sessions, next: None })
}

/// A folder that has sessions.
#[derive(Clone, Debug)]
pub struct UsedFolder {
    pub directory: String,
    pub first_used_at: Millis,
    pub last_used_at: Millis,
}

pub(crate) fn folders(db: &Connection, principal: Option<&str>) -> Result<Vec<UsedFolder>, DbError> {
    // Only two summaries are parsed for each folder, however many sessions it has.
    let mut statement = db.prepare_cached(
        "SELECT used.directory, first.summary ->> 'created_at', last.summary ->> 'updated_at'
         FROM (SELECT directory, min(number) AS oldest, max(recency) AS latest FROM sessions
               WHERE ?1 IS NULL OR holder = ?1 GROUP BY directory) AS used
         JOIN sessions AS first ON first.number = oldest
         JOIN sessions AS last ON last.recency = latest AND last.directory = used.directory
         ORDER BY latest DESC",
    )?;
    let time = |millis: i64| Millis(millis.unsigned_abs());
    let folders = statement.query_map([principal], |row| {
        Ok(UsedFolder { directory: row.get(0)?, first_used_at: time(row.get(1)?), last_used_at: time(row.get(2)?) })
    })?;
    Ok(folders.collect::<Result<_, _>>()?)
}
