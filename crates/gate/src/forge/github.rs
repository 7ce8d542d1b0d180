//! GitHub's REST API.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::encode;
use super::assess::{Check, CheckState, PullState, PullStatus};
use super::github_rules::{self, Required};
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
    mergeable_state: Option<String>,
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
    app: Option<Id>,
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
    let Repository { id, owner, .. } = forge.api.get(forge.fork.as_ref().unwrap_or(&forge.root)).await?;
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
    let mut fields = json!({"head": branch, "base": base, "title": title, "body": body});
    if let Some(fork) = &forge.fork {
        let Repository { owner, full_name, .. } = forge.api.get(fork).await?;
        // The owner alone is not enough where one organisation has both repositories.
        (fields["head"], fields["head_repo"]) = (format!("{}:{branch}", owner.login).into(), full_name.into());
    }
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
    let listed = api.list(&format!("{root}/commits/{head}/check-runs"), "/check_runs").await;
    // A fine-grained token cannot read the check runs of a private repository. That hides those of other apps.
    let has_hidden_checks = matches!(listed, Err(ForgeError::Refused { http_status: Some(403), .. }));
    let check_runs: Vec<CheckRun> = if has_hidden_checks { jobs_of(forge, &runs).await? } else { listed? };
    let statuses: Vec<Status> = api.list(&format!("{root}/commits/{head}/status"), "/statuses").await?;
    let from_runs = check_runs.iter().map(|run| (run.name.clone(), run.app.as_ref().map(|app| app.id)));
    let reported: Vec<_> = from_runs.chain(statuses.iter().map(|status| (status.context.clone(), None))).collect();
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
    let merge_state = pull.mergeable_state.as_deref().unwrap_or_default();
    let blocker = match merge_state {
        "blocked" => Some("the base branch's rules ask for more before a merge, such as a review".into()),
        "behind" => Some("the base branch has moved, and its rules ask for an update before a merge".into()),
        _ => None,
    };
    let mut status = PullStatus { state, head: pull.head.sha, checks, blocker };
    if !status.depends_on_rules() {
        return Ok(status);
    }
    let required = github_rules::required(forge, &pull.base.name).await?;
    let mut missing: Vec<_> = required.iter().filter_map(|it| missing_name(it, &reported, &runs)).collect();
    missing.dedup();
    // GitHub's own verdict covers the checks that are hidden.
    match merge_state {
        "clean" | "has_hooks" if has_hidden_checks => missing.clear(),
        "unstable" if has_hidden_checks => missing = vec!["a check that this token may not read"],
        _ => {}
    }
    status.checks.extend(missing.into_iter().map(Check::expected));
    Ok(status)
}

/// `reported` has each check's name, and its app if that is known.
fn missing_name<'a>(
    required: &'a Required,
    reported: &[(String, Option<u64>)],
    runs: &[WorkflowRun],
) -> Option<&'a str> {
    let (name, has_reported) = match required {
        Required::Check { name, app } => {
            (name, reported.iter().any(|(other, by)| other == name && app.zip(*by).is_none_or(|(app, by)| app == by)))
        }
        // A run's path may name the repository before the file, and a ref after it.
        Required::Workflow { path } => (path, runs.iter().any(|run| run.path.contains(path))),
    };
    (!has_reported).then_some(name)
}

/// A job has the id, the name and the conclusion of its check run.
async fn jobs_of(forge: &Forge, runs: &[WorkflowRun]) -> Result<Vec<CheckRun>, ForgeError> {
    let mut all = Vec::new();
    for run in runs.iter().filter(|run| !run.is_replaced(runs)) {
        let jobs: Vec<CheckRun> =
            forge.api.list(&format!("{}/actions/runs/{}/jobs", forge.root, run.id), "/jobs").await?;
        all.extend(jobs.into_iter().map(|job| CheckRun { check_suite: run.check_suite_id.map(|id| Id { id }), ..job }));
    }
    Ok(all)
}

fn checks_of(root: &str, runs: &[WorkflowRun], check_runs: Vec<CheckRun>) -> Vec<Check> {
    let rerun = |run: &WorkflowRun| format!("{root}/actions/runs/{}/rerun-failed-jobs", run.id);
    let mut checks = Vec::new();
    let mut shown = Vec::new();
    for CheckRun { id, name, html_url, conclusion, check_suite, output, .. } in check_runs {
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
