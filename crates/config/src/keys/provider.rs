//! `provider`.

use std::collections::BTreeMap;
use std::time::Duration;

use url::Url;

use crate::field::{Field, Key};
use crate::{BRIDGE_PROVIDER, ConfigError, CostSettings, ModelSettings, ProviderSettings, Secret};

/// What `false` means as a timeout. A longer one is lowered to this.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

const PROVIDER: &[Key<ProviderSettings>] = &[
    ("name", |provider, field| field.optional_text().map(|name| provider.name = name)),
    ("npm", |provider, field| field.optional_text().map(|npm| provider.npm = npm)),
    ("env", |provider, field| field.list(Field::text).map(|names| provider.env = names)),
    ("options", |provider, field| field.merge_keys(provider, OPTIONS)),
    ("models", |provider, field| merge_named(&mut provider.models, field.entries()?, MODEL)),
    ("body", |provider, field| field.merge_json(&mut provider.body)),
    ("whitelist", |provider, field| field.list(Field::text).map(|names| provider.whitelist = Some(names))),
    ("blacklist", |provider, field| field.list(Field::text).map(|names| provider.blacklist = names)),
    ("baseURL", misplaced_option),
    ("apiKey", misplaced_option),
];

const OPTIONS: &[Key<ProviderSettings>] = &[
    ("baseURL", |provider, field| base_url(field).map(|url| provider.base_url = url)),
    ("apiKey", |provider, field| field.secret().map(|key| (provider.api_key, provider.names_key) = (key, true))),
    ("headers", |provider, field| merge_headers(&mut provider.headers, field)),
    ("timeout", |provider, field| timeout(field).map(|wait| provider.timeout = Some(wait))),
    ("chunkTimeout", |provider, field| timeout(field).map(|wait| provider.chunk_timeout = Some(wait))),
    ("region", |provider, field| field.optional_text().map(|region| provider.cloud.region = region)),
    ("profile", |provider, field| field.optional_text().map(|profile| provider.cloud.profile = profile)),
    ("endpoint", |provider, field| base_url(field).map(|url| provider.cloud.endpoint = url)),
    ("accessKeyId", |provider, field| field.secret().map(|id| provider.cloud.access_key_id = id)),
    ("secretAccessKey", |provider, field| field.secret().map(|key| provider.cloud.secret_access_key = key)),
    ("sessionToken", |provider, field| field.secret().map(|token| provider.cloud.session_token = token)),
    ("project", |provider, field| field.optional_text().map(|project| provider.cloud.project = project)),
    ("location", |provider, field| field.optional_text().map(|location| provider.cloud.location = location)),
    ("resourceName", |provider, field| field.optional_text().map(|name| provider.cloud.resource_name = name)),
    ("apiVersion", |provider, field| field.optional_text().map(|version| provider.cloud.api_version = version)),
    ("useCompletionUrls", |provider, field| field.boolean().map(|is_on| provider.cloud.uses_chat = is_on)),
    ("useDeploymentBasedUrls", |provider, field| {
        field.boolean().map(|is_on| provider.cloud.uses_deployment_urls = is_on)
    }),
];

const MODEL: &[Key<ModelSettings>] = &[
    ("id", |model, field| field.optional_text().map(|id| model.id = id)),
    ("family", |model, field| field.optional_text().map(|family| model.family = family)),
    ("name", |model, field| field.optional_text().map(|name| model.name = name)),
    ("limit", |model, field| field.merge_keys(model, LIMIT)),
    ("cost", |model, field| {
        merge_cost(&mut model.cost, field)?;
        let mut tiers = field.properties()?.filter(|(key, _)| *key == LONG_COST);
        tiers.try_for_each(|(_, tier)| merge_cost(&mut model.long_cost, &tier))
    }),
    ("reasoning", |model, field| field.boolean().map(|reasons| model.reasoning = Some(reasons))),
    ("temperature", |model, field| field.boolean().map(|takes| model.takes_sampling = Some(takes))),
    ("attachment", |model, field| field.boolean().map(|takes| model.attachment = Some(takes))),
    ("modalities", |model, field| field.merge_keys(model, MODALITIES)),
    ("variants", |model, field| {
        field.properties()?.try_for_each(|(_, variant)| variant.properties().map(drop))?;
        field.merge_json(&mut model.variants)
    }),
    ("disabled", |model, field| field.boolean().map(|disabled| model.disabled = disabled)),
    ("options", model_options),
    ("headers", |model, field| merge_headers(&mut model.headers, field)),
];

const NUMERIC_OPTIONS: [&str; 6] = ["temperature", "top_p", "topP", "top_k", "topK", "seed"];

