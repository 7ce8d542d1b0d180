//! Cost and outcomes over time, by repository and model.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sprag_core::{Charge, Millis, Session, SessionId, Summary, TaskState};
use sprag_engine::{Engine, Error, Query};
use utoipa::{IntoParams, ToSchema};

use super::repositories::{Repositories, RepositoryView};
use crate::error::{ApiError, JsonResult};
use crate::extract::Params;
use crate::state::{App, Caller};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
/// Midnight falls between two of these in every time zone.
const BUCKET_MS: u64 = 15 * 60 * 1000;
const MAX_DAYS: u64 = 366;
const MAX_CACHED_SESSIONS: usize = 20_000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Period {
    /// The last N times 24 hours; 30 by default.
    #[param(minimum = 1, maximum = 366)]
    days: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Stats {
    repositories: Vec<RepositoryView>,
    buckets: Vec<Bucket>,
}

/// A quarter of an hour, in one repository, with one model.
#[derive(Default, Serialize, ToSchema)]
struct Bucket {
    /// In milliseconds since the Unix epoch.
    at: u64,
    /// Null if the folder is gone.
    project_id: Option<String>,
    /// Null for another agent's work.
    model: Option<String>,
    requests: u64,
    tokens: u64,
    /// Of the requests whose price is known.
    known_cost_usd: f64,
    unpriced_requests: u64,
    /// The tasks that last changed then, by how they have ended.
    landed: u64,
    done: u64,
    failed: u64,
    cancelled: u64,
}

/// What each session had paid for as of its last event. Reading a log costs far more than keeping this.
#[derive(Clone, Default)]
pub(crate) struct PaymentCache(Arc<Mutex<HashMap<SessionId, (u64, Payments)>>>);

type Payments = Arc<[(Millis, Charge)]>;

struct Sums {
    since: Millis,
    buckets: BTreeMap<(u64, Option<String>, Option<String>), Bucket>,
}

/// Sum up the caller's requests and ended tasks, for each quarter of an hour.
#[utoipa::path(get, path = "/stats", params(Period), responses((status = OK, body = Stats)))]
pub(super) async fn get_stats(
    State(app): State<App>,
    caller: Caller,
    Params(Period { days }): Params<Period>,
) -> JsonResult<Stats> {
    let days = Some(days.unwrap_or(30)).filter(|days| (1..=MAX_DAYS).contains(days));
    let days = days.ok_or_else(|| ApiError::invalid(format!("days must be from 1 to {MAX_DAYS}")))?;
    let since = Millis(sprag_engine::now().0.saturating_sub(days * DAY_MS));
    let (mut sums, mut repositories) =
        (Sums { since, buckets: BTreeMap::new() }, Repositories::new(app.clone(), caller.clone()));

    // The sessions of gates and of tasks' subagents work in checkouts, and count for the user's repository.
    let mut folders = HashMap::<SessionId, PathBuf>::new();
    for (folder, gate) in repositories.gates().await {
        // The overview names a gate that cannot be read.
        for run in gate.runs().unwrap_or_default() {
            for task in &run.tasks {
                if let Some(session) = &task.session {
                    folders.insert(session.clone(), folder.clone());
                } else if run.created_at >= since {
                    let bucket = sums.bucket(run.created_at, repositories.id_of(&folder).await, None);
                    bucket.add(task.usage.total(), task.known_cost_usd, task.unpriced);
                }
            }
        }
    }

    let mine = Query { principal: caller.principal, ..Query::default() };
    let mut sources = vec![(app.engine.clone(), mine.clone())];
    for tasks in repositories.tasks().await?.into_iter().filter(|tasks| tasks.is_in_cluster()) {
        sources.push((tasks.engine().clone(), mine.clone()));
    }
    for (engine, query) in sources {
        let mut sessions = engine.all_sessions(query).await?;
        sessions.sort_by_key(|session| (session.created_at, session.parent.is_some()));
        for session in &sessions {
            let inherited = [Some(&session.id), session.parent.as_ref()].into_iter().find_map(|id| folders.get(id?));
            let own = sprag_engine::settings_folder(&session.directory, session.task.as_ref().map(|task| &task.setup));
            let folder = inherited.cloned().unwrap_or(own.into());
            if session.updated_at >= since {
                let payments = app.payments.of(&engine, session).await?;
                sums.add_session(repositories.id_of(&folder).await, session, &payments);
            }
            folders.insert(session.id.clone(), folder);
        }
    }
    Ok(Json(Stats { repositories: repositories.take_used(), buckets: sums.buckets.into_values().collect() }))
}

impl PaymentCache {
    async fn of(&self, engine: &Engine, session: &Summary) -> Result<Payments, Error> {
        if let Some((_, known)) = self.0.lock().get(&session.id).filter(|(seq, _)| *seq == session.last_event_seq) {
            return Ok(known.clone());
        }
        let read = async { engine.session(&session.id).await?.inspect(|it: &Session| it.payments().collect()).await };
        let payments: Payments = match read.await {
            Err(Error::NotFound(_)) => Payments::default(),
            payments => payments?,
        };
        let mut cache = self.0.lock();
        if cache.len() >= MAX_CACHED_SESSIONS {
            cache.clear();
        }
        cache.insert(session.id.clone(), (session.last_event_seq, payments.clone()));
        Ok(payments)
    }
}

impl Sums {
    fn bucket(&mut self, at: Millis, project_id: Option<String>, model: Option<String>) -> &mut Bucket {
        let at = at.0 - at.0 % BUCKET_MS;
        let key = (at, project_id.clone(), model.clone());
        self.buckets.entry(key).or_insert(Bucket { at, project_id, model, ..Bucket::default() })
    }

    fn add_session(&mut self, project: Option<String>, session: &Summary, payments: &Payments) {
        let since = self.since;
        for (at, Charge { model, usage, cost_usd }) in payments.iter().filter(|(at, _)| *at >= since) {
            let bucket = self.bucket(*at, project.clone(), Some(model.to_string()));
            bucket.add(usage.total(), cost_usd.unwrap_or_default(), cost_usd.is_none());
        }
        let Some(task) = session.task.as_ref().filter(|task| task.state.has_ended()) else { return };
        let model = session.model.as_ref().filter(|_| task.setup.via.is_none());
        let bucket = self.bucket(session.updated_at, project, model.map(ToString::to_string));
        *match task.state {
            TaskState::Landed => &mut bucket.landed,
            TaskState::Failed => &mut bucket.failed,
            TaskState::Cancelled => &mut bucket.cancelled,
            _ => &mut bucket.done,
        } += 1;
    }
}

impl Bucket {
    fn add(&mut self, tokens: u64, known_cost_usd: f64, is_unpriced: bool) {
        self.requests += 1;
        self.tokens += tokens;
        self.known_cost_usd += known_cost_usd;
        self.unpriced_requests += u64::from(is_unpriced);
    }
}
