//! The shape of what is sent.

use serde_json::{Value, json};
use sprag_config::{ModelSettings, Secret};
use sprag_core::{Item, Media, Prompt};

use crate::rig::{CHAT, KEY, MESSAGES, Past, Rig, call, prompt, text, user};

#[tokio::test]
async fn a_chat_request_has_the_documented_shape() {
    let past = Past::new(1, CHAT, [text("Looking."), call("a", "read", r#"{"n":1}"#)]);
    let rig = Rig::with("openai/gpt-5.5", |it| it.npm = Some("@ai-sdk/openai-compatible".into())).await;
    let sent = rig.sent(&prompt([user("hi"), past.item()])).await;
    assert_eq!((&*sent.path, &sent.headers["authorization"]), ("/v1/chat/completions", &format!("Bearer {KEY}")));
    let read = json!({ "name": "read", "description": "Reads.", "parameters": { "type": "object" } });
    let call = json!({ "type": "function", "id": "a", "function": { "name": "read", "arguments": r#"{"n":1}"# } });
    let expected = json!({
        "model": "gpt-5.5",
        "stream": true,
        "stream_options": { "include_usage": true },
        "max_completion_tokens": 128_000,
        "prompt_cache_key": "ses_1",
        "tools": [{ "type": "function", "function": read }],
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": "hi" },
            { "role": "assistant", "content": "Looking.", "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "a", "content": "ok" },
        ],
    });
    assert_eq!(sent.body, expected);
}

#[tokio::test]
async fn a_messages_request_has_the_documented_shape() {
    let past = Past::new(1, CHAT, [call("a", "read", r#"{"n":1}"#)]);
    let sent = Rig::new("anthropic/claude-sonnet-5-5").await.sent(&prompt([user("hi"), past.item()])).await;
    assert_eq!((&*sent.path, &*sent.headers["x-api-key"]), ("/v1/messages", KEY));
    assert_eq!(sent.headers["anthropic-version"], "2023-06-01");
    let mark = json!({ "type": "ephemeral" });
    let result =
        json!({ "type": "tool_result", "tool_use_id": "a", "content": "ok", "is_error": false, "cache_control": mark });
    let expected = json!({
        "model": "claude-sonnet-5-5",
        "stream": true,
        "max_tokens": 128_000,
        "thinking": { "type": "adaptive", "display": "summarized" },
        "tools": [{ "name": "read", "description": "Reads.", "input_schema": { "type": "object" } }],
        "system": [{ "type": "text", "text": "Be brief.", "cache_control": mark }],
        "messages": [
            { "role": "user", "content": [{ "type": "text", "text": "hi", "cache_control": mark }] },
            { "role": "assistant", "content": [{ "type": "tool_use", "id": "a", "name": "read", "input": { "n": 1 } }] },
            { "role": "user", "content": [result] },
        ],
    });
    assert_eq!(sent.body, expected);
}

#[tokio::test]
async fn images_and_pdfs_come_before_their_text() {
    let file = |mime: &str| Media { mime: mime.into(), name: "f".into(), base64: "QQ==".into() };
    let media = [file("image/png"), file("application/pdf")];
    let prompt = prompt([Item::User { text: "see".into(), media: &media }]);
    assert_eq!(
        Rig::new(CHAT).await.sent(&prompt).await.body["messages"][1]["content"],
        json!([
            { "type": "image_url", "image_url": { "url": "data:image/png;base64,QQ==" } },
            { "type": "file", "file": { "filename": "f", "file_data": "data:application/pdf;base64,QQ==" } },
            { "type": "text", "text": "see" },
        ])
    );
    let parts = &Rig::new(MESSAGES).await.sent(&prompt).await.body["messages"][0]["content"];
    for (place, kind) in ["image", "document"].into_iter().enumerate() {
        let source = json!({ "type": "base64", "media_type": media[place].mime, "data": "QQ==" });
        assert_eq!(parts[place], json!({ "type": kind, "source": source }));
    }
}

#[tokio::test]
async fn a_tool_is_forced_unless_the_model_is_known_to_refuse() {
    let forced = Prompt { force_tool: true, ..prompt([user("hi")]) };
    for (model, choice) in [
        (CHAT, json!("required")),
        (MESSAGES, json!({ "type": "any" })),
        ("anthropic/claude-opus-5-5", Value::Null),
        ("deepseek/deepseek-v4-pro", Value::Null),
    ] {
        assert_eq!(Rig::new(model).await.sent(&forced).await.body["tool_choice"], choice, "{model}");
    }
}

#[tokio::test]
async fn a_models_settings_reach_the_request() {
    let options = json!({ "reasoningEffort": "low", "thinking": { "budgetTokens": 2048 }, "top_k": 3, "include": [] });
    let model = ModelSettings {
        id: Some("real-name".into()),
        output_tokens: Some(99),
        options: options.as_object().unwrap().clone(),
        headers: [("X-Team".into(), Secret::new("b"))].into(),
        ..Default::default()
    };
    let rig = Rig::with(CHAT, |provider| {
        provider.base_url.as_mut().unwrap().push_str("/?api-version=1");
        provider.headers.insert("x-team".into(), Secret::new("a"));
        provider.models.insert("m".into(), model);
    });
    let sent = rig.await.sent(&Prompt::default()).await;
    assert_eq!((&*sent.path, &*sent.headers["x-team"]), ("/v1/chat/completions?api-version=1", "b"));
    let expected = json!({
        "model": "real-name", "stream": true, "stream_options": { "include_usage": true }, "max_tokens": 99,
        "reasoning_effort": "low", "thinking": { "budget_tokens": 2048 }, "top_k": 3, "messages": [],
    });
    assert_eq!(sent.body, expected);
}

#[tokio::test]
async fn mistral_gets_no_stream_options_and_no_user_message_straight_after_a_result() {
    let past = Past::new(1, CHAT, [call("a", "read", "{}")]);
    let body = Rig::new("mistral/m").await.sent(&prompt([user("hi"), past.item(), user("stop")])).await.body;
    let roles: Vec<_> = body["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
    assert_eq!(body.get("stream_options"), None);
}
