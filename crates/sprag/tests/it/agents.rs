//! Subagents, and the agents, commands, skills and instructions that users bring.

use serde_json::json;

use crate::model::{Step, bash, call, read, say, write};
use crate::world::World;

pub(crate) fn task(world: &World, agent: &str, steps: impl IntoIterator<Item = Step>) -> Step {
    call("task", json!({"description": "job", "subagent_type": agent, "prompt": world.model.script(steps)}))
}

#[tokio::test]
async fn a_subagent_answers_its_parent_and_is_undone_with_it() {
    let world = World::new().await;
    let results = world.play([task(&world, "general", [write("a", "x"), say("found 42")])]).await;
    assert!(results[0].starts_with("found 42") && world.file("a").is_some(), "{results:?}");
    world.sprag(&["session", "undo"]).await;
    assert_eq!(world.file("a"), None);
}

#[tokio::test]
async fn a_subagent_keeps_to_plan_mode_and_to_its_own_restrictions() {
    let mut world = World::new().await;
    world.settings["permission"] = json!("allow");
    world
        .sprag(&["run", "--plan", &world.model.script([task(&world, "general", [write("a", "x"), bash("touch b")])])])
        .await;
    world.play([task(&world, "explore", [write("c", "x")])]).await;
    assert_eq!(world.git(&["status", "--porcelain"]), "");
}

#[tokio::test]
async fn a_parent_agents_deny_does_not_disable_a_subagent_that_is_allowed() {
    let world = World::new().await;
    world.put(".opencode/agents/boss.md", "---\nmode: primary\npermission:\n  bash: deny\n---\nDelegate, rule 19.");
    world.put(".opencode/agents/doer.md", "---\nmode: subagent\npermission:\n  bash: allow\n---\nDo it.");
    let prompt = world.model.script([bash("touch boss"), task(&world, "doer", [bash("touch doer")])]);
    world.sprag(&["run", "--agent", "boss", &prompt]).await;
    assert_eq!((world.file("boss").is_some(), world.file("doer").is_some()), (false, true));
    assert!(world.model.requests()[0]["messages"][0].to_string().contains("rule 19"));
}

#[tokio::test]
async fn a_nested_ask_reaches_the_root_outlives_a_crash_and_runs_once() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.session(json!({"mode": "build", "rules": [{"tool": "task", "action": "allow"}]})).await;
    let inner = task(&world, "general", [bash("echo x >> count")]);
    client.send(&session, &world.model.script([task(&world, "general", [inner])])).await;
    let request = client.pending(&session).await;
    let client = world.restart(client).await;
    client.post(&request, json!({"decision": "allow_once"})).await;
    assert_eq!(client.answer(&session).await, "end");
    assert_eq!(world.file("count").unwrap(), "x\n");
    assert_eq!(client.get("/sessions").await["sessions"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn cancelling_and_deleting_the_root_reach_every_subagent() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let inner = task(&world, "general", [bash("echo $$ > pid; sleep 300")]);
    client.send(&session, &world.model.script([task(&world, "general", [inner])])).await;
    world.wait_for_file("pid").await;
    client.post(&format!("{session}/cancel"), json!({})).await;
    world.wait_for_death("pid").await;
    assert!(
        client.get("/sessions").await["sessions"].as_array().unwrap().iter().all(|session| session["status"] == "idle")
    );
    client.request(reqwest::Method::DELETE, &session, None).await;
    assert_eq!(client.get("/sessions").await["sessions"], json!([]));
}

#[tokio::test]
async fn a_commands_arguments_stay_text() {
    let world = World::new().await;
    world.put(".opencode/commands/greet.md", "Say !`echo got $ARGUMENTS` about @README.md");
    world.trust().await;
    world.sprag(&["run", "--command", "greet", "$(touch a); !`touch b`"]).await;
    let sent = world.model.requests()[0]["messages"][1]["content"].to_string();
    assert!(sent.contains("Say got $(touch a)") && sent.contains("1: hello"), "{sent}");
    assert_eq!((world.file("a"), world.file("b")), (None, None));
}

#[tokio::test]
async fn skills_are_listed_and_loaded_and_a_subfolders_instructions_come_once() {
    let world = World::new().await;
    world.put("../home/.claude/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies up\n---\nStep 4417.");
    world.put("../home/.claude/skills/tidy/more.md", "Step 4418.");
    world.put("lib/AGENTS.md", "Rule 5521.");
    world.put("lib/a", "a");
    let more = world.root.join("home/.claude/skills/tidy/more.md").display().to_string();
    let results =
        world.play([call("skill", json!({"name": "tidy"})), read(&more), read("lib/a"), read("./lib/a")]).await;
    assert!(world.model.requests()[0]["messages"][0].to_string().contains("tidy: Tidies up"));
    let found =
        ["4417", "4418", "5521", "5521"].into_iter().zip(&results).map(|(wanted, result)| result.contains(wanted));
    assert_eq!(found.collect::<Vec<_>>(), [true, true, true, false], "{results:?}");
}

#[tokio::test]
async fn an_attached_image_reaches_the_model() {
    let world = World::new().await;
    world.put("shot.png", crate::images::png(2, 2));
    world.sprag(&["run", "-f", "shot.png", "what is this?"]).await;
    assert!(world.model.requests()[0].to_string().contains(&crate::images::data_url(&crate::images::png(2, 2))));
}

#[tokio::test]
async fn a_template_keeps_its_command_while_another_turn_ends() {
    let world = World::new().await;
    let slow = "echo started > flag; until [ -e go ]; do sleep 0.02; done";
    world.put(".sprag/command/twice.md", format!("!`echo x >> count` and !`{slow}`"));
    world.trust().await;
    world.play([]).await;
    let command = ["run", "-c", "--command", "twice", "--message-id", "msg_twice"];
    let mut first = world.command(&command).spawn().unwrap();
    world.wait_for_file("flag").await;
    assert_eq!(world.sprag(&["run", "-c", "meanwhile"]).await.code, 0);
    first.kill().await.unwrap();
    world.put("go", "");
    assert_eq!(world.sprag(&command).await.code, 0);
    assert_eq!(world.file("count").unwrap(), "x\n");
}

#[tokio::test]
async fn claude_codes_names_for_subagents_lead_to_ours_under_the_rules_for_either() {
    let world = World::new().await;
    let names = ["general-purpose", "Explore", "Plan"];
    let results = world.play(names.map(|name| task(&world, name, [write(name, "x"), say("found 42")]))).await;
    assert!(results.len() == 3 && results.iter().all(|it| it.starts_with("found 42")), "{results:?}");
    assert_eq!(names.map(|name| world.file(name).is_some()), [true, false, false]);

    let mut world = World::new().await;
    world.settings["permission"] = json!({"task": {"general": "deny", "Plan": "deny"}});
    let results = world.play(names.map(|name| task(&world, name, []))).await;
    assert_eq!(Vec::from_iter(results.iter().map(|it| it.contains("denies task"))), [true, false, true]);
}
