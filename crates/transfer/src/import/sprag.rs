//! Reads what `sprag session export` writes.

use std::collections::HashMap;

use serde::Deserialize;
use sprag_core::{
    ArtifactId, BrokenLog, EVENT_VERSION, Ending, Event, Millis, Proposal, Record, Session, SessionId, json_values,
};
use sprag_engine::PastTurn;

use super::error::{MAX_TURNS, ReadError};
use super::session::PastSession;
use super::values::{Bounded, Keeps, MAX_ITEM_VALUES, check_values};
use crate::format::EXPORT_VERSION;

/// The export, its list of sessions, a session and its list of events.
const EVENT_DEPTH: usize = 4;

#[derive(Deserialize)]
struct Versions {
    version: u32,
    #[serde(default)]
    event_version: u32,
}

#[derive(Deserialize)]
struct Export {
    sessions: Bounded<Log>,
}

#[derive(Deserialize)]
struct Log {
    id: SessionId,
    events: Bounded<ExportedEvent>,
    artifacts: HashMap<ArtifactId, Option<String>>,
}

#[derive(Deserialize)]
struct ExportedEvent {
    seq: u64,
    #[serde(flatten)]
    event: Event,
    created_at: Millis,
}

impl Keeps for Log {
    fn kept_values(&self) -> usize {
        self.events.kept_values
    }
}

impl Keeps for ExportedEvent {
    fn kept_values(&self) -> usize {
        self.event.kept_values()
    }
}

/// A log as it stands, with its open turns.
pub(crate) struct FoldedLog {
    pub session: Session,
    pub artifacts: HashMap<ArtifactId, String>,
}

pub(super) fn read(json: &[u8]) -> Result<Vec<PastSession>, ReadError> {
    read_logs(json)?.into_iter().map(|log| past(log).map_err(ReadError::BrokenLog)).collect()
}

pub(crate) fn read_logs(json: &[u8]) -> Result<Vec<FoldedLog>, ReadError> {
    let Versions { version, event_version } = serde_json::from_slice(json).map_err(ReadError::WrongShape)?;
    if version > EXPORT_VERSION || event_version > EVENT_VERSION {
        return Err(ReadError::Newer);
    }
    check_values(json, EVENT_DEPTH)?;
    let Export { sessions } = serde_json::from_slice(json).map_err(ReadError::WrongShape)?;
    sessions.into_items()?.into_iter().map(fold).collect()
}

fn fold(Log { id, events, artifacts }: Log) -> Result<FoldedLog, ReadError> {
    let events = events.into_items()?;
    if events.iter().filter(|it| matches!(it.event, Event::MessageAccepted(_))).count() > MAX_TURNS {
        return Err(ReadError::TooManyTurns);
    }
    if events.iter().any(|it| argument_values(&it.event) > MAX_ITEM_VALUES) {
        return Err(ReadError::TooManyValues);
    }
    let record = |ExportedEvent { seq, event, created_at }| Record { session_id: id.clone(), seq, event, created_at };
    let mut records = events.into_iter().map(record);
    let mut session = Session::begin(&records.next().ok_or(ReadError::NoEvents)?).map_err(ReadError::BrokenLog)?;
    records.try_for_each(|record| session.apply(&record)).map_err(ReadError::BrokenLog)?;
    Ok(FoldedLog { session, artifacts: artifacts.into_iter().filter_map(|(id, text)| Some((id, text?))).collect() })
}

/// A call's arguments are JSON inside a string, which is parsed whenever the call is shown.
fn argument_values(event: &Event) -> usize {
    let values = |call: &Proposal| json_values(call.arguments.as_bytes());
    match event {
        Event::MessageAccepted(message) => message.user_call.iter().map(values).sum(),
        Event::StepFinished { reply, .. } => reply.proposals().map(values).sum(),
        _ => 0,
    }
}

/// Cancels the turns that the log leaves open.
fn past(FoldedLog { mut session, artifacts }: FoldedLog) -> Result<PastSession, BrokenLog> {
    while let Some(closing) = session.current_turn().map(|turn| turn.close(Ending::Cancelled)) {
        for event in closing {
            session.apply_next(event, session.updated_at)?;
        }
    }
    let turns = session.turns.iter().filter_map(PastTurn::of).collect();
    let Session { id, setup, title, created_at, updated_at, .. } = session;
    Ok(PastSession { id, parent: setup.lineage.map(|it| it.parent), title, created_at, updated_at, turns, artifacts })
}
