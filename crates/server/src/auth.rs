//! Authenticates requests. Other sites' web pages are refused, unless the user has listed them. Every client needs a
//! credential or a sign-in or, if no credential is configured, must be one of the user's own processes.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::percent_decode_str;
use sprag_engine::{Engine, Origin, Settings};

use crate::error::ApiError;
use crate::peer::Peer;
use crate::sign_ins::{KEY_HEADER, Secrets, SignIns};
use crate::state::Caller;
use crate::{Clients, cors, page};

/// This route reveals nothing about the user, and programs poll it after they start a server.
const HEALTH: &str = "/global/health";
const SIGN_IN: &str = "/sign-in";
/// Stands for the credential of those who have signed in by a link. No secret hashes to it.
pub(crate) const LINK: blake3::Hash = blake3::Hash::from_bytes([0; 32]);

/// Credentials are kept as hashes, which compare in constant time.
pub(crate) struct Auth {
    /// The name that the server was bound by, if that is a loopback address.
    local_name: Option<String>,
    /// The web pages that may call the server.
    pub(crate) origins: Vec<Origin>,
    tokens: Vec<(String, blake3::Hash)>,
    /// The user's name, and the hash of `user:password`.
    login: Option<(String, blake3::Hash)>,
    clients: Clients,
    pub(crate) sign_ins: SignIns,
}

impl Auth {
    pub(crate) fn new(engine: &Engine, settings: &Settings, local_name: Option<&str>, clients: Clients) -> Self {
        let (env, sign_ins) = (engine.env(), SignIns::of(engine.data_dir()));
        let user = env.server_username();
        let tokens =
            settings.tokens.iter().map(|(name, token)| (name.clone(), blake3::hash(token.expose().as_bytes())));
        Self {
            local_name: local_name.map(Into::into),
            origins: settings.origins.clone(),
            tokens: tokens.collect(),
            login: env.server_password().map(|word| (user.into(), hash_of_login(user, word))),
            clients,
            sign_ins,
        }
    }

    pub(crate) fn needs_credential(&self) -> bool {
        self.login.is_some() || !self.tokens.is_empty() || self.clients == Clients::SignedIn
    }

    /// The hash of the password or the token that a person has typed, if it is one.
    pub(crate) fn credential_of(&self, secret: &str) -> Option<blake3::Hash> {
        let token = blake3::hash(secret.trim().as_bytes());
        let login = self.login.iter().find(|(user, login)| *login == hash_of_login(user, secret));
        login.or(self.tokens.iter().find(|(_, known)| *known == token)).map(|(_, hash)| *hash)
    }

    /// The sign-in of a browser, with the credential that it stands for and that one's caller.
    pub(crate) fn signed_in(&self, headers: &HeaderMap) -> Option<(Secrets, blake3::Hash, Caller)> {
        Secrets::offered(headers).into_iter().find_map(|secrets| {
            let login = self.login.iter().map(|(user, login)| (*login, self.password_principal(user)));
            let tokens = self.tokens.iter().map(|(name, token)| (*token, Some(name.clone())));
            let mut all = [(LINK, None)].into_iter().chain(login).chain(tokens);
            let (credential, principal) = all.find(|(credential, _)| self.sign_ins.holds(&secrets, credential))?;
            Some((secrets, credential, Caller { principal }))
        })
    }

    /// When there are tokens too, the password's user is a principal like theirs, and sees only its own sessions.
    fn password_principal(&self, user: &str) -> Option<String> {
        (!self.tokens.is_empty()).then(|| format!("basic:{user}"))
    }

