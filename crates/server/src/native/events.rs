//! A session's events as a stream: history, then live.

use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use sprag_engine::Notice;
use sprag_engine::core::{Live, SessionId};
use utoipa::IntoParams;

use crate::error::ApiError;
use crate::extract::{Id, Params};
use crate::state::{App, Caller};

const KEEPALIVE: Duration = Duration::from_secs(15);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Start {
    /// The last `seq` that the client has; 0 by default.
    after: Option<u64>,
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
    params(("id" = String, Path), Start, ("Last-Event-ID" = Option<u64>, Header, description = "Outranks `after`")),
    responses((status = OK, body = String, content_type = "text/event-stream")),
)]
pub(super) async fn stream_events(
    State(app): State<App>,
    caller: Caller,
    Id(id): Id,
    Params(start): Params<Start>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let session = caller.session(&app, &id).await?;
    // A reconnecting EventSource keeps its first URL, so the header is the newer of the two.
    let after = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        Some(id) => {
            id.to_str().ok().and_then(|id| id.parse().ok()).ok_or(ApiError::invalid("Last-Event-ID must be a seq"))?
        }
        None => start.after.unwrap_or(0),
    };
    let last = session.inspect(|session| session.seq).await?;
    if after > last {
        let message =
            format!("the log ends at {last}, so event {after} is not kept; get the session and go on from there");
        return Err(ApiError::new(StatusCode::GONE, "gone", message));
    }
    let notices = stream::try_unfold(session.subscribe(after), async |mut subscription| {
        Ok::<_, axum::Error>(subscription.next().await.map_err(axum::Error::new)?.map(|notice| (notice, subscription)))
    });
    let session_id = session.id().clone();
    let frames = notices.map(move |notice| match notice? {
        Notice::Stored(record) => Event::default().id(record.seq.to_string()).json_data(record),
        Notice::Live(live) => Event::default().json_data(LiveFrame { session_id: &session_id, live: &live }),
    });
    Ok(Sse::new(frames.take_until(app.closing.cancelled_owned())).keep_alive(KeepAlive::new().interval(KEEPALIVE)))
}
