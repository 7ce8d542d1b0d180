//! A session's events as a stream: history, then live.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::IntoResponse;
use futures_util::stream;
use serde::{Deserialize, Serialize};
use sprag_core::{Live, SessionId};
use sprag_engine::{Notice, Subscription};
use utoipa::{IntoParams, ToSchema};

use crate::error::ApiError;
use crate::extract::{Id, Params};
use crate::outbox::Outbox;
use crate::state::{App, Caller};

pub(super) const KEEPALIVE: Duration = Duration::from_secs(15);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Start {
    /// The last `seq` that the client has; 0 by default.
    #[param(format = "uint64", maximum = 18446744073709551615u64)]
    after: Option<u64>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the stream")]
struct ServerSentEvent {
    /// The `seq` of a stored event.
    #[schema(nullable = false)]
    id: Option<String>,
    #[schema(content_media_type = "application/json")]
    data: String,
}

#[derive(Serialize)]
struct LiveFrame<'a> {
    session_id: &'a SessionId,
    #[serde(flatten)]
    live: &'a Live,
}

/// Stream a session's events.
///
/// A stored event has its `seq` as the SSE id, and the data `{session_id, seq, type, payload, created_at}`. A live
/// frame has neither id nor `seq`, and is not sent again.
#[utoipa::path(
    get, path = "/sessions/{id}/events",
    params(
        ("id" = String, Path), Start,
        ("Last-Event-ID" = Option<String>, Header, nullable = false, pattern = "^[0-9]{0,19}$", description = "Outranks `after`"),
    ),
    responses((status = OK, body = ServerSentEvent, content_type = "text/event-stream")),
)]
pub(super) async fn stream_events(
    State(app): State<App>,
    caller: Caller,
    Id(id): Id,
    Params(start): Params<Start>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let session = caller.session(&app.engine, &id).await?;
    let after = resume_point(&headers, start.after, session.inspect(|session| session.seq).await?)?.unwrap_or(0);
    let connection =
        Connection { session: session.id().clone(), subscription: session.subscribe(after), out: Outbox::default() };
    let chunks = stream::try_unfold(connection, async |mut connection| {
        connection.next().await.map(|chunk| Some((chunk?, connection)))
    });
    Ok(app.event_stream(chunks))
}

/// The id after which a client wants to go on, in a log that ends at `last`.
pub(super) fn resume_point(headers: &HeaderMap, after: Option<u64>, last: u64) -> Result<Option<u64>, ApiError> {
    let parse = |id: &HeaderValue| id.to_str().ok()?.parse().ok();
    let header = headers.get("last-event-id").filter(|id| !id.is_empty());
    let header = header.map(|id| parse(id).ok_or(ApiError::invalid("Last-Event-ID must be a number"))).transpose()?;
    // A reconnecting EventSource keeps its first URL, so the header is the newer of the two.
    match header.or(after) {
        Some(after) if after > last => {
            let message =
                format!("the log ends at {last}, so event {after} is not kept; get the session and go on from there");
            Err(ApiError::new(StatusCode::GONE, "gone", message))
        }
        after => Ok(after),
    }
}

struct Connection {
    session: SessionId,
    subscription: Subscription,
    out: Outbox,
}

impl Connection {
    /// `None` once the session is deleted.
    async fn next(&mut self) -> Result<Option<Bytes>, axum::BoxError> {
        if let Some(chunk) = self.out.pop() {
            return Ok(Some(chunk));
        }
        let Ok(notice) = tokio::time::timeout(KEEPALIVE, self.subscription.next()).await else {
            return Ok(Some(Bytes::from_static(b":\n\n")));
        };
        match notice? {
            Some(Notice::Stored(record)) => self.out.event(Some(record.seq), [serde_json::to_vec(&record)?]),
            Some(Notice::Live(live)) => {
                self.out.event(None, [serde_json::to_vec(&LiveFrame { session_id: &self.session, live: &live })?]);
            }
            None => {}
        }
        Ok(self.out.pop())
    }
}
