//! Few descriptors, readers that stop, and subagents that are slow or leave processes behind.

use std::process::Stdio;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::agents::task;
use crate::client::text;
use crate::model::{Step, bash, call, say};
use crate::world::{PATIENCE, World, finish, signal, until};

const GATED: &str = "echo x >> .git/count; until [ -e .git/go ]; do sleep 0.2; done";

fn started(world: &World) -> usize {
    world.file(".git/count").unwrap_or_default().lines().count()
}

#[tokio::test]
async fn a_low_soft_limit_holds_no_session_back_and_commands_still_get_it() {
    let world = World::new().await;
    let client = world.serve_after("ulimit -Sn 64").await;
    let (prompt, mut sessions) = (world.model.script([bash(&format!("{GATED}; ulimit -Sn"))]), Vec::new());
    for _ in 0..30 {
        sessions.push(client.trusted_session().await);
        client.send(sessions.last().unwrap(), &prompt).await;
    }
    until("all run at once", async || (started(&world) == sessions.len()).then_some(())).await;
    world.put(".git/go", "");
    for session in &sessions {
        assert_eq!(client.answer(session).await, "end");
    }
    assert_eq!(world.model.results(), ["64\n[Exit code 0]"]);
}

#[tokio::test]
async fn under_a_low_hard_limit_work_waits_its_turn_and_more_is_refused() {
    let world = World::new().await;
    let client = world.serve_after("ulimit -n 128").await;
    let (prompt, mut accepted) = (world.model.script([bash(GATED)]), Vec::new());
    let refusal = loop {
        let session = client.trusted_session().await;
        match client.request(Method::POST, &format!("{session}/messages"), Some(json!({"text": prompt}))).await {
            (202, _) => accepted.push(session),
            refusal => break refusal,
        }
    };
    assert!(refusal.0 == 429 && text(&refusal.1["message"]).contains("ulimit"), "{refusal:?}");
    assert!(accepted.len() > 128 / 16, "nothing had to wait");
    client.post(&format!("{}/cancel", accepted.pop().unwrap()), json!({})).await;
    world.put(".git/go", "");
    for session in &accepted {
        assert_eq!(client.answer(session).await, "end");
    }
    assert_eq!(started(&world), accepted.len());
}

/// Far more text than a pipe holds, and then a command.
fn flood(then: &str) -> [Step; 1] {
    [say(&format!("{} ", "x".repeat(20_000)).repeat(50)).and(bash(then))]
}

#[tokio::test]
async fn a_run_whose_reader_stops_finishes_its_turn_and_obeys_a_signal() {
    for (format, is_read) in [("json", false), ("json", true), ("text", false)] {
        let mut world = World::new().await;
        world.settings["permission"] = json!({"bash": "ask"});
        let prompt = world.model.script(flood("echo x > done"));
        let mut run = world.command(&["run", "--auto", "--format", format, &prompt]).spawn().unwrap();
        world.wait_for_file("done").await;
        assert_eq!(world.sprag(&["run", "-c", &world.model.script([say("next")])]).await.stdout, "next\n");
        if is_read {
            let ran = finish(run).await;
            assert!(ran.code == 0 && ran.stdout.lines().last().unwrap().contains("answered"), "{}", ran.stderr);
        } else {
            signal(&run, Signal::TERM);
            let status = tokio::time::timeout(PATIENCE, run.wait()).await.unwrap().unwrap();
            assert_eq!(status.success(), format == "text", "only a lost answer is a failure");
        }
    }
}

#[tokio::test]
async fn a_host_or_an_editor_that_stops_reading_holds_no_session_and_no_signal() {
    for command in ["bridge", "acp"] {
        let mut world = World::new().await;
        world.settings["permission"] = json!("allow");
        world.play([]).await;
        let listed = world.sprag(&["session", "list", "--format", "json"]).await.stdout;
        let id = text(&serde_json::from_str::<serde_json::Value>(&listed).unwrap()[0]["id"]);
        let prompt = world.model.script(flood("echo x > done"));
        let rpc = |method: &str, params| json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        let requests = match command {
            "bridge" => vec![json!({
                "type": "chat", "protocol": {"version": "1.2"}, "session_id": id,
                "messages": [{"role": "user", "content": prompt}],
            })],
            _ => vec![
                rpc("initialize", json!({"protocolVersion": 1})),
                rpc("session/load", json!({"sessionId": id, "cwd": world.repo, "mcpServers": []})),
                rpc("session/prompt", json!({"sessionId": id, "prompt": [{"type": "text", "text": prompt}]})),
            ],
        };
        let mut agent = world.command(&[command]).stdin(Stdio::piped()).spawn().unwrap();
        let mut input = agent.stdin.take().unwrap();
        for request in requests {
            input.write_all(format!("{request}\n").as_bytes()).await.unwrap();
        }
        world.wait_for_file("done").await;
        assert_eq!(world.sprag(&["run", "-s", &id, &world.model.script([say("next")])]).await.stdout, "next\n");
        signal(&agent, Signal::TERM);
        tokio::time::timeout(PATIENCE, agent.wait()).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_finished_subagents_process_ends_with_a_cancel_a_deletion_or_a_run_even_after_a_restart() {
    for way in ["cancel", "delete", "run", "driver"] {
        let mut world = World::new().await;
        world.settings["agent"] = json!({"general": {"permission": {"task": "allow"}}});
        let inner = task(&world, "general", [bash("sleep 300 >/dev/null 2>&1 & echo $! > .git/pid")]);
        let client = world.serve().await;
        let session = client.trusted_session().await;
        client.send(&session, &world.model.script([task(&world, "general", [inner])])).await;
        client.answer(&session).await;
        let client = world.restart(client).await;
        match way {
            "cancel" => drop(client.post(&format!("{session}/cancel"), json!({})).await),
            "delete" => drop(client.request(Method::DELETE, &session, None).await),
            "run" => assert_eq!(world.sprag(&["run", "-c", "go on"]).await.code, 0),
            _ => {
                let id = session.trim_start_matches("/sessions/");
                assert_eq!(world.sprag(&["run", "--via=sprag", "-s", id, "go on"]).await.code, 0);
            }
        }
        world.wait_for_death(".git/pid").await;
    }
}

#[tokio::test]
async fn a_slow_subagent_holds_back_neither_the_ninth_nor_one_that_is_allowed_later() {
    let world = World::new().await;
    let others = (0..7).map(|_| task(&world, "general", []));
    let calls = others.fold(task(&world, "general", [bash(GATED)]), Step::and);
    world.play([calls.and(task(&world, "general", [bash("touch .git/go")]))]).await;

    let world = World::new().await;
    let client = world.serve().await;
    let rules = json!([{"tool": "*", "action": "allow"}, {"tool": "task", "action": "ask"}]);
    let session = client.session(json!({"mode": "build", "rules": rules})).await;
    let quick =
        json!({"description": "b", "subagent_type": "general", "prompt": world.model.script([bash("touch .git/go")])});
    client.send(&session, &world.model.script([task(&world, "general", [bash(GATED)]).and(call("task", quick))])).await;
    let both = async || Some(client.get(&session).await["pending_permissions"].take()).filter(|it| !it[1].is_null());
    for request in until("both ask", both).await.as_array().unwrap() {
        client.post(&format!("/permissions/{}/respond", text(&request["id"])), json!({"decision": "allow_once"})).await;
        world.wait_for_file(".git/count").await;
    }
    assert_eq!(client.answer(&session).await, "end");
}
