//! All of a caller's work as one stream: tasks, gate runs and recent sessions, of every repository.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use sprag_core::{SessionId, describe};
use sprag_engine::{Engine, Error, Query};
use sprag_gate::Run;
use utoipa::ToSchema;
use utoipa::openapi::Object;

use super::overview_row::OverviewRow;
use super::repositories::{Repositories, RepositoryView};
use super::sse::{Event, json_text_of, respond};
use crate::error::{ApiError, JsonResult};
use crate::state::{App, Caller};

const RECENT_SESSIONS: usize = 50;
const RECENT_RUNS: usize = 20;
/// Gate runs and a cluster's tasks change without an event here.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const MIN_PAUSE: Duration = Duration::from_millis(100);
/// A stream rests this many times as long as a look has taken, so that a large board takes no more of a core.
const PAUSE_FACTOR: u32 = 8;

#[derive(Serialize, ToSchema)]
pub(super) struct OverviewUpdate {
    /// All of them.
    repositories: Vec<RepositoryView>,
    /// Each replaces the row that has its `key`. The first update has all rows.
    rows: Vec<OverviewRow>,
    /// The keys of rows that are gone.
    removed: Vec<String>,
    /// Why some work is missing, at present.
    problems: Vec<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the stream")]
struct OverviewEvent {
    #[schema(schema_with = update_as_json)]
    data: String,
}

fn update_as_json() -> Object {
    json_text_of("OverviewUpdate")
}

#[derive(Serialize, ToSchema)]
pub(super) struct WaitingCount {
    count: usize,
}

struct Overview {
    engine: Engine,
    principal: Option<String>,
    repositories: Repositories,
    /// Of the log, before the last look.
    position: u64,
    look_time: Duration,
    sent_rows: HashMap<String, OverviewRow>,
    sent_rest: (Vec<RepositoryView>, Vec<String>),
}

/// Stream the caller's tasks, gate runs and recent sessions, of all repositories.
///
/// It begins with all rows, so its events have no ids and a client simply connects again.
#[utoipa::path(
    get, path = "/overview", responses((status = OK, body = OverviewEvent, content_type = "text/event-stream")),
)]
pub(super) async fn stream_overview(State(app): State<App>, caller: Caller) -> Result<impl IntoResponse, ApiError> {
    let mut overview = Overview::new(&app, caller);
    let first = event(&overview.look().await?.0);
    let rest = stream::unfold(overview, async |mut overview| Some((overview.next().await, overview)));
    Ok(respond(&app, stream::iter([Ok(first)]).chain(rest)))
}

/// Count the rows of the overview that need a person.
#[utoipa::path(get, path = "/overview/waiting", responses((status = OK, body = WaitingCount)))]
pub(super) async fn count_waiting(State(app): State<App>, caller: Caller) -> JsonResult<WaitingCount> {
    let (update, _) = Overview::new(&app, caller).look().await?;
    Ok(Json(WaitingCount { count: update.rows.iter().filter(|row| row.needs_person).count() }))
}

impl Overview {
    fn new(app: &App, caller: Caller) -> Self {
        Self {
            engine: app.engine.clone(),
            principal: caller.principal.clone(),
            repositories: Repositories::new(app.clone(), caller),
            position: 0,
            look_time: Duration::ZERO,
            sent_rows: HashMap::new(),
            sent_rest: Default::default(),
        }
    }

    async fn next(&mut self) -> Result<Vec<Event>, Error> {
        loop {
            let mut tail = self.engine.tail(self.position);
            let stored = async { while tail.next().await.is_ok_and(|entry| entry.position().is_none()) {} };
            let _ = tokio::time::timeout(LOOK_EVERY, stored).await;
            tokio::time::sleep((self.look_time * PAUSE_FACTOR).clamp(MIN_PAUSE, LOOK_EVERY * 2)).await;
            if let (update, true) = self.look().await? {
                return Ok(event(&update));
            }
        }
    }

    /// Returns the difference from the last look, and whether there is any.
    async fn look(&mut self) -> Result<(OverviewUpdate, bool), Error> {
        let (began, mut rows, mut problems) = (Instant::now(), Vec::new(), Vec::new());
        self.position = self.engine.position().await?;
        self.add_tasks(&mut rows, &mut problems).await;
        let of_gates = self.add_runs(&mut rows, &mut problems).await;
        self.add_sessions(&mut rows, &of_gates).await?;

        let mut before = std::mem::take(&mut self.sent_rows);
        self.sent_rows.extend(rows.iter().map(|row| (row.key.clone(), row.clone())));
        rows.retain(|row| before.remove(&row.key).as_ref() != Some(row));
        problems.dedup();
        let rest = (self.repositories.take_used(), problems);
        let has_news = !rows.is_empty() || !before.is_empty() || rest != self.sent_rest;
        (self.sent_rest, self.look_time) = (rest.clone(), began.elapsed());
        let (repositories, problems) = rest;
        Ok((OverviewUpdate { repositories, rows, removed: before.into_keys().collect(), problems }, has_news))
    }

    async fn add_tasks(&mut self, rows: &mut Vec<OverviewRow>, problems: &mut Vec<String>) {
        let all = self.repositories.tasks().await.inspect_err(|error| problems.push(describe(error)));
        for tasks in all.unwrap_or_default() {
            for task in tasks.list().await.inspect_err(|error| problems.push(describe(error))).unwrap_or_default() {
                match self.repositories.id_of(task.folder.as_ref()).await {
                    Some(project) => rows.push(OverviewRow::of_task(project, task)),
                    None if task.state == sprag_tasks::TaskState::Landed => {}
                    None => problems.push(format!("{} has tasks, and is gone; put it back to see them", task.folder)),
                }
            }
        }
    }

    /// Returns the sessions of the gates' agents, which are reached through their runs.
    async fn add_runs(&mut self, rows: &mut Vec<OverviewRow>, problems: &mut Vec<String>) -> HashSet<SessionId> {
        let mut sessions = HashSet::new();
        for (folder, gate) in self.repositories.gates().await {
            let runs = gate.revive().inspect_err(|error| problems.push(error.to_string())).unwrap_or_default();
            sessions.extend(runs.iter().flat_map(|run| &run.tasks).filter_map(|task| task.session.clone()));
            let is_shown = |(age, run): &(usize, &Run)| *age < RECENT_RUNS || !run.state.is_over();
            for (_, run) in runs.iter().enumerate().filter(is_shown) {
                rows.extend(self.repositories.id_of(&folder).await.map(|project| OverviewRow::of_run(project, run)));
            }
        }
        sessions
    }

    async fn add_sessions(&mut self, rows: &mut Vec<OverviewRow>, left_out: &HashSet<SessionId>) -> Result<(), Error> {
        let all = Query { principal: self.principal.clone(), roots: true, without_tasks: true, ..Query::default() };
        let recent = self.engine.sessions(Query { limit: RECENT_SESSIONS, ..all.clone() }).await?.sessions;
        let with_work = self.engine.all_sessions(Query { with_work: true, ..all }).await?;
        let mut seen = left_out.clone();
        for session in recent.into_iter().chain(with_work).filter(|session| seen.insert(session.id.clone())) {
            let project = self.repositories.id_of(session.directory.as_ref()).await;
            rows.extend(project.map(|project| OverviewRow::of_session(project, session)));
        }
        Ok(())
    }
}

fn event(update: &OverviewUpdate) -> Vec<Event> {
    vec![(None, serde_json::to_vec(update))]
}
