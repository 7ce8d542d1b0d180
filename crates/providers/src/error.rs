//! Why an attempt failed, and what the user is told. Every message leaves through here, without keys.

use std::cmp::Reverse;
use std::time::Duration;

use sprag_config::Secret;
use sprag_core::{Cause, Failure, Stop, Usage};
use sprag_credentials::{ErrorKind, Source};

use crate::endpoint::Endpoint;
use crate::error_class::ErrorClass;
use crate::model::HttpModel;
use crate::refusal::{self, Refusal, Refused};
use crate::rejection::{Rejection, has_any};
use crate::reply::ReplyBuilder;
use crate::request_error::RequestError;

/// A message names a longer wait that the provider asks for.
const LONG_WAIT: Duration = Duration::from_secs(120);
/// How much of a server's own words a message quotes.
const MAX_QUOTE_CHARS: usize = 600;
/// Anything shorter is a placeholder, and hiding it would garble the message.
const MIN_SECRET_BYTES: usize = 4;
const SOCKS_REFUSALS: [&str; 3] =
    ["credentials not accepted", "does not support user/pass", "implements authentication"];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{failure}")]
pub struct ProviderError {
    pub failure: Failure,
    /// How long the provider asked the client to wait.
    pub retry_after: Option<Duration>,
    /// The provider is down or is limiting requests, which holds for all its sessions and can be waited out. Any other
    /// retryable failure concerns this one reply, and is worth only a few attempts.
    pub is_outage: bool,
    /// No connection was made.
    pub is_unreachable: bool,
    /// What the attempt had reported when it failed.
    pub usage: Usage,
    pub stated_cost_usd: Option<f64>,
    /// Set if a changed request might be taken.
    pub refusal: Option<Box<Refusal>>,
}

impl From<Failure> for ProviderError {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            retry_after: None,
            is_outage: false,
            is_unreachable: false,
            usage: Usage::default(),
            stated_cost_usd: None,
            refusal: None,
        }
    }
}

