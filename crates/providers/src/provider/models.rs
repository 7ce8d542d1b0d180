//! A provider's models: what is known of each, and how it is asked.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use sprag_config::{ModelSettings, Tuning, merge_options};
use sprag_core::{Failure, ModelId};

use super::{Provider, setup_failure};
use crate::builtin::{self, Builtin};
use crate::cloud::{self, Hosted};
use crate::effort::adaptive_thinking;
use crate::known_models::{KnownModel, Reasoning};
use crate::listing::ListedModel;
use crate::local_server::LocalServer;
use crate::model::{Backend, HttpModel, Model, ModelInfo};
use crate::options::wire_options;
use crate::price::Pricing;
use crate::quirks::{Api, Quirks, Sampling};

impl Provider {
    pub(super) fn quirks(&self, dialect: Option<&Builtin>, name: &str) -> Quirks {
        let quirks = match (self.hosted(name), dialect, self.builtin) {
            (Some(hosted), ..) => hosted.quirks,
            (None, Some(dialect), _) => dialect.quirks,
            // OpenAI serves Chat Completions too.
            (None, None, Some(own)) if own.quirks.api == Api::Responses => Quirks { api: Api::Chat, ..own.quirks },
            (None, None, _) => Quirks::CHAT,
        };
        builtin::with_family_quirks(quirks, &self.family(name), dialect.is_some())
    }

    fn configured_id<'a>(&'a self, name: &'a str) -> &'a str {
        self.settings.models.get(name).and_then(|model| model.id.as_deref()).unwrap_or(name)
    }

    /// `None` unless the provider is a cloud.
    pub(super) fn hosted(&self, name: &str) -> Option<Hosted> {
        Some(self.cloud.as_ref()?.hosted(self.configured_id(name), &self.family(name)))
    }

    pub(super) fn wire_name(&self, name: &str) -> String {
        self.hosted(name).map_or_else(|| self.configured_id(name).into(), |hosted| hosted.wire_name)
    }

    /// The name that the model's vendor gives it.
    fn family(&self, name: &str) -> String {
        if self.cloud.is_none() {
            return self.configured_id(name).into();
        }
        let set = self.settings.models.get(name).and_then(|model| model.family.as_deref());
        cloud::family_of(set.into_iter().chain([self.configured_id(name), name]))
    }

