//! The Gemini API.

use std::time::Duration;

use serde_json::{Value, json};
use sprag_core::{Cause, Channel, Prompt, Stop, ToolSpec, Usage};

use crate::rig::{CHAT, KEY, Past, Rig, call, calls, events, prompt, stream, text, user};
use crate::server::Answer;

const MODEL: &str = "google/gemini-3.8-flash";

fn chunk(parts: Value, reason: &str) -> Answer {
    Answer::stream(events([json!({ "candidates": [{ "content": { "parts": parts }, "finishReason": reason }] })]))
}

async fn contents(rig: &Rig, steps: &[Past]) -> Value {
    let items = [user("hi")].into_iter().chain(steps.iter().map(Past::item));
    rig.sent(&prompt(items)).await.body["contents"].as_array().unwrap()[1..].into()
}

#[tokio::test]
async fn parallel_calls_return_in_one_turn_with_their_signature_and_so_do_their_results() {
    let rig = Rig::new(MODEL).await;
    let reply = rig.read(Answer::stream(events(stream("gemini-calls")))).await.unwrap();
    let sent = rig.server.received().pop().unwrap();
    assert_eq!(sent.path, "/v1/models/gemini-3.8-flash:streamGenerateContent?alt=sse");
    assert_eq!(sent.headers["x-goog-api-key"], KEY);
    assert_eq!((&*reply.written(Channel::Reasoning), reply.request_id.as_deref()), ("Think.", Some("gen-1")));
    assert_eq!(reply.usage, Usage { input: 40, output: 20, reasoning: 10, cache_read: 60, cache_write: 0 });

    for (origin, signature) in [(MODEL, "sealed-by-google"), (CHAT, "skip_thought_signature_validator")] {
        let read = |path: &str| json!({ "name": "read", "args": { "filePath": path } });
        let result = json!({ "functionResponse": { "name": "read", "response": { "output": "ok" } } });
        let expected = json!([
            { "role": "model", "parts": [
                { "text": "Looking." },
                { "functionCall": read("README.md"), "thoughtSignature": signature },
                { "functionCall": read("dot.png") },
            ] },
            { "role": "user", "parts": [result, result] },
        ]);
        assert_eq!(contents(&rig, &[Past::new(1, origin, reply.blocks.clone())]).await, expected);
    }
}

#[tokio::test]
async fn a_signature_returns_on_the_very_part_that_carried_it() {
    let rig = Rig::new(MODEL).await;
    for parts in [
        json!([{ "text": "a" }, { "text": "é", "thoughtSignature": "s" }, { "text": "c" }]),
        json!([{ "text": "a" }, { "text": "", "thoughtSignature": "s" }]),
        json!([{ "text": "a", "thoughtSignature": "s" }]),
        json!([{ "text": "hm", "thought": true, "thoughtSignature": "s" }, { "text": "a" }]),
        json!([{ "functionCall": { "id": "x", "name": "read", "args": {} }, "thoughtSignature": "s" }]),
    ] {
        let blocks = rig.read(chunk(parts.clone(), "STOP")).await.unwrap().blocks;
        assert_eq!(contents(&rig, &[Past::new(1, MODEL, blocks)]).await[0]["parts"], parts);
    }
}

#[tokio::test]
async fn calls_never_follow_another_turn_of_the_model() {
    let steps = [Past::new(1, CHAT, [text("So.")]), Past::new(2, CHAT, [call("a", "read", "{")])];
    let turns = contents(&Rig::new(MODEL).await, &steps).await;
    assert_eq!((&turns[0]["parts"][1]["functionCall"]["args"], &turns[1]["role"]), (&json!({}), &json!("user")));
}

#[tokio::test]
async fn any_tool_is_declared_in_a_form_that_gemini_takes() {
    let parameters = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$defs": { "node": { "type": "object", "properties": { "next": { "$ref": "#/$defs/node" } } } },
        "allOf": [{ "properties": { "const": { "const": "a" } }, "required": ["const"] }],
        "properties": {
            "tree": { "$ref": "#/$defs/node", "description": "A tree." },
            "either": { "oneOf": [{ "type": "array" }, { "type": "number", "exclusiveMinimum": 0 }] },
            "any": true,
            "far": { "$ref": "other.json" },
        },
        "required": ["tree", "absent"],
    });
    let tools = [ToolSpec { name: "1pass_get".into(), description: String::new(), parameters }];
    let rig = Rig::new(MODEL).await;
    let body = rig.sent(&Prompt { tools: &tools, force_tool: true, ..prompt([user("hi")]) }).await.body;
    let declared = &body["tools"][0]["functionDeclarations"][0];
    let expected = json!({
        "type": "object",
        "properties": {
            "const": { "enum": ["a"] },
            "tree": { "type": "object", "properties": { "next": {} }, "description": "A tree." },
            "either": { "anyOf": [{ "type": "array", "items": {} }, { "type": "number" }] },
            "any": {},
            "far": {},
        },
        "required": ["const", "tree"],
    });
    assert_eq!((&declared["parametersJsonSchema"], &declared["name"]), (&expected, &json!("_1pass_get")));
    assert_eq!(body["toolConfig"]["functionCallingConfig"]["mode"], "ANY");
    let reply = rig.read(chunk(json!([{ "functionCall": { "name": "_1pass_get" } }]), "STOP")).await.unwrap();
    assert_eq!(calls(&reply), [["", "1pass_get", "{}"]]);
}

#[tokio::test]
async fn each_way_to_end_is_told_apart() {
    let rig = Rig::new(MODEL).await;
    for (reason, stop) in [("MAX_TOKENS", Stop::Length), ("SAFETY", Stop::Refusal)] {
        assert_eq!(rig.read(chunk(json!([{ "text": "a" }]), reason)).await.unwrap().stop, stop);
    }
    let error = |code: u16, message: &str, details: Value| json!({ "error": { "code": code, "message": message, "details": details } });
    let quota = |id: &str| error(429, "", json!([{ "violations": [{ "quotaId": id }] }, { "retryDelay": "45.5s" }]));
    let too_long = "The input token count (9) exceeds the maximum number of tokens allowed (8).";
    for (answer, expected) in [
        (Answer::stream(events(stream("gemini-calls")[..3].to_vec())), (Cause::Provider, true)),
        (chunk(json!([{ "text": "a" }]), "MALFORMED_FUNCTION_CALL"), (Cause::Provider, true)),
        (Answer::stream(events([error(503, "", json!([]))])), (Cause::Provider, true)),
        (Answer::stream(events([json!({ "promptFeedback": { "blockReason": "OTHER" } })])), (Cause::Refusal, false)),
        (Answer::json(400, &error(400, too_long, json!([]))), (Cause::ContextOverflow, false)),
        (Answer::json(400, &error(400, "", json!([{ "reason": "API_KEY_INVALID" }]))), (Cause::Auth, false)),
        (Answer::json(429, &quota("RequestsPerDayPerProject")), (Cause::Provider, false)),
    ] {
        let failure = rig.read(answer).await.unwrap_err().failure;
        assert_eq!((failure.cause, failure.retryable), expected, "{failure}");
    }
    let error = rig.read(Answer::json(429, &quota("RequestsPerMinute"))).await.unwrap_err();
    assert_eq!((error.failure.retryable, error.retry_after), (true, Some(Duration::from_millis(45_500))));
}
