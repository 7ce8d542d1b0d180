//! Servers with OpenCode's routes as agents, attached to or managed.

mod client;
mod conversation;
mod events;
mod managed;
mod reported;
mod session;
mod transcript;
mod turn;

pub use managed::new_password;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use sprag_engine::Environment;
use url::Url;

use self::client::Client;
pub(crate) use self::conversation::{Conversation, SERVER_FILES, SPRAG_FILES};
use self::managed::Managed;
use crate::retry::AttemptError;

pub(crate) struct Servers {
    env: Environment,
    managed: HashMap<PathBuf, Managed>,
}

impl Servers {
    pub(crate) fn new(env: Environment) -> Self {
        Self { env, managed: HashMap::new() }
    }

    pub(crate) fn attached<'a>(&'a mut self, url: &'a Url) -> Conversation<'a> {
        Conversation::new(Server::Attached(url, &self.env))
    }

    pub(crate) fn managed(&mut self, program: &Path) -> Conversation<'_> {
        let managed = self.managed.entry(program.into()).or_insert_with(|| Managed::new(program));
        Conversation::new(Server::Managed(managed, &self.env))
    }

    pub(crate) async fn shutdown(&mut self) {
        join_all(self.managed.values_mut().map(Managed::stop)).await;
    }
}

enum Server<'a> {
    Attached(&'a Url, &'a Environment),
    Managed(&'a mut Managed, &'a Environment),
}

impl Server<'_> {
    /// A client of a server that has just answered.
    async fn reach(&mut self) -> Result<Client, AttemptError> {
        match self {
            Self::Managed(managed, env) => managed.reach(env).await,
            Self::Attached(url, env) => {
                let login = env.server_password().map(|password| (env.server_username().into(), password.into()));
                let mut client = Client::new(env, url, login)?;
                client.check_health().await?;
                Ok(client)
            }
        }
    }
}
