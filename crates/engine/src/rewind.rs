//! Undo and redo. Each is one more entry in the log, and is finished after a crash like any other edit.

use sprag_core::{Change, Event, MessageId, Refusal, Rewind, Session, Turn};
use sprag_workspace::{ApplyError, UndoError};

use crate::error::describe;
use crate::{Error, SessionHandle};

/// What an undo or a redo did.
#[derive(Clone, Debug, PartialEq)]
pub struct Rewound {
    /// The turn that was taken back or restored.
    pub message: MessageId,
    pub changes: Vec<Change>,
    /// The turn ran commands whose changes could not be tracked, and those were left as they are.
    pub untracked: bool,
}

/// An undo or a redo, before it is compared with the disk.
struct Course {
    message: MessageId,
    undone_from: Option<MessageId>,
    /// To be reversed; oldest first.
    batches: Vec<Vec<Change>>,
    untracked: bool,
}

impl SessionHandle {
    /// Takes back the latest turn that is in effect: its files, and its place in the history.
    pub async fn undo(&self) -> Result<Rewound, Error> {
        if self.inspect(|session| !session.has_work() && session.current_turn().is_some()).await? {
            // A held turn may still have a command running, and its changes count too.
            self.cancel().await?;
        }
        self.rewind(|session| {
            let turn = session.turns_in_effect().next_back().ok_or(Error::NothingTo("undo"))?;
            Ok(Course {
                message: turn.id().clone(),
                undone_from: Some(turn.id().clone()),
                batches: turn.changes().map(<[Change]>::to_vec).collect(),
                untracked: is_untracked(turn),
            })
        })
        .await
    }

    /// Takes back the latest undo.
    pub async fn redo(&self) -> Result<Rewound, Error> {
        self.rewind(|session| {
            let Some((Rewind { undone_from: Some(message), changes }, earlier)) = session.undos.split_last() else {
                return Err(Error::NothingTo("redo"));
            };
            Ok(Course {
                message: message.clone(),
                undone_from: earlier.last().and_then(|undo| undo.undone_from.clone()),
                batches: vec![changes.clone()],
                untracked: false,
            })
        })
        .await
    }

    async fn rewind(&self, choose: impl FnOnce(&Session) -> Result<Course, Error>) -> Result<Rewound, Error> {
        let (seq, workspace, Course { message, undone_from, batches, untracked }) = {
            let session = self.journal().latest().await?;
            if session.has_work() || session.current_turn().is_some() {
                return Err(Error::Busy);
            }
            (session.seq, self.engine.workspace(&session.setup.directory)?, choose(&session)?)
        };
        let plan = move || workspace.plan_reverse(&batches.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let changes = tokio::task::spawn_blocking(plan).await?.map_err(|error| {
            let files = match &error {
                UndoError::Conflict { paths } | UndoError::Unkept { paths } => paths.clone(),
                _ => Vec::new(),
            };
            Error::Conflict(Refusal { message: describe(&error), files })
        })?;
        let start = Event::RewindStarted(Rewind { undone_from, changes: changes.clone() });
        self.submit(move |session| if session.seq == seq { Ok(vec![start.clone()]) } else { Err(Error::Busy) }).await?;
        match self.until(|session| session.rewinding.is_none().then(|| session.rewind_refusal.clone())).await? {
            Some(refusal) => Err(Error::Conflict(refusal)),
            None => Ok(Rewound { message, changes, untracked }),
        }
    }

    pub(crate) async fn apply_rewind(&self, rewind: Rewind) -> Result<(), Error> {
        let workspace = self.engine.workspace(&self.journal().lock().await?.setup.directory);
        let apply = move || {
            let workspace = workspace.map_err(|error| Refusal { message: error.to_string(), files: Vec::new() })?;
            workspace.apply(&rewind.changes).map_err(|error| {
                let files = if let ApplyError::Conflict { paths } = &error { paths.clone() } else { Vec::new() };
                Refusal { message: describe(&error), files }
            })
        };
        let refusal = tokio::task::spawn_blocking(apply).await?.err();
        self.journal().append(vec![Event::RewindFinished { refusal }]).await
    }
}

fn is_untracked(turn: &Turn) -> bool {
    turn.calls().any(|call| call.outcome().is_some_and(|outcome| outcome.untracked))
}
