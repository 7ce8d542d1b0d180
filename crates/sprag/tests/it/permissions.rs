//! Modes, rules and approvals.

use serde_json::json;

use crate::model::{bash, call, edit, read, write};
use crate::world::World;

#[tokio::test]
async fn a_native_session_starts_in_plan_mode_which_no_rule_overrides() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.session(json!({"rules": [{"tool": "*", "action": "allow"}]})).await;
    client.send(&session, &world.model.script([write("a", "x"), bash("echo x > b"), read("README.md")])).await;
    client.answer(&session).await;
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    assert!(world.model.results()[2].contains("hello"));
}

#[tokio::test]
async fn a_request_shows_its_diff_and_is_answered_once() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.asking_session().await;
    client.send(&session, &world.model.script([edit("README.md", "hello", "bye")])).await;
    let request = client.pending(&session).await;
    assert!(client.get(&session).await["pending_permissions"][0]["diff"].as_str().unwrap().contains("-hello\n+bye"));
    client.post(&request, json!({"decision": "deny", "reason": "keep the greeting"})).await;
    assert_eq!(client.refusal(&request, json!({"decision": "allow_once"})).await, (409, "already_answered".into()));
    client.answer(&session).await;
    assert!(world.model.results()[0].contains("keep the greeting"));
    assert_eq!(world.file("README.md").unwrap(), "hello\n");
}

#[tokio::test]
async fn an_approval_of_a_file_that_has_changed_is_stale() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.asking_session().await;
    client.send(&session, &world.model.script([edit("README.md", "hello", "bye")])).await;
    let request = client.pending(&session).await;
    world.put("README.md", "hello\nmine\n");
    assert_eq!(client.refusal(&request, json!({"decision": "allow_rule"})).await, (409, "stale".into()));
    assert_eq!(client.answer(&session).await, "end");
    assert_eq!(world.file("README.md").unwrap(), "hello\nmine\n");
}

#[tokio::test]
async fn remembering_allows_what_was_shown_and_no_more_across_a_restart() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.asking_session().await;
    client.send(&session, &world.model.script([bash("touch a"), bash("touch b"), bash("touch c && rm a")])).await;
    client.post(&client.pending(&session).await, json!({"decision": "allow_rule"})).await;
    client.pending(&session).await;
    let client = world.restart(client).await;
    assert_eq!(client.get(&session).await["pending_permissions"][0]["input"]["command"], "touch c && rm a");
    assert_eq!(["a", "b", "c"].map(|name| world.file(name).is_some()), [true, true, false]);
}

#[tokio::test]
async fn a_denied_command_is_found_wherever_it_appears() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": {"*": "allow", "touch *": "deny"}});
    let lines = [
        "X=1 touch m",
        "true && touch m",
        "(touch m)",
        "echo $(touch m)",
        "env touch m",
        "sh -c 'touch m'",
        "t=touch; $t m",
    ];
    let results = world.play(lines.map(bash)).await;
    assert_eq!(world.file("m"), None, "{results:?}");
}

#[tokio::test]
async fn a_symlink_does_not_lead_out_of_the_workspace() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"external_directory": "deny"});
    world.put("../out/old", "private-8842\n");
    std::os::unix::fs::symlink("../out", world.repo.join("box")).unwrap();
    let grep = |path| call("grep", json!({"pattern": "private", "path": path}));
    let results =
        world.play([read("box/old"), write("box/new", "x"), grep("box"), grep("."), read("../out/old")]).await;
    assert!(!results.concat().contains("8842") && world.file("box/new").is_none(), "{results:?}");
}

#[tokio::test]
async fn a_search_does_not_show_what_read_would_not() {
    let world = World::new().await;
    world.put(".env", "TOKEN=8842\n");
    world.put("code.rs", "let TOKEN = env();\n");
    std::os::unix::fs::symlink(".env", world.repo.join("innocent")).unwrap();
    let grep = |path| call("grep", json!({"pattern": "TOKEN", "path": path}));
    let results = world.play([grep("."), grep(".env"), read("innocent")]).await;
    assert!(results[0].contains("code.rs") && !results.concat().contains("8842"), "{results:?}");
}

#[tokio::test]
async fn reserved_folders_stay_closed_even_when_everything_is_approved() {
    let world = World::new().await;
    let data = world.root.join("home/.local/share/sprag").display().to_string();
    let prompt =
        world.model.script([write(".git/hooks/pre-commit", "x"), write(&format!("{data}/x"), "x"), read(&data)]);
    world.sprag(&["run", "--auto", &prompt]).await;
    assert_eq!((world.file(".git/hooks/pre-commit"), world.file(&format!("{data}/x"))), (None, None));
    assert!(world.model.results()[2].contains("own data folder"));
}

#[tokio::test]
async fn a_repositorys_rules_hold_in_a_subfolder_and_for_searches() {
    let world = World::new().await;
    world.put("sprag.json", r#"{"permission": {"edit": {"app/gen/*": "deny"}, "read": {"app/keys/*": "ask"}}}"#);
    world.put("app/keys/prod/k", "private-8842\n");
    let grep = call("grep", json!({"pattern": "private", "path": "keys/prod"}));
    world.sprag(&["run", "--dir", "app", &world.model.script([write("gen/k", "x"), grep])]).await;
    assert!(world.file("app/gen/k").is_none() && !world.model.results().concat().contains("8842"));
}

#[tokio::test]
async fn the_model_cannot_grant_itself_permissions() {
    let world = World::new().await;
    world.play([write("sprag.json", "{}"), write(".opencode/agents/build.md", "x")]).await;
    assert_eq!(world.git(&["status", "--porcelain"]), "");
}

#[tokio::test]
async fn auto_does_not_approve_what_a_deny_rule_might_cover() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": {"*": "ask", "touch *": "deny"}});
    let prompt = world.model.script([bash("echo touch m | sh"), bash("c=touch; $c m"), bash("mkdir fine")]);
    world.sprag(&["run", "--auto", &prompt]).await;
    assert!(world.file("m").is_none() && world.repo.join("fine").exists());
}
