//! Authenticates requests. Other sites' web pages are refused, unless the user has listed them. Every client needs a
//! credential or, if none is configured, must be one of the user's own processes.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::percent_decode_str;
use sprag_engine::{Environment, Origin, Settings};

use crate::cors;
use crate::error::ApiError;
use crate::peer::Peer;
use crate::state::Caller;

/// This route reveals nothing about the user, and programs poll it after they start a server.
const HEALTH: &str = "/global/health";

/// Credentials are kept as hashes, which compare in constant time.
pub(crate) struct Auth {
    /// The name that the server was bound by, if that is a loopback address.
    local_name: Option<String>,
    /// The web pages that may call the server.
    pub(crate) origins: Vec<Origin>,
    tokens: Vec<(String, blake3::Hash)>,
    /// The user's name, and the hash of `user:password`.
    login: Option<(String, blake3::Hash)>,
}

impl Auth {
    pub(crate) fn new(env: &Environment, settings: &Settings, local_name: Option<&str>) -> Self {
        let user = env.server_username();
        let tokens =
            settings.tokens.iter().map(|(name, token)| (name.clone(), blake3::hash(token.expose().as_bytes())));
        Self {
            local_name: local_name.map(Into::into),
            origins: settings.origins.clone(),
            tokens: tokens.collect(),
            login: env.server_password().map(|word| (user.into(), blake3::hash(format!("{user}:{word}").as_bytes()))),
        }
    }

    pub(crate) fn needs_credential(&self) -> bool {
        self.login.is_some() || !self.tokens.is_empty()
    }

    /// A cross-site request is recognised by its `Origin` header, and DNS rebinding by its `Host` header.
    fn check_host_and_origin(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let refuse = |code, message| Err(ApiError::new(StatusCode::FORBIDDEN, code, message));
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        if self.local_name.as_deref().is_some_and(|name| !is_local(host, name)) {
            return refuse("foreign_host", "this server answers only to a loopback address or to localhost");
        }
        let is_ours = |origin: &HeaderValue| {
            origin.to_str().ok().and_then(|origin| origin.split_once("://")).is_some_and(|(_, rest)| rest == host)
        };
        if !headers.get_all(header::ORIGIN).iter().all(|origin| is_ours(origin) || self.admits(origin)) {
            return refuse("foreign_origin", "this web page may not call the server; to admit it, pass --cors ORIGIN");
        }
        Ok(())
    }

    fn admits(&self, origin: &HeaderValue) -> bool {
        self.origins.iter().any(|listed| origin == listed.as_str())
    }

    async fn check_peer(&self, peer: &Peer, path: &str) -> Result<(), ApiError> {
        if self.needs_credential() || path == HEALTH {
            return Ok(());
        }
        peer.check().await.map_err(|error| {
            let message = format!(
                "{error}, and without a password this server serves only its own user's programs; start it with \
                 SPRAG_SERVER_PASSWORD set, and send that password with HTTP Basic"
            );
            ApiError::new(StatusCode::FORBIDDEN, "foreign_process", message)
        })
    }

    fn identify(&self, request: &Request) -> Option<Caller> {
        if !self.needs_credential() || (self.login.is_none() && request.uri().path() == HEALTH) {
            return Some(Caller::default());
        }
        let header =
            request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        // An EventSource cannot set a header.
        let in_query =
            request.uri().query().and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("auth_token=")));
        let in_query = in_query.map(|token| percent_decode_str(token).decode_utf8_lossy());
        let (scheme, credential) = header.or(in_query.as_deref().map(|token| ("basic", token)))?;
        if scheme.eq_ignore_ascii_case("bearer") {
            let offered = blake3::hash(credential.trim().as_bytes());
            let (name, _) = self.tokens.iter().find(|(_, token)| *token == offered)?;
            return Some(Caller { principal: Some(name.clone()) });
        }
        let (user, login) = self.login.as_ref().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        let is_right = blake3::hash(&BASE64_STANDARD.decode(credential.trim()).ok()?) == *login;
        // When there are tokens too, the password's user is a principal like theirs, and sees only its own sessions.
        is_right.then(|| Caller { principal: (!self.tokens.is_empty()).then(|| format!("basic:{user}")) })
    }

    fn challenge(&self) -> Response {
        let (scheme, message) = match self.login {
            Some(_) => ("Basic realm=\"sprag\"", "send the server's password with HTTP Basic"),
            None => ("Bearer", "send one of server.tokens as `Authorization: Bearer TOKEN`"),
        };
        let error = ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message);
        ([(header::WWW_AUTHENTICATE, scheme)], error).into_response()
    }
}

fn is_local(host: &str, bound_name: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host();
    name.eq_ignore_ascii_case("localhost")
        || name.eq_ignore_ascii_case(bound_name)
        || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

pub(crate) async fn authenticate(
    State(auth): State<Arc<Auth>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let checked = match auth.check_host_and_origin(request.headers()) {
        Ok(()) => auth.check_peer(&peer, uri.path()).await,
        refused => refused,
    };
    let origin = request.headers().get(header::ORIGIN).filter(|origin| auth.admits(origin)).cloned();
    // A browser sends no credential with a preflight.
    let preflight = origin.as_ref().and_then(|_| cors::preflight(&request));
    let mut response = match checked.map(|()| auth.identify(&request)) {
        Err(error) => error.into_response(),
        Ok(_) if let Some(preflight) = preflight => preflight,
        Ok(None) => auth.challenge(),
        Ok(Some(caller)) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
    };
    if let Some(origin) = origin {
        cors::allow(&mut response, origin);
    }
    tracing::info!("{method} {} {}", uri.path(), response.status().as_u16());
    response
}
