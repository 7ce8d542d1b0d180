//! SIGKILL of the real binary: accepted work is finished, and no effect happens twice.

use rustix::process::Signal;
use serde_json::json;

use crate::client::text;
use crate::model::{Fault, bash, call, edit, say};
use crate::world::{World, finish, signal, until};

/// Runs until the test creates the file `go`.
const GATED: &str = "echo x >> count; until [ -e go ]; do sleep 0.02; done; echo result-$((6 * 7))";

#[tokio::test]
async fn a_turn_killed_in_the_model_stream_finishes_without_its_partial_text() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let mut events = client.events(&format!("{session}/events")).await;
    client.send(&session, &world.model.script([bash("echo x >> count"), say("whole").after(Fault::Hang)])).await;
    events.through("text_streamed").await;
    let client = world.restart(client).await;
    assert_eq!(client.answer(&session).await, "whole");
    assert_eq!(world.file("count").unwrap(), "x\n");
}

#[tokio::test]
async fn a_command_outlives_its_server_reports_back_and_can_be_undone() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([bash(&format!("echo bye > README.md; {GATED}"))])).await;
    world.wait_for_file("count").await;
    let client = world.restart(client).await;
    world.put("go", "");
    assert_eq!(client.answer(&session).await, "end");
    assert_eq!((&*world.model.results()[0], &*world.file("count").unwrap()), ("result-42\n[Exit code 0]", "x\n"));
    client.post(&format!("{session}/undo"), json!({})).await;
    assert_eq!((world.file("README.md").unwrap(), world.file("count")), ("hello\n".into(), None));
}

#[tokio::test]
async fn a_command_whose_supervisor_died_too_is_reported_as_unknown() {
    let world = World::new().await;
    let mut client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([bash(&format!("echo $PPID > supervisor; {GATED}"))])).await;
    world.wait_for_file("count").await;
    client.server.kill().await.unwrap();
    let supervisor = rustix::process::Pid::from_raw(world.file("supervisor").unwrap().trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(supervisor, Signal::KILL).unwrap();
    world.put("go", "");
    assert_eq!(world.serve().await.answer(&session).await, "end");
    assert!(world.model.results()[0].contains("outcome is unknown"), "{:?}", world.model.results());
    assert_eq!(world.file("count").unwrap(), "x\n");
}

#[tokio::test]
async fn a_patch_killed_half_way_is_completed_and_not_applied_twice() {
    const FILES: usize = 400;
    let world = World::new().await;
    (0..FILES).for_each(|n| world.put(format!("f{n:03}"), "a\n"));
    let hunks: String = (0..FILES).map(|n| format!("*** Update File: f{n:03}\n@@\n a\n+b\n")).collect();
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let patch = call("apply_patch", json!({"patchText": format!("*** Begin Patch\n{hunks}*** End Patch")}));
    let mut events = client.events(&format!("{session}/events")).await;
    client.send(&session, &world.model.script([patch])).await;
    events.through("call_started").await;
    while world.file("f000").unwrap() == "a\n" {
        std::thread::yield_now();
    }
    let client = world.restart(client).await;
    assert_eq!(client.answer(&session).await, "end");
    assert!((0..FILES).all(|n| world.file(&format!("f{n:03}")).unwrap() == "a\nb\n"));
    assert!(world.model.results()[0].starts_with("changed f000"), "{:?}", world.model.results());
    assert_eq!(std::fs::read_dir(&world.repo).unwrap().count(), FILES + 2, "a temporary file was left");
}

#[tokio::test]
async fn a_permission_request_outlives_any_number_of_restarts() {
    let world = World::new().await;
    let mut client = world.serve().await;
    let session = client.asking_session().await;
    client.send(&session, &world.model.script([edit("README.md", "hello", "bye")])).await;
    let request = client.pending(&session).await;
    for _ in 0..5 {
        client = world.restart(client).await;
        assert_eq!(client.pending(&session).await, request);
    }
    assert_eq!(client.refusal("/permissions/per_made_up/respond", json!({"decision": "deny"})).await.0, 404);
    client.post(&request, json!({"decision": "allow_once"})).await;
    assert_eq!(client.answer(&session).await, "end");
    assert_eq!(world.file("README.md").unwrap(), "bye\n");
}

#[tokio::test]
async fn many_kills_in_one_turn_lose_and_repeat_nothing() {
    const STEPS: usize = 30;
    let world = World::new().await;
    world.put("edits", "next\n");
    let mut client = world.serve().await;
    let session = client.trusted_session().await;
    let step = |n| bash(&format!("echo {n} >> commands")).and(edit("edits", "next", &format!("{n}\nnext")));
    client.send(&session, &world.model.script((0..STEPS).map(step))).await;
    let done = || world.file("commands").unwrap_or_default().lines().count();
    while done() < STEPS {
        let reached = done();
        until("progress", async || (done() > reached || reached == STEPS).then_some(())).await;
        client = world.restart(client).await;
    }
    assert_eq!(client.answer(&session).await, "end");
    let numbers: String = (0..STEPS).map(|n| format!("{n}\n")).collect();
    assert_eq!((world.file("commands").unwrap(), world.file("edits").unwrap()), (numbers.clone(), numbers + "next\n"));
}

