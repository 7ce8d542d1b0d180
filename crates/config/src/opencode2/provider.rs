//! An entry of `providers`, with its models.

use jsonc_parser::ast::{BooleanLit, Object, ObjectProp, ObjectPropName, Value};
use jsonc_parser::common::Ranged;

use super::Ignored;
use super::tree::{added, entries_mut, object, objects_at, rename, renamed, take, text, under};

const OWN_PACKAGES: [&str; 2] = ["@opencode/ai/providers/", "@opencode-ai/ai/providers/"];
/// Settings of a provider that are meant for each request to its models.
const REQUEST_SETTINGS: [&str; 8] = [
    "reasoningEffort",
    "reasoningSummary",
    "textVerbosity",
    "serviceTier",
    "effort",
    "thinking",
    "thinkingConfig",
    "provider",
];
/// Settings of a model that are about the connection, and must not become fields of a request.
const CONNECTION_SETTINGS: [&str; 7] =
    ["compaction", "cache", "encoding", "transport", "timeout", "headerTimeout", "chunkTimeout"];
/// With one of these, a model's requests were meant for another place or account than its provider's.
const ADDRESS_SETTINGS: [&str; 7] = ["baseURL", "apiKey", "region", "profile", "project", "location", "resourceName"];
const OUTPUT_LIMITS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// The one size from which Sprag knows a higher price.
const LONG_CONTEXT_TOKENS: f64 = 200_000.0;

pub(super) fn translate(provider: &mut Object, ignored: &mut Ignored) {
    package(provider);
    let is_for_requests = |setting: &mut ObjectProp| {
        let name = setting.name.as_str();
        REQUEST_SETTINGS.contains(&name) && (name != "provider" || matches!(setting.value, Value::Object(_)))
    };
    let settings = objects_at(provider, "settings");
    let for_requests: Vec<_> = settings.flat_map(|it| it.properties.extract_if(.., is_for_requests)).collect();
    provider.properties.splice(..0, for_requests.into_iter().map(|setting| under("body", setting)));
    objects_at(provider, "body").for_each(|body| request_fields(body, ignored));
    let headers = take(provider, "headers");
    provider.properties.extend(headers.into_iter().map(|headers| under("options", headers)));
    objects_at(provider, "models").flat_map(entries_mut).for_each(|entry| model(entry, ignored));
    rename(provider, &[("settings", "options")]);
}

/// Without a package, a provider has that of the one which `canonical` names.
fn package(provider: &mut Object) {
    let (canonical, package) = (take(provider, "canonical").pop(), take(provider, "package").pop());
    let is_canonical = package.is_none();
    let Some(mut package) = package.or(canonical) else { return };
    if let Value::StringLit(name) = &package.value {
        let own = OWN_PACKAGES.iter().find_map(|prefix| name.value.strip_prefix(prefix));
        let own = own.or(is_canonical.then_some(&name.value));
        if own == Some("azure/chat") {
            provider.properties.push(under("options", added("useCompletionUrls", text(name.range, "true".into()))));
        }
        let npm = match own.and_then(npm_of) {
            Some(npm) => npm,
            None if is_canonical => return,
            None => name.value.strip_prefix("aisdk:").unwrap_or(&name.value),
        };
        package.value = text(name.range, npm.into());
    }
    provider.properties.push(renamed(package, "npm"));
}

/// The AI SDK's package for the same API as one of OpenCode's own.
fn npm_of(own: &str) -> Option<&'static str> {
    Some(match own {
        "openai" | "openai/responses" | "openai-compatible/responses" | "openai-compatible-responses" => {
            "@ai-sdk/openai"
        }
        "anthropic" | "anthropic-compatible" => "@ai-sdk/anthropic",
        "google" => "@ai-sdk/google",
        "deepseek" => "@ai-sdk/deepseek",
        "groq" => "@ai-sdk/groq",
        "mistral" => "@ai-sdk/mistral",
        "openrouter" => "@openrouter/ai-sdk-provider",
        "amazon-bedrock" => "@ai-sdk/amazon-bedrock",
        "azure" | "azure/responses" | "azure/chat" => "@ai-sdk/azure",
        "google-vertex" | "google-vertex/gemini" => "@ai-sdk/google-vertex",
        "google-vertex/messages" | "google-vertex-messages" => "@ai-sdk/google-vertex/anthropic",
        "openai-compatible"
        | "openai/chat"
        | "alibaba/chat"
        | "baseten"
        | "cerebras"
        | "deepinfra"
        | "fireworks"
        | "minimax/chat"
        | "moonshot/chat"
        | "togetherai"
        | "zai/chat"
        | "zai-coding-plan/chat" => "@ai-sdk/openai-compatible",
        _ => return None,
    })
}

