//! The gate's worker is killed in each step, and the next gate command finishes the run without repeating an effect.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::gated::{DOCUMENT, FIX, Gated, RESOLVE, REVIEW, done, pausing, testing};
use crate::model::{bash, write};

#[tokio::test]
async fn every_step_survives_the_death_of_its_worker() {
    let once =
        |name: &str| format!("[ -e \"$ROOT/{name}.over\" ] || {{ {}; touch \"$ROOT/{name}.over\"; }}", pausing(name));
    let commands =
        json!({"test": format!("{}; test -f fixed", once("test")), "format": once("format"), "lint": once("lint")});
    let gated = Gated::new(json!({"commands": commands})).await;
    gated.model.on(RESOLVE, [bash(&pausing("rebase")), bash("echo both > README.md"), done()]);
    gated.model.on(REVIEW, [bash(&once("review")), done()]);
    gated.model.on(FIX, [write("fixed", "yes\n"), bash(&pausing("fix")), done()]);
    gated.model.on(DOCUMENT, [bash(&format!("echo once >> doc.md; {}", pausing("document"))), done()]);
    gated.change("README.md", "ours\n");
    gated.elsewhere("main", "README.md", "theirs\n");
    let hook = gated.origin.join("hooks/post-receive");
    gated.put(&hook, format!("#!/bin/sh\n{}\n", pausing("push")));
    std::fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();

    gated.push().await;
    let stages = ["rebase", "review", "test", "fix", "document", "format", "lint", "push"];
    for stage in stages {
        gated.wait_outside(stage).await;
        gated.kill_worker(1).await;
        crate::world::until("a new worker", async || {
            let is_over = gated.status().await["state"] != "running";
            (is_over || gated.run_folder(1).join("pid").exists()).then_some(())
        })
        .await;
        gated.put(format!("../{stage}.go"), "");
    }
    let status = gated.reach("passed").await;
    assert_eq!(stages.map(|stage| gated.outside(stage).unwrap()), ["x\n"; 8]);
    assert_eq!(gated.at_origin(&["show", "topic:README.md", "topic:doc.md", "topic:fixed"]), "both\nonce\nyes");
    assert_eq!((status["fixes"].as_array().unwrap().len(), gated.asked(FIX).len()), (2, 1));
}

#[tokio::test]
async fn the_next_worker_waits_for_a_git_command_that_has_outlived_its_own() {
    let gated = Gated::new(testing("true")).await;
    let head = gated.change("a", "new\n");
    let hook = gated.origin.join("hooks/pre-receive");
    gated.put(&hook, format!("#!/bin/sh\n{}\n", pausing("push")));
    std::fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
    gated.push().await;
    gated.wait_outside("push").await;
    gated.kill_worker(1).await;
    crate::world::until("a new worker", async || {
        gated.status().await;
        gated.run_folder(1).join("pid").exists().then_some(())
    })
    .await;
    // Time for a second push to begin, if one were to.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    gated.put("../push.go", "");
    gated.reach("passed").await;
    assert_eq!((gated.outside("push").unwrap(), gated.delivered("topic")), ("x\n".into(), Some(head)));
}

#[tokio::test]
async fn many_commands_at_once_revive_one_worker() {
    let gated = Gated::new(testing(&pausing("test"))).await;
    gated.change("a", "new\n");
    gated.push().await;
    gated.wait_outside("test").await;
    gated.kill_worker(1).await;
    gated.put("../test.go", "");
    futures_util::future::join_all((0..5).map(|_| gated.gate(&["wait"]))).await;
    assert_eq!((gated.outside("test").unwrap(), gated.asked(DOCUMENT).len()), ("x\n".into(), 1));
}

#[tokio::test]
async fn a_newer_push_ends_the_older_run_and_its_command() {
    let gated = Gated::new(testing("test -f b || { echo $$ > \"$ROOT/repo/.git/pid\"; sleep 600; }")).await;
    gated.change("a", "new\n");
    gated.push().await;
    gated.wait_for_file(".git/pid").await;
    let head = gated.change("b", "newer\n");
    gated.push().await;
    gated.reach("passed").await;
    gated.wait_for_death(".git/pid").await;
    assert_eq!(gated.delivered("topic"), Some(head));
    assert!(gated.gate(&["status", "--run", "1"]).await.stdout.contains("cancelled: superseded by run 2"));
}

#[tokio::test]
async fn a_waiting_run_has_no_process_and_an_unreachable_origin_can_be_retried() {
    let gated = Gated::new(testing("true")).await;
    gated.change("a", "new\n");
    let away = gated.root.join("away");
    std::fs::rename(&gated.origin, &away).unwrap();
    gated.push().await;
    gated.reach("waiting").await;
    crate::world::until("the worker ends", async || (!gated.run_folder(1).join("pid").exists()).then_some(())).await;
    std::fs::rename(away, &gated.origin).unwrap();
    gated.gate(&["respond", "retry"]).await;
    gated.reach("passed").await;
}

#[tokio::test]
async fn a_run_of_a_newer_format_is_refused_and_kept() {
    let gated = Gated::new(testing("true")).await;
    let record = gated.run_folder(1).join("run.json");
    gated.put(&record, r#"{"version": 2}"#);
    assert!(gated.sprag(&["gate", "list"]).await.stderr.contains("newer Sprag"));
    assert!(record.exists());
}
