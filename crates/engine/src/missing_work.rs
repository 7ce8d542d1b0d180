//! Holds a resumed turn whose changes have left the workspace, as after a fresh clone or `git stash`.
//!
//! The model would go on as if they were there. Sprag does not put them back itself: a person may have meant to take
//! them out, and the turn's commits and builds could not be put back with them.

use std::collections::BTreeSet;
use std::io;

use sprag_core::{Call, Change, Event, Intent, JournalId, MessageId, MessageKind, Problem, Session, SessionId, Turn};
use sprag_workspace::{Workspace, abridged};

use crate::effects::{self, Source};
use crate::turn_log::TurnLog;
use crate::{Error, SessionHandle};

/// Holds every open turn if this one has just been resumed, and misses some of its work. Returns whether it did.
pub(crate) async fn hold_if_any(session: &SessionHandle, log: TurnLog<'_>) -> Result<bool, Error> {
    // A host's turn is resumed at every step, and its files are the host's business.
    let is_due = |_: &Session, turn: &Turn| {
        turn.is_just_resumed
            && turn.is_due()
            && turn.pending_ending.is_none()
            && turn.message.kind != MessageKind::Hosted
    };
    if !log.inspect(is_due).await? {
        return Ok(false);
    }
    let work = Work::of(session, &log.message.id).await?;
    if work.sources.is_empty() {
        return Ok(false);
    }
    let workspace = session.engine.workspace(session.directory())?;
    let missing = tokio::task::spawn_blocking(move || work.missing_in(&workspace)).await?.map_err(|error| {
        Error::Setup(Problem::caused_by(
            format!("cannot tell whether the turn's changes are still there: {error}"),
            error,
        ))
    })?;
    if missing.is_empty() {
        return Ok(false);
    }
    let reason = format!(
        "its changes to {} are no longer in the workspace. Send a new message, or else put them back",
        abridged(&missing, ", ")
    );
    tracing::warn!(session = %session.id(), "{reason}");
    let hold = |turn: &Turn| Event::TurnHeld { message: turn.id().clone(), reason: Some(reason.clone()) };
    log.record(|session| Ok(session.open_turns().filter(|turn| !turn.is_cancelled()).map(hold).collect())).await?;
    Ok(true)
}

/// What a turn and its subagents have done to the files.
#[derive(Default)]
struct Work {
    sources: Vec<Source>,
    /// Those of edits that may or may not have been made.
    unfinished: Vec<Change>,
    /// Those of the session's earlier turns.
    earlier: Vec<Change>,
}

impl Work {
    async fn of(session: &SessionHandle, message: &MessageId) -> Result<Self, Error> {
        let mut work = Self::default();
        let mut subagents = work.add(&*session.log().lock().await?, message);
        while let Some((subagent, message)) = subagents.pop() {
            // Its session may not have been made yet.
            if let Some(summary) = session.engine.0.store.summary(&subagent).await? {
                subagents.extend(session.engine.handle(&summary).inspect(|it| work.add(it, &message)).await?);
            }
        }
        Ok(work)
    }

    /// Returns the turns of the subagents that have not finished.
    fn add(&mut self, session: &Session, message: &MessageId) -> Vec<(SessionId, MessageId)> {
        let Some(turn) = session.turn(message) else { return Vec::new() };
        let earlier = session.turns_in_effect().take_while(|other| other.id() != message);
        self.earlier.extend(earlier.flat_map(Turn::changes).cloned());
        self.sources.extend(Source::of_turns([turn]).into_iter().filter(|source| !source.is_empty()));
        for call in turn.open_calls() {
            match call.running() {
                Some(Intent::Edit { changes, .. }) => self.unfinished.extend(changes.iter().cloned()),
                Some(Intent::Command { .. }) => {
                    let journal = JournalId { session: session.id.clone(), call: call.id.clone() };
                    self.sources.push(Source::of_open_command(journal, call.started_at.unwrap_or_default()));
                }
                _ => {}
            }
        }
        let turn_of = |call: &Call| Some((call.subagent()?.clone(), MessageId::of_task(&call.id)));
        turn.open_calls().filter_map(turn_of).collect()
    }

    /// Blocks.
    fn missing_in(mut self, workspace: &Workspace) -> io::Result<Vec<String>> {
        self.sources.iter_mut().for_each(|source| source.do_without_lost_journal(workspace));
        let look = || -> io::Result<BTreeSet<String>> {
            let (effects, _) = effects::read(workspace, &self.sources)?;
            workspace.reverted_paths(&effects, &self.earlier, &self.unfinished)
        };
        let first = look()?;
        // A command that is still running may have changed a file between the reading of its journal and the look.
        Ok(if first.is_empty() { Vec::new() } else { first.intersection(&look()?).cloned().collect() })
    }
}
