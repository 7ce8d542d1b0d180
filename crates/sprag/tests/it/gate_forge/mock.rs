//! The parts of GitHub's and GitLab's REST APIs that the gate uses, over a real bare origin.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::gated::Gated;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    GitHub,
    GitLab,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Ci {
    #[default]
    Green,
    Red,
    Running,
    /// Until it is started again.
    Cancelled,
    Invalid,
    Absent,
    Unreachable,
    Conflict,
    /// What fails is a report that a job has added, which has no log.
    Reported,
}

/// How the base branch requires a check named `late`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rule {
    Protection,
    Ruleset,
    /// The check `unit`, but from another app than the one that has reported it.
    OtherApp,
    Workflow,
    StatusCheck,
    Pipeline,
}

#[derive(Clone, Debug)]
pub(super) struct Pull {
    pub(super) title: String,
    pub(super) body: String,
}

#[derive(Default)]
pub(super) struct Stage {
    pub(super) pulls: Vec<Pull>,
    /// What becomes of one commit. Any other is green.
    pub(super) ci: (String, Ci),
    /// What a listing of pull requests says, instead of the truth.
    pub(super) listing: Option<&'static str>,
    /// Opens the pull request, but never says so.
    pub(super) hangs: bool,
    pub(super) token_expired: bool,
    pub(super) rule: Option<Rule>,
    /// The required check has passed.
    pub(super) is_rule_met: bool,
    /// The message of a 403 for the rulesets.
    pub(super) rules_refusal: Option<&'static str>,
    /// As a fine-grained token sees a private repository.
    pub(super) hides_check_runs: bool,
    pub(super) mergeable_state: Option<&'static str>,
    /// Origin is `me/r`, a fork of the repository that holds the pull request.
    pub(super) is_fork: bool,
    pub(super) looks: usize,
    pub(super) reruns: usize,
    origin: PathBuf,
}

pub(super) type Mock = Arc<Mutex<Stage>>;

/// Moves origin to a forge, and puts its programs on the path: the real ones if `SPRAG_TEST_FORGE_PROGRAMS` says where.
pub(super) async fn host(gated: &mut Gated, kind: Kind) -> Mock {
    let mock = Arc::new(Mutex::new(Stage { origin: gated.origin.clone(), ..Stage::default() }));
    let router = Router::new().fallback(answer).with_state(mock.clone());
    let socket = gated.root.join("forge.sock");
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router.clone()).into_future());
    tokio::spawn(axum::serve(tokio::net::UnixListener::bind(&socket).unwrap(), router).into_future());

    let put = |path: &str, text: &str, mode| {
        gated.put(gated.root.join(path), text);
        std::fs::set_permissions(gated.root.join(path), PermissionsExt::from_mode(mode)).unwrap();
    };
    put("home/.config/gh/config.yml", &json!({"version": "1", "http_unix_socket": socket}).to_string(), 0o600);
    put("home/.config/gh/hosts.yml", "hub.test: {user: me, oauth_token: fake}", 0o600);
    let lab = json!({"token": "fake", "api_protocol": "http", "api_host": address});
    let glab = json!({"check_update": false, "telemetry": false, "hosts": {"lab.test": lab}});
    put("home/.config/glab-cli/config.yml", &glab.to_string(), 0o600);
    put("bin/gh", include_str!("program.sh"), 0o755);
    put("bin/glab", include_str!("program.sh"), 0o755);
    let programs = std::env::var_os("SPRAG_TEST_FORGE_PROGRAMS").map_or_else(|| gated.root.join("bin"), PathBuf::from);
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    gated.world.env.extend([("PATH", path), ("GH_TELEMETRY", "false".into()), ("GH_NO_UPDATE_NOTIFIER", "1".into())]);
    name_origin(gated, if kind == Kind::GitHub { "https://hub.test/o/r.git" } else { "git@lab.test:g/sub/r.git" });
    mock
}

/// Gives origin this URL, while git still reaches the bare repository.
pub(super) fn name_origin(gated: &Gated, url: &str) {
    gated.git(&["remote", "set-url", "origin", url]);
    gated.git(&["config", &format!("url.{}.insteadOf", gated.origin.display()), url]);
}

async fn answer(State(mock): State<Mock>, method: Method, uri: Uri, body: Bytes) -> Response {
    let response = mock.lock().answer(method.as_str(), &uri, &serde_json::from_slice(&body).unwrap_or_default());
    if method == Method::POST && mock.lock().hangs {
        std::future::pending::<()>().await;
    }
    response.unwrap_or_else(|status| (status, Json(json!({"message": "refused"}))).into_response())
}

