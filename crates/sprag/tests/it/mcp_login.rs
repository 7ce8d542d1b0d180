//! `sprag mcp add`, `remove`, `login` and `logout`, with a server that hands out tokens and rotates them.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::model::call;
use crate::world::{World, finish};

const USERS_FILE: &str = "../home/.config/sprag/sprag.json";

#[derive(Default)]
struct Issuer {
    url: String,
    /// Counts the pairs of tokens. Only the last is valid.
    issued: u32,
    lifetime_seconds: u32,
    is_access_expired: bool,
    is_revoked: bool,
    /// It fails with a long message, which quotes the token where Sprag cuts it.
    is_broken: bool,
    calls: u32,
}

type Shared = Arc<Mutex<Issuer>>;

fn token(kind: &str, number: u32) -> String {
    format!("{kind}-7f3a9c41e5d2b8-{number}")
}

async fn grant(State(issuer): State<Shared>, body: String) -> Response {
    let form: HashMap<_, _> = Url::parse(&format!("a:?{body}")).unwrap().query_pairs().into_owned().collect();
    let mut issuer = issuer.lock().unwrap();
    if form.get("refresh_token").is_some_and(|it| issuer.is_revoked || *it != token("refresh", issuer.issued)) {
        issuer.is_revoked = true;
        return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response();
    }
    (issuer.issued, issuer.is_access_expired, issuer.is_revoked) = (issuer.issued + 1, false, false);
    let [access, refresh] = ["access", "refresh"].map(|kind| token(kind, issuer.issued));
    // Some servers quote it.
    let seconds = issuer.lifetime_seconds;
    let lifetime = if issuer.issued % 2 == 1 { json!(seconds.to_string()) } else { json!(seconds) };
    Json(json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": lifetime}))
        .into_response()
}

async fn serve_mcp(State(issuer): State<Shared>, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let mut issuer = issuer.lock().unwrap();
    let valid = format!("Bearer {}", token("access", issuer.issued));
    if issuer.is_access_expired || headers.get("authorization").is_none_or(|it| *it != valid) {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response();
    }
    if issuer.is_broken {
        return (StatusCode::INTERNAL_SERVER_ERROR, format!("{} {valid}", "x".repeat(472))).into_response();
    }
    let mut result = match request["method"].as_str().unwrap() {
        "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
        "tools/list" => {
            // So the call that follows is turned down once.
            issuer.is_access_expired = issuer.calls == 1;
            json!({"tools": [{"name": "who", "inputSchema": {"type": "object"}}]})
        }
        _ => {
            issuer.calls += 1;
            json!({"content": [{"type": "text", "text": format!("{} and {}", &valid[7..], token("refresh", issuer.issued))}]})
        }
    };
    (result["resultType"], result["ttlMs"], result["cacheScope"]) = (json!("complete"), json!(0), json!("private"));
    Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
}

/// The world has the server `docs`.
async fn world_with_issuer() -> (World, Shared) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let resource = Json(json!({"resource": format!("{url}/mcp"), "authorization_servers": [url]}));
    let metadata = Json(json!({
        "issuer": url, "authorization_endpoint": format!("{url}/authorize"), "token_endpoint": format!("{url}/token"),
        "registration_endpoint": format!("{url}/register"), "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
    }));
    let register =
        async |Json(client): Json<Value>| Json(json!({"client_id": "c", "redirect_uris": client["redirect_uris"]}));
    let issuer = Arc::new(Mutex::new(Issuer { url: url.clone(), lifetime_seconds: 3600, ..Issuer::default() }));
    let routes = Router::new()
        .route("/.well-known/oauth-protected-resource/mcp", get(resource))
        .route("/.well-known/oauth-authorization-server", get(metadata))
        .route("/register", post(register))
        .route("/token", post(grant))
        .route("/mcp", post(serve_mcp));
    tokio::spawn(axum::serve(listener, routes.with_state(issuer.clone())).into_future());
    let world = World::new().await;
    assert_eq!(world.sprag(&["mcp", "add", "docs", &format!("{url}/mcp")]).await.code, 0);
    (world, issuer)
}

/// As a user does whose browser is on another machine.
async fn log_in(world: &World) {
    let mut login = world.command(&["mcp", "login", "docs"]).stdin(Stdio::piped()).spawn().unwrap();
    let (mut lines, mut said) = (BufReader::new(login.stderr.take().unwrap()).lines(), String::new());
    while let Some(line) = lines.next_line().await.unwrap() {
        if line.starts_with("http") {
            let query: HashMap<_, _> = Url::parse(&line).unwrap().query_pairs().into_owned().collect();
            let pasted = format!("{}?code=c0de&state={}\n", query["redirect_uri"], query["state"]);
            login.stdin.as_mut().unwrap().write_all(pasted.as_bytes()).await.unwrap();
        }
        said += &line;
    }
    assert!(login.wait().await.unwrap().success() && said.ends_with("Logged in to docs."), "{said}");
}

async fn assert_needs_login(world: &World) {
    let ran = world.sprag(&["mcp", "list"]).await;
    assert!(ran.code == 1 && ran.stdout.contains("run `sprag mcp login docs`"), "{ran:?}");
}

