//! Several processes on one data folder: who goes on with a turn, and under which rules.

use rustix::process::Signal;
use serde_json::json;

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
    let task = call("task", json!({"description": "d", "prompt": subagent, "subagent_type": "general"}));
    let Some((_outside, path)) = out_of_bounds(&world).await else { return };
    let escape = bash(&format!("echo x > {}", path.display()));
    let session = crash_in_first_request(&world, vec![bash("rm README.md"), task, escape]).await;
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
