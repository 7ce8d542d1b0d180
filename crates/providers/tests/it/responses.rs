//! The Responses API.

use serde_json::{Value, json};
use sprag_core::{Cause, Channel, Stop, Usage};

use crate::rig::{CHAT, KEY, Past, Rig, calls, events, prompt, stream, user};
use crate::server::Answer;

const MODEL: &str = "openai/gpt-5.5";

async fn input(rig: &Rig, past: &Past) -> Vec<Value> {
    rig.sent(&prompt([user("hi"), past.item()])).await.body["input"].as_array().unwrap()[1..].to_vec()
}

fn column<'a>(items: &'a [Value], field: &str) -> Vec<&'a str> {
    items.iter().map(|item| item[field].as_str().unwrap_or("")).collect()
}

#[tokio::test]
async fn a_reply_is_the_same_from_deltas_from_whole_items_or_from_the_last_event() {
    let rig = Rig::new(MODEL).await;
    for kept in ["", ".done", "never"] {
        let is_kept =
            |frame: &Value| [kept, "completed"].iter().any(|it| frame["type"].as_str().unwrap().ends_with(it));
        let frames = [json!({ "type": "response.unheard_of", "delta": {} })].into_iter();
        let frames = frames.chain(stream("responses-calls").into_iter().filter(is_kept));
        let reply = rig.read(Answer::stream(events(frames))).await.unwrap();
        assert_eq!(
            [Channel::Reasoning, Channel::Text].map(|it| reply.written(it)),
            ["Think.\n\nThen act.", "Looking."]
        );
        let expected =
            [["call_0", "read", r#"{"filePath":"README.md"}"#], ["call_1", "read", r#"{"filePath":"dot.png"}"#]];
        assert_eq!(calls(&reply), expected, "{kept}");
        assert_eq!(reply.usage, Usage { input: 40, output: 20, reasoning: 10, cache_read: 60, cache_write: 0 });
        assert_eq!((reply.request_id.as_deref(), reply.model_version.as_deref()), (Some("resp_1"), Some("gpt-5.5")));
    }
}

#[tokio::test]
async fn reasoning_and_item_ids_go_back_together_or_not_at_all() {
    let rig = Rig::new(MODEL).await;
    let blocks = rig.read(Answer::stream(events(stream("responses-calls")))).await.unwrap().blocks;
    let mut past = Past::new(1, MODEL, blocks.clone());
    let own = input(&rig, &past).await;
    assert_eq!(column(&own, "id"), ["rs_a", "msg_a", "fc_0", "fc_1", "", ""]);
    assert_eq!(column(&own, "call_id"), ["", "", "call_0", "call_1", "call_0", "call_1"]);
    assert_eq!((&own[0]["encrypted_content"], &own[1]["phase"]), (&json!("sealed-by-openai"), &json!("commentary")));

    past.same_prefix = false;
    for past in [past, Past::new(1, CHAT, blocks.clone())] {
        let items = input(&rig, &past).await;
        assert_eq!(column(&items, "id"), [""; 5]);
        assert_eq!(
            items[0],
            json!({ "type": "message", "role": "assistant", "phase": "commentary", "content": "Looking." })
        );
    }
    assert!(input(&rig, &Past::new(1, MODEL, &blocks[..1])).await.is_empty());
}

#[tokio::test]
async fn a_request_stores_nothing_and_is_not_strict() {
    let sent = Rig::new(MODEL).await.sent(&prompt([user("hi")])).await;
    assert_eq!((&*sent.path, &sent.headers["authorization"]), ("/v1/responses", &format!("Bearer {KEY}")));
    let expected = json!({
        "model": "gpt-5.5", "stream": true, "store": false, "max_output_tokens": 128_000, "prompt_cache_key": "ses_1",
        "reasoning": { "summary": "auto" },
        "include": ["reasoning.encrypted_content"],
        "tools": [{
            "type": "function", "name": "read", "description": "Reads.", "parameters": { "type": "object" }, "strict": false,
        }],
        "instructions": "Be brief.",
        "input": [{ "type": "message", "role": "user", "content": [{ "type": "input_text", "text": "hi" }] }],
    });
    assert_eq!(sent.body, expected);
}

#[tokio::test]
async fn each_way_to_end_is_told_apart() {
    let rig = Rig::new(MODEL).await;
    let whole = stream("responses-calls");
    for length in 0..whole.len() {
        assert!(rig.read(Answer::stream(events(whole[..length].to_vec()))).await.unwrap_err().failure.retryable);
    }
    let ending = |last: Value| Answer::stream(events(whole[..whole.len() - 1].iter().cloned().chain([last])));
    for (reason, stop) in [("max_output_tokens", Stop::Length), ("content_filter", Stop::Refusal)] {
        let last = json!({ "type": "response.incomplete", "response": { "incomplete_details": { "reason": reason } } });
        assert_eq!(rig.read(ending(last)).await.unwrap().stop, stop);
    }
    let failed =
        |code: &str| json!({ "type": "response.failed", "response": { "error": { "code": code, "message": "" } } });
    for (last, expected) in [
        (failed("server_error"), (Cause::Provider, true)),
        (failed("insufficient_quota"), (Cause::Provider, false)),
        (failed("context_length_exceeded"), (Cause::ContextOverflow, false)),
        (json!({ "type": "error", "code": "invalid_prompt", "message": "" }), (Cause::Refusal, false)),
        (json!({ "type": "error", "error": { "code": "invalid_prompt" } }), (Cause::Refusal, false)),
    ] {
        let failure = rig.read(ending(last)).await.unwrap_err().failure;
        assert_eq!((failure.cause, failure.retryable), expected, "{failure}");
    }
}
