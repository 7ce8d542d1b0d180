//! What a request costs.

use sprag_config::{CostSettings, ModelSettings, ProviderSettings, Settings};
use sprag_core::Usage;
use sprag_providers::{Catalog, Price};

fn catalog(settings: &Settings, openai_url: &str) -> Catalog {
    Catalog::new(settings, &[("OPENAI_API_KEY", "k"), ("OPENAI_BASE_URL", openai_url)].into_iter().collect())
}

fn microdollars(catalog: &Catalog, model: &str, usage: Usage) -> Option<u64> {
    catalog.resolve(&model.parse().unwrap()).unwrap().cost_usd(&usage).map(|usd| (usd * 1e6).round() as u64)
}

#[test]
fn a_price_is_known_only_for_a_listed_model_at_its_vendor_or_a_local_one() {
    let usage = Usage { input: 1, output: 10, reasoning: 100, cache_read: 1000, cache_write: 10_000 };
    let listed = Some(5 + 110 * 30 + 500 + 50_000);
    for (model, url, expected) in [
        ("openai/gpt-5.5", "", listed),
        ("openai/gpt-5.5", "https://api.openai.com/v1/", listed),
        ("openai/gpt-5.5", "http://127.0.0.1/v1", None),
        ("openai/unlisted", "", None),
        ("ollama/any", "", Some(0)),
        ("scripted/any", "", Some(0)),
    ] {
        assert_eq!(microdollars(&catalog(&Settings::default(), url), model, usage), expected, "{model} at {url}");
    }
}

#[test]
fn a_long_prompt_puts_the_whole_request_at_the_higher_price() {
    let catalog = catalog(&Settings::default(), "");
    let usage = |input| Usage { input, cache_read: 270_000, output: 1, ..Usage::default() };
    assert_eq!(microdollars(&catalog, "openai/gpt-5.5", usage(2000)), Some(10_000 + 135_000 + 30));
    assert_eq!(microdollars(&catalog, "openai/gpt-5.5", usage(2001)), Some(20_010 + 270_000 + 45));
}

#[test]
fn a_configured_price_replaces_the_built_in_one() {
    let cost = |input| CostSettings { input: Some(input), output: Some(7.0), ..Default::default() };
    let models = [("gpt-5.5".into(), ModelSettings { cost: cost(1.0), long_cost: cost(2.0), ..Default::default() })];
    let provider = ProviderSettings { models: models.into(), ..Default::default() };
    let catalog = catalog(&Settings { providers: [("openai".into(), provider)].into(), ..Default::default() }, "");
    let price = Price { input: 1.0, output: 7.0, cache_read: 1.0, cache_write: 1.0 };
    assert_eq!(catalog.providers()[0].models[0].price, Some(price));
    for (input, expected) in [(200_000, 200_000), (200_001, 400_002)] {
        assert_eq!(microdollars(&catalog, "openai/gpt-5.5", Usage { input, ..Usage::default() }), Some(expected));
    }
}
