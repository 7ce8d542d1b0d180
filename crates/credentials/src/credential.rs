//! What proves who is asking, and how it goes into a request.

use std::time::{Duration, SystemTime};

use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue};
use reqsign_aws_v4::{PercentEncodingMode, RequestSigner};
use reqsign_core::{Context, SignRequest};
use sprag_config::Secret;
use url::Url;

use crate::CredentialError;
use crate::crypto::Ring;

#[derive(Clone, Debug)]
pub struct Credential {
    pub(crate) proof: Proof,
    /// By the wall clock, which goes on while a laptop sleeps.
    pub(crate) expires_at: Option<SystemTime>,
}

#[derive(Clone, Debug)]
pub(crate) enum Proof {
    Bearer { token: Secret, quota_project: Option<String> },
    Signature { key: reqsign_aws_v4::Credential, service: &'static str, region: String },
}

impl Credential {
    pub(crate) fn bearer(token: &str, expires_at: Option<SystemTime>) -> Self {
        Self { proof: Proof::Bearer { token: Secret::new(token), quota_project: None }, expires_at }
    }

    /// What a server might echo and a message must not. Two credentials with the same secrets are the same.
    pub fn secrets(&self) -> Vec<Secret> {
        match &self.proof {
            Proof::Bearer { token, .. } => vec![token.clone()],
            Proof::Signature { key, .. } => [&key.access_key_id, &key.secret_access_key]
                .into_iter()
                .chain(&key.session_token)
                .map(Secret::new)
                .collect(),
        }
    }

    pub(crate) fn outlasts(&self, time: Duration) -> bool {
        self.expires_at.is_none_or(|end| end > SystemTime::now() + time)
    }

    /// The headers of a POST, with those that authorize it.
    pub async fn authorize(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        body: &[u8],
    ) -> Result<HeaderMap, CredentialError> {
        match &self.proof {
            Proof::Bearer { token, quota_project } => {
                headers.insert(AUTHORIZATION, header_value(&format!("Bearer {}", token.expose()))?);
                if let Some(project) = quota_project {
                    headers.entry("x-goog-user-project").or_insert(header_value(project)?);
                }
                Ok(headers)
            }
            Proof::Signature { key, service, region } => {
                let signer =
                    RequestSigner::new(service, region).with_percent_encoding_mode(PercentEncodingMode::Double);
                // Proxies rewrite it, so AWS's own SDKs leave it unsigned.
                let user_agent = headers.remove(USER_AGENT);
                let mut headers = sign(&signer, key, url, headers, body).await.map_err(CredentialError::refused)?;
                headers.extend(user_agent.map(|value| (USER_AGENT, value)));
                Ok(headers)
            }
        }
    }
}

async fn sign(
    signer: &RequestSigner,
    key: &reqsign_aws_v4::Credential,
    url: &Url,
    headers: HeaderMap,
    body: &[u8],
) -> reqsign_core::Result<HeaderMap> {
    let (mut request, ()) = http::Request::post(url.as_str()).body(())?.into_parts();
    request.headers = headers;
    request.headers.insert("x-amz-content-sha256", reqsign_core::hash::hex_sha256(&Ring, body)?.parse()?);
    signer.sign_request(&Context::new().with_crypto(Ring), &mut request, Some(key), None).await?;
    // The client writes it again from the URL, in the form that its version of HTTP wants.
    request.headers.remove(http::header::HOST);
    Ok(request.headers)
}

fn header_value(text: &str) -> Result<HeaderValue, CredentialError> {
    let value = HeaderValue::from_str(text);
    let mut value =
        value.map_err(|_| CredentialError::refused("the token holds a character that HTTP cannot carry"))?;
    value.set_sensitive(true);
    Ok(value)
}
