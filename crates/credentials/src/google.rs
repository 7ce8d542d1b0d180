//! Google's application default credentials: a file, or else the metadata server.

use std::fmt;
use std::path::{Path, PathBuf};

use reqsign_google::{
    AuthorizedUserCredentialProvider, FileCredentialProvider, ServiceAccountTokenCredentialProvider,
    VmMetadataCredentialProvider,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use sprag_config::{Environment, Secret};

use crate::credential::Proof;
use crate::host::{Host, file_name, read_file, unreadable};
use crate::{Credential, CredentialError};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Google {
    file: Option<PathBuf>,
}

impl Google {
    pub fn find(env: &Environment) -> Self {
        // A file that the user has named must exist.
        let is_named = env.get("GOOGLE_APPLICATION_CREDENTIALS").is_some();
        Self { file: env.google_credentials_file().filter(|file| is_named || file.exists()) }
    }

    /// The project that the file belongs to.
    pub fn project(&self) -> Option<String> {
        let json = read(self.file.as_ref()?).ok()?;
        json["project_id"].as_str().or(json["quota_project_id"].as_str()).map(String::from)
    }

    pub(crate) fn advice(&self) -> String {
        match &self.file {
            Some(_) => {
                format!("Check {self} and what they may access, or run `gcloud auth application-default login`.")
            }
            None => "Run `gcloud auth application-default login`, set GOOGLE_APPLICATION_CREDENTIALS, or give this \
                     machine an account that may use Vertex."
                .into(),
        }
    }

    pub(crate) async fn fetch(&self, host: &Host) -> Result<Credential, CredentialError> {
        let json = self.file.as_deref().map(read).transpose()?.unwrap_or_default();
        let token_url = json["token_uri"].as_str().unwrap_or(TOKEN_URL);
        let found = match (&self.file, json["type"].as_str()) {
            (None, _) => host.metadata().ask(VmMetadataCredentialProvider::new().with_scope(SCOPE)).await?,
            (_, Some("service_account")) => {
                let provider = ServiceAccountTokenCredentialProvider::new(fields(&json)?).with_scope(SCOPE);
                host.ask(provider.with_token_uri(token_url).map_err(CredentialError::refused)?).await?
            }
            (_, Some("authorized_user")) => {
                let provider = AuthorizedUserCredentialProvider::new(fields(&json)?);
                host.ask(provider.with_token_uri(token_url).map_err(CredentialError::refused)?).await?
            }
            (Some(file), Some("external_account" | "impersonated_service_account")) => {
                host.ask(FileCredentialProvider::new(file.to_string_lossy()).with_scope(SCOPE)).await?
            }
            _ => return Err(CredentialError::refused("the file's \"type\" is none that Sprag knows")),
        };
        let token = found.token.ok_or_else(|| CredentialError::unclear("the issuer's answer holds no token"))?;
        let quota_project = host.env.get("GOOGLE_CLOUD_QUOTA_PROJECT").or(json["quota_project_id"].as_str());
        Ok(Credential {
            proof: Proof::Bearer {
                token: Secret::new(token.access_token),
                quota_project: quota_project.map(String::from),
            },
            expires_at: token.expires_at.map(|end| end.as_system_time()),
        })
    }
}

impl fmt::Display for Google {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "the credentials in {}", file_name(file)),
            None => f.write_str("this machine's Google account, if it has one"),
        }
    }
}

fn read(file: &Path) -> Result<Value, CredentialError> {
    let text = read_file(file).map_err(|error| unreadable(file, &error))?;
    serde_json::from_str(&text).map_err(|error| CredentialError::refused(format!("the file is not JSON: {error}")))
}

/// The parser's message is left out, since it may quote a secret.
fn fields<T: DeserializeOwned>(json: &Value) -> Result<T, CredentialError> {
    T::deserialize(json).map_err(|_| CredentialError::refused("the file lacks a field that its \"type\" needs"))
}
