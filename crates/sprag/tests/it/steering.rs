//! Messages that steer a running turn, on the native API.

use serde_json::{Value, json};

use crate::client::Client;
use crate::hooked::LISTEN;
use crate::model::{Fault, bash, call, messages, say, write};
use crate::world::{World, until};

const HELD: &str = "echo x >> begun; until [ -e go ]; do sleep 0.02; done";
const NOT_RUN: &str = "Not run: the user sent a message first";

async fn steer(client: &Client, session: &str, text: &str) {
    client.post(&format!("{session}/messages"), json!({"text": text, "steer": true})).await;
}

/// One field of each of the user's messages, once the session is at rest.
async fn of_turns(client: &Client, session: &str, field: &str) -> Value {
    let snapshot = client.reach(session, "idle").await;
    messages(&snapshot).iter().filter(|it| it["role"] == "user").map(|it| it[field].clone()).collect()
}

#[tokio::test]
async fn messages_reach_the_next_request_together_ahead_of_the_queue_and_across_a_crash() {
    for crashes in [false, true] {
        let world = World::new().await;
        let mut client = world.serve().await;
        let session = client.trusted_session().await;
        client.send(&session, &world.model.script([bash(HELD).and(write("unwanted", "x"))])).await;
        world.wait_for_file("begun").await;
        client.send(&session, "afterwards").await;
        steer(&client, &session, "no more files").await;
        steer(&client, &session, "and be brief").await;
        if crashes {
            client = world.restart(client).await;
        }
        world.put("go", "");
        assert_eq!(of_turns(&client, &session, "state").await, json!(["steered", "steered", "answered", "answered"]));
        assert_eq!((world.file("begun").unwrap().as_str(), world.file("unwanted")), ("x\n", None));
        let requests: Vec<_> = world.model.requests().iter().map(Value::to_string).collect();
        assert_eq!(requests.len(), 3);
        assert!([NOT_RUN, "no more files", "and be brief"].iter().all(|it| requests[1].contains(it)), "{requests:?}");
        assert!(!requests[1].contains("afterwards") && requests[2].contains("afterwards"));
    }
}

#[tokio::test]
async fn a_request_is_withdrawn_and_a_wait_for_the_provider_is_not_sat_out_without_the_message() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.asking_session().await;
    client.send(&session, &world.model.script([write("unwanted", "x")])).await;
    let respond = client.pending(&session).await;
    steer(&client, &session, &world.model.script([say("never sent").after(Fault::Status(503, 2000))])).await;
    until("the wait", async || client.get(&session).await["waiting"].is_object().then_some(())).await;
    assert_eq!(client.refusal(&respond, json!({"decision": "allow_once"})).await.0, 409);
    steer(&client, &session, &world.model.script([say("left alone")])).await;
    assert_eq!(client.answer(&session).await, "left alone");
    assert!(world.file("unwanted").is_none() && world.model.results()[0].starts_with(NOT_RUN));
}

#[tokio::test]
async fn the_contract_and_the_schema_must_still_be_met() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let (path, answer) = (format!("{session}/messages"), || call("StructuredOutput", json!({"n": 1})));
    let first = world.model.script([write("changed", "x"), bash(&HELD.replace("begun", ".git/begun")).and(answer())]);
    let schema = json!({"type": "object", "required": ["n"]});
    // The check's own file is left out of the changes, so only the first turn's can meet `require_change`.
    let contract = json!({"require_change": true, "verify": "echo x >> .git/checks; test $(wc -l < .git/checks) = 2"});
    client.post(&path, json!({"text": first, "schema": schema, "contract": contract})).await;
    world.wait_for_file(".git/begun").await;
    let other = json!({"text": "stop", "steer": true, "contract": {"verify": "true"}});
    assert_eq!(client.refusal(&path, other).await.0, 400);
    let steering = json!({"id": "again", "text": world.model.script([answer(), answer()]), "steer": true});
    client.post(&path, steering.clone()).await;
    world.put("go", "");
    assert_eq!(of_turns(&client, &session, "structured").await, json!([null, {"n": 1}]));
    assert_eq!(world.file(".git/checks").unwrap(), "x\nx\n");
    client.post(&path, steering).await;
    assert_eq!(of_turns(&client, &session, "state").await, json!(["steered", "answered"]));
}

#[tokio::test]
async fn a_subagent_finishes_its_command_and_starts_no_other_call() {
    for crashes in [false, true] {
        let world = World::new().await;
        let mut client = world.serve().await;
        let session = client.trusted_session().await;
        let work = world.model.script([bash(&format!("{HELD}; echo x > whole")).and(write("unwanted", "x"))]);
        let task = call("task", json!({"description": "Work", "prompt": work, "subagent_type": "general"}));
        client.send(&session, &world.model.script([task])).await;
        world.wait_for_file("begun").await;
        steer(&client, &session, &world.model.script([say("heard")])).await;
        if crashes {
            client = world.restart(client).await;
        }
        world.put("go", "");
        assert_eq!(client.answer(&session).await, "heard");
        assert!(world.file("whole").is_some() && world.file("unwanted").is_none());
        assert!(world.model.results()[0].contains("stopped between two steps"), "{:?}", world.model.results());
    }
}

