//! Reads a provider's own report of an error.

use std::fmt;
use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;
use sprag_core::with_surrogates_repaired;

/// Our own code for a quota of Gemini's that only the next day restores, whatever wait it states.
pub(crate) const DAILY_QUOTA: &str = "daily_quota";
/// Inside a stream, these stand for a status.
const STATUS_OF_CODE: &[(&str, u16)] = &[
    ("rate_limit_exceeded", 429),
    ("rate_limit_error", 429),
    ("invalid_api_key", 401),
    ("authentication_error", 401),
    ("permission_error", 403),
    ("not_found_error", 404),
    ("request_too_large", 413),
    ("invalid_request_error", 400),
    ("too_many_requests", 429),
    ("subscription_sharing_invalid_user", 401),
    ("subscription_sharing_user_not_eligible", 403),
    ("subscription_sharing_unsupported_capability", 400),
];

#[derive(Debug)]
pub(crate) struct Rejection {
    /// Of the response, or as an error inside a stream states it.
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
    pub request_id: Option<String>,
    pub should_retry: Option<bool>,
    /// The error's `code` and `type`.
    pub codes: Vec<String>,
    /// The request's field that is at fault.
    pub param: Option<String>,
    pub message: String,
}

impl Rejection {
    /// `None` for a success whose body reports no error.
    pub(crate) fn of_response(status: StatusCode, headers: &HeaderMap, body: &str) -> Option<Self> {
        let mut rejection = Self::of_body(body);
        if !status.is_success() {
            rejection.status = Some(status.as_u16());
        } else if serde_json::from_str::<Value>(&with_surrogates_repaired(body)).ok()?["error"].is_null() {
            return None;
        }
        let header = |name: &str| headers.get(name)?.to_str().ok();
        rejection.retry_after = stated_wait(header, "").or(rejection.retry_after);
        // AWS's code is in a header, with an address after it.
        rejection.codes.extend(header("x-amzn-errortype").and_then(|value| value.split(':').next()).map(String::from));
        rejection.should_retry = header("x-should-retry").and_then(|value| value.parse().ok());
        Some(rejection)
    }

    /// AWS answers 403 to a key that has expired or been replaced. From the others, that means a missing permission.
    pub(crate) fn refuses_credential(&self) -> bool {
        self.status == Some(401) || self.status == Some(403) && self.message.to_lowercase().contains("security token")
    }

    pub(crate) fn of_body(body: &str) -> Self {
        let json = serde_json::from_str(&with_surrogates_repaired(body))
            .unwrap_or_else(|_| Value::from(page_title(body).unwrap_or(body)));
        // Gemini wraps its error in a list.
        let outer = json.get(0).unwrap_or(&json);
        let error = outer.get("error").filter(|error| !error.is_null()).unwrap_or(outer);
        let string = |value: &Value| value.as_str().map(String::from);

        let message = [&error["message"], &outer["message"], &outer["Message"], &error["detail"], error]
            .into_iter()
            .find_map(string);
        // OpenRouter passes on the host's own error beside a message that says nothing.
        let message = [message.or_else(|| Some(error.to_string())), string(&error["metadata"]["raw"])];
        let message = message.into_iter().flatten().collect::<Vec<_>>().join(": ");
        // Gemini has a `status`, and says the rest in a list of `details`. Anthropic's `details` are one object.
        let details = || error["details"].as_array().into_iter().flatten();
        let codes = [&error["details"]["error_code"], &error["code"], &error["type"], &error["status"]].into_iter();
        let mut codes: Vec<_> = codes.chain(details().map(|detail| &detail["reason"])).filter_map(string).collect();
        let mut quotas = details().filter_map(|detail| detail["violations"].as_array()).flatten();
        if quotas.any(|quota| quota["quotaId"].as_str().is_some_and(|id| id.contains("PerDay"))) {
            codes.push(DAILY_QUOTA.into());
        }
        let delay = details().find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?));
        let stated = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
        let stated = stated.and_then(|code| u16::try_from(code).ok()).filter(|code| (400..600).contains(code));
        let implied = STATUS_OF_CODE.iter().find(|(name, _)| codes.iter().any(|code| code == name));
        Self {
            status: stated.or(implied.map(|(_, status)| *status)),
            retry_after: delay.or_else(|| wait_in(&message)),
            request_id: string(&outer["request_id"]),
            should_retry: None,
            param: string(&error["param"]),
            codes,
            message,
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Some(status @ 300..=399) => return write!(f, "answered {status}, a redirect, which is never followed"),
            Some(status) => write!(f, "answered {status}")?,
            None => f.write_str("reported an error")?,
        }
        if let Some(code) = self.codes.first() {
            write!(f, " ({code})")?;
        }
        if self.message.trim().is_empty() { Ok(()) } else { write!(f, ": {}", self.message) }
    }
}

pub(crate) fn has_any(text: &str, fragments: &[&str]) -> bool {
    fragments.iter().any(|fragment| text.contains(fragment))
}

/// A proxy's error page says all that matters in its title.
fn page_title(body: &str) -> Option<&str> {
    Some(body.split_once("<title>")?.1.split_once("</title>")?.0)
}

/// How long a provider asks its client to wait, by its headers or else by its message.
pub fn stated_wait<'a>(header: impl Fn(&str) -> Option<&'a str>, message: &str) -> Option<Duration> {
    let in_millis = header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000);
    let in_seconds = || header("retry-after").and_then(|value| seconds(value).or_else(|| time_until(value)));
    in_millis.or_else(in_seconds).or_else(|| wait_in(message))
}

fn seconds(text: &str) -> Option<Duration> {
    let seconds = text.trim().parse::<f64>().ok().filter(|seconds| *seconds >= 0.0)?;
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

fn time_until(date: &str) -> Option<Duration> {
    let then = DateTimeParser::new().relaxed_weekday(true).parse_timestamp(date).ok()?;
    then.duration_since(Timestamp::now()).try_into().ok()
}

/// A stream has no headers left, so its wait is in the message: "Please try again in 1m2.5s."
fn wait_in(message: &str) -> Option<Duration> {
    // Azure says "Please retry after 6 seconds."
    if let Some((number, _)) = message.split_once("etry after ").and_then(|(_, rest)| rest.split_once(" second")) {
        return seconds(number);
    }
    let wait = message.split_once("ry again in ")?.1.split_whitespace().next()?.trim_end_matches(['.', ',']);
    wait.parse::<SignedDuration>().ok()?.try_into().ok()
}
