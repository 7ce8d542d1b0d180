//! Text that must not be printed or served.

use std::fmt;

/// Has no `Display` or `Serialize`, so that it cannot leak by accident.
#[derive(Clone, PartialEq, Eq, serde::Deserialize)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Whether a header, a query parameter or a variable of this name is likely to hold one.
    pub fn is_suggested_by(name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        ["auth", "key", "token", "secret", "pass", "credential", "cookie"].iter().any(|word| name.contains(word))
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
