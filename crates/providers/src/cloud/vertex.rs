//! Google's Vertex AI, with Gemini, Claude, and the open models that speak Chat Completions.

use sprag_credentials::{Google, Source};

use super::{Auth, Cloud, CloudKind, Hosted, Interest, Route, Setup, segment, with_path};
use crate::endpoint::{Advice, KeyHeader};
use crate::known_models::GOOGLE;
use crate::quirks::{Api, Quirks};

const SWITCH: &str = "CLAUDE_CODE_USE_VERTEX";
const CLAUDE: [&str; 3] = ["claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-5-5"];
const PROJECTS: [&str; 4] = ["GOOGLE_VERTEX_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCP_PROJECT", "GCLOUD_PROJECT"];
const LOCATIONS: [&str; 3] = ["GOOGLE_VERTEX_LOCATION", "GOOGLE_CLOUD_LOCATION", "VERTEX_LOCATION"];
const CLAUDES_PROJECT: &str = "ANTHROPIC_VERTEX_PROJECT_ID";
const GLOBAL: &str = "global";
/// Google charges this much more for Claude in one location.
const REGIONAL_PRICE_FACTOR: f64 = 1.1;

pub(super) struct Vertex(pub Setup);

impl Vertex {
    fn location(&self, is_claude: bool) -> &str {
        let (usual, claudes) = (self.0.variable(&LOCATIONS), self.0.variable(&["CLOUD_ML_REGION"]));
        let named = if is_claude { claudes.or(usual) } else { usual.or(claudes) };
        self.0.options.location.as_deref().or(named).unwrap_or(GLOBAL)
    }

    /// The path of the project and its location.
    fn parent(&self, is_claude: bool, location: &str) -> Result<String, String> {
        let (usual, claudes) = (self.0.variable(&PROJECTS), self.0.variable(&[CLAUDES_PROJECT]));
        let named = self.0.options.project.as_deref().or(if is_claude { claudes.or(usual) } else { usual.or(claudes) });
        let project = named.map(String::from).or_else(|| Google::find(&self.0.env).project()).ok_or_else(|| {
            format!(
                "The provider {} needs a project. Set GOOGLE_CLOUD_PROJECT or {}.",
                self.0.id,
                self.0.option("project")
            )
        })?;
        Ok(format!("/projects/{}/locations/{location}", segment(&project, "a Google Cloud project")?))
    }
}

impl Cloud for Vertex {
    fn interest(&self) -> Interest {
        let (is_preferred, mark) = match self.0.kind {
            CloudKind::VertexAnthropic => (self.0.is_on(SWITCH), CLAUDES_PROJECT),
            _ => (self.0.is_on("GOOGLE_GENAI_USE_VERTEXAI") && self.0.variable(&PROJECTS).is_some(), PROJECTS[0]),
        };
        match self.0.variable(&[mark]) {
            _ if is_preferred => Interest::Preferred,
            Some(_) => Interest::Mentioned,
            None => Interest::None,
        }
    }

    fn models(&self) -> Vec<&str> {
        match self.0.kind {
            CloudKind::VertexAnthropic => self.0.claude_codes_model(SWITCH).into_iter().chain(CLAUDE).collect(),
            _ => GOOGLE.iter().map(|known| known.id).chain(CLAUDE).collect(),
        }
    }

    fn hosted(&self, name: &str, family: &str) -> Hosted {
        let is_claude = family.contains("claude") || self.0.kind == CloudKind::VertexAnthropic;
        let quirks = if is_claude {
            Quirks { names_model_in_url: true, ..Quirks::MESSAGES }
        } else if name.contains('/') {
            Quirks::CHAT
        } else {
            Quirks { takes_call_ids: false, ..Quirks::GEMINI }
        };
        let price_factor = if is_claude && self.location(true) != GLOBAL { REGIONAL_PRICE_FACTOR } else { 1.0 };
        Hosted { wire_name: name.into(), quirks, price_factor, context_tokens: None }
    }

    fn route(&self, model: &Hosted, has_key: bool, _: bool) -> Result<Route, String> {
        let (setup, api) = (&self.0, model.quirks.api);
        let is_claude = api == Api::Messages;
        // Express mode has a key and no project, and serves only Gemini.
        let is_express = has_key && api == Api::Gemini;
        let location = setup.label(self.location(is_claude), "location", "GOOGLE_CLOUD_LOCATION")?;
        let usual = match location {
            GLOBAL => "https://aiplatform.googleapis.com".into(),
            "us" | "eu" => format!("https://aiplatform.{location}.rep.googleapis.com"),
            _ => format!("https://{location}-aiplatform.googleapis.com"),
        };
        let variable = if is_claude { "ANTHROPIC_VERTEX_BASE_URL" } else { "GOOGLE_VERTEX_BASE_URL" };
        let moved = setup.base_url().or(setup.variable(&[variable]));
        let base = setup.parse_url(moved.unwrap_or(&usual))?;

        let name = || segment(&model.wire_name, "a model on Vertex");
        let (version, method) = match api {
            Api::Messages => ("/v1", format!("/publishers/anthropic/models/{}:streamRawPredict", name()?)),
            Api::Gemini => ("/v1beta1", format!("/publishers/google/models/{}:streamGenerateContent", name()?)),
            Api::Chat | Api::Responses => ("/v1", "/endpoints/openapi/chat/completions".into()),
        };
        // The AI SDK's base URLs go as far as the publisher, and so have the project in them.
        let has_parent = is_express || base.path().contains("/projects/");
        let parent = if has_parent { String::new() } else { self.parent(is_claude, location)? };
        let mut url = with_path(base, |base| {
            let root = base.split("/publishers/").next().unwrap_or(base);
            let has_version = root.split('/').any(|part| part == "v1" || part.starts_with("v1beta"));
            [root, if has_version { "" } else { version }, &parent, &method].concat()
        });
        if api == Api::Gemini {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        let auth = if is_express {
            Auth::Key(KeyHeader::Named("x-goog-api-key"))
        } else if setup.is_on("CLAUDE_CODE_SKIP_VERTEX_AUTH") && moved.is_some() {
            Auth::Key(KeyHeader::Bearer)
        } else {
            Auth::Source(Source::Google(Google::find(&setup.env)))
        };
        let not_found =
            format!("Check the model's name, that the project has enabled it, and that {location} offers it.");
        Ok(Route { url, auth, advice: Advice { not_found: Some(not_found), quota: None } })
    }

    fn source(&self) -> Option<Source> {
        Some(Source::Google(Google::find(&self.0.env)))
    }
}
