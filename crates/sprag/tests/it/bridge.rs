//! The bridge's wire: the handshake, bad lines, cancel, and requests that need no session.

use rustix::process::Signal;
use serde_json::json;

use crate::bridge_host::{Bridge, request, user, with};
use crate::model::{Fault, bash, call, messages, say};
use crate::world::{World, signal};

const CAPABILITIES: [&str; 5] = [
    "external_tool_receipts",
    "persistent_runtime_limits",
    "termination_reasons",
    "tool_approval_resume",
    "typed_verification_receipts",
];

#[tokio::test]
async fn the_ack_comes_first_in_the_hosts_version_and_usage_is_the_models() {
    let world = World::new().await;
    for (asked, given) in [("1.0", "1.1"), ("1.1", "1.1"), ("1.2", "1.2"), ("1.9", "1.2")] {
        let fields = json!({"protocol": {"version": asked, "required_capabilities": CAPABILITIES}, "session_id": null});
        let events = world.chat_with(&[user(&world.model.script([say("hi 世界")]))], fields).await.ends("stop");
        assert_eq!((&events.0[0]["type"], &events.0[0]["version"]), (&json!("protocol_ack"), &json!(given)));
        assert!(CAPABILITIES.iter().all(|name| events.0[0]["capabilities"].as_array().unwrap().contains(&json!(name))));
        assert!(events.0[1]["session_id"].is_string());
        assert_eq!(events.text(), "hi 世界");
        let usage = &events.one("finish")["usage"];
        assert_eq!([&usage["input"], &usage["output"], &events.usage()["input_tokens"]], [10, 2, 10]);
    }
}

