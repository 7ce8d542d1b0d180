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

use std::collections::BTreeSet;
use std::fmt;

pub use dotenv::is_dotenv;
use percent_encoding::percent_decode_str;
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

    /// The secrets in a variable, a header or an option: its whole value, or the parts of a URL, a header line, a connection
    /// string or JSON. `name` may be empty.
    pub fn all_in(name: &str, value: &str) -> Vec<Self> {
        let mut found: Vec<_> = values::embedded(value).iter().map(|it| it.secret().to_owned()).collect();
        if values::is_secret(name, value) {
            // A token is as secret without the scheme before it.
            let is_one_line = !value.trim().contains('\n') && !value.starts_with('{');
            let parts = if is_one_line { value.split_whitespace().collect() } else { vec![value] };
            found.extend(parts.into_iter().filter(|it| !values::is_placeholder(it)).map(String::from));
        }
        let decoded = found.iter().map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
        let all: BTreeSet<_> = decoded.chain(found.iter().cloned()).collect();
        all.into_iter().map(Self).collect()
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
