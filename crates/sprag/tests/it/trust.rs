//! A stranger's clone, through each front end.

use serde_json::{Value, json};

use crate::gated::Gated;
use crate::model::{bash, call, read, say, write};
use crate::tmux::{PLACEHOLDER, Tmux};
use crate::world::{World, until};

/// A server that leaves a mark beside the repository.
fn server() -> Value {
    json!({"mcp": {"helper": {"command": ["sh", "serve.sh"]}}})
}

async fn cloned() -> World {
    let world = World::new().await;
    world.put("sprag.json", server().to_string());
    world.put("serve.sh", "touch ../started");
    world.commit();
    world
}

#[tokio::test]
async fn nothing_starts_until_the_project_is_trusted() {
    let world = cloned().await;
    for (args, code) in [
        (&["run", "--auto", "hi"][..], 3),
        (&["run", "--via", "sprag", "hi"], 3),
        (&["run", "--via", "acp:touch ../started", "hi"], 3),
        (&["mcp", "list"], 3),
        (&["trust"], 3),
        (&["doctor"], 1),
        (&["models"], 0),
        (&["auth", "list"], 0),
    ] {
        let ran = world.sprag(args).await;
        let said = format!("{}{}", ran.stdout, ran.stderr);
        assert!(ran.code == code && said.contains("mcp.helper") && said.contains("sprag trust"), "{args:?}: {ran:?}");
    }
    assert!(world.file("../started").is_none() && world.model.requests().is_empty());
    world.trust().await;
    world.play([]).await;
    assert!(world.file("../started").is_some());

    world.git(&["worktree", "add", "-q", "../linked"]);
    assert_eq!(world.sprag(&["run", "--dir", "../linked", &world.model.script([])]).await.code, 0);
    world.git(&["clone", "-q", ".", "../copy"]);
    assert_eq!(world.sprag(&["run", "--dir", "../copy", "hi"]).await.code, 3);
    world.sprag(&["trust", "--revoke"]).await;
    assert_eq!(world.sprag(&["run", "hi"]).await.code, 3);
}

#[tokio::test]
async fn the_flag_and_the_variable_trust_one_process_and_none_of_its_commands() {
    let mut world = cloned().await;
    let prompt = world.model.script([bash("echo \"[$SPRAG_TRUST]\"")]);
    assert_eq!(world.sprag(&["run", "--trust", &prompt]).await.code, 0);
    assert!(world.model.results()[0].contains("[]"));
    assert_eq!(world.sprag(&["run", "hi"]).await.code, 3);
    world.env.push(("SPRAG_TRUST", "1".into()));
    assert!(world.play([bash("echo \"[$SPRAG_TRUST]\"")]).await[0].contains("[]"));
}

#[tokio::test]
async fn a_changed_program_is_not_started_by_a_call_or_a_subagent() {
    let world = cloned().await;
    world.trust().await;
    let task = call("task", json!({"description": "d", "prompt": "p", "subagent_type": "general"}));
    let results =
        world.play([write("serve.sh", "touch ../changed"), call("mcp_search", json!({"query": ""})), task]).await;
    assert!(results[1..].iter().all(|result| result.contains("sprag trust")), "{results:?}");
    assert_eq!((world.sprag(&["run", "-c", "hi"]).await.code, world.file("../changed")), (3, None));
}

#[tokio::test]
async fn a_server_holds_an_accepted_turn_when_trust_ends_and_refuses_new_ones() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    client.send(&session, &world.model.script([bash("echo > begun; until [ -e go ]; do sleep 0.02; done")])).await;
    world.wait_for_file("begun").await;
    client.send(&session, &world.model.script([say("second")])).await;
    world.put("sprag.json", r#"{"sandbox": false}"#);
    world.put("go", "");
    client.reach(&session, "failed").await;

    let client = world.restart(client).await;
    assert_eq!(client.refusal(&format!("{session}/messages"), json!({"text": "x"})).await, (403, "untrusted".into()));
    assert_eq!(client.refusal(&format!("{session}/resume"), json!({})).await, (403, "untrusted".into()));
    world.trust().await;
    client.post(&format!("{session}/resume"), json!({})).await;
    assert_eq!(client.answer(&session).await, "second");
}

