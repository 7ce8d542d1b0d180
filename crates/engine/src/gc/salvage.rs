//! Makes sessions of the logs that are left in a damaged database.

use std::sync::Arc;

use sprag_config::Environment;
use sprag_core::{Ending, Event, Outcome, Record, RewindRefusal, Session};
use sprag_store::{Rebuilt, Salvaged};

use crate::Error;
use crate::log::append_of;

/// Copies every session that can be read to a new database, and keeps the damaged one beside it.
pub fn salvage(env: &Environment) -> Result<Salvaged, Error> {
    Ok(sprag_store::salvage(&env.data_dir()?, rebuild)?)
}

fn rebuild(mut records: Vec<Arc<Record>>, last_seq: Option<u64>) -> Option<Rebuilt> {
    let mut session = Session::begin(records.first()?).ok()?;
    if let Some(fitting) = records[1..].iter().position(|record| session.apply(record).is_err()) {
        records.truncate(1 + fitting);
        return rebuild(records, last_seq);
    }
    let is_whole = last_seq == Some(session.seq);
    if !is_whole {
        for event in closing(&session) {
            records.push(session.apply_next(event, session.updated_at).ok()?);
        }
    }
    Some(Rebuilt { append: append_of(&session, records), is_whole })
}

/// Work that looks unfinished may have been done in the part that is lost, so it must never resume.
fn closing(session: &Session) -> Vec<Event> {
    let message = "the record of this undo or redo was lost; check the files".to_owned();
    let refusal = Some(RewindRefusal { message, files: Vec::new() });
    let rewind = session.rewinding.is_some().then_some(Event::RewindFinished { refusal });
    let mut events: Vec<_> = session.open_turns().flat_map(|turn| turn.close(Ending::Cancelled)).collect();
    for event in &mut events {
        // Even a call that had not begun by then may have run.
        if let Event::CallFinished { outcome, .. } = event {
            *outcome = Outcome::unknown();
        }
    }
    rewind.into_iter().chain(events).collect()
}
