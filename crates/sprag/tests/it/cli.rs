//! `sprag run`, `sprag session` and `sprag demo`, as a person or a script meets them.

use std::process::Stdio;

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::client::text;
use crate::model::{Fault, bash, edit, say};
use crate::world::{World, finish, signal};

#[tokio::test]
async fn the_answer_goes_to_stdout_and_progress_to_stderr_without_control_codes() {
    let world = World::new().await;
    let steps = [say("Looking\x1b[2J").and(bash("echo seen")), edit("README.md", "hello", "bye"), say("all done")];
    let ran = world.sprag(&["run", &world.model.script(steps)]).await;
    assert_eq!((ran.code, &*ran.stdout), (0, "all done\n"));
    assert!(
        ["Looking", "$ echo seen", "+bye"].iter().all(|text| ran.stderr.contains(text)) && !ran.stderr.contains('\x1b'),
        "{ran:?}"
    );
}

#[tokio::test]
async fn piped_input_is_the_prompt_or_is_added_to_it() {
    let world = World::new().await;
    for (args, wanted) in [(&["run"][..], "piped"), (&["run", "explain", "this"], "explain this\n\npiped")] {
        let mut run = world.command(args).stdin(Stdio::piped()).spawn().unwrap();
        run.stdin.take().unwrap().write_all(b"piped\n").await.unwrap();
        assert_eq!(finish(run).await.code, 0);
        assert_eq!(world.model.requests().pop().unwrap()["messages"][1]["content"], wanted);
    }
    assert_eq!(world.sprag(&["run"]).await.code, 2);
}

#[tokio::test]
async fn a_slow_pipe_is_awaited_to_its_end_with_a_note() {
    use tokio::io::{AsyncBufReadExt, BufReader};

    let world = World::new().await;
    let mut run = world.command(&["run", "review"]).stdin(Stdio::piped()).spawn().unwrap();
    let (mut stdin, mut stderr) = (run.stdin.take().unwrap(), BufReader::new(run.stderr.take().unwrap()).lines());
    assert!(stderr.next_line().await.unwrap().unwrap().starts_with("Waiting for the input"));
    // PowerShell pipes UTF-16.
    stdin.write_all(b"\xff\xfel\0a\0t\0e\0").await.unwrap();
    drop(stdin);
    assert_eq!(finish(run).await.code, 0);
    assert_eq!(world.model.requests()[0]["messages"][1]["content"], "review\n\nlate");
}

#[tokio::test]
async fn json_output_is_the_events_and_then_the_result() {
    let world = World::new().await;
    let ran = world.sprag(&["run", "--format", "json", &world.model.script([bash("true")])]).await;
    let lines: Vec<Value> = ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [.., last_event, result] = &lines[..] else { panic!("{ran:?}") };
    assert_eq!([&last_event["type"], &result["type"], &result["answer"]], ["turn_finished", "result", "end"]);
    assert_eq!(result["usage"]["input"], 20);
}

#[tokio::test]
async fn without_a_terminal_a_request_is_refused_unless_auto_is_given() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"bash": "ask"});
    let prompt = world.model.script([bash("touch a").and(bash("touch b"))]);
    let refused = world.sprag(&["run", &prompt]).await;
    assert!(refused.stderr.contains("--auto") && world.file("a").is_none(), "{refused:?}");
    world.sprag(&["run", "--auto", &prompt]).await;
    assert!(world.file("a").is_some() && world.file("b").is_some());
}

