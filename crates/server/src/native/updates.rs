//! The typed stream of updates, of one session or of all.

use std::convert::Infallible;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use sprag_core::SessionId;
use sprag_engine::Batch;
use utoipa::openapi::extensions::Extensions;
use utoipa::openapi::{Object, ObjectBuilder, Type};
use utoipa::{IntoParams, ToSchema};

use super::events::{KEEPALIVE, resume_point};
use super::update_view::UpdateView;
use crate::error::ApiError;
use crate::extract::{Id, Params};
use crate::state::{App, Caller};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Start {
    /// The last id that the client has had from this route, or 0 for all history. Without it, the stream starts now.
    #[param(format = "uint64", maximum = 18446744073709551615u64)]
    after: Option<u64>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the stream")]
struct UpdateEvent {
    /// Where to resume. Updates that are live, or that are followed by more from the same event, have none.
    #[schema(nullable = false)]
    id: Option<String>,
    #[schema(schema_with = update_as_json)]
    data: String,
}

fn update_as_json() -> Object {
    let mut keywords = Extensions::default();
    keywords.insert("contentSchema".into(), json!({"$ref": "#/components/schemas/Update"}));
    ObjectBuilder::new()
        .schema_type(Type::String)
        .content_media_type("application/json")
        .extensions(Some(keywords))
        .build()
}

/// Stream a session's updates.
///
/// It begins with what is in progress. An id is the `seq` of the event that made the update.
#[utoipa::path(
    get, path = "/sessions/{id}/updates",
    params(
        ("id" = String, Path), Start,
        ("Last-Event-ID" = Option<String>, Header, nullable = false, pattern = "^[0-9]{0,19}$", description = "Outranks `after`"),
    ),
    responses((status = OK, body = UpdateEvent, content_type = "text/event-stream")),
)]
pub(super) async fn stream_session_updates(
    State(app): State<App>,
    caller: Caller,
    Id(id): Id,
    Params(start): Params<Start>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let session = caller.session(&app.engine, &id).await?;
    let updates = match resume_point(&headers, start.after, session.inspect(|session| session.seq).await?)? {
        Some(seq) => session.updates_after(seq).await?,
        None => session.updates().await?,
    };
    let events = stream::unfold((session, updates), async |(session, mut updates)| {
        let batch = updates.next().await.ok()?;
        Some((events_of(session.id(), batch, updates.seq()), (session, updates)))
    });
    Ok(respond(app, events))
}

/// Stream the updates of all of the caller's sessions.
///
/// It begins with what is in progress in each. An id is a position in the log that all sessions share.
#[utoipa::path(
    get, path = "/updates",
    params(
        Start,
        ("Last-Event-ID" = Option<String>, Header, nullable = false, pattern = "^[0-9]{0,19}$", description = "Outranks `after`"),
    ),
    responses((status = OK, body = UpdateEvent, content_type = "text/event-stream")),
)]
pub(super) async fn stream_all_updates(
    State(app): State<App>,
    caller: Caller,
    Params(start): Params<Start>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let after = resume_point(&headers, start.after, app.engine.position().await?)?;
    let events = stream::unfold(app.engine.updates(caller.principal, after).await?, async |mut updates| {
        let (session, batch) = updates.next().await.ok()?;
        Some((events_of(&session, batch, updates.position()), updates))
    });
    Ok(respond(app, events))
}

fn events_of(session: &SessionId, Batch { turn, updates, record }: Batch, id: u64) -> Vec<sse::Event> {
    let views = updates.into_iter().map(|update| UpdateView::new(session, turn.as_ref(), update));
    let mut events: Vec<_> = views.flat_map(|view| sse::Event::default().json_data(view)).collect();
    let last = events.pop_if(|_| record.is_some());
    events.extend(last.map(|event| event.id(id.to_string())));
    events
}

fn respond(app: App, batches: impl Stream<Item = Vec<sse::Event>> + Send + 'static) -> impl IntoResponse {
    let events = batches.flat_map(stream::iter).map(Ok::<_, Infallible>).take_until(app.closing.cancelled_owned());
    Sse::new(events).keep_alive(KeepAlive::new().interval(KEEPALIVE))
}
