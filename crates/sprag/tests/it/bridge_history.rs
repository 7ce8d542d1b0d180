//! Sessions through the bridge: the host's history wins, and a process may die at any time.

use serde_json::{Value, json};

use crate::bridge_host::{Bridge, request, user, with};
use crate::model::{Fault, bash, say};
use crate::world::World;

/// Two whole turns, the first with a call.
async fn conversation(world: &World) -> Vec<Value> {
    let mut history = vec![user(&world.model.script([bash("ls"), say("one")]))];
    let asked = world.chat(&history).await.ends("tool_calls");
    history.extend([asked.reply(), asked.result("a.py")]);
    history.extend([world.chat(&history).await.reply(), user(&world.model.script([say("two")]))]);
    history.push(world.chat(&history).await.ends("stop").reply());
    history
}

fn delete_database(world: &World) {
    std::fs::remove_dir_all(world.root.join("home/.local/share/sprag")).unwrap();
}

#[tokio::test]
async fn sessions_in_one_folder_stay_apart_even_in_the_middle_of_a_turn() {
    let world = World::new().await;
    let prompt = world.model.script([bash("ls")]);
    let asked = world.chat(&[user(&prompt)]).await;
    world.put("sub/a", "x");
    for fields in [json!({"session_id": "child"}), json!({"cwd": "sub"}), json!({"new_session": true})] {
        world.chat_with(&[user("other")], fields).await.ends("stop");
        assert_eq!(world.heard(), ["other"]);
    }
    world.chat(&[asked.result("a.py")]).await.ends("stop");
    assert_eq!(world.heard(), [&prompt, "a.py"]);
}

#[tokio::test]
async fn a_session_that_sprag_named_goes_on_under_that_name() {
    let world = World::new().await;
    let first = world.chat_with(&[user("one")], json!({"session_id": null})).await;
    let id = &first.one("session_init")["session_id"];
    assert_eq!(&world.chat_with(&[user("two")], json!({"session_id": id})).await.one("session_init")["session_id"], id);
    assert_eq!(world.heard(), ["one", "end", "two"]);
}

#[tokio::test]
async fn a_history_that_agrees_keeps_what_only_sprag_knows() {
    let world = World::new().await;
    let mut history = vec![user(&world.model.script([say("one"), say("two")]))];
    let fields = json!({"require_workspace_mutation": true, "verification_enforcement": "advisory"});
    history.extend([world.chat_with(&history, fields).await.reply(), user("go on")]);
    world.chat(&history).await.ends("stop");
    assert!(world.heard()[2].contains("no file has been changed"), "{:?}", world.heard());
}

#[tokio::test]
async fn an_undo_or_an_edit_in_the_host_reaches_the_model() {
    let world = World::new().await;
    let mut history = conversation(&world).await;
    history.splice(4.., [user("instead")]);
    world.chat(&history).await.ends("stop");
    assert_eq!(world.heard(), ["[task 0]", "a.py", "one", "instead"]);

    history[2]["content"] = json!("[cleared]");
    world.chat(&history).await.ends("stop");
    assert_eq!(world.heard(), ["[task 0]", "[cleared]", "one", "instead"]);

    world.chat(&[user("What did we do?"), json!({"role": "assistant", "content": "summary"}), user("go on")]).await;
    assert_eq!(world.heard(), ["What did we do?", "summary", "go on"]);

    world.chat_with(&[user("afresh")], json!({"history": "full"})).await.ends("stop");
    assert_eq!(world.heard(), ["afresh"]);
}

#[tokio::test]
async fn a_deleted_database_is_rebuilt_between_turns_and_within_one() {
    let world = World::new().await;
    let mut history = conversation(&world).await;
    delete_database(&world);
    history.push(user(&world.model.script([bash("pwd"), bash("id"), say("three")])));
    for result in ["/repo", "me"] {
        let asked = world.chat(&history).await.ends("tool_calls");
        history.extend([asked.reply(), asked.result(result)]);
        delete_database(&world);
    }
    for _ in 0..2 {
        assert_eq!(world.chat(&history).await.ends("stop").text(), "three");
    }
    assert_eq!(world.heard(), ["[task 0]", "a.py", "one", "[task 1]", "two", "[task 2]", "/repo", "me"]);
    assert_eq!(world.model.requests().len(), 6);
}

#[tokio::test]
async fn the_text_of_a_rebuilt_turn_is_not_sent_back_to_the_host() {
    let world = World::new().await;
    let prompt = user(&world.model.script([say("Let me look.").and(bash("ls")), say("done")]));
    let asked = world.chat(std::slice::from_ref(&prompt)).await.ends("tool_calls");
    assert_eq!(asked.text(), "Let me look.");
    delete_database(&world);
    assert_eq!(world.chat(&[prompt, asked.reply(), asked.result("a.py")]).await.ends("stop").text(), "done");
}