    /// A cross-site request is recognised by its `Origin` header, and DNS rebinding by its `Host` header.
    fn check_host_and_origin(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let refuse = |code, message| Err(ApiError::new(StatusCode::FORBIDDEN, code, message));
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let is_host_of = |origin: &str| origin.split_once("://").is_some_and(|(_, rest)| rest == host);
        // A proxy in front passes its own name on.
        let is_proxy = self.needs_credential() && self.origins.iter().any(|origin| is_host_of(origin.as_str()));
        if !is_proxy && self.local_name.as_deref().is_some_and(|name| !is_local(host, name)) {
            return refuse("foreign_host", "this server answers only to a loopback address or to localhost");
        }
        let is_ours = |origin: &HeaderValue| origin.to_str().is_ok_and(is_host_of);
        if !headers.get_all(header::ORIGIN).iter().all(|origin| is_ours(origin) || self.admits(origin)) {
            return refuse("foreign_origin", "this web page may not call the server; to admit it, pass --cors ORIGIN");
        }
        Ok(())
    }

    fn admits(&self, origin: &HeaderValue) -> bool {
        self.origins.iter().any(|listed| origin == listed.as_str())
    }

    /// `None` if it has no valid credential, and needs one.
    async fn caller(&self, peer: &Peer, request: &Parts) -> Result<Option<Caller>, ApiError> {
        self.check_host_and_origin(&request.headers)?;
        let path = request.uri.path();
        if path == SIGN_IN || page::has_path(path) {
            return Ok(Some(Caller::default()));
        }
        if let Some((.., caller)) = self.signed_in(&request.headers) {
            return Ok(Some(caller));
        }
        self.check_peer(peer, path).await.map(|()| self.identify(request))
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

    fn identify(&self, request: &Parts) -> Option<Caller> {
        if !self.needs_credential() || (self.login.is_none() && request.uri.path() == HEALTH) {
            return Some(Caller::default());
        }
        let header = request.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        // An EventSource cannot set a header.
        let in_query =
            request.uri.query().and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("auth_token=")));
        let in_query = in_query.map(|token| percent_decode_str(token).decode_utf8_lossy());
        let (scheme, credential) = header.or(in_query.as_deref().map(|token| ("basic", token)))?;
        if scheme.eq_ignore_ascii_case("bearer") {
            let offered = blake3::hash(credential.trim().as_bytes());
            let (name, _) = self.tokens.iter().find(|(_, token)| *token == offered)?;
            return Some(Caller { principal: Some(name.clone()) });
        }
        let (user, login) = self.login.as_ref().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        let is_right = blake3::hash(&BASE64_STANDARD.decode(credential.trim()).ok()?) == *login;
        is_right.then(|| Caller { principal: self.password_principal(user) })
    }

    fn challenge(&self, headers: &HeaderMap) -> Response {
        let (scheme, message) = match self.login {
            // At a challenge for a password, a browser would open a dialog of its own.
            _ if headers.contains_key(KEY_HEADER) => ("Bearer", "this browser is not signed in; reload the page"),
            None if self.tokens.is_empty() => ("Bearer", "this server is for its page; `sprag serve` serves programs"),
            Some(_) => ("Basic realm=\"sprag\"", "send the server's password with HTTP Basic"),
            None => ("Bearer", "send one of server.tokens as `Authorization: Bearer TOKEN`"),
        };
        let error = ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message);
        ([(header::WWW_AUTHENTICATE, scheme)], error).into_response()
    }
}

fn hash_of_login(user: &str, password: &str) -> blake3::Hash {
    blake3::hash(format!("{user}:{password}").as_bytes())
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
    request: Request,
    next: Next,
) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let (parts, body) = request.into_parts();
    let caller = auth.caller(&peer, &parts).await;
    let mut request = Request::from_parts(parts, body);
    let origin = request.headers().get(header::ORIGIN).filter(|origin| auth.admits(origin)).cloned();
    // A browser sends no credential with a preflight.
    let preflight = origin.as_ref().and_then(|_| cors::preflight(&request));
    let mut response = match caller {
        Err(error) => error.into_response(),
        Ok(_) if let Some(preflight) = preflight => preflight,
        Ok(None) => auth.challenge(request.headers()),
        Ok(Some(caller)) => {
            request.extensions_mut().insert(caller);
            request.extensions_mut().insert(auth.clone());
            next.run(request).await
        }
    };
    if let Some(origin) = origin {
        cors::allow(&mut response, origin);
    }
    tracing::info!("{method} {} {}", uri.path(), response.status().as_u16());
    response
}
