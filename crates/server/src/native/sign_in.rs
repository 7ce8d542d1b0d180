//! Exchanges a one-time link or a credential for a browser's sign-in.

use std::sync::Arc;

use axum::extract::ConnectInfo;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::auth::{Auth, LINK};
use crate::error::ApiError;
use crate::extract::Body;
use crate::peer::Peer;
use crate::sign_ins::{LinkScope, set_cookie};

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum SignIn {
    /// What follows `#link=` in the address that `sprag web` prints.
    Link(String),
    /// The server's password, or one of its tokens.
    Credential(String),
}

#[derive(Serialize, ToSchema)]
struct SignedIn {
    /// Send it as the header `Sprag-Key`. The cookie counts only together with it.
    key: String,
}

/// Sign a browser in, for 30 days. The answer sets a cookie.
#[utoipa::path(post, path = "/sign-in", request_body = SignIn, responses((status = OK, body = SignedIn)), security(()))]
pub(super) async fn sign_in(
    Extension(auth): Extension<Arc<Auth>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    headers: HeaderMap,
    Body(body): Body<SignIn>,
) -> Result<impl IntoResponse, ApiError> {
    let credential = match body {
        SignIn::Credential(secret) => auth.credential_of(&secret).ok_or("that is not this server's password or token"),
        SignIn::Link(secret) => redeem(&auth, &peer, &secret).await.map(|()| LINK),
    };
    let credential = credential.map_err(|why| ApiError::new(StatusCode::FORBIDDEN, "wrong_secret", why))?;
    let secrets = auth.sign_ins.begin(&credential).map_err(not_stored)?;
    Ok(([(header::SET_COOKIE, set_cookie(&headers, Some(&secrets.cookie)))], Json(SignedIn { key: secrets.key })))
}

async fn redeem(auth: &Auth, peer: &Peer, secret: &str) -> Result<(), &'static str> {
    let scope = if auth.sign_ins.has_link(secret, LinkScope::OwnProcess) {
        peer.check().await.or(Err("this browser cannot use that link; open the one that `sprag web` has printed"))?;
        LinkScope::OwnProcess
    } else {
        LinkScope::Anywhere
    };
    let is_redeemed = auth.sign_ins.redeem(secret, scope);
    is_redeemed.then_some(()).ok_or("that link has been used, or has expired; run `sprag web` for a new one")
}

/// End the sign-in that this request carries.
#[utoipa::path(post, path = "/sign-out", responses((status = NO_CONTENT)))]
pub(super) async fn sign_out(
    Extension(auth): Extension<Arc<Auth>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    if let Some((secrets, credential, _)) = auth.signed_in(&headers) {
        auth.sign_ins.end(&secrets, &credential).map_err(not_stored)?;
    }
    Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, set_cookie(&headers, None))]))
}

fn not_stored(error: std::io::Error) -> ApiError {
    let message = format!("cannot change the sign-ins in the data folder: {error}; `sprag doctor` checks that folder");
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "storage", message)
}
