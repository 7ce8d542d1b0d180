//! The origin of a web page, spelled as a browser sends it.

use std::str::FromStr;

use url::{Position, Url};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin(String);

#[derive(Debug, thiserror::Error)]
#[error("write {WANTED}")]
pub struct InvalidOrigin;

pub(crate) const WANTED: &str = "one page's origin, such as http://localhost:5173, without a path or a wildcard";

impl Origin {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Origin {
    type Err = InvalidOrigin;

    /// Any scheme is taken, since desktop apps have their own, as in `tauri://localhost`.
    fn from_str(text: &str) -> Result<Self, InvalidOrigin> {
        let is_origin = |url: &Url| {
            url.host_str().is_some_and(|host| !host.is_empty() && !host.contains('*'))
                && url[Position::BeforeUsername..Position::BeforeHost].is_empty()
                && matches!(&url[Position::BeforePath..], "" | "/")
        };
        let url = Url::parse(text).ok().filter(is_origin).ok_or(InvalidOrigin)?;
        Ok(Self(url[..Position::BeforePath].into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_spelled_as_browsers_do_and_never_stands_for_several() {
        for (written, sent) in [
            ("http://localhost:5173", "http://localhost:5173"),
            ("HTTPS://App.Example:443/", "https://app.example"),
            ("tauri://localhost", "tauri://localhost"),
            ("http://[::1]:80", "http://[::1]"),
        ] {
            assert_eq!(written.parse::<Origin>().unwrap().as_str(), sent);
        }
        for text in
            ["*", "null", "", "a.example", "localhost:1", "https://*.example", "file:///", "http://a/b", "http://u@a"]
        {
            assert!(text.parse::<Origin>().is_err(), "{text}");
        }
    }
}
