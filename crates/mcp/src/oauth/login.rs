//! Logs the user in to a server, and out again.

use std::time::Duration;

use reqwest::{Method, StatusCode, Url};
use rmcp::transport::auth::{AuthError, AuthorizationCallback, CredentialStore, OAuthClientConfig};
use serde_json::json;
use sprag_config::{ConfigError, Environment, McpOAuth, McpServer, McpTransport, is_loopback};
use sprag_oauth::{Redirect, RedirectError, TokenFileError};

use super::authority::{Authority, check_address};
use super::tokens::{Login, add_scopes, file_for};
use crate::transport::endpoint::{Endpoint, challenge_of};
use crate::transport::streamable::json_headers;

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
/// The scope with which some authorization servers hand out a refresh token.
const OFFLINE_ACCESS: &str = "offline_access";

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    /// The settings or the server rule a log-in out.
    #[error("{0}")]
    Unfit(String),
    #[error("the server cannot be reached")]
    Unreachable(#[source] reqwest::Error),
    #[error(
        "it takes no new clients; register one there with the redirect URI {uri}, and set \"oauth\": {{\"clientId\": \"…\"}}"
    )]
    NeedsClient { uri: String, source: Box<dyn std::error::Error + Send + Sync> },
    #[error(transparent)]
    Protocol(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Redirect(#[from] RedirectError),
    #[error(transparent)]
    File(#[from] TokenFileError),
    #[error(transparent)]
    Settings(#[from] ConfigError),
}

impl From<AuthError> for LoginError {
    fn from(error: AuthError) -> Self {
        Self::Protocol(error.into())
    }
}

fn unfit(why: impl Into<String>) -> LoginError {
    LoginError::Unfit(why.into())
}

/// `tell` shows the user a line. An earlier log-in stays as it is unless this one succeeds.
pub async fn log_in(server: &McpServer, env: &Environment, tell: &(dyn Fn(&str) + Sync)) -> Result<(), LoginError> {
    let McpTransport::Remote { url, headers } = &server.transport else {
        return Err(unfit(
            "it is a local program, which takes its credentials from its \"environment\" in the settings",
        ));
    };
    let settings = server.oauth.as_ref().ok_or_else(|| unfit("its \"oauth\" is false in the settings; remove that"))?;
    let endpoint = Endpoint::new(url, headers, env).await.map_err(unfit)?;
    if endpoint.has_authorization() {
        return Err(unfit("it has an Authorization header in the settings, which is used instead; remove that"));
    }
    let (is_demanded, challenge) = probe(&endpoint).await?;
    let mut authority = Authority::find(&endpoint.url, challenge.as_deref(), settings, env).await?;
    if !is_demanded && !authority.is_published {
        return Err(unfit("it does not ask for a log-in, and names no authorization server"));
    }
    // Microsoft Entra has PKCE and does not say so. It registers no clients either, so the user has vouched for it.
    let is_silent_on_pkce = authority.is_published && authority.metadata.code_challenge_methods_supported.is_none();
    if is_silent_on_pkce && settings.client_id.is_none() {
        return Err(AuthError::PkceUnsupported.into());
    }
    let file = file_for(&endpoint.url, env)?;
    let issued_by = authority.metadata.token_endpoint.clone();
    // A damaged file is replaced.
    let earlier = file.read::<Login>().ok().flatten().filter(|login| login.issued_by == issued_by);
    let scopes = choose_scopes(&authority, settings, earlier).await;
    let asked: Vec<_> = scopes.iter().map(String::as_str).collect();

    let (redirect, redirect_uri) = listen(&settings.redirect_uri).await?;
    let client_secret = identify(&mut authority, settings, &redirect_uri, &asked).await?;
    let page = Url::parse(&authority.manager.get_authorization_url(&asked).await?).map_err(AuthError::from)?;
    check_address(&page, &endpoint.url).map_err(unfit)?;
    let answer = AuthorizationCallback::from_redirect_url(redirect.receive(&page, env, tell).await?.as_str())?;
    let (code, state, issuer) = (&answer.code, &answer.csrf_token, answer.issuer.as_deref());
    authority.manager.exchange_code_for_token_with_issuer(code, state, issuer).await?;

    let credentials = authority.store.load().await?.ok_or(AuthError::AuthorizationRequired)?;
    let _lock = file.lock().await?;
    Ok(file.write(&Login { issued_by, challenge, client_secret, scopes, credentials })?)
}

/// Forgets the tokens for an address. Returns whether there were any.
pub async fn log_out(url: &str, env: &Environment) -> Result<bool, LoginError> {
    let file = file_for(&Url::parse(url).map_err(AuthError::from)?, env)?;
    // A refresh in progress would write them again.
    let _lock = file.lock().await?;
    Ok(file.remove()?)
}

/// Whether the server turns down a request without a token, and what it then says about logging in.
async fn probe(endpoint: &Endpoint) -> Result<(bool, Option<String>), LoginError> {
    let body = json!({"jsonrpc": "2.0", "id": 0, "method": "tools/list"}).to_string();
    let sent = endpoint.send_once(Method::POST, &endpoint.url, json_headers(), Some(body.into()), None);
    let response = tokio::time::timeout(PROBE_TIMEOUT, sent).await.map_err(|_| unfit("it does not answer"))?;
    let response = response.map_err(|error| LoginError::Unreachable(error.without_url()))?;
    Ok((response.status() == StatusCode::UNAUTHORIZED, challenge_of(&response)))
}

/// Scopes in the settings are all that the user wants to grant, whatever the server has missed.
async fn choose_scopes(authority: &Authority, settings: &McpOAuth, earlier: Option<Login>) -> Vec<String> {
    let mut scopes = settings.scopes.clone();
    if scopes.is_empty() {
        scopes = authority.manager.select_initial_scopes(&[]).await;
        add_scopes(&mut scopes, earlier.into_iter().flat_map(|login| login.scopes));
    }
    let offered = authority.metadata.scopes_supported.iter().flatten().find(|scope| *scope == OFFLINE_ACCESS);
    let offline = offered.filter(|_| !scopes.is_empty()).cloned();
    add_scopes(&mut scopes, offline);
    scopes
}

/// Returns the address for the browser too. If that is not on this machine, the user pastes where it leads.
async fn listen(wanted: &str) -> Result<(Redirect, String), LoginError> {
    let mut uri = Url::parse(wanted).map_err(|_| unfit("its \"redirectUri\" in the settings is not a URL"))?;
    let redirect = Redirect::listen(uri.port().filter(|_| is_loopback(&uri)).unwrap_or(0), uri.path()).await?;
    if uri.port() != Some(0) {
        // It must match the registered text to the letter.
        return Ok((redirect, wanted.into()));
    }
    let _ = uri.set_port(redirect.uri().port());
    Ok((redirect, uri.into()))
}

/// Uses the client of the settings, or else registers one. Returns its secret.
async fn identify(
    authority: &mut Authority,
    settings: &McpOAuth,
    redirect_uri: &str,
    scopes: &[&str],
) -> Result<Option<String>, LoginError> {
    let Some(id) = &settings.client_id else {
        let registered = authority.manager.register_client("Sprag", redirect_uri, scopes).await;
        return registered.map(|client| client.client_secret).map_err(|error| match error {
            AuthError::RegistrationFailed(_) => {
                LoginError::NeedsClient { uri: McpOAuth::registered_redirect_uri(), source: error.into() }
            }
            other => other.into(),
        });
    };
    let mut client = OAuthClientConfig::new(id, redirect_uri);
    client.client_secret = settings.client_secret.as_ref().map(|secret| secret.expose().into());
    authority.manager.configure_client(client.clone())?;
    Ok(client.client_secret)
}