impl Stage {
    fn answer(&mut self, method: &str, uri: &Uri, body: &Value) -> Result<Response, StatusCode> {
        if self.token_expired {
            return Err(StatusCode::UNAUTHORIZED);
        }
        let roots = ["/api/v3/repos/o/r", "/api/v4/projects/g%2Fsub%2Fr"];
        let forks = ["/api/v3/repos/me/r", "/api/v4/projects/me%2Fr", "/api/v4/projects/3"];
        let under = |roots: &[&str]| roots.iter().find_map(|root| uri.path().strip_prefix(root));
        let in_fork = under(&forks).is_some();
        let Some(path) = under(&roots).or(under(&forks)) else {
            // What `auth status` asks.
            let is_login = ["/api/v3/", "/api/v4/user"].contains(&uri.path());
            return is_login.then(|| Json(json!({"username": "me"})).into_response()).ok_or(StatusCode::NOT_FOUND);
        };
        let (head, query) = (self.head(), uri.query().unwrap_or_default());
        let ci = if self.ci.0 == head { self.ci.1 } else { Ci::Green };
        let text = |names: [&str; 2]| names.iter().find_map(|name| body[name].as_str()).map(str::to_owned);
        let (rule, is_fork, merge_state) = (self.rule, self.is_fork, self.mergeable_state.unwrap_or("clean"));
        let pull_json =
            |pull: &Pull, head: &str, ci| pull_json(pull, head, ci, if is_fork { 3 } else { 1 }, merge_state);
        let parts: Vec<_> = path.split('/').skip(1).collect();
        // GitLab takes a fork's merge request, and runs its pipeline, in the fork. All else is upstream's.
        let is_forks = matches!((method, &parts[..]), ("POST", ["merge_requests"]) | (_, ["pipelines" | "jobs", ..]));
        if !parts.is_empty() && in_fork != (is_fork && is_forks) {
            return Err(StatusCode::NOT_FOUND);
        }
        let value = match (method, &parts[..]) {
            ("GET", []) if in_fork => json!({"id": 3, "full_name": "me/r", "owner": {"login": "me"}}),
            ("GET", []) => json!({"id": 1, "full_name": "o/r", "owner": {"login": "o"},
                "only_allow_merge_if_pipeline_succeeds": rule == Some(Rule::Pipeline),
                "only_allow_merge_if_all_status_checks_passed": rule == Some(Rule::StatusCheck)}),
            ("GET", ["pulls"]) if is_fork && !query.contains("head=me%3Atopic") => json!([]),
            ("GET", ["pulls" | "merge_requests"]) => {
                if let Some(listing) = self.listing {
                    return Ok(listing.into_response());
                }
                let mut fork = pull_json(&Pull { title: "a fork's".into(), body: String::new() }, &head, ci);
                (fork["head"]["repo"]["id"], fork["source_project_id"]) = (json!(2), json!(2));
                [fork].into_iter().chain(self.pulls.iter().map(|pull| pull_json(pull, &head, ci))).collect()
            }
            ("POST", ["pulls" | "merge_requests"]) => {
                let source = ["head", "head_repo", "source_branch", "target_project_id"].map(|name| &body[name]);
                let expected = match (parts[0], is_fork) {
                    ("pulls", false) => json!(["topic", null, null, null]),
                    ("pulls", true) => json!(["me:topic", "me/r", null, null]),
                    _ => json!([null, null, "topic", is_fork.then_some(1)]),
                };
                assert_eq!(json!(source), expected);
                assert_eq!(text(["base", "target_branch"]).unwrap(), "main");
                self.pulls
                    .push(Pull { title: text(["title"; 2]).unwrap(), body: text(["body", "description"]).unwrap() });
                pull_json(&self.pulls[0], &head, ci)
            }
            ("PATCH", ["pulls", "7"]) | ("PUT", ["merge_requests", "7"]) => {
                let pull = &mut self.pulls[0];
                pull.title = text(["title"; 2]).unwrap_or(pull.title.clone());
                pull.body = text(["body", "description"]).unwrap();
                pull_json(pull, &head, ci)
            }
            ("GET", _) if ci == Ci::Unreachable => return Err(StatusCode::BAD_GATEWAY),
            ("GET", ["pulls" | "merge_requests", "7"]) => {
                self.looks += 1;
                pull_json(&self.pulls[0], &head, ci)
            }
            ("GET", ["branches", "main"]) => branch_json(rule),
            ("GET", ["rules", "branches", "main"]) => match self.rules_refusal {
                Some(message) => return Ok((StatusCode::FORBIDDEN, Json(json!({"message": message}))).into_response()),
                None => rules_json(rule),
            },
            ("GET", ["merge_requests", "7", "status_checks"]) => {
                json!([{"id": 1, "name": "late", "status": if self.is_rule_met { "passed" } else { "pending" }}])
            }
            ("GET", ["commits", _, "check-runs"]) if self.hides_check_runs => return Err(StatusCode::FORBIDDEN),
            ("GET", ["actions", "runs", "30", "jobs"]) => {
                json!({"jobs": [{"id": 50, "name": "unit", "conclusion": conclusion(ci)}]})
            }
            ("GET", ["actions", "runs"]) if query.contains(&head) => {
                let path = if self.is_rule_met { "o/rules/late.yml@refs/heads/main" } else { "ci.yml" };
                let run = json!({"id": 30, "run_attempt": 1 + self.reruns, "workflow_id": 1, "check_suite_id": 40,
                    "event": "push", "path": path, "html_url": "https://forge.test/runs/30", "conclusion": conclusion(ci)});
                json!({"workflow_runs": Vec::from_iter((ci != Ci::Absent).then_some(run))})
            }
            ("GET", ["commits", commit, "check-runs"]) if *commit == head => {
                let job = |id, name, ci| {
                    json!({"id": id, "name": name, "conclusion": conclusion(ci), "check_suite": {"id": 40},
                    "app": {"id": if self.is_rule_met { 9 } else { 8 }}, "output": {"summary": "2 of 9 tests fail"}})
                };
                // The job that matters is on the second page.
                let jobs = match ci {
                    Ci::Absent | Ci::Invalid => Vec::new(),
                    _ if query.ends_with("&page=1") => (100..200).map(|id| job(id, "matrix", Ci::Green)).collect(),
                    Ci::Reported => vec![job(51, "report", ci)],
                    _ => vec![job(50, "unit", ci)],
                };
                json!({"check_runs": jobs})
            }
            ("GET", ["commits", commit, "status"]) if *commit == head => {
                let late = self.is_rule_met.then(|| json!({"context": "late", "state": "success"}));
                json!({"state": "pending", "statuses": Vec::from_iter(late)})
            }
            ("GET", ["pipelines", "30", "jobs"]) => {
                let job = |id, name, allowed| json!({"id": id, "name": name, "web_url": "", "allow_failure": allowed});
                if ci == Ci::Red { json!([job(49, "optional", true), job(50, "unit", false)]) } else { json!([]) }
            }
            ("GET", ["actions", "jobs", "50", "logs"] | ["jobs", "50", "trace"]) => {
                return Ok(format!("setting up\n{}\x1b[31mmissing\x1b[0m: fixed\r\n", "noise\n".repeat(20_000))
                    .into_response());
            }
            ("POST", ["actions", "runs", "30", "rerun-failed-jobs"] | ["pipelines", "30", "retry"]) => {
                (self.reruns, self.ci.1) = (self.reruns + 1, Ci::Green);
                json!({})
            }
            _ => return Err(StatusCode::NOT_FOUND),
        };
        Ok((if method == "POST" { StatusCode::CREATED } else { StatusCode::OK }, Json(value)).into_response())
    }

