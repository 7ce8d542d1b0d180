//! A provider's outage is waited out, in the log.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::client::{Client, text};
use crate::model::{Fault, bash, call, edit, say};
use crate::world::{PATIENCE, World, until};

const HOUR_MS: u64 = 3_600_000;
/// More than are kept in memory while they wait.
const MANY: usize = 150;

async fn waiting(client: &Client, session: &str) -> Value {
    until("a wait", async || Some(client.get(session).await["waiting"].take()).filter(|it| !it.is_null())).await
}

async fn states(client: &Client, session: &str) -> Vec<String> {
    let snapshot = client.get(session).await;
    let sent = snapshot["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "user");
    sent.map(|message| text(&message["state"])).collect()
}

#[tokio::test]
async fn a_run_outlasts_the_quick_retries_and_says_why_it_waits() {
    let world = World::new().await;
    let answer = (0..4).fold(say("at last"), |step, _| step.after(Fault::Status(529, 1)));
    let run = world.command(&["run", &world.model.script([bash("echo x >> count"), answer])]).spawn().unwrap();
    until("the fourth attempt", async || (world.model.requests().len() >= 5).then_some(())).await;
    let ran = crate::world::finish(run).await;
    assert_eq!((ran.code, &*ran.stdout, &*world.file("count").unwrap()), (0, "at last\n", "x\n"), "{ran:?}");
    assert_eq!(ran.stderr.matches("Trying again in").count(), 4, "{ran:?}");
    assert!(ran.stderr.contains("529"), "{ran:?}");
}

#[tokio::test]
async fn a_long_wait_outlives_restarts_holds_back_other_sessions_and_can_be_cancelled() {
    let world = World::new().await;
    let mut client = world.serve().await;
    let (first, second) = (client.asking_session().await, client.asking_session().await);
    client.send(&first, &world.model.script([say("late").after(Fault::Status(429, HOUR_MS))])).await;
    let wait = waiting(&client, &first).await;
    for _ in 0..10 {
        let seq = client.get(&first).await["session"]["last_event_seq"].take();
        client = world.restart(client).await;
        until("a resume", async || (client.get(&first).await["session"]["last_event_seq"] != seq).then_some(())).await;
    }
    assert_eq!((waiting(&client, &first).await, &wait["failure"]["status"]), (wait.clone(), &json!(429)));
    assert_eq!(
        client.events(&format!("{first}/updates")).await.through("waiting").await.last().unwrap()["until"],
        wait["until"]
    );

    client.send(&second, &world.model.script([say("never")])).await;
    assert!(waiting(&client, &second).await["until"].as_u64().unwrap() + 1000 > wait["until"].as_u64().unwrap());
    assert_eq!(world.model.requests().len(), 1);
    for session in [&first, &second] {
        client.post(&format!("{session}/cancel"), json!({})).await;
        assert_eq!(states(&client, session).await, ["cancelled"]);
    }
    client.send(&second, &world.model.script([say("anew")])).await;
    assert_eq!(client.answer(&second).await, "anew");
}

#[tokio::test]
async fn a_blocked_caller_is_told_at_once_of_a_wait_that_a_run_would_make() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = text(&client.post("/session", json!({"title": "t"})).await["id"]);
    let prompt = world.model.script([say("late").after(Fault::Status(429, HOUR_MS / 2))]);
    let parts = json!({"parts": [{"type": "text", "text": prompt}]});
    let error = client.post(&format!("/session/{session}/message"), parts).await["info"]["error"].take();
    assert_eq!(error["data"]["responseHeaders"]["retry-after-ms"], "1800000", "{error}");
}

