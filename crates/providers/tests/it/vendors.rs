//! What single vendors demand, and what is built in about their models.

use serde_json::json;
use sprag_config::{Secret, Settings};
use sprag_core::{Item, Media, Prompt};
use sprag_providers::{Catalog, Client, Price};

use crate::rig::{CHAT, Past, Rig, ask, prompt, text, user};
use crate::server::{Answer, Received, Server};

#[tokio::test]
async fn a_pdf_goes_in_the_part_that_its_vendor_takes() {
    let media = [Media { mime: "application/pdf".into(), name: "a.pdf".into(), base64: "AA".into() }];
    let url = "data:application/pdf;base64,AA";
    let note = "[\"a.pdf\" (application/pdf) was attached, but this model cannot read it.]\n";
    for (model, part) in [
        (CHAT, json!({ "type": "file", "file": { "filename": "a.pdf", "file_data": url } })),
        ("mistral/m", json!({ "type": "document_url", "document_name": "a.pdf", "document_url": url })),
        ("deepseek/deepseek-flash", json!({ "type": "text", "text": note })),
        ("groq/m", json!({ "type": "text", "text": note })),
        ("ollama/m", json!({ "type": "text", "text": note })),
    ] {
        let sent = Rig::new(model).await.sent(&prompt([Item::User { text: "hi".into(), media: &media }])).await;
        assert_eq!(sent.body["messages"][1]["content"][0], part, "{model}");
    }
}

#[tokio::test]
async fn deepseek_gets_reasoning_with_another_models_plain_answer() {
    for (model, has_reasoning) in [("deepseek/m", true), ("local/deepseek-v4-pro", true), (CHAT, false)] {
        let sent = Past::new(0, "other/m", [text("Yes")]).as_sent(&Rig::new(model).await).await;
        assert_eq!(sent["reasoning_content"].is_string(), has_reasoning, "{model}");
    }
}

#[tokio::test]
async fn mistral_gets_a_cache_key() {
    assert_eq!(Rig::new("mistral/m").await.sent(&prompt([user("hi")])).await.body["prompt_cache_key"], "ses_1");
}

#[tokio::test]
async fn a_call_is_not_forced_on_a_claude_that_refuses_it() {
    for (model, is_forced) in [
        ("anthropic/claude-sonnet-5-5", false),
        ("anthropic/claude-sonnet-5-6", false),
        ("anthropic/claude-mythos-5-2", false),
        ("openrouter/anthropic/claude-sonnet-5.5", false),
        ("anthropic/claude-haiku-5-5", true),
    ] {
        let sent = Rig::new(model).await.sent(&Prompt { force_tool: true, ..prompt([user("hi")]) }).await;
        assert_eq!(sent.body.get("tool_choice").is_some(), is_forced, "{model}");
    }
}

/// `URL` in a variable stands for the test server.
async fn sent_with(model: &str, variables: &[(&str, &str)]) -> Received {
    let server = Server::start().await;
    server.answer(Answer::json(400, &json!({})));
    let variables: Vec<_> = variables.iter().map(|(name, value)| (*name, value.replace("URL", &server.url))).collect();
    let env = variables.iter().map(|(name, value)| (*name, &**value)).collect();
    let model = Catalog::new(&Settings::default(), &env).resolve(&model.parse().unwrap()).unwrap();
    // Whatever breaks, a test must not call a vendor.
    assert!(format!("{model:?}").contains(&server.url), "{model:?}");
    ask(&Client::default(), &model, &prompt([user("hi")])).await.unwrap_err();
    server.received().pop().unwrap()
}

