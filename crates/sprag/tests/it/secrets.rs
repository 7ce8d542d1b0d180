//! Secrets in the environment and in `.env` files reach no model, output or database, and masking loses none.

use std::path::Path;

use serde_json::json;

use crate::bridge_host::user;
use crate::model::{bash, call, edit, read, say, write};
use crate::world::World;

pub(crate) const TOKEN: &str = "ghp_4f9c2b7e1d8a6035c4b2e9f1";
pub(crate) const PASSWORD: &str = "Tr0ub4dor-and-3";

async fn world() -> World {
    let mut world = World::new().await;
    world.env.push(("GITHUB_TOKEN", TOKEN.into()));
    world.put(".gitignore", ".env\n");
    world.put(".env", format!("PORT=3000\nDB_PASSWORD={PASSWORD}\n"));
    world
}

pub(crate) fn assert_clean(place: &str, text: &str) {
    assert!(!text.contains(&TOKEN[..12]) && !text.contains(PASSWORD), "a secret is in {place}: {text:.3000}");
}

/// Every file beneath the path, but for git's objects and the copies for undo.
pub(crate) fn assert_files_clean(path: &Path) {
    match path.read_dir() {
        Ok(_) if ["objects", "contents"].iter().any(|name| path.ends_with(name)) => {}
        Ok(entries) => entries.for_each(|entry| assert_files_clean(&entry.unwrap().path())),
        Err(_) => {
            let bytes = std::fs::read(path).unwrap_or_default();
            assert_clean(&path.to_string_lossy(), &String::from_utf8_lossy(&bytes));
        }
    }
}

#[tokio::test]
async fn no_secret_reaches_the_model_the_output_or_the_database() {
    let world = world().await;
    world.put("AGENTS.md", format!("Log in with {PASSWORD}.\n"));
    world.put("long.txt", format!("{} {TOKEN}\n", "x".repeat(384)));
    let prompt = world.model.script([
        bash("echo \"<$GITHUB_TOKEN>\"; cat .env"),
        bash("mkdir -p target/a; echo \"NEW_KEY=made-$((4700 + 11))\" > target/a/.env; cat target/a/.env"),
        bash("cat .env; seq 100000"),
        call("grep", json!({"pattern": "xxx"})),
        say(&format!("It is {TOKEN}.")).thinking(PASSWORD),
    ]);
    let ran = world.sprag(&["run", "--file", ".env", &format!("{prompt} with {TOKEN}")]).await;
    assert_eq!((ran.code, &*ran.stdout), (0, "It is [secret hidden].\n"), "{ran:?}");
    let results = world.model.results();
    assert!(results[0].starts_with("<>\nPORT=3000\nDB_PASSWORD=[secret hidden]"), "{results:?}");
    assert!(results[1].starts_with("NEW_KEY=[secret hidden]") && results[3].contains("xxx [secret"), "{results:?}");
    assert_clean("the requests", &json!(world.model.requests()).to_string());
    assert_clean("stderr", &ran.stderr);
    assert_files_clean(&world.root.join("home/.local/share/sprag"));
}

#[tokio::test]
async fn a_secret_that_the_model_writes_into_a_command_is_not_printed() {
    let world = world().await;
    world.put("sprag.json", r#"{"permission": {"bash": {"curl *": "ask"}}}"#);
    let prompt = world.model.script([bash(&format!("true {TOKEN}")), bash(&format!("curl -H {TOKEN}")), say("done")]);
    let ran = world.sprag(&["run", &prompt]).await;
    assert!(ran.stderr.contains("$ true [secret hidden]") && ran.stderr.contains("Refused"), "{ran:?}");
    assert_clean("stderr", &ran.stderr);
    assert_clean("the transcript", &world.sprag(&["session", "show"]).await.stdout);
}

#[tokio::test]
async fn the_marker_never_replaces_a_secret_and_undo_restores_the_real_one() {
    let world = world().await;
    let (dotenv, source) = (world.file(".env"), format!("port = 1\npassword = '{PASSWORD}'\n"));
    world.put("settings.py", &source);
    let steps = [
        read("settings.py"),
        write("settings.py", "port = 2\npassword = '[secret hidden]'\n"),
        edit("settings.py", "1\npassword = '[secret hidden]'", "2\npassword = '[secret hidden]'"),
        write("moved.py", "password = '[secret hidden]'\n"),
        bash("echo 'DB_PASSWORD=[secret hidden]' > .env"),
        edit("settings.py", "port = 1", "port = 3"),
        write("notes.md", "settings.py shows [secret hidden].\n"),
    ];
    let results = world.play(steps).await;
    assert!(results[1..5].iter().all(|result| result.contains("needs the real value")), "{results:?}");
    assert_eq!((world.file(".env"), world.file("settings.py")), (dotenv, Some(source.replacen('1', "3", 1))));
    assert!(world.file("notes.md").is_some());
    assert_eq!(world.sprag(&["session", "undo"]).await.code, 0);
    assert_eq!(world.file("settings.py"), Some(source));
}

#[tokio::test]
async fn a_typed_command_runs_with_its_secret_and_is_stored_without() {
    let world = world().await;
    let client = world.serve().await;
    let session = client.request(reqwest::Method::POST, "/session", Some(json!({}))).await.1;
    let route = format!("/session/{}/shell", session["id"].as_str().unwrap());
    let typed = json!({"agent": "build", "command": format!("echo {PASSWORD} > typed")});
    let (status, answer) = client.request(reqwest::Method::POST, &route, Some(typed)).await;
    assert_eq!((status, world.file("typed")), (200, Some(format!("{PASSWORD}\n"))));
    assert!(!answer["parts"][0]["state"]["input"].to_string().contains(PASSWORD), "{answer}");
}

#[tokio::test]
async fn a_hosts_history_still_agrees_with_its_masked_copy() {
    let world = world().await;
    let first = user(&format!("{} with {TOKEN}", world.model.script([say("noted")])));
    let reply = world.chat(std::slice::from_ref(&first)).await.reply();
    world.chat(&[first, reply, user("go on")]).await.ends("stop");
    assert_clean("the requests", &json!(world.model.requests()).to_string());
    let export = world.sprag(&["session", "export"]).await.stdout;
    assert!(export.contains("noted") && !export.contains("rewind_started"), "{export}");
}
