//! Sprag's settings and instruction files, resolved into plain values.

mod environment;
mod secret;
mod settings;

pub use environment::Environment;
pub use secret::Secret;
pub use settings::{ModelSettings, ProviderSettings, Settings};
