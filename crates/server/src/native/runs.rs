//! The handlers for a gate's runs. `{id}` is a project of the gate's repository.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use sprag_engine::Error;
use sprag_gate::{Decision, Gate, Run};
use utoipa::ToSchema;

use super::run_view::RunView;
use super::task_view::Diff;
use crate::error::{ApiError, JsonResult};
use crate::extract::Body;
use crate::state::Target;

const MAX_LOG_BYTES: usize = 512 << 10;

/// The parts of a route are taken as text, so that a wrong one is just not found.
#[derive(Deserialize)]
pub(super) struct Named {
    run: String,
    #[serde(default)]
    step: String,
    #[serde(default)]
    finding: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Log {
    text: String,
    /// It is longer than 512 KiB, and this is its end.
    is_cut: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Decide {
    /// That of the run as it was seen, so that sending this again cannot decide the next question unseen.
    #[schema(format = "uint64", maximum = 18446744073709551615u64)]
    revision: u64,
    decision: RunDecision,
    /// With `fix`: which of the step's open findings. All by default.
    findings: Option<Vec<String>>,
    /// With `fix`: passed on to the fixer.
    note: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum RunDecision {
    Approve,
    Fix,
    Skip,
    Retry,
    Abort,
}

/// A token finds none, since the gate pushes with the user's credentials.
async fn find(project: &Target, run: &str) -> Result<(Gate, Run), ApiError> {
    let missing = || Error::NotFound("gate run");
    let id = run.parse().ok().filter(|_| project.caller.principal.is_none()).ok_or_else(missing)?;
    let gate = Gate::of(&project.folder().await?, project.engine.env()).await.map_err(|_| missing())?;
    if !gate.has_run(id) {
        return Err(missing().into());
    }
    let run = gate.refresh(id)?;
    Ok((gate, run))
}

/// Get a gate run with its steps and findings.
#[utoipa::path(
    get, path = "/projects/{id}/runs/{run}", params(("id" = String, Path), ("run" = String, Path)),
    responses((status = OK, body = RunView)),
)]
pub(super) async fn get_run(project: Target, Path(named): Path<Named>) -> JsonResult<RunView> {
    Ok(Json(RunView::of(&find(&project, &named.run).await?.1)))
}

/// Get what a step of a gate run has logged. Further gates log with the step that they follow.
#[utoipa::path(
    get, path = "/projects/{id}/runs/{run}/logs/{step}",
    params(("id" = String, Path), ("run" = String, Path), ("step" = String, Path)), responses((status = OK, body = Log)),
)]
pub(super) async fn get_run_log(project: Target, Path(named): Path<Named>) -> JsonResult<Log> {
    let (gate, run) = find(&project, &named.run).await?;
    let text = gate.log_tail(run.id, named.step.parse().map_err(|_| Error::NotFound("step"))?, MAX_LOG_BYTES as u64);
    Ok(Json(Log { is_cut: text.len() >= MAX_LOG_BYTES, text }))
}

/// Get what the branch had changed when a finding was reported: in its file, or else everywhere.
#[utoipa::path(
    get, path = "/projects/{id}/runs/{run}/findings/{finding}/diff",
    params(("id" = String, Path), ("run" = String, Path), ("finding" = String, Path)),
    responses((status = OK, body = Diff)),
)]
pub(super) async fn get_finding_diff(project: Target, Path(named): Path<Named>) -> JsonResult<Diff> {
    let (gate, run) = find(&project, &named.run).await?;
    let finding = run.findings.iter().find(|it| it.id == named.finding).ok_or(Error::NotFound("finding"))?;
    let diff = gate.diff(&run, finding).await?;
    Ok(Json(Diff { is_cut: diff.ends_with(Gate::DIFF_CUT), diff }))
}

/// Decide on a gate run that waits, or abort one. Refused with `already_answered`.
#[utoipa::path(
    post, path = "/projects/{id}/runs/{run}/respond", params(("id" = String, Path), ("run" = String, Path)),
    request_body = Decide, responses((status = OK, body = RunView)),
)]
pub(super) async fn respond_to_run(
    project: Target,
    Path(named): Path<Named>,
    Body(Decide { revision, decision, findings, note }): Body<Decide>,
) -> JsonResult<RunView> {
    let (gate, run) = find(&project, &named.run).await?;
    let decision = match decision {
        RunDecision::Approve => Decision::Approve,
        RunDecision::Fix => Decision::Fix { findings: findings.unwrap_or_default(), note },
        RunDecision::Skip => Decision::Skip,
        RunDecision::Retry => Decision::Retry,
        RunDecision::Abort => Decision::Abort,
    };
    if run.state.is_over() || (run.revision() != revision && decision != Decision::Abort) {
        return Err(sprag_gate::Error::AlreadyAnswered(run.id).into());
    }
    Ok(Json(RunView::of(&gate.respond_to(run, decision).await?)))
}

impl From<sprag_gate::Error> for ApiError {
    fn from(error: sprag_gate::Error) -> Self {
        let (status, code) = match error {
            sprag_gate::Error::Refused(_) => (StatusCode::CONFLICT, "refused"),
            sprag_gate::Error::AlreadyAnswered(_) => (StatusCode::CONFLICT, "already_answered"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        };
        Self::new(status, code, error.to_string())
    }
}
