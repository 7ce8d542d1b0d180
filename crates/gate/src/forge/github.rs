//! GitHub's REST API.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::encode;
use super::assess::{Check, CheckState, PullState, PullStatus};
use super::{Forge, ForgeError, OpenPull, PullRequest};

#[derive(Deserialize)]
struct Repository {
    id: u64,
    full_name: String,
    owner: Owner,
}

#[derive(Deserialize)]
struct Owner {
    login: String,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
    body: Option<String>,
    state: String,
    merged_at: Option<String>,
    mergeable: Option<bool>,
    head: Branch,
    base: Branch,
}

#[derive(Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
    sha: String,
    repo: Option<Id>,
}

#[derive(Deserialize)]
struct Id {
    id: u64,
}

#[derive(Deserialize)]
struct WorkflowRun {
    id: u64,
    run_attempt: Option<u64>,
    workflow_id: u64,
    check_suite_id: Option<u64>,
    event: String,
    path: String,
    html_url: String,
    conclusion: Option<String>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    html_url: Option<String>,
    conclusion: Option<String>,
    check_suite: Option<Id>,
    #[serde(default)]
    output: Output,
}

#[derive(Default, Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

/// The older kind of check, which many outside services still use.
#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

/// Origin's URL may hold a name from before a move. Filters and request bodies do not follow the redirect.
async fn repository(forge: &Forge) -> Result<Repository, ForgeError> {
    forge.api.get(&forge.root).await
}

pub(super) async fn list(forge: &Forge, branch: &str) -> Result<Vec<OpenPull>, ForgeError> {
    let Repository { id, owner, .. } = repository(forge).await?;
    let path = format!("{}/pulls?state=open&head={}", forge.root, encode(&format!("{}:{branch}", owner.login)));
    let pulls: Vec<Pull> = forge.api.list(&path, "").await?;
    let is_ours = |pull: &Pull| pull.head.name == branch && pull.head.repo.as_ref().is_some_and(|repo| repo.id == id);
    Ok(pulls.into_iter().filter(is_ours).map(OpenPull::from).collect())
}

pub(super) async fn create(
    forge: &Forge,
    branch: &str,
    base: &str,
    title: &str,
    body: &str,
) -> Result<PullRequest, ForgeError> {
    let path = format!("repos/{}/pulls", repository(forge).await?.full_name);
    let fields = json!({"head": branch, "base": base, "title": title, "body": body});
    Ok(OpenPull::from(forge.api.send::<Pull>("POST", &path, fields).await?).pull)
}

pub(super) async fn update(forge: &Forge, number: u64, body: &str) -> Result<(), ForgeError> {
    let path = format!("repos/{}/pulls/{number}", repository(forge).await?.full_name);
    forge.api.send::<IgnoredAny>("PATCH", &path, json!({"body": body})).await.map(drop)
}

pub(super) async fn status(forge: &Forge, number: u64, head: &str) -> Result<PullStatus, ForgeError> {
    let Forge { api, root, .. } = forge;
    let runs = match api.list(&format!("{root}/actions/runs?head_sha={head}"), "/workflow_runs").await {
        // An Enterprise server without Actions.
        Err(ForgeError::Refused { http_status: Some(404), .. }) => Vec::new(),
        runs => runs?,
    };
    let check_runs = api.list(&format!("{root}/commits/{head}/check-runs"), "/check_runs").await?;
    let statuses: Vec<Status> = api.list(&format!("{root}/commits/{head}/status"), "/statuses").await?;
    let mut checks = checks_of(root, &runs, check_runs);
    checks.extend(statuses.into_iter().map(Check::from));
    checks.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
    // Read last, so that a push in the meantime shows.
    let pull: Pull = api.get(&format!("{root}/pulls/{number}")).await?;
    let state = match pull.mergeable {
        _ if pull.merged_at.is_some() => PullState::Merged,
        _ if pull.state == "closed" => PullState::Closed,
        Some(true) => PullState::Mergeable,
        Some(false) => PullState::Conflict,
        None => PullState::MergeUnknown,
    };
    Ok(PullStatus { state, head: pull.head.sha, checks })
}

