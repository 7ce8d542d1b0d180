//! Compresses what goes to the page, which may be on a phone. Streams are flushed chunk by chunk.

use std::io::{self, Write};

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{TryStreamExt, stream};

use crate::{page, sign_ins};

/// Other clients are left out, since nearly all are on this machine, where it would only cost them time.
pub(crate) async fn compress(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let is_for_page = page::has_path(request.uri().path()) || headers.contains_key(sign_ins::KEY_HEADER);
    let accepted = headers.get(header::ACCEPT_ENCODING).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let is_wanted = is_for_page && accepted.split(',').any(|coding| coding.trim() == "gzip");
    let mut response = next.run(request).await;
    if !is_wanted || response.status() != StatusCode::OK {
        return response;
    }
    let headers = response.headers_mut();
    headers.remove(header::CONTENT_LENGTH);
    headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    headers.append(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    response.map(gzip)
}

fn gzip(body: Body) -> Body {
    let start = Some((body.into_data_stream(), GzEncoder::new(Vec::new(), Compression::new(2))));
    Body::from_stream(stream::try_unfold(start, async |state| {
        let Some((mut chunks, mut encoder)) = state else { return Ok::<_, io::Error>(None) };
        let Some(chunk) = chunks.try_next().await.map_err(io::Error::other)? else {
            return Ok(Some((Bytes::from(encoder.finish()?), None)));
        };
        encoder.write_all(&chunk)?;
        encoder.flush()?;
        Ok(Some((std::mem::take(encoder.get_mut()).into(), Some((chunks, encoder)))))
    }))
}
