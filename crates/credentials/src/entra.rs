//! Microsoft Entra's tokens, for an Azure resource that is used without a key.

use std::fmt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use oauth2::basic::BasicClient;
use oauth2::{AuthType, ClientId, Scope, TokenResponse, TokenUrl};
use serde_json::Value;
use sprag_config::Environment;
use url::Url;

use crate::host::{Host, is_installed, read_file, unreadable};
use crate::{Credential, CredentialError};

const AUTHORITY: &str = "https://login.microsoftonline.com";
const INSTANCE_METADATA: &str = "http://169.254.169.254";
const SECRET: &str = "AZURE_CLIENT_SECRET";
const FEDERATED_TOKEN: &str = "AZURE_FEDERATED_TOKEN_FILE";
/// No token lasts longer, and a stated end beyond it must not overflow the clock.
const MAX_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entra {
    identity: Identity,
    /// What the token is for, such as `https://ai.azure.com`.
    resource: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Identity {
    ClientSecret,
    Federated,
    /// A managed identity in App Service or Container Apps.
    App,
    Cli,
    /// A virtual machine's managed identity.
    Instance,
}

impl Entra {
    pub fn find(resource: &'static str, env: &Environment) -> Self {
        let identity = if env.get(SECRET).is_some() {
            Identity::ClientSecret
        } else if env.get(FEDERATED_TOKEN).is_some() {
            Identity::Federated
        } else if env.get("IDENTITY_ENDPOINT").is_some() && env.get("IDENTITY_HEADER").is_some() {
            Identity::App
        } else if is_installed("az", env) {
            Identity::Cli
        } else {
            Identity::Instance
        };
        Self { identity, resource }
    }

    pub(crate) fn advice(&self) -> &'static str {
        match self.identity {
            Identity::ClientSecret | Identity::Federated => {
                "Check AZURE_TENANT_ID, AZURE_CLIENT_ID, that client's secret or token, and its role on the resource."
            }
            Identity::Cli => "Run `az login`, and check the account's role on the resource. Or set AZURE_API_KEY.",
            Identity::App | Identity::Instance => {
                "Set AZURE_API_KEY, install `az` and run `az login`, or give this machine an identity with a role on the resource."
            }
        }
    }

    pub(crate) async fn fetch(&self, host: &Host) -> Result<Credential, CredentialError> {
        let (env, scope) = (&host.env, format!("{}/.default", self.resource));
        let answer = match self.identity {
            Identity::ClientSecret | Identity::Federated => return self.exchange(host, scope).await,
            Identity::Cli => {
                let mut args = vec!["account", "get-access-token", "--output", "json", "--scope", &scope];
                args.extend(env.get("AZURE_TENANT_ID").into_iter().flat_map(|tenant| ["--tenant", tenant]));
                serde_json::from_slice(&host.run("az", &args).await?).unwrap_or_default()
            }
            Identity::App => {
                let url = self.managed_url(variable(env, "IDENTITY_ENDPOINT")?, "2019-08-01", env)?;
                let header = ("x-identity-header", variable(env, "IDENTITY_HEADER")?);
                host.metadata().get_json(url.as_str(), Some(header)).await?
            }
            Identity::Instance => {
                let root =
                    env.get("AZURE_POD_IDENTITY_AUTHORITY_HOST").unwrap_or(INSTANCE_METADATA).trim_end_matches('/');
                let url = self.managed_url(&format!("{root}/metadata/identity/oauth2/token"), "2018-02-01", env)?;
                host.metadata().get_json(url.as_str(), Some(("metadata", "true"))).await?
            }
        };
        token_in(&answer).ok_or_else(|| CredentialError::unclear("the answer holds no token"))
    }

    async fn exchange(&self, host: &Host, scope: String) -> Result<Credential, CredentialError> {
        let env = &host.env;
        let authority = env.get("AZURE_AUTHORITY_HOST").unwrap_or(AUTHORITY).trim_end_matches('/');
        let scheme = if authority.contains("://") { "" } else { "https://" };
        let url = TokenUrl::new(format!("{scheme}{authority}/{}/oauth2/v2.0/token", variable(env, "AZURE_TENANT_ID")?));
        let client = BasicClient::new(ClientId::new(variable(env, "AZURE_CLIENT_ID")?.into()))
            .set_auth_type(AuthType::RequestBody)
            .set_token_uri(url.map_err(|_| CredentialError::refused("AZURE_AUTHORITY_HOST is not a URL"))?);
        let request = client.exchange_client_credentials().add_scope(Scope::new(scope));
        let request = if self.identity == Identity::Federated {
            // Kubernetes replaces the file before its token expires.
            let file = Path::new(variable(env, FEDERATED_TOKEN)?);
            let assertion = read_file(file).map_err(|error| unreadable(file, &error))?;
            request
                .add_extra_param("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
                .add_extra_param("client_assertion", assertion.trim().to_owned())
        } else {
            request.add_extra_param("client_secret", variable(env, SECRET)?)
        };
        let asked_at = SystemTime::now();
        let token = request.request_async(host).await?;
        let expires_at = token.expires_in().map(|lifetime| asked_at + lifetime.min(MAX_LIFETIME));
        Ok(Credential::bearer(token.access_token().secret(), expires_at))
    }

    fn managed_url(&self, base: &str, version: &str, env: &Environment) -> Result<Url, CredentialError> {
        let client = env.get("AZURE_CLIENT_ID").map(|id| ("client_id", id));
        let query = [("api-version", version), ("resource", self.resource)].into_iter().chain(client);
        Url::parse_with_params(base, query).map_err(|_| CredentialError::refused("the identity's address is not a URL"))
    }
}

impl fmt::Display for Entra {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.identity {
            Identity::ClientSecret => SECRET,
            Identity::Federated => FEDERATED_TOKEN,
            Identity::App => "this app's managed identity",
            Identity::Cli => "the log-in of `az`",
            Identity::Instance => "this machine's managed identity, if it has one",
        })
    }
}

fn variable<'a>(env: &'a Environment, name: &str) -> Result<&'a str, CredentialError> {
    env.get(name).map(str::trim).ok_or_else(|| CredentialError::refused(format!("{name} is not set")))
}

/// In the answer of `az` or of a metadata server, which writes its numbers as text.
fn token_in(answer: &Value) -> Option<Credential> {
    let token = answer["access_token"].as_str().or(answer["accessToken"].as_str())?;
    let end = answer["expires_on"].as_u64().or_else(|| answer["expires_on"].as_str()?.parse().ok());
    Some(Credential::bearer(token, end.and_then(|end| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(end)))))
}
