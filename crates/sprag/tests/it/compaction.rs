//! Long sessions: compaction, and fallback models.

use serde_json::{Value, json};

use crate::model::{Fault, bash, call, messages, say, write};
use crate::narrow::{self, Interrupted};
use crate::world::{World, until};

#[tokio::test]
async fn five_hundred_steps_fit_a_small_window_through_restarts_and_a_change_of_vendor() {
    let mut world = World::new().await;
    let narrow = narrow::start(&mut world, 40_000, Some(40_000), 500).await;
    let mut client = world.serve().await;
    let session = client.trusted_session().await;
    // Killed in a step and in a compaction, with each vendor.
    for (goal, model, hang) in
        [(125, "chat/m", Some(60)), (250, "claude/m", None), (375, "claude/m", Some(300)), (500, "chat/m", None)]
    {
        narrow.lock().goal = goal;
        narrow.lock().hang = Some(hang);
        let message = json!({"text": format!("read on to {goal}"), "model": model});
        client.post(&format!("{session}/messages"), message).await;
        until("the request that hangs", async || narrow.lock().hang.is_none().then_some(())).await;
        client = world.restart(client).await;
        until("the turn's last request", async || {
            narrow.lock().last.as_ref()?.to_string().contains(&format!("mark-{}.", goal - 1)).then_some(())
        })
        .await;
        assert_eq!(client.answer(&session).await, format!("read {goal}"));
    }
    let snapshot = client.get(&session).await;
    let calls =
        snapshot["messages"].as_array().unwrap().iter().filter_map(|it| it["calls"][0]["input"]["filePath"].as_str());
    assert!(calls.eq((0..500).map(|n| format!("f{n}"))), "the log has each step once");
    let stage = narrow.lock();
    assert_eq!((&stage.refusals, stage.broken_prefixes), (&Vec::new(), 0));
    assert!((8..40).contains(&stage.summaries) && stage.signatures_seen > 250, "{}", stage.summaries);
    let last = stage.last.as_ref().unwrap().to_string();
    assert!(last.contains("read on to 125") && last.contains("read on to 500"), "the task is kept");
}

#[tokio::test]
async fn a_summary_is_asked_for_after_the_usual_prompt_only_if_that_is_cached() {
    for (model, caches) in [("chat/m", true), ("claude/m", true), ("chat/m", false)] {
        let mut world = World::new().await;
        let narrow = narrow::start(&mut world, 40_000, Some(40_000), 100).await;
        narrow.lock().goal = 100;
        narrow.lock().caches = caches;
        assert_eq!(world.sprag(&["run", "--model", model, "go"]).await.stdout, "read 100\n");
        assert_eq!(world.sprag(&["session", "compact"]).await.code, 0);
        let stage = narrow.lock();
        assert!(stage.summaries > 1 && stage.refusals.is_empty(), "{model}: {:?}", stage.refusals);
        assert_eq!(stage.cached_summaries, if caches { stage.summaries } else { 0 }, "{model}");
    }
}

#[tokio::test]
async fn a_model_that_will_not_stop_for_a_summary_is_given_the_transcript() {
    for (behaviour, wasted_replies) in
        [(Interrupted::ReadsOn, 1), (Interrupted::SaysNothing, 1), (Interrupted::Refuses, 0)]
    {
        let mut world = World::new().await;
        let narrow = narrow::start(&mut world, 40_000, Some(40_000), 70).await;
        narrow.lock().goal = 70;
        narrow.lock().caches = true;
        narrow.lock().when_interrupted = behaviour;
        let ran = world.sprag(&["run", "go"]).await;
        assert!(ran.stdout == "read 70\n" && ran.stderr.contains("Compacted"), "{behaviour:?}: {ran:?}");
        let paid_for = summaries_paid_for(&world).await;
        let stage = narrow.lock();
        assert_eq!((stage.cached_summaries, paid_for), (1, stage.summaries as u64 + wasted_replies), "{behaviour:?}");
    }
}

#[tokio::test]
async fn an_overflow_is_met_when_the_window_is_unknown_or_overstated() {
    for declared in [None, Some(1_000_000)] {
        let mut world = World::new().await;
        let narrow = narrow::start(&mut world, 10_000, declared, 40).await;
        narrow.lock().goal = 40;
        assert_eq!(world.sprag(&["run", "go"]).await.stdout, "read 40\n");
        assert!(narrow.lock().summaries > 0);
    }
}