#[tokio::test]
async fn a_subagents_request_does_not_hold_the_message_up() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.session(json!({"mode": "build", "rules": [{"tool": "task", "action": "allow"}]})).await;
    let work = world.model.script([write("unwanted", "x")]);
    let task = call("task", json!({"description": "Work", "prompt": work, "subagent_type": "general"}));
    client.send(&session, &world.model.script([task])).await;
    client.pending(&session).await;
    steer(&client, &session, &world.model.script([say("heard")])).await;
    assert_eq!(client.answer(&session).await, "heard");
    assert!(world.file("unwanted").is_none());
}

#[tokio::test]
async fn a_wait_for_a_job_does_not_hold_the_message_up_even_in_a_subagent() {
    for delegates in [false, true] {
        let mut world = World::new().await;
        world.hook("PreToolUse", "job", LISTEN);
        let client = world.serve().await;
        let session = client.trusted_session().await;
        let wait = call("job", json!({"action": "wait", "id": 1, "timeout": 3_600_000}));
        let work = world.model.script([call("bash", json!({"command": HELD, "background": true})), wait]);
        let task = call("task", json!({"description": "Work", "prompt": work, "subagent_type": "general"}));
        client.send(&session, &if delegates { world.model.script([task]) } else { work }).await;
        let waiter = world.until_told(1).await[0]["agent_id"].as_str().map(|id| format!("/sessions/{id}"));
        let mut events = client.events(&format!("{}/events", waiter.as_ref().unwrap_or(&session))).await;
        for _ in 0..2 {
            events.through("call_started").await;
        }
        steer(&client, &session, &world.model.script([say("heard")])).await;
        assert_eq!(client.answer(&session).await, "heard");
        client.post(&format!("{session}/cancel"), json!({})).await;
    }
}

#[tokio::test]
async fn hooks_hear_once_of_each_message_and_of_each_call_that_ran() {
    for crashes in [false, true] {
        let mut world = World::new().await;
        for event in ["UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop"] {
            world.hook(event, "", LISTEN);
        }
        world.hook("PreToolUse", "Write", HELD);
        let mut client = world.serve().await;
        let session = client.trusted_session().await;
        client.send(&session, &world.model.script([bash("true").and(write("unwanted", "x")).and(bash("false"))])).await;
        world.wait_for_file("begun").await;
        steer(&client, &session, "no more files").await;
        if crashes {
            client = world.restart(client).await;
        }
        world.put("go", "");
        assert_eq!(of_turns(&client, &session, "state").await, json!(["steered", "answered"]));
        let events = "UserPromptSubmit PreToolUse PostToolUse PreToolUse UserPromptSubmit Stop";
        assert_eq!(world.told_of("hook_event_name").join(" "), events);
        assert_eq!((world.file("begun").unwrap().as_str(), world.file("unwanted")), ("x\n", None));
    }
}

#[tokio::test]
async fn a_message_that_a_hook_refuses_still_stops_the_work() {
    let mut world = World::new().await;
    world.hook("UserPromptSubmit", "", "! grep -q password-4471 || exit 2");
    let client = world.serve().await;
    let session = client.asking_session().await;
    client.send(&session, &world.model.script([write("unwanted", "x")])).await;
    client.pending(&session).await;
    steer(&client, &session, "stop, password-4471").await;
    let accepted = client.events(&format!("{session}/events")).await.through("turn_finished").await;
    assert_eq!(accepted.last().unwrap()["payload"]["ending"]["kind"], "steered");
    let is_refused = async || client.get(&session).await.to_string().contains("a hook refused the message");
    until("the refusal", async || is_refused().await.then_some(())).await;
    assert_eq!((world.model.requests().len(), world.file("unwanted")), (1, None));
}

#[tokio::test]
async fn a_compaction_is_finished_first_and_a_jobs_end_is_told_once_after_it() {
    let mut world = World::new().await;
    world.hook("PreCompact", "", "echo x >> compacting; until [ -e compact ]; do sleep 0.02; done");
    world.hook("PostCompact", "", LISTEN);
    world.model.on("<transcript>", [say("a summary")]);
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let job = call("bash", json!({"command": format!("{HELD}; echo built-$((6 * 7))"), "background": true}));
    client.send(&session, &world.model.script([job])).await;
    client.answer(&session).await;
    client.post(&format!("{session}/compact"), json!({})).await;
    world.wait_for_file("compacting").await;
    world.put("go", "");
    client.events(&format!("{session}/events")).await.through("job_ended").await;
    steer(&client, &session, &world.model.script([say("heard")])).await;
    world.put("compact", "");
    assert_eq!(client.answer(&session).await, "heard");
    let last = world.model.requests().pop().unwrap().to_string();
    assert!(last.contains("a summary") && last.matches("built-42").count() == 1, "{last}");
    assert_eq!((world.file("compacting").unwrap().as_str(), world.told().len()), ("x\n", 1));
}
