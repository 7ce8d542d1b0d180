//! Logging in and out.

use std::borrow::Cow;

use http::header::CONTENT_TYPE;
use oauth2::{AuthorizationCode, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope, TokenResponse};
use serde::Deserialize;
use sprag_config::Environment;
use sprag_oauth::{Redirect, RedirectError, TokenFile, TokenFileError};
use url::form_urlencoded;

use super::id_token::Expected;
use super::stored::{self, Grant, PlanModel, Stored, Tokens};
use super::{API, fetch};
use crate::CredentialError;
use crate::host::Host;

const ISSUER: &str = "https://auth.openai.com";
const ISSUER_VARIABLE: &str = "SPRAG_CHATGPT_ISSUER";
/// Stands in for the client's id until OpenAI has issued one.
const NEW_CLIENT: &str = "dynamic_agent_client";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
const SCOPES: [&str; 6] = ["openid", "profile", "email", "offline_access", "resource.invoke", PLAN_SCOPE];
const MAX_MODELS: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error(transparent)]
    Redirect(#[from] RedirectError),
    #[error(transparent)]
    File(#[from] TokenFileError),
    #[error(transparent)]
    Request(#[from] CredentialError),
    #[error("{0}; check that the account is on Plus or Pro, and log in again")]
    Exchange(CredentialError),
    #[error("OpenAI's answer has the wrong {0}, so nothing was stored; log in again")]
    Untrue(&'static str),
    #[error("the use of your plan was not granted; log in again with an account on Plus or Pro, and allow it")]
    NoPlan,
}

pub enum LoggedOut {
    WasNotLoggedIn,
    Revoked,
    /// The tokens are gone from this machine, but OpenAI has not confirmed their end.
    NotRevoked(CredentialError),
}

/// Returns the account's email address. `tell` shows the user a line. An earlier log-in stays until this one has worked.
pub async fn log_in(env: &Environment, tell: &(dyn Fn(&str) + Sync)) -> Result<Option<String>, LoginError> {
    let (host, file) = (Host::new(env.clone().into()), stored::file(env)?);
    let issuer = env.get(ISSUER_VARIABLE).unwrap_or(ISSUER).trim_end_matches('/');
    let mut login = change(&file, |stored| {
        if stored.host_id.is_empty() {
            stored.host_id = uuid::Uuid::new_v4().urn().to_string();
        }
        let client_id = stored.client_id.clone().filter(|_| stored.issuer == issuer);
        Stored { issuer: issuer.into(), host_id: stored.host_id.clone(), client_id, ..Stored::default() }
    })
    .await?;
    let was_registered = login.client_id.is_some();
    let outcome = authorize(&mut login, &host, tell).await;
    // An id is kept so that OpenAI does not register Sprag twice. But it is bound to one account, and the user may be
    // trying another, so one that has failed makes way for a new one.
    if outcome.is_err() && was_registered {
        login.client_id = None;
    }
    change(&file, |stored| {
        if outcome.is_ok() || stored.tokens.is_none() {
            *stored = login;
        }
    })
    .await?;
    outcome
}

/// Gives `login` its tokens, and a client's id if it has none.
async fn authorize(
    login: &mut Stored,
    host: &Host,
    tell: &(dyn Fn(&str) + Sync),
) -> Result<Option<String>, LoginError> {
    let redirect = Redirect::listen(0, "/auth/callback").await?;
    let (uri, nonce) = (RedirectUrl::from_url(redirect.uri().clone()), CsrfToken::new_random().into_secret());
    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    let client = login.client(login.client_id.as_deref().unwrap_or(NEW_CLIENT))?;
    let request = client
        .authorize_url(CsrfToken::new_random)
        .set_redirect_uri(Cow::Borrowed(&uri))
        .set_pkce_challenge(challenge)
        .add_scopes(SCOPES.map(|scope| Scope::new(scope.into())))
        .add_extra_param("resource", API)
        .add_extra_param("nonce", nonce.clone())
        .add_extra_param("ext_agent_host_id", login.host_id.clone());
    let request = if login.client_id.is_none() { request.add_extra_param("agent_name_hint", "Sprag") } else { request };
    let answer = redirect.receive(&request.url().0, &host.env, tell).await?;

    let parameter = |name: &str| answer.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
    let client_id = match (login.client_id.clone(), parameter("client_id")) {
        (Some(known), issued) if issued.as_ref().is_none_or(|issued| *issued == known) => known,
        (None, Some(issued)) if issued != NEW_CLIENT => issued,
        _ => return Err(LoginError::Untrue("client_id")),
    };
    login.client_id = Some(client_id.clone());
    let client = login.client(&client_id)?;
    let request = client.exchange_code(AuthorizationCode::new(parameter("code").unwrap_or_default()));
    let request = request.set_pkce_verifier(verifier).set_redirect_uri(Cow::Borrowed(&uri));
    let grant = request.add_extra_param("resource", API).request_async(host).await;
    let grant: Grant = grant.map_err(|error| LoginError::Exchange(error.into()))?;

    let keys = host.get_json(&format!("{}/.well-known/jwks.json", login.issuer), None).await?;
    let expected = Expected { keys: &keys, issuer: &login.issuer, client_id: &client_id, nonce: &nonce };
    let claims =
        expected.verify(grant.extra_fields().id_token.as_deref().unwrap_or_default()).map_err(LoginError::Untrue)?;
    // An answer without scopes grants those that were asked for.
    if grant.scopes().is_some_and(|scopes| !scopes.iter().any(|scope| scope.as_str() == PLAN_SCOPE)) {
        return Err(LoginError::NoPlan);
    }
    login.tokens = Some(Tokens::new(&grant, None).ok_or(LoginError::NoPlan)?);
    Ok(claims["email"].as_str().map(String::from))
}

/// Asks the API at `base_url` which models the plan offers, and stores them.
pub async fn update_models(env: &Environment, base_url: &str) -> Result<(), LoginError> {
    let host = Host::new(env.clone().into());
    let token = fetch(&host, None).await?.secrets().first().map(|token| format!("Bearer {}", token.expose()));
    let url = format!("{}/models", base_url.trim_end_matches('/'));
    let list = host.get_json(&url, token.as_deref().map(|token| ("authorization", token))).await?;
    let shown = list["models"].as_array().into_iter().flatten().filter(|model| model["visibility"] == "list");
    let models = shown.filter_map(|model| PlanModel::deserialize(model).ok()).take(MAX_MODELS).collect();
    change(&stored::file(env)?, |stored| stored.models = models).await
}

pub async fn log_out(env: &Environment) -> Result<LoggedOut, LoginError> {
    if !stored::is_logged_in(env) {
        return Ok(LoggedOut::WasNotLoggedIn);
    }
    let take = |stored: &mut Stored| {
        stored.models.clear();
        Some((stored.tokens.take()?, stored.client_id.clone()?, stored.issuer.clone()))
    };
    let Some((tokens, client_id, issuer)) = change(&stored::file(env)?, take).await? else {
        return Ok(LoggedOut::NotRevoked(CredentialError::refused("its file was damaged")));
    };
    let fields = [("token", &*tokens.refresh_token), ("token_type_hint", "refresh_token"), ("client_id", &client_id)];
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = http::Request::post(format!("{issuer}/api/accounts/oauth/revoke"));
    let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.into());
    let sent = Host::new(env.clone().into()).send(request.map_err(CredentialError::refused)?).await;
    Ok(sent.map_or_else(LoggedOut::NotRevoked, |_| LoggedOut::Revoked))
}

/// A damaged file counts as none.
async fn change<T>(file: &TokenFile, change: impl FnOnce(&mut Stored) -> T) -> Result<T, LoginError> {
    let _lock = file.lock().await?;
    let mut stored = match file.read() {
        Err(TokenFileError::Damaged(_)) => Stored::default(),
        read => read?.unwrap_or_default(),
    };
    let outcome = change(&mut stored);
    file.write(&stored)?;
    Ok(outcome)
}