#[tokio::test]
async fn a_history_far_larger_than_the_window_is_summed_up_in_requests_that_fit() {
    let mut world = World::new().await;
    let narrow = narrow::start(&mut world, 1_000_000, None, 101).await;
    narrow.lock().goal = 100;
    assert_eq!(world.sprag(&["run", "go"]).await.stdout, "read 100\n");
    narrow.lock().window = 10_000;
    narrow.lock().goal = 101;
    assert_eq!(world.sprag(&["session", "compact"]).await.code, 0);
    assert_eq!(world.sprag(&["run", "-c", "more"]).await.stdout, "read 101\n");
}

/// By the session's spend, which its budgets go by. The narrow model writes 20 tokens in every reply.
async fn summaries_paid_for(world: &World) -> u64 {
    let export: Value = world.sprag(&["session", "export"]).await.stdout.parse().unwrap();
    let steps =
        export["sessions"][0]["events"].as_array().unwrap().iter().filter(|it| it["payload"]["author"] == "model");
    let listed: Value = world.sprag(&["session", "list", "--format", "json"]).await.stdout.parse().unwrap();
    listed[0]["usage"]["output"].as_u64().unwrap() / 20 - steps.count() as u64
}

#[tokio::test]
async fn a_summary_that_frees_nothing_is_paid_for_once_and_tried_again_when_there_is_more_to_free() {
    let mut world = World::new().await;
    let narrow = narrow::start(&mut world, 40_000, Some(40_000), 30).await;
    // The system prompt alone reaches the reserve, and the summary is as long as it may be.
    world.settings["compaction"] = json!({"reserved": 20_000});
    world.settings["agent"] = json!({"build": {"prompt": "rule ".repeat(16_000)}});
    narrow.lock().summary = Some("word ".repeat(5000));
    narrow.lock().goal = 14;
    let ran = world.sprag(&["run", "go"]).await;
    assert!(ran.stdout == "read 14\n" && !ran.stderr.contains("Compacted"), "{ran:?}");
    assert_eq!(summaries_paid_for(&world).await, 1);
    assert_eq!(narrow.lock().summaries, 1);

    narrow.lock().summary = None;
    narrow.lock().goal = 30;
    let ran = world.sprag(&["run", "-c", "more"]).await;
    assert!(ran.stdout == "read 30\n" && ran.stderr.contains("Compacted"), "{ran:?}");
}

#[tokio::test]
async fn a_compaction_on_request_that_wrote_nothing_can_be_resumed() {
    let world = World::new().await;
    world.play([bash("seq 1000 3000")]).await;
    world.model.on("Write the new summary", [say("<think>hm</think>")]);
    assert_eq!(world.sprag(&["session", "compact"]).await.code, 1);
    world.model.on("Write the new summary", [say("the gist")]);
    assert!(world.sprag(&["session", "resume"]).await.stderr.contains("Compacted"));
}

#[tokio::test]
async fn a_useless_summary_changes_nothing_and_ends_in_one_error() {
    let mut world = World::new().await;
    let narrow = narrow::start(&mut world, 10_000, Some(10_000), 30).await;
    narrow.lock().goal = 30;
    narrow.lock().summary = Some(narrow::CUT_THOUGHT.into());
    let ran = world.sprag(&["run", "go"]).await;
    assert!(ran.code == 1 && ran.stderr.contains("empty summary"), "{ran:?}");
    assert!(!world.sprag(&["session", "show"]).await.stdout.contains("compacted"));
    assert_eq!(summaries_paid_for(&world).await, 1);
    narrow.lock().summary = None;
    assert_eq!(world.sprag(&["session", "resume"]).await.stdout, "read 30\n");

    let asked = narrow.lock().summaries;
    let ran = world.sprag(&["run", "-c", &"long ".repeat(20_000)]).await;
    assert!(ran.code == 1 && ran.stderr.matches("does not fit").count() == 1, "{ran:?}");
    assert_eq!(narrow.lock().summaries, asked);
    assert_eq!(world.sprag(&["run", "-c", "short"]).await.stdout, "read 30\n");
    assert!(narrow.lock().refusals.is_empty());
}

