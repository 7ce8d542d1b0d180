//! `sprag bridge --config`, with nonoka's settings.

use serde_json::{Value, json};

use crate::bridge_host::{Bridge, Events, request, user};
use crate::model::{Step, bash, messages, read};
use crate::world::World;

/// What `nonoka-cli config init --yes --model local/other` wrote in 0.2.33, with another prompt and shorter lists.
const GENERATED: &str = include_str!("exports/nonoka.yaml");

async fn chat(world: &World, yaml: &str, steps: impl IntoIterator<Item = Step>, fields: Value) -> Events {
    world.put("../home/nonoka.yaml", yaml);
    // The provider appends the flag to a command that may have it already, and no shell expands the path.
    let mut bridge = Bridge::start_with(world, &["bridge", "--config", "none.yaml", "--config", "~/nonoka.yaml"]);
    bridge.chat(&request(&[user(&world.model.script(steps))], fields)).await
}

#[tokio::test]
async fn the_file_that_nonoka_writes_gives_the_model_and_instructions() {
    let world = World::new().await;
    for yaml in [GENERATED.into(), format!("\u{feff}{}", GENERATED.replace('\n', "\r\n"))] {
        chat(&world, &yaml, [bash("ls")], json!({"new_session": true})).await.ends("tool_calls");
        let request = world.model.requests().pop().unwrap();
        assert_eq!(request["model"], "other");
        assert!(messages(&request)[0].to_string().contains("Answer in few words."), "{request}");
    }
    chat(&world, GENERATED, [], json!({"model": "local/m"})).await.ends("stop");
    assert_eq!(world.model.requests().pop().unwrap()["model"], "m");
}

#[tokio::test]
async fn a_denied_tool_is_not_offered_and_a_budget_holds() {
    let world = World::new().await;
    chat(&world, "permissions: {read: allow, '*': deny}", [], json!({})).await.ends("stop");
    assert_eq!(world.offered(), ["read"]);
    chat(&world, "permissions: {'*': deny}", [], json!({"new_session": true})).await.ends("stop");
    assert_eq!(world.offered(), [""; 0]);
    let two_calls = [bash("ls").and(bash("pwd"))];
    let fields = json!({"new_session": true, "tool_budget": 9});
    chat(&world, "agents: {executor: {max_steps: 1}}", two_calls, fields).await.ends("limit_exceeded");
}

#[tokio::test]
async fn the_file_restricts_sprags_own_tools_and_allows_them_nothing() {
    let mut world = World::new().await;
    let local = || json!({"tools": null, "new_session": true});
    chat(&world, "permissions: {bash: allow}", [bash("touch a")], local()).await.ends("approval_required");
    world.settings["permission"] = json!({"bash": "allow"});
    chat(&world, GENERATED, [bash("touch a")], local()).await.ends("approval_required");
    let events = chat(&world, "safety: {deny_read: [README.md]}", [read("README.md")], local()).await.ends("stop");
    assert_eq!((&events.one("tool_result")["is_error"], world.file("a")), (&json!(true), None));
}

#[tokio::test]
async fn a_mistake_is_told_to_the_host_and_no_model_is_called() {
    let world = World::new().await;
    for (yaml, told) in [
        ("model: local/m\npermisions: {bash: deny}", "nonoka.yaml:2"),
        ("permissions: {bash: never}", "allow, ask or deny"),
        ("budget: {max_cost: 1}", "max_cost"),
        ("model: [", "not valid YAML"),
    ] {
        for fields in [json!({}), json!({"purpose": "title"})] {
            let events = chat(&world, yaml, [], fields).await.ends("setup_error");
            assert!(events.one("error")["message"].as_str().unwrap().contains(told), "{events:?}");
        }
    }
    assert!(world.model.requests().is_empty());
    let ran = world.sprag(&["bridge", "--config", "none.yaml"]).await;
    assert!(ran.code != 0 && ran.stderr.contains("none.yaml"), "{ran:?}");
}
