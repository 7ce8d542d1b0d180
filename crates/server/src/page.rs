//! The board's page. Its files are built from `web/` by `npm run build`, and hold nothing of the user's.

use axum::Router;
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

pub(crate) const HOME: &str = "/web/";

/// Nothing comes from elsewhere, nothing inline runs, and no script can turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 6] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (header::CACHE_CONTROL, "no-cache"),
];

pub(crate) fn has_path(path: &str) -> bool {
    matches!(path, "/" | "/web") || path.starts_with(HOME)
}

pub(crate) fn routes() -> Router {
    let home = get(async || Redirect::temporary(HOME));
    Router::new().route("/", home.clone()).route("/web", home).route(HOME, get(file)).route("/web/{*view}", get(file))
}

async fn file(uri: Uri, headers: HeaderMap) -> Response {
    let (kind, content) = match uri.path().strip_prefix(HOME) {
        Some("app.js") => ("text/javascript; charset=utf-8", include_str!("../page/app.js")),
        Some("app.css") => ("text/css; charset=utf-8", include_str!("../page/app.css")),
        Some("icon.svg") => ("image/svg+xml", include_str!("../page/icon.svg")),
        _ => ("text/html; charset=utf-8", include_str!("../page/index.html")),
    };
    let tag = format!("W/\"{:.16}\"", blake3::hash(content.as_bytes()).to_hex());
    if headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == *tag) {
        return (StatusCode::NOT_MODIFIED, HEADERS, [(header::ETAG, tag)]).into_response();
    }
    (HEADERS, [(header::CONTENT_TYPE, kind)], [(header::ETAG, tag)], content).into_response()
}
