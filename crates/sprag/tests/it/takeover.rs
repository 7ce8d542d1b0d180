//! Several processes on one data folder: who goes on with a turn, and under which rules.

use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::client::{Client, text};
use crate::model::{Fault, Step, bash, call, say};
use crate::sandbox::out_of_bounds;
use crate::world::{World, signal, until};

const GATED: &str = "echo x >> count; until [ -e go ]; do sleep 0.02; done";

/// Sends the steps as an acknowledged message under the default rules, and kills the server in its first request.
async fn crash_in_first_request(world: &World, mut steps: Vec<Step>) -> String {
    let mut client = world.serve().await;
    let id = text(&client.post("/session", json!({"title": "t"})).await["id"]);
    steps[0] = steps[0].clone().after(Fault::Hang);
    let session = format!("/sessions/{id}");
    client.send(&session, &world.model.script(steps)).await;
    until("the first request", async || (world.model.open_streams() > 0).then_some(())).await;
    client.server.kill().await.unwrap();
    session
}

async fn seq(client: &Client, session: &str) -> u64 {
    client.get(session).await["session"]["last_event_seq"].as_u64().unwrap()
}

#[tokio::test]
async fn a_live_server_takes_up_what_another_leaves_without_being_asked() {
    for stop in [Signal::TERM, Signal::KILL] {
        let world = World::new().await;
        let (old, _new) = (world.serve().await, world.serve().await);
        old.send(&old.trusted_session().await, &world.model.script([bash(GATED), bash("echo x > done")])).await;
        world.wait_for_file("count").await;
        signal(&old.server, stop);
        world.put("go", "");
        world.wait_for_file("done").await;
        assert_eq!(world.file("count").unwrap(), "x\n");
    }
}

#[tokio::test]
async fn a_looser_server_keeps_the_rules_and_the_sandbox_of_the_turn_and_of_its_subagents() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": {"rm *": "deny"}});
    world.settings["agent"] = json!({"general": {"permission": {"bash": {"mv *": "deny"}}}});
    let subagent = world.model.script([bash("rm README.md"), bash("mv README.md moved")]);
    let Some((_outside, path)) = out_of_bounds(&world).await else { return };
    let escape = bash(&format!("echo x > {}", path.display()));
    let session = crash_in_first_request(&world, vec![bash("rm README.md"), task(&subagent), escape]).await;
    (world.settings["permission"], world.settings["agent"]) = (json!({}), json!({}));
    world.settings["sandbox"] = json!({"enabled": false});

    let client = world.serve().await;
    assert_eq!(client.answer(&session).await, "end");
    assert!(world.file("README.md").is_some() && world.model.results()[0].contains("denies"));
    assert!(world.model.results()[2].contains("Permission denied"), "{:?}", world.model.results());
    client.send(&session, &world.model.script([bash("rm README.md")])).await;
    client.answer(&session).await;
    assert_eq!(world.file("README.md"), None, "a new message has the new rules");
}

#[tokio::test]
async fn a_server_without_the_turns_provider_leaves_it_for_one_that_has_it() {
    let mut world = World::new().await;
    let session = crash_in_first_request(&world, vec![say("served")]).await;
    let settings = std::mem::replace(&mut world.settings, json!({}));
    let stranger = world.serve().await;
    let before = seq(&stranger, &session).await;
    assert_ne!(stranger.refusal(&format!("{session}/resume"), json!({})).await.0, 202);
    assert_eq!(
        (seq(&stranger, &session).await, &stranger.get(&session).await["session"]["status"]),
        (before, &json!("running"))
    );

    world.settings = settings;
    let _able = world.serve().await;
    assert_eq!(stranger.answer(&session).await, "served");
}

