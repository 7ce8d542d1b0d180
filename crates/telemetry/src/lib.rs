//! Exports Sprag's work as OpenTelemetry spans.
//!
//! Spans are read off the events that this process commits, so the engine holds no span open, and a turn that is
//! resumed after a crash completes the trace that it began.

mod export;
mod spans;

use std::sync::Mutex;
use std::time::Duration;

use sprag_engine::{Engine, Environment};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::spans::Spans;

/// How many spans may wait for the collector. Further ones are dropped.
const MAX_QUEUED_SPANS: usize = 4096;
/// The longest that an exit waits for the collector.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
#[must_use = "call `flush` before the process exits"]
pub struct Telemetry(Option<(oneshot::Sender<()>, JoinHandle<Option<String>>)>);

impl Telemetry {
    /// Exports the engine's turns if the standard variables name a collector, and otherwise does nothing at all.
    pub fn start(engine: &Engine) -> Result<Self, String> {
        let env = engine.env();
        let Some(endpoint) = endpoint(env) else { return Ok(Self(None)) };
        let exporter = export::exporter(env, &endpoint).map_err(|why| format!("spans are not exported: {why}"))?;
        let (queue, queued) = mpsc::channel(MAX_QUEUED_SPANS);
        let spans = Mutex::new(Spans::default());
        engine.observe(move |session, record| {
            for span in spans.lock().ok().and_then(|mut spans| spans.ended_by(session, record)).unwrap_or_default() {
                // A slow collector must not slow a turn.
                let _ = queue.try_send(span);
            }
        });
        let (stop, stopped) = oneshot::channel();
        Ok(Self(Some((stop, tokio::spawn(export::send_all(exporter, queued, stopped))))))
    }

    /// Sends what is left. Call it once the engine has shut down.
    pub async fn flush(self) -> Result<(), String> {
        let Some((stop, mut sending)) = self.0 else { return Ok(()) };
        drop(stop);
        let sent = tokio::time::timeout(FLUSH_TIMEOUT, &mut sending).await;
        sending.abort();
        let why = match sent {
            Ok(Ok(None)) => return Ok(()),
            Ok(Ok(Some(why))) => why,
            _ => format!("the collector did not take them within {FLUSH_TIMEOUT:?}"),
        };
        Err(format!("spans were dropped: {why}; check OTEL_EXPORTER_OTLP_ENDPOINT"))
    }
}

fn endpoint(env: &Environment) -> Option<String> {
    let is = |name, value: &str| env.get(name).is_some_and(|set| set.eq_ignore_ascii_case(value));
    if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return None;
    }
    let general = || Some(format!("{}/v1/traces", env.get("OTEL_EXPORTER_OTLP_ENDPOINT")?.trim_end_matches('/')));
    env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").map(Into::into).or_else(general)
}