#[tokio::test]
async fn compaction_keeps_the_task_the_todos_and_the_changed_files_and_can_be_undone() {
    let world = World::new().await;
    let todo = |content, status| json!({"content": content, "status": status, "priority": "low"});
    let todos = call("todowrite", json!({"todos": [todo("paint it", "pending"), todo("sand it", "completed")]}));
    world.play([todos, write("door.txt", "x"), bash("seq 1000 3000")]).await;
    let prompt = async |text| {
        assert_eq!(world.sprag(&["run", "-c", text]).await.code, 0);
        Value::from(messages(&world.model.requests().pop().unwrap())).to_string()
    };
    world.model.on("Write the new summary", [say("the gist")]);
    assert_eq!(world.sprag(&["run", "-c", "--command", "compact"]).await.code, 0);
    world.model.on("next", [say("fine")]);
    let after = prompt("next").await;
    assert!(["the gist", "[task 0]", "paint it", "door.txt"].iter().all(|kept| after.contains(kept)), "{after}");
    assert!(!after.contains("sand it") && !after.contains("2000"), "{after}");

    for _ in 0..2 {
        assert_eq!(world.sprag(&["session", "undo"]).await.code, 0);
    }
    let undone = prompt("next again").await;
    assert!(undone.contains("2000") && !undone.contains("the gist"), "{undone}");
}

#[tokio::test]
async fn opencodes_clients_can_summarize_and_a_fork_stays_compacted() {
    let world = World::new().await;
    let client = world.serve().await;
    let session = format!("/session/{}", client.post("/session", json!({"title": "t"})).await["id"].as_str().unwrap());
    let text = |text: &str| json!({"parts": [{"type": "text", "text": text}]});
    client.post(&format!("{session}/message"), text(&world.model.script([bash("seq 1000 3000")]))).await;
    world.model.on("Write the new summary", [say("the gist")]);
    let mut events = client.events("/event").await;
    assert_eq!(
        client.post(&format!("{session}/summarize"), json!({"providerID": "local", "modelID": "m"})).await,
        true
    );
    events.through("session.compacted").await;
    let listed = client.get(&format!("{session}/message")).await;
    assert_eq!((&listed[3]["parts"][0]["type"], &listed[4]["info"]["summary"]), (&json!("compaction"), &json!(true)));

    let fork = client.post(&format!("{session}/fork"), json!({})).await;
    world.model.on("next", [say("fine")]);
    client.post(&format!("/session/{}/message", fork["id"].as_str().unwrap()), text("next")).await;
    let request = world.model.requests().pop().unwrap()["messages"].to_string();
    assert!(request.contains("the gist") && !request.contains("2000"), "{request}");
}

#[tokio::test]
async fn a_fallback_model_goes_on_where_the_first_failed() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"] = json!({"m": {}, "second": {}, "third": {}});
    world.settings["fallback_models"] = json!(["nowhere/x", "local/m", "local/second", "local/third"]);
    let refused = Fault::Status(401, 0);
    world.play([bash("echo x >> count"), bash("echo y >> count").after(refused).after(refused)]).await;
    let models =
        || world.model.requests().iter().map(|it| it["model"].as_str().unwrap().to_owned()).collect::<Vec<_>>();
    assert_eq!((models().join(" "), world.file("count").unwrap()), ("m m second third third".into(), "x\ny\n".into()));

    let hopeless = world.model.script([say("no").after(refused).after(refused).after(refused)]);
    assert_eq!(world.sprag(&["run", "-c", &hopeless]).await.code, 1);
    assert_eq!(models()[5..], ["m", "second", "third"]);
}

#[tokio::test]
async fn a_loop_that_fills_the_window_is_still_stopped() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"]["m"] = json!({"limit": {"context": 8192, "output": 1000}});
    // Each compaction leaves the task and no reply, so the model starts over.
    let prompt = world.model.script([bash("echo x >> count; seq 10000 14000")]);
    world.model.on("Write the new summary", [say("the gist")]);
    let ran = world.sprag(&["run", &prompt]).await;
    assert!(ran.stderr.contains("Compacted") && ran.stderr.contains("repeats earlier calls"), "{ran:?}");
    assert_eq!(world.file("count").unwrap(), "x\nx\n");
}