#[tokio::test]
async fn a_refused_undo_or_redo_leaves_a_held_turn_resumable() {
    let world = World::new().await;
    let prompt = world.model.script([crate::model::write("a.txt", "work"), bash(GATED)]);
    let mut run = world.command(&["run", &prompt]).spawn().unwrap();
    world.wait_for_file("count").await;
    run.kill().await.unwrap();
    world.put("a.txt", "work, and mine");
    for refused in ["redo", "undo"] {
        assert_ne!(world.sprag(&["session", refused]).await.code, 0, "{refused}");
    }
    world.put("go", "");
    assert_eq!(world.sprag(&["session", "resume"]).await.stdout, "end\n");
}

fn task(prompt: &str) -> Step {
    call("task", json!({"description": "d", "prompt": prompt, "subagent_type": "general"}))
}

/// Kills the server in the first request of a subagent that would append to the README, as its parent has.
async fn crash_in_a_subagent(world: &World) -> String {
    let subagent = world.model.script([bash("echo child >> README.md").after(Fault::Hang)]);
    let mut client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([bash("echo parent >> README.md"), task(&subagent)])).await;
    until("its request", async || (world.model.open_streams() > 0).then_some(())).await;
    client.server.kill().await.unwrap();
    session
}

#[tokio::test]
async fn a_subagent_goes_on_only_with_its_parent() {
    let world = World::new().await;
    let session = crash_in_a_subagent(&world).await;
    world.git(&["checkout", "."]);
    let client = world.serve().await;
    client.reach(&session, "failed").await;
    world.put("README.md", "hello\nparent\n");
    assert_eq!(world.model.requests().len(), 3);
    client.post(&format!("{session}/resume"), json!({})).await;
    client.answer(&session).await;
    assert_eq!(world.file("README.md").unwrap(), "hello\nparent\nchild\n");
}

#[tokio::test]
async fn a_cancel_without_the_turns_settings_reaches_its_subagent() {
    let mut world = World::new().await;
    let session = crash_in_a_subagent(&world).await;
    let settings = std::mem::replace(&mut world.settings, json!({}));
    assert_eq!(world.sprag(&["session", "cancel", session.rsplit('/').next().unwrap()]).await.code, 0);
    world.settings = settings;
    assert_eq!(world.serve().await.get("/session/status").await, json!({}));
    assert_eq!(world.file("README.md").unwrap(), "hello\nparent\n");
}

#[tokio::test]
async fn rules_that_a_session_gets_later_do_not_loosen_a_resumed_turn() {
    let world = World::new().await;
    let mut client = world.serve().await;
    let rules = |action: &str| json!({"title": "t", "permission": [{"permission": "bash", "pattern": "rm *", "action": action}]});
    let id = text(&client.post("/session", rules("deny")).await["id"]);
    let (session, subagent) = (format!("/sessions/{id}"), world.model.script([bash("rm README.md")]));
    client.send(&session, &world.model.script([bash("rm README.md").after(Fault::Hang), task(&subagent)])).await;
    until("the first request", async || (world.model.open_streams() > 0).then_some(())).await;
    assert_eq!(client.request(reqwest::Method::PATCH, &format!("/session/{id}"), Some(rules("allow"))).await.0, 200);
    client = world.restart(client).await;
    assert_eq!((&*client.answer(&session).await, world.file("README.md").is_some()), ("end", true));
}

#[tokio::test]
async fn a_server_without_the_key_or_with_another_address_sends_nothing() {
    for (option, value) in [("apiKey", "{env:UNSET}"), ("baseURL", "http://127.0.0.1:1/v1")] {
        let mut world = World::new().await;
        let session = crash_in_first_request(&world, vec![say("served")]).await;
        let settings = world.settings.clone();
        world.settings["provider"]["local"]["options"][option] = json!(value);
        let mut stranger = world.command(&["serve", "--port", "0"]).spawn().unwrap();
        let said = BufReader::new(stranger.stderr.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        assert!(said.contains("another address or key") || said.contains("UNSET"), "{said}");
        world.settings = settings;
        assert_eq!(world.serve().await.answer(&session).await, "served");
        assert_eq!(world.model.requests().len(), 2);
    }
}
