//! The worker's figures, in the text format of Prometheus.

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio::net::TcpListener;

use super::Worker;
use crate::workflow::Outcome;

#[derive(Default)]
pub(super) struct Counters {
    ended: AtomicU64,
    busy: AtomicU64,
    unable: AtomicU64,
    new: AtomicU64,
    moved: AtomicU64,
}

impl Counters {
    pub(super) fn count(&self, outcome: Outcome) {
        let counter = match outcome {
            Outcome::Ended => &self.ended,
            Outcome::Busy => &self.busy,
            Outcome::Unable => &self.unable,
        };
        counter.fetch_add(1, Relaxed);
    }

    pub(super) fn count_arrival(&self, has_begun: bool) {
        if has_begun { &self.moved } else { &self.new }.fetch_add(1, Relaxed);
    }
}

pub(super) async fn serve(listener: Option<TcpListener>, worker: Arc<Worker>) -> Infallible {
    if let Some(listener) = listener {
        let show =
            async |State(worker): State<Arc<Worker>>| ([(CONTENT_TYPE, "text/plain; version=0.0.4")], render(&worker));
        let _ = axum::serve(listener, Router::new().route("/metrics", get(show)).with_state(worker)).await;
    }
    std::future::pending().await
}

fn render(worker: &Worker) -> String {
    let Counters { ended, busy, unable, new, moved } = &worker.counters;
    let gauges = [
        ("slots", "How many tasks it runs at once.", worker.slots),
        ("running_tasks", "The tasks that have a process here.", worker.runs.sessions().len()),
        ("draining", "1 while it hands on its tasks.", worker.draining.is_cancelled().into()),
        ("postgres_up", "1 if PostgreSQL has answered lately.", worker.reaches_postgres().into()),
    ];
    let counters: [(_, _, _, &[_]); 2] = [
        (
            "attempts_total",
            "The attempts that it has finished.",
            "outcome",
            &[("ended", ended), ("busy", busy), ("unable", unable)],
        ),
        ("arrivals_total", "The tasks that have come to this disk.", "task", &[("new", new), ("moved", moved)]),
    ];
    let mut text = String::new();
    for (name, help, value) in gauges {
        let name = format!("sprag_worker_{name}");
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge\n{name} {value}");
    }
    for (name, help, label, values) in counters {
        let name = format!("sprag_worker_{name}");
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} counter");
        for (kind, value) in values {
            let _ = writeln!(text, "{name}{{{label}=\"{kind}\"}} {}", value.load(Relaxed));
        }
    }
    text
}