    fn known(&self, name: &str) -> Option<&'static KnownModel> {
        match self.cloud {
            Some(_) => cloud::known_model(&self.family(name)),
            None => self.builtin?.models.iter().find(|known| known.id == self.configured_id(name)),
        }
    }

    /// The downloaded entry, unless the built-in one is newer.
    fn listed(&self, name: &str) -> Option<&ListedModel> {
        let listing = self.listing.get();
        let by_family = || self.cloud.as_ref().and_then(|_| listing.models.get(&self.family(name)));
        let listed = listing.models.get(&self.wire_name(name)).or_else(by_family);
        listed.filter(|_| self.known(name).is_none() || listing.is_newer_than_built_in())
    }

    fn pricing(&self, name: &str) -> Option<Pricing> {
        let configured = self.settings.models.get(name).and_then(|it| Pricing::configured(&it.cost, &it.long_cost));
        configured.or_else(|| {
            if let Some(hosted) = self.hosted(name) {
                return self.cloud_pricing(name, &hosted);
            }
            let usual_url = match self.builtin {
                Some(builtin) if builtin.local => return Some(Pricing::FREE),
                Some(builtin) => builtin.base_url,
                None => self.listing.get().api.as_deref()?.trim_end_matches('/'),
            };
            // Whoever serves the model at another address sets their own prices.
            let moved = self.base_url.as_ref().is_some_and(|url| url.expose().trim_end_matches('/') != usual_url);
            let prices = [self.known(name).and_then(|it| it.pricing), self.listed(name).and_then(ListedModel::pricing)];
            prices.into_iter().flatten().reduce(Pricing::updated_by).filter(|_| !moved)
        })
    }

    /// It holds at any address, since a cloud's other addresses are private ways to the same account.
    fn cloud_pricing(&self, name: &str, hosted: &Hosted) -> Option<Pricing> {
        if hosted.quirks.is_on_plan {
            return Some(Pricing::FREE);
        }
        let known = self.known(name).and_then(|known| known.pricing).map(|it| it.times(hosted.price_factor));
        // A cloud whose names tell the location lists each at its own price.
        let factor = if hosted.quirks.names_model_in_url { hosted.price_factor } else { 1.0 };
        let listed = self.listed(name).and_then(ListedModel::pricing).map(|it| it.times(factor));
        known.into_iter().chain(listed).reduce(Pricing::updated_by)
    }

    /// The models that the settings name or that are built in. The first is the default.
    pub(crate) fn named_models(&self) -> impl Iterator<Item = &str> {
        let known: Vec<_> = match &self.cloud {
            Some(cloud) => cloud.models(),
            None => self.builtin.iter().flat_map(|it| it.models).filter(|it| !it.is_retired).map(|it| it.id).collect(),
        };
        let allowed = self.settings.whitelist.iter().flatten().map(String::as_str);
        self.settings.models.keys().map(String::as_str).chain(known).chain(allowed).filter(|name| self.offers(name))
    }

    pub(super) fn models(&self) -> Vec<ModelInfo> {
        let listed = self.listing.get().models.keys().map(String::as_str);
        let listed = listed.filter(|name| self.offers(name) && self.known(name).is_none_or(|known| !known.is_retired));
        let mut seen = HashSet::new();
        self.named_models().chain(listed).filter(|name| seen.insert(*name)).map(|name| self.info(name)).collect()
    }

    fn reasons(&self, name: &str) -> bool {
        let set = self.settings.models.get(name).and_then(|model| model.reasoning);
        let known = self.known(name).map(|known| known.reasoning != Reasoning::No);
        let stated = set.or(known).or_else(|| self.listed(name)?.reasoning);
        stated.unwrap_or_else(|| builtin::family_reasons(&self.family(name)))
    }

    /// The options of each variant: those built in, unless the settings replace or disable them, and the settings' own.
    fn variants(&self, name: &str) -> Map<String, Value> {
        let dialect = self.dialect().ok().filter(|_| self.reasons(name));
        let mut variants = dialect.map(|dialect| self.quirks(dialect, name).effort.variants()).unwrap_or_default();
        variants.extend(self.settings.models.get(name).into_iter().flat_map(|model| model.variants.clone()));
        variants.retain(|_, options| options.is_object() && options["disabled"] != true);
        variants
    }

    fn offers(&self, name: &str) -> bool {
        let listed = |names: &Vec<String>| names.iter().any(|listed| listed == name);
        self.settings.whitelist.as_ref().is_none_or(listed)
            && !listed(&self.settings.blacklist)
            && self.settings.models.get(name).is_none_or(|model| !model.disabled)
    }

    pub(crate) fn info(&self, name: &str) -> ModelInfo {
        let (set, known, listed) = (self.settings.models.get(name), self.known(name), self.listed(name));
        // OpenCode and models.dev write an unknown limit as zero.
        let limit = |sources: [Option<u64>; 3]| sources.into_iter().flatten().find(|tokens| *tokens > 0);
        let lists_images = set.and_then(|it| it.inputs.as_ref()).map(|kinds| kinds.iter().any(|kind| kind == "image"));
        let title = set.and_then(|it| it.name.as_deref()).or(known.map(|it| it.name));
        let cloud_window = self.hosted(name).and_then(|hosted| hosted.context_tokens);
        let context_tokens = limit([
            set.and_then(|it| it.context_tokens),
            cloud_window.or(listed.and_then(|it| it.limit.context)),
            known.map(|it| it.context_tokens),
        ]);
        // A reply that may take the whole window has no limit, and asking for that much is refused.
        let listed_output = listed.and_then(|it| it.limit.output).filter(|tokens| Some(*tokens) < context_tokens);
        // A built-in model that has no limit here is better off without one in its requests.
        let listed_output = listed_output.filter(|_| known.is_none_or(|it| it.output_tokens.is_some()));
        ModelInfo {
            id: ModelId { provider: self.id.clone(), name: name.into() },
            name: title.or(listed.and_then(|it| it.name.as_deref())).unwrap_or(name).into(),
            context_tokens,
            input_tokens: limit([
                set.and_then(|it| it.input_tokens),
                cloud_window.or(listed.and_then(|it| it.limit.input)),
                known.and_then(|it| it.input_tokens),
            ]),
            output_tokens: limit([
                set.and_then(|it| it.output_tokens),
                listed_output,
                known.and_then(|it| it.output_tokens),
            ]),
            reasons: self.reasons(name),
            takes_images: lists_images
                .or(set.and_then(|it| it.attachment))
                .or(known.and_then(|it| it.takes_images))
                .or(listed.and_then(ListedModel::takes_images)),
            price: self.pricing(name).map(|pricing| pricing.usual),
            variants: self.variants(name).into_iter().map(|(name, _)| name).collect(),
        }
    }

    pub(crate) fn resolve(&self, name: &str, tuning: &Tuning) -> Result<Model, Failure> {
        if !self.offers(name) {
            return Err(setup_failure(format!(
                "The model {name} is switched off by provider.{}.whitelist or blacklist, or by its own \"disabled\". \
                 Change that setting, or choose another model.",
                self.id
            )));
        }
        let unset = ModelSettings::default();
        let settings = self.settings.models.get(name).unwrap_or(&unset);
        let dialect = self.dialect()?;
        let endpoint = self.endpoint(name)?;
        let ModelInfo { id, context_tokens, input_tokens, output_tokens, reasons, takes_images, price, .. } =
            self.info(name);

        let mut quirks = self.quirks(dialect, name);
        let mut options = self.options(name, settings, tuning, quirks.api)?;
        if reasons {
            self.ask_for_reasoning(name, quirks.api, &mut options);
        }
        quirks.takes_forced_tool &= options.get("thinking").is_none_or(|thinking| thinking["type"] != "enabled");
        let sampling = match settings.takes_sampling {
            Some(false) => Sampling::Neither,
            Some(true) if quirks.sampling == Sampling::Neither => Sampling::Both,
            _ => quirks.sampling,
        };
        sampling.apply(quirks.api, tuning, &mut options);
        if quirks.is_on_plan {
            options.retain(|name, _| !cloud::REFUSED_OPTIONS.contains(&name.as_str()));
        }

        let own_url = self.base_url(dialect).filter(|_| self.cloud.is_none());
        let local_server = own_url.and_then(|url| LocalServer::at(&self.id, url, context_tokens.is_some()));
        let http = HttpModel { wire_name: self.wire_name(name), endpoint, quirks, local_server, options, search: None };
        let long_price = self.pricing(name).and_then(|pricing| pricing.long);
        Ok(Model {
            id,
            context_tokens,
            input_tokens,
            output_tokens,
            takes_images,
            price,
            may_state_cost: quirks.states_cost || self.base_url.is_some() && self.cloud.is_none(),
            long_price,
            backend: Backend::Http(Arc::new(http)),
        })
    }

    /// Asks for summaries and for reasoning that can be sent back, where the options do not say otherwise.
    fn ask_for_reasoning(&self, name: &str, api: Api, options: &mut Map<String, Value>) {
        let mut default = |option: &str, field: &str, value: Value| {
            if let Value::Object(fields) = options.entry(option).or_insert_with(|| json!({})) {
                fields.entry(field).or_insert(value);
            }
        };
        match api {
            Api::Gemini => default("thinkingConfig", "includeThoughts", true.into()),
            Api::Responses => {
                default("reasoning", "summary", "auto".into());
                options.insert("include".into(), json!(["reasoning.encrypted_content"]));
            }
            Api::Messages if self.known(name).is_some_and(|known| known.reasoning == Reasoning::Adaptive) => {
                options.entry("thinking").or_insert_with(adaptive_thinking);
            }
            Api::Messages | Api::Chat => {}
        }
    }

    /// The provider's options, overlaid with the model's, the agent's and then the variant's.
    fn options(
        &self,
        name: &str,
        model: &ModelSettings,
        tuning: &Tuning,
        api: Api,
    ) -> Result<Map<String, Value>, Failure> {
        let key = format!("provider.{}.models.{name}", self.id);
        let variants = self.variants(name);
        let variant = tuning
            .variant
            .as_ref()
            .and_then(|name| Some((format!("{key}.variants.{name}"), variants.get(name)?.as_object()?)));
        let layers = [
            (format!("provider.{}.body", self.id), &self.settings.body),
            (format!("{key}.options"), &model.options),
            ("The agent's options".into(), &tuning.options),
        ];
        let mut merged = Map::new();
        for (location, options) in layers.into_iter().chain(variant) {
            let options = wire_options(options, api).map_err(|option| {
                setup_failure(format!(
                    "{location}.{option} is a field that Sprag sets itself. \
                     Remove it; the longest reply is set by limit.output."
                ))
            })?;
            merge_options(&mut merged, options);
        }
        merged.shift_remove("disabled");
        Ok(merged)
    }
}
