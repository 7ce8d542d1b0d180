//! A gate run's cost, budget and sessions, and what it shows of a provider's outage.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::gated::{DOCUMENT, Gated, REVIEW, done, open, pausing, testing};
use crate::model::{Fault, bash};
use crate::tmux::Tmux;
use crate::world::until;

/// A repository with one commit to push, whose model costs a dollar for each request.
async fn priced(max_cost_usd: Option<f64>) -> Gated {
    let mut settings = testing("true");
    max_cost_usd.into_iter().for_each(|max| settings["max_cost_usd"] = json!(max));
    let mut gated = Gated::new(settings).await;
    gated.world.settings["provider"]["local"]["models"]["m"] = json!({"cost": {"input": 0, "output": 500_000}});
    gated.change("a", "new\n");
    gated
}

async fn stats(gated: &Gated, flags: &[&str]) -> Value {
    serde_json::from_str(&gated.sprag(&[&["stats", "--format", "json"], flags].concat()).await.stdout).unwrap()
}

#[tokio::test]
async fn a_run_has_a_cost_and_sessions_that_outlive_it_until_retention_takes_them() {
    let gated = priced(None).await;
    gated.model.on(REVIEW, [bash("echo looked closely"), done()]);
    gated.push().await;
    let status = gated.reach("passed").await;
    until("the worker ends", async || (!gated.run_folder(1).join("pid").exists()).then_some(())).await;
    assert_eq!((&status["cost_usd"], &status["tasks"][0]["known_cost_usd"]), (&json!(3.0), &json!(2.0)), "{status:#}");
    let session = status["tasks"][0]["session"].as_str().unwrap();
    let text = gated.gate(&["status"]).await.stdout;
    assert!(text.contains("Cost: $3.0000") && text.contains(session), "{text}");
    let shown = gated.sprag(&["session", "show", session]).await;
    assert!(shown.stdout.contains("looked closely"), "{shown:?}");
    assert!(gated.sprag(&["session", "list", "--all"]).await.stdout.contains("Gate run 1 of topic: review"));
    for flags in [&[][..], &["--all"]] {
        let stats = stats(&gated, flags).await;
        assert_eq!((&stats["sessions"], &stats["total"]["cost_usd"]), (&json!(2), &json!(3.0)), "{stats:#}");
        assert_eq!(stats["gate"], json!({"runs": 1, "cost_usd": 3.0, "known_cost_usd": 3.0}));
    }
    let continued = gated.sprag(&["run", "-c", "go on"]).await;
    assert!(continued.code != 0 && gated.model.requests().len() == 3, "{continued:?}");

    assert_eq!(gated.sprag(&["gc", "--older-than", "0"]).await.code, 0);
    assert_eq!(stats(&gated, &["--all"]).await["sessions"], 0);
    assert_eq!(gated.status().await["cost_usd"], 3.0);
}

#[tokio::test]
async fn a_task_counts_once_across_a_killed_worker_and_counts_when_cancelled() {
    let gated = priced(None).await;
    gated.model.on(REVIEW, [bash(&pausing("review")), done()]);
    gated.model.on(DOCUMENT, [bash(&pausing("document")), done()]);
    gated.push().await;
    gated.wait_outside("review").await;
    until("a cost", async || (gated.status().await["cost_usd"] == 1.0).then_some(())).await;
    gated.kill_worker(1).await;
    gated.put("../review.go", "");
    until("the next task", async || {
        gated.status().await;
        gated.outside("document")
    })
    .await;
    gated.kill_worker(1).await;
    gated.gate(&["respond", "abort"]).await;
    let status = gated.reach("cancelled").await;
    assert_eq!((&status["cost_usd"], gated.model.requests().len()), (&json!(3.0), 3), "{status:#}");
    assert_eq!(status["usage"], stats(&gated, &[]).await["total"]["tokens"]);
}

#[tokio::test]
async fn a_spent_budget_stops_the_agent_and_holds_the_run_until_a_person_renews_it() {
    let mut gated = priced(Some(50.0)).await;
    gated.world.settings["gate"] = json!({"max_cost_usd": 2});
    gated.model.on(REVIEW, [bash("true"), bash("echo 2"), bash("echo 3"), done()]);
    gated.push().await;
    let status = gated.reach("waiting").await;
    assert_eq!((open(&status), &status["cost_usd"]), (vec!["review-1"], &json!(2.0)), "{status:#}");
    assert!(status["findings"].to_string().contains("the budget of $2 is spent"), "{status:#}");

    // This review fits exactly, which leaves nothing for the next task.
    gated.model.on(REVIEW, [bash("true"), done()]);
    gated.gate(&["respond", "retry"]).await;
    let status = gated.reach("waiting").await;
    assert_eq!((open(&status), gated.asked(DOCUMENT).len()), (vec!["document-1"], 0), "{status:#}");
    gated.gate(&["respond", "retry"]).await;
    assert_eq!(gated.reach("passed").await["cost_usd"], 5.0);
}

#[tokio::test]
async fn an_outside_agents_cost_is_its_own_figure_or_unknown_which_a_budget_does_not_take_for_zero() {
    for (stated, state, total) in [(json!(0.25), "passed", json!(0.5)), (Value::Null, "waiting", Value::Null)] {
        let mut gated = priced(Some(10.0)).await;
        let result = json!({"type": "result", "subtype": "success", "total_cost_usd": stated,
            "usage": {"input_tokens": 7}, "structured_output": {"findings": []}});
        let program = gated.root.join("bin/claude");
        gated.put(&program, format!("#!/bin/sh\ncat >/dev/null\necho '{result}'\n"));
        std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
        gated.world.env.push(("PATH", format!("{}/bin:{}", gated.root.display(), std::env::var("PATH").unwrap())));
        gated.world.settings["gate"] = json!({"agent": "claude"});
        gated.push().await;
        let status = gated.reach(state).await;
        assert_eq!((&status["cost_usd"], &stats(&gated, &[]).await["gate"]["cost_usd"]), (&total, &total));
        assert_eq!(status["findings"].to_string().contains("cost is unknown"), total.is_null(), "{status:#}");
    }
}

#[tokio::test]
async fn an_outage_shows_with_its_cause_and_the_next_attempt() {
    let gated = priced(None).await;
    gated.model.on(REVIEW, [done().after(Fault::Status(503, 1_800_000))]);
    gated.push().await;
    let status = until("an outage", async || Some(gated.status().await).filter(|it| it["outage"].is_object())).await;
    assert!(status["outage"]["cause"].as_str().unwrap().contains("503"), "{status:#}");
    assert!(status["outage"]["next_attempt_at"].as_u64() >= Some(status["created_at"].as_u64().unwrap() + 1_800_000));
    gated.kill_worker(1).await;
    let text = gated.gate(&["status"]).await.stdout;
    assert!(text.contains("next attempt in 3") && text.contains("503"), "{text}");
    let tmux = Tmux::open(&gated, 100, 24);
    tmux.see("shell>").await;
    tmux.enter("sprag gate");
    tmux.see("Waiting for the provider, next attempt in 3").await;
    gated.gate(&["respond", "abort"]).await;
    assert_eq!(gated.reach("cancelled").await["outage"], Value::Null);
}
