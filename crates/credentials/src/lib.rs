//! Short-lived credentials for AWS, Google Cloud, Azure and ChatGPT.
//!
//! A [`Source`] says where they come from. It is found from variables and files, without any request. A [`Cache`] turns
//! it into a [`Credential`] for each attempt, and renews that in time.
//!
//! Signing and the exchanges are those of the `reqsign` and `oauth2` crates, which reach the network, files and
//! programs only through `host`.

mod aws;
mod cache;
pub mod chatgpt;
mod credential;
mod crypto;
mod entra;
mod error;
mod google;
mod host;
mod rejection;
mod source;

pub use aws::{Aws, AwsSource, aws_region};
pub use cache::Cache;
pub use credential::Credential;
pub use entra::Entra;
pub use error::{CredentialError, ErrorKind};
pub use google::Google;
pub use source::Source;