#[tokio::test]
async fn a_refused_handshake_touches_nothing() {
    let world = World::new().await;
    let mut bridge = Bridge::start(&world);
    for (protocol, code, missing) in [
        (json!(null), "protocol_contract_required", json!(null)),
        (json!({"version": "2.0"}), "protocol_incompatible", json!([])),
        (json!({"version": "1.1", "required_capabilities": ["x"]}), "protocol_incompatible", json!(["x"])),
    ] {
        bridge.send(&request(&[user("hello")], json!({"protocol": protocol}))).await;
        let error = bridge.next().await;
        assert_eq!([&error["code"], &error["details"]["missing_capabilities"]], [&json!(code), &missing]);
        assert_eq!(error["retryable"], false);
    }
    assert_eq!(std::fs::read_dir(world.root.join("home")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_bad_or_oversized_line_costs_only_itself() {
    let world = World::new().await;
    let mut bridge = Bridge::start(&world);
    let chat = |fields| request(&[user("hello")], fields).to_string().into_bytes();
    for (line, code, names) in [
        (b"{not json".to_vec(), "invalid_json", "JSON"),
        (b"\xff\xfe".to_vec(), "invalid_json", "JSON"),
        (b"[]".to_vec(), "invalid_json", "object"),
        (br#"{"type":"approval"}"#.to_vec(), "invalid_request", "`type`"),
        (chat(json!({"max_turns": 0})), "invalid_request", "max_turns"),
        (chat(json!({"timeout_seconds": -1})), "invalid_request", "timeout_seconds"),
        (chat(json!({"messages": [{"role": "robot"}]})), "invalid_request", "messages[0].role"),
        (chat(json!({"new": vec![0; 500_000]})), "frame_too_large", "JSON values"),
        (vec![b'x'; 65 << 20], "frame_too_large", "64 MiB"),
    ] {
        bridge.write(&line).await;
        bridge.write(b"\n").await;
        let error = bridge.next().await;
        assert!(error["code"] == code && error["message"].as_str().unwrap().contains(names), "{error}");
    }
    let untidy = request(&[user("cut HALF, whole PAIR, \\ud83d")], json!({"new": 1, "model": null})).to_string();
    let untidy = untidy.replace("HALF", r"\ud83d").replace("PAIR", r"\ud83d\ude00");
    bridge.write(format!("\n{{\"type\":\"cancel\"}}\n\u{feff}{untidy}\r\n").as_bytes()).await;
    assert_eq!(bridge.read_to("finish").await.ends("stop").0[0]["type"], "protocol_ack");
    assert_eq!(world.heard(), ["cut \u{fffd}, whole 😀, \\ud83d"]);
}

#[tokio::test]
async fn every_error_after_the_ack_has_a_code_and_a_finish_and_leaves_the_pending_call() {
    let world = World::new().await;
    let asked = world.chat(&[user(&world.model.script([bash("ls")]))]).await.ends("tool_calls");
    let broken = json!([{"mime": "image/png", "url": "data:image/png;base64,%%"}]);
    for (message, fields, code) in [
        (json!({"role": "assistant", "content": "hi"}), json!({}), "invalid_request"),
        (json!({"role": "tool", "content": "x"}), json!({}), "invalid_request"),
        (json!({"role": "tool", "tool_call_id": "nope", "content": "x"}), json!({}), "unknown_tool_call"),
        (with(user("look"), json!({"attachments": broken})), json!({}), "invalid_request"),
        (user("hello"), json!({"cwd": "missing"}), "invalid_request"),
        (user("hello"), json!({"schema": {"type": 7}}), "invalid_request"),
        (user("hello"), json!({"model": "nobody/m"}), "setup_error"),
    ] {
        world.chat_with(&[message], fields).await.ends(code);
    }
    world.chat(&[asked.result("")]).await.ends("stop");
    assert_eq!(world.model.results(), ["(no output)"]);
}

#[tokio::test]
async fn one_process_serves_many_requests_but_one_at_a_time() {
    let world = World::new().await;
    let mut bridge = Bridge::start(&world);
    let asked = bridge.chat(&request(&[user(&world.model.script([bash("ls")]))], json!({}))).await.ends("tool_calls");
    assert_eq!(bridge.chat(&request(&[asked.result("a")], json!({}))).await.ends("stop").text(), "end");

    bridge.send(&request(&[user(&world.model.script([say("never").after(Fault::Hang)]))], json!({}))).await;
    bridge.read_to("text_delta").await;
    bridge.send(&request(&[user("hello")], json!({}))).await;
    assert_eq!(bridge.next().await["code"], "turn_in_progress");
    bridge.chat(&json!({"type": "cancel"})).await.ends("cancel");
    bridge.chat(&request(&[user("hello")], json!({}))).await.ends("stop");
}

#[tokio::test]
async fn a_cancel_keeps_the_prompt_and_the_text_so_far() {
    for way in ["cancel", "close", "SIGTERM"] {
        let world = World::new().await;
        let (mut bridge, prompt) = (Bridge::start(&world), world.model.script([say("never").after(Fault::Hang)]));
        bridge.send(&request(&[user(&prompt)], json!({}))).await;
        bridge.read_to("text_delta").await;
        match way {
            "cancel" => bridge.send(&json!({"type": "cancel"})).await,
            "close" => drop(bridge.process.stdin.take()),
            _ => signal(&bridge.process, Signal::TERM),
        }
        let events = bridge.read_to("finish").await.ends("cancel");
        assert_eq!(events.one("finish")["termination"]["reason"], "cancelled");
        // Waiting closes stdin.
        assert!(bridge.process.wait().await.unwrap().success());
        world.chat(&[user("go on")]).await.ends("stop");
        assert_eq!(world.heard(), [&prompt, "partial", "go on"], "{way}");
    }
}

#[tokio::test]
async fn a_cancel_on_the_heels_of_a_prompt_keeps_it_too() {
    let world = World::new().await;
    let (mut bridge, prompt) = (Bridge::start(&world), world.model.script([say("end").after(Fault::Hang)]));
    bridge.write(format!("{}\n{{\"type\":\"cancel\"}}\n", request(&[user(&prompt)], json!({}))).as_bytes()).await;
    bridge.read_to("finish").await.ends("cancel");
    world.chat(&[user(&world.model.script([]))]).await.ends("stop");
    assert!(world.heard()[0].starts_with(&prompt), "{:?}", world.heard());
}

#[tokio::test]
async fn a_broken_stream_is_retried_and_no_text_is_sent_twice() {
    let world = World::new().await;
    let events = world.chat(&[user(&world.model.script([say("partial and whole").after(Fault::Cut)]))]).await;
    assert_eq!(events.ends("stop").text(), "partial and whole");
}

#[tokio::test]
async fn titles_and_summaries_get_no_tools_and_stay_out_of_the_history() {
    let world = World::new().await;
    let summarizer = json!({"role": "system", "content": "You are a context summarization agent."});
    let called =
        json!({"role": "assistant", "tool_calls": [{"id": "c", "name": "bash", "arguments": "{\"command\":\"ls\"}"}]});
    for (messages, fields) in [
        (vec![user("transcript")], json!({"purpose": "title"})),
        (vec![summarizer, user("transcript")], json!({"tools": null})),
        (vec![user("transcript"), called], json!({"purpose": "compaction"})),
    ] {
        let events = world.chat_with(&messages, fields).await.ends("stop");
        assert_eq!((&*events.text(), events.all("session_init").len(), world.offered().len()), ("end", 0, 0));
    }
    let heard = world.heard();
    assert!(heard[1].contains("\"ls\"") && heard[2].starts_with("Summarize"), "{heard:?}");

    world.chat(&[user("Generate a title for this conversation:")]).await.ends("stop");
    assert_eq!(world.heard(), ["Generate a title for this conversation:"]);
    assert_eq!(world.offered(), ["bash", "read", "write"]);

    let slow = user(&world.model.script([say("never").after(Fault::Hang)]));
    world.chat_with(&[slow], json!({"purpose": "title", "timeout_seconds": 0.05})).await.ends("model_timeout");
}

#[tokio::test]
async fn the_model_gets_the_hosts_prompt_tools_and_images_and_a_long_message_whole() {
    let world = World::new().await;
    let (long, image) = ("word ".repeat(50_000), crate::images::data_url(&crate::images::png(2, 2)));
    let message = with(user(&long), json!({"attachments": [{"mime": "image/png", "url": image}]}));
    let fields = json!({
        "external_mcp_servers": [{"name": "db", "tools": [{"name": "query"}]}],
        "external_skills": [{"name": "pdf", "system_prompt": "Use PDFs."}],
    });
    world.chat_with(&[json!({"role": "system", "content": "Be brief."}), message], fields).await.ends("stop");
    assert_eq!(messages(&world.model.requests()[0])[0]["content"], "Be brief.\n\nUse PDFs.");
    assert_eq!(world.offered(), ["bash", "query", "read", "write"]);
    assert!(world.heard()[0].contains(&long) && world.heard()[0].contains(&image));
}

#[tokio::test]
async fn reasoning_is_sent_only_to_a_host_that_requires_it() {
    let world = World::new().await;
    let prompt = || user(&world.model.script([say("yes").thinking("hmm")]));
    assert!(world.chat(&[prompt()]).await.all("reasoning_delta").is_empty());
    let fields = json!({"protocol": {"version": "1.2", "required_capabilities": ["reasoning"]}});
    let events = world.chat_with(&[prompt()], fields).await;
    assert_eq!((&events.one("reasoning_delta")["text"], &*events.text()), (&json!("hmm"), "yes"));
}

#[tokio::test]
async fn with_a_schema_the_only_text_is_the_answer_that_fits() {
    let world = World::new().await;
    let answer = |value| call(sprag_core::Format::TOOL, value);
    let prompt = world.model.script([bash("ls"), answer(json!({"n": "seven"})), answer(json!({"n": 7}))]);
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let asked = world.chat_with(&[user(&prompt)], json!({"schema": schema})).await.ends("tool_calls");
    assert_eq!(world.chat(&[asked.result("a")]).await.ends("stop").text(), r#"{"n":7}"#);
}

#[tokio::test]
async fn each_turn_has_the_model_that_it_names_or_else_the_one_of_the_settings() {
    let mut world = World::new().await;
    world.settings["provider"]["local"]["models"]["other"] = json!({});
    for (model, wanted) in [(json!("local/other"), "other"), (json!(null), "m"), (json!("sprag/default"), "m")] {
        world.chat_with(&[user("hello")], json!({"model": model})).await.ends("stop");
        assert_eq!(world.model.requests().pop().unwrap()["model"], wanted);
    }
}

#[tokio::test]
async fn debug_events_come_only_when_asked_for_and_name_the_request() {
    let mut world = World::new().await;
    assert!(world.chat(&[user("hello")]).await.all("debug").is_empty());
    world.env.push(("SPRAG_DEBUG", "1".into()));
    let events = world.chat_with(&[user("hello")], json!({"request_id": "r7"})).await.ends("stop");
    assert_eq!(events.all("debug")[0]["payload"]["request_id"], "r7");
}

#[tokio::test]
async fn nonokas_reload_prompt_never_reaches_the_model_but_a_result_with_that_text_does() {
    let (world, reload) = (World::new().await, "__NONOKA_RELOAD_CONFIG__");
    let asked = world.chat(&[user(&world.model.script([bash("cat a")]))]).await;
    world.chat(&[user(reload)]).await.ends("stop");
    world.chat(&[asked.result(reload)]).await.ends("stop");
    assert_eq!(world.heard(), ["[task 0]", reload]);
}