const LONG_COST: &str = "context_over_200k";

const COST: &[Key<CostSettings>] = &[
    ("input", |cost, field| dollars(field).map(|price| cost.input = price)),
    ("output", |cost, field| dollars(field).map(|price| cost.output = price)),
    ("cache_read", |cost, field| dollars(field).map(|price| cost.cache_read = price)),
    ("cache_write", |cost, field| dollars(field).map(|price| cost.cache_write = price)),
    (LONG_COST, |_, _| Ok(())),
];

const MODALITIES: &[Key<ModelSettings>] = &[
    ("input", |model, field| field.list(Field::text).map(|kinds| model.inputs = Some(kinds))),
    ("output", |_, _| Ok(())),
];

const LIMIT: &[Key<ModelSettings>] = &[
    ("context", |model, field| tokens(field).map(|tokens| model.context_tokens = tokens)),
    ("input", |model, field| tokens(field).map(|tokens| model.input_tokens = tokens)),
    ("output", |model, field| tokens(field).map(|tokens| model.output_tokens = tokens)),
];

pub(super) fn merge(providers: &mut BTreeMap<String, ProviderSettings>, field: &Field) -> Result<(), ConfigError> {
    merge_named(providers, field.entries()?.into_iter().filter(|(id, _)| id != BRIDGE_PROVIDER), PROVIDER)
}

fn merge_named<'a, T: Default>(
    named: &mut BTreeMap<String, T>,
    entries: impl IntoIterator<Item = (String, Field<'a>)>,
    keys: &[Key<T>],
) -> Result<(), ConfigError> {
    entries.into_iter().try_for_each(|(name, field)| field.merge_keys(named.entry(name).or_default(), keys))
}

/// Options are sent as they are written, except that a number in quotes, as substitution needs it, is sent as a number.
fn model_options(model: &mut ModelSettings, field: &Field) -> Result<(), ConfigError> {
    field.merge_json(&mut model.options)?;
    for (key, option) in field.properties()? {
        if NUMERIC_OPTIONS.contains(&key) && option.as_written().is_string() {
            let number = option.parse("a number, such as 0.2", |text| text.parse::<serde_json::Number>().ok())?;
            model.options.insert(key.into(), number.into());
        }
    }
    Ok(())
}

fn misplaced_option(_: &mut ProviderSettings, field: &Field) -> Result<(), ConfigError> {
    field.warn("has no effect here; move it into \"options\"");
    Ok(())
}

fn merge_headers(headers: &mut BTreeMap<String, Secret>, field: &Field) -> Result<(), ConfigError> {
    for (name, value) in field.entries()? {
        if name.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&b)) {
            // Placed at the object: a whole header line, key and all, may have been pasted as the name.
            return Err(field.mistake("a header's name is not valid; write each as \"Header-Name\": \"value\""));
        }
        headers.retain(|earlier, _| !earlier.eq_ignore_ascii_case(&name));
        headers.extend(value.secret()?.map(|value| (name, value)));
    }
    Ok(())
}

fn base_url(field: &Field) -> Result<Option<String>, ConfigError> {
    field.parse("an http or https URL, such as \"http://localhost:11434/v1\"", |text| {
        if text.is_empty() {
            field.warn("comes out empty, so the provider's usual address applies");
            return Some(None);
        }
        Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https")).then(|| Some(text.into()))
    })
}

fn timeout(field: &Field) -> Result<Duration, ConfigError> {
    const WANTED: &str = "milliseconds above zero, such as 300000, or false";
    if field.is_false() {
        return Ok(LONGEST_TIMEOUT);
    }
    match field.whole_number(WANTED)? {
        0 => Err(field.expected(WANTED)),
        millis => Ok(Duration::from_millis(millis).min(LONGEST_TIMEOUT)),
    }
}

fn merge_cost(cost: &mut CostSettings, field: &Field) -> Result<(), ConfigError> {
    field.merge_keys(cost, COST)?;
    if cost.input.is_none() || cost.output.is_none() {
        return Err(field.mistake(r#"a price is missing; write both "input" and "output""#));
    }
    Ok(())
}

fn dollars(field: &Field) -> Result<Option<f64>, ConfigError> {
    field.number("US dollars per million tokens, such as 2.5").map(Some)
}

/// Model catalogues write zero for a limit that is not known.
fn tokens(field: &Field) -> Result<Option<u64>, ConfigError> {
    Ok(Some(field.whole_number("a whole number of tokens, such as 128000")?).filter(|tokens| *tokens > 0))
}
