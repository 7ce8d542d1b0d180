//! The limits and list prices of the built-in providers' models. The first of each table is the default.

use crate::price::{Price, Pricing};

/// Change this with the tables. A list of models that was downloaded under an earlier date no longer outranks them.
pub(crate) const CHECKED_ON: &str = "2026-12-21";

pub(crate) struct KnownModel {
    pub id: &'static str,
    pub name: &'static str,
    pub context_tokens: u64,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub reasoning: Reasoning,
    pub takes_images: Option<bool>,
    pub pricing: Option<Pricing>,
    /// Its vendor has withdrawn it, so it is not listed. A gateway may still serve it.
    pub is_retired: bool,
}

impl KnownModel {
    const fn images(self, takes: bool) -> Self {
        Self { takes_images: Some(takes), ..self }
    }

    const fn input_limit(self, tokens: u64) -> Self {
        Self { input_tokens: Some(tokens), ..self }
    }

    const fn retired(self) -> Self {
        Self { is_retired: true, ..self }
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
    KnownModel {
        id,
        name,
        context_tokens,
        output_tokens,
        reasoning,
        takes_images: None,
        pricing: None,
        input_tokens: None,
        is_retired: false,
    }
}

const fn claude(id: &'static str, name: &'static str) -> KnownModel {
    model(id, name, 1_000_000, Some(128_000), Reasoning::Adaptive).images(true)
}

/// A prompt of over 272,000 tokens doubles the price of input, and adds half to that of output.
const fn gpt(id: &'static str, name: &'static str, usual: Price) -> KnownModel {
    let long =
        Price::new(usual.input * 2.0, usual.output * 1.5).read(usual.cache_read * 2.0).write(usual.cache_write * 2.0);
    model(id, name, 1_050_000, Some(128_000), Reasoning::Yes)
        .input_limit(922_000)
        .images(true)
        .tiered(usual, 272_000, long)
}

pub(crate) const ANTHROPIC: &[KnownModel] = &[
    claude("claude-sonnet-5-6", "Claude Sonnet 5.6").costs(Price::new(2.0, 10.0).read(0.1).write(2.5)),
    claude("claude-opus-5-6", "Claude Opus 5.6").costs(Price::new(4.0, 20.0).read(0.2).write(5.0)),
    claude("claude-fable-5-2", "Claude Fable 5.2").costs(Price::new(8.0, 40.0).read(0.2).write(10.0)),
    claude("claude-sonnet-5-5", "Claude Sonnet 5.5").costs(Price::new(2.0, 10.0).read(0.1).write(2.5)),
    claude("claude-opus-5-5", "Claude Opus 5.5").costs(Price::new(4.0, 20.0).read(0.2).write(5.0)),
    claude("claude-haiku-5-5", "Claude Haiku 5.5").tiered(
        Price::new(0.1, 0.5).read(0.01).write(0.125),
        100_000,
        Price::new(0.5, 2.5).read(0.05).write(0.625),
    ),
    model("claude-sonnet-4-5", "Claude Sonnet 4.5", 200_000, Some(64_000), Reasoning::Yes)
        .images(true)
        .costs(Price::new(3.0, 15.0).read(0.3).write(3.75))
        .retired(),
];

pub(crate) const OPENAI: &[KnownModel] = &[
    gpt("gpt-6.2-sol", "GPT-6.2 Sol", Price::new(2.0, 10.0).read(0.1).write(2.5)),
    gpt("gpt-6.3-astra", "GPT-6.3 Astra", Price::new(8.0, 40.0).read(0.4).write(10.0)),
    gpt("gpt-6.1-terra", "GPT-6.1 Terra", Price::new(1.0, 5.0).read(0.05).write(1.25)),
    gpt("gpt-6-luna", "GPT-6 Luna", Price::new(0.1, 0.5).read(0.01).write(0.125)),
    gpt("gpt-5.5", "GPT-5.5", Price::new(5.0, 30.0).read(0.5)),
    gpt("gpt-5.4", "GPT-5.4", Price::new(2.5, 15.0).read(0.25)),
    model("gpt-5.4-mini", "GPT-5.4 mini", 400_000, Some(128_000), Reasoning::Yes)
        .input_limit(272_000)
        .images(true)
        .costs(Price::new(0.75, 4.5).read(0.075)),
];

pub(crate) const GOOGLE: &[KnownModel] = &[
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
];

/// The prices of peak hours, so that a budget is never exceeded unnoticed.
pub(crate) const DEEPSEEK: &[KnownModel] = &[
    model("deepseek-v4-pro", "DeepSeek V4 Pro", 1_000_000, None, Reasoning::Yes)
        .images(false)
        .costs(Price::new(1.32, 3.96).read(0.044)),
    model("deepseek-flash", "DeepSeek Flash", 1_000_000, None, Reasoning::Yes)
        .images(true)
        .costs(Price::new(0.3, 1.2).read(0.006)),
    model("deepseek-v4-flash", "DeepSeek V4 Flash", 1_000_000, None, Reasoning::Yes)
        .images(false)
        .costs(Price::new(0.3, 1.2).read(0.006))
        .retired(),
];

/// Prices move with the route. These count only for a reply that does not state its cost.
pub(crate) const OPENROUTER: &[KnownModel] = &[
    model("anthropic/claude-sonnet-5.6", "Claude Sonnet 5.6", 1_000_000, None, Reasoning::Yes)
        .images(true)
        .costs(Price::new(2.0, 10.0).read(0.1).write(2.5)),
    model("anthropic/claude-sonnet-5.5", "Claude Sonnet 5.5", 1_000_000, None, Reasoning::Yes)
        .images(true)
        .costs(Price::new(2.0, 10.0).read(0.1).write(2.5)),
    model("deepseek/deepseek-v4-pro", "DeepSeek V4 Pro", 1_000_000, None, Reasoning::Yes)
        .images(false)
        .costs(Price::new(0.9, 1.5).read(0.2)),
    model("moonshotai/kimi-k3", "Kimi K3", 1_048_576, None, Reasoning::Yes).costs(Price::new(3.0, 15.0).read(0.3)),
];

pub(crate) const GROQ: &[KnownModel] = &[
    model("openai/gpt-oss-120b", "GPT OSS 120B", 131_072, None, Reasoning::Yes)
        .images(false)
        .costs(Price::new(0.33, 0.71).read(0.17)),
    model("openai/gpt-oss-20b", "GPT OSS 20B", 131_072, None, Reasoning::Yes)
        .images(false)
        .costs(Price::new(0.17, 0.36).read(0.09)),
];

pub(crate) const MISTRAL: &[KnownModel] = &[
    model("mistral-large-4", "Mistral Large 4", 1_048_576, None, Reasoning::Yes)
        .images(true)
        .costs(Price::new(0.7, 2.1).read(0.07)),
    model("mistral-medium-3-5", "Mistral Medium 3.5", 262_144, None, Reasoning::Yes)
        .images(true)
        .costs(Price::new(1.5, 7.5).read(0.15)),
    model("mistral-large-2512", "Mistral Large 3", 262_144, None, Reasoning::No)
        .images(true)
        .costs(Price::new(0.5, 1.5).read(0.05)),
];
