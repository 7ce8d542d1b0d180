//! Anthropic Messages streams.

use serde_json::{Value, json};
use sprag_core::{Cause, Stop, Usage};

use crate::rig::{MESSAGES, Past, Rig, events};
use crate::server::Answer;

/// Each block is a list: its start, then its deltas.
fn stream(blocks: &Value, stop_reason: &str) -> Answer {
    let usage = json!({ "input_tokens": 3, "cache_read_input_tokens": 50, "cache_creation_input_tokens": 7 });
    let mut frames = vec![json!({ "type": "message_start", "message": { "usage": usage } })];
    for (index, block) in blocks.as_array().unwrap().iter().enumerate() {
        let (start, deltas) = block.as_array().unwrap().split_first().unwrap();
        frames.push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
        frames.extend(deltas.iter().map(|it| json!({ "type": "content_block_delta", "index": index, "delta": it })));
        frames.extend([json!({ "type": "ping" }), json!({ "type": "content_block_stop", "index": index })]);
    }
    frames.push(
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": { "output_tokens": 9 } }),
    );
    frames.extend([json!({ "type": "a_future_event" }), json!({ "type": "message_stop" })]);
    Answer::stream(events(frames))
}

#[tokio::test]
async fn signed_thinking_returns_in_order_until_the_prefix_or_the_model_changes() {
    let blocks = json!([
        [{ "type": "thinking", "thinking": "" }, { "thinking": "h" }, { "thinking": "m" }, { "signature": "s1" }],
        [{ "type": "redacted_thinking", "data": "opaque" }],
        [{ "type": "text", "text": "a" }, { "text": "b" }],
        [{ "type": "thinking", "thinking": "", "signature": "" }, { "signature": "s2" }],
        [{ "type": "thinking", "thinking": "unsigned" }],
        [{ "type": "text", "text": "\n" }],
        [{ "type": "tool_use", "id": "t1", "name": "read", "input": {} }, { "partial_json": "{\"n\"" }, { "partial_json": ":1}" }],
        [{ "type": "tool_use", "id": "t2", "name": "read", "input": { "n": 2 } }, { "partial_json": "" }],
    ]);
    let rig = Rig::new(MESSAGES).await;
    let reply = rig.read(stream(&blocks, "tool_use").header("request-id", "req_1")).await.unwrap();
    assert_eq!(reply.usage, Usage { input: 3, output: 9, reasoning: 0, cache_read: 50, cache_write: 7 });
    assert_eq!(reply.request_id.unwrap(), "req_1");

    let whole = json!([
        { "type": "thinking", "thinking": "hm", "signature": "s1" },
        { "type": "redacted_thinking", "data": "opaque" },
        { "type": "text", "text": "ab" },
        { "type": "thinking", "thinking": "", "signature": "s2" },
        { "type": "tool_use", "id": "t1", "name": "read", "input": { "n": 1 } },
        { "type": "tool_use", "id": "t2", "name": "read", "input": { "n": 2 } },
    ]);
    let mut past = Past::new(1, MESSAGES, reply.blocks.clone());
    assert_eq!(past.as_sent(&rig).await["content"], whole);
    past.same_prefix = false;
    for stale in [past, Past::new(1, "anthropic/other", reply.blocks)] {
        assert_eq!(stale.as_sent(&rig).await["content"], json!([whole[2], whole[4], whole[5]]));
    }
}

#[tokio::test]
async fn the_stop_reason_says_why_the_model_stopped() {
    let (rig, blocks) = (Rig::new(MESSAGES).await, json!([[{ "type": "text", "text": "a" }]]));
    for (reason, stop) in [
        ("end_turn", Ok(Stop::Done)),
        ("max_tokens", Ok(Stop::Length)),
        ("refusal", Ok(Stop::Refusal)),
        ("pause_turn", Ok(Stop::Paused)),
        ("model_context_window_exceeded", Err(Cause::ContextOverflow)),
    ] {
        let outcome = rig.read(stream(&blocks, reason)).await;
        assert_eq!(outcome.map(|reply| reply.stop).map_err(|error| error.failure.cause), stop);
    }
}

#[tokio::test]
async fn a_call_cut_off_by_the_output_limit_is_not_completed() {
    let blocks = json!([[{ "type": "tool_use", "id": "t1", "name": "read", "input": {} }]]);
    let reply = Rig::new(MESSAGES).await.read(stream(&blocks, "max_tokens")).await.unwrap();
    assert_eq!(reply.proposals().next().unwrap().arguments, "");
}

#[tokio::test]
async fn an_error_event_is_classed_by_its_type() {
    let rig = Rig::new(MESSAGES).await;
    for (kind, retryable) in [("overloaded_error", true), ("api_error", true), ("invalid_request_error", false)] {
        let error = events([json!({ "type": "error", "error": { "type": kind, "message": "Overloaded" } })]);
        for stream in [format!("event: error\n{error}"), error] {
            let failure = rig.read(Answer::stream(stream)).await.unwrap_err().failure;
            assert!(failure.retryable == retryable && failure.message.contains(kind), "{failure:?}");
        }
    }
}
