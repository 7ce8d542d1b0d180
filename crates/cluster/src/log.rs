//! The tasks' logs in PostgreSQL, of which each process's SQLite is a replica.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use sprag_core::{ArtifactId, EVENT_VERSION, Event, Millis, Placement, Record, SessionId, Summary, TaskSummary};
use sprag_store::{Append, Pending, Primary, Pulled, Query, StoreError};

use crate::Error;
use crate::checkpoint::{self, Checkpoint};
use crate::connection::Connection;
use crate::postgres::Row;

/// The codes that `sprag.append` raises.
const CONFLICT: &str = "SP001";
const FENCED: &str = "SP002";
const NO_TASK: &str = "SP003";
const NOT_ADDED: &str = "SP004";
const REPLICA_IS_AHEAD: &str = "SP005";

const APPEND: &str = "SELECT * FROM sprag.append($1, $2, $3::json, $4, $5, $6, $7, $8, $9)";
/// The first row has the summary, and the others the events. One statement sees them as of one moment.
const READ: &str = "
    SELECT 0::bigint AS place, CASE WHEN last_seq > $3 THEN summary END, 0, last_seq
    FROM sprag.sessions WHERE id = $1 AND project = $2
    UNION ALL SELECT last_seq, events, version, last_seq FROM sprag.appends WHERE session = $1 AND last_seq > $3
    ORDER BY place";
const LIST: &str = "
    SELECT summary, is_unserved FROM sprag.sessions JOIN sprag.tasks ON session = task
    WHERE sessions.project = $1 AND ($2 IS NULL OR id = $2) AND ($3 IS NULL OR parent = $3)
      AND (parent IS NULL OR NOT $4) AND (has_work OR NOT $5)";
const DELETE: &str = "
    WITH of_subagent AS (DELETE FROM sprag.sessions WHERE id = $1 AND parent IS NOT NULL),
         gone AS (DELETE FROM sprag.tasks WHERE session = $1 RETURNING project, name)
    UPDATE sprag.tasks SET wakes = wakes + 1 FROM gone
    WHERE tasks.project = gone.project AND after = gone.name AND demand = 'now' RETURNING session, wakes";

/// An element of the argument `writes` of `sprag.append`.
#[derive(Serialize)]
struct Write<'a> {
    session: &'a SessionId,
    project: &'a str,
    parent: Option<&'a SessionId>,
    follows: u64,
    last_seq: u64,
    has_work: bool,
    summary: String,
    version: u32,
    events: String,
    keys: &'a [String],
    #[serde(flatten)]
    task: Option<TaskColumns>,
}

#[derive(Serialize)]
struct TaskColumns {
    name: String,
    after: Option<String>,
    #[serde(flatten)]
    placement: Option<Placement>,
    state: &'static str,
    demand: &'static str,
    has_ended: bool,
}

impl TaskColumns {
    fn of(task: &TaskSummary) -> Self {
        let demand = match task.paused_until {
            _ if !task.progress.is_for_worker(task.step) => "never",
            Some(_) => "later",
            None => "now",
        };
        let (name, after) = (task.setup.id.as_str(), task.setup.after().map(|id| id.as_str().to_lowercase()));
        let placement = task.setup.placement.clone();
        Self {
            name: name.to_lowercase(),
            after,
            placement,
            state: task.state.name(),
            demand,
            has_ended: task.state.has_ended(),
        }
    }
}

impl Primary for Connection {
    fn append<'a>(&'a self, appends: &'a [&'a Append]) -> Pending<'a, ()> {
        Box::pin(async move {
            self.commit(appends).await.map_err(|error| match error.sql_state() {
                Some(CONFLICT) => StoreError::Conflict,
                Some(FENCED | NO_TASK | REPLICA_IS_AHEAD) if self.owner.is_some() => self.lose_task().into(),
                Some(NO_TASK) => StoreError::NoSession,
                Some(NOT_ADDED) => {
                    Error::Invalid("somebody has just added a task with the same id; try again".into()).into()
                }
                _ => error.into(),
            })
        })
    }

    fn read<'a>(&'a self, session: &'a SessionId, after: u64) -> Pending<'a, Pulled> {
        Box::pin(async move { Ok(self.read_after(session, after).await?) })
    }

    fn summary<'a>(&'a self, session: &'a SessionId) -> Pending<'a, Option<Summary>> {
        Box::pin(async move { Ok(self.list(Some(session), &Query::default()).await?.pop()) })
    }

    fn sessions<'a>(&'a self, query: &'a Query) -> Pending<'a, Vec<Summary>> {
        Box::pin(async move { Ok(self.list(None, query).await?) })
    }

    fn session_by_key<'a>(&'a self, key: &'a str) -> Pending<'a, Option<SessionId>> {
        Box::pin(async move {
            let row = self.servers.postgres.query_opt("SELECT session FROM sprag.keys WHERE key = $1", &[&key]).await?;
            Ok(row.map(|row| row.parse(0)).transpose()?)
        })
    }

    fn artifact<'a>(&'a self, session: &'a SessionId, id: &'a ArtifactId) -> Pending<'a, Option<Vec<u8>>> {
        Box::pin(async move { Ok(checkpoint::artifact(&self.servers.postgres, session, id).await?) })
    }

    fn delete<'a>(&'a self, session: &'a SessionId) -> Pending<'a, ()> {
        Box::pin(async move {
            let followers = self.servers.postgres.query(DELETE, &[&session.as_str()]).await?;
            // The sweep tells them, if this cannot.
            let _ = self.servers.wake(&followers).await;
            Ok(())
        })
    }

    fn copies<'a>(&'a self, session: &'a SessionId, ids: &'a [sprag_core::ContentId]) -> Pending<'a, Vec<Vec<u8>>> {
        Box::pin(async move {
            let sql =
                "SELECT content FROM sprag.blobs JOIN sprag.sessions USING (task) WHERE id = $1 AND hash = ANY($2)";
            let hashes = Vec::from_iter(ids.iter().map(|id| &*id.0));
            let rows = self.servers.postgres.query(sql, &[&session.as_str(), &hashes]).await?;
            Ok(rows.iter().map(|row| row.get(0)).collect::<Result<_, _>>()?)
        })
    }
}

