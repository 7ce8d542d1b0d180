//! Hooks that no turn waits for, and processes that hooks leave running.

use serde_json::{Value, json};

use crate::client::Client;
use crate::hooked::{LISTEN, saying};
use crate::model::{bash, messages};
use crate::world::{World, until};

const AWAIT_GO: &str = "until [ -e .git/go ] || [ ! -d .git ]; do sleep 0.02; done";

fn times_in_last_request(world: &World, words: &str) -> usize {
    world.model.requests().pop().unwrap_or_default().to_string().matches(words).count()
}

/// Waits until that many turns have ended, and returns the events so far.
async fn turns(client: &Client, session: &str, count: usize) -> Vec<Value> {
    let (mut stream, mut events) = (client.events(&format!("{session}/events")).await, Vec::new());
    for _ in 0..count {
        events.extend(stream.through("turn_finished").await);
    }
    events
}

#[tokio::test]
async fn a_rewake_hook_wakes_an_idle_session_once_also_across_a_crash() {
    for crashes in [false, true] {
        let mut world = World::new().await;
        let check = format!("echo x >> .git/runs; {AWAIT_GO}; echo broken-$((6 * 7)); exit 2");
        world.hook_with("PreToolUse", "", json!({"command": check, "asyncRewake": true}));
        world.hook("UserPromptSubmit", "", LISTEN);
        let mut client = world.serve().await;
        let session = client.trusted_session().await;
        client.send(&session, &world.model.script([bash("touch ran")])).await;
        assert_eq!(client.answer(&session).await, "end");
        world.wait_for_file(".git/runs").await;
        if crashes {
            client = world.restart(client).await;
        }
        world.put(".git/go", "");
        turns(&client, &session, 2).await;
        assert_eq!(times_in_last_request(&world, "broken-42"), 1);
        client.send(&session, "and now?").await;
        turns(&client, &session, 3).await;
        assert_eq!([times_in_last_request(&world, "broken-42"), times_in_last_request(&world, "and now?")], [1, 1]);
        assert_eq!((world.file(".git/runs").unwrap().as_str(), world.told().len()), ("x\n", 2));
        assert!(world.file("ran").is_some());
    }
}

#[tokio::test]
async fn a_hook_that_always_objects_wakes_only_so_often() {
    let mut world = World::new().await;
    world.hook_with("Stop", "", json!({"command": format!("{LISTEN}; echo again >&2; exit 2"), "asyncRewake": true}));
    let client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, "go").await;
    let mut stream = client.events(&format!("{session}/events")).await;
    for _ in 0..9 {
        stream.through("hooks_finished").await;
    }
    client.reach(&session, "idle").await;
    client.send(&session, "from a person").await;
    let snapshot = client.get(&session).await;
    let sent: Vec<_> = messages(&snapshot).iter().filter(|it| it["role"] == "user").collect();
    assert!(sent[9].to_string().contains("from a person"), "{sent:?}");
    assert_eq!([&world.told()[0]["stop_hook_active"], &world.told()[1]["stop_hook_active"]], [false, true]);
}

#[tokio::test]
async fn an_async_hooks_context_waits_for_the_next_message() {
    let mut world = World::new().await;
    let report = format!("{AWAIT_GO}; {}", saying(json!({"additionalContext": "tests-passed"})));
    world.hook_with("PostToolUse", "", json!({"command": report, "async": true}));
    let client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([bash("true")])).await;
    client.answer(&session).await;
    world.put(".git/go", "");
    client.events(&format!("{session}/events")).await.through("hooks_finished").await;
    client.send(&session, "and now?").await;
    turns(&client, &session, 2).await;
    assert_eq!([times_in_last_request(&world, "tests-passed"), times_in_last_request(&world, "and now?")], [1, 1]);
}

#[tokio::test]
async fn a_report_is_undone_with_its_hooks_turn_and_not_with_the_turn_that_it_woke() {
    for undoes_own_turn in [false, true] {
        let mut world = World::new().await;
        let check = format!("{AWAIT_GO}; echo broken-$((6 * 7)); exit 2");
        world.hook_with("PostToolUse", "", json!({"command": check, "asyncRewake": true}));
        let client = world.serve().await;
        let session = client.trusted_session().await;
        client.send(&session, &world.model.script([bash("true")])).await;
        client.answer(&session).await;
        if undoes_own_turn {
            client.post(&format!("{session}/undo"), json!({})).await;
            client.send(&session, "something else").await;
        } else {
            world.put(".git/go", "");
        }
        turns(&client, &session, 2).await;
        if undoes_own_turn {
            world.put(".git/go", "");
            client.events(&format!("{session}/events")).await.through("hooks_finished").await;
        } else {
            client.post(&format!("{session}/undo"), json!({})).await;
        }
        client.send(&session, "and now?").await;
        turns(&client, &session, 3).await;
        let counts = ["and now?", "has news", "broken-42"].map(|words| times_in_last_request(&world, words));
        assert_eq!(counts, [1, 0, usize::from(!undoes_own_turn)]);
    }
}

#[tokio::test]
async fn what_a_hook_leaves_running_outlives_sprag() {
    let mut world = World::new().await;
    let later = |name: &str| format!("({AWAIT_GO}; echo out; echo error >&2; echo x > {name}) &");
    world.hook("SessionEnd", "", &later("by-user"));
    world.project_hook("Stop", "", &later("by-project"));
    world.trust().await;
    assert_eq!(world.sprag(&["run", "go"]).await.code, 0);
    world.sprag(&["session", "cancel"]).await;
    world.put(".git/go", "");
    until("both have finished", async || world.file("by-user").and(world.file("by-project"))).await;
}
