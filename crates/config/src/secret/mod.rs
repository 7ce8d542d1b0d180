//! Text that must not be printed or served: how it is recognised, withheld from commands and masked.

mod dotenv;
mod files;
mod issued;
mod names;
mod scan;
mod secrets;
mod tool_files;
mod values;
mod words;

use std::fmt;

pub use dotenv::is_dotenv;
pub use secrets::Secrets;

/// Has no `Display` or `Serialize`, so that it cannot leak by accident.
#[derive(Clone, PartialEq, Eq, serde::Deserialize)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Whether a header, a query parameter or a variable of this name is likely to hold one.
    pub fn is_suggested_by(name: &str) -> bool {
        names::marks_secret(name)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