#[tokio::test]
async fn a_turn_that_kills_every_server_fails_in_the_end() {
    let world = World::new().await;
    let mut client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([(0..9).fold(say("at last"), |step, _| step.after(Fault::Hang))])).await;
    for requests in 1..=9 {
        until("a request", async || (world.model.requests().len() == requests).then_some(())).await;
        client = world.restart(client).await;
    }
    assert_eq!(client.reach(&session, "failed").await["messages"][0]["failure"]["cause"], "crashes");
    client.post(&format!("{session}/resume"), json!({})).await;
    assert_eq!(client.answer(&session).await, "at last");
}

#[tokio::test]
async fn servers_that_die_of_something_else_do_not_fail_a_turn() {
    let world = World::new().await;
    let mut client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([(0..5).fold(say("at last"), |step, _| step.after(Fault::Hang))])).await;
    for requests in 1..=5 {
        until("a request", async || (world.model.requests().len() == requests).then_some(())).await;
        client = world.restart(client).await;
    }
    for _ in 0..20 {
        assert_ne!(client.get(&session).await["session"]["status"], "failed");
        client = world.restart(client).await;
    }
    assert_eq!(client.answer(&session).await, "at last");
}

/// Kills a `sprag run` in the middle of a command, and returns its prompt.
async fn kill_a_run(world: &World) -> String {
    let prompt = world.model.script([bash(&format!("echo $$ > pid; {GATED}"))]);
    let mut run = world.command(&["run", "--message-id", "job-1", &prompt]).spawn().unwrap();
    world.wait_for_file("count").await;
    run.kill().await.unwrap();
    prompt
}

#[tokio::test]
async fn a_killed_run_waits_for_its_caller_and_resumes_by_message_id() {
    let world = World::new().await;
    let prompt = kill_a_run(&world).await;
    world.put("go", "");
    let client = world.serve().await;
    let session = format!("/sessions/{}", text(&client.get("/sessions").await["sessions"][0]["id"]));
    assert_eq!(client.reach(&session, "failed").await["messages"][0]["state"], "held");
    for _ in 0..2 {
        assert_eq!(world.sprag(&["run", "--message-id", "job-1", &prompt]).await.stdout, "end\n");
    }
    assert_eq!((world.file("count").unwrap(), world.model.requests().len()), ("x\n".into(), 2));
}

#[tokio::test]
async fn session_resume_continues_a_killed_run() {
    let world = World::new().await;
    kill_a_run(&world).await;
    assert!(world.sprag(&["session", "show"]).await.stdout.contains("sprag session resume"));
    world.put("go", "");
    assert_eq!(world.sprag(&["session", "resume"]).await.stdout, "end\n");
    assert!(world.model.results()[0].contains("result-42"));
    assert_eq!(world.file("count").unwrap(), "x\n");
}

#[tokio::test]
async fn a_new_prompt_closes_a_killed_run_and_ends_its_command() {
    let world = World::new().await;
    kill_a_run(&world).await;
    assert_eq!(world.sprag(&["run", "-c", &world.model.script([say("again")])]).await.stdout, "again\n");
    world.wait_for_death("pid").await;
    assert_eq!(world.file("count").unwrap(), "x\n");
}

#[tokio::test]
async fn a_clean_exit_leaves_a_running_command_for_the_next_server_but_ends_background_children() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let _open_stream = client.events(&format!("{session}/events")).await;
    client.send(&session, &world.model.script([bash("sleep 300 & echo $! > child"), bash(GATED)])).await;
    world.wait_for_file("count").await;
    signal(&client.server, Signal::TERM);
    assert_eq!(finish(client.server).await.code, 0);
    world.wait_for_death("child").await;
    world.put("go", "");
    assert_eq!(world.serve().await.answer(&session).await, "end");
    assert!(world.model.results()[1].contains("result-42"));
}

#[tokio::test]
async fn undo_after_a_crash_spares_what_the_user_did_once_the_command_had_ended() {
    let world = World::new().await;
    kill_a_run(&world).await;
    world.put("go", "");
    world.wait_for_death("pid").await;
    // The ends of a command and of an edit are told apart by the clock.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    world.put("README.md", "mine\n");
    assert_eq!(world.sprag(&["session", "undo"]).await.code, 0);
    assert_eq!((world.file("README.md").unwrap(), world.file("count")), ("mine\n".into(), None));
}

#[tokio::test]
async fn broken_settings_at_a_restart_hold_the_work_until_they_are_mended() {
    let world = World::new().await;
    world.put("sub/keep", "");
    let client = world.serve().await;
    let project = client.post("/projects/open", json!({"path": world.repo.join("sub")})).await;
    let new = json!({"project_id": project["id"], "mode": "build", "rules": [{"tool": "*", "action": "allow"}]});
    let session = format!("/sessions/{}", text(&client.post("/sessions", new).await["id"]));
    client.send(&session, &world.model.script([bash(GATED)])).await;
    client.send(&session, &world.model.script([bash("echo y >> count")])).await;
    world.wait_for_file("sub/count").await;
    world.put("sub/sprag.json", "{");
    let client = world.restart(client).await;
    client.reach(&session, "failed").await;
    world.put("sub/sprag.json", "{}");
    world.put("sub/go", "");
    client.post(&format!("{session}/resume"), json!({})).await;
    client.answer(&session).await;
    assert!(world.model.results()[0].contains("result-42"));
    assert_eq!(world.file("sub/count").unwrap(), "x\ny\n");
}