#[tokio::test]
async fn many_sessions_wait_behind_a_probe_and_all_finish() {
    let world = World::new().await;
    let client = world.serve().await;
    world.model.refuse(503, "down", |_| true);
    let mut sessions = Vec::new();
    for _ in 0..MANY {
        sessions.push(client.asking_session().await);
        client.send(sessions.last().unwrap(), &world.model.script([say("done")])).await;
    }
    for session in &sessions {
        assert_eq!(waiting(&client, session).await["failure"]["status"], 503);
    }
    assert!(world.model.refusals() < MANY, "some shared another's failure");
    let cancelled = sessions.pop().unwrap();
    assert_eq!(world.sprag(&["session", "cancel", cancelled.rsplit('/').next().unwrap()]).await.code, 0);
    assert_eq!(states(&client, &cancelled).await, ["cancelled"]);
    world.model.refuse(503, "down", |_| false);
    for session in &sessions {
        assert_eq!(client.answer(session).await, "done");
    }
}

#[tokio::test]
async fn many_sessions_wait_for_a_person_without_descriptors_and_keep_their_owner() {
    let world = World::new().await;
    let client = world.serve().await;
    let mut sessions = Vec::new();
    for _ in 0..MANY {
        let session = client.asking_session().await;
        client.send(&session, &world.model.script([edit("README.md", "hello", "bye")])).await;
        sessions.push((client.pending(&session).await, session));
    }
    let (request, last) = sessions.last().unwrap();
    let id = last.rsplit('/').next().unwrap();
    let has_lock_open = || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", client.server.id().unwrap())).into_iter().flatten();
        open.flatten().flat_map(|fd| std::fs::read_link(fd.path())).any(|path| path.to_string_lossy().contains(id))
    };
    until("its locks are closed", async || (!has_lock_open()).then_some(())).await;

    let (other, seq) = (world.serve().await, client.get(last).await["session"]["last_event_seq"].take());
    assert_eq!(other.get(last).await["session"]["last_event_seq"], seq, "the other server must not resume it");
    other.post(request, json!({"decision": "allow_once"})).await;
    assert_eq!((&*client.answer(last).await, &*world.file("README.md").unwrap()), ("end", "bye\n"));

    let (request, unloaded) = &sessions[MANY - 2];
    drop(client);
    other.post(request, json!({"decision": "deny"})).await;
    assert_eq!(other.answer(unloaded).await, "end");
}

#[tokio::test]
async fn a_queue_waits_for_a_turn_that_failed_in_a_way_that_may_pass() {
    for way in ["resume", "the same message", "a new message"] {
        let mut world = World::new().await;
        world.settings["retry"] = json!({"max_seconds": 0});
        let client = world.serve().await;
        let session = client.trusted_session().await;
        let gate = bash("until [ -e go ]; do sleep 0.02; done");
        client
            .send(&session, &world.model.script([gate, bash("echo first >> log").after(Fault::Status(503, 1))]))
            .await;
        let second = json!({"id": "second", "text": world.model.script([bash("echo second >> log")])});
        client.post(&format!("{session}/messages"), second.clone()).await;
        world.put("go", "");
        client.reach(&session, "failed").await;
        assert_eq!((states(&client, &session).await, world.file("log")), (vec!["failed".into(), "held".into()], None));
        match way {
            "resume" => drop(client.post(&format!("{session}/resume"), json!({})).await),
            "the same message" => drop(client.post(&format!("{session}/messages"), second).await),
            _ => client.send(&session, "go on").await,
        }
        client.answer(&session).await;
        assert_eq!(world.file("log").unwrap(), "first\nsecond\n", "{way}");
    }
}

#[tokio::test]
async fn a_fallback_that_cannot_be_used_gives_the_turn_back_to_the_model_that_is_only_down() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"]["spare"] = json!({});
    world.settings["fallback_models"] = json!(["local/spare"]);
    let answer = say("back").after(Fault::Status(429, 121_000)).after(Fault::Status(401, 0));
    let client = world.serve().await;
    let session = client.asking_session().await;
    client.send(&session, &world.model.script([answer])).await;
    assert_eq!(waiting(&client, &session).await["failure"]["status"], 429);
    let asked: Vec<_> = world.model.requests().iter().map(|request| text(&request["model"])).collect();
    assert_eq!((asked, states(&client, &session).await), (vec!["m".into(), "spare".into()], vec!["running".into()]));
}

