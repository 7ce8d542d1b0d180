//! Sprag's clients for model APIs.
//!
//! A [`Catalog`] turns a model's id into a [`Model`], [`Request::encode`] turns a prompt into bytes, and
//! [`Client::stream`] makes one attempt at a reply. The caller waits between attempts.
//!
//! Each API is an encoder and a decoder (`chat`, `responses`, `messages`, `gemini`). Sockets, limits and error
//! classes are shared. A `cloud` serves those APIs under its own addresses, names and credentials.

mod builtin;
mod catalog;
mod chat;
mod client;
mod cloud;
mod effort;
mod endpoint;
mod error;
mod error_class;
mod gemini;
mod history;
mod known_models;
mod listing;
mod local_server;
mod messages;
mod model;
mod options;
mod pacer;
mod price;
mod provider;
mod quirks;
mod refusal;
mod rejection;
mod repairs;
mod reply;
mod request;
mod request_error;
mod responses;
mod script;
mod search;
mod served_window;
mod stated_cost;
mod stream;
mod think_tags;

pub use catalog::Catalog;
pub use client::Client;
pub use error::ProviderError;
pub use listing::{RefreshError, refresh_models};
pub use model::{Model, ModelInfo};
pub use price::Price;
pub use provider::ProviderInfo;
pub use refusal::{Refusal, Refused};
pub use rejection::stated_wait;
pub use reply::Delta;
pub use request::Request;
pub use served_window::ServedWindow;
pub use sprag_credentials::chatgpt;