#[tokio::test]
async fn on_a_terminal_a_request_is_asked_with_a_coloured_diff() {
    let mut world = World::new().await;
    world.settings["permission"] = json!({"edit": "ask"});
    world.env.push(("TERM", "xterm".into()));
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
    let terminal = || {
        rustix::fs::open(
            pty::ptsname(&master, []).unwrap(),
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        )
        .unwrap()
    };
    let prompt = world.model.script([edit("README.md", "hello", "bye")]);
    let run = world.command(&["run", &prompt]).stdin(terminal()).stderr(terminal()).spawn().unwrap();
    let (mut master, mut screen) = (tokio::fs::File::from_std(master.into()), Vec::new());
    while !String::from_utf8_lossy(&screen).contains("[y]es") {
        master.read_buf(&mut screen).await.unwrap();
    }
    assert!(String::from_utf8_lossy(&screen).contains("\x1b[32m  +bye"));
    master.write_all(b"y\n").await.unwrap();
    assert_eq!((finish(run).await.code, world.file("README.md").unwrap()), (0, "bye\n".into()));
}

#[tokio::test]
async fn ctrl_c_cancels_the_turn_and_its_command() {
    let world = World::new().await;
    let run = world.command(&["run", &world.model.script([bash("echo $$ > pid; sleep 300")])]).spawn().unwrap();
    world.wait_for_file("pid").await;
    signal(&run, Signal::INT);
    assert_eq!(finish(run).await.code, 130);
    world.wait_for_death("pid").await;
}

#[tokio::test]
async fn the_exit_code_says_whether_it_is_safe_to_run_again() {
    let world = World::new().await;
    let outage = say("never").after(Fault::Status(503, 86_400_000));
    for (steps, code) in [(vec![outage.clone()], 1), (vec![bash("true"), outage], 4)] {
        assert_eq!(world.sprag(&["run", &world.model.script(steps)]).await.code, code);
    }
}

#[tokio::test]
async fn with_no_model_it_says_how_to_configure_one_and_leaves_no_session() {
    let mut world = World::new().await;
    world.settings = json!({});
    let ran = world.sprag(&["run", "hello"]).await;
    assert!(ran.code == 1 && ran.stderr.contains("ANTHROPIC_API_KEY"), "{ran:?}");
    assert_eq!(world.sprag(&["session", "list"]).await.stdout, "");
}

#[tokio::test]
async fn a_mistake_in_the_settings_is_reported_with_its_file_line_and_key() {
    let world = World::new().await;
    world.put("sprag.jsonc", "{\n  // a comment\n  \"permission\": {\"bash\": \"maybe\"},\n}");
    let ran = world.sprag(&["run", "hello"]).await;
    assert!(ran.code == 1 && ran.stderr.contains("sprag.jsonc:3") && ran.stderr.contains("permission.bash"), "{ran:?}");
}

#[tokio::test]
async fn sessions_are_listed_shown_and_deleted() {
    let world = World::new().await;
    world.play([edit("README.md", "hello", "bye")]).await;
    let listed: Value =
        serde_json::from_str(&world.sprag(&["session", "list", "--format", "json"]).await.stdout).unwrap();
    let id = text(&listed[0]["id"]);
    assert!(world.sprag(&["session", "show", &id]).await.stdout.contains("changed README.md"));
    assert_eq!(world.sprag(&["session", "delete", &id]).await.code, 0);
    assert!(world.sprag(&["session", "show", &id]).await.stderr.contains("no session"));
    assert_eq!(world.file("README.md").unwrap(), "bye\n");
}

#[tokio::test]
async fn the_demo_survives_its_crash_and_touches_nothing_of_the_users() {
    let world = World::new().await;
    let ran = world.sprag(&["demo"]).await;
    assert!(ran.code == 0 && ran.stdout.contains("ran once") && ran.stderr.contains("scripted"), "{ran:?}");
    assert_eq!(std::fs::read_dir(world.root.join("home")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_run_does_not_hang_behind_somebody_elses_request() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.asking_session().await;
    client.send(&session, &world.model.script([bash("touch x")])).await;
    client.pending(&session).await;
    let ran = world.sprag(&["run", "-c", "--auto", "hello"]).await;
    assert!(ran.code == 3 && ran.stderr.contains("touch x") && world.file("x").is_none(), "{ran:?}");
}
