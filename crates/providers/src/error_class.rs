//! Sorts a provider's errors by what to do next. Status and code decide; wording counts only where vendors give no code.

use crate::rejection::{DAILY_QUOTA, Rejection, has_any};

// A code is matched by its end, and words without regard to case.
const OVERFLOW_CODES: &[&str] =
    &["context_length_exceeded", "exceed_context_size_error", "context_window_exceeded", "max_prompt_tokens_exceeded"];
const QUOTA_CODES: &[&str] = &[
    "insufficient_quota",
    "insufficient_balance",
    "insufficient_balance_error",
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "spend_limit_reached",
    "usage_limit_exceeded",
    "usage_limit_reached",
    "UsageLimitError",
    "usage_not_included",
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "BILLING_DISABLED",
    "budget_exceeded",
    "exceeded_current_quota_error",
    DAILY_QUOTA,
];
/// Bedrock sends some of these with status 400, and its words for them are like those for a prompt that is too long.
const OUTAGE_CODES: &[&str] = &["ThrottlingException", "ServiceQuotaExceededException", "ModelNotReadyException"];
const POLICY_CODES: &[&str] = &["invalid_prompt", "content_filter", "_policy", "policy_violation"];
const BAD_REPLY_CODES: &[&str] = &[
    "tool_use_failed",
    "output_parse_failed",
    "json_validate_failed",
    "schema_enforcement_failed",
    "ModelErrorException",
    "ModelStreamErrorException",
];

const OVERFLOW_WORDS: &[&str] = &[
    "context length exceeded",
    "context size has been exceeded",
    "context window exceeded",
    "context window exceeds limit",
    "context_length_exceeded",
    "context_window_exceeded",
    "but model only supports up to",
    "but the configured context size is",
    "exceed context limit",
    "exceeded max context length",
    "exceeded model token limit",
    "exceeds the available context size",
    "exceeds the context length",
    "exceeds the context window",
    "exceeds the maximum number of tokens",
    "greater than the context length",
    "input is too long",
    "input tokens exceed",
    "longer than the context length",
    "longer than the maximum model length",
    "longer than the model's context length",
    "loaded with context length of only",
    "maximum allowed input length",
    "maximum context length",
    "maximum prompt length",
    "prompt exceeds max length",
    "prompt is too long",
    "prompt token count of",
    "prompt too long",
    "range of input length",
    "reduce the length of the messages",
];
/// Providers word their rate limits like this too, so these count only in a 400.
const VAGUE_OVERFLOW_WORDS: &[&str] = &["too many tokens", "token limit exceeded"];
/// Not "quota" or "billing": Gemini uses both for a limit per minute.
const QUOTA_WORDS: &[&str] = &[
    "budget has been exceeded",
    "credit balance is too low",
    "credits are depleted",
    "extra usage is required",
    "free-models-per-day",
    "insufficient balance",
    "insufficient credits",
    "limit: 0,",
    "monthly usage limit",
    "out of budget",
    "specified api usage limits",
    "spending cap",
    "spending limit",
    "too many tokens per day",
];
/// Local servers answer 500 when they cannot parse what their model wrote, or it crashes.
const BAD_REPLY_WORDS: &[&str] = &[
    "error parsing tool call",
    "failed to parse input at pos",
    "failed to parse tool call",
    "invalid diff:",
    "malformed_function_call",
    "model produced invalid content",
    "model runner has unexpectedly stopped",
    "runner process has terminated",
    "xml syntax error",
];
/// They also answer 500 when they cannot run the model, or its chat template cannot render the request.
const SERVER_SETUP_WORDS: &[&str] = &[
    "chat template",
    "error loading model",
    "input is not supported",
    "jinja",
    "prompt template",
    "raise_exception",
    "requires more system memory",
    "roles must alternate",
    "template: :",
    "unable to load model",
    "{%",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorClass {
    /// The provider is down, or is limiting requests.
    Outage,
    /// This one reply went wrong, and the next may not.
    BadReply,
    Auth,
    Quota,
    Overflow,
    Policy,
    WrongAddress,
    ServerSetup,
    Invalid,
}

impl ErrorClass {
    pub(crate) fn of(rejection: &Rejection, is_local_server: bool) -> Self {
        let Rejection { status, should_retry, codes, .. } = rejection;
        let coded = |names: &[&str]| codes.iter().any(|code| names.iter().any(|name| code.ends_with(name)));
        let words = rejection.message.to_lowercase();
        let rate_limited = *status == Some(429) || coded(&["rate_limit_exceeded"]);
        match status {
            _ if coded(OVERFLOW_CODES) => Self::Overflow,
            _ if coded(QUOTA_CODES) => Self::Quota,
            _ if coded(POLICY_CODES) => Self::Policy,
            _ if coded(&["API_KEY_INVALID"]) => Self::Auth,
            // Before any other wording, since these messages quote the model.
            _ if coded(BAD_REPLY_CODES) || has_any(&words, BAD_REPLY_WORDS) => Self::BadReply,
            Some(402) => Self::Quota,
            _ if has_any(&words, QUOTA_WORDS) => Self::Quota,
            Some(401 | 403) => Self::Auth,
            _ if coded(OUTAGE_CODES) => Self::Outage,
            // One request that is over the limit for a minute will be over it in every minute.
            _ if rate_limited && words.starts_with("request too large") => Self::Quota,
            _ if !rate_limited && has_any(&words, OVERFLOW_WORDS) => Self::Overflow,
            Some(400) if !rate_limited && has_any(&words, VAGUE_OVERFLOW_WORDS) => Self::Overflow,
            Some(..=407 | 409..=428) if *should_retry == Some(true) => Self::BadReply,
            _ if *should_retry == Some(true) => Self::Outage,
            Some(300..=399 | 404 | 405 | 501 | 505) => Self::WrongAddress,
            _ if *should_retry == Some(false) => Self::Invalid,
            None | Some(500) if has_any(&words, SERVER_SETUP_WORDS) => Self::ServerSetup,
            // A Responses stream fails with codes such as `invalid_image`, and no status.
            None if codes.iter().any(|code| code.starts_with("invalid_") || code.contains("image")) => Self::Invalid,
            // A local server that is busy or still loading says 503.
            None | Some(500) if is_local_server => Self::BadReply,
            Some(409) => Self::BadReply,
            Some(506 | 508 | 510) => Self::Invalid,
            None | Some(408 | 429 | 498..) => Self::Outage,
            Some(_) => Self::Invalid,
        }
    }
}
