//! What agents, variants and a model's abilities change about a request.

use serde_json::{Map, Value, json};
use sprag_config::{Environment, ModelSettings, ProviderSettings, Secret, Settings, Tuning};
use sprag_core::{Item, Media, Prompt};
use sprag_providers::Catalog;

use crate::rig::{CHAT, MESSAGES, Rig, prompt};

fn object(value: Value) -> Map<String, Value> {
    serde_json::from_value(value).unwrap()
}

#[tokio::test]
async fn sampling_goes_only_to_models_that_take_it() {
    let tuning = Tuning { temperature: Some(0.2), top_p: Some(0.9), ..Tuning::default() };
    for (model, expected) in [
        (CHAT, json!([0.2, 0.9])),
        ("anthropic/claude-sonnet-4-5", json!([0.2, null])),
        ("anthropic/claude-opus-5-5", json!([null, null])),
        ("openrouter/anthropic/claude-opus-4.7", json!([null, null])),
        ("openai/gpt-5.5", json!([null, null])),
        ("openai/o3", json!([null, null])),
    ] {
        let body = Rig::tuned(model, &tuning, |_| {}).await.sent(&Prompt::default()).await.body;
        assert_eq!(json!([body["temperature"], body["top_p"]]), expected, "{model}");
    }
}

#[tokio::test]
async fn a_variant_outranks_the_agent_which_outranks_the_model() {
    let model = ModelSettings {
        options: object(json!({ "reasoningEffort": "low", "seed": 1, "top_k": 1 })),
        variants: object(json!({ "on": { "reasoningEffort": "high" }, "off": { "disabled": true, "seed": 3 } })),
        ..Default::default()
    };
    for (variant, effort) in [("on", "high"), ("off", "medium"), ("unknown", "medium")] {
        let options = object(json!({ "reasoningEffort": "medium", "seed": 2 }));
        let tuning = Tuning { variant: Some(variant.into()), options, ..Tuning::default() };
        let rig = Rig::tuned(CHAT, &tuning, |it| it.models = [("m".into(), model.clone())].into()).await;
        let body = rig.sent(&Prompt::default()).await.body;
        assert_eq!(json!([body["reasoning_effort"], body["seed"], body["top_k"]]), json!([effort, 2, 1]), "{variant}");
    }
}

#[tokio::test]
async fn a_model_without_images_is_told_what_was_attached() {
    let media = [Media { name: "shot.png".into(), mime: "image/png".into(), base64: "QUJD".into() }];
    for (model, attachment) in [(CHAT, Some(false)), (MESSAGES, Some(false)), (CHAT, None)] {
        let settings = ModelSettings { attachment, ..Default::default() };
        let rig = Rig::with(model, |it| it.models = [("m".into(), settings)].into()).await;
        let body = rig.sent(&prompt([Item::User { text: "look".into(), media: &media }])).await.body.to_string();
        assert_eq!((body.contains("QUJD"), body.contains("shot.png")), (attachment.is_none(), attachment.is_some()));
    }
}

#[tokio::test]
async fn a_stored_key_is_the_last_resort() {
    let server = Rig::new(CHAT).await;
    let provider = ProviderSettings { base_url: Some(server.server.url.clone()), ..Default::default() };
    let opencode_keys = ["groq", "unknown"].map(|id| (id.into(), Secret::new(format!("stored-{id}")))).into();
    let settings = Settings { opencode_keys, providers: [("groq".into(), provider)].into(), ..Default::default() };
    for (variable, sent) in [("", "Bearer stored-groq"), ("set", "Bearer set")] {
        let catalog = Catalog::new(&settings, &Environment::from_iter([("GROQ_API_KEY", variable)]));
        let model = catalog.resolve(&"groq/m".parse().unwrap()).unwrap();
        let rig = Rig { model, server: server.server.clone(), client: sprag_providers::Client::default() };
        assert_eq!(rig.sent(&Prompt::default()).await.headers["authorization"], sent);
        assert!(catalog.secrets().contains(&Secret::new("stored-unknown")));
    }
}

#[test]
fn the_lists_decide_which_models_are_offered() {
    let whitelist = Some(["gpt-5.4", "gpt-5.5", "other"].map(String::from).into());
    let provider = ProviderSettings { whitelist, blacklist: vec!["gpt-5.5".into()], ..Default::default() };
    let settings = Settings { providers: [("openai".into(), provider)].into(), ..Default::default() };
    let catalog = Catalog::new(&settings, &Environment::from_iter([("OPENAI_API_KEY", "k")]));
    let openai = catalog.providers().remove(0);
    let models: Vec<_> = openai.models.iter().map(|model| (&*model.id.name, model.takes_images)).collect();
    assert_eq!((&*openai.npm, models), ("@ai-sdk/openai", vec![("gpt-5.4", Some(true)), ("other", None)]));
    assert!(catalog.resolve(&"openai/gpt-5.5".parse().unwrap()).unwrap_err().message.contains("blacklist"));
}
