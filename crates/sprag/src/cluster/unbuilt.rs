//! What stands in for the cluster in a build without it.

use sprag_engine::Environment;
use sprag_tasks::NOT_BUILT;

use super::args::{ClusterCommand, Worker};
use crate::doctor::Finding;
use crate::exit::{Exit, UsageError};

pub(crate) struct Client;

impl Client {
    pub(crate) fn install() -> Self {
        Self
    }

    pub(crate) async fn close(&self) {}
}

pub(crate) async fn run(_: Environment, _: ClusterCommand) -> anyhow::Result<Exit> {
    Err(UsageError(NOT_BUILT.into()).into())
}

pub(crate) async fn worker(_: Environment, _: Worker) -> anyhow::Result<Exit> {
    Err(UsageError(NOT_BUILT.into()).into())
}

pub(crate) async fn findings(_: &Environment) -> Vec<Finding> {
    vec![Finding::broken(format!("a cluster is configured, but {NOT_BUILT}"))]
}
