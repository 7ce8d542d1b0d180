//! The two servers together, and the one thing that takes both: telling Temporal of the work in PostgreSQL.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use sprag_config::{ClusterSettings, Environment};
use sprag_core::{SessionId, describe};
use temporalio_client::envconfig::LoadClientConfigProfileOptions;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::schedules::{CreateScheduleOptions, ScheduleAction, ScheduleError, ScheduleSpec};
use temporalio_client::tonic::IntoRequest;
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, WorkflowStartOptions, tonic};
use temporalio_common::envconfig::load_client_config_profile;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;
use tokio::sync::OnceCell;

use crate::Error;
use crate::postgres::{Outage, Postgres, Row};
use crate::workflow::{MAX_STEP_TIME, SweepWorkflow, TaskWorkflow};

const TEMPORAL_TIMEOUT: Duration = Duration::from_secs(10);
const PARALLEL_SIGNALS: usize = 16;
const SWEEP_EVERY: Duration = Duration::from_secs(15);

pub(crate) struct Servers {
    pub(crate) postgres: Postgres,
    pub(crate) temporal_address: String,
    pub(crate) namespace: String,
    options: ConnectionOptions,
    temporal: OnceCell<Client>,
    prefix: OnceCell<String>,
}

impl Servers {
    /// Connects to neither yet.
    pub(crate) fn new(env: &Environment, outage: Outage) -> Result<Self, Error> {
        let settings = ClusterSettings::load(env)?;
        sprag_config::set_up_tls();
        let postgres = Postgres::new(settings.postgres_url.as_ref().ok_or(Error::NotConfigured)?, outage)?;
        let invalid = |cause| Error::Invalid(format!("the TEMPORAL_ variables cannot be used: {}", describe(&cause)));
        let variables: HashMap<_, _> = env.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let from_variables = LoadClientConfigProfileOptions::builder().disable_file(true).build();
        let mut profile = load_client_config_profile(from_variables, Some(&variables)).map_err(invalid)?;
        let temporal_address = settings
            .temporal_address
            .ok_or(Error::Invalid("a cluster needs Temporal too; set TEMPORAL_ADDRESS to its HOST:PORT".into()))?;
        profile.address = Some(temporal_address.clone());
        profile.api_key = settings.temporal_api_key.map(|key| key.expose().into());
        let options = ConnectionOptions::try_from(profile).map_err(invalid)?;
        let namespace = settings.temporal_namespace.unwrap_or("default".into());
        Ok(Self { postgres, temporal_address, namespace, options, temporal: OnceCell::new(), prefix: OnceCell::new() })
    }

    /// The task queue of the workflows, and how all other names in Temporal start.
    pub(crate) async fn prefix(&self) -> Result<&str, Error> {
        let read = async || {
            let id = self.postgres.value::<String>("SELECT id FROM sprag.cluster", &[]).await?;
            Ok::<_, Error>(format!("sprag-{}", id.ok_or(Error::NotInitialized)?))
        };
        Ok(self.prefix.get_or_try_init(read).await?)
    }

    pub(crate) async fn temporal(&self) -> Result<&Client, Error> {
        self.temporal.get_or_try_init(|| self.connect_to_temporal()).await
    }

    /// A new connection, which proves that it answers now.
    pub(crate) async fn connect_to_temporal(&self) -> Result<Client, Error> {
        let connection = self.within_time(Connection::connect(self.options.clone())).await?;
        Client::new(connection, ClientOptions::new(&*self.namespace).build()).map_err(|it| self.temporal_error(&it))
    }

    /// Fails unless it answers, and has the namespace.
    pub(crate) async fn check_temporal(&self) -> Result<(), Error> {
        let request = DescribeNamespaceRequest { namespace: self.namespace.clone(), ..Default::default() };
        let mut client = self.temporal().await?.clone();
        self.within_time(client.describe_namespace(request.into_request())).await.map(drop)
    }

    /// Signals, with a start if need be, the workflows of these rows of `session, wakes`.
    pub(crate) async fn wake(&self, rows: &[Row]) -> Result<(), Error> {
        if rows.is_empty() {
            return Ok(());
        }
        let (client, prefix) = (self.temporal().await?, self.prefix().await?);
        let sessions = rows.iter().map(|row| row.parse(0)).collect::<Result<Vec<SessionId>, _>>()?;
        let wakes = rows.iter().map(|row| row.get(1)).collect::<Result<Vec<i64>, _>>()?;
        let signal = |session: SessionId| async move {
            let options =
                WorkflowStartOptions::new(prefix, format!("{prefix}-{session}")).task_timeout(MAX_STEP_TIME).build();
            let signal = client.signal_with_start_workflow(TaskWorkflow::run, session, TaskWorkflow::wake, (), options);
            self.within_time(signal).await.map(drop)
        };
        stream::iter(sessions.clone()).map(signal).buffer_unordered(PARALLEL_SIGNALS).try_collect::<()>().await?;
        let sql = "UPDATE sprag.tasks SET signalled = greatest(signalled, done.wakes)
                   FROM unnest($1, $2) AS done (session, wakes) WHERE tasks.session = done.session";
        // If this is lost, the sweep signals them again, which does no harm.
        let _ = self.postgres.query(sql, &[&Vec::from_iter(sessions.iter().map(SessionId::as_str)), &wakes]).await;
        Ok(())
    }

    /// Makes the schedule of the sweep, unless Temporal has it. A Temporal that lacks it may have lost its workflows
    /// too, so all tasks with work are then due for a signal.
    pub(crate) async fn ensure_schedule(&self) -> Result<(), Error> {
        let (client, prefix) = (self.temporal().await?, self.prefix().await?);
        let id = format!("{prefix}-sweep");
        let action = ScheduleAction::start_workflow(SweepWorkflow::run, (), prefix, &*id);
        let options = CreateScheduleOptions::builder().action(action).spec(ScheduleSpec::from_interval(SWEEP_EVERY));
        let create = async {
            match client.create_schedule(&*id, options.build()).await {
                Err(ScheduleError::Rpc(status)) if status.code() == tonic::Code::AlreadyExists => Ok(false),
                created => created.map(|_| true),
            }
        };
        if self.within_time(create).await? {
            self.postgres.query("UPDATE sprag.tasks SET wakes = wakes + 1 WHERE demand <> 'never'", &[]).await?;
        }
        Ok(())
    }

    pub(crate) async fn within_time<T, E: std::error::Error + 'static>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        match tokio::time::timeout(TEMPORAL_TIMEOUT, call).await {
            Ok(answer) => answer.map_err(|cause| self.temporal_error(&cause)),
            Err(_) => Err(self.temporal_error(&std::io::Error::other("it does not answer"))),
        }
    }

    pub(crate) fn temporal_error(&self, cause: &(dyn std::error::Error + 'static)) -> Error {
        let innermost = std::iter::successors(Some(cause), |it| it.source()).last().unwrap_or(cause);
        let detail =
            innermost.downcast_ref().map_or_else(|| innermost.to_string(), |it: &tonic::Status| it.message().into());
        Error::Temporal { address: self.temporal_address.clone(), detail: detail.trim_end_matches('.').into() }
    }
}
