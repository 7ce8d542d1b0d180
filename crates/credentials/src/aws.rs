//! AWS's credentials, looked for in the order of its SDKs.
//!
//! The first place that is set up decides. If it fails, no later one is tried, since that would be another identity.

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, ECSCredentialProvider, IMDSv2CredentialProvider, Profile,
    ProfileCredentialProvider, SharedConfig,
};
use serde_json::Value;
use sprag_config::{CloudSettings, Environment, Secret};
use sprag_oauth::TokenFile;

use crate::credential::Proof;
use crate::host::Host;
use crate::{Credential, CredentialError};

/// A profile with one of these needs exchanges whose tokens the AWS CLI keeps, so the CLI is asked.
const KEYS_FOR_CLI: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];
const KEY_ID: &str = "aws_access_key_id";
const PROCESS: &str = "credential_process";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aws {
    pub source: AwsSource,
    /// The name that requests are signed for, such as `bedrock`.
    pub service: &'static str,
    pub region: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AwsSource {
    /// `origin` is the variable or the option that holds the id.
    Key {
        origin: &'static str,
        id: Secret,
        secret: Option<Secret>,
        token: Option<Secret>,
    },
    Profile(String),
    WebIdentity,
    Container,
    Instance,
}

/// The region in the options, the variables or the profile.
pub fn aws_region(options: &CloudSettings, env: &Arc<Environment>) -> Option<String> {
    let named = options.region.as_deref().or(env.get("AWS_REGION")).or(env.get("AWS_DEFAULT_REGION"));
    let in_profile = || {
        let profile = read_profile(named_profile(options, env).unwrap_or("default"), &Host::new(env.clone())).ok()?;
        // Some of AWS's SDKs take a comment after a value.
        profile.region()?.split_whitespace().next().map(String::from)
    };
    named.map(String::from).or_else(in_profile)
}

fn named_profile<'a>(options: &'a CloudSettings, env: &'a Environment) -> Option<&'a str> {
    options.profile.as_deref().or(env.get("AWS_PROFILE"))
}

fn read_profile(name: &str, host: &Host) -> Result<Profile, CredentialError> {
    // `Host` reads files without waiting, so this is ready at once.
    let read = SharedConfig::new().with_profile(name).load(&host.context()).now_or_never();
    read.ok_or_else(|| CredentialError::unclear("its files cannot be read"))?.map_err(CredentialError::refused)
}

fn has_credentials(profile: &Profile) -> bool {
    KEYS_FOR_CLI.iter().chain(&[KEY_ID, PROCESS]).any(|key| profile.get(key).is_some())
}

impl AwsSource {
    pub fn find(options: &CloudSettings, env: &Arc<Environment>) -> Self {
        let variable = |name: &str| env.get(name).map(|value| Secret::new(value.trim()));
        if let Some(id) = options.access_key_id.clone() {
            let (secret, token) = (options.secret_access_key.clone(), options.session_token.clone());
            return Self::Key { origin: "options.accessKeyId", id, secret, token };
        }
        if let Some(id) = variable("AWS_ACCESS_KEY_ID").filter(|_| options.profile.is_none()) {
            let (secret, token) = (variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN"));
            return Self::Key { origin: "AWS_ACCESS_KEY_ID", id, secret, token };
        }
        let named = named_profile(options, env);
        let name = named.unwrap_or("default");
        let is_set_up = match read_profile(name, &Host::new(env.clone())) {
            // One that has only a region leaves the credentials to the machine. One that has nothing is misspelled.
            Ok(profile) => {
                has_credentials(&profile) || named.is_some_and(|it| it != "default") && profile.get("region").is_none()
            }
            Err(_) => true,
        };
        if is_set_up {
            Self::Profile(name.into())
        } else if env.get("AWS_WEB_IDENTITY_TOKEN_FILE").is_some() {
            Self::WebIdentity
        } else if env
            .get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
            .or(env.get("AWS_CONTAINER_CREDENTIALS_FULL_URI"))
            .is_some()
        {
            Self::Container
        } else {
            Self::Instance
        }
    }

    pub(crate) fn advice(&self) -> String {
        match self {
            Self::Profile(name) => {
                format!(
                    "Check {self} and what it may access. If its log-in has ended, run `aws sso login --profile {name}`."
                )
            }
            Self::Instance => {
                "Set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE or AWS_ACCESS_KEY_ID, or give this machine a role \
                 that may use Bedrock."
                    .into()
            }
            _ => format!("Check {self} and what it may access."),
        }
    }
}

impl fmt::Display for AwsSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key { origin, .. } => f.write_str(origin),
            Self::Profile(name) => write!(f, "the AWS profile {name}"),
            Self::WebIdentity => f.write_str("AWS_WEB_IDENTITY_TOKEN_FILE"),
            Self::Container => f.write_str("this container's AWS role"),
            Self::Instance => f.write_str("this machine's AWS role, if it has one"),
        }
    }
}