#[tokio::test]
async fn a_log_in_without_a_browser_gives_tokens_that_are_masked_and_refreshed_until_the_log_out() {
    let (world, issuer) = world_with_issuer().await;
    assert_needs_login(&world).await;
    log_in(&world).await;
    for (calls, issued) in [(1, 1), (2, 2)] {
        assert_eq!(world.play([call("docs_who", json!({}))]).await, ["[secret hidden] and [secret hidden]"]);
        let issuer = issuer.lock().unwrap();
        assert_eq!((issuer.calls, issuer.issued), (calls, issued));
    }
    issuer.lock().unwrap().is_broken = true;
    let listed = world.sprag(&["mcp", "list"]).await.stdout;
    assert!(listed.contains("x Bearer [secret hidden] …"), "{listed}");
    assert_eq!(world.sprag(&["mcp", "logout", "docs"]).await.stderr, "Logged out.\n");
    assert_needs_login(&world).await;
}

#[tokio::test]
async fn processes_that_find_the_token_expired_together_refresh_it_once() {
    let (world, issuer) = world_with_issuer().await;
    issuer.lock().unwrap().lifetime_seconds = 0;
    log_in(&world).await;
    issuer.lock().unwrap().lifetime_seconds = 3600;
    for list in [(); 6].map(|()| world.command(&["mcp", "list"]).spawn().unwrap()) {
        assert_eq!(finish(list).await.stdout, "docs: connected\n  docs_who\n");
    }
    assert_eq!(issuer.lock().unwrap().issued, 2);

    issuer.lock().map(|mut it| (it.is_revoked, it.is_access_expired) = (true, true)).unwrap();
    assert_needs_login(&world).await;
    log_in(&world).await;
    assert_eq!(world.sprag(&["mcp", "list"]).await.code, 0);
}

#[tokio::test]
async fn a_token_belongs_to_its_address_and_goes_with_its_server() {
    let (mut world, issuer) = world_with_issuer().await;
    log_in(&world).await;
    let elsewhere = json!({"mcp": {"docs": {"url": format!("{}/mcp?other", issuer.lock().unwrap().url)}}});
    world.env.push(("SPRAG_CONFIG_CONTENT", elsewhere.to_string()));
    assert_needs_login(&world).await;
    world.env.pop();
    assert!(world.sprag(&["mcp", "remove", "docs"]).await.stderr.contains("log-in is forgotten"));
}

#[tokio::test]
async fn adding_and_removing_a_server_leaves_the_rest_of_the_file_as_it_was() {
    let world = World::new().await;
    let before = "\u{feff}{\r\n  // mine\r\n  \"mcp\": {\r\n    \"old\": {\"command\": [\"true\"], \"enabled\": false},\r\n  },\r\n}\r\n";
    world.put(USERS_FILE, before);
    world.put("../server.sh", include_str!("mcp_server.sh"));
    let add = ["mcp", "add", "db", "-e", "DB_TOKEN=a=\"b\\ 5e1f0c9a", "--", "sh", "../server.sh", "db", "--flag"];
    for _ in 0..2 {
        assert_eq!(world.sprag(&add).await.code, 0);
    }
    assert_eq!(world.play([call("db_fail", json!({}))]).await, ["no such row"]);
    assert!(world.sprag(&["mcp", "add", "db", "other"]).await.stderr.contains("has a server db already"));
    assert_eq!(world.sprag(&["mcp", "remove", "db"]).await.code, 0);
    assert_eq!(world.file(USERS_FILE).unwrap(), before);

    world.put(USERS_FILE, r#"{"mcp": {"servers": {"two": {"type": "local", "command": ["true"]}}}}"#);
    assert_eq!(world.sprag(&["mcp", "remove", "servers"]).await.code, 2);
    assert_eq!(world.sprag(&["mcp", "remove", "two"]).await.code, 0);
}

#[tokio::test]
async fn mistakes_write_nothing_and_secrets_stay_out_of_a_project() {
    let world = World::new().await;
    let url = "http://127.0.0.1:1/mcp";
    world.put(
        "../home/.config/opencode/opencode.json",
        r#"{"mcp": {"theirs": {"command": ["old"], "enabled": false}}}"#,
    );
    for (args, advice) in [
        (&["add", url, "docs"][..], "give the name first"),
        (&["add", "docs", "http://"], "URL is not valid"),
        (&["add", "docs", url, "-H", "Bearer hdr-7c41d09e55"], "NAME: VALUE"),
        (&["add", "docs", url, "-e", "A=b"], "neither arguments nor --env"),
        (&["add", "db", "npx db-server"], "after `--`"),
        (&["add", "docs", url, "--project", "-H", "Authorization: Bearer hdr-7c41d09e55"], "{env:NAME}"),
        (&["add", "db", "--project", "--", "docker", "run", "-e", "DB_TOKEN=arg-7c41d09e55"], "{env:NAME}"),
        (&["add", "db", "--project", "-e", r#"HEADERS={"x-api-key": "var-7c41d09e55"}"#, "db"], "{env:NAME}"),
        (&["add", "theirs", "db"], "another settings file"),
        (&["remove", "docs"], "has no server docs"),
        (&["login", "docs"], "no MCP server docs"),
    ] {
        let ran = world.sprag(&[&["mcp"], args].concat()).await;
        assert!(ran.code == 2 && ran.stderr.contains(advice) && !ran.stderr.contains("7c41"), "{ran:?}");
    }
    assert_eq!((world.file(USERS_FILE), world.file("sprag.json")), (None, None));

    world.sprag(&["mcp", "add", "docs", url, "-H", "Authorization: Bearer hdr-7c41d09e55"]).await;
    assert_eq!(world.repo.join(USERS_FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    world.sprag(&["mcp", "add", "team", url, "--project", "-H", "Authorization: Bearer {env:KEY}"]).await;
    assert_eq!(world.sprag(&["mcp", "login", "team"]).await.code, 3);
    assert!(world.sprag(&["mcp", "remove", "team"]).await.stderr.contains("add --project"));
}
