//! An issuer's refusal, as an error that holds no secret.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response};
use serde_json::{Map, Value};
use sprag_config::Secret;
use sprag_core::MASK;
use url::form_urlencoded;

use crate::{CredentialError, ErrorKind};

/// Issuers send these with status 400 as well.
const TRANSIENT_CODES: [&str; 5] =
    ["temporarily_unavailable", "server_error", "slow_down", "Throttling", "IDPCommunicationError"];
/// OAuth's fields whose names do not mark a secret, although they hold one.
const SECRET_FIELDS: [&str; 4] = ["assertion", "client_assertion", "code", "code_verifier"];
/// Hiding a shorter value would garble the message.
const MIN_SECRET_BYTES: usize = 8;

/// Reads OAuth's errors, and those of OpenAI, Google and AWS.
pub(crate) fn rejection(origin: &str, answer: &Response<Bytes>) -> CredentialError {
    let (status, text) = (answer.status().as_u16(), String::from_utf8_lossy(answer.body()));
    let json: Value = serde_json::from_str(&text).unwrap_or_default();
    let in_xml = |tag: &str| Some(text.split_once(&format!("<{tag}>"))?.1.split_once("</")?.0);
    let error = &json["error"];
    let code = [error, &error["code"], &error["status"], &json["code"]].into_iter().find_map(Value::as_str);
    let code = code.or_else(|| in_xml("Code"));
    let reason = [&json["error_description"], &error["message"], &json["message"]].into_iter().find_map(Value::as_str);
    let kind = match (status, code) {
        (408 | 429 | 500.., _) => ErrorKind::Outage,
        (_, Some(code)) if TRANSIENT_CODES.contains(&code) => ErrorKind::Outage,
        (_, Some(_)) => ErrorKind::Refused,
        // A proxy or a firewall may have written it.
        (_, None) => ErrorKind::Unclear,
    };
    let mut message = format!("{origin} answered {status}");
    message.extend(code.map(|code| format!(" ({code})")));
    message.extend(reason.or_else(|| in_xml("Message")).map(|reason| format!(": {reason}")));
    let wait = answer.headers().get("retry-after").and_then(|value| value.to_str().ok()?.trim().parse().ok());
    CredentialError { kind, message, retry_after: wait.map(Duration::from_secs) }
}

/// Hides the secrets of a request, whose body is a form or JSON.
pub(crate) fn without_echoes(message: String, headers: &HeaderMap, body: &[u8]) -> String {
    let json: Map<String, Value> = serde_json::from_slice(body).unwrap_or_default();
    let form: Vec<_> = form_urlencoded::parse(body).collect();
    let fields = json.iter().filter_map(|(name, value)| Some((&**name, value.as_str()?)));
    let fields = fields.chain(form.iter().map(|(name, value)| (&**name, &**value)));
    let headers = headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let secrets =
        fields.chain(headers).filter(|(name, _)| SECRET_FIELDS.contains(name) || Secret::is_suggested_by(name));
    let secrets =
        secrets.map(|(_, value)| value.trim_start_matches("Bearer ")).filter(|it| it.len() >= MIN_SECRET_BYTES);
    secrets.fold(message, |message, secret| message.replace(secret, MASK))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_requests_secrets_are_hidden() {
        for body in [
            "client_id=plain-value&refresh_token=held%2Bvalue",
            "Action=plain-value&WebIdentityToken=held%2Bvalue",
            "scope=plain-value&client_assertion=held%2Bvalue",
            r#"{"client_id": "plain-value", "client_secret": "held+value"}"#,
        ] {
            let message = without_echoes("plain-value held+value".into(), &HeaderMap::new(), body.as_bytes());
            assert_eq!(message, format!("plain-value {MASK}"), "{body}");
        }
    }
}
