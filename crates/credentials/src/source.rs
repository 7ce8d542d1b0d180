//! Where a credential comes from.

use std::fmt;

use crate::host::Host;
use crate::{Aws, Credential, CredentialError, Entra, Google, chatgpt};

/// It is displayed as words for the user, which hold no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Aws(Aws),
    Google(Google),
    Entra(Entra),
    ChatGpt,
}

impl Source {
    /// What the user can do when it is refused, as a sentence.
    pub fn advice(&self) -> String {
        match self {
            Self::Aws(aws) => aws.source.advice(),
            Self::Google(google) => google.advice(),
            Self::Entra(entra) => entra.advice().into(),
            Self::ChatGpt => chatgpt::ADVICE.into(),
        }
    }

    /// `rejected` is one that the provider no longer takes, although it has not expired.
    pub(crate) async fn fetch(
        &self,
        host: &Host,
        rejected: Option<&Credential>,
    ) -> Result<Credential, CredentialError> {
        match self {
            Self::Aws(aws) => aws.fetch(host).await,
            Self::Google(google) => google.fetch(host).await,
            Self::Entra(entra) => entra.fetch(host).await,
            Self::ChatGpt => chatgpt::fetch(host, rejected).await,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Aws(aws) => aws.source.fmt(f),
            Self::Google(google) => google.fmt(f),
            Self::Entra(entra) => entra.fmt(f),
            Self::ChatGpt => f.write_str("the log-in from `sprag auth login chatgpt`"),
        }
    }
}
