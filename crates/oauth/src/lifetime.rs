//! Some authorization servers send `expires_in` as a string, which the `oauth2` crate refuses.

use serde_json::Value;

/// Turns a quoted `expires_in` in a token answer into a number. Any other body is returned as it is.
pub fn with_numeric_lifetime(body: Vec<u8>) -> Vec<u8> {
    let mut answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let Some(seconds) = answer["expires_in"].as_str().and_then(|it| it.parse::<u64>().ok()) else { return body };
    answer["expires_in"] = seconds.into();
    answer.to_string().into_bytes()
}