fn checks_of(root: &str, runs: &[WorkflowRun], check_runs: Vec<CheckRun>) -> Vec<Check> {
    let rerun = |run: &WorkflowRun| format!("{root}/actions/runs/{}/rerun-failed-jobs", run.id);
    let mut checks = Vec::new();
    let mut shown = Vec::new();
    for CheckRun { id, name, html_url, conclusion, check_suite, output } in check_runs {
        let run = check_suite.and_then(|suite| runs.iter().find(|run| run.check_suite_id == Some(suite.id)));
        if run.is_some_and(|run| run.is_replaced(runs)) {
            continue;
        }
        let outcome = state_of(conclusion.as_deref());
        shown.extend(run.map(|run| (run.id, outcome)));
        checks.push(Check {
            id: id.to_string(),
            name,
            url: html_url.unwrap_or_default(),
            outcome,
            summary: [output.title, output.summary, output.text].into_iter().flatten().collect::<Vec<_>>().join("\n"),
            log: run.map(|_| format!("{root}/actions/jobs/{id}/logs")),
            rerun: run.map(rerun),
        });
    }
    // A workflow that is invalid, queued or between two jobs has no job that says so.
    for run in runs.iter().filter(|run| !run.is_replaced(runs)) {
        let outcome = state_of(run.conclusion.as_deref());
        if outcome != CheckState::Passed && !shown.contains(&(run.id, outcome)) {
            checks.push(Check {
                id: format!("run {} attempt {}", run.id, run.run_attempt.unwrap_or(1)),
                name: run.path.clone(),
                url: run.html_url.clone(),
                outcome,
                summary: format!("The workflow failed, though none of its jobs did. {} may be invalid.", run.path),
                log: None,
                rerun: Some(rerun(run)),
            });
        }
    }
    checks
}

fn state_of(conclusion: Option<&str>) -> CheckState {
    match conclusion {
        None | Some("pending") => CheckState::Pending,
        Some("success") => CheckState::Passed,
        Some("skipped" | "neutral") => CheckState::Skipped,
        Some("failure" | "error" | "timed_out" | "startup_failure") => CheckState::Failed,
        Some("cancelled" | "stale") => CheckState::Cancelled,
        Some(_) => CheckState::NeedsAttention,
    }
}

impl WorkflowRun {
    /// A workflow can run twice for one commit, as when its pull request is edited. The later run counts, if it ran.
    fn is_replaced(&self, runs: &[Self]) -> bool {
        runs.iter().any(|other| {
            (other.workflow_id, &other.event) == (self.workflow_id, &self.event)
                && other.id > self.id
                && other.conclusion.as_deref() != Some("skipped")
        })
    }
}

impl From<Pull> for OpenPull {
    fn from(Pull { number, html_url: url, base, body, .. }: Pull) -> Self {
        Self { pull: PullRequest { number, url }, base: base.name, body: body.unwrap_or_default() }
    }
}

impl From<Status> for Check {
    fn from(status: Status) -> Self {
        Self {
            id: status.context.clone(),
            name: status.context,
            url: status.target_url.unwrap_or_default(),
            outcome: state_of(Some(&status.state)),
            summary: status.description.unwrap_or_default(),
            log: None,
            rerun: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::CheckState::*;
    use super::*;

    /// Runs of one workflow, oldest first, each with its conclusion and those of its jobs. "" is unfinished.
    type Runs = &'static [(&'static str, &'static [&'static str])];

    fn outcomes(table: Runs) -> Vec<CheckState> {
        let ended = |conclusion: &str| (!conclusion.is_empty()).then(|| conclusion.to_owned());
        let (mut runs, mut jobs) = (Vec::new(), Vec::new());
        for (id, (conclusion, of_jobs)) in table.iter().enumerate() {
            runs.push(json!({"id": id, "check_suite_id": id, "conclusion": ended(conclusion),
                "workflow_id": 1, "event": "push", "path": "ci.yml", "html_url": ""}));
            for conclusion in *of_jobs {
                jobs.push(json!({"id": 1, "name": "job", "conclusion": ended(conclusion), "check_suite": {"id": id}}));
            }
        }
        let runs: Vec<WorkflowRun> = serde_json::from_value(runs.into()).unwrap();
        checks_of("", &runs, serde_json::from_value(jobs.into()).unwrap()).iter().map(|check| check.outcome).collect()
    }

    #[test]
    fn a_workflow_counts_as_a_check_when_no_job_shows_its_state() {
        let table: &[(Runs, &[CheckState])] = &[
            (&[("success", &["success", "skipped"])], &[Passed, Skipped]),
            (&[("failure", &["failure"])], &[Failed]),
            (&[("startup_failure", &[])], &[Failed]),
            (&[("", &["success"])], &[Passed, Pending]),
            (&[("action_required", &[])], &[NeedsAttention]),
            (&[("success", &["something_new"])], &[NeedsAttention]),
            (&[("cancelled", &["cancelled"]), ("success", &["success"])], &[Passed]),
            (&[("failure", &["failure"]), ("skipped", &["skipped"])], &[Failed, Skipped]),
        ];
        for (runs, expected) in table {
            assert_eq!(outcomes(runs), *expected, "{runs:?}");
        }
    }
}