impl Aws {
    pub(crate) async fn fetch(&self, host: &Host) -> Result<Credential, CredentialError> {
        let key = match &self.source {
            AwsSource::Key { secret: None, .. } => return Err(CredentialError::refused("its secret key is not set")),
            AwsSource::Key { id, secret: Some(secret), token, .. } => reqsign_aws_v4::Credential {
                access_key_id: id.expose().into(),
                secret_access_key: secret.expose().into(),
                session_token: token.as_ref().map(|token| token.expose().into()),
                expires_in: None,
            },
            AwsSource::Profile(name) => from_profile(name, host).await?,
            AwsSource::WebIdentity => {
                let provider = AssumeRoleWithWebIdentityCredentialProvider::new().with_region(self.region.clone());
                host.ask(provider.with_regional_sts_endpoint()).await?
            }
            AwsSource::Container => host.metadata().ask(ECSCredentialProvider::new()).await?,
            AwsSource::Instance => {
                // AWS's documents write it with a closing slash, which `reqsign` would double.
                let moved = host.env.get("AWS_EC2_METADATA_SERVICE_ENDPOINT").map(|url| url.trim_end_matches('/'));
                let provider = moved.into_iter().fold(IMDSv2CredentialProvider::new(), |it, url| it.with_endpoint(url));
                host.metadata().ask(provider).await?
            }
        };
        let expires_at = key.expires_in.map(|end| end.as_system_time());
        Ok(Credential {
            proof: Proof::Signature { key, service: self.service, region: self.region.clone() },
            expires_at,
        })
    }
}

async fn from_profile(name: &str, host: &Host) -> Result<reqsign_aws_v4::Credential, CredentialError> {
    let (profile, flag) = (read_profile(name, host)?, format!("--profile={name}"));
    let (program, args): (_, &[&str]) = match profile.get(PROCESS) {
        _ if KEYS_FOR_CLI.iter().any(|key| profile.get(key).is_some()) => {
            ("aws", &["configure", "export-credentials", "--format", "process", &flag])
        }
        // AWS's SDKs give it to a shell too, so people quote it for one.
        Some(command) if profile.get(KEY_ID).is_none() => ("/bin/sh", &["-c", command]),
        _ => return host.ask(ProfileCredentialProvider::new().with_profile(name)).await,
    };
    // The program may rotate a refresh token of its own, which two must not do at once.
    let _lock = TokenFile::new(&host.env, "aws").map_err(CredentialError::refused)?.lock().await?;
    key_in(&host.run(program, args).await?).ok_or_else(|| CredentialError::unclear("its program printed no key"))
}

/// In the output of a `credential_process`.
fn key_in(output: &[u8]) -> Option<reqsign_aws_v4::Credential> {
    let json: Value = serde_json::from_slice(output).ok()?;
    let text = |name: &str| json[name].as_str().filter(|text| !text.is_empty()).map(String::from);
    Some(reqsign_aws_v4::Credential {
        access_key_id: text("AccessKeyId")?,
        secret_access_key: text("SecretAccessKey")?,
        session_token: text("SessionToken"),
        expires_in: text("Expiration").and_then(|end| end.parse().ok()),
    })
}