    fn head(&self) -> String {
        let mut git = std::process::Command::new("git");
        let output = git.arg("--git-dir").arg(&self.origin).args(["rev-parse", "topic"]).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
}

fn conclusion(ci: Ci) -> Option<&'static str> {
    match ci {
        Ci::Running => None,
        Ci::Red | Ci::Invalid | Ci::Reported => Some("failure"),
        Ci::Cancelled => Some("cancelled"),
        _ => Some("success"),
    }
}

fn branch_json(rule: Option<Rule>) -> Value {
    let checks = match rule {
        Some(Rule::Protection) => json!({"contexts": ["late"], "checks": [{"context": "late", "app_id": null}]}),
        Some(Rule::OtherApp) => json!({"contexts": ["unit"], "checks": [{"context": "unit", "app_id": 9}]}),
        _ => json!({"enforcement_level": "off", "contexts": [], "checks": []}),
    };
    json!({"protection": {"required_status_checks": checks}})
}

fn rules_json(rule: Option<Rule>) -> Value {
    let checks = json!({"strict_required_status_checks_policy": false,
        "required_status_checks": [{"context": "late", "integration_id": 9}]});
    let workflows = json!({"workflows": [{"path": "late.yml", "repository_id": 5}]});
    match rule {
        Some(Rule::Ruleset) => json!([{"type": "deletion"}, {"type": "required_status_checks", "parameters": checks}]),
        Some(Rule::Workflow) => json!([{"type": "workflows", "parameters": workflows}]),
        _ => json!([{"type": "update", "parameters": {"update_allows_fetch_and_merge": false}}]),
    }
}

/// With the fields of both forges. `source` is the id of the repository that holds the branch.
fn pull_json(pull: &Pull, head: &str, ci: Ci, source: u64, merge_state: &str) -> Value {
    let url = "https://forge.test/pull/7";
    let status = conclusion(ci).unwrap_or("running").replace("failure", "failed").replace("cancelled", "canceled");
    // Without a pipeline of its own, a commit is shown with the green one of an earlier commit.
    let pipeline = json!({"id": 30, "sha": if ci == Ci::Absent { "0ld" } else { head }, "ref": "topic", "status": status,
        "project_id": source, "web_url": url, "yaml_errors": (ci == Ci::Invalid).then_some("ci.yml is invalid")});
    json!({
        "title": pull.title, "state": "open", "mergeable_state": merge_state,
        "number": 7, "html_url": url, "body": pull.body, "mergeable": ci != Ci::Conflict,
        "head": {"ref": "topic", "sha": head, "repo": {"id": source}}, "base": {"ref": "main", "sha": "", "repo": {"id": 1}},
        "iid": 7, "web_url": url, "description": pull.body, "has_conflicts": ci == Ci::Conflict, "sha": head,
        "source_branch": "topic", "target_branch": "main", "source_project_id": source, "target_project_id": 1,
        "head_pipeline": pipeline,
    })
}