impl Connection {
    async fn commit(&self, appends: &[&Append]) -> Result<(), Error> {
        let writes = appends.iter().map(|append| self.write_of(append)).collect::<Result<Vec<_>, _>>()?;
        let Some(owner) = &self.owner else {
            // Otherwise a refused `add` would still start its tasks later.
            if writes.iter().any(|write| write.follows == 0) {
                self.servers.check_temporal().await?;
            }
            let woken = self.send(None, &writes, None).await?;
            return match self.servers.wake(&woken).await {
                Err(error) if self.is_attended => Err(Error::NotSignalled(error.into())),
                _ => Ok(()),
            };
        };
        // Held until the commit, so that a file's states arrive in their order.
        let mut mirror = owner.mirror.lock().await;
        let checkpoint = mirror.take(self, appends).await?;
        self.send(Some(owner.epoch), &writes, checkpoint.as_ref()).await?;
        mirror.confirm(checkpoint);
        Ok(())
    }

    async fn send(
        &self,
        fence: Option<i64>,
        writes: &[Write<'_>],
        files: Option<&Checkpoint>,
    ) -> Result<Vec<Row>, Error> {
        let (token, writes) = (fastrand::i64(..), json!(writes).to_string());
        let (key, changed) = (files.and_then(|it| it.key.as_deref()), || files.into_iter().flat_map(|it| &it.files));
        let names = files.map(|_| Vec::from_iter(changed().map(|(name, _)| name.as_bytes())));
        let modes = Vec::from_iter(changed().map(|(_, state)| state.mode));
        let hashes = Vec::from_iter(changed().map(|(_, state)| state.hash.as_ref().map(|hash| &*hash.0)));
        let blobs = files.into_iter().flat_map(|it| &it.blobs).map(|(hash, content)| (&*hash.0, &**content));
        let (blob_hashes, contents): (Vec<_>, Vec<_>) = blobs.unzip();
        let postgres = &self.servers.postgres;
        postgres
            .query(APPEND, &[&fence, &token, &&*writes, &key, &names, &modes, &hashes, &blob_hashes, &contents])
            .await
    }

    fn write_of<'a>(&self, append: &'a Append) -> Result<Write<'a>, Error> {
        let Append { summary, records, keys, .. } = append;
        if summary.task.is_none() && summary.parent.is_none() {
            return Err(Error::Invalid("a cluster holds only tasks; start other sessions with `sprag`".into()));
        }
        let events =
            Vec::from_iter(records.iter().map(|record| (record.created_at, self.machine.portable_event(record))));
        Ok(Write {
            session: &summary.id,
            project: summary.project_id.as_str(),
            parent: summary.parent.as_ref(),
            follows: summary.last_event_seq - records.len() as u64,
            last_seq: summary.last_event_seq,
            has_work: summary.has_work,
            summary: self.machine.encode(&self.machine.portable_summary(summary))?,
            version: records.iter().map(|record| record.event.version()).max().unwrap_or(1),
            events: self.machine.encode(&events)?,
            keys,
            task: summary.task.as_deref().map(TaskColumns::of),
        })
    }

    async fn read_after(&self, session: &SessionId, after: u64) -> Result<Pulled, Error> {
        let (id, project, from) = (session.as_str(), self.machine.project.as_str(), after as i64);
        let rows = self.servers.postgres.query(READ, &[&id, &project, &from]).await?;
        let Some((head, rows)) = rows.split_first().filter(|(head, _)| head.get::<i64>(0).is_ok_and(|it| it == 0))
        else {
            return Ok(Pulled::NoSession);
        };
        let Some(summary) = head.get::<Option<String>>(1)? else { return Ok(Pulled::Nothing) };
        let mut records = Vec::new();
        for row in rows {
            if row.get::<i32>(2)? > EVENT_VERSION as i32 {
                return Err(Error::NewerSchema);
            }
            for (created_at, mut event) in self.machine.decode::<Vec<(Millis, Event)>>(&row.get::<String>(1)?)? {
                self.machine.localize_event(&mut event);
                let seq = after + records.len() as u64 + 1;
                records.push(Arc::new(Record { session_id: session.clone(), seq, event, created_at }));
            }
        }
        let summary = self.machine.local_summary(&summary)?;
        if summary.last_event_seq != after + records.len() as u64 {
            return Err(Error::Damaged("a log"));
        }
        Ok(Pulled::Events(Append { summary, records, keys: Vec::new(), sync: false }.into()))
    }

    async fn list(&self, id: Option<&SessionId>, query: &Query) -> Result<Vec<Summary>, Error> {
        let (project, id) = (self.machine.project.as_str(), id.map(SessionId::as_str));
        let parent = query.parent.as_ref().map(SessionId::as_str);
        let rows = self.servers.postgres.query(LIST, &[&project, &id, &parent, &query.roots, &query.with_work]).await?;
        let summary_in = |row: &Row| {
            let (mut summary, is_unserved) = (self.machine.local_summary(&row.get::<String>(0)?)?, row.get(1)?);
            if let Some(task) = summary.task.as_mut().filter(|it| is_unserved && it.progress.is_for_worker(it.step)) {
                task.activity = "no worker serves its repository and labels; see `sprag cluster status`".into();
            }
            Ok(summary)
        };
        rows.iter().map(summary_in).collect()
    }
}
