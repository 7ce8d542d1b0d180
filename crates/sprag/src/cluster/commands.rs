//! Runs the cluster's commands.

use std::time::Duration;

use anyhow::Context;
use sprag_cluster::{Error, Initialized, Offer, WorkerOptions};
use sprag_engine::Environment;
use sprag_telemetry::Telemetry;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::args::{ClusterCommand, Worker};
use crate::exit::{Exit, UsageError};
use crate::signals::StopSignals;
use crate::terminal::{self, PLAIN};

/// Gives the `task` commands a cluster's tasks, if one is configured. It connects only when they ask.
pub(crate) struct Client(sprag_cluster::Client);

impl Client {
    pub(crate) fn install() -> Self {
        let client = sprag_cluster::Client::default();
        sprag_tasks::use_cluster(client.clone());
        Self(client)
    }

    pub(crate) async fn close(&self) {
        self.0.close().await;
    }
}

pub(crate) async fn run(env: Environment, command: ClusterCommand) -> anyhow::Result<Exit> {
    match command {
        ClusterCommand::Init { keep_days } => {
            let said = match sprag_cluster::init(&env, keep_days.map(|days| days.0)).await.map_err(plain)? {
                Initialized { from: 0, .. } => "The cluster is ready. Start `sprag worker` on each machine.".into(),
                Initialized { from, to } if from == to => {
                    format!("The cluster's tables are up to date, at version {to}.")
                }
                Initialized { from, to } => format!("Migrated the cluster's tables from version {from} to {to}."),
            };
            terminal::note(PLAIN, &said);
        }
        ClusterCommand::Status { format } => return super::status::print(&env, format).await,
        ClusterCommand::Work { session, drain_seconds } => {
            let observe = |tasks: &sprag_tasks::Tasks| Telemetry::start(tasks.engine()).unwrap_or_default();
            let telemetry = sprag_cluster::work(env, &session, Duration::from_secs(drain_seconds), observe).await?;
            telemetry.unwrap_or_default().flush().await.unwrap_or_else(terminal::warn);
        }
        ClusterCommand::Land => sprag_cluster::land(env, &crate::cwd::folder()?).await?,
    }
    Ok(Exit::Done)
}

/// A second signal ends it at once. Its tasks then finish their drain by themselves.
pub(crate) async fn worker(env: Environment, args: Worker) -> anyhow::Result<Exit> {
    let Worker { slots, label, repository, drain_seconds, metrics } = args;
    let (mut signals, drain) = (StopSignals::listen()?, CancellationToken::new());
    let metrics = match metrics {
        Some(address) => {
            Some(TcpListener::bind(address).await.with_context(|| format!("cannot serve metrics on {address}"))?)
        }
        None => None,
    };
    let offer = Offer { labels: label.into_iter().collect(), repositories: repository.into_iter().collect() };
    let options =
        WorkerOptions { slots: slots.into(), offer, drain_time: Duration::from_secs(drain_seconds.into()), metrics };
    let second_signal = async {
        signals.any().await;
        drain.cancel();
        terminal::note(
            PLAIN,
            &format!("Running commands get {drain_seconds} s to finish. A second signal does not wait."),
        );
        signals.any().await;
    };
    tokio::select! {
        worked = sprag_cluster::run_worker(env, options, drain.cancelled()) => worked.map(|()| Exit::Done).map_err(plain),
        () = second_signal => Ok(Exit::Cancelled),
    }
}

pub(super) fn plain(error: Error) -> anyhow::Error {
    match error {
        Error::NotConfigured | Error::Invalid(_) => UsageError(error.to_string()).into(),
        error => error.into(),
    }
}
