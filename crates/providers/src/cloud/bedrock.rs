//! Amazon Bedrock, by its routes that speak Anthropic's and OpenAI's own APIs.

use std::sync::OnceLock;

use sprag_credentials::{Aws, AwsSource, Source, aws_region};

use super::{Auth, Cloud, CloudKind, Hosted, Interest, Route, Setup, with_path};
use crate::endpoint::{Advice, KeyHeader};
use crate::quirks::{Api, Quirks};

const SWITCH: &str = "CLAUDE_CODE_USE_BEDROCK";
const DEFAULT_REGION: &str = "us-east-1";
const MODELS: [&str; 3] = ["anthropic.claude-sonnet-5-5", "anthropic.claude-opus-5-5", "anthropic.claude-haiku-5-5"];
/// The start of a region's name, and the inference profile that keeps requests in its part of the world.
const GEOGRAPHIES: [(&str, &str); 8] = [
    ("us-gov-", "us-gov"),
    ("us-", "us"),
    ("eu-", "eu"),
    ("ap-northeast-1", "jp"),
    ("ap-northeast-3", "jp"),
    ("ap-southeast-2", "au"),
    ("ap-southeast-4", "au"),
    ("ap-", "apac"),
];
/// AWS charges this much more for a request that must stay in one part of the world.
const REGIONAL_PRICE_FACTOR: f64 = 1.1;

pub(super) struct Bedrock {
    setup: Setup,
    region: OnceLock<String>,
}

impl Bedrock {
    pub(super) fn new(setup: Setup) -> Self {
        Self { setup, region: OnceLock::new() }
    }

    fn region(&self) -> &str {
        self.region.get_or_init(|| aws_region(&self.setup.options, &self.setup.env).unwrap_or(DEFAULT_REGION.into()))
    }

    /// OpenAI's models have a bare name only on Mantle. On the runtime, their names have a prefix or a version.
    fn is_on_mantle(&self, name: &str) -> bool {
        self.setup.kind == CloudKind::BedrockMantle || name.starts_with("openai.") && !name.contains(':')
    }

    fn signer(&self, service: &'static str) -> Source {
        let source = AwsSource::find(&self.setup.options, &self.setup.env);
        Source::Aws(Aws { source, service, region: self.region().into() })
    }
}

impl Cloud for Bedrock {
    fn interest(&self) -> Interest {
        if self.setup.is_on(SWITCH) { Interest::Preferred } else { Interest::None }
    }

    fn models(&self) -> Vec<&str> {
        self.setup.claude_codes_model(SWITCH).into_iter().chain(MODELS).collect()
    }

    fn hosted(&self, name: &str, family: &str) -> Hosted {
        let is_on_mantle = self.is_on_mantle(name);
        // The runtime serves Claude only through an inference profile.
        let needs_profile = !is_on_mantle && name.starts_with("anthropic.claude");
        let geography = needs_profile.then(|| GEOGRAPHIES.iter().find(|(start, _)| self.region().starts_with(start)));
        let wire_name = geography.flatten().map_or(name.into(), |(_, profile)| format!("{profile}.{name}"));
        // Such an ARN does not tell its model, and is most often Claude's.
        let quirks = if family.contains("claude") || family.starts_with("arn") {
            Quirks::MESSAGES
        } else if family.starts_with("gpt") && (is_on_mantle || !family.contains("oss")) {
            Quirks::RESPONSES
        } else {
            Quirks::CHAT
        };
        let is_global = wire_name.starts_with("global.") || wire_name.contains("/global.");
        let price_factor = if is_global { 1.0 } else { REGIONAL_PRICE_FACTOR };
        Hosted { wire_name, quirks, price_factor, context_tokens: None }
    }

    fn route(&self, model: &Hosted, has_key: bool, is_configured: bool) -> Result<Route, String> {
        let (setup, name) = (&self.setup, &*model.wire_name);
        // An ARN names an account, which a project must not choose without trust.
        if name.starts_with("arn:") && !is_configured && setup.claude_codes_model(SWITCH) != Some(name) {
            return Err(format!(
                "A model that is an ARN belongs in the settings. Write it as provider.{}.models.NAME.id, with its \
                 \"family\", such as \"claude-sonnet-5-5\", beside it.",
                setup.id
            ));
        }
        let (region, is_on_mantle) = (setup.label(self.region(), "region", "AWS_REGION")?, self.is_on_mantle(name));
        let (service, usual, variables): (_, _, &[&str]) = if is_on_mantle {
            let usual = format!("https://bedrock-mantle.{region}.api.aws");
            ("bedrock-mantle", usual, &["ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "AWS_BEDROCK_BASE_URL"])
        } else {
            let usual = format!("https://bedrock-runtime.{region}.amazonaws.com");
            ("bedrock", usual, &["ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"])
        };
        let base = setup.options.endpoint.as_deref().or(setup.base_url()).or(setup.variable(variables));
        let path = match model.quirks.api {
            Api::Messages => "/anthropic/v1/messages",
            Api::Responses if name.contains("gpt-oss") => "/v1/responses",
            Api::Responses => "/openai/v1/responses",
            _ if is_on_mantle => "/v1/chat/completions",
            _ => "/openai/v1/chat/completions",
        };
        let url = with_path(setup.parse_url(base.unwrap_or(&usual))?, |base| {
            let root = base.trim_end_matches("/v1").trim_end_matches("/anthropic").trim_end_matches("/openai");
            [root, path].concat()
        });
        let is_open = setup.is_on("CLAUDE_CODE_SKIP_BEDROCK_AUTH") && base.is_some();
        let auth = if has_key || is_open { Auth::Key(KeyHeader::Bearer) } else { Auth::Source(self.signer(service)) };
        let not_found = format!("Check the model's id, and that {region} offers it to this account on this API.");
        Ok(Route { url, auth, advice: Advice { not_found: Some(not_found), quota: None } })
    }

    fn source(&self) -> Option<Source> {
        Some(self.signer("bedrock"))
    }
}
