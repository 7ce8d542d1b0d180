//! Chat Completions streams, as the compatible servers send them.

use serde_json::{Value, json};
use sprag_core::{Channel, Stop, Usage};
use sprag_providers::{Delta, Request};

use crate::rig::{CHAT, Past, Rig, call, calls, chat, delta, events, finish, prompt, user};
use crate::server::Answer;

fn fragment(index: impl Into<Value>, id: &str, name: &str, arguments: impl Into<Value>) -> Value {
    let function = json!({ "name": name, "arguments": arguments.into() });
    json!({ "tool_calls": [{ "index": index.into(), "id": id, "function": function }] })
}

#[tokio::test]
async fn calls_are_assembled_however_the_server_fragments_them() {
    let (one, two, f) =
        (r#"{"n":1}"#, r#"{"n":2}"#, |index: i32, id, name, args: &str| fragment(index, id, name, args));
    let cases = [
        ("all at index 0", vec![f(0, "a", "x", one), f(0, "b", "x", two)], vec![["a", "x", one], ["b", "x", two]]),
        ("no later index", vec![f(0, "a", "x", "{\"n"), fragment((), "", "", "\":1}")], vec![["a", "x", one]]),
        (
            "interleaved",
            vec![f(0, "a", "x", "{\"n"), f(1, "b", "y", "{\"n"), f(0, "", "", "\":1}"), fragment((), "b", "", "\":2}")],
            vec![["a", "x", one], ["b", "y", two]],
        ),
        (
            "repeated heading",
            vec![f(0, "a", "x", "{\"n"), f(0, "a", "x", "\":1}"), f(0, "a", "x", "")],
            vec![["a", "x", one]],
        ),
        (
            "braces in a string",
            vec![
                f(0, "a", "x", r#"{"n":{"m":"}\"#),
                f(0, "a", "x", r#""}"}"#),
                f(0, "a", "x", "}"),
                f(0, "a", "x", ""),
            ],
            vec![["a", "x", r#"{"n":{"m":"}\"}"}}"#]],
        ),
        ("name after id", vec![f(0, "a", "", ""), f(0, "", "x", one)], vec![["a", "x", one]]),
        ("no ids", vec![f(0, "", "x", one), f(0, "null", "x", one)], vec![["", "x", one], ["", "x", one]]),
        ("empty arguments", vec![f(0, "a", "x", "")], vec![["a", "x", "{}"]]),
        ("an object", vec![fragment(0, "a", "x", json!({ "n": 1 }))], vec![["a", "x", one]]),
        ("cut short", vec![f(0, "a", "x", "{\"n")], vec![["a", "x", "{\"n"]]),
        ("twins", vec![f(0, "a", "x", one), f(1, "a", "x", r#"{ "n": 1 }"#)], vec![["a", "x", one]]),
        ("twins at one index", vec![f(0, "a", "x", one), f(0, "a", "x", ""), f(0, "", "", one)], vec![["a", "x", one]]),
        ("one id, two calls", vec![f(0, "a", "x", one), f(1, "a", "x", two)], vec![["a", "x", one], ["a", "x", two]]),
    ];
    let rig = Rig::new(CHAT).await;
    for (case, deltas, expected) in cases {
        assert_eq!(calls(&rig.read(chat(deltas)).await.unwrap()), expected, "{case}");
    }
}

#[tokio::test]
async fn text_survives_escapes_and_chunks_that_split_a_character() {
    let mut answer = chat(["héllo \"世界\"\n", "", "🦀"].map(|piece| json!({ "role": "", "content": piece })));
    answer.chunks = answer.chunks[0].iter().map(|byte| vec![*byte]).collect();
    let reply = Rig::new(CHAT).await.read(answer.header("x-request-id", "req_1")).await.unwrap();
    assert_eq!(reply.written(Channel::Text), "héllo \"世界\"\n🦀");
    assert_eq!(reply.request_id.unwrap(), "req_1");
}

#[tokio::test]
async fn the_finish_reason_says_why_the_model_stopped() {
    let rig = Rig::new(CHAT).await;
    for (field, reason, stop) in [
        ("content", "length", Stop::Length),
        ("content", "content_filter", Stop::Refusal),
        ("content", "eos", Stop::Done),
        ("refusal", "stop", Stop::Refusal),
    ] {
        let reply = rig.read(Answer::stream(events([delta(json!({ field: "no" })), finish(reason)]))).await.unwrap();
        assert_eq!((reply.stop, &*reply.written(Channel::Text)), (stop, "no"));
    }
}

#[tokio::test]
async fn usage_is_the_last_count_and_its_parts_do_not_overlap() {
    let counts = |cached: Value| {
        let mut counts = json!({ "prompt_tokens": 100, "completion_tokens": 20 });
        counts["completion_tokens_details"] = json!({ "reasoning_tokens": 5 });
        counts.as_object_mut().unwrap().extend(cached.as_object().unwrap().clone());
        counts
    };
    let rig = Rig::new(CHAT).await;
    for last in [
        json!({ "choices": [], "usage": counts(json!({ "prompt_tokens_details": { "cached_tokens": 60 } })) }),
        json!({ "usage": counts(json!({ "prompt_cache_hit_tokens": 60 })) }),
        json!({ "choices": [{ "usage": counts(json!({ "cached_tokens": 60 })) }] }),
        json!({ "x_groq": { "usage": counts(json!({ "cached_tokens": 60 })) } }),
    ] {
        let [running, zeroed] = [7, 0].map(|tokens| json!({ "usage": { "prompt_tokens": tokens } }));
        let stream = events([delta(json!({ "content": "a" })), running, finish("stop"), last, zeroed]);
        let usage = rig.read(Answer::stream(stream)).await.unwrap().usage;
        assert_eq!(usage, Usage { input: 40, output: 15, reasoning: 5, cache_read: 60, cache_write: 0 });
    }
}

#[tokio::test]
async fn reasoning_goes_back_as_it_came_and_only_to_its_own_model() {
    let thinking = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "hm" }] });
    let rig = Rig::new(CHAT).await;
    for (arrives, returns) in [
        (json!({ "reasoning": "hm" }), json!({ "role": "assistant", "content": "a", "reasoning": "hm" })),
        (
            json!({ "reasoning": "hm", "reasoning_content": "hm" }),
            json!({ "role": "assistant", "content": "a", "reasoning_content": "hm" }),
        ),
        (
            json!({ "content": [thinking] }),
            json!({ "role": "assistant", "content": [thinking, { "type": "text", "text": "a" }] }),
        ),
    ] {
        let reply = rig.read(chat([arrives, json!({ "content": "a" })])).await.unwrap();
        assert_eq!(reply.written(Channel::Reasoning), "hm");
        assert_eq!(Past::new(1, CHAT, reply.blocks.clone()).as_sent(&rig).await, returns);
        let foreign = Past::new(1, "other/m", reply.blocks).as_sent(&rig).await;
        assert_eq!(foreign, json!({ "role": "assistant", "content": "a" }));
    }
}

#[tokio::test]
async fn deepseek_and_kimi_get_reasoning_with_every_call() {
    for model in ["deepseek/deepseek-v4-pro", "moonshot/kimi-k3"] {
        let message = Past::new(1, CHAT, [call("a", "read", "{}")]).as_sent(&Rig::new(model).await).await;
        assert_eq!(message["reasoning_content"], " ");
    }
}

#[tokio::test]
async fn reasoning_details_are_joined_and_returned_while_their_signature_holds() {
    let entry = |index: u8, text: &str, signature: &str| {
        let format = "anthropic-claude-v1";
        json!({ "type": "reasoning.text", "format": format, "index": index, "text": text, "signature": signature })
    };
    let pieces = [entry(0, "h", ""), entry(0, "m", ""), entry(0, "", "sig"), entry(1, "unsigned", "")];
    let deltas = pieces.map(|piece| json!({ "reasoning": piece["text"], "reasoning_details": [piece] }));
    let rig = Rig::new("openrouter/m").await;
    let reply = rig.read(chat(deltas.into_iter().chain([json!({ "content": "a" })]))).await.unwrap();
    let mut past = Past::new(1, "openrouter/m", reply.blocks);
    assert_eq!(past.as_sent(&rig).await["reasoning_details"], json!([entry(0, "hm", "sig")]));
    past.same_prefix = false;
    assert_eq!(past.as_sent(&rig).await, json!({ "role": "assistant", "content": "a" }));
}

#[tokio::test]
async fn a_thought_signature_returns_on_the_call_that_carried_it() {
    let (model, signature) = ("local/gemini-3-pro", json!({ "google": { "thought_signature": "sig" } }));
    let mut first = fragment(0, "a", "read", "{}");
    first["tool_calls"][0]["extra_content"] = signature.clone();
    let rig = Rig::new(model).await;
    let blocks = rig.read(chat([first, fragment(1, "b", "read", "{}")])).await.unwrap().blocks;
    let own = &Past::new(1, model, blocks.clone()).as_sent(&rig).await["tool_calls"];
    assert_eq!((&own[0]["extra_content"], own[1].get("extra_content")), (&signature, None));
    let foreign = &Past::new(1, CHAT, blocks).as_sent(&rig).await["tool_calls"][0];
    assert_eq!(foreign["extra_content"]["google"]["thought_signature"], "skip_thought_signature_validator");
}

#[tokio::test]
async fn a_call_is_reported_at_its_first_arguments_and_every_1024_characters() {
    let rig = Rig::new(CHAT).await;
    let pieces = vec![fragment(0, "", "", "é".repeat(512)); 5];
    rig.server.answer(chat([vec![fragment(0, "a", "x", "")], pieces, vec![fragment(1, "b", "y", "{}")]].concat()));
    let mut reports = Vec::new();
    let mut on_delta = |delta: Delta<'_>| {
        if let Delta::Call { index, tool, argument_chars } = delta {
            reports.push(format!("{index} {tool} {argument_chars}"));
        }
    };
    let request = Request::encode(&rig.model, &prompt([user("hi")]));
    rig.client.stream(&request, &mut on_delta).await.unwrap();
    assert_eq!(reports, ["0 x 512", "0 x 1024", "0 x 2048", "1 y 2"]);
    assert_eq!(request.bytes(), rig.server.received()[0].body.to_string().len());
}

#[tokio::test]
async fn a_reply_that_nests_too_deeply_for_the_log_is_asked_for_again() {
    let deep = (0..121).fold(Value::Null, |inner, _| json!([inner]));
    let answer = chat([json!({ "content": "hello", "reasoning_details": [deep] })]);
    let failure = Rig::new(CHAT).await.read(answer).await.unwrap_err().failure;
    assert!(failure.retryable && failure.message.contains("levels deep"), "{failure}");
}
