//! A host's calls: their receipts, and the budgets and contracts that they count towards.

use serde_json::{Value, json};

use crate::bridge_host::{Events, user, with};
use crate::model::{Fault, bash, call, read, say, write};
use crate::world::{API_KEY, World, until};

fn passed() -> Value {
    json!({"status": "passed", "level": "focused", "kind": "test", "command": "pytest", "exit_code": 0, "collected_tests": 3})
}

fn strict(field: &str) -> Value {
    json!({field: true, "max_completion_corrections": 0})
}

fn termination(events: &Events) -> &Value {
    assert_eq!(events.one("error")["details"]["termination"], events.one("finish")["termination"]);
    &events.one("finish")["termination"]
}

#[tokio::test]
async fn a_call_reaches_the_host_as_the_model_wrote_it_and_is_not_run_here() {
    let world = World::new().await;
    let asked = world.chat(&[user(&world.model.script([bash("rm README.md")]))]).await.ends("tool_calls");
    let call = asked.one("tool_call");
    assert_eq!((&call["args"], &call["metadata"]["kind"]), (&json!({"command": "rm README.md"}), &json!("host_tool")));
    world.chat(&[asked.receipt(json!({"result": "refused", "exit_code": 3}))]).await.ends("stop");
    assert_eq!(world.model.results(), ["refused\n[Exit code 3]"]);
    assert!(world.file("README.md").is_some());
}

#[tokio::test]
async fn a_call_that_no_host_could_run_goes_back_to_the_model() {
    let world = World::new().await;
    let prompt = world.model.script([call("fly", json!({})).and(call("bash", json!("{oops")))]);
    assert!(world.chat(&[user(&prompt)]).await.ends("stop").all("tool_call").is_empty());
    let results = world.model.results();
    assert!(results[0].contains("no tool fly") && results[1].contains("not a JSON object"), "{results:?}");
}

