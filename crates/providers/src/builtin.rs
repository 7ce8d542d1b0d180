//! What is known about providers and models without any settings.

use crate::effort::Effort;
use crate::price::{Price, Pricing};
use crate::quirks::{Api, CallIds, Quirks, Sampling};

pub(crate) struct Builtin {
    pub id: &'static str,
    pub name: &'static str,
    /// The AI SDK package that stands for this provider's dialect.
    pub npm: Option<&'static str>,
    pub base_url: &'static str,
    pub url_variable: Option<UrlVariable>,
    pub key_variables: &'static [&'static str],
    /// It needs no key, so only the user can tell whether it exists.
    pub local: bool,
    pub quirks: Quirks,
    /// The first is the default.
    pub models: &'static [KnownModel],
}

/// A variable that sets a provider's address, read as the vendor's own tools read it.
#[derive(Clone, Copy)]
pub(crate) enum UrlVariable {
    /// The whole base URL.
    Base(&'static str),
    /// The URL before `/v1`.
    Root(&'static str),
    /// The same, with the scheme and this port optional.
    Host(&'static str, u16),
}

impl UrlVariable {
    pub(crate) fn name(self) -> &'static str {
        let (Self::Base(name) | Self::Root(name) | Self::Host(name, _)) = self;
        name
    }

    pub(crate) fn base_url(self, value: &str) -> String {
        let value = value.trim().trim_end_matches('/');
        let root = value.trim_end_matches("/v1");
        match self {
            Self::Base(_) => value.into(),
            Self::Host(_, port) if !root.contains("://") => {
                let has_port = root.contains(':') && !root.ends_with(']');
                if has_port { format!("http://{root}/v1") } else { format!("http://{root}:{port}/v1") }
            }
            Self::Root(_) | Self::Host(..) => format!("{root}/v1"),
        }
    }
}

pub(crate) struct KnownModel {
    pub id: &'static str,
    pub name: &'static str,
    pub context_tokens: u64,
    pub output_tokens: Option<u64>,
    pub reasoning: Reasoning,
    pub takes_images: Option<bool>,
    pub pricing: Option<Pricing>,
}

impl KnownModel {
    const fn images(self, takes: bool) -> Self {
        Self { takes_images: Some(takes), ..self }
    }

    const fn costs(self, usual: Price) -> Self {
        Self { pricing: Some(Pricing { usual, long: None }), ..self }
    }

    const fn tiered(self, usual: Price, long_prompt_tokens: u64, long: Price) -> Self {
        Self { pricing: Some(Pricing { usual, long: Some((long_prompt_tokens, long)) }), ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reasoning {
    No,
    /// By its own default, or as its options say.
    Yes,
    /// It is asked for Anthropic's adaptive thinking.
    Adaptive,
}

const fn model(
    id: &'static str,
    name: &'static str,
    context_tokens: u64,
    output_tokens: Option<u64>,
    reasoning: Reasoning,
) -> KnownModel {
    KnownModel { id, name, context_tokens, output_tokens, reasoning, takes_images: None, pricing: None }
}

const LOCAL: Builtin = Builtin {
    id: "",
    name: "",
    npm: None,
    base_url: "",
    url_variable: None,
    key_variables: &[],
    local: true,
    quirks: Quirks::CHAT,
    models: &[],
};

/// In the order in which a default is looked for.
pub(crate) static BUILTINS: [Builtin; 10] = [
    Builtin {
        id: "anthropic",
        name: "Anthropic",
        npm: Some("@ai-sdk/anthropic"),
        base_url: "https://api.anthropic.com/v1",
        url_variable: Some(UrlVariable::Root("ANTHROPIC_BASE_URL")),
        key_variables: &["ANTHROPIC_API_KEY"],
        local: false,
        quirks: Quirks::MESSAGES,
        models: &[
            model("claude-sonnet-5-5", "Claude Sonnet 5.5", 1_000_000, Some(128_000), Reasoning::Adaptive)
                .images(true)
                .costs(Price::new(2.0, 10.0).read(0.1).write(2.5)),
            model("claude-opus-5-5", "Claude Opus 5.5", 1_000_000, Some(128_000), Reasoning::Adaptive)
                .images(true)
                .costs(Price::new(4.0, 20.0).read(0.2).write(5.0)),
            model("claude-haiku-5-5", "Claude Haiku 5.5", 1_000_000, Some(128_000), Reasoning::Adaptive)
                .images(true)
                .tiered(
                    Price::new(0.1, 0.5).read(0.01).write(0.125),
                    100_000,
                    Price::new(0.5, 2.5).read(0.05).write(0.625),
                ),
            model("claude-sonnet-4-5", "Claude Sonnet 4.5", 200_000, Some(64_000), Reasoning::Yes)
                .images(true)
                .costs(Price::new(3.0, 15.0).read(0.3).write(3.75)),
        ],
    },
    Builtin {
        id: "openai",
        name: "OpenAI",
        npm: Some("@ai-sdk/openai"),
        base_url: "https://api.openai.com/v1",
        url_variable: Some(UrlVariable::Base("OPENAI_BASE_URL")),
        key_variables: &["OPENAI_API_KEY"],
        local: false,
        quirks: Quirks { api: Api::Responses, completion_tokens: true, takes_cache_key: true, ..Quirks::CHAT },
        models: &[
            model("gpt-5.5", "GPT-5.5", 1_000_000, Some(128_000), Reasoning::Yes).images(true).tiered(
                Price::new(5.0, 30.0).read(0.5),
                272_000,
                Price::new(10.0, 45.0).read(1.0),
            ),
            model("gpt-5.4", "GPT-5.4", 1_050_000, Some(128_000), Reasoning::Yes).images(true).tiered(
                Price::new(2.5, 15.0).read(0.25),
                272_000,
                Price::new(5.0, 22.5).read(0.5),
            ),
            model("gpt-5.4-mini", "GPT-5.4 mini", 400_000, Some(128_000), Reasoning::Yes)
                .images(true)
                .costs(Price::new(0.75, 4.5).read(0.075)),
        ],
    },
    Builtin {
        id: "google",
        name: "Google",
        npm: Some("@ai-sdk/google"),
        base_url: "https://generativelanguage.googleapis.com/v1beta",
        url_variable: Some(UrlVariable::Base("GOOGLE_GEMINI_BASE_URL")),
        key_variables: &["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
        local: false,
        quirks: Quirks { api: Api::Gemini, effort: Effort::GeminiLevel, calls_need_signature: true, ..Quirks::CHAT },
        models: &[
            // The price after its introductory one, so that a budget is never exceeded unnoticed.
            model("gemini-3.8-flash", "Gemini 3.8 Flash", 1_000_000, None, Reasoning::Yes)
                .images(true)
                .costs(Price::new(1.5, 7.5).read(0.15)),
            model("gemini-3.1-pro-preview", "Gemini 3.1 Pro", 1_000_000, None, Reasoning::Yes).images(true).tiered(
                Price::new(2.0, 12.0).read(0.2),
                200_000,
                Price::new(4.0, 18.0).read(0.4),
            ),
            model("gemini-3.5-flash-lite", "Gemini 3.5 Flash-Lite", 1_000_000, None, Reasoning::Yes)
                .images(true)
                .costs(Price::new(0.3, 2.5).read(0.03)),
        ],
    },
    Builtin {
        id: "deepseek",
        name: "DeepSeek",
        npm: Some("@ai-sdk/deepseek"),
        base_url: "https://api.deepseek.com/v1",
        url_variable: None,
        key_variables: &["DEEPSEEK_API_KEY"],
        local: false,
        quirks: Quirks { takes_forced_tool: false, calls_need_reasoning: true, ..Quirks::CHAT },
        // The prices of peak hours, so that a budget is never exceeded unnoticed.
        models: &[
            model("deepseek-v4-pro", "DeepSeek V4 Pro", 1_000_000, None, Reasoning::Yes)
                .images(false)
                .costs(Price::new(1.32, 3.96).read(0.044)),
            model("deepseek-v4-flash", "DeepSeek V4 Flash", 1_000_000, None, Reasoning::Yes)
                .images(false)
                .costs(Price::new(0.3, 1.2).read(0.006)),
        ],
    },
    Builtin {
        id: "openrouter",
        name: "OpenRouter",
        npm: Some("@openrouter/ai-sdk-provider"),
        base_url: "https://openrouter.ai/api/v1",
        url_variable: None,
        key_variables: &["OPENROUTER_API_KEY"],
        local: false,
        quirks: Quirks { effort: Effort::Routed, states_cost: true, ..Quirks::CHAT },
        models: &[
            model("anthropic/claude-sonnet-5.5", "Claude Sonnet 5.5", 1_000_000, None, Reasoning::Yes)
                .images(true)
                .costs(Price::new(2.0, 10.0).read(0.1).write(2.5)),
            model("deepseek/deepseek-v4-pro", "DeepSeek V4 Pro", 1_000_000, None, Reasoning::Yes)
                .images(false)
                .costs(Price::new(0.435, 0.87).read(0.003625)),
            model("moonshotai/kimi-k3", "Kimi K3", 1_048_576, None, Reasoning::Yes)
                .costs(Price::new(3.0, 15.0).read(0.3)),
        ],
    },
    Builtin {
        id: "groq",
        name: "Groq",
        npm: Some("@ai-sdk/groq"),
        base_url: "https://api.groq.com/openai/v1",
        url_variable: None,
        key_variables: &["GROQ_API_KEY"],
        local: false,
        quirks: Quirks::CHAT,
        models: &[
            model("openai/gpt-oss-120b", "GPT OSS 120B", 131_072, None, Reasoning::Yes)
                .images(false)
                .costs(Price::new(0.15, 0.6).read(0.075)),
            model("openai/gpt-oss-20b", "GPT OSS 20B", 131_072, None, Reasoning::Yes)
                .images(false)
                .costs(Price::new(0.075, 0.3).read(0.0375)),
        ],
    },
    Builtin {
        id: "mistral",
        name: "Mistral",
        npm: Some("@ai-sdk/mistral"),
        base_url: "https://api.mistral.ai/v1",
        url_variable: None,
        key_variables: &["MISTRAL_API_KEY"],
        local: false,
        quirks: Quirks {
            call_ids: CallIds::Nine,
            usage_on_request: false,
            results_need_reply: true,
            effort: Effort::HighOnly,
            ..Quirks::CHAT
        },
        models: &[
            model("mistral-medium-3-5", "Mistral Medium 3.5", 262_144, None, Reasoning::Yes)
                .images(true)
                .costs(Price::new(1.5, 7.5).read(0.15)),
            model("mistral-large-2512", "Mistral Large 3", 262_144, None, Reasoning::No)
                .images(true)
                .costs(Price::new(0.5, 1.5).read(0.05)),
        ],
    },
    Builtin {
        id: "ollama",
        name: "Ollama",
        base_url: "http://127.0.0.1:11434/v1",
        url_variable: Some(UrlVariable::Host("OLLAMA_HOST", 11434)),
        quirks: Quirks { takes_forced_tool: false, ..Quirks::CHAT },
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
    quirks.takes_forced_tool &= !is(&["claude-opus-5-5", "claude-opus-5-6", "claude-fable-5-"]);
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
    quirks.calls_need_reasoning |= !builtin_provider && is(&["deepseek", "kimi"]);
    quirks.calls_need_signature = !builtin_provider && is(&["gemini-3", "gemini-4"]);
    quirks
}
