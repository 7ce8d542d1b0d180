//! Finds a server's authorization server, and talks to it.

use std::sync::Arc;
use std::time::Duration;

use oauth2::{HttpResponse, http};
use reqwest::{Client, Request, Url};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, InMemoryCredentialStore, OAuthHttpClient,
    OAuthHttpClientError, OAuthHttpClientFuture, OAuthHttpRequest,
};
use sprag_config::{Environment, McpOAuth, is_loopback};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// With the user's proxy and certificates. It follows no redirects.
pub(crate) async fn client_for(url: &Url, env: &Environment) -> Result<Client, String> {
    let (url, env) = (url.clone(), env.clone());
    let build = move || sprag_config::http_client(&env, &url)?.build().map_err(|error| error.to_string());
    tokio::task::spawn_blocking(build).await.map_err(|error| error.to_string())?
}

pub(super) struct Authority {
    pub(super) manager: AuthorizationManager,
    pub(super) metadata: AuthorizationMetadata,
    /// False if nothing was found, and the endpoints are the defaults of revision 2025-03-26.
    pub(super) is_published: bool,
    /// Where the manager takes its tokens from, and puts new ones.
    pub(super) store: InMemoryCredentialStore,
}

impl Authority {
    /// `challenge` is what the server said when it turned down a request without a token.
    pub(super) async fn find(
        server: &Url,
        challenge: Option<&str>,
        settings: &McpOAuth,
        env: &Environment,
    ) -> Result<Self, AuthError> {
        let (http, store) =
            (Arc::new(Http { server: server.clone(), env: env.clone() }), InMemoryCredentialStore::new());
        // The address becomes the token's `resource`, and a key in it is not for the authorization server.
        let mut resource = server.clone();
        let _ = (resource.set_username(""), resource.set_password(None));
        resource.set_query(None);
        resource.set_fragment(None);
        let mut manager = AuthorizationManager::new_with_oauth_http_client(resource, http.clone()).await?;
        manager.set_credential_store(store.clone());
        let found = manager.resolve_metadata_from_challenge(challenge).await;
        let (metadata, is_published) = match &settings.metadata_url {
            Some(url) => {
                (http.metadata_at(url).await.map_err(|error| AuthError::MetadataError(error.to_string()))?, true)
            }
            None => found.map(|found| (found.metadata, found.source.is_discovered()))?,
        };
        manager.set_metadata(metadata.clone());
        Ok(Self { manager, metadata, is_published, store })
    }
}

/// The addresses come from the server. Plain HTTP would expose the tokens, or let it aim requests at the local network.
pub(super) fn check_address(url: &Url, server: &Url) -> Result<(), String> {
    if url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url) && is_loopback(server)) {
        return Ok(());
    }
    Err(format!("a log-in needs https, and {:.200} does not use it", url.as_str()))
}

struct Http {
    server: Url,
    env: Environment,
}

impl Http {
    async fn metadata_at(&self, url: &str) -> Result<AuthorizationMetadata, OAuthHttpClientError> {
        let answer = self.send(Request::new(http::Method::GET, url.parse()?)).await?;
        let unusable = |error| format!("{url:.200} (HTTP {}) has no such document: {error}", answer.status()).into();
        serde_json::from_slice(answer.body()).map_err(unusable)
    }

    async fn send(&self, mut request: Request) -> Result<HttpResponse, OAuthHttpClientError> {
        check_address(request.url(), &self.server)?;
        *request.timeout_mut() = Some(REQUEST_TIMEOUT);
        let mut response = client_for(request.url(), &self.env).await?.execute(request).await?;
        let mut answer = HttpResponse::default();
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        // Discovery may probe the server itself, and be given a stream that never ends.
        if crate::transport::endpoint::is_event_stream(&response) {
            return Ok(answer);
        }
        while let Some(chunk) = response.chunk().await? {
            answer.body_mut().extend_from_slice(&chunk);
            if answer.body().len() > MAX_ANSWER_BYTES {
                return Err(format!("the answer is over {} MiB", MAX_ANSWER_BYTES >> 20).into());
            }
        }
        Ok(answer.map(sprag_oauth::with_numeric_lifetime))
    }
}

impl OAuthHttpClient for Http {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move { self.send(request.request.try_into()?).await })
    }
}
