//! Sprag's settings and instruction files, resolved into plain values.

mod environment;
mod error;
mod field;
mod file;
mod folders;
mod instructions;
mod jsonc;
mod keys;
mod secret;
mod settings;
mod sources;
mod substitution;

pub use environment::Environment;
pub use error::ConfigError;
pub use instructions::{Instructions, instructions};
pub use jsonc::read_json;
pub use secret::Secret;
pub use settings::{ModelSettings, ProviderSettings, Settings};
