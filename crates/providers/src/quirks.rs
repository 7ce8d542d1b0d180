//! The ways in which a model's server differs from others.

use crate::effort::Effort;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    Chat,
    Responses,
    Messages,
    Gemini,
}

/// Which call ids a server takes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallIds {
    /// Up to 40 characters.
    Short,
    /// Letters, digits, `_` and `-`.
    Plain,
    /// Exactly nine letters or digits.
    Nine,
    /// `functions.NAME:N`, which the model was trained on.
    Numbered,
}

/// Which of `temperature` and `top_p` a model takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sampling {
    Both,
    /// One of them, and only while it is not thinking.
    Either,
    Neither,
}

/// How a Chat Completions server takes a PDF.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Documents {
    /// OpenAI's `file` part.
    File,
    /// Mistral's `document_url` part. Its `file` part takes only the id of an upload.
    Url,
    Unsupported,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Quirks {
    pub api: Api,
    pub call_ids: CallIds,
    /// The output limit is called `max_completion_tokens`.
    pub completion_tokens: bool,
    /// Usage is sent only if `stream_options` asks for it.
    pub usage_on_request: bool,
    /// Usage comes with what it cost.
    pub states_cost: bool,
    pub takes_cache_key: bool,
    /// Nothing is cached without `cache_control`.
    pub cache_marks: bool,
    pub takes_forced_tool: bool,
    pub sampling: Sampling,
    pub effort: Effort,
    pub documents: Documents,
    /// An assistant's message is refused without `reasoning_content`.
    pub replies_need_reasoning: bool,
    /// A message with calls is refused without a thought signature.
    pub calls_need_signature: bool,
    /// A user's message may not directly follow a tool result.
    pub results_need_reply: bool,
    /// Gemini's calls and results may carry an `id`.
    pub takes_call_ids: bool,
    /// A Messages body has the API's version in place of the model's name.
    pub names_model_in_url: bool,
    /// A ChatGPT plan takes no limit on the reply, and functions only in a namespace.
    pub is_on_plan: bool,
}

impl Quirks {
    pub(crate) const CHAT: Self = Self {
        api: Api::Chat,
        call_ids: CallIds::Short,
        completion_tokens: false,
        usage_on_request: true,
        states_cost: false,
        takes_cache_key: false,
        cache_marks: false,
        takes_forced_tool: true,
        sampling: Sampling::Both,
        effort: Effort::Level,
        documents: Documents::File,
        replies_need_reasoning: false,
        calls_need_signature: false,
        results_need_reply: false,
        takes_call_ids: true,
        names_model_in_url: false,
        is_on_plan: false,
    };

    pub(crate) const RESPONSES: Self =
        Self { api: Api::Responses, completion_tokens: true, takes_cache_key: true, ..Self::CHAT };

    pub(crate) const GEMINI: Self =
        Self { api: Api::Gemini, effort: Effort::GeminiLevel, calls_need_signature: true, ..Self::CHAT };

    pub(crate) const MESSAGES: Self = Self {
        api: Api::Messages,
        call_ids: CallIds::Plain,
        cache_marks: true,
        effort: Effort::ClaudeBudget,
        ..Self::CHAT
    };
}
