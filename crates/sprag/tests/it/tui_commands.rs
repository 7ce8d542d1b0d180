//! The terminal interface's commands about sessions, and what its editor takes, in tmux.

use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::model::{bash, call, edit, say};
use crate::tmux::{PLACEHOLDER, Tmux};
use crate::world::{World, until};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

fn last_request(world: &World) -> String {
    world.model.requests().into_iter().rfind(|request| request.get("tools").is_some()).unwrap().to_string()
}

#[tokio::test]
async fn a_session_is_copied_renamed_exported_and_forked() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": {"rm *": "deny"}});
    world.settings["mcp"] = json!({"idle": {"type": "local", "command": ["true"], "enabled": false}});
    world.put(".claude/settings.json", json!({"permissions": {"ask": ["Read(./tls/*.pem)"]}}).to_string());
    world.model.on("greet", [say("Hello\u{1b}[201~ **there**.")]);
    let tmux = Tmux::chat(&world, 100, 24).await;
    tmux.enter("greet");
    tmux.idle_after("Hello there.").await;
    tmux.enter("/copy");
    tmux.idle_after("Sent the last reply").await;
    assert_eq!(tmux.run(&["show-buffer"]), "Hello **there**.");

    tmux.enter("/rename first  try");
    tmux.idle_after("This session is now \"first try\"").await;
    tmux.enter("/export talk.md");
    tmux.idle_after("Wrote talk.md").await;
    assert!(world.file("talk.md").unwrap().starts_with("# first try\n"));
    tmux.enter("/export README.md");
    tmux.idle_after("name another file").await;
    assert_eq!(world.file("README.md").unwrap(), "hello\n");
    tmux.enter("/export 'new/my talk.json'");
    tmux.idle_after("Wrote 'new/my talk.json'").await;
    assert!(serde_json::from_str::<Value>(&world.file("new/my talk.json").unwrap()).unwrap().is_object());

    tmux.enter("/fork");
    tmux.idle_after("first try (fork)").await;
    assert_eq!(world.sprag(&["session", "list"]).await.stdout.matches("first try").count(), 2);
    tmux.enter("/mcp");
    tmux.see("idle: disabled").await;
    tmux.enter("/permissions");
    let screen = tmux.see("The sandbox is").await;
    assert!(screen.contains("deny   bash rm *") && screen.contains("settings:\n  ask    read tls/*.pem\n"), "{screen}");
    assert_eq!(screen.matches(".pem").count(), 1);
    tmux.enter("/compact keep the greeting");
    let has_focus = |request: &Value| request["messages"][0].to_string().contains("summary: keep the greeting");
    until("the summary's request", async || world.model.requests().into_iter().find(has_focus)).await;
}

#[tokio::test]
async fn without_tmux_a_reply_is_copied_with_osc_52() {
    let world = World::new().await;
    world.model.on("greet", [say("Hello.")]);
    let tmux = Tmux::open(&world, 80, 24);
    // tmux stands in for a terminal that takes the sequence.
    tmux.run(&["set", "-g", "set-clipboard", "on"]);
    tmux.see("shell>").await;
    tmux.enter("env -u TMUX sprag");
    tmux.see(PLACEHOLDER).await;
    tmux.enter("greet");
    tmux.idle_after("Hello.").await;
    tmux.enter("/copy");
    tmux.see("Sent the last reply").await;
    assert_eq!(tmux.run(&["show-buffer"]), "Hello.");
}

#[tokio::test]
async fn a_turn_goes_on_in_a_session_that_is_left_and_is_cancelled_at_exit() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"edit": "ask"});
    let held = bash("echo begun; until [ -e go ]; do sleep 0.05; done");
    world.model.on("slowly", [held, edit("README.md", "hello", "bye"), bash("echo $$ > slow.pid; sleep 600")]);
    let tmux = Tmux::chat(&world, 100, 24).await;
    tmux.enter("slowly");
    tmux.see("│ begun").await;
    tmux.enter("/new");
    tmux.see("another session works").await;
    world.put("go", "");
    assert!(tmux.see("another session waits for you").await.contains("\"slowly\" waits for you: allow edit"));
    let shown = world.sprag(&["session", "show"]).await.stdout;
    assert!(shown.contains("Waits for permission: ") && shown.contains("  +bye\nTo answer: sprag -s ses_"), "{shown}");

    tmux.enter("/sessions");
    tmux.see("Open a session").await;
    tmux.press(&["Enter"]);
    tmux.see("Yes, once").await;
    tmux.press(&["y"]);
    world.wait_for_file("slow.pid").await;
    tmux.see("esc cancels").await;
    tmux.enter("/new");
    tmux.until("it left again", |screen| screen.matches("goes on; /sessions").count() == 2).await;
    tmux.press(&["C-d"]);
    tmux.back_in_shell().await;
    world.wait_for_death("slow.pid").await;
    assert!(world.sprag(&["session", "show"]).await.stdout.contains("(cancelled)"));
    assert!(world.sprag(&["session", "diff"]).await.stdout.contains("\n-hello\n+bye\n"));
}

