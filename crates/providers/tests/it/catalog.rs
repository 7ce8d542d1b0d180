//! Finding a model from settings and variables.

use serde_json::json;
use sprag_config::{ModelSettings, ProviderSettings, Secret, Settings};
use sprag_core::Cause;
use sprag_providers::{Catalog, Client};

use crate::rig::{CHAT, ask, prompt, user};
use crate::server::{Answer, Server};

fn catalog(settings: &Settings, variables: &[(&str, &str)]) -> Catalog {
    Catalog::new(settings, &variables.iter().copied().collect())
}

/// Settings with the provider `local` and its model `m`.
fn local(adjust: impl FnOnce(&mut ProviderSettings)) -> Settings {
    let models = [("m".into(), ModelSettings { context_tokens: Some(8192), ..Default::default() })].into();
    let mut provider = ProviderSettings { base_url: Some("http://127.0.0.1/v1".into()), models, ..Default::default() };
    adjust(&mut provider);
    Settings { providers: [("local".into(), provider)].into(), ..Default::default() }
}

#[test]
fn the_default_is_the_chosen_model_then_a_configured_one_then_one_with_a_key() {
    for (settings, expected) in [
        (Settings { model: "a/b".parse().ok(), ..local(|_| {}) }, "a/b"),
        (local(|_| {}), CHAT),
        (local(|provider| provider.env = vec!["UNSET".into()]), CHAT),
        (Settings::default(), "openai/gpt-6.2-sol"),
        (Settings { enabled_providers: Some(vec!["groq".into()]), ..local(|_| {}) }, "groq/openai/gpt-oss-120b"),
    ] {
        let catalog = catalog(&settings, &[("GROQ_API_KEY", "g"), ("OPENAI_API_KEY", "o"), ("ANTHROPIC_API_KEY", " ")]);
        assert_eq!(catalog.default_model().unwrap().to_string(), expected);
    }
}

#[test]
fn with_nothing_configured_the_failure_shows_how() {
    let catalog = catalog(&Settings::default(), &[]);
    let failure = catalog.default_model().unwrap_err();
    assert_eq!((failure.cause, catalog.providers()), (Cause::Setup, vec![]));
    assert!(failure.message.contains("export ANTHROPIC_API_KEY="));
    let example = failure.message.lines().find_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    assert!(example.unwrap()["provider"]["local"]["options"]["baseURL"].is_string());
}

#[test]
fn a_model_that_cannot_be_used_says_what_to_change() {
    let reserved =
        |it: &mut ProviderSettings| drop(it.models.get_mut("m").unwrap().options.insert("stream".into(), json!(0)));
    for (settings, model, advice) in [
        (Settings::default(), "nobody/m", "provider.nobody.options.baseURL"),
        (Settings::default(), "mistral/m", "Set MISTRAL_API_KEY"),
        (Settings { disabled_providers: vec!["local".into()], ..local(|_| {}) }, CHAT, "disabled_providers"),
        (Settings { enabled_providers: Some(vec![]), ..Settings::default() }, "scripted/s.json", "enabled_providers"),
        (local(|it| it.npm = Some("@ai-sdk/cohere".into())), CHAT, "@ai-sdk/openai-compatible"),
        (local(|it| it.base_url = None), CHAT, "provider.local.options.baseURL"),
        (local(|it| it.base_url = Some("localhost:8080".into())), CHAT, "provider.local.options.baseURL"),
        (local(|it| it.env = vec!["MY_KEY".into()]), CHAT, "Set MY_KEY"),
        (local(|it| it.api_key = Some(Secret::new("a\nb"))), CHAT, "provider.local.options.apiKey"),
        (local(reserved), CHAT, "models.m.options.stream"),
    ] {
        let failure = catalog(&settings, &[]).resolve(&model.parse().unwrap()).unwrap_err();
        assert!(failure.cause == Cause::Setup && failure.message.contains(advice), "{failure}");
    }
}

#[test]
fn usable_providers_are_listed_with_their_models() {
    let providers = catalog(&local(|_| {}), &[("ANTHROPIC_API_KEY", "a"), ("OLLAMA_HOST", "127.0.0.1")]).providers();
    assert_eq!(providers.iter().map(|it| &it.name).collect::<Vec<_>>(), ["local", "Anthropic", "Ollama"]);
    let (own, builtin) = (&providers[0].models[0], &providers[1].models[0]);
    assert_eq!((own.context_tokens, own.output_tokens, own.reasons), (Some(8192), None, false));
    assert_eq!((&*builtin.name, builtin.reasons), ("Claude Sonnet 5.6", true));
}

#[test]
fn every_credential_in_reach_is_a_secret() {
    let mut settings = local(|provider| {
        provider.base_url = Some("http://me:a@127.0.0.1/v1?key=b&version=1".into());
        provider.api_key = Some(Secret::new("c"));
        provider.env = vec!["MY_KEY".into()];
        provider.headers.insert("X-Title".into(), Secret::new("public"));
        provider.models.get_mut("m").unwrap().headers.insert("Authorization".into(), Secret::new("Bearer e"));
    });
    settings.disabled_providers.push("groq".into());
    let secrets = catalog(&settings, &[("MY_KEY", "d"), ("GROQ_API_KEY", "f"), ("HOME", "/home")]).secrets();
    assert_eq!(secrets.iter().map(Secret::expose).collect::<Vec<_>>(), ["Bearer e", "a", "b", "c", "d", "e", "f"]);
}

#[tokio::test]
async fn the_usual_variables_move_a_provider_and_its_key_goes_to_no_other() {
    let server = Server::start().await;
    server.answer(Answer::json(400, &json!({})));
    let (url, with_v1) = (&*server.url, &*format!("{}/v1/", server.url));
    let settings = local(|it| (it.base_url, it.npm) = (Some(url.into()), Some("@ai-sdk/anthropic".into())));
    for (model, variable, path, key) in [
        ("openai/new", ("OPENAI_BASE_URL", with_v1), "/v1/responses", Some("Bearer o")),
        ("anthropic/new", ("ANTHROPIC_BASE_URL", url), "/v1/messages", Some("a")),
        ("anthropic/new", ("ANTHROPIC_BASE_URL", with_v1), "/v1/messages", Some("a")),
        ("ollama/new", ("OLLAMA_HOST", url.trim_start_matches("http://")), "/v1/chat/completions", None),
        ("ollama/new", ("OLLAMA_HOST", &url[url.rfind(':').unwrap()..]), "/v1/chat/completions", None),
        (CHAT, ("HOME", "/home"), "/v1/messages", None),
    ] {
        let catalog = catalog(&settings, &[variable, ("OPENAI_API_KEY", "o\n"), ("ANTHROPIC_API_KEY", "a")]);
        let model = catalog.resolve(&model.parse().unwrap()).unwrap();
        // Whatever breaks, a test must not call a vendor.
        assert!(format!("{model:?}").contains(url), "{model:?}");
        ask(&Client::default(), &model, &prompt([user("hi")])).await.unwrap_err();
        let sent = server.received().pop().unwrap();
        let sent_key = sent.headers.get("authorization").or(sent.headers.get("x-api-key"));
        assert_eq!((&*sent.path, sent_key.map(String::as_str)), (path, key));
    }
}

#[test]
fn the_bridge_is_never_a_model() {
    let failure = catalog(&Settings::default(), &[]).resolve(&"sprag/default".parse().unwrap()).unwrap_err();
    assert!(failure.cause == Cause::Setup && failure.message.contains("is the bridge"), "{failure}");
}
