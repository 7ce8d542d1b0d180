//! Finds the folder that a request is about.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use sprag_server::{ApiError, Params};

use crate::state::OpenCode;

/// The folder that a request names, or else the server's own.
pub struct Directory(pub String);

impl FromRequestParts<OpenCode> for Directory {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &OpenCode) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Named {
            directory: Option<String>,
            #[serde(rename = "location[directory]")]
            location: Option<String>,
        }
        let Params(Named { directory, location }) = Params::from_request_parts(parts, app).await?;
        let header = parts.headers.get("x-opencode-directory").map(|header| String::from_utf8_lossy(header.as_bytes()));
        let named = directory.or(location).or(header.map(Into::into)).unwrap_or_default();
        // Some clients encode the query twice, but a folder may also really have a `%` in its name.
        let [plain, decoded] =
            [&*named, &percent_decode_str(&named).decode_utf8_lossy()].map(|name| app.server.directory.join(name));
        let path = plain.canonicalize().or_else(|_| decoded.canonicalize()).unwrap_or(decoded);
        Ok(Self(path.to_string_lossy().into_owned()))
    }
}
