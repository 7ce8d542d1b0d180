//! Sprag's clients for model APIs.
//!
//! A [`Catalog`] turns a model's id into a [`Model`], [`Request::encode`] turns a prompt into bytes, and
//! [`Client::stream`] makes one attempt at a reply. The caller waits between attempts, as [`retry_wait`] advises.
//!
//! Each API is an encoder and a decoder (`chat`, `responses`, `messages`, `gemini`). Sockets, limits and error
//! classes are shared.

mod builtin;
mod catalog;
mod chat;
mod client;
mod draft;
mod effort;
mod endpoint;
mod error;
mod gemini;
mod history;
mod listing;
mod messages;
mod model;
mod pace;
mod price;
mod provider;
mod rejection;
mod request;
mod responses;
mod retry;
mod script;
mod stream;
mod unsigned;

pub use catalog::Catalog;
pub use client::Client;
pub use draft::Delta;
pub use error::ProviderError;
pub use listing::refresh_models;
pub use model::Model;
pub use price::Price;
pub use provider::{ModelInfo, ProviderInfo};
pub use request::Request;
pub use retry::retry_wait;
