//! Feeds a response's server-sent events to a decoder, within limits of time and size.

use std::borrow::Cow;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use sprag_core::{
    MAX_JSON_VALUES, Reply, ends_in_half_a_pair, has_too_many_values, join_split_pair, root_cause,
    with_surrogates_repaired,
};
use sse_stream::SseByteStream;
use tokio::time::{Instant, sleep};

use crate::endpoint::Endpoint;
use crate::pacer::Pacer;
use crate::reply::ReplyBuilder;
use crate::request_error::RequestError;

const MIB: usize = 1024 * 1024;
/// The largest event.
const MAX_FRAME_BYTES: usize = 16 * MIB;
/// The most text, reasoning and arguments in one reply: some eight million tokens.
const MAX_REPLY_BYTES: usize = 32 * MIB;
/// The most texts, thoughts and calls in one reply. A decoder may search them at every event.
const MAX_BLOCKS: usize = 10_000;
/// How long usage may trail a reply that is already whole.
const TRAILER_WAIT: Duration = Duration::from_secs(2);
/// How long an event that ends in half an emoji waits for the one with the rest.
const OTHER_HALF_WAIT: Duration = Duration::from_secs(10);
/// How long a response may stay open after its closing event before its connection is given up.
const DRAIN_WAIT: Duration = Duration::from_secs(1);

pub(crate) trait Decoder: Default {
    /// Reads the data of one event.
    fn push(&mut self, data: &str, reply: &mut ReplyBuilder<'_>) -> Result<StreamState, RequestError>;

    /// Hands over what it has held back. Called only for a reply that is whole.
    fn finish(self, reply: &mut ReplyBuilder<'_>);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StreamState {
    Open,
    /// The reply is all there, and only its usage may follow.
    Complete,
    Closed,
}

/// A string that borrows from its frame unless it has escapes. A bare `Cow` in an `Option` is always copied.
#[derive(Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Servers use absent, null and empty alike.
pub(crate) fn text<'a>(field: &'a Option<Text<'_>>) -> &'a str {
    field.as_ref().map_or("", |text| &text.0)
}

/// `sent` is when the request left, since the wait for its headers was already a wait for progress.
pub(crate) async fn read<D: Decoder>(
    mut response: Response,
    endpoint: &Endpoint,
    sent: Instant,
    reply: &mut ReplyBuilder<'_>,
) -> Result<Reply, RequestError> {
    let mut decoder = D::default();
    if decode(&mut response, endpoint, sent, &mut decoder, reply).await? == StreamState::Closed {
        // Only a response that was read to its end leaves a connection that can be used again.
        tokio::spawn(tokio::time::timeout(
            DRAIN_WAIT,
            async move { while let Ok(Some(_)) = response.chunk().await {} },
        ));
    }
    decoder.finish(reply);
    let mut whole = reply.finish()?;
    if let Some(findings) = reply.findings.take() {
        findings.add_to(&mut whole);
    }
    Ok(whole)
}

async fn decode(
    response: &mut Response,
    endpoint: &Endpoint,
    mut last_progress: Instant,
    decoder: &mut impl Decoder,
    reply: &mut ReplyBuilder<'_>,
) -> Result<StreamState, RequestError> {
    // Some servers mislabel their streams, so an event is proof too.
    let content_type = response.headers().get(CONTENT_TYPE);
    let mut is_stream = content_type.is_none_or(|it| it.as_bytes().starts_with(b"text/event-stream"));
    // The parser has no limit of its own, so the bytes since its last event are counted on their way in.
    let frame_bytes = &AtomicUsize::new(0);
    let chunks = stream::try_unfold((response, Pacer::default()), |(response, mut pacer)| async move {
        if let Some(pause) = pacer.take_pause() {
            sleep(pause).await;
        }
        let asked = Instant::now();
        let chunk = next_chunk(response, endpoint.chunk_timeout, frame_bytes).await?;
        pacer.note_chunk(asked.elapsed());
        Ok::<_, RequestError>(chunk.map(|chunk| (chunk, (response, pacer))))
    });
    // Without the box, the compiler cannot prove this future `Send`.
    let mut events = pin!(SseByteStream::new(chunks.boxed()).peekable());
    let mut state = StreamState::Open;
    while state != StreamState::Closed {
        let timeout = if state == StreamState::Complete { TRAILER_WAIT } else { endpoint.progress_timeout };
        let next = match timeout.checked_sub(last_progress.elapsed()) {
            Some(left) => tokio::time::timeout(left, events.next()).await.ok(),
            None => None,
        };
        let mut event = match next {
            Some(Some(Ok(event))) => event,
            _ if state == StreamState::Complete => break,
            Some(Some(Err(error))) => return Err(parser_error(error)),
            Some(None) if !is_stream => return Err(RequestError::NotAStream),
            Some(None) => return Err(RequestError::Interrupted(None)),
            None => return Err(RequestError::Stalled(endpoint.progress_timeout)),
        };
        frame_bytes.store(0, Relaxed);
        is_stream = true;
        if let Some(data) = event.data.as_mut().filter(|data| ends_in_half_a_pair(data))
            && let Ok(Some(Ok(next))) = tokio::time::timeout(OTHER_HALF_WAIT, events.as_mut().peek_mut()).await
        {
            join_split_pair(data, next.data.get_or_insert_default());
        }
        let before = (reply.bytes(), state);
        let data = with_surrogates_repaired(event.data.as_deref().map_or("", str::trim));
        match (event.event.as_deref(), &*data) {
            (_, data) if has_too_many_values(data.as_bytes()) => {
                return Err(RequestError::TooLarge(format!("{MAX_JSON_VALUES} values in one event")));
            }
            (Some("error"), data) => return Err(RequestError::in_stream(data)),
            (Some("ping"), _) | (_, "") => {}
            (_, data) => {
                if let Some(findings) = &mut reply.findings {
                    findings.read(data);
                }
                state = decoder.push(data, reply)?;
            }
        }
        reply.report_usage();
        if reply.bytes() > MAX_REPLY_BYTES {
            return Err(RequestError::TooLarge(format!("{} MiB in one reply", MAX_REPLY_BYTES / MIB)));
        }
        if reply.block_count() > MAX_BLOCKS {
            return Err(RequestError::TooLarge(format!("{MAX_BLOCKS} blocks in one reply")));
        }
        if (reply.bytes(), state) != before {
            last_progress = Instant::now();
        }
    }
    if reply.argument_values() > MAX_JSON_VALUES {
        return Err(RequestError::TooLarge(format!("{MAX_JSON_VALUES} values in the arguments of one reply")));
    }
    Ok(state)
}

async fn next_chunk(
    response: &mut Response,
    chunk_timeout: Duration,
    frame_bytes: &AtomicUsize,
) -> Result<Option<Bytes>, RequestError> {
    if frame_bytes.load(Relaxed) > MAX_FRAME_BYTES {
        return Err(RequestError::TooLarge(format!("{} MiB in one event", MAX_FRAME_BYTES / MIB)));
    }
    let chunk =
        tokio::time::timeout(chunk_timeout, response.chunk()).await.map_err(|_| RequestError::Silent(chunk_timeout))?;
    let chunk = chunk.map_err(|error| RequestError::Interrupted(Some(root_cause(&error))))?;
    frame_bytes.fetch_add(chunk.as_ref().map_or(0, Bytes::len), Relaxed);
    Ok(chunk)
}

fn parser_error(error: sse_stream::Error) -> RequestError {
    match error {
        sse_stream::Error::Body(error) => error.downcast().map_or(RequestError::Interrupted(None), |error| *error),
        error => RequestError::Malformed(error.into()),
    }
}