impl From<ProviderError> for Failure {
    fn from(ProviderError { failure, retry_after, is_outage, .. }: ProviderError) -> Self {
        let retry_after_ms = retry_after.map(|wait| wait.as_micros().div_ceil(1000).try_into().unwrap_or(u64::MAX));
        Self { is_outage, retry_after_ms, ..failure }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Retry {
    Never,
    AFewTimes,
    UntilItPasses,
}

impl RequestError {
    /// `body` is the request's, and `tokens` are the secrets of the credentials that it was sent with.
    pub(crate) fn explain(
        self,
        http: &HttpModel,
        body: &[u8],
        tokens: &[Secret],
        reply: &ReplyBuilder<'_>,
    ) -> ProviderError {
        let endpoint = &http.endpoint;
        let (mut cause, mut retry, mut advice) = self.classify(endpoint);
        let rejection = if let Self::Rejected(rejection) = &self { Some(rejection) } else { None };
        let refused =
            |rejection: &Rejection| refusal::subjects(rejection, cause, retry == Retry::Never, http.quirks.api, body);
        let subjects = match self {
            Self::ResetWhenLarge(_) => vec![Refused::Size],
            _ => rejection.map(Box::as_ref).map(refused).unwrap_or_default(),
        };
        if !subjects.is_empty() {
            retry = Retry::Never;
        }
        // When no file is left to take out, it is the text that is too large.
        if subjects == [Refused::Size] {
            (cause, advice) =
                (Cause::ContextOverflow, "Compact the session, or have the provider take larger requests.".into());
        }
        let retryable = retry != Retry::Never;
        let issuer = if let Self::NoCredential { cause, .. } = &self { Some(cause) } else { None };
        let retry_after = rejection.and_then(|it| it.retry_after).or(issuer.and_then(|it| it.retry_after));
        if let Some(wait) = retry_after.filter(|wait| retryable && *wait > LONG_WAIT) {
            advice = format!("It asks for a wait of {} s.", wait.as_secs());
        }
        let quote = |text: &str| quote(text, &[&endpoint.secrets[..], tokens].concat());
        let what = quote(&self.to_string());
        let said = format!("{} ({}) {}.", endpoint.provider, endpoint.origin(), what.trim_end_matches('.'));
        let message = format!("{said} {advice}");
        let request_id = reply.request_id.as_deref().or(rejection.and_then(|it| it.request_id.as_deref())).map(quote);
        let status = rejection.and_then(|rejection| rejection.status);
        ProviderError {
            failure: Failure { retryable, status, request_id, ..Failure::new(cause, message) },
            retry_after,
            is_outage: retry == Retry::UntilItPasses,
            is_unreachable: matches!(self, Self::Unreachable(_))
                || issuer.is_some_and(|it| it.kind == ErrorKind::Unreachable),
            usage: reply.usage,
            stated_cost_usd: reply.stated_cost_usd,
            refusal: (!subjects.is_empty()).then(|| Box::new(Refusal { subjects, message: said })),
        }
    }

    /// The cause, whether another attempt could succeed, and the user's next step.
    fn classify(&self, endpoint: &Endpoint) -> (Cause, Retry, String) {
        let setting = |name: &str| format!("provider.{}.options.{name}", endpoint.provider);
        let outage = |advice: String| (Cause::Provider, Retry::UntilItPasses, advice);
        let permanent = |cause: Cause, advice: &str| (cause, Retry::Never, advice.to_owned());
        let class = match self {
            Self::Rejected(rejection) => ErrorClass::of(rejection, endpoint.is_local_server),
            Self::NoCredential { cause, .. } if cause.is_transient() => ErrorClass::Outage,
            Self::NoCredential { .. } => ErrorClass::Auth,
            Self::NotAStream => ErrorClass::WrongAddress,
            Self::WindowFull | Self::ResetWhenLarge(_) => ErrorClass::Overflow,
            Self::Empty(Stop::Refusal) => ErrorClass::Policy,
            Self::Empty(Stop::Length) => return permanent(Cause::OutputLimit, "Raise the model's limit.output."),
            Self::Interrupted(_) | Self::Reset(_) => ErrorClass::Outage,
            Self::BadGeneration(_) | Self::Malformed(_) | Self::Empty(_) => ErrorClass::BadReply,
            Self::TooLarge(_) => return permanent(Cause::Provider, "Lower the model's limit.output."),
            Self::NoClient(_) => {
                return permanent(
                    Cause::Setup,
                    "Check the proxy and certificate variables, and the system's CA certificates.",
                );
            }
            Self::Unreachable(cause) if cause.contains("invalid peer certificate") => {
                return permanent(
                    Cause::Setup,
                    "If you trust its issuer, name that certificate in NODE_EXTRA_CA_CERTS.",
                );
            }
            Self::Unreachable(cause) if cause.contains("received corrupt message") => {
                return permanent(Cause::Setup, &format!("It does not speak HTTPS. Check {}.", setting("baseURL")));
            }
            Self::Unreachable(cause) if has_any(cause, &SOCKS_REFUSALS) => {
                return permanent(Cause::Setup, "Put the SOCKS proxy's user and password in its URL.");
            }
            Self::Unreachable(cause) if cause.contains("proxy authorization required") => {
                return permanent(Cause::Setup, "Put the proxy's user and password in HTTPS_PROXY.");
            }
            Self::Unreachable(_) => {
                return outage(format!("Check that the server is running and that {} is right.", setting("baseURL")));
            }
            Self::Silent(wait) if *wait < endpoint.progress_timeout => {
                return outage(format!("If the model is just slow, raise {}.", setting("chunkTimeout")));
            }
            Self::Silent(_) | Self::Stalled(_) => {
                return outage(format!("If the model is just slow, raise {}.", setting("timeout")));
            }
        };
        match class {
            ErrorClass::Outage => outage("Try again later, or choose another model.".into()),
            ErrorClass::BadReply => (Cause::Provider, Retry::AFewTimes, "Try again, or choose another model.".into()),
            ErrorClass::ServerSetup => {
                permanent(Cause::Provider, "Check the server's log and how it runs this model, or choose another.")
            }
            ErrorClass::Auth => {
                let usual = || format!("Check {} and what it may access.", endpoint.key_source);
                permanent(Cause::Auth, &endpoint.source.as_ref().map_or_else(usual, Source::advice))
            }
            ErrorClass::Quota => {
                let usual = "Check the account's balance and limits, or choose another model.";
                permanent(Cause::Provider, endpoint.advice.quota.as_deref().unwrap_or(usual))
            }
            ErrorClass::Overflow => {
                permanent(Cause::ContextOverflow, "Compact the session, or use a larger context window.")
            }
            ErrorClass::Policy => permanent(Cause::Refusal, "Reword the request, or choose another model."),
            ErrorClass::WrongAddress => {
                let usual = format!("Check the model's name and {}.", setting("baseURL"));
                permanent(Cause::Provider, endpoint.advice.not_found.as_ref().unwrap_or(&usual))
            }
            ErrorClass::Invalid => {
                permanent(Cause::Provider, "Check the model's name and options, or choose another model.")
            }
        }
    }
}

/// Text from outside as one short line. Keys are hidden before it is shortened, so that no half of one is left.
fn quote(text: &str, secrets: &[Secret]) -> String {
    let mut secrets: Vec<_> = secrets.iter().map(Secret::expose).filter(|it| it.len() >= MIN_SECRET_BYTES).collect();
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    let text = secrets.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"));
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut line = words.flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut quote: String = line.by_ref().take(MAX_QUOTE_CHARS).collect();
    quote.extend(line.next().map(|_| '…'));
    quote
}
