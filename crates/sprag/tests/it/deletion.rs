//! Deleting a session deletes its text, from every file that Sprag keeps.

use std::fs;

use reqwest::Method;
use serde_json::json;

use crate::client::text;
use crate::model::{Step, bash, call, say, write};
use crate::tmux::Tmux;
use crate::world::{World, until};

const SECRET: &str = "zebra-5512";

/// The files in the home folder that hold the secret.
fn traces(world: &World) -> String {
    let mut grep = std::process::Command::new("grep");
    let found = grep.args(["-rlF", "-D", "skip", SECRET]).arg(world.root.join("home")).output().unwrap();
    String::from_utf8(found.stdout).unwrap()
}

/// Puts the secret into a title, a subagent's log, an artifact and copies for undo.
fn spread(world: &World) -> String {
    let inner = format!("{SECRET} {}", world.model.script([say(SECRET)]));
    let steps: [Step; 4] = [
        call("task", json!({"description": SECRET, "subagent_type": "general", "prompt": inner})),
        write("written", SECRET),
        bash(&format!("echo {SECRET} made > made; yes {SECRET} | head -n 20000")),
        bash("rm made"),
    ];
    format!("{SECRET} {}", world.model.script(steps))
}

async fn latest_session(world: &World) -> String {
    let listed = world.sprag(&["session", "list", "--format", "json"]).await.stdout;
    text(&serde_json::from_str::<serde_json::Value>(&listed).unwrap()[0]["id"])
}

#[tokio::test]
async fn a_running_server_keeps_nothing_of_a_session_deleted_by_either_api() {
    for route in ["/sessions/", "/session/"] {
        let world = World::new().await;
        let client = world.serve().await;
        let (other, session) = (client.trusted_session().await, client.trusted_session().await);
        client.send(&other, &world.model.script([write("README.md", "changed\n")])).await;
        client.answer(&other).await;
        client.send(&session, &spread(&world)).await;
        client.answer(&session).await;
        let before = traces(&world);
        assert!(["sprag.db", "artifacts", "contents"].iter().all(|place| before.contains(place)), "{before}");

        assert!(client.request(Method::DELETE, &session.replace("/sessions/", route), None).await.0 < 300);
        assert_eq!(traces(&world), "");
        client.post(&format!("{other}/undo"), json!({})).await;
        assert_eq!(world.file("README.md").unwrap(), "hello\n");
    }
}

#[tokio::test]
async fn the_command_and_the_daily_collection_leave_nothing_while_a_server_has_the_database_open() {
    for is_daily in [false, true] {
        let world = World::new().await;
        let client = world.serve().await;
        client.get("/sessions").await;
        assert_eq!(world.sprag(&["run", &spread(&world)]).await.code, 0);
        assert_ne!(traces(&world), "");
        let id = latest_session(&world).await;
        let args: &[&str] =
            if is_daily { &["gc", "--daily", "--older-than", "0"] } else { &["session", "delete", &id] };
        let ran = world.sprag(args).await;
        // What the daily collection prints goes into its log.
        assert!(ran.code == 0 && !ran.stdout.contains(SECRET), "{ran:?}");
        assert_eq!(traces(&world), "");
    }
}

#[tokio::test]
async fn a_large_database_is_cleaned_after_the_answer_and_before_the_server_ends() {
    let world = World::new().await;
    let mut client = world.serve().await;
    for _ in 0..6 {
        client.post("/session", json!({"title": "ballast", "metadata": {"text": "x".repeat(900_000)}})).await;
    }
    let session = client.trusted_session().await;
    client.send(&session, &spread(&world)).await;
    client.answer(&session).await;
    assert_eq!(client.request(Method::DELETE, &session, None).await.0, 204);
    crate::world::signal(&client.server, rustix::process::Signal::TERM);
    client.server.wait().await.unwrap();
    assert_eq!(traces(&world), "");
}

#[tokio::test]
async fn what_was_typed_goes_and_a_running_interface_does_not_bring_it_back() {
    let world = World::new().await;
    let tmux = Tmux::chat(&world, 80, 24).await;
    world.model.on("harmless", [say("Heard the first.")]);
    world.model.on(SECRET, [say("Heard the second.")]);
    tmux.enter("harmless");
    tmux.idle_after("Heard the first.").await;
    tmux.enter("/new");
    tmux.see("New session.").await;
    tmux.enter(&format!("say  {SECRET}"));
    tmux.idle_after("Heard the second.").await;
    tmux.write(&format!("{SECRET} unsent"));
    tmux.press(&["C-c"]);
    let folder = fs::read_dir(world.root.join("home/.local/state/sprag/terminal")).unwrap().next().unwrap().unwrap();
    let history = folder.path().join("history.jsonl");
    let lines = until("both", async || fs::read_to_string(&history).ok().filter(|it| it.contains("unsent"))).await;
    // As format 1 stored it.
    fs::write(&history, format!("\"say {SECRET} \"\n{lines}")).unwrap();
    tmux.press(&["Up"]);
    tmux.see(&format!("› {SECRET} unsent")).await;

    assert_eq!(world.sprag(&["session", "delete", &latest_session(&world).await]).await.code, 0);
    tmux.press(&["C-c", "Up", "Up"]);
    tmux.until("the first message", |screen| screen.lines().rev().nth(1) == Some("› harmless")).await;
    assert_eq!(traces(&world), "");
}
