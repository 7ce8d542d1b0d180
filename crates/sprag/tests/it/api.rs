//! The native API's streams, pages, artifacts and refusals.

use reqwest::Method;
use serde_json::{Value, json};

use crate::client::text;
use crate::model::{bash, read, say};
use crate::world::World;

fn seqs(frames: &[Value]) -> Vec<u64> {
    frames.iter().filter_map(|frame| frame["seq"].as_u64()).collect()
}

#[tokio::test]
async fn a_client_that_comes_back_gets_what_it_missed_once_and_in_order() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let mut events = client.events(&format!("{session}/events")).await;
    client.send(&session, &world.model.script([read("README.md")])).await;
    let mut frames = events.through("step_started").await;
    client.answer(&session).await;

    let mut client = world.restart(client).await;
    client.headers.push(("last-event-id", events.last_id.unwrap()));
    let mut events = client.events(&format!("{session}/events?after=1")).await;
    frames.extend(events.through("turn_finished").await);
    client.send(&session, &world.model.script([say("a b c")])).await;
    frames.extend(events.through("turn_finished").await);

    let last = client.get(&session).await["session"]["last_event_seq"].as_u64().unwrap();
    assert_eq!(seqs(&frames), (1..=last).collect::<Vec<_>>());
    let deltas = frames.iter().filter(|frame| frame["type"] == "text_delta");
    assert_eq!(deltas.map(|frame| text(&frame["payload"]["text"])).collect::<String>(), "a b c");
    client.headers.clear();
    assert_eq!(client.request(Method::GET, &format!("{session}/events?after={}", last + 1), None).await.0, 410);
}

#[tokio::test]
async fn clients_that_never_read_hold_nobody_up() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let path = format!("{session}/events");
    let _deaf = futures_util::future::join_all((0..10).map(|_| client.events(&path))).await;
    let mut healthy = client.events(&path).await;
    let long = format!("{} ", "x".repeat(400)).repeat(5000);
    client.send(&session, &world.model.script([say(&long)])).await;
    let reply = healthy.through("step_finished").await.pop().unwrap();
    assert!(reply["payload"]["reply"]["blocks"][0]["text"] == long);
}

#[tokio::test]
async fn sessions_come_in_pages_and_can_be_deleted_with_their_artifacts() {
    let world = World::new().await;
    let client = world.serve().await;
    let busy = client.trusted_session().await;
    let (_, _) = (client.asking_session().await, client.asking_session().await);
    client.send(&busy, &world.model.script([bash("seq 50000")])).await;
    let snapshot = client.reach(&busy, "idle").await;
    let artifact = format!("/artifacts/{}", text(&snapshot["messages"][1]["calls"][0]["result"]["output_artifact"]));
    assert_eq!(text(&client.get(&artifact).await).lines().count(), 50_000);

    let first = client.get("/sessions?limit=2").await;
    let second = client.get(&format!("/sessions?limit=2&cursor={}", text(&first["next"]))).await;
    assert_eq!(first["sessions"][0], snapshot["session"]);
    assert_eq!((second["sessions"].as_array().unwrap().len(), &second["next"]), (1, &Value::Null));

    assert_eq!(client.request(Method::DELETE, &busy, None).await.0, 204);
    for path in [&busy, &artifact] {
        assert_eq!(client.request(Method::GET, path, None).await.0, 404);
    }
}

#[tokio::test]
async fn a_bad_request_gets_a_code_and_names_its_fault() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.asking_session().await;
    let messages = format!("{session}/messages");
    for (path, body, status, words) in [
        (&*messages, "{".into(), 400, "JSON object"),
        (&messages, "[".repeat(100_000), 400, "JSON object"),
        (&messages, json!({"text": 7}).to_string(), 400, "text: invalid type"),
        (&messages, json!({"text": " "}).to_string(), 400, "empty"),
        (&messages, json!({"text": "x", "id": "../x"}).to_string(), 400, "id:"),
        (&messages, json!({"text": "x", "model": "nobody/m"}).to_string(), 400, "nobody"),
        (&messages, json!({"text": "x".repeat(9 << 20)}).to_string(), 400, "8 MiB"),
        ("/sessions", json!({"project_id": "prj_none"}).to_string(), 404, "project"),
        ("/sessions", json!({"project_id": "p", "limits": {"steps": 1}}).to_string(), 400, "max_steps"),
        ("/projects/open", json!({"path": "/no/such/folder"}).to_string(), 400, "/no/such/folder"),
        ("/sessions/ses_none/cancel", String::new(), 404, "session"),
        (&messages, json!({"text": "x", "schema": vec![0; 500_000]}).to_string(), 413, "500000 JSON values"),
        (&messages, json!({"text": "\\\",".repeat(600_000), "id": ""}).to_string(), 400, "id:"),
        ("/sessions", json!({"project_id": "p", "limits": {"max_steps": 40.0}}).to_string(), 404, "project"),
        ("/sessions", json!({"project_id": "p", "limits": {"max_steps": 0.5}}).to_string(), 400, "max_steps"),
        ("/global/health", String::new(), 405, "does not take POST"),
        ("/nowhere", String::new(), 404, "does not offer"),
    ] {
        let response = client.build(Method::POST, path).body(body).send().await.unwrap();
        let (got, error) = (response.status().as_u16(), response.json::<Value>().await.unwrap());
        assert!(
            got == status && error["code"].is_string() && text(&error["message"]).contains(words),
            "{path}: {got} {error}"
        );
    }
    assert_eq!(client.get(&session).await["messages"], json!([]));
}

#[tokio::test]
async fn the_openapi_document_describes_the_routes_and_refers_only_to_what_it_defines() {
    let document = World::new().await.serve().await.get("/openapi.json").await;
    assert!(document["paths"]["/sessions/{id}/messages"]["post"]["responses"]["202"].is_object());
    let events = &document["paths"]["/sessions/{id}/events"]["get"];
    assert!(events["responses"]["200"]["content"].to_string().contains("ServerSentEvent"));
    assert!(!events["parameters"].to_string().contains("null"), "a header cannot be null");
    let schemas = &document["components"]["schemas"];
    assert_eq!(schemas["UpdateEvent"]["properties"]["data"]["contentSchema"]["$ref"], "#/components/schemas/Update");
    assert_eq!(schemas["Limits"]["properties"]["max_tokens"]["maximum"], u64::MAX);
    assert_eq!(schemas["SendMessage"]["properties"]["text"]["pattern"], r"\S");
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}
