//! Checks the ID token of a log-in, as OpenID Connect asks.

use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde_json::Value;

/// For a clock that is ahead.
const LEEWAY_SECONDS: u64 = 300;

pub(super) struct Expected<'a> {
    /// The issuer's JSON Web Key Set.
    pub keys: &'a Value,
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: &'a str,
}

impl Expected<'_> {
    /// Returns the token's claims, or the part of it that is wrong. Only RS256 is tried, whatever its header says.
    pub(super) fn verify(&self, token: &str) -> Result<Value, &'static str> {
        let (signed, signature) = token.rsplit_once('.').ok_or("form")?;
        let signature = decode(signature).ok_or("form")?;
        let has_signed = |key: &Value| {
            let key = RsaPublicKeyComponents { n: decode(key["n"].as_str()?)?, e: decode(key["e"].as_str()?)? };
            key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &signature).ok()
        };
        self.keys["keys"].as_array().into_iter().flatten().find_map(has_signed).ok_or("signature")?;

        let claims = signed.split_once('.').and_then(|(_, claims)| serde_json::from_slice(&decode(claims)?).ok());
        let claims: Value = claims.ok_or("form")?;
        let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let checks = [
            ("issuer", claims["iss"].as_str().is_some_and(|issuer| issuer.trim_end_matches('/') == self.issuer)),
            ("audience", audiences.iter().any(|audience| audience == self.client_id)),
            ("nonce", claims["nonce"] == self.nonce),
            ("expiry", claims["exp"].as_u64().is_some_and(|end| end.saturating_add(LEEWAY_SECONDS) > now)),
        ];
        checks.into_iter().find(|(_, holds)| !holds).map_or(Ok(claims), |(part, _)| Err(part))
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text).ok()
}