#[tokio::test]
async fn a_compaction_waits_too() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.asking_session().await;
    client.send(&session, &world.model.script([say(&"word ".repeat(200))])).await;
    client.answer(&session).await;
    world.model.refuse(503, "down", |_| true);
    client.post(&format!("{session}/compact"), json!({})).await;
    assert_eq!(waiting(&client, &session).await["failure"]["status"], 503);
    let client = world.restart(client).await;
    world.model.refuse(503, "down", |_| false);
    client.answer(&session).await;
    assert_eq!(states(&client, &session).await, ["answered", "answered"]);
    client.events(&format!("{session}/events")).await.through("compacted").await;
}

#[tokio::test]
async fn failed_attempts_and_titles_are_paid_for() {
    let mut world = World::new().await;
    // A dollar for each request.
    world.settings["provider"]["local"]["models"]["m"]["cost"] = json!({"input": 100_000, "output": 0});
    let broken = || say("whole").after(Fault::Cut).after(Fault::Cut);
    let ran = world.sprag(&["run", "--max-cost", "1.5", "--format", "json", &world.model.script([broken()])]).await;
    let result: Value = serde_json::from_str(ran.stdout.lines().last().unwrap()).unwrap();
    assert_eq!((ran.code, &result["cost_usd"], world.model.requests().len()), (1, &json!(2.0), 2), "{ran:?}");

    let client = world.serve().await;
    let id = text(&client.post("/session", json!({})).await["id"]);
    client.post(&format!("/session/{id}/message"), json!({"parts": [{"type": "text", "text": "hello"}]})).await;
    until("the title is counted", async || (client.get(&format!("/session/{id}")).await["cost"] == 2.0).then_some(()))
        .await;
    let stats: Value = serde_json::from_str(&world.sprag(&["stats", "--format", "json"]).await.stdout).unwrap();
    assert_eq!(stats["total"]["cost_usd"], 4.0, "{stats}");
}

#[tokio::test]
async fn a_subagents_wait_is_its_parents_and_a_resumed_run_shows_the_rest_of_it() {
    let world = World::new().await;
    let subagent = world.model.script([say("late").after(Fault::Status(429, HOUR_MS / 2))]);
    let task = call("task", json!({"description": "d", "prompt": subagent, "subagent_type": "general"}));
    for prompt in [world.model.script([task]), world.model.script([say("late").after(Fault::Status(429, HOUR_MS / 2))])]
    {
        for args in [&["run", &prompt][..], &["session", "resume"]] {
            let mut run = world.command(args).spawn().unwrap();
            let mut lines = BufReader::new(run.stderr.take().unwrap()).lines();
            let shown = async { while !lines.next_line().await.unwrap().unwrap().contains("Trying again in 1") {} };
            tokio::time::timeout(PATIENCE, shown).await.unwrap();
            run.kill().await.unwrap();
        }
    }
    assert_eq!(world.model.requests().len(), 3);
}

#[tokio::test]
async fn a_new_message_with_another_model_takes_a_stalled_queue_along() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"]["paid"] = json!({});
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let gate = bash("touch begun; until [ -e go ]; do sleep 0.02; done");
    client.send(&session, &world.model.script([gate, bash("echo first >> log")])).await;
    client.send(&session, &world.model.script([bash("echo second >> log")])).await;
    until("the command", async || world.file("begun")).await;
    world.model.refuse(402, "no credit", |request| request["model"] == "m");
    world.put("go", "");
    client.reach(&session, "failed").await;
    assert_eq!(world.sprag(&["session", "resume"]).await.code, 1);
    assert_eq!(client.refusal(&format!("{session}/undo"), json!({})).await.0, 409);
    client.post(&format!("{session}/messages"), json!({"text": "go on", "model": "local/paid"})).await;
    client.answer(&session).await;
    assert_eq!(world.file("log").unwrap(), "first\nsecond\n");
}
