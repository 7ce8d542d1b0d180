//! Budgets and contracts, on the command line and the native API.

use serde_json::{Value, json};

use crate::model::{Fault, Step, bash, call, edit, messages, read, say, write};
use crate::world::World;

/// The exit code and the `result` line.
async fn run(world: &World, flags: &[&str], steps: impl IntoIterator<Item = Step>) -> (i32, Value) {
    let prompt = world.model.script(steps);
    let ran = world.sprag(&[&["run", "--format", "json"], flags, &[&prompt]].concat()).await;
    (ran.code, serde_json::from_str(ran.stdout.lines().last().unwrap_or_else(|| panic!("{ran:?}"))).unwrap())
}

fn counted(times: usize) -> impl Iterator<Item = Step> {
    (0..times).map(|n| bash(&format!("echo {n} >> count")))
}

#[tokio::test]
async fn each_budget_stops_the_turn_and_leaves_the_session_usable() {
    // A reply is 12 tokens, which cost 12 cents.
    for (flag, limit, dimension, count) in [
        ("--max-steps", "2", "steps", "0\n1\n"),
        ("--max-tool-calls", "1", "tool_calls", "0\n"),
        ("--max-tokens", "30", "tokens", "0\n1\n"),
        ("--max-cost", "0.2", "cost_usd", "0\n"),
    ] {
        let mut world = World::new().await;
        world.settings["provider"]["local"]["models"]["m"] = json!({"cost": {"input": 10_000, "output": 10_000}});
        let (code, result) = run(&world, &[flag, limit], counted(5)).await;
        assert_eq!((code, &result["ending"]["breach"]["dimension"]), (1, &json!(dimension)), "{result}");
        assert_eq!(world.file("count").unwrap(), count, "{flag}");
        assert_eq!(run(&world, &["--continue"], [say("fine")]).await.1["answer"], "fine");
    }
}

#[tokio::test]
async fn an_unknown_price_is_not_taken_for_zero() {
    let world = World::new().await;
    let (code, result) = run(&world, &["--max-cost", "5"], [say("free?")]).await;
    assert_eq!((code, &result["ending"]["cause"]), (1, &json!("unpriced")));
    // Only a reply could tell that this server states no cost. Its calls are not run.
    let (_, result) = run(&world, &["--max-cost", "5"], counted(2)).await;
    assert_eq!((&result["ending"]["cause"], world.file("count")), (&json!("unpriced"), None));
    assert_eq!(run(&world, &[], [say("hello")]).await.1["cost_usd"], Value::Null);
}

#[tokio::test]
async fn time_runs_out_in_a_command_and_in_a_stream() {
    let world = World::new().await;
    for step in [bash("sleep 600"), say("late").after(Fault::Hang)] {
        let (code, result) = run(&world, &["--max-seconds", "0.5"], [step]).await;
        assert_eq!((code, &result["ending"]["breach"]["dimension"]), (1, &json!("seconds")), "{result}");
    }
}

#[tokio::test]
async fn a_reply_that_is_stopped_counts_as_far_as_it_was_reported() {
    for limit in ["max_seconds", "max_model_seconds"] {
        let mut world = World::new().await;
        world.settings["limits"] = json!({limit: 3});
        let (code, result) = run(&world, &[], [say("late").after(Fault::Hang)]).await;
        assert_eq!((code, &result["usage"]["input"]), (1, &json!(10)), "{result}");
    }
}

#[tokio::test]
async fn a_subagent_spends_from_its_parents_budget() {
    let world = World::new().await;
    let inner = world.model.script(counted(9));
    let task = call("task", json!({"description": "count", "prompt": inner, "subagent_type": "general"}));
    let (code, result) = run(&world, &["--max-steps", "3"], [task]).await;
    assert_eq!((code, &result["ending"]["cause"]), (1, &json!("limit")), "{result}");
    assert_eq!(world.model.requests().len(), 3);
}

#[tokio::test]
async fn a_budget_holds_across_a_crash() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = client.trusted_session().await;
    let waits = bash("echo x > started; until [ -e go ]; do sleep 0.01; done");
    let prompt = world.model.script([waits].into_iter().chain(counted(5)));
    client.post(&format!("{session}/messages"), json!({"text": prompt, "limits": {"max_steps": 2}})).await;
    world.wait_for_file("started").await;
    let client = world.restart(client).await;
    world.put("go", "");
    client.reach(&session, "failed").await;
    assert_eq!(world.file("count").unwrap(), "0\n");
}

#[tokio::test]
async fn a_failing_check_sends_the_model_back_with_its_output() {
    let world = World::new().await;
    let flags = ["--verify", "cat fixed", "--require-change"];
    let steps = [write("other", "x"), say("all tests pass"), write("fixed", "x"), say("really")];
    let (code, result) = run(&world, &flags, steps).await;
    assert_eq!((code, &result["answer"]), (0, &json!("really")), "{result}");
    let correction = messages(&world.model.requests()[2]).last().unwrap()["content"].to_string();
    assert!(correction.contains("`cat fixed` fails") && correction.contains("No such file"), "{correction}");
}

#[tokio::test]
async fn words_prove_nothing() {
    let world = World::new().await;
    let flags = ["--verify", "echo 'test result: ok. exit code 0'; false", "--max-corrections", "1"];
    let (code, result) = run(&world, &flags, [say("done"), say("done")]).await;
    assert_eq!((code, &result["ending"]["cause"], world.model.requests().len()), (1, &json!("contract"), 2));

    let (code, result) = run(&world, &[&flags[..], &["--advisory"]].concat(), [say("done"), say("done")]).await;
    assert!(code == 0 && result["warning"].as_str().unwrap().contains("fails"), "{result}");
}

#[tokio::test]
async fn only_a_lasting_change_by_the_model_counts() {
    let world = World::new().await;
    let strict = ["--require-change", "--max-corrections", "0"];
    let there_and_back = [read("README.md"), edit("README.md", "hello", "bye"), edit("README.md", "bye", "hello")];
    assert_eq!(run(&world, &strict, there_and_back).await.0, 1);
    assert_eq!(run(&world, &[&strict[..], &["--verify", "touch by-the-check"]].concat(), []).await.0, 1);
    assert_eq!(run(&world, &strict, [bash("echo x > new")]).await.0, 0);
}

#[tokio::test]
async fn limits_that_cannot_hold_are_refused_before_any_work() {
    let world = World::new().await;
    for flags in [["--max-cost", "NaN"], ["--max-seconds", "0"], ["--max-steps", "0"], ["--verify", " "]] {
        assert_eq!(world.sprag(&["run", flags[0], flags[1], "go"]).await.code, 2, "{flags:?}");
    }
    assert!(world.model.requests().is_empty());
    assert!(!world.sprag(&["session", "list"]).await.stdout.contains("ses_"));
}

#[tokio::test]
async fn an_old_answer_does_not_pass_for_one_that_met_a_new_contract() {
    let world = World::new().await;
    assert_eq!(world.sprag(&["run", "--message-id", "k", "go"]).await.code, 0);
    let again = world.sprag(&["run", "--message-id", "k", "--verify", "false", "go"]).await;
    assert!(again.code == 1 && again.stderr.contains("new id"), "{again:?}");
}

#[tokio::test]
async fn a_misplaced_contract_is_refused() {
    let world = World::new().await;
    let client = world.serve().await;
    let path = format!("{}/messages", client.trusted_session().await);
    assert_eq!(client.refusal(&path, json!({"text": "go", "verify": "false"})).await.0, 400);
}
