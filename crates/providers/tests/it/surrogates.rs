//! Half of a UTF-16 pair, in any part of any API's stream.

use serde_json::{Value, json};
use sprag_core::Channel;

use crate::rig::{CHAT, MESSAGES, Rig, calls, delta, events, finish};
use crate::server::Answer;

/// `json!` cannot hold half a pair, so `HIGH` and `LOW` stand for the halves of 😀.
fn with_halves(frames: impl IntoIterator<Item = Value>) -> Answer {
    Answer::stream(events(frames).replace("HIGH", r"\ud83d").replace("LOW", r"\ude00"))
}

#[tokio::test]
async fn a_split_pair_is_joined_and_a_lone_half_is_replaced() {
    let pieces = ["aHIGH", "LOWHIGH", "LOWbHIGH", "c LOW HIGH"];
    let chat = pieces.map(|text| delta(json!({ "content": text }))).into_iter().chain([finish("stop")]);
    let messages = pieces.map(|text| json!({ "type": "content_block_delta", "delta": { "text": text } }));
    let mut gemini = pieces.map(|text| json!({ "candidates": [{ "content": { "parts": [{ "text": text }] } }] }));
    gemini[3]["candidates"][0]["finishReason"] = "STOP".into();
    let item =
        |kind: &str, text: &str| json!({ "type": kind, "item": { "type": "message", "content": [{ "text": text }] } });
    let responses = [item("response.output_item.added", "")]
        .into_iter()
        .chain(pieces.map(|text| json!({ "type": "response.output_text.delta", "delta": text })))
        .chain([item("response.output_item.done", &pieces.concat())])
        .chain([json!({ "type": "response.completed", "response": {} })]);
    for (model, answer) in [
        (CHAT, with_halves(chat)),
        (MESSAGES, with_halves(messages.into_iter().chain([json!({ "type": "message_stop" })]))),
        ("google/m", with_halves(gemini)),
        ("openai/m", with_halves(responses)),
    ] {
        let reply = Rig::new(model).await.read(answer).await.unwrap();
        assert_eq!(reply.written(Channel::Text), "a😀😀b\u{fffd}c \u{fffd} \u{fffd}", "{model}");
    }
}

#[tokio::test]
async fn arguments_are_repaired_at_both_levels_of_escaping() {
    let piece = |text: &str| delta(json!({ "tool_calls": [{ "function": { "name": "read", "arguments": text } }] }));
    let frames = [r#"{"a": "HIGH"#, r#"LOW \ud83d"#, r#"\ude00 \ud83d"}"#].map(piece);
    let reply = Rig::new(CHAT).await.read(with_halves(frames.into_iter().chain([finish("stop")]))).await.unwrap();
    assert_eq!(calls(&reply)[0][2].parse::<Value>().unwrap(), json!({ "a": "😀 😀 \u{fffd}" }));
}

#[tokio::test]
async fn an_error_keeps_its_code() {
    let body = br#"{"error": {"code": "insufficient_quota", "message": "\ud83d"}}"#.to_vec();
    let answer = Answer { chunks: vec![body], ..Answer::json(429, &Value::Null) };
    assert!(!Rig::new(CHAT).await.read(answer).await.unwrap_err().failure.retryable);
}