#[tokio::test]
async fn what_the_model_is_told_of_a_result() {
    let world = World::new().await;
    let svg = json!([{"mime": "image/svg+xml", "url": "data:image/svg+xml;base64,AAAA"}]);
    let restored = json!({"result": "ok", "workspace": {"policy_violations": ["a"], "restored_paths": ["a"]}});
    for (fields, told) in [
        (json!({"result": {"result": "bare"}}), "bare"),
        (json!({"result": {"rows": 2}}), r#"{"rows":2}"#),
        (json!({"result": ""}), "(no output)"),
        (json!({"result": {"result": "some", "truncated": true}}), "[This result is incomplete.]\nsome"),
        (json!({"result": restored}), "ok\n[a may not be changed, and the host has put that back.]"),
        (json!({"content": format!("KEY={API_KEY}")}), "KEY=[secret hidden]"),
        (
            json!({"attachments": svg}),
            "done\n[An attachment of type image/svg+xml cannot be shown: it is not a PNG, JPEG, GIF or WebP image, or a PDF.]",
        ),
    ] {
        let asked = world.chat(&[user(&world.model.script([read("a")]))]).await;
        world.chat(&[with(asked.result("done"), fields)]).await.ends("stop");
        assert_eq!(world.model.results().last().unwrap(), told);
    }
    let asked = world.chat(&[user(&world.model.script([read("a")]))]).await;
    world.chat_with(&[asked.result("éééééé")], json!({"max_external_result_bytes": 6})).await.ends("stop");
    assert_eq!(world.model.results().last().unwrap(), "[This result is incomplete.]\né\n[8 bytes left out]\né");
}

#[tokio::test]
async fn a_change_counts_if_it_is_on_the_disk_whatever_the_receipt_says() {
    let world = World::new().await;
    let claim =
        json!({"effect": {"changed": true, "scope": "workspace"}, "workspace": {"root": world.repo, "created": ["a"]}});
    for field in ["require_workspace_mutation", "require_observed_effect"] {
        let asked = world.chat_with(&[user(&world.model.script([write("a", "x")]))], strict(field)).await;
        let events = world.chat(&[asked.receipt(claim.clone())]).await.ends("completion_contract_unmet");
        assert_eq!(termination(&events)["diagnostics"]["unmet"], json!([field.trim_start_matches("require_")]));
    }
    let prompt = world.model.script([write("a", "x"), read("a")]);
    let asked = world.chat_with(&[user(&prompt)], strict("require_workspace_mutation")).await;
    world.put("a", "x");
    let asked = world.chat(&[asked.result("nothing to report")]).await.ends("tool_calls");
    assert_eq!(world.chat(&[asked.result("x")]).await.ends("stop").usage()["changed_paths"], json!(["a"]));

    let asked =
        world.chat_with(&[user(&world.model.script([bash("deploy")]))], strict("require_observed_effect")).await;
    world.chat(&[asked.receipt(json!({"effect": {"changed": true, "scope": "external"}}))]).await.ends("stop");
}

#[tokio::test]
async fn a_receipt_for_another_root_is_refused_and_the_call_stays_pending() {
    let world = World::new().await;
    let asked = world.chat(&[user(&world.model.script([bash("ls")]))]).await;
    let from = |root| asked.receipt(json!({"result": "a", "workspace": {"root": root}}));
    world.chat(&[from(world.root.join("home"))]).await.ends("receipt_refused");
    assert_eq!(world.model.requests().len(), 1);
    std::os::unix::fs::symlink(&world.repo, world.root.join("link")).unwrap();
    world.chat(&[from(world.root.join("link"))]).await.ends("stop");
}

#[tokio::test]
async fn a_refused_receipt_in_the_history_does_not_bar_the_next_prompt() {
    let world = World::new().await;
    let prompt = user(&world.model.script([bash("ls")]));
    let asked = world.chat(std::slice::from_ref(&prompt)).await;
    let history = [prompt, asked.reply(), asked.receipt(json!({"workspace": {"root": "/"}})), user("go on")];
    world.chat_with(&history[..3], json!({"session_id": "lost"})).await.ends("receipt_refused");
    world.chat(&history).await.ends("stop");
}

#[tokio::test]
async fn a_repeated_result_gets_the_same_response_and_the_model_is_not_asked_again() {
    let world = World::new().await;
    let first = world.chat(&[user(&world.model.script([bash("one"), bash("two")]))]).await;
    let second = world.chat(&[first.result("1")]).await.ends("tool_calls");
    assert_eq!(world.chat(&[first.result("other")]).await.reply(), second.reply());
    for _ in 0..2 {
        assert_eq!(world.chat(&[second.result("2")]).await.ends("stop").text(), "end");
    }
    assert_eq!((world.model.requests().len(), world.model.results()), (3, vec!["1".into(), "2".into()]));
}

#[tokio::test]
async fn an_unanswered_call_is_closed_by_its_siblings_result_or_the_next_prompt() {
    let world = World::new().await;
    let asked = world.chat(&[user(&world.model.script([bash("one").and(bash("two")), bash("three")]))]).await;
    let second = json!({"role": "tool", "tool_call_id": asked.all("tool_call")[1]["tool_call_id"], "content": "2"});
    let asked = world.chat(&[second]).await.ends("tool_calls");
    world.chat(&[user("not that")]).await.ends("stop");
    let results = world.model.results();
    assert!(results[0].contains("no result") && results[1] == "2" && results[2].contains("No result"), "{results:?}");
    world.chat(&[asked.result("too late")]).await.ends("cancel");
}

#[tokio::test]
async fn a_violation_that_stands_ends_the_turn_but_not_the_session() {
    let world = World::new().await;
    let asked = world.chat(&[user(&world.model.script([bash("touch locked")]))]).await;
    let receipt = asked.receipt(json!({"workspace": {"policy_violations": ["locked"]}}));
    assert_eq!(
        termination(&world.chat(&[receipt]).await.ends("execution_policy_violation"))["dimension"],
        "workspace_policy"
    );
    world.chat(&[user("go on")]).await.ends("stop");
}

#[tokio::test]
async fn only_a_whole_passed_check_by_a_command_that_can_fail_counts() {
    let world = World::new().await;
    for (command, claim, counts) in [
        ("pytest", json!({}), true),
        // The check of the turn before is no evidence for these.
        ("echo \"3 passed\" # pytest", json!({}), false),
        ("pytest || true", json!({}), false),
        ("pytest", json!({"exit_code": 1}), false),
        ("pytest", json!({"exit_code": null}), false),
        ("pytest", json!({"collected_tests": 0}), false),
        ("pytest", json!({"timed_out": true}), false),
        ("pytest", json!({"truncated": true}), false),
        ("pytest", json!({"level": "full"}), false),
    ] {
        let prompt = user(&world.model.script([bash(command)]));
        let asked = world.chat_with(&[prompt], strict("require_focused_verification")).await;
        let events = world.chat(&[asked.receipt(json!({"verification": with(passed(), claim)}))]).await;
        events.ends(if counts { "stop" } else { "completion_contract_unmet" });
    }
}

#[tokio::test]
async fn a_change_after_the_check_voids_it_also_in_a_rebuilt_history() {
    let world = World::new().await;
    let fields = strict("require_focused_verification");
    let prompt = user(&world.model.script([bash("pytest"), write("a", "x")]));
    let check = world.chat_with(std::slice::from_ref(&prompt), fields.clone()).await;
    let receipt = check.receipt(json!({"verification": passed()}));
    let change = world.chat(std::slice::from_ref(&receipt)).await;
    assert_eq!(change.usage()["focused_verification_status"], "passed");
    world.put("a", "x");
    let history = [prompt, check.reply(), receipt, change.reply(), change.result("ok")];
    for session in ["s", "lost"] {
        world
            .chat_with(&history, with(fields.clone(), json!({"session_id": session})))
            .await
            .ends("completion_contract_unmet");
    }
}

#[tokio::test]
async fn sprag_runs_the_verify_command_itself_and_sends_the_model_back() {
    let world = World::new().await;
    let prompt = user(&world.model.script([say("done"), write("a", "x"), say("now done")]));
    let asked = world.chat_with(&[prompt], json!({"verify_command": "cat a"})).await.ends("tool_calls");
    assert!(world.heard()[2].contains("`cat a` fails"), "{:?}", world.heard());
    world.put("a", "x");
    let events = world.chat(&[asked.result("ok")]).await.ends("stop");
    assert_eq!((&*events.text(), events.all("tool_call").len()), ("now done", 0));
    assert_eq!([&events.usage()["correction_count"], &events.usage()["tool_calls"]], [1, 1]);
    assert_eq!(events.usage()["focused_verification_status"], "passed");
}

#[tokio::test]
async fn an_advisory_contract_ends_with_a_warning_and_its_answers_are_parted() {
    let world = World::new().await;
    let fields = json!({"require_workspace_mutation": true, "verification_enforcement": "advisory"});
    let events = world.chat_with(&[user(&world.model.script([say("one"), say("two")]))], fields).await.ends("stop");
    assert_eq!(events.text(), "one\n\ntwo");
    assert_eq!(events.usage()["latest_completion_warning"], "no file has been changed");
}

#[tokio::test]
async fn a_budget_holds_across_processes_cannot_be_raised_and_ends_only_its_turn() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"]["m"] = json!({"cost": {"input": 100_000, "output": 0}});
    for (field, limit, code, reason) in [
        ("tool_budget", json!(1), "limit_exceeded", "tool_budget_exhausted"),
        ("max_turns", json!(1), "limit_exceeded", "turn_budget_exhausted"),
        ("max_total_tokens", json!(20), "token_budget_exhausted", "token_budget_exhausted"),
        ("max_cost_usd", json!(1.5), "cost_budget_exhausted", "cost_budget_exhausted"),
    ] {
        let prompt = user(&world.model.script([bash("one"), bash("two")]));
        let asked = world.chat_with(&[prompt], json!({field: limit})).await.ends("tool_calls");
        let events = world.chat_with(&[asked.result("1")], json!({field: 1000})).await.ends(code);
        assert_eq!([&termination(&events)["reason"], &termination(&events)["limit"]], [&json!(reason), &limit]);
        assert!(events.all("tool_call").is_empty(), "{events:?}");
    }
    world.chat(&[user(&world.model.script([]))]).await.ends("stop");
}

#[tokio::test]
async fn time_and_size_limits_are_typed_and_end_only_their_turn() {
    let world = World::new().await;
    for (fields, reason) in [
        (json!({"timeout_seconds": 0.05}), "model_timeout"),
        (json!({"wall_timeout_seconds": 0.05}), "deadline_exceeded"),
        (json!({"max_context_bytes": 10}), "context_budget_exhausted"),
    ] {
        let events = world.chat_with(&[user(&world.model.script([say("never").after(Fault::Hang)]))], fields).await;
        assert_eq!(termination(&events.ends(reason))["reason"], reason);
    }
    let unpriced = world.chat_with(&[user(&world.model.script([]))], json!({"max_cost_usd": 1})).await;
    assert_eq!(termination(&unpriced.ends("cost_unavailable"))["reason"], "cost_unavailable");
    world.chat(&[user(&world.model.script([]))]).await.ends("stop");
    until("the model's streams are closed", async || (world.model.open_streams() == 0).then_some(())).await;
}
