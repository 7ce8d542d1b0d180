//! A store whose logs are copies of another's, which several machines share.
//!
//! An append commits there first, so that one decides who wins. A log is copied when it is first read, and lists are
//! never copied.

use std::convert::Infallible;
use std::pin::Pin;
use std::time::Duration;

use sprag_core::{ArtifactId, SessionId, Summary};

use crate::reads::{self, Head};
use crate::writes::{Encoded, Write};
use crate::{Append, Page, Query, Store, StoreError};

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// Each method is as the [`Store`]'s of that name.
pub trait Primary: Send + Sync {
    fn append<'a>(&'a self, appends: &'a [&'a Append]) -> Pending<'a, ()>;
    /// All that comes after a `seq`.
    fn read<'a>(&'a self, session: &'a SessionId, after: u64) -> Pending<'a, Pulled>;
    fn summary<'a>(&'a self, session: &'a SessionId) -> Pending<'a, Option<Summary>>;
    /// All of them, and perhaps some that the query leaves out.
    fn sessions<'a>(&'a self, query: &'a Query) -> Pending<'a, Vec<Summary>>;
    fn session_by_key<'a>(&'a self, key: &'a str) -> Pending<'a, Option<SessionId>>;
    fn artifact<'a>(&'a self, session: &'a SessionId, id: &'a ArtifactId) -> Pending<'a, Option<Vec<u8>>>;
    fn delete<'a>(&'a self, session: &'a SessionId) -> Pending<'a, ()>;
    /// Those that it has of the copies for undo.
    fn copies<'a>(&'a self, session: &'a SessionId, ids: &'a [sprag_core::ContentId]) -> Pending<'a, Vec<Vec<u8>>>;
}

pub enum Pulled {
    NoSession,
    Nothing,
    Events(Box<Append>),
}

impl Store {
    /// Copies what others add to the logs that somebody here follows.
    pub async fn keep_current(&self, every: Duration) -> Infallible {
        loop {
            tokio::time::sleep(every).await;
            for session in self.feeds().sessions() {
                // Whoever reads or writes next is told what is wrong.
                let _ = self.pull(&session).await;
            }
        }
    }

    /// The contents of an artifact that another machine has made. `None` unless this is a replica.
    pub async fn artifact(&self, session: &SessionId, id: &ArtifactId) -> Result<Option<Vec<u8>>, StoreError> {
        let Some(primary) = self.primary() else { return Ok(None) };
        primary.artifact(session, id).await
    }

    /// Does nothing unless this is a replica.
    pub(crate) async fn pull(&self, session: &SessionId) -> Result<(), StoreError> {
        let Some(primary) = self.primary() else { return Ok(()) };
        while let Head::At(seq) = self.head(session).await? {
            let copied = match primary.read(session, seq).await? {
                Pulled::NoSession if seq > 0 => self.delete_here(session).await,
                Pulled::NoSession | Pulled::Nothing => Ok(()),
                Pulled::Events(append) => self.writer().submit(Write::Append(vec![Encoded::new(*append)?])).await,
            };
            if !matches!(copied, Err(StoreError::Conflict)) {
                return copied;
            }
        }
        Ok(())
    }

    pub(crate) async fn append_through(&self, primary: &dyn Primary, mut all: Vec<Encoded>) -> Result<(), StoreError> {
        let sessions = Vec::from_iter(all.iter().map(|encoded| encoded.append.summary.id.clone()));
        let appends = Vec::from_iter(all.iter().map(|encoded| &encoded.append));
        let committed = primary.append(&appends).await;
        // They can be copied again after a loss of power.
        all.iter_mut().for_each(|encoded| encoded.append.sync = false);
        let is_copied = committed.is_ok() && self.writer().submit(Write::Append(all)).await.is_ok();
        if !is_copied && matches!(committed, Ok(()) | Err(StoreError::Conflict)) {
            for session in &sessions {
                self.pull(session).await?;
            }
        }
        committed
    }

    /// Copies for undo that another machine has made. None unless this is a replica.
    pub async fn copies(&self, session: &SessionId, ids: &[sprag_core::ContentId]) -> Result<Vec<Vec<u8>>, StoreError> {
        let Some(primary) = self.primary() else { return Ok(Vec::new()) };
        primary.copies(session, ids).await
    }

    pub(crate) async fn head(&self, session: &SessionId) -> Result<Head, StoreError> {
        let session = session.clone();
        self.query(move |db| reads::head(db, &session)).await
    }
}

pub(crate) async fn page(primary: &dyn Primary, query: &Query) -> Result<Page, StoreError> {
    let mut sessions = primary.sessions(query).await?;
    let fits = |wanted: &Option<String>, own: Option<&String>| wanted.is_none() || wanted.as_ref() == own;
    sessions.retain(|it| fits(&query.principal, it.principal.as_ref()) && fits(&query.directory, Some(&it.directory)));
    sessions.sort_by_key(|summary| std::cmp::Reverse(summary.updated_at));
    Ok(Page { sessions, next: None })
}
