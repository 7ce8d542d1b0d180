//! Who the server lets in. Every request here goes to the test's own loopback server.

use reqwest::Method;
use serde_json::json;

use crate::client::text;
use crate::model::bash;
use crate::world::World;

#[tokio::test]
async fn a_web_page_cannot_drive_the_server() {
    let world = World::new().await;
    let mut client = world.serve().await;
    let project = client.post("/projects/open", json!({"path": world.repo})).await;
    for (name, value) in [
        ("origin", "https://page.example"),
        ("origin", "null"),
        ("origin", "http://localhost:1"),
        ("host", "page.example"),
    ] {
        client.headers = vec![(name, value.into())];
        assert_eq!(client.refusal("/sessions", json!({"project_id": project["id"]})).await.0, 403, "{name}: {value}");
    }
    client.headers = vec![("origin", client.url.clone())];
    assert_eq!(client.get("/sessions").await["sessions"], json!([]));
}

#[tokio::test]
async fn only_the_pages_that_the_user_lists_are_admitted_and_they_need_the_password() {
    let mut world = World::new().await;
    world.env.push(("OPENCODE_SERVER_PASSWORD", "correct horse".into()));
    world.settings["server"] = json!({"cors": ["https://settings.example", "*"]});
    world.put("opencode.json", json!({"server": {"cors": ["https://project.example"]}}).to_string());
    world.put("sprag.json", json!({"server": {"cors": ["https://project.example"]}}).to_string());
    world.trust().await;
    let flags = ["--cors", "http://localhost:5173/", "tauri://localhost", "--cors=https://third.example"];
    let others = ["serve", "--port=0", "--pure", "--mdns", "--mdns-domain=a.local", "--log-level=ERROR"];
    let client = world.connect(&mut world.command(&[&others[..], &flags].concat())).await;
    let from = |origin: &str, method| client.build(method, "/session").header("origin", origin);
    let preflight = |origin| {
        let asking = from(origin, Method::OPTIONS).header("access-control-request-method", "PATCH");
        asking.header("access-control-request-headers", "authorization").send()
    };
    let get = |origin, word| from(origin, Method::GET).basic_auth("opencode", Some(word)).send();

    for origin in ["http://localhost:5173", "tauri://localhost", "https://third.example", "https://settings.example"] {
        let answers = [preflight(origin).await, get(origin, "wrong").await, get(origin, "correct horse").await];
        let answers = answers.map(Result::unwrap);
        assert_eq!(answers.each_ref().map(|it| it.status().as_u16()), [204, 401, 200], "{origin}");
        assert!(answers.iter().all(|it| it.headers()["access-control-allow-origin"] == origin));
        assert_eq!(answers[0].headers()["access-control-allow-methods"], "PATCH");
        assert_eq!(answers[0].headers()["access-control-allow-headers"], "authorization");
    }
    for origin in ["http://localhost:5174", "https://localhost:5173", "https://project.example", "null", "*"] {
        for answer in [preflight(origin).await.unwrap(), get(origin, "correct horse").await.unwrap()] {
            assert!(
                answer.status() == 403 && !answer.headers().contains_key("access-control-allow-origin"),
                "{origin}"
            );
        }
    }
    let ran = world.sprag(&["serve", "--cors", "*"]).await;
    assert!(ran.code == 2 && ran.stderr.contains("such as http://localhost:5173"), "{ran:?}");
}

#[tokio::test]
async fn an_address_beyond_loopback_is_not_bound_without_a_credential() {
    let ran = World::new().await.sprag(&["serve", "--hostname", "0.0.0.0", "--port", "0"]).await;
    assert!(ran.code == 1 && ran.stderr.contains("SPRAG_SERVER_PASSWORD"), "{ran:?}");
}

#[tokio::test]
async fn a_password_is_needed_on_every_route() {
    let mut world = World::new().await;
    world.env.push(("OPENCODE_SERVER_PASSWORD", "correct horse".into()));
    let client = world.serve().await;
    for path in ["/global/health", "/sessions", "/nowhere"] {
        let status = async |word| {
            client.build(Method::GET, path).basic_auth("opencode", Some(word)).send().await.unwrap().status()
        };
        assert!(status("wrong").await == 401 && status("correct horse").await != 401, "{path}");
    }
}

#[tokio::test]
async fn a_session_belongs_to_the_token_that_made_it_on_every_route() {
    let mut world = World::new().await;
    world.env.push((
        "SPRAG_CONFIG_CONTENT",
        json!({"server": {"tokens": {"ci": "ci-token-1", "bot": "bot-token-2"}}}).to_string(),
    ));
    let mut client = world.serve().await;
    assert_eq!(client.request(Method::GET, "/sessions", None).await.0, 401);

    client.headers = vec![("authorization", "Bearer ci-token-1".into())];
    let session = client
        .session(json!({"mode": "build", "rules": [{"tool": "bash", "pattern": "seq *", "action": "allow"}]}))
        .await;
    client.send(&session, &world.model.script([bash("seq 50000"), bash("touch x")])).await;
    let request = client.pending(&session).await;
    let before = client.get(&session).await;
    let artifact = format!("/artifacts/{}", text(&before["messages"][1]["calls"][0]["result"]["output_artifact"]));

    let own = std::mem::replace(&mut client.headers, vec![("authorization", "Bearer bot-token-2".into())]);
    assert_eq!(client.get("/sessions").await["sessions"], json!([]));
    let gets = [session.clone(), format!("{session}/events"), artifact].map(|path| (Method::GET, path));
    let posts = ["messages", "cancel", "undo", "redo", "resume", "compact"]
        .map(|action| (Method::POST, format!("{session}/{action}")));
    for (method, path) in
        gets.into_iter().chain(posts).chain([(Method::POST, request), (Method::DELETE, session.clone())])
    {
        let body = match path.rsplit('/').next() {
            Some("messages") => json!({"text": "x"}),
            Some("respond") => json!({"decision": "allow_once"}),
            _ => json!({}),
        };
        assert_eq!(client.request(method, &path, Some(body)).await.0, 404, "{path}");
    }
    client.headers = own;
    assert_eq!(client.get(&session).await, before);
}