#[tokio::test]
async fn what_another_process_does_is_shown_without_a_key() {
    let world = World::new().await;
    world.model.on("greet", [say("Hello.")]);
    let tmux = Tmux::chat(&world, 80, 24).await;
    tmux.enter("greet");
    tmux.idle_after("Hello.").await;
    world.sprag(&["run", "-c", &world.model.script([bash("sleep 2"), say("From elsewhere.")])]).await;
    tmux.idle_after("From elsewhere.").await;
}

#[tokio::test]
async fn images_are_attached_when_dropped_or_pasted() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"]["m"]["modalities"] = json!({"input": ["text", "image"]});
    world.put("../my shot.png", BASE64_STANDARD.decode(PIXEL).unwrap());
    let root = world.root.display().to_string();
    world.put("../bin/wl-paste", format!("#!/bin/sh\ncat '{root}/my shot.png'\n"));
    std::fs::set_permissions(world.root.join("bin/wl-paste"), PermissionsExt::from_mode(0o755)).unwrap();
    let tmux = Tmux::open(&world, 100, 24);
    tmux.see("shell>").await;
    tmux.enter(&format!("PATH={root}/bin:$PATH WAYLAND_DISPLAY=none sprag"));
    tmux.see(PLACEHOLDER).await;
    let drops = ["R/my shot.png", "'R/my shot.png' ", "R/my\\ shot.png ", "file://R/my%20shot.png\r\n", ""];
    for (before, drop) in drops.into_iter().enumerate() {
        tmux.write(&world.model.script([say(&format!("Seen {before}."))]));
        if drop.is_empty() {
            tmux.press(&["C-v"])
        } else {
            tmux.paste(&drop.replace('R', &root))
        }
        tmux.see("][image 1: ").await;
        tmux.press(&["Enter"]);
        tmux.idle_after(&format!("Seen {before}.")).await;
        assert_eq!(last_request(&world).matches("data:image/png").count(), before + 1);
    }
    tmux.paste(&format!("{root}/gone.png"));
    tmux.see(&format!("› {root}/gone.png")).await;
}

#[tokio::test]
async fn keys_move_and_delete_by_whole_characters() {
    let world = World::new().await;
    let tmux = Tmux::chat(&world, 80, 24).await;
    tmux.write("<👨‍👩‍👧e\u{301}🇳🇴👍🏽");
    let cursor = || tmux.run(&["display-message", "-p", "#{cursor_x}"]);
    until("the cursor after them", async || (cursor() == "10\n").then_some(())).await;
    tmux.press(&["BSpace", "Left", "Left", "1", "Right", "2", "DC", "Home", "Right", "DC", "End", ">", "Enter"]);
    tmux.idle_after("end").await;
    assert!(last_request(&world).contains("\"<1e\u{301}2>\""), "{}", last_request(&world));
}

#[tokio::test]
async fn a_job_goes_on_in_a_session_that_is_left_and_what_follows_is_told() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"edit": "ask"});
    let job = call("bash", json!({"command": "until [ -e go ]; do sleep 0.05; done", "background": true}));
    world.model.on("build", [job, say("It runs."), edit("README.md", "hello", "bye")]);
    let tmux = Tmux::chat(&world, 100, 24).await;
    tmux.enter("build");
    assert!(tmux.idle_after("It runs.").await.contains("● $ until"));
    tmux.enter("/new");
    assert!(!tmux.idle_after("goes on; /sessions").await.contains("another session"));
    world.put("go", "");
    assert!(tmux.see("another session waits for you").await.contains("waits for you: allow edit"));
}
