//! The server's event stream, which is joined again when it breaks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt, future};
use serde_json::Value;
use sprag_core::{parse_json, with_surrogates_repaired};
use sse_stream::SseByteStream;
use tokio::time::{sleep, timeout};

use super::client::{Client, RequestError};
use crate::MAX_MESSAGE_BYTES;

/// Servers send a heartbeat every ten seconds.
const MAX_SILENCE: Duration = Duration::from_secs(45);
/// The first event says that the subscription is in place. A server that sends none is not waited for longer.
const GREETING_WAIT: Duration = Duration::from_secs(2);
/// OpenCode greets a moment before it subscribes. A prompt that came in between could fail, and the event with the cause be missed.
const AFTER_GREETING: Duration = Duration::from_millis(50);
/// The waits before each try to join again.
const REJOIN_WAITS_MS: [u64; 5] = [100, 250, 500, 1000, 2000];

pub(super) enum StreamItem {
    Event(Value),
    /// The stream broke, or an event could not be read.
    Gap,
    Rejoined,
}

type Events = BoxStream<'static, Result<StreamItem, RequestError>>;

/// Returns once nothing can be missed. The stream ends when it cannot be joined again.
pub(super) async fn follow(client: &Client) -> Result<BoxStream<'static, StreamItem>, RequestError> {
    let start = (client.clone(), Some(join(client).await?));
    if !client.is_sprag() {
        sleep(AFTER_GREETING).await;
    }
    let items = stream::unfold(start, |(client, events)| async move {
        let (item, events) = match events {
            None => (StreamItem::Rejoined, Some(rejoin(&client).await?)),
            Some(mut events) => match timeout(MAX_SILENCE, events.next()).await {
                Ok(Some(Ok(item))) => (item, Some(events)),
                _ => (StreamItem::Gap, None),
            },
        };
        Some((item, (client, events)))
    });
    Ok(items.fuse().boxed())
}

async fn rejoin(client: &Client) -> Option<Events> {
    for wait in REJOIN_WAITS_MS {
        sleep(Duration::from_millis(wait)).await;
        if let Ok(events) = join(client).await {
            return Some(events);
        }
    }
    None
}

async fn join(client: &Client) -> Result<Events, RequestError> {
    let chunks = client.subscribe().await?.bytes_stream().map_err(RequestError::from);
    let mut events = decode(chunks.boxed(), MAX_MESSAGE_BYTES);
    match timeout(GREETING_WAIT, events.next()).await {
        Ok(None) => Err(RequestError::lost("its event stream ended at once")),
        Ok(Some(Err(error))) => Err(error),
        Ok(Some(Ok(_))) | Err(_) => Ok(events),
    }
}

fn decode(chunks: BoxStream<'static, Result<bytes::Bytes, RequestError>>, max_event_bytes: usize) -> Events {
    // The parser has no limit of its own, so the bytes since its last event are counted on their way in.
    let held = Arc::new(AtomicUsize::new(0));
    let counted = held.clone();
    let chunks = chunks.and_then(move |chunk| {
        let fits = counted.fetch_add(chunk.len(), Relaxed) <= max_event_bytes;
        future::ready(if fits { Ok(chunk) } else { Err(RequestError::TooLarge) })
    });
    let events = SseByteStream::new(chunks.boxed()).map_err(RequestError::lost);
    let items = events.try_filter_map(move |event| {
        held.store(0, Relaxed);
        future::ok(event.data.filter(|data| !data.is_empty()).map(|data| {
            match parse_json::<Value>(with_surrogates_repaired(&data).as_bytes()) {
                Ok(mut event) => StreamItem::Event(event.get_mut("payload").map(Value::take).unwrap_or(event)),
                Err(_) => StreamItem::Gap,
            }
        }))
    });
    items.boxed()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stream arrives a byte at a time.
    async fn kinds(text: &str, max_event_bytes: usize) -> Vec<String> {
        let chunks: Vec<_> = text.bytes().map(|byte| Ok(vec![byte].into())).collect();
        let kind = |item| match item {
            Ok(StreamItem::Event(event)) => event["type"].to_string(),
            Ok(_) => "gap".into(),
            Err(_) => "broken".into(),
        };
        decode(stream::iter(chunks).boxed(), max_event_bytes).map(kind).take(2).collect().await
    }

    #[tokio::test]
    async fn events_may_span_lines_and_end_in_crlf() {
        let text = ": ping\r\n\r\ndata: {\"payload\":\r\ndata: {\"type\":\"é\"}}\r\n\r\ndata:{\"type\":\"b\"}\n\n";
        assert_eq!(kinds(text, 100).await, ["\"é\"", "\"b\""]);
    }

    #[tokio::test]
    async fn an_unreadable_event_is_a_gap_and_one_too_large_breaks_the_stream() {
        let text = format!("data: {{oops\n\ndata: \"{}\"\n\n", "x".repeat(200));
        assert_eq!(kinds(&text, 100).await, ["gap", "broken"]);
    }
}
