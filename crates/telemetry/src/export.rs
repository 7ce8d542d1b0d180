//! Sends spans to the collector, in batches, as OTLP over HTTP.

use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter as _};
use reqwest::Url;
use sprag_engine::Environment;
use tokio::sync::{mpsc, oneshot};

const MAX_BATCH_SPANS: usize = 512;
/// How long a span waits so that it can be sent in one batch with others.
const BATCH_DELAY: Duration = Duration::from_secs(1);
const DEFAULT_REQUEST_TIMEOUT_MS: u64 = 10_000;

pub(crate) fn exporter(env: &Environment, endpoint: &str) -> Result<SpanExporter, String> {
    let option = |name: &str| {
        let (traces, general) = (format!("OTEL_EXPORTER_OTLP_TRACES_{name}"), format!("OTEL_EXPORTER_OTLP_{name}"));
        env.get(&traces).or_else(|| env.get(&general))
    };
    if option("PROTOCOL") == Some("grpc") {
        return Err("set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and name the collector's HTTP port".into());
    }
    let url = Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("write OTEL_EXPORTER_OTLP_ENDPOINT like http://localhost:4318")?;
    let timeout = option("TIMEOUT").and_then(|ms| ms.parse().ok()).unwrap_or(DEFAULT_REQUEST_TIMEOUT_MS);
    let client = sprag_config::http_client(env, &url)?.timeout(Duration::from_millis(timeout)).build();
    let builder = SpanExporter::builder().with_http().with_endpoint(endpoint);
    let builder = builder.with_http_client(client.map_err(|error| error.to_string())?);
    let mut exporter = builder.build().map_err(|error| error.to_string())?;
    exporter.set_resource(&resource(env));
    Ok(exporter)
}

fn resource(env: &Environment) -> Resource {
    let is_named = env.get("OTEL_SERVICE_NAME").is_some()
        || env.get("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|pairs| pairs.contains("service.name"));
    let builder = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if is_named { builder.build() } else { builder.with_service_name("sprag").build() }
}

/// Runs until `stopped` completes and the queue is empty. Returns why the last batch was lost, if it was.
pub(crate) async fn send_all(
    exporter: SpanExporter,
    mut queued: mpsc::Receiver<SpanData>,
    mut stopped: oneshot::Receiver<()>,
) -> Option<String> {
    let mut failure = None;
    loop {
        let mut batch = Vec::new();
        if !queued.is_closed() {
            let gather = async {
                batch.extend(queued.recv().await);
                if queued.len() < MAX_BATCH_SPANS {
                    tokio::time::sleep(BATCH_DELAY).await;
                }
            };
            tokio::select! {
                () = gather => {}
                _ = &mut stopped => queued.close(),
            }
        }
        batch.extend(std::iter::from_fn(|| queued.try_recv().ok()).take(MAX_BATCH_SPANS - batch.len()));
        if batch.is_empty() {
            return failure;
        }
        let sent = exporter.export(batch).await;
        if let (Err(error), None) = (&sent, &failure) {
            tracing::warn!("spans are dropped until the collector takes them again: {error}");
        }
        failure = sent.err().map(|error| error.to_string());
    }
}
