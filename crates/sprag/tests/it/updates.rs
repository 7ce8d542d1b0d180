//! The native API's stream of updates.

use serde_json::{Value, json};

use crate::client::text;
use crate::model::{bash, call, say};
use crate::world::World;

/// Each update's type, with a call's state. Pieces of one text or output count once.
fn outline(updates: &[Value]) -> String {
    let name = |update: &Value| text(update.pointer("/call/state").unwrap_or(&update["type"]));
    let mut names: Vec<_> = updates.iter().map(name).filter(|name| name != "call_progress").collect();
    names.dedup();
    names.join(" ")
}

#[tokio::test]
async fn a_turn_can_be_followed_and_answered_from_its_updates_and_read_again_later() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.asking_session().await;
    let mut stream = client.events(&format!("{session}/updates")).await;
    client.send(&session, &world.model.script([bash("echo x | tee a"), say("all done")])).await;
    let mut updates = stream.through("request_opened").await;
    let request = text(&updates.last().unwrap()["request"]["id"]);

    let joined = client.events(&format!("{session}/updates")).await.through("request_opened").await;
    assert_eq!(outline(&joined), "asking request_opened");

    client.post(&format!("/permissions/{request}/respond"), json!({"decision": "allow_once"})).await;
    updates.extend(stream.through("turn_finished").await);
    let whole = "message_accepted turn_started step_started reply_finished proposed asking request_opened request_closed \
                 started call_output finished step_started text reply_finished turn_finished";
    assert_eq!(outline(&updates), whole);
    assert_eq!(updates.last().unwrap()["state"], "answered");

    let again = client.events(&format!("{session}/updates?after=0")).await.through("turn_finished").await;
    assert_eq!(outline(&again), whole.replace(" call_output", ""));
    client.post(&format!("{session}/undo"), json!({})).await;
    assert_eq!(stream.through("rewound").await[0]["undone_from"], updates[0]["message_id"]);
}

#[tokio::test]
async fn the_stream_of_all_sessions_begins_with_open_requests_and_keeps_to_its_token() {
    let mut world = World::new().await;
    let tokens = json!({"one": "first-token-1", "two": "second-token-2"});
    world.env.push(("SPRAG_CONFIG_CONTENT", json!({"server": {"tokens": tokens}}).to_string()));
    let mut client = world.serve().await;
    let mut sessions = Vec::new();
    for token in ["first-token-1", "second-token-2"] {
        client.headers = vec![("authorization", format!("Bearer {token}"))];
        let session = client.asking_session().await;
        client.send(&session, &world.model.script([bash("echo x > a")])).await;
        sessions.push((client.pending(&session).await, session));
    }
    let (respond, own) = &sessions[1];
    let (mut from_now, mut from_start) = (client.events("/updates").await, client.events("/updates?after=0").await);
    let mut updates = from_now.through("request_opened").await;
    assert_eq!(outline(&updates), "asking request_opened");
    client.post(respond, json!({"decision": "deny"})).await;
    updates.extend(from_now.through("turn_finished").await);
    updates.extend(from_start.through("turn_finished").await);
    assert!(updates.iter().all(|update| own.ends_with(&text(&update["session_id"]))), "{updates:?}");
}

#[tokio::test]
async fn a_subagents_request_opens_and_closes_in_its_parents_stream() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.session(json!({"mode": "build", "rules": [{"tool": "task", "action": "allow"}]})).await;
    let mut stream = client.events(&format!("{session}/updates")).await;
    let task =
        json!({"description": "job", "subagent_type": "general", "prompt": world.model.script([bash("echo x > a")])});
    client.send(&session, &world.model.script([call("task", task)])).await;
    let request = stream.through("request_opened").await.pop().unwrap()["request"].take();
    assert_eq!(request["tool"], "bash");
    client.post(&format!("/permissions/{}/respond", text(&request["id"])), json!({"decision": "allow_once"})).await;
    assert_eq!(stream.through("request_closed").await.pop().unwrap()["request_id"], request["id"]);
}
