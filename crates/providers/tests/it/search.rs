//! A request with a provider's own search tool, and what is read from its reply.

use serde_json::{Value, json};
use sprag_config::{CostSettings, ModelSettings};
use sprag_core::{Channel, Prompt, Reply};
use sprag_providers::Request;

use crate::rig::{CHAT, Rig, events, stream};
use crate::server::Answer;

/// Tokens are free, so that a cost is the fee alone.
async fn search(model: &str, events_of_reply: Vec<Value>) -> (Value, Reply) {
    let cost = CostSettings { input: Some(0.0), output: Some(0.0), ..Default::default() };
    let (name, settings) = (model.split_once('/').unwrap().1, ModelSettings { cost, ..Default::default() });
    let rig = Rig::with(model, |provider| drop(provider.models.insert(name.into(), settings))).await;
    rig.server.answer(Answer::stream(events(events_of_reply)));
    let request = Request::encode(&rig.model.with_web_search().unwrap(), &Prompt::single("Search.", "tokio"));
    let reply = rig.client.stream(&request, &mut |_| {}).await.unwrap();
    (rig.server.received().pop().unwrap().body, reply)
}

#[tokio::test]
async fn each_provider_gets_its_own_tool_and_its_pages_and_fee_are_read() {
    for (model, name, tool, cost) in [
        ("anthropic/m", "messages-search", json!("web_search_20250305"), 0.02),
        ("openai/m", "responses-search", json!("web_search"), 0.01),
        ("google/gemini-3-flash", "gemini-search", Value::Null, 0.028),
        ("google/gemini-2.5-pro", "gemini-search", Value::Null, 0.035),
    ] {
        let (body, reply) = search(model, stream(name)).await;
        assert_eq!((body["tools"].as_array().unwrap().len(), &body["tools"][0]["type"]), (1, &tool), "{body}");
        assert_eq!(reply.written(Channel::Text), "It is 1.55.\n\nSources:\n- https://docs.rs/tokio tokio", "{model}");
        assert_eq!((reply.stated_cost_usd, reply.proposals().count()), (Some(cost), 0), "{model}");
    }
}

#[tokio::test]
async fn a_router_states_the_cost_itself() {
    let citation = json!({ "type": "url_citation", "url_citation": { "url": "https://a.example/", "title": "A" } });
    let delta = json!({ "content": "Yes.", "annotations": [citation, citation] });
    let usage = json!({ "prompt_tokens": 9, "completion_tokens": 1, "cost": 0.007 });
    let frame = json!({ "choices": [{ "delta": delta, "finish_reason": "stop" }], "usage": usage });
    let (body, reply) = search("openrouter/m", vec![frame]).await;
    assert_eq!(body["tools"], json!([{ "type": "openrouter:web_search" }]));
    assert_eq!(reply.written(Channel::Text), "Yes.\n\nSources:\n- https://a.example/ A");
    assert_eq!(reply.stated_cost_usd, Some(0.007));
}

#[tokio::test]
async fn an_answer_without_a_search_says_so_and_other_providers_have_no_search() {
    let (_, reply) = search("anthropic/m", stream("messages-answer")).await;
    assert_eq!(reply.written(Channel::Text), "All read.\n\nNo page was found, so this may come from memory alone.");
    assert!(Rig::new(CHAT).await.model.with_web_search().is_none());
}
