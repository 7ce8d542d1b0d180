//! What a provider says that an attempt used and cost, whether or not it succeeded.

use serde_json::{Value, json};

use crate::rig::{CHAT, MESSAGES, Rig, delta, events, finish};
use crate::server::Answer;

#[tokio::test]
async fn a_stated_cost_is_read_in_each_vendors_form() {
    let rig = Rig::new(CHAT).await;
    let upstream = |usd: f64| json!({ "upstream_inference_cost": usd });
    for (mut usage, usd) in [
        (json!({}), None),
        (json!({ "cost": 0 }), Some(0.0)),
        (json!({ "cost": 0.5, "is_byok": false, "cost_details": upstream(0.5) }), Some(0.5)),
        (json!({ "cost": 0.25, "is_byok": true, "cost_details": upstream(2.0) }), Some(2.25)),
        (json!({ "cost": 0, "cost_details": upstream(2.0) }), Some(2.0)),
        (json!({ "cost": 0, "is_byok": true, "cost_details": null }), None),
        (json!({ "cost": { "total_cost": 0.5 } }), Some(0.5)),
        (json!({ "cost_in_usd_ticks": 5_000_000_000_u64 }), Some(0.5)),
        (json!({ "estimated_cost": 0.5 }), Some(0.5)),
        (json!({ "cost": "0.5" }), Some(0.5)),
        (json!({ "cost": -1 }), None),
        (json!({ "cost": "NaN", "is_byok": [] }), None),
    ] {
        usage["prompt_tokens"] = 7.into();
        let stream = events([delta(json!({ "content": "a" })), finish("stop"), json!({ "usage": usage })]);
        assert_eq!(rig.read(Answer::stream(stream)).await.unwrap().stated_cost_usd, usd, "{usage}");
    }
}

#[tokio::test]
async fn a_failed_attempt_reports_what_it_used_in_every_api() {
    let chat = json!({ "prompt_tokens": 90, "completion_tokens": 10, "cost": 0.5 });
    let counts = json!({ "input_tokens": 90, "output_tokens": 10, "cost": 0.5 });
    let with = |mut frame: Value, usage: &Value| {
        frame["usage"] = usage.clone();
        frame
    };
    let response = |kind: &str| json!({ "type": kind, "response": { "usage": counts } });
    let gemini = |mut chunk: Value| {
        chunk["usageMetadata"] = json!({ "promptTokenCount": 90, "candidatesTokenCount": 10 });
        chunk
    };
    let full = json!({ "type": "message_delta", "delta": { "stop_reason": "model_context_window_exceeded" } });
    for (model, frame) in [
        (CHAT, with(delta(json!({ "content": "a" })), &chat)),
        (CHAT, with(finish("stop"), &chat)),
        (CHAT, with(finish("error"), &chat)),
        (CHAT, with(json!({ "error": { "code": 502 } }), &chat)),
        (CHAT, json!({ "x_groq": { "error": "over capacity", "usage": chat } })),
        (MESSAGES, json!({ "type": "message_start", "message": { "usage": counts } })),
        (MESSAGES, with(full, &counts)),
        ("openai/m", response("response.failed")),
        ("openai/m", response("response.incomplete")),
        ("openai/m", response("response.completed")),
        ("google/m", gemini(json!({ "candidates": [{ "finishReason": "MALFORMED_FUNCTION_CALL" }] }))),
        ("google/m", gemini(json!({ "promptFeedback": { "blockReason": "SAFETY" } }))),
    ] {
        let error = Rig::new(model).await.read(Answer::stream(events([frame.clone()]))).await.unwrap_err();
        let usd = (model != "google/m").then_some(0.5);
        assert_eq!((error.usage.input, error.usage.output, error.stated_cost_usd), (90, 10, usd), "{frame}");
    }
}
