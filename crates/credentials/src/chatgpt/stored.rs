//! The log-in as it is stored, and the OAuth client that it stands for.

use std::time::{Duration, SystemTime};

use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::{
    AuthUrl, ClientId, EndpointNotSet, EndpointSet, ExtraTokenFields, StandardRevocableToken, StandardTokenResponse,
    TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use sprag_config::Environment;
use sprag_oauth::TokenFile;

use crate::{Credential, CredentialError};

/// What OpenAI gives, and what is assumed if it does not say.
const LIFETIME: Duration = Duration::from_secs(60 * 60);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Stored {
    /// Tokens go back only to the issuer that they came from.
    pub issuer: String,
    /// Names this installation to OpenAI, and outlives a log-out.
    pub host_id: String,
    /// Issued at the first log-in, for one account.
    pub client_id: Option<String>,
    pub tokens: Option<Tokens>,
    #[serde(default)]
    pub models: Vec<PlanModel>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Tokens {
    pub access_token: String,
    pub refresh_token: String,
    /// In seconds since 1970.
    pub expires_at: u64,
}

/// A model that the plan offers.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct PlanModel {
    pub slug: String,
    pub context_window: Option<u64>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct IdToken {
    pub id_token: Option<String>,
}

impl ExtraTokenFields for IdToken {}

pub(super) type Grant = StandardTokenResponse<IdToken, BasicTokenType>;

type Client = oauth2::Client<
    BasicErrorResponse,
    Grant,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

pub(super) fn file(env: &Environment) -> Result<TokenFile, CredentialError> {
    TokenFile::new(env, "chatgpt").map_err(CredentialError::refused)
}

/// A log-in that has ended or is damaged still counts, so that the user is told of it and no paid key takes over.
pub fn is_logged_in(env: &Environment) -> bool {
    let Ok(file) = file(env) else { return false };
    file.path().exists() && !matches!(file.read(), Ok(None | Some(Stored { tokens: None, .. })))
}

/// In OpenAI's order, as of the log-in or the last [`update_models`](super::update_models).
pub fn models(env: &Environment) -> Vec<PlanModel> {
    file(env).ok().and_then(|file| file.read::<Stored>().ok()?).map(|stored| stored.models).unwrap_or_default()
}

impl Stored {
    pub(super) fn client(&self, id: &str) -> Result<Client, CredentialError> {
        let invalid = |_| CredentialError::refused("the issuer's address is not a URL");
        Ok(oauth2::Client::new(ClientId::new(id.into()))
            .set_auth_uri(AuthUrl::new(format!("{}/api/accounts/authorize", self.issuer)).map_err(invalid)?)
            .set_token_uri(TokenUrl::new(format!("{}/api/accounts/oauth/token", self.issuer)).map_err(invalid)?))
    }
}

impl Tokens {
    /// `earlier` is the refresh token that stays in use if the grant brings none.
    pub(super) fn new(grant: &Grant, earlier: Option<&str>) -> Option<Self> {
        let end = SystemTime::now() + grant.expires_in().unwrap_or(LIFETIME).min(MAX_LIFETIME);
        Some(Self {
            access_token: grant.access_token().secret().clone(),
            refresh_token: grant.refresh_token().map(|token| token.secret().as_str()).or(earlier)?.into(),
            expires_at: end.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs(),
        })
    }

    pub(super) fn credential(&self) -> Credential {
        Credential::bearer(&self.access_token, SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(self.expires_at)))
    }
}