#[tokio::test]
async fn a_rejection_that_comes_with_the_next_prompt_is_the_calls_result() {
    let world = World::new().await;
    let prompt = world.model.script([bash("rm -r src")]);
    let asked = world.chat(&[user(&prompt)]).await;
    world.chat(&[user(&prompt), asked.reply(), asked.result("rejected"), user("not that")]).await.ends("stop");
    assert_eq!(world.heard(), [&prompt, "rejected", "not that"]);
}

#[tokio::test]
async fn a_refused_attachment_in_the_history_does_not_bar_the_next_prompt() {
    let world = World::new().await;
    let zip = json!([{"mime": "application/zip", "url": "data:application/zip;base64,AAAA"}]);
    let history = [with(user("unpack this"), json!({"attachments": zip})), user("never mind")];
    world.chat(&history[..1]).await.ends("invalid_request");
    world.chat(&history).await.ends("stop");
    assert!(world.heard()[0].contains("left out"), "{:?}", world.heard());
}

#[tokio::test]
async fn a_process_may_be_killed_after_any_event() {
    for events in 0..=6 {
        let world = World::new().await;
        let mut history = vec![user(&world.model.script([bash("one"), bash("two"), say("all is done")]))];
        let fields = json!({"history": "full", "require_workspace_mutation": true, "tool_budget": 2});
        for command in ["one", "two"] {
            let asked = world.chat_twice(events, &history, fields.clone()).await.ends("tool_calls");
            assert_eq!(asked.one("tool_call")["args"]["command"], command);
            world.put(command, "x");
            history.extend([asked.reply(), asked.result(command)]);
        }
        let last = world.chat_twice(events, &history, fields).await.ends("stop");
        assert_eq!((&*last.text(), &last.usage()["changed_paths"]), ("all is done", &json!(["one", "two"])));
        assert_eq!(world.heard(), ["[task 0]", "one", "two"], "after {events} events");
    }
}

#[tokio::test]
async fn a_request_whose_process_died_in_the_models_reply_can_be_sent_again() {
    let world = World::new().await;
    let prompt = world.model.script([bash("ls").after(Fault::Hang), say("done").after(Fault::Hang)]);
    let asked = world.chat_twice(3, &[user(&prompt)], json!({})).await.ends("tool_calls");
    assert_eq!(world.chat_twice(3, &[asked.result("a.py")], json!({})).await.ends("stop").text(), "done");
    assert_eq!(world.heard(), [&prompt, "a.py"]);
}

#[tokio::test]
async fn the_stored_text_of_a_process_that_died_is_not_sent_again() {
    let mut world = World::new().await;
    world.env.push(("SPRAG_DEBUG", "1".into()));
    let prompt = [user(&world.model.script([say("done").after(Fault::Hang)]))];
    let mut bridge = Bridge::start(&world);
    bridge.send(&request(&prompt, json!({}))).await;
    while bridge.next().await["message"] != "text_streamed" {}
    bridge.process.kill().await.unwrap();
    assert_eq!(world.chat(&prompt).await.ends("stop").text(), "done");
}

#[tokio::test]
async fn a_request_that_the_provider_failed_can_be_sent_again() {
    let world = World::new().await;
    let away = Fault::Status(503, 24 * 60 * 60 * 1000);
    let prompt = world.model.script([bash("ls").after(away), say("done").after(away)]);
    assert_eq!(world.chat(&[user(&prompt)]).await.ends("llm_error").one("error")["retryable"], true);
    let asked = world.chat(&[user(&prompt)]).await.ends("tool_calls");
    world.chat(&[asked.result("a.py")]).await.ends("llm_error");
    assert_eq!(world.chat(&[asked.result("a.py")]).await.ends("stop").text(), "done");
    assert_eq!(world.heard(), [&prompt, "a.py"]);
}

#[tokio::test]
async fn a_new_prompt_cancels_the_turn_that_another_process_runs() {
    let world = World::new().await;
    let mut first = Bridge::start(&world);
    first.send(&request(&[user(&world.model.script([say("never").after(Fault::Hang)]))], json!({}))).await;
    first.read_to("text_delta").await;
    assert_eq!(world.chat(&[user(&world.model.script([]))]).await.ends("stop").text(), "end");
    first.read_to("finish").await.ends("cancel");
}

#[tokio::test]
async fn a_result_that_three_processes_get_at_once_counts_once() {
    let world = World::new().await;
    let first = world.chat(&[user(&world.model.script([bash("one"), bash("two")]))]).await;
    let result = [first.result("1")];
    let (a, b, c) = tokio::join!(world.chat(&result), world.chat(&result), world.chat(&result));
    assert_eq!([b.reply(), c.reply()], [a.reply(), a.reply()]);
    world.chat(&[a.result("2")]).await.ends("stop");
    assert_eq!(world.model.results(), ["1", "2"]);
}
