//! Reads what `sprag session export` writes.

use std::collections::HashMap;

use serde::Deserialize;
use sprag_core::{ArtifactId, BrokenLog, EVENT_VERSION, Ending, Event, Millis, Record, Session, SessionId};
use sprag_engine::PastTurn;

use super::error::{MAX_TURNS, ReadError};
use super::session::PastSession;
use crate::format::EXPORT_VERSION;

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
    events: Vec<ExportedEvent>,
    artifacts: HashMap<ArtifactId, Option<String>>,
}

#[derive(Deserialize)]
struct ExportedEvent {
    seq: u64,
    #[serde(flatten)]
    event: Event,
    created_at: Millis,
}

pub(super) fn read(json: &[u8]) -> Result<Vec<PastSession>, ReadError> {
    let Versions { version, event_version } = serde_json::from_slice(json).map_err(ReadError::WrongShape)?;
    if version > EXPORT_VERSION || event_version > EVENT_VERSION {
        return Err(ReadError::Newer);
    }
    let Export { sessions } = serde_json::from_slice(json).map_err(ReadError::WrongShape)?;
    sessions.into_iter().map(session).collect()
}

fn session(Log { id, events, artifacts }: Log) -> Result<PastSession, ReadError> {
    if events.iter().filter(|it| matches!(it.event, Event::MessageAccepted(_))).count() > MAX_TURNS {
        return Err(ReadError::TooManyTurns);
    }
    let record = |ExportedEvent { seq, event, created_at }| Record { session_id: id.clone(), seq, event, created_at };
    let mut records = events.into_iter().map(record);
    let session = fold(&records.next().ok_or(ReadError::NoEvents)?, records).map_err(ReadError::BrokenLog)?;
    let turns = session.turns.iter().filter_map(PastTurn::of).collect();
    let artifacts = artifacts.into_iter().filter_map(|(id, text)| Some((id, text?))).collect();
    let Session { id, setup, title, created_at, updated_at, .. } = session;
    Ok(PastSession { id, parent: setup.lineage.map(|it| it.parent), title, created_at, updated_at, turns, artifacts })
}

/// Folds a log, and cancels the turns that it leaves open.
fn fold(first: &Record, mut rest: impl Iterator<Item = Record>) -> Result<Session, BrokenLog> {
    let mut session = Session::begin(first)?;
    rest.try_for_each(|record| session.apply(&record))?;
    while let Some(closing) = session.current_turn().map(|turn| turn.close(Ending::Cancelled)) {
        for event in closing {
            session.apply_next(event, session.updated_at)?;
        }
    }
    Ok(session)
}
