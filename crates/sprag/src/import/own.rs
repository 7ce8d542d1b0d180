//! Reads what `sprag session export` writes.

use std::collections::HashMap;

use anyhow::{anyhow, ensure};
use serde::Deserialize;
use sprag_core::{ArtifactId, EVENT_VERSION, Event, Millis, Record, SessionId};
use sprag_engine::{Error, PastSession};

use super::decode;
use crate::export::EXPORT_VERSION;

#[derive(Deserialize)]
struct Versions {
    version: u32,
    #[serde(default)]
    event_version: u32,
}

#[derive(Deserialize)]
struct Export {
    sessions: Vec<Log>,
}

#[derive(Deserialize)]
struct Log {
    id: SessionId,
    events: Vec<Entry>,
    artifacts: HashMap<ArtifactId, Option<String>>,
}

#[derive(Deserialize)]
struct Entry {
    seq: u64,
    #[serde(flatten)]
    event: Event,
    created_at: Millis,
}

pub(super) fn read(json: &[u8]) -> anyhow::Result<Vec<PastSession>> {
    let Versions { version, event_version } = decode(json)?;
    ensure!(version <= EXPORT_VERSION && event_version <= EVENT_VERSION, "a newer Sprag wrote it; upgrade this one");
    decode::<Export>(json)?.sessions.into_iter().map(session).collect()
}

fn session(Log { id, events, artifacts }: Log) -> anyhow::Result<PastSession> {
    let record = |Entry { seq, event, created_at }| Record { session_id: id.clone(), seq, event, created_at };
    let records: Vec<_> = events.into_iter().map(record).collect();
    let artifacts = artifacts.into_iter().filter_map(|(id, text)| Some((id, text?))).collect();
    PastSession::of(&records, artifacts).map_err(|error| match error {
        Error::BrokenLog(broken) => anyhow!("{broken}; export it again"),
        error => error.into(),
    })
}
