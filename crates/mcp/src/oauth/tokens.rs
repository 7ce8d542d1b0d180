//! The stored log-in for one address, which every process reads and any may refresh.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use oauth2::TokenResponse;
use reqwest::Url;
use rmcp::transport::auth::{AuthError, CredentialStore, OAuthClientConfig, StoredCredentials, WWWAuthenticateParams};
use serde::{Deserialize, Serialize};
use sprag_config::{ConfigError, Environment, McpOAuth};
use sprag_core::{describe, shortened};
use sprag_oauth::{TokenFile, TokenFileError};

use super::authority::Authority;

/// A token is refreshed when this much of its life is left, or half if that is less.
const REFRESH_MARGIN: Duration = Duration::from_secs(60);
const MAX_SCOPES: usize = 200;
const MAX_CAUSE_CHARS: usize = 1000;

#[derive(Serialize, Deserialize)]
pub(super) struct Login {
    /// Where the tokens came from. The refresh token and the secret go nowhere else.
    pub(super) issued_by: String,
    /// It may be the only way to find the authorization server again.
    pub(super) challenge: Option<String>,
    pub(super) client_secret: Option<String>,
    /// Those that were asked for, and those that the server has missed since. The next log-in asks for all of them.
    pub(super) scopes: Vec<String>,
    pub(super) credentials: StoredCredentials,
}

impl Login {
    fn access_token(&self) -> Option<String> {
        Some(self.credentials.token_response.as_ref()?.access_token().secret().clone())
    }

    /// `None` if the token does not say when it expires.
    fn life_and_time_left(&self) -> Option<(Duration, Duration)> {
        let life = self.credentials.token_response.as_ref()?.expires_in()?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
        let age = now.saturating_sub(Duration::from_secs(self.credentials.token_received_at?));
        Some((life, life.saturating_sub(age)))
    }
}

/// The name of the server plays no part, so a project that gives it another address gets no token.
pub(super) fn file_for(url: &Url, env: &Environment) -> Result<TokenFile, ConfigError> {
    TokenFile::new(env, &format!("mcp {url}"))
}

pub(super) fn add_scopes(scopes: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for scope in more {
        if !scopes.contains(&scope) && scopes.len() < MAX_SCOPES {
            scopes.push(scope);
        }
    }
}

/// Errors are in words, and say what to do.
pub(crate) struct Tokens {
    /// The command that logs in to this server.
    command: String,
    url: Url,
    settings: McpOAuth,
    env: Environment,
    file: TokenFile,
}

impl Tokens {
    pub(crate) fn new(name: &str, url: &Url, settings: &McpOAuth, env: &Environment) -> Result<Self, ConfigError> {
        let is_word = name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        let name = if is_word { name.into() } else { format!("'{}'", name.replace('\'', r"'\''")) };
        let (command, file) = (format!("`sprag mcp login {name}`"), file_for(url, env)?);
        Ok(Self { command, url: url.clone(), settings: settings.clone(), env: env.clone(), file })
    }

    pub(crate) fn needs_login(&self) -> String {
        format!("it needs a log-in; run {}", self.command)
    }

    /// Read for each request, so that another process's log-in, refresh or log-out counts at once.
    pub(crate) async fn current(self: &Arc<Self>) -> Result<Option<String>, String> {
        let Some(login) = self.file.read::<Login>().map_err(|error| self.failed(&error))? else { return Ok(None) };
        match (login.access_token(), login.life_and_time_left()) {
            (Some(token), Some((life, left))) if left <= REFRESH_MARGIN.min(life / 2) => {
                match self.refreshed(token.clone()).await {
                    Ok(None) | Err(_) if !left.is_zero() => Ok(Some(token)),
                    refreshed => refreshed,
                }
            }
            (token, _) => Ok(token),
        }
    }

    /// The token that follows `stale`. `None` if only a new log-in can bring one.
    pub(crate) async fn refreshed(self: &Arc<Self>, stale: String) -> Result<Option<String>, String> {
        let tokens = self.clone();
        // In a task of its own, because a call that is cancelled halfway would lose the rotated refresh token.
        let refreshed = tokio::spawn(async move { tokens.refresh(&stale).await }).await;
        refreshed.map_err(|error| self.failed(&error))?.map_err(|error| self.failed(&error))
    }

    async fn refresh(&self, stale: &str) -> Result<Option<String>, RefreshError> {
        let _lock = self.file.lock().await?;
        let Some(mut login) = self.file.read::<Login>()? else { return Ok(None) };
        if login.access_token().as_deref() != Some(stale) {
            return Ok(login.access_token());
        }
        if login.credentials.token_response.as_ref().and_then(|it| it.refresh_token()).is_none() {
            return Ok(None);
        }
        let Authority { mut manager, metadata, store, .. } =
            Authority::find(&self.url, login.challenge.as_deref(), &self.settings, &self.env).await?;
        if metadata.token_endpoint != login.issued_by {
            return Ok(None);
        }
        let mut client = OAuthClientConfig::new(&login.credentials.client_id, self.url.as_str());
        // The secret in the settings may have been replaced since the log-in.
        let is_configured = self.settings.client_id.as_ref() == Some(&client.client_id);
        let configured = self.settings.client_secret.as_ref().filter(|_| is_configured);
        client.client_secret = configured.map(|secret| secret.expose().into()).or(login.client_secret.clone());
        manager.configure_client(client)?;
        store.save(login.credentials.clone()).await?;
        match manager.refresh_token().await {
            Ok(_) => login.credentials = store.load().await?.unwrap_or(login.credentials),
            Err(AuthError::AuthorizationRequired) => return Ok(None),
            Err(AuthError::TokenRefreshRejected(_)) => {
                login.credentials.token_response.iter_mut().for_each(|tokens| tokens.set_refresh_token(None));
                return Ok(self.file.write(&login).map(|()| None)?);
            }
            Err(error) => return Err(error.into()),
        }
        self.file.write(&login)?;
        Ok(login.access_token())
    }

    /// If the server says that the token lacks a scope, the next log-in will ask for it. Returns the advice to give.
    pub(crate) async fn note_missing_scope(&self, challenge: &str) -> Option<String> {
        let challenge =
            Some(WWWAuthenticateParams::parse(challenge, &self.url)).filter(|it| it.is_insufficient_scope())?;
        let wanted = challenge.scope.unwrap_or_default();
        let note = async {
            let _lock = self.file.lock().await?;
            let Some(mut login) = self.file.read::<Login>()? else { return Ok(()) };
            add_scopes(&mut login.scopes, wanted.split_whitespace().map(String::from));
            self.file.write(&login)
        };
        Some(match note.await {
            Ok(()) => format!("the log-in lacks a scope for this ({wanted:.200}); to grant it, run {}", self.command),
            Err(error) => self.failed(&error),
        })
    }

    fn failed(&self, error: &(dyn std::error::Error + 'static)) -> String {
        let cause = shortened(&describe(error), MAX_CAUSE_CHARS);
        format!("its log-in cannot be used: {cause}. If that lasts, run {}", self.command)
    }
}

#[derive(Debug, thiserror::Error)]
enum RefreshError {
    #[error(transparent)]
    File(#[from] TokenFileError),
    #[error(transparent)]
    Auth(#[from] AuthError),
}
