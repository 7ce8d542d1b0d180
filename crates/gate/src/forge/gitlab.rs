//! GitLab's REST API.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::encode;
use super::assess::{Check, CheckState, PullState, PullStatus};
use super::{Forge, ForgeError, OpenPull, PullRequest};

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    web_url: String,
    description: Option<String>,
    state: String,
    sha: Option<String>,
    source_branch: String,
    target_branch: String,
    source_project_id: Option<u64>,
    target_project_id: u64,
    merge_status: Option<String>,
    detailed_merge_status: Option<String>,
    has_conflicts: Option<bool>,
    head_pipeline: Option<Pipeline>,
}

#[derive(Deserialize)]
struct Project {
    id: u64,
    only_allow_merge_if_pipeline_succeeds: Option<bool>,
    only_allow_merge_if_all_status_checks_passed: Option<bool>,
}

/// An outside service's verdict on a merge request.
#[derive(Deserialize)]
struct StatusCheck {
    name: String,
    status: String,
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    project_id: Option<u64>,
    sha: String,
    #[serde(rename = "ref")]
    reference: String,
    status: String,
    web_url: String,
    finished_at: Option<String>,
    yaml_errors: Option<String>,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    web_url: String,
    allow_failure: bool,
}

#[derive(Deserialize)]
struct Commit {
    parent_ids: Vec<String>,
}

pub(super) async fn list(forge: &Forge, branch: &str) -> Result<Vec<OpenPull>, ForgeError> {
    let path = format!("{}/merge_requests?state=opened&source_branch={}", forge.root, encode(branch));
    let requests: Vec<MergeRequest> = forge.api.list(&path, "").await?;
    let fork = match &forge.fork {
        Some(fork) => Some(forge.api.get::<Project>(fork).await?.id),
        None => None,
    };
    // Another fork may have a branch of the same name.
    let is_ours = |request: &MergeRequest| {
        request.source_branch == branch && request.source_project_id == Some(fork.unwrap_or(request.target_project_id))
    };
    Ok(requests.into_iter().filter(is_ours).map(OpenPull::from).collect())
}

pub(super) async fn create(
    forge: &Forge,
    branch: &str,
    base: &str,
    title: &str,
    body: &str,
) -> Result<PullRequest, ForgeError> {
    let path = format!("{}/merge_requests", forge.fork.as_ref().unwrap_or(&forge.root));
    let mut fields = json!({"source_branch": branch, "target_branch": base, "title": title, "description": body});
    if forge.fork.is_some() {
        fields["target_project_id"] = forge.api.get::<Project>(&forge.root).await?.id.into();
    }
    Ok(OpenPull::from(forge.api.send::<MergeRequest>("POST", &path, fields).await?).pull)
}

pub(super) async fn update(forge: &Forge, number: u64, body: &str) -> Result<(), ForgeError> {
    let path = format!("{}/merge_requests/{number}", forge.root);
    forge.api.send::<IgnoredAny>("PUT", &path, json!({"description": body})).await.map(drop)
}

pub(super) async fn status(forge: &Forge, number: u64, head: &str) -> Result<PullStatus, ForgeError> {
    let request: MergeRequest = forge.api.get(&format!("{}/merge_requests/{number}", forge.root)).await?;
    let state = match (request.state.as_str(), request.merge_status.as_deref()) {
        ("merged", _) => PullState::Merged,
        ("closed", _) => PullState::Closed,
        (_, Some("unchecked" | "checking" | "cannot_be_merged_recheck" | "cannot_be_merged_rechecking")) => {
            PullState::MergeUnknown
        }
        _ if request.has_conflicts == Some(true) => PullState::Conflict,
        _ => PullState::Mergeable,
    };
    let mut checks = Vec::new();
    if let Some(pipeline) = request.head_pipeline
        && tests(forge, &pipeline, head).await?
    {
        // A fork's pipeline usually runs in the fork.
        let elsewhere = pipeline.project_id.filter(|id| *id != request.target_project_id);
        let root = elsewhere.map_or_else(|| forge.root.clone(), |id| format!("projects/{id}"));
        checks = checks_of(forge, &root, pipeline).await?;
    }
    let blocker = request.detailed_merge_status.filter(|status| status != "mergeable");
    let blocker = blocker.map(|status| format!("GitLab does not allow a merge yet: {status}"));
    let mut status = PullStatus { state, head: request.sha.unwrap_or_default(), checks, blocker };
    if status.depends_on_rules() {
        add_required(forge, number, &mut status.checks).await?;
    }
    Ok(status)
}

