//! Undo and redo, from the command line and the API.

use serde_json::json;

use crate::model::{bash, edit, say, write};
use crate::world::World;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

#[tokio::test]
async fn undo_takes_back_edits_and_commands_and_keeps_the_users_work_with_or_without_git() {
    for has_git in [true, false] {
        let world = World::new().await;
        world.put("a", LINES);
        world.commit();
        if !has_git {
            std::fs::remove_dir_all(world.repo.join(".git")).unwrap();
        }
        world.play([edit("a", "1\n", "agent\n"), bash("rm README.md; mkdir d; echo new > 'd/né w'")]).await;
        world.put("a", LINES.replace('1', "agent").replace('9', "mine"));
        let state = || ["a", "README.md", "d/né w"].map(|name| world.file(name));
        let before = state();

        let undone = world.sprag(&["session", "undo"]).await;
        assert_eq!(state(), [Some(LINES.replace('9', "mine")), Some("hello\n".into()), None], "{undone:?}");
        world.sprag(&["session", "redo"]).await;
        assert_eq!(state(), before);
    }
}

#[tokio::test]
async fn undo_goes_back_turn_by_turn_and_the_model_forgets_what_was_undone() {
    let world = World::new().await;
    world.play([write("a", "1")]).await;
    let second = world.model.script([write("a", "2")]);
    world.sprag(&["run", "-c", &second]).await;
    for (command, wanted) in [("undo", Some("1")), ("undo", None), ("redo", Some("1"))] {
        assert_eq!(world.sprag(&["session", command]).await.code, 0);
        assert_eq!(world.file("a").as_deref(), wanted);
    }
    world.sprag(&["run", "-c", &world.model.script([say("ok")])]).await;
    assert!(!world.model.requests().pop().unwrap().to_string().contains(&second));
    assert!(world.sprag(&["session", "redo"]).await.stderr.contains("nothing to redo"));
}

#[tokio::test]
async fn a_conflict_names_the_files_and_changes_nothing() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([write("new", "x"), edit("README.md", "hello", "bye")])).await;
    client.answer(&session).await;
    world.put("README.md", "mine\n");
    let (status, body) = client.request(reqwest::Method::POST, &format!("{session}/undo"), None).await;
    assert_eq!((status, &body["code"], &body["files"]), (409, &json!("conflict"), &json!(["README.md"])));
    assert_eq!((world.file("README.md").unwrap(), world.file("new").unwrap()), ("mine\n".into(), "x".into()));
}

#[tokio::test]
async fn undo_waits_its_turn() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.asking_session().await;
    client.send(&session, &world.model.script([bash("true")])).await;
    client.pending(&session).await;
    assert_eq!(client.refusal(&format!("{session}/undo"), json!({})).await, (409, "busy".into()));
}
