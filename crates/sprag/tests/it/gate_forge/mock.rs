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
        let Some(path) = roots.iter().find_map(|root| uri.path().strip_prefix(root)) else {
            // What `auth status` asks.
            let is_login = ["/api/v3/", "/api/v4/user"].contains(&uri.path());
            return is_login.then(|| Json(json!({"username": "me"})).into_response()).ok_or(StatusCode::NOT_FOUND);
        };
        let (head, query) = (self.head(), uri.query().unwrap_or_default());
        let ci = if self.ci.0 == head { self.ci.1 } else { Ci::Green };
        let text = |names: [&str; 2]| names.iter().find_map(|name| body[name].as_str()).map(str::to_owned);
        let value = match (method, &path.split('/').skip(1).collect::<Vec<_>>()[..]) {
            ("GET", []) => json!({"id": 1, "full_name": "o/r", "owner": {"login": "o"}}),
            ("GET", ["pulls" | "merge_requests"]) => {
                if let Some(listing) = self.listing {
                    return Ok(listing.into_response());
                }
                let mut fork = pull_json(&Pull { title: "a fork's".into(), body: String::new() }, &head, ci);
                (fork["head"]["repo"]["id"], fork["source_project_id"]) = (json!(2), json!(2));
                [fork].into_iter().chain(self.pulls.iter().map(|pull| pull_json(pull, &head, ci))).collect()
            }
            ("POST", ["pulls" | "merge_requests"]) => {
                assert_eq!(text(["head", "source_branch"]).unwrap(), "topic");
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
            ("GET", ["actions", "runs"]) if query.contains(&head) => {
                let run = json!({"id": 30, "run_attempt": 1 + self.reruns, "workflow_id": 1, "check_suite_id": 40,
                    "event": "push", "path": "ci.yml", "html_url": "https://forge.test/runs/30", "conclusion": conclusion(ci)});
                json!({"workflow_runs": Vec::from_iter((ci != Ci::Absent).then_some(run))})
            }
            ("GET", ["commits", commit, "check-runs"]) if *commit == head => {
                let job = |id, name, ci| json!({"id": id, "name": name, "conclusion": conclusion(ci), "check_suite": {"id": 40}});
                // The job that matters is on the second page.
                let jobs = match ci {
                    Ci::Absent | Ci::Invalid => Vec::new(),
                    _ if query.ends_with("&page=1") => (100..200).map(|id| job(id, "matrix", Ci::Green)).collect(),
                    _ => vec![job(50, "unit", ci)],
                };
                json!({"check_runs": jobs})
            }
            ("GET", ["commits", commit, "status"]) if *commit == head => json!({"state": "pending", "statuses": []}),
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
        Ok(Json(value).into_response())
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
        Ci::Red | Ci::Invalid => Some("failure"),
        Ci::Cancelled => Some("cancelled"),
        _ => Some("success"),
    }
}

/// With the fields of both forges.
fn pull_json(pull: &Pull, head: &str, ci: Ci) -> Value {
    let url = "https://forge.test/pull/7";
    let status = conclusion(ci).unwrap_or("running").replace("failure", "failed").replace("cancelled", "canceled");
    // Without a pipeline of its own, a commit is shown with the green one of an earlier commit.
    let pipeline = json!({"id": 30, "sha": if ci == Ci::Absent { "0ld" } else { head }, "ref": "topic", "status": status,
        "web_url": url, "yaml_errors": (ci == Ci::Invalid).then_some("ci.yml is invalid")});
    json!({
        "title": pull.title, "state": "open",
        "number": 7, "html_url": url, "body": pull.body, "mergeable": ci != Ci::Conflict,
        "head": {"ref": "topic", "sha": head, "repo": {"id": 1}}, "base": {"ref": "main", "sha": "", "repo": {"id": 1}},
        "iid": 7, "web_url": url, "description": pull.body, "has_conflicts": ci == Ci::Conflict, "sha": head,
        "source_branch": "topic", "target_branch": "main", "source_project_id": 1, "target_project_id": 1,
        "head_pipeline": pipeline,
    })
}
