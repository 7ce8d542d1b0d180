//! A host without tools of its own: Sprag runs its tools, and the host approves them.

use serde_json::{Value, json};

use crate::bridge_host::{Bridge, Events, request, user, with};
use crate::model::{Fault, bash, call, read, say, write};
use crate::world::World;

fn local() -> Value {
    json!({"tools": null})
}

fn answer(events: &Events, fields: Value) -> Value {
    let response = json!({"type": "tool-approval-response", "toolCallId": events.one("approval_request")["id"]});
    json!({"role": "tool", "content": json!([with(response, fields)]).to_string()})
}

fn approval(events: &Events) -> Value {
    answer(events, json!({"approved": true}))
}

#[tokio::test]
async fn a_read_runs_at_once_and_a_write_waits_for_approval_in_a_later_process() {
    let world = World::new().await;
    let prompt = world.model.script([read("README.md").and(write("a", "x"))]);
    let asked = world.chat_with(&[user(&prompt)], local()).await.ends("approval_required");
    assert!(asked.one("tool_result")["content"].as_str().unwrap().contains("hello"));
    let (call, request) = (asked.all("tool_call")[1], asked.one("approval_request"));
    assert_eq!([&call["tool_call_id"], &call["metadata"]["kind"]], [&request["id"], &json!("local_tool")]);
    assert_eq!(world.file("a"), None);

    for _ in 0..2 {
        let events = world.chat_with(&[approval(&asked)], local()).await.ends("stop");
        let result = events.all("tool_result").pop().unwrap();
        assert_eq!([&result["tool_call_id"], &result["is_error"]], [&request["id"], &json!(false)]);
    }
    assert_eq!((world.file("a").as_deref(), world.model.requests().len()), (Some("x"), 2));
}

#[tokio::test]
async fn a_call_that_is_denied_changed_stale_or_passed_over_is_not_run() {
    let world = World::new().await;
    for (fields, told) in [
        (json!({"approved": false, "reason": "not now"}), "not now"),
        (json!({"approved": true, "modifiedArgs": {"filePath": "b"}}), r#"{"filePath":"b"}"#),
    ] {
        let asked = world.chat_with(&[user(&world.model.script([write("a", "x")]))], local()).await;
        let events = world.chat_with(&[answer(&asked, fields)], local()).await.ends("stop");
        assert_eq!(events.one("tool_result")["is_error"], true);
        assert!(world.model.results().last().unwrap().contains(told));
    }
    let asked = world.chat_with(&[user(&world.model.script([write("a", "x")]))], local()).await;
    world.chat_with(&[user("something else")], local()).await.ends("stop");
    world.chat_with(&[approval(&asked)], local()).await.ends("cancel");
    assert_eq!(world.file("a"), None);

    let asked = world.chat_with(&[user(&world.model.script([write("a", "x")]))], local()).await;
    world.put("a", "the user's");
    assert_eq!(world.chat_with(&[approval(&asked)], local()).await.one("tool_result")["is_error"], true);
    assert_eq!(world.file("a").unwrap(), "the user's");
}

#[tokio::test]
async fn one_process_takes_approvals_one_after_another() {
    let world = World::new().await;
    let mut bridge = Bridge::start(&world);
    let prompt = world.model.script([bash("echo 1 >> log").and(bash("echo 2 >> log"))]);
    let first = bridge.chat(&request(&[user(&prompt)], local())).await.ends("approval_required");
    let second = bridge.chat(&request(&[approval(&first)], local())).await.ends("approval_required");
    assert_eq!(second.one("tool_result")["tool_call_id"], first.one("approval_request")["id"]);
    bridge.chat(&request(&[approval(&second)], local())).await.ends("stop");
    assert_eq!(world.file("log").unwrap(), "1\n2\n");
}

#[tokio::test]
async fn a_subagents_call_is_approved_like_any_other() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"task": "allow"});
    let job = world.model.script([bash("echo x >> count")]);
    let task = call("task", json!({"description": "job", "subagent_type": "general", "prompt": job}));
    let asked = world.chat_with(&[user(&world.model.script([task]))], local()).await.ends("approval_required");
    assert_eq!(asked.one("approval_request")["tool_name"], "bash");
    assert_eq!(
        world.chat_with(&[approval(&asked)], local()).await.ends("stop").one("tool_result")["tool_name"],
        "task"
    );
    assert_eq!(world.file("count").unwrap(), "x\n");
}

#[tokio::test]
async fn an_approved_command_runs_once_wherever_the_process_is_killed() {
    for events in 0..=6 {
        let world = World::new().await;
        let prompt = world.model.script([bash("echo x >> count; sleep 0.1; echo ran")]);
        let asked = world.chat_twice(events, &[user(&prompt)], local()).await.ends("approval_required");
        let last = world.chat_twice(events, &[approval(&asked)], local()).await.ends("stop");
        assert_eq!(last.one("tool_result")["content"], "ran\n[Exit code 0]");
        assert_eq!((&*world.file("count").unwrap(), world.heard().len()), ("x\n", 2), "after {events} events");
    }
}

#[tokio::test]
async fn a_prompt_that_is_sent_again_after_a_kill_repeats_no_command() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": "allow"});
    let prompt = [user(&world.model.script([bash("echo x >> count"), say("done").after(Fault::Hang)]))];
    let (mut bridge, fields) = (Bridge::start(&world), with(local(), json!({"history": "full"})));
    bridge.send(&request(&prompt, fields.clone())).await;
    let killed = bridge.read_to("text_delta").await;
    bridge.process.kill().await.unwrap();
    let events = world.chat_with(&prompt, fields).await.ends("stop");
    assert_eq!((events.one("tool_result"), &*events.text()), (killed.one("tool_result"), "done"));
    assert_eq!(world.file("count").unwrap(), "x\n");
}

#[tokio::test]
async fn a_cancel_ends_a_running_command() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": "allow"});
    let mut bridge = Bridge::start(&world);
    bridge.send(&request(&[user(&world.model.script([bash("echo $$ > pid; sleep 300")]))], local())).await;
    world.wait_for_file("pid").await;
    bridge.chat(&json!({"type": "cancel"})).await.ends("cancel");
    world.wait_for_death("pid").await;
}
