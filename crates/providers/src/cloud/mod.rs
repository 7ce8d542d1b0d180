//! Providers that serve other vendors' models under their own addresses, names and credentials.

mod azure;
mod bedrock;
mod chatgpt;
mod family;
mod vertex;

use std::fmt;
use std::sync::Arc;

use sprag_config::{CloudSettings, Environment, Secret};
use sprag_credentials::Source;
use url::Url;

pub(crate) use self::chatgpt::REFUSED_OPTIONS;
pub(crate) use self::family::{family_of, known_model};
use crate::endpoint::{Advice, KeyHeader};
use crate::quirks::Quirks;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CloudKind {
    Bedrock,
    BedrockMantle,
    Vertex,
    VertexAnthropic,
    Azure,
    AzureCognitive,
    ChatGpt,
}

/// How much the variables and files say that the user wants a provider.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interest {
    /// Credentials that every tool of the cloud uses are no sign: the user may not want code sent there.
    None,
    Mentioned,
    /// A switch such as `CLAUDE_CODE_USE_BEDROCK` makes it the default.
    Preferred,
}

/// What a cloud is set up from.
pub(crate) struct Setup {
    pub kind: CloudKind,
    /// The provider's id.
    pub id: String,
    pub options: CloudSettings,
    /// `options.baseURL`, which may hold a password.
    pub base_url: Option<Secret>,
    pub env: Arc<Environment>,
}

/// A model as its cloud serves it.
pub(crate) struct Hosted {
    pub wire_name: String,
    /// Before those of its family are added.
    pub quirks: Quirks,
    /// What the vendor's own price is multiplied by.
    pub price_factor: f64,
    /// If the cloud gives it less than its vendor does.
    pub context_tokens: Option<u64>,
}

/// Where a model's requests go, and what authorizes them.
pub(crate) struct Route {
    pub url: Url,
    pub auth: Auth,
    pub advice: Advice,
}

pub(crate) enum Auth {
    /// The provider's key, if it has one.
    Key(KeyHeader),
    Source(Source),
}

/// Making one reads no file, since that is done for every turn, whatever its provider.
pub(crate) trait Cloud: Send + Sync {
    fn interest(&self) -> Interest;

    /// The first is the default.
    fn models(&self) -> Vec<&str>;

    /// `name` is the cloud's, as the user wrote it, and `family` is the vendor's.
    fn hosted(&self, name: &str, family: &str) -> Hosted;

    /// `is_configured` says that the settings list the model. The error tells the user what to set.
    fn route(&self, model: &Hosted, has_key: bool, is_configured: bool) -> Result<Route, String>;

    /// What authorizes requests without a key. `None` if nothing can.
    fn source(&self) -> Option<Source>;
}

impl fmt::Debug for dyn Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cloud")
    }
}

impl CloudKind {
    pub(crate) fn of_npm(npm: &str) -> Option<Self> {
        Some(match npm {
            "@ai-sdk/amazon-bedrock" | "@ai-sdk/amazon-bedrock/anthropic" => Self::Bedrock,
            "@ai-sdk/amazon-bedrock/mantle" => Self::BedrockMantle,
            "@ai-sdk/google-vertex" => Self::Vertex,
            "@ai-sdk/google-vertex/anthropic" => Self::VertexAnthropic,
            "@ai-sdk/azure" => Self::Azure,
            _ => return None,
        })
    }

    /// The kind that stands for all of one company's.
    pub(crate) fn company(self) -> Self {
        match self {
            Self::BedrockMantle => Self::Bedrock,
            Self::VertexAnthropic => Self::Vertex,
            Self::AzureCognitive => Self::Azure,
            other => other,
        }
    }
}

impl Setup {
    pub(crate) fn into_cloud(self) -> Arc<dyn Cloud> {
        match self.kind {
            CloudKind::Bedrock | CloudKind::BedrockMantle => Arc::new(bedrock::Bedrock::new(self)),
            CloudKind::Vertex | CloudKind::VertexAnthropic => Arc::new(vertex::Vertex(self)),
            CloudKind::Azure | CloudKind::AzureCognitive => Arc::new(azure::Azure(self)),
            CloudKind::ChatGpt => Arc::new(chatgpt::ChatGpt::new(self)),
        }
    }

    fn base_url(&self) -> Option<&str> {
        self.base_url.as_ref().map(Secret::expose)
    }

    /// The first that is set.
    fn variable(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.env.get(name)).map(str::trim)
    }

    /// As Claude Code reads its switches.
    fn is_on(&self, name: &str) -> bool {
        self.variable(&[name]).is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_ascii_lowercase()))
    }

    /// The model that Claude Code would use, if `switch` sends it to this cloud.
    fn claude_codes_model(&self, switch: &str) -> Option<&str> {
        let model = self.variable(&["ANTHROPIC_MODEL"]).filter(|_| self.is_on(switch))?.trim_end_matches("[1m]");
        // An alias such as `opus` means nothing to a cloud.
        (model.contains("claude") || model.starts_with("arn:")).then_some(model)
    }

    fn option(&self, name: &str) -> String {
        format!("provider.{}.options.{name}", self.id)
    }

    fn parse_url(&self, url: &str) -> Result<Url, String> {
        Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            format!(
                "The provider {} has no valid address. Check {} and its variables.",
                self.id,
                self.option("baseURL")
            )
        })
    }

    /// For a value that becomes part of a host's name, where a dot or a slash would lead to another host.
    fn label<'a>(&self, value: &'a str, option: &str, variable: &str) -> Result<&'a str, String> {
        let is_label = !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_label.then_some(value).ok_or_else(|| {
            format!("{} or {variable} must be a name of letters, digits and dashes, and no URL.", self.option(option))
        })
    }
}