/// Adds what the project demands before a merge, and is still lacking.
async fn add_required(forge: &Forge, number: u64, checks: &mut Vec<Check>) -> Result<(), ForgeError> {
    let project: Project = forge.api.get(&forge.root).await?;
    if project.only_allow_merge_if_pipeline_succeeds == Some(true) && checks.is_empty() {
        checks.push(Check::expected("the pipeline"));
    }
    if project.only_allow_merge_if_all_status_checks_passed == Some(true) {
        let path = format!("{}/merge_requests/{number}/status_checks", forge.root);
        for StatusCheck { name, status } in forge.api.list(&path, "").await? {
            let outcome = match status.as_str() {
                "passed" => continue,
                "pending" => CheckState::Expected,
                // It gives no reason that a fixer could work from.
                _ => CheckState::NeedsAttention,
            };
            checks.push(Check { outcome, ..Check::expected(&name) });
        }
    }
    Ok(())
}

/// After a push, the head pipeline is the previous commit's until a new one exists.
async fn tests(forge: &Forge, pipeline: &Pipeline, head: &str) -> Result<bool, ForgeError> {
    if pipeline.sha == head || !pipeline.reference.starts_with("refs/merge-requests/") {
        return Ok(pipeline.sha == head);
    }
    // A merged results pipeline runs on a merge of the head into the base.
    let commit: Commit = forge.api.get(&format!("{}/repository/commits/{}", forge.root, encode(&pipeline.sha))).await?;
    Ok(commit.parent_ids.get(1).is_some_and(|parent| parent == head))
}

/// The pipeline's status already weighs its jobs. They are only needed to explain a failure.
async fn checks_of(forge: &Forge, root: &str, pipeline: Pipeline) -> Result<Vec<Check>, ForgeError> {
    let path = format!("{root}/pipelines/{}", pipeline.id);
    let whole = Check {
        id: format!("{} {}", pipeline.id, pipeline.finished_at.unwrap_or_default()),
        name: format!("pipeline {}", pipeline.id),
        url: pipeline.web_url,
        outcome: state_of(&pipeline.status),
        summary: pipeline.yaml_errors.unwrap_or_else(|| {
            "None of the pipeline's own jobs failed. A downstream pipeline or an outside service may have.".into()
        }),
        log: None,
        rerun: Some(format!("{path}/retry")),
    };
    if whole.outcome != CheckState::Failed {
        return Ok(vec![whole]);
    }
    let jobs: Vec<Job> = forge.api.list(&format!("{path}/jobs?scope=failed"), "").await?;
    let failed = jobs.into_iter().filter(|job| !job.allow_failure).map(|job| Check {
        id: job.id.to_string(),
        name: job.name,
        url: job.web_url,
        outcome: CheckState::Failed,
        summary: String::new(),
        log: Some(format!("{root}/jobs/{}/trace", job.id)),
        rerun: None,
    });
    let failed: Vec<_> = failed.collect();
    Ok(if failed.is_empty() { vec![whole] } else { failed })
}

fn state_of(status: &str) -> CheckState {
    match status {
        "success" => CheckState::Passed,
        "skipped" => CheckState::Skipped,
        "failed" => CheckState::Failed,
        "canceled" => CheckState::Cancelled,
        "manual" => CheckState::NeedsAttention,
        _ => CheckState::Pending,
    }
}

impl From<MergeRequest> for OpenPull {
    fn from(MergeRequest { iid: number, web_url: url, target_branch, description, .. }: MergeRequest) -> Self {
        Self { pull: PullRequest { number, url }, base: target_branch, body: description.unwrap_or_default() }
    }
}
