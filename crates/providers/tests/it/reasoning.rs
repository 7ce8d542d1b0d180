//! How much a model is asked to reason, and what happens to reasoning that its server will not take back.

use serde_json::{Value, json};
use sprag_config::Tuning;
use sprag_core::{Item, ModelId, Usage};
use sprag_providers::Refused;

use crate::rig::{CHAT, Past, Rig, call, chat, events, prompt, stream, user};
use crate::server::Answer;

async fn on_high(model: &str) -> Rig {
    Rig::tuned(model, &Tuning { variant: Some("high".into()), ..Tuning::default() }, |_| {}).await
}

#[tokio::test]
async fn high_effort_needs_no_settings_and_goes_only_to_models_that_reason() {
    for (model, field, expected) in [
        ("openai/gpt-5.5", "/reasoning", json!({ "effort": "high", "summary": "auto" })),
        ("openai/gpt-4.1", "/reasoning", Value::Null),
        ("anthropic/claude-opus-5-5", "/output_config/effort", json!("high")),
        ("anthropic/claude-opus-4-8", "/thinking/type", json!("adaptive")),
        ("anthropic/claude-sonnet-4-5", "/thinking", json!({ "type": "enabled", "budget_tokens": 24_576 })),
        ("google/gemini-3.8-flash", "/generationConfig/thinkingConfig/thinkingLevel", json!("HIGH")),
        ("google/gemini-2.5-pro", "/generationConfig/thinkingConfig/thinkingBudget", json!(24_576)),
        ("groq/openai/gpt-oss-20b", "/reasoning_effort", json!("high")),
        ("openrouter/moonshotai/kimi-k3", "/reasoning/effort", json!("high")),
        (CHAT, "/reasoning_effort", Value::Null),
    ] {
        let body = on_high(model).await.sent(&prompt([user("hi")])).await.body;
        assert_eq!(body.pointer(field).unwrap_or(&Value::Null), &expected, "{model}");
    }
}

#[tokio::test]
async fn a_thinking_budget_fits_the_reply_and_waits_for_a_fresh_turn() {
    let mut rig = on_high("anthropic/claude-sonnet-4-5").await;
    let unsigned = Past::new(1, CHAT, [call("a", "read", "{}")]);
    for (limit, items, budget) in [
        (8000, vec![user("hi")], json!(4000)),
        (1500, vec![user("hi")], Value::Null),
        (64_000, vec![user("summary"), unsigned.item()], Value::Null),
        (64_000, vec![user("summary"), unsigned.item(), user("next")], json!(24_576)),
    ] {
        rig.model.output_tokens = Some(limit);
        assert_eq!(rig.sent(&prompt(items)).await.body["thinking"]["budget_tokens"], budget);
    }
}

#[tokio::test]
async fn refused_signatures_are_recognised_and_can_be_left_out() {
    for (model, name, error) in [
        ("openai/gpt-5.5", "responses-calls", json!({ "code": "invalid_encrypted_content" })),
        (
            "anthropic/claude-opus-5-5",
            "messages-calls",
            json!({ "message": "Invalid `signature` in `thinking` block" }),
        ),
        ("google/gemini-3.8-flash", "gemini-calls", json!({ "message": "Corrupted thought signature." })),
    ] {
        let rig = Rig::new(model).await;
        let past = Past::new(1, model, rig.read(Answer::stream(events(stream(name)))).await.unwrap().blocks);
        rig.server.answer(Answer::json(400, &json!({ "error": error })));
        let error = rig.ask(&prompt([user("hi"), past.item()])).await.unwrap_err();
        assert_eq!(error.refusal.unwrap().subjects[0], Refused::Signatures, "{model}");
        let Item::Reply { blocks, results, .. } = past.item() else { unreachable!() };
        rig.sent(&prompt([user("hi"), Item::Reply { origin: ModelId::nobody(), same_prefix: false, blocks, results }]))
            .await;
        let bodies: Vec<_> = rig.server.received().iter().map(|sent| sent.body.to_string()).collect();
        assert_eq!(bodies.iter().map(|body| body.contains("sealed-by")).collect::<Vec<_>>(), [false, true, false]);
        assert!(bodies[2].contains("dot.png") && !bodies[2].contains("fc_0"), "{model}");
    }
}

#[tokio::test]
async fn through_a_router_only_geminis_signatures_outlive_a_compaction() {
    let rig = Rig::new("openrouter/m").await;
    for (format, is_kept) in [("google-gemini-v1", true), ("anthropic-claude-v1", false)] {
        let details = json!([{ "type": "reasoning.encrypted", "format": format, "data": "sealed" }]);
        let reply = rig.read(chat([json!({ "content": "a", "reasoning_details": details })])).await.unwrap();
        let mut past = Past::new(1, "openrouter/m", reply.blocks);
        past.same_prefix = false;
        assert_eq!(past.as_sent(&rig).await.get("reasoning_details"), is_kept.then_some(&details));
    }
}

#[tokio::test]
async fn every_api_counts_reasoning_and_the_cache_apart() {
    for (model, api) in [(CHAT, "chat"), ("openai/m", "responses"), ("anthropic/m", "messages"), ("google/m", "gemini")]
    {
        let answer = Answer::stream(events(stream(&format!("{api}-answer"))));
        let usage = Rig::new(model).await.read(answer).await.unwrap().usage;
        assert_eq!(usage, Usage { input: 40, output: 20, reasoning: 10, cache_read: 60, cache_write: 0 }, "{api}");
    }
}