fn model(model: &mut Object, ignored: &mut Ignored) {
    let mut moved = Vec::new();
    for package in take(model, "package") {
        ignored.add(&package, "a model's own package is ignored; give the model a provider of its own");
    }
    for settings in objects_at(model, "settings") {
        for address in ADDRESS_SETTINGS.iter().flat_map(|key| take(settings, key)) {
            ignored.add(&address, "Sprag takes this only from a provider, so the model is off; give it one of its own");
            moved.push(added("disabled", text(address.range, "true".into())));
        }
        request_fields(settings, ignored);
    }
    for body in objects_at(model, "body") {
        let limits = OUTPUT_LIMITS.iter().flat_map(|key| take(body, key));
        moved.extend(limits.map(|limit| under("limit", renamed(limit, "output"))));
        request_fields(body, ignored);
    }
    for capabilities in objects_at(model, "capabilities") {
        moved.extend(take(capabilities, "input").into_iter().map(|kinds| under("modalities", kinds)));
        moved.extend(take(capabilities, "temperature"));
        let supported = objects_at(capabilities, "reasoning").flat_map(|reasoning| take(reasoning, "supported"));
        moved.extend(supported.map(|supported| renamed(supported, "reasoning")));
    }
    take(model, "capabilities");
    for property in &mut model.properties {
        match property.name.as_str() {
            "cost" => cost(&mut property.value, ignored),
            "variants" => variants(&mut property.value, ignored),
            _ => {}
        }
    }
    model.properties.retain(|property| property.name.as_str() != "cost" || !super::tree::is_empty(&property.value));
    model.properties.sort_by_key(|property| property.name.as_str() == "body");
    model.properties.extend(moved);
    rename(model, &[("modelID", "id"), ("settings", "options"), ("body", "options")]);
}

/// Leaves what can be sent as it is.
fn request_fields(fields: &mut Object, ignored: &mut Ignored) {
    fields.properties.retain(|field| !CONNECTION_SETTINGS.contains(&field.name.as_str()));
    for limit in OUTPUT_LIMITS.iter().flat_map(|key| take(fields, key)) {
        ignored.add(&limit, "this is ignored here; set the model's limit.output");
    }
    // Sprag always asks for the usage.
    take(fields, "stream_options");
}

/// One set of prices, or a list of them for contexts of rising size.
fn cost(cost: &mut Value, ignored: &mut Ignored) {
    let tiers = match &*cost {
        Value::Array(tiers) => tiers.elements.iter().map(|tier| tier.as_object().cloned()).collect(),
        Value::Object(prices) => Some(vec![prices.clone()]),
        _ => None,
    };
    let Some(tiers) = tiers else { return };
    let mut merged = Vec::new();
    for mut prices in tiers {
        for mut cache in take(&mut prices, "cache").iter().filter_map(|cache| cache.value.as_object().cloned()) {
            rename(&mut cache, &[("read", "cache_read"), ("write", "cache_write")]);
            prices.properties.extend(cache.properties);
        }
        let size = |tier: &ObjectProp| tier.value.as_object()?.get_number("size")?.value.parse().ok();
        match take(&mut prices, "tier").pop() {
            None => merged.extend(prices.properties),
            Some(tier) if size(&tier) == Some(LONG_CONTEXT_TOKENS) => {
                merged.push(added("context_over_200k", Value::Object(prices)));
            }
            Some(tier) => {
                ignored.add(&tier, "these prices are ignored, since Sprag's only tier starts at 200000 tokens")
            }
        }
    }
    *cost = object(cost.range(), merged);
}

/// A list of variants, each with its `id`.
fn variants(variants: &mut Value, ignored: &mut Ignored) {
    let Value::Array(listed) = &*variants else { return };
    let mut named = Vec::new();
    for variant in &listed.elements {
        let Some(mut variant) = variant.as_object().cloned() else { return };
        let Some(id) = variant.get_string("id").cloned() else { return };
        for headers in take(&mut variant, "headers") {
            ignored.add(&headers, "a variant's headers are ignored; give them to the model");
        }
        let mut options = Object { range: variant.range, properties: Vec::new() };
        for key in ["settings", "body"] {
            objects_at(&mut variant, key).for_each(|fields| options.properties.append(&mut fields.properties));
        }
        let addresses: Vec<_> = ADDRESS_SETTINGS.iter().flat_map(|key| take(&mut options, key)).collect();
        for address in addresses {
            ignored.add(&address, "Sprag takes this only from a provider, so the variant is off");
            options
                .properties
                .push(added("disabled", Value::BooleanLit(BooleanLit { range: address.range, value: true })));
        }
        request_fields(&mut options, ignored);
        // An empty one would replace the built-in variant of its name.
        if !options.properties.is_empty() {
            let (range, name) = (variant.range, ObjectPropName::String(id));
            named.push(ObjectProp { range, name, value: Value::Object(options) });
        }
    }
    *variants = object(listed.range, named);
}