/// For a value that becomes one segment of a path. A project chooses its model without trust, and must not lead the
/// user's token elsewhere by the name.
fn segment<'a>(value: &'a str, what: &str) -> Result<&'a str, String> {
    let is_plain = value.starts_with(|c: char| c.is_ascii_alphanumeric())
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@:".contains(&byte));
    is_plain.then_some(value).ok_or_else(|| format!("{value:?} cannot be the name of {what}. Check its spelling."))
}

/// `url` with another path, which `change` makes of the old one without its closing slash.
fn with_path(mut url: Url, change: impl FnOnce(&str) -> String) -> Url {
    let path = change(url.path().trim_end_matches('/'));
    url.set_path(&path);
    url
}

#[cfg(test)]
mod tests {
    use sprag_config::Settings;

    use crate::catalog::Catalog;
    use crate::model::Backend;

    /// Only works the address out: nothing here is looked up or connected to.
    fn url(model: &str, variables: &str) -> Result<String, String> {
        let env = variables.split(' ').filter_map(|pair| pair.split_once('=')).collect();
        let model = Catalog::new(&Settings::default(), &env).resolve(&model.parse().unwrap());
        let Backend::Http(http) = model.map_err(|failure| failure.message)?.backend else { unreachable!() };
        Ok(http.endpoint.url.to_string())
    }

    #[test]
    fn each_cloud_has_its_usual_address() {
        let table = "
            amazon-bedrock/anthropic.claude-sonnet-5-5 AWS_DEFAULT_REGION=eu-west-1
                bedrock-runtime.eu-west-1.amazonaws.com/anthropic/v1/messages
            amazon-bedrock/openai.gpt-5.5 AWS_REGION=us-east-2 AWS_DEFAULT_REGION=eu-west-1
                bedrock-mantle.us-east-2.api.aws/openai/v1/responses
            amazon-bedrock/qwen.qwen3-coder-480b-a35b-v1:0 AWS_REGION=
                bedrock-runtime.us-east-1.amazonaws.com/openai/v1/chat/completions
            google-vertex/gemini-3.8-flash GOOGLE_CLOUD_PROJECT=p
                aiplatform.googleapis.com/v1beta1/projects/p/locations/global/publishers/google/models/gemini-3.8-flash:streamGenerateContent?alt=sse
            google-vertex/claude-opus-5-5 GOOGLE_CLOUD_PROJECT=p GOOGLE_CLOUD_LOCATION=eu
                aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu/publishers/anthropic/models/claude-opus-5-5:streamRawPredict
            google-vertex-anthropic/claude-sonnet-4-5@20250929 ANTHROPIC_VERTEX_PROJECT_ID=p CLOUD_ML_REGION=us-east5
                us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers/anthropic/models/claude-sonnet-4-5@20250929:streamRawPredict
            azure/mine AZURE_RESOURCE_NAME=r
                r.openai.azure.com/openai/v1/responses
            azure/mine AZURE_OPENAI_ENDPOINT=https://r.openai.azure.com/openai/v1/
                r.openai.azure.com/openai/v1/responses
            azure/mine AZURE_OPENAI_ENDPOINT=https://r.test/openai/deployments/mine/chat/completions?api-version=2025-01-01
                r.test/openai/v1/responses
            azure/mine AZURE_OPENAI_ENDPOINT=https://r.test/openai/responses?api-version=2025-04-01-preview&team=a
                r.test/openai/v1/responses?team=a
            azure/claude-opus-5-5 AZURE_OPENAI_ENDPOINT=https://r.test/anthropic/v1/messages
                r.test/anthropic/v1/messages
            azure/claude-opus-5-5 AZURE_RESOURCE_NAME=r
                r.services.ai.azure.com/anthropic/v1/messages
            azure-cognitive-services/mine AZURE_COGNITIVE_SERVICES_RESOURCE_NAME=r
                r.cognitiveservices.azure.com/openai/v1/responses";
        let lines: Vec<_> = table.trim().lines().map(str::trim).collect();
        for row in lines.chunks(2) {
            let (model, variables) = row[0].split_once(' ').unwrap();
            assert_eq!(url(model, variables), Ok(format!("https://{}", row[1])));
        }
    }

    #[test]
    fn a_name_that_is_missing_or_would_lead_elsewhere_is_refused() {
        for (model, variables, expected) in [
            ("amazon-bedrock/m", "AWS_REGION=other.test/", "AWS_REGION must be"),
            (
                "amazon-bedrock/arn:aws:bedrock:us-east-1:1:application-inference-profile/a",
                "",
                "belongs in the settings",
            ),
            ("google-vertex/gemini-3.8-flash", "", "Set GOOGLE_CLOUD_PROJECT"),
            ("google-vertex/gemini-3.8-flash", "GOOGLE_CLOUD_PROJECT=../p", "Google Cloud project"),
            (
                "google-vertex/gemini-3.8-flash",
                "GOOGLE_CLOUD_PROJECT=p GOOGLE_CLOUD_LOCATION=a.test#",
                "LOCATION must be",
            ),
            ("google-vertex/claude/../../x", "GOOGLE_CLOUD_PROJECT=p", "a model on Vertex"),
            ("azure/m", "", "Set AZURE_RESOURCE_NAME"),
            ("azure/m", "AZURE_RESOURCE_NAME=https://r.test", "and no URL"),
            ("chatgpt/m", "", "sprag auth login chatgpt"),
        ] {
            let message = url(model, variables).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