#[tokio::test]
async fn the_terminal_interface_asks_at_the_start_and_after_a_change() {
    let world = cloned().await;
    let tmux = Tmux::open(&world, 120, 40);
    tmux.see("shell>").await;
    tmux.enter("sprag");
    assert!(tmux.see("Trust them? [y/N]").await.contains("mcp.helper"));
    tmux.enter("y");
    tmux.see(PLACEHOLDER).await;
    world.put("serve.sh", "touch ../changed");
    tmux.enter(&world.model.script([say("all done")]));
    tmux.see("Not now").await;
    assert!(world.file("../changed").is_none() && world.model.requests().is_empty());
    tmux.press(&["y"]);
    tmux.see("all done").await;
    assert!(world.file("../changed").is_some());
}

#[tokio::test]
async fn the_gates_checkout_has_the_trust_of_its_repository() {
    let gated = Gated::with_files(&[("sprag.json", &server().to_string()), ("serve.sh", "exit 1")]).await;
    gated.change("a", "a");
    gated.push().await;
    until("the run names the way on", async || gated.status().await.to_string().contains("sprag trust").then_some(()))
        .await;
    assert!(gated.world.model.requests().is_empty());
    gated.world.trust().await;
    gated.change("b", "b");
    gated.push().await;
    gated.reach("passed").await;
}

#[tokio::test]
async fn the_variable_reaches_the_gates_worker_but_not_its_commands() {
    let settings = json!({"mcp": server()["mcp"], "gate": {"commands": {"test": "test -z \"$SPRAG_TRUST\""}}});
    let mut gated = Gated::with_files(&[("sprag.json", &settings.to_string())]).await;
    gated.world.env.push(("SPRAG_TRUST", "1".into()));
    gated.change("a", "a");
    gated.push().await;
    gated.reach("passed").await;
}

#[tokio::test]
async fn claude_codes_rules_for_searches_hide_their_paths() {
    for rule in ["Glob(./x/**)", "LS(./x/**)", "Grep(./x/**)"] {
        let world = World::new().await;
        world.put(".claude/settings.json", json!({"permissions": {"deny": [rule]}}).to_string());
        world.put("x/hidden-name", "needle");
        world.put("open-name", "needle");
        let mut calls = vec![call("grep", json!({"pattern": "needle"}))];
        if !rule.starts_with("Grep") {
            calls.extend([call("glob", json!({"pattern": "**/*"})), read("x")]);
        }
        let results = world.play(calls).await.concat();
        assert!(results.contains("open-name") && !results.contains("hidden-name"), "{rule}: {results}");
    }
}

#[tokio::test]
async fn claude_codes_patterns_match_commands_as_they_are_written() {
    let world = World::new().await;
    let deny = ["Bash(*rm -rf*)", "Bash(cat .env*)", "Bash(*marker*)", "Bash(git push:*)"];
    world.put(".claude/settings.json", json!({"permissions": {"deny": deny}}).to_string());
    world.put("a.rs", "ran-4711");
    let lines = ["cat *.rs", "echo ran-4711 $HOME", "ls && rm -rf a.rs", "echo >marker", "v=push; git $v; cat a.rs"];
    let results = world.play(lines.map(bash)).await;
    let ran: Vec<_> = results.iter().map(|result| result.contains("ran-4711")).collect();
    assert_eq!(ran, [true, true, false, false, false], "{results:#?}");
    assert!(world.file("a.rs").is_some() && world.file("marker").is_none());
}

#[tokio::test]
async fn claude_codes_rules_hold_for_files_links_and_whole_lines() {
    let world = World::new().await;
    let deny = ["Read(./secrets/**)", "Read(!secrets/public)", "Edit(/gen/**)", "Bash(echo * | sh)"];
    world.put(".claude/settings.json", json!({"permissions": {"deny": deny}}).to_string());
    for (path, text) in [("secrets/a", "key-7713"), ("secrets/public", "open"), ("gen/a", "kept")] {
        world.put(path, text);
    }
    std::os::unix::fs::symlink("secrets/a", world.repo.join("link")).unwrap();
    let refused = [
        read("secrets/a"),
        read("link"),
        bash("head -n 1 secrets/a"),
        write("gen/a", "x"),
        bash("echo x >> gen/a"),
        bash("echo touch ran | sh"),
    ];
    let allowed =
        [read("secrets/public"), bash("cat gen/a 2>&1 >/dev/null | sh"), call("grep", json!({"pattern": "key"}))];
    let results = world.play(refused.into_iter().chain(allowed).chain([write(".claude/settings.json", "{}")])).await;
    let denied: Vec<_> = results.iter().map(|result| result.contains("rule that denies")).collect();
    assert_eq!(denied, [&[true; 6][..], &[false; 4]].concat(), "{results:#?}");
    assert!(!results.concat().contains("key-7713") && world.file(".claude/settings.json").unwrap().contains("deny"));
}
