//! Azure OpenAI, and Claude in Microsoft Foundry. A model's name there is that of a deployment.

use sprag_credentials::{Entra, Source};
use url::Url;

use super::{Auth, Cloud, CloudKind, Hosted, Interest, Route, Setup, segment, with_path};
use crate::endpoint::{Advice, KeyHeader};
use crate::quirks::{Api, Quirks};

/// A deployment has its model's name, unless the user gives it another.
const MODELS: [&str; 4] = ["gpt-5.5", "gpt-6.1-terra", "gpt-6-luna", "gpt-5.4-mini"];
const ENDPOINT: &str = "AZURE_OPENAI_ENDPOINT";
/// The last dated version that is no preview.
const DEPLOYMENT_API_VERSION: &str = "2024-10-21";

pub(super) struct Azure(pub Setup);

impl Azure {
    /// The variable that names the resource, and the domain of its OpenAI API.
    fn flavour(&self) -> (&'static str, &'static str) {
        match self.0.kind {
            CloudKind::AzureCognitive => ("AZURE_COGNITIVE_SERVICES_RESOURCE_NAME", "cognitiveservices.azure.com"),
            _ => ("AZURE_RESOURCE_NAME", "openai.azure.com"),
        }
    }

    fn endpoint(&self) -> Option<&str> {
        self.0.variable(&[ENDPOINT]).filter(|_| self.0.kind == CloudKind::Azure)
    }

    fn base_url(&self, api: Api) -> Result<String, String> {
        let (setup, (variable, domain)) = (&self.0, self.flavour());
        let domain = if api == Api::Messages { "services.ai.azure.com" } else { domain };
        match (setup.base_url(), setup.options.resource_name.as_deref().or(setup.variable(&[variable]))) {
            (Some(url), _) => Ok(url.into()),
            (None, Some(name)) => Ok(format!("https://{}.{domain}", setup.label(name, "resourceName", variable)?)),
            (None, None) => self.endpoint().map(String::from).ok_or_else(|| {
                format!(
                    "The provider {} needs a resource. Set {variable} or {}.",
                    setup.id,
                    setup.option("resourceName")
                )
            }),
        }
    }

    fn entra(&self) -> Source {
        let is_dated = self.0.options.uses_deployment_urls;
        let resource = if is_dated { "https://cognitiveservices.azure.com" } else { "https://ai.azure.com" };
        Source::Entra(Entra::find(resource, &self.0.env))
    }
}

impl Cloud for Azure {
    fn interest(&self) -> Interest {
        self.0.variable(&[self.flavour().0]).or(self.endpoint()).map_or(Interest::None, |_| Interest::Mentioned)
    }

    fn models(&self) -> Vec<&str> {
        MODELS.into()
    }

    fn hosted(&self, name: &str, family: &str) -> Hosted {
        let quirks = if family.contains("claude") {
            Quirks::MESSAGES
        } else if self.0.options.uses_chat || self.0.options.uses_deployment_urls {
            Quirks { completion_tokens: true, ..Quirks::CHAT }
        } else {
            Quirks::RESPONSES
        };
        Hosted { wire_name: name.into(), quirks, price_factor: 1.0, context_tokens: None }
    }

    fn route(&self, model: &Hosted, has_key: bool, _: bool) -> Result<Route, String> {
        let (setup, api) = (&self.0, model.quirks.api);
        let is_dated = api == Api::Chat && setup.options.uses_deployment_urls;
        let (prefix, method) = match api {
            Api::Messages => ("/anthropic/v1".into(), "/messages"),
            _ if is_dated => {
                (format!("/openai/deployments/{}", segment(&model.wire_name, "a deployment")?), "/chat/completions")
            }
            Api::Chat => ("/openai/v1".into(), "/chat/completions"),
            Api::Responses | Api::Gemini => ("/openai/v1".into(), "/responses"),
        };
        let mut url = with_path(without_method(setup.parse_url(&self.base_url(api)?)?), |base| {
            let unversioned = base.trim_end_matches("/v1").trim_end_matches("/deployments");
            match ["/openai", "/anthropic"].iter().find_map(|vendor| unversioned.strip_suffix(vendor)) {
                // A gateway's own base URL is whole.
                None if base.ends_with("/v1") && !is_dated => [base, method].concat(),
                root => [root.unwrap_or(unversioned), &prefix, method].concat(),
            }
        });
        if is_dated {
            let version = setup.options.api_version.as_deref().or(setup.variable(&["OPENAI_API_VERSION"]));
            url.query_pairs_mut().append_pair("api-version", version.unwrap_or(DEPLOYMENT_API_VERSION));
        }
        let header = KeyHeader::Named(if api == Api::Messages { "x-api-key" } else { "api-key" });
        let auth = if has_key { Auth::Key(header) } else { Auth::Source(self.entra()) };
        let not_found = format!(
            "The model's name must be that of a deployment in this resource. If yours has another, set \
             provider.{}.models.NAME.id to it.",
            setup.id
        );
        Ok(Route { url, auth, advice: Advice { not_found: Some(not_found), quota: None } })
    }

    fn source(&self) -> Option<Source> {
        Some(self.entra())
    }
}

/// The portal shows a deployment's "Target URI", which goes on to one method and a version that suits only that.
fn without_method(mut url: Url) -> Url {
    let path = url.path().trim_end_matches('/').to_owned();
    let base = match path.split_once("/openai/deployments/") {
        Some((root, _)) => Some(root),
        None => ["/chat/completions", "/responses", "/messages"].iter().find_map(|method| path.strip_suffix(method)),
    };
    let Some(base) = base else { return url };
    url.set_path(base);
    let others: Vec<_> = url.query_pairs().into_owned().filter(|(name, _)| name != "api-version").collect();
    url.set_query(None);
    if !others.is_empty() {
        url.query_pairs_mut().extend_pairs(others);
    }
    url
}
