//! What is known about providers and families of models without any settings.

use std::fmt;

use url::Url;

use crate::cloud::CloudKind;
use crate::effort::Effort;
use crate::known_models::{self, KnownModel};
use crate::quirks::{Api, CallIds, Documents, Quirks, Sampling};

pub(crate) struct Builtin {
    pub id: &'static str,
    pub name: &'static str,
    /// The AI SDK package that stands for this provider's dialect.
    pub npm: Option<&'static str>,
    pub base_url: &'static str,
    pub url_variable: Option<UrlVariable>,
    pub key_variables: &'static [&'static str],
    /// Other programs use this variable for other things, so it counts only after every other source of a key.
    pub last_key_variable: Option<&'static str>,
    /// It needs no key, so only the user can tell whether it exists.
    pub local: bool,
    /// A cloud works out its address, quirks and models itself.
    pub cloud: Option<CloudKind>,
    pub quirks: Quirks,
    /// The first is the default.
    pub models: &'static [KnownModel],
}

impl fmt::Debug for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id)
    }
}

/// A variable that sets a provider's address, read as the vendor's own tools read it.
#[derive(Clone, Copy)]
pub(crate) enum UrlVariable {
    /// The whole base URL.
    Base(&'static str),
    /// The URL before this path. One that already ends in a version is taken as it is.
    Root(&'static str, &'static str),
    /// The URL before `/v1`, with the scheme and this port optional.
    Host(&'static str, u16),
}

impl UrlVariable {
    pub(crate) fn name(self) -> &'static str {
        let (Self::Base(name) | Self::Root(name, _) | Self::Host(name, _)) = self;
        name
    }

    pub(crate) fn base_url(self, value: &str) -> String {
        let value = value.trim().trim_end_matches('/');
        match self {
            Self::Base(_) => value.into(),
            Self::Host(name, port) if !value.contains("://") => {
                let (host, path) = value.split_at(value.find('/').unwrap_or(value.len()));
                let loopback = if host.starts_with(':') { "127.0.0.1" } else { "" };
                let port = if host.contains(':') && !host.ends_with(']') { String::new() } else { format!(":{port}") };
                Self::Root(name, "/v1").base_url(&format!("http://{loopback}{host}{port}{path}"))
            }
            Self::Host(name, _) => Self::Root(name, "/v1").base_url(value),
            Self::Root(_, path) => {
                let Ok(mut url) = Url::parse(value) else { return value.into() };
                let root = url.path().trim_end_matches('/').to_owned();
                // Vertex has its version further up.
                if !["/v1", "/v1beta", "/v1alpha", "/publishers/google"].iter().any(|end| root.ends_with(end)) {
                    url.set_path(&(root + path));
                }
                url.into()
            }
        }
    }
}

/// Anthropic's SDKs send this one as `Authorization: Bearer`, which is what gateways expect.
pub(crate) const BEARER_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";
/// OpenAI's SDKs for Azure do the same with this one.
pub(crate) const ENTRA_TOKEN_VARIABLE: &str = "AZURE_OPENAI_AD_TOKEN";

const WITHOUT_DOCUMENTS: Quirks = Quirks { documents: Documents::Unsupported, ..Quirks::CHAT };

const LOCAL: Builtin = Builtin {
    id: "",
    name: "",
    npm: None,
    base_url: "",
    url_variable: None,
    key_variables: &[],
    last_key_variable: None,
    local: true,
    cloud: None,
    quirks: WITHOUT_DOCUMENTS,
    models: &[],
};

const fn cloud(kind: CloudKind, [id, name, npm]: [&'static str; 3], key_variables: &'static [&'static str]) -> Builtin {
    Builtin { id, name, npm: Some(npm), key_variables, local: false, cloud: Some(kind), ..LOCAL }
}

/// In the order in which a default is looked for.
pub(crate) static BUILTINS: [Builtin; 16] = [
    Builtin {
        id: "anthropic",
        name: "Anthropic",
        npm: Some("@ai-sdk/anthropic"),
        base_url: "https://api.anthropic.com/v1",
        url_variable: Some(UrlVariable::Root("ANTHROPIC_BASE_URL", "/v1")),
        key_variables: &["ANTHROPIC_API_KEY"],
        last_key_variable: Some(BEARER_VARIABLE),
        local: false,
        cloud: None,
        quirks: Quirks::MESSAGES,
        models: known_models::ANTHROPIC,
    },
    Builtin {
        id: "openai",
        name: "OpenAI",
        npm: Some("@ai-sdk/openai"),
        base_url: "https://api.openai.com/v1",
        url_variable: Some(UrlVariable::Base("OPENAI_BASE_URL")),
        key_variables: &["OPENAI_API_KEY"],
        last_key_variable: None,
        local: false,
        cloud: None,
        quirks: Quirks::RESPONSES,
        models: known_models::OPENAI,
    },
    Builtin {
        id: "google",
        name: "Google",
        npm: Some("@ai-sdk/google"),
        base_url: "https://generativelanguage.googleapis.com/v1beta",
        url_variable: Some(UrlVariable::Root("GOOGLE_GEMINI_BASE_URL", "/v1beta")),
        key_variables: &["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
        last_key_variable: Some("GOOGLE_API_KEY"),
        local: false,
        cloud: None,
        quirks: Quirks::GEMINI,
        models: known_models::GOOGLE,
    },
    Builtin {
        id: "deepseek",
        name: "DeepSeek",
        npm: Some("@ai-sdk/deepseek"),
        base_url: "https://api.deepseek.com/v1",
        url_variable: None,
        key_variables: &["DEEPSEEK_API_KEY"],
        last_key_variable: None,
        local: false,
        cloud: None,
        quirks: Quirks { takes_forced_tool: false, replies_need_reasoning: true, ..WITHOUT_DOCUMENTS },
        models: known_models::DEEPSEEK,
    },
    Builtin {
        id: "openrouter",
        name: "OpenRouter",
        npm: Some("@openrouter/ai-sdk-provider"),
        base_url: "https://openrouter.ai/api/v1",
        url_variable: None,
        key_variables: &["OPENROUTER_API_KEY"],
        last_key_variable: None,
        local: false,
        cloud: None,
        quirks: Quirks { effort: Effort::Routed, states_cost: true, ..Quirks::CHAT },
        models: known_models::OPENROUTER,
    },
    Builtin {
        id: "groq",
        name: "Groq",
        npm: Some("@ai-sdk/groq"),
        base_url: "https://api.groq.com/openai/v1",
        url_variable: Some(UrlVariable::Root("GROQ_BASE_URL", "/openai/v1")),
        key_variables: &["GROQ_API_KEY"],
        last_key_variable: None,
        local: false,
        cloud: None,
        quirks: WITHOUT_DOCUMENTS,
        models: known_models::GROQ,
    },
    Builtin {
        id: "mistral",
        name: "Mistral",
        npm: Some("@ai-sdk/mistral"),
        base_url: "https://api.mistral.ai/v1",
        url_variable: None,
        key_variables: &["MISTRAL_API_KEY"],
        last_key_variable: None,
        local: false,
        cloud: None,
        quirks: Quirks {
            call_ids: CallIds::Nine,
            usage_on_request: false,
            takes_cache_key: true,
            documents: Documents::Url,
            results_need_reply: true,
            effort: Effort::HighOnly,
            ..Quirks::CHAT
        },
        models: known_models::MISTRAL,
    },
    cloud(CloudKind::ChatGpt, ["chatgpt", "ChatGPT", "@ai-sdk/openai"], &[]),
    cloud(
        CloudKind::Bedrock,
        ["amazon-bedrock", "Amazon Bedrock", "@ai-sdk/amazon-bedrock"],
        &["AWS_BEARER_TOKEN_BEDROCK"],
    ),
    cloud(CloudKind::Vertex, ["google-vertex", "Vertex", "@ai-sdk/google-vertex"], &["GOOGLE_VERTEX_API_KEY"]),
    cloud(
        CloudKind::VertexAnthropic,
        ["google-vertex-anthropic", "Vertex (Anthropic)", "@ai-sdk/google-vertex/anthropic"],
        &[],
    ),
    cloud(
        CloudKind::Azure,
        ["azure", "Azure", "@ai-sdk/azure"],
        &["AZURE_API_KEY", "AZURE_OPENAI_API_KEY", ENTRA_TOKEN_VARIABLE],
    ),
    cloud(
        CloudKind::AzureCognitive,
        ["azure-cognitive-services", "Azure Cognitive Services", "@ai-sdk/azure"],
        &["AZURE_COGNITIVE_SERVICES_API_KEY"],
    ),
    Builtin {
        id: "ollama",
        name: "Ollama",
        base_url: "http://127.0.0.1:11434/v1",
        url_variable: Some(UrlVariable::Host("OLLAMA_HOST", 11434)),
        quirks: Quirks { takes_forced_tool: false, ..WITHOUT_DOCUMENTS },
        ..LOCAL
    },
    Builtin {
        id: "llama.cpp",
        name: "llama.cpp",
        base_url: "http://127.0.0.1:8080/v1",
        key_variables: &["LLAMA_API_KEY"],
        ..LOCAL
    },
    Builtin {
        id: "vllm",
        name: "vLLM",
        base_url: "http://127.0.0.1:8000/v1",
        key_variables: &["VLLM_API_KEY"],
        ..LOCAL
    },
];

/// The package of any server that speaks Chat Completions.
pub(crate) const COMPATIBLE_NPM: &str = "@ai-sdk/openai-compatible";

/// A model's name, in one spelling for all the servers that host it.
struct Family(String);

impl Family {
    fn of(model_name: &str) -> Self {
        Self(model_name.to_ascii_lowercase().replace('.', "-"))
    }

    fn is(&self, fragments: &[&str]) -> bool {
        fragments.iter().any(|fragment| self.0.contains(fragment))
    }

    fn is_reasoning_gpt(&self) -> bool {
        let name = self.0.rsplit('/').next().unwrap_or_default();
        self.is(&["gpt-5", "gpt-6"]) || ["o1", "o3", "o4"].iter().any(|series| name.starts_with(series))
    }

    fn is_claude_up_to_4_5(&self) -> bool {
        self.is(&["claude"]) && self.is(&["claude-3", "-4-0", "-4-1", "-4-20", "-4-5"])
    }
}

/// Whether a model that nothing describes belongs to a family that reasons.
pub(crate) fn family_reasons(model_name: &str) -> bool {
    let family = Family::of(model_name);
    (family.is_reasoning_gpt() && !family.is(&["-chat"]))
        || (family.is(&["claude"]) && !family.is(&["claude-3"]))
        || family.is(&["gpt-oss", "gemini-2-5", "gemini-3", "gemini-4"])
}

/// Adds the quirks that follow a family of models to whichever server hosts it.
///
/// A built-in provider is known to do without the extra fields, and some refuse them, so only other servers get those.
pub(crate) fn with_family_quirks(mut quirks: Quirks, model_name: &str, builtin_provider: bool) -> Quirks {
    let family = Family::of(model_name);
    let is = |fragments: &[&str]| family.is(fragments);
    quirks.takes_forced_tool &= !is(&["claude-opus-5-5", "claude-opus-5-6", "claude-sonnet-5-5", "claude-sonnet-5-6"]);
    quirks.takes_forced_tool &= !is(&["claude-fable-5-", "claude-mythos-5-"]);
    if family.is_claude_up_to_4_5() || (is(&["claude"]) && is(&["-4-6"])) {
        quirks.sampling = Sampling::Either;
    } else if family.is_reasoning_gpt() || is(&["claude", "kimi-k2-5", "kimi-k2-6", "kimi-k3"]) {
        quirks.sampling = Sampling::Neither;
    }
    match quirks.api {
        Api::Messages if is(&["claude"]) && !family.is_claude_up_to_4_5() => {
            return Quirks { effort: Effort::ClaudeAdaptive, ..quirks };
        }
        Api::Gemini if is(&["gemini-2"]) => {
            return Quirks { effort: Effort::GeminiBudget, calls_need_signature: false, ..quirks };
        }
        Api::Messages | Api::Gemini => return quirks,
        Api::Chat | Api::Responses => {}
    }
    if is(&["claude"]) {
        quirks.call_ids = CallIds::Plain;
    } else if is(&["kimi"]) {
        quirks.call_ids = CallIds::Numbered;
    } else if is(&["mistral", "devstral", "codestral", "magistral", "ministral"]) {
        quirks.call_ids = CallIds::Nine;
        quirks.results_need_reply = true;
    }
    // These are a router's names for the models that cache nothing unless told to.
    quirks.cache_marks = family.0.starts_with("anthropic/");
    quirks.replies_need_reasoning |= !builtin_provider && is(&["deepseek", "kimi"]);
    quirks.calls_need_signature = !builtin_provider && is(&["gemini-3", "gemini-4"]);
    quirks
}
