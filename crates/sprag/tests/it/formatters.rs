//! Configured formatters, and their place in undo and recovery.

use serde_json::json;

use crate::model::{edit, write};
use crate::sandbox::out_of_bounds;
use crate::world::World;

const SHOUT: &str = r#"text=$(tr a-z A-Z <"$1"); echo "$text" >"$1""#;

async fn with_formatter(script: &str) -> World {
    let mut world = World::new().await;
    world.settings["formatter"] =
        json!({"shout": {"command": ["sh", "-c", script, "sh", "$FILE"], "extensions": [".x"]}});
    world.put("a.x", "old\n");
    world.commit();
    world
}

#[tokio::test]
async fn formatting_is_part_of_the_edit() {
    let world = with_formatter(&format!("{SHOUT}; echo touched >README.md")).await;
    world.put(".gitignore", "ignored.x\n");
    let odd = "-$(touch ran); 'é'.x";
    let steps = [edit("a.x", "old", "new"), write("a.x", "newer\n"), write(odd, "b\n"), write("ignored.x", "c\n")];
    let results = world.play(steps.into_iter().chain([write("d.txt", "d\n")])).await;
    assert!(results[0].contains("-new\n+NEW"), "{results:?}");
    let state =
        || ["a.x", odd, "ignored.x", "d.txt", "README.md", "ran"].map(|name| world.file(name).unwrap_or_default());
    let formatted = ["NEWER\n", "B\n", "C\n", "d\n", "touched\n", ""];
    assert_eq!(state(), formatted, "{results:?}");

    let undone = world.sprag(&["session", "undo"]).await;
    assert_eq!(state(), ["old\n", "", "", "", "hello\n", ""], "{undone:?}");
    world.sprag(&["session", "redo"]).await;
    assert_eq!(state(), formatted);
}

#[tokio::test]
async fn a_formatter_that_fails_or_hangs_leaves_the_file_as_it_was_written() {
    for (ending, why) in [("echo bad syntax >&2; exit 2", "bad syntax"), ("sleep 600", "stopped after")] {
        let world = with_formatter(&format!(r#"echo $$ >pid; : >"$1"; {ending}"#)).await;
        let results = world.play([edit("a.x", "old", "new")]).await;
        assert!(results[0].starts_with("changed a.x\n") && results[0].contains(why), "{results:?}");
        assert_eq!(world.file("a.x").unwrap(), "new\n");
        world.wait_for_death("pid").await;
    }
}

#[tokio::test]
async fn a_crash_while_formatting_is_no_conflict_and_keeps_the_undo() {
    for (work, left) in [("true", "new\n"), (SHOUT, "NEW\n")] {
        let world = with_formatter(&format!("{work}; echo $$ >>pid; sleep 600")).await;
        let client = world.serve().await;
        let session = client.trusted_session().await;
        client.send(&session, &world.model.script([edit("a.x", "old", "new")])).await;
        let pid = world.wait_for_file("pid").await;
        let client = world.restart(client).await;
        assert_eq!(client.answer(&session).await, "end");
        assert!(world.model.results()[0].starts_with("changed a.x\nFormatting was interrupted"));
        assert_eq!((world.file("a.x").unwrap(), world.file("pid").unwrap()), (left.into(), pid));
        world.wait_for_death("pid").await;
        client.post(&format!("{session}/undo"), json!({})).await;
        assert_eq!(world.file("a.x").unwrap(), "old\n");
    }
}

#[tokio::test]
async fn a_crash_after_formatting_loses_neither_the_undo_nor_the_users_later_work() {
    let mut world = with_formatter(SHOUT).await;
    // A language server that never answers holds the call open.
    world.settings["lsp"] = json!({"mute": {"command": ["sh", "-c", "echo $$ >pid; sleep 600"], "extensions": [".x"]}});
    world.put("a.x", "old\n1\n2\n3\n4\n");
    let mut client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([edit("a.x", "old", "new")])).await;
    world.wait_for_file("pid").await;
    client.server.kill().await.unwrap();
    world.put("a.x", "NEW\n1\n2\n3\nmine\n");
    world.settings["lsp"] = json!(false);
    let client = world.serve().await;
    assert_eq!(client.answer(&session).await, "end");
    client.post(&format!("{session}/undo"), json!({})).await;
    assert_eq!(world.file("a.x").unwrap(), "old\n1\n2\n3\nmine\n");
}

#[tokio::test]
async fn a_formatter_has_the_bounds_of_a_command() {
    let mut world = with_formatter(r#"echo "key=$LOCAL_KEY" >"$1"; touch "$OUTSIDE"; true"#).await;
    let Some((_folder, outside)) = out_of_bounds(&world).await else { return };
    world.settings["formatter"]["shout"]["environment"] = json!({"OUTSIDE": outside});
    world.play([write("a.x", "1")]).await;
    assert_eq!((&*world.file("a.x").unwrap(), outside.exists()), ("key=\n", false));
    world.settings["permission"] = json!({"bash": "deny"});
    assert_eq!(world.play([write("b.x", "2")]).await, ["created b.x"]);
}

#[tokio::test]
async fn only_complete_formatters_are_listed() {
    let mut world = with_formatter(SHOUT).await;
    world.settings["formatter"]["prettier"] = json!({});
    let listed = world.serve().await.get(&format!("/formatter?directory={}", world.repo.display())).await;
    assert_eq!(listed, json!([{"name": "shout", "extensions": [".x"], "enabled": true}]));
}
