//! Lists sessions, a page at a time.

use rusqlite::{Connection, ToSql, params_from_iter};
use sprag_core::{ProjectId, SessionId, Summary};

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