#[tokio::test]
async fn a_gateway_is_reached_as_the_vendors_sdk_reaches_it() {
    for (base, path) in
        [("URL", "/v1beta"), ("URL/v1/g/", "/v1/g/v1beta"), ("URL/g/v1beta", "/g/v1beta"), ("URL/v1", "/v1")]
    {
        let sent = sent_with("google/m", &[("GOOGLE_GEMINI_BASE_URL", base), ("GOOGLE_API_KEY", "g")]).await;
        assert_eq!(sent.path, format!("{path}/models/m:streamGenerateContent?alt=sse"));
        assert_eq!(sent.headers["x-goog-api-key"], "g");
    }
    let variables = [
        ("ANTHROPIC_BASE_URL", "URL/a"),
        ("ANTHROPIC_AUTH_TOKEN", "t"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-A: 1\nX-B: 2:3"),
    ];
    let Received { path, headers, .. } = sent_with("anthropic/m", &variables).await;
    assert_eq!([&path, &headers["authorization"], &headers["x-b"]], ["/a/v1/messages", "Bearer t", "2:3"]);
    assert!(!headers.contains_key("x-api-key"));
    let sent = sent_with("groq/m", &[("GROQ_BASE_URL", "URL"), ("GROQ_API_KEY", "g")]).await;
    assert_eq!(sent.path, "/openai/v1/chat/completions");
}

#[test]
fn a_variable_that_other_programs_use_displaces_no_other_key() {
    let env = [("GOOGLE_API_KEY", "maps"), ("ANTHROPIC_AUTH_TOKEN", "t"), ("GROQ_API_KEY", "g")].into_iter().collect();
    assert_eq!(Catalog::new(&Settings::default(), &env).default_model().unwrap().provider, "groq");
    let saved = Settings { saved_keys: [("google".into(), Secret::new("saved"))].into(), ..Settings::default() };
    assert!(Catalog::new(&saved, &env).key_sources().contains(&("google".into(), Some(Catalog::SAVED_KEY.into()))));
}

#[test]
fn the_built_in_models_are_current() {
    let catalog = Catalog::new(&Settings::default(), &Default::default());
    let info = |model: &str| catalog.describe(&model.parse().unwrap()).unwrap();
    for (model, prices) in [
        ("groq/openai/gpt-oss-120b", [0.33, 0.71, 0.17]),
        ("openrouter/deepseek/deepseek-v4-pro", [0.9, 1.5, 0.2]),
        ("anthropic/claude-sonnet-5-6", [2.0, 10.0, 0.1]),
        ("openai/gpt-6.2-sol", [2.0, 10.0, 0.1]),
    ] {
        let Price { input, output, cache_read, .. } = info(model).price.unwrap();
        assert_eq!([input, output, cache_read], prices, "{model}");
    }
    assert_eq!(info("openai/gpt-5.4-mini").input_tokens, Some(272_000));
    let listed: Vec<_> = catalog.all_providers().into_iter().flat_map(|it| it.models).map(|it| it.id.name).collect();
    assert!(!listed.iter().any(|name| name == "claude-sonnet-4-5" || name == "deepseek-v4-flash"), "{listed:?}");
}

#[test]
fn only_a_newer_download_outranks_what_is_built_in() {
    let data = tempfile::tempdir().unwrap();
    let env: sprag_config::Environment = [("HOME", data.path().to_str().unwrap())].into_iter().collect();
    let folder = env.data_dir().unwrap().join("models");
    std::fs::create_dir_all(&folder).unwrap();
    let entry = json!({ "limit": { "context": 9000, "input": 8000 }, "cost": { "input": 1, "output": 1 } });
    for (date, price, input_tokens) in
        [(None, 5.0, 922_000), (Some("2020-01-01"), 5.0, 922_000), (Some("2999-01-01"), 1.0, 8000)]
    {
        let list = json!({ "newer_than": date, "models": { "gpt-5.5": entry } });
        std::fs::write(folder.join("openai.json"), list.to_string()).unwrap();
        let info = Catalog::new(&Settings::default(), &env).describe(&"openai/gpt-5.5".parse().unwrap()).unwrap();
        assert_eq!((info.price.unwrap().input, info.input_tokens), (price, Some(input_tokens)));
    }
}
