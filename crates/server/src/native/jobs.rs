//! A session's background jobs, and the output of its running command.

use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use serde::Serialize;
use sprag_core::{CallStatus, Job};
use sprag_engine::{Error, SessionHandle};
use utoipa::ToSchema;

use crate::error::JsonResult;
use crate::state::Target;

/// The `{id}` and the `{job}` of a route.
type JobPath = Result<Path<(String, u32)>, PathRejection>;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum JobState {
    Running,
    Ended,
    Stopped,
    Unknown,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Job)]
struct JobView {
    /// Counts the session's jobs, from one.
    id: u32,
    /// On one line, and shortened.
    command: String,
    message_id: String,
    call_id: String,
    /// In milliseconds since the Unix epoch.
    started_at: u64,
    state: JobState,
    exit_code: Option<i32>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct JobList {
    jobs: Vec<JobView>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct JobDetails {
    job: JobView,
    /// Its latest output, as the model would be shown it.
    output: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct CallOutput {
    /// Masked. Of a long one, the latest part.
    output: String,
}

impl From<Job> for JobView {
    fn from(job: Job) -> Self {
        Self {
            id: job.id,
            command: job.command,
            message_id: job.turn.to_string(),
            call_id: job.call.to_string(),
            started_at: job.started_at.0,
            state: match job.end.as_ref().map(|end| end.status) {
                None => JobState::Running,
                Some(CallStatus::Cancelled) => JobState::Stopped,
                Some(CallStatus::Unknown) => JobState::Unknown,
                Some(_) => JobState::Ended,
            },
            exit_code: job.end.and_then(|end| end.exit_code),
        }
    }
}

fn number_in(path: JobPath) -> Result<u32, Error> {
    path.map(|Path((_, job))| job).map_err(|_| Error::NotFound("job"))
}

async fn details(session: &SessionHandle, job: u32) -> JsonResult<JobDetails> {
    let (job, output) = session.read_job(job).await?;
    Ok(Json(JobDetails { job: job.into(), output }))
}

/// List the session's background jobs, oldest first.
#[utoipa::path(get, path = "/sessions/{id}/jobs", params(("id" = String, Path)), responses((status = OK, body = JobList)))]
pub(super) async fn list_jobs(target: Target) -> JsonResult<JobList> {
    let jobs = target.session().await?.jobs().await?;
    Ok(Json(JobList { jobs: jobs.into_iter().map(Into::into).collect() }))
}

/// Get a job with its latest output.
#[utoipa::path(
    get, path = "/sessions/{id}/jobs/{job}", params(("id" = String, Path), ("job" = u32, Path)),
    responses((status = OK, body = JobDetails)),
)]
pub(super) async fn get_job(target: Target, path: JobPath) -> JsonResult<JobDetails> {
    details(&target.session().await?, number_in(path)?).await
}

/// End a job's processes, unless it has ended. That starts no turn: the model hears of it with its next request.
#[utoipa::path(
    post, path = "/sessions/{id}/jobs/{job}/stop", params(("id" = String, Path), ("job" = u32, Path)),
    responses((status = OK, body = JobDetails)),
)]
pub(super) async fn stop_job(target: Target, path: JobPath) -> JsonResult<JobDetails> {
    let (session, job) = (target.session().await?, number_in(path)?);
    session.stop_job(job).await?;
    details(&session, job).await
}

/// Get what a running command has printed so far, whichever process of this machine runs it.
///
/// It is empty once the call has its result, and for a call on a cluster's worker.
#[utoipa::path(
    get, path = "/sessions/{id}/calls/{call}/output", params(("id" = String, Path), ("call" = String, Path)),
    responses((status = OK, body = CallOutput)),
)]
pub(super) async fn get_call_output(target: Target, Path((_, call)): Path<(String, String)>) -> JsonResult<CallOutput> {
    let session = target.session().await?;
    let open = session.inspect(|it| it.open_calls().map(|it| it.id.clone()).find(|id| id.as_str() == call)).await?;
    let output = match open {
        Some(call) => session.placed_output(&call).await?.1,
        None => String::new(),
    };
    Ok(Json(CallOutput { output }))
}
