//! Undo and redo. Each is one more entry in the log, and is finished after a crash like any other edit.

use sprag_core::{Change, Event, MessageId, Refusal, Rewind, Session, Turn, Version};
use sprag_workspace::{ApplyError, UndoError};

use crate::error::describe;
use crate::{Error, SessionHandle};

/// Past this, `diffs` names files without their patches, and `texts` gives none.
const MAX_DIFFS_BYTES: usize = 4 << 20;

/// What an undo or a redo did.
#[derive(Clone, Debug, PartialEq)]
pub struct Rewound {
    /// The turn that was taken back or restored.
    pub message: MessageId,
    pub changes: Vec<Change>,
    /// The turn ran commands whose changes could not be tracked, and those were left as they are.
    pub untracked: bool,
    /// Files that the turn created, but that were too large to keep for a redo, and so were left.
    pub left: Vec<String>,
}

/// What the agent has done to one file, all told.
#[derive(Clone, Debug, PartialEq)]
pub struct FileDiff {
    pub change: Change,
    /// A unified diff.
    pub patch: String,
}

/// An undo or a redo, before it is compared with the disk.
struct Course {
    message: MessageId,
    undone_from: Option<MessageId>,
    /// To be reversed; oldest first.
    batches: Vec<Vec<Change>>,
    untracked: bool,
}

impl Course {
    /// Takes back the turns in effect from `message` on.
    fn undo(session: &Session, message: &MessageId) -> Self {
        let turns: Vec<_> = session.turns_in_effect().skip_while(|turn| turn.id() != message).collect();
        Self {
            message: message.clone(),
            undone_from: Some(message.clone()),
            batches: turns.iter().map(|turn| turn.changes().cloned().collect()).collect(),
            untracked: turns.iter().any(|turn| turn.has_untracked_changes()),
        }
    }

    /// Takes back all undos but the first `kept`.
    fn redo(session: &Session, kept: usize) -> Result<Self, Error> {
        let message = session.undone_from().ok_or(Error::NothingTo("redo"))?.clone();
        let (kept, redone) = session.undos.split_at(kept);
        let batches = redone.iter().map(|undo| undo.changes.clone()).collect();
        Ok(Self {
            message,
            undone_from: kept.last().and_then(|undo| undo.undone_from.clone()),
            batches,
            untracked: false,
        })
    }
}

impl SessionHandle {
    /// Takes back the latest turn that is in effect: its files, and its place in the history.
    pub async fn undo(&self) -> Result<Rewound, Error> {
        self.rewind(|session| {
            let latest = session.turns_in_effect().next_back().ok_or(Error::NothingTo("undo"))?;
            Ok(Course::undo(session, latest.id()))
        })
        .await
    }

    /// Takes back the latest undo.
    pub async fn redo(&self) -> Result<Rewound, Error> {
        self.rewind(|session| Course::redo(session, session.undos.len().saturating_sub(1))).await
    }

    /// Undoes and redoes until `message` is the first turn that is undone, or with `None`, until none is.
    pub async fn rewind_to(&self, message: Option<&MessageId>) -> Result<(), Error> {
        // The undos that reach no further back than the goal stand.
        let standing = |session: &Session| {
            let place =
                |id: Option<&MessageId>| id.and_then(|id| session.turn(id)).map_or(u64::MAX, |turn| turn.accepted_seq);
            session.undos.iter().take_while(|undo| place(undo.undone_from.as_ref()) >= place(message)).count()
        };
        if self.inspect(|session| standing(session) < session.undos.len()).await? {
            self.rewind(|session| Course::redo(session, standing(session))).await?;
        }
        match message {
            Some(message) if self.inspect(|session| session.undone_from() != Some(message)).await? => {
                self.rewind(|session| Ok(Course::undo(session, message))).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    /// The net change to each file in the turns that `wanted` picks.
    pub async fn diffs(&self, wanted: impl Fn(&Turn) -> bool) -> Result<Vec<FileDiff>, Error> {
        let net = sprag_core::net(
            self.journal().lock().await?.turns.iter().filter(|turn| wanted(turn)).flat_map(Turn::changes),
        );
        if net.is_empty() {
            return Ok(Vec::new());
        }
        let workspace = self.engine.workspace(self.directory())?;
        let mask = self.mask();
        let mut room = MAX_DIFFS_BYTES;
        let diff = move |change: Change| {
            let mut patch = if room == 0 { String::new() } else { workspace.diff(std::slice::from_ref(&change)) };
            mask.hide(&mut patch);
            room = room.saturating_sub(patch.len());
            FileDiff { change, patch }
        };
        Ok(tokio::task::spawn_blocking(move || net.into_iter().map(diff).collect()).await?)
    }

    /// Each file's text before and after its change, where it exists. `None` unless all are text, and small enough.
    pub async fn texts(&self, changes: &[Change]) -> Result<Option<Vec<[Option<String>; 2]>>, Error> {
        if changes.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let workspace = self.engine.workspace(self.directory())?;
        let mask = self.mask();
        let (changes, mut room) = (changes.to_vec(), MAX_DIFFS_BYTES);
        let mut text = move |version: &Version| {
            if *version == Version::Absent {
                return Some(None);
            }
            let mut text = workspace.text_of(version)?;
            room = room.checked_sub(text.len())?;
            mask.hide(&mut text);
            Some(Some(text))
        };
        let texts = move || changes.iter().map(|change| Some([text(&change.before)?, text(&change.after)?])).collect();
        Ok(tokio::task::spawn_blocking(texts).await?)
    }

    async fn rewind(&self, choose: impl FnOnce(&Session) -> Result<Course, Error>) -> Result<Rewound, Error> {
        if self.inspect(|session| !session.has_work() && session.current_turn().is_some()).await? {
            // A held turn may still have a command running, and its changes count too.
            self.cancel().await?;
        }
        let (seq, workspace, Course { message, undone_from, batches, untracked }) = {
            let session = self.journal().latest().await?;
            if session.has_work() || session.current_turn().is_some() {
                return Err(Error::Busy);
            }
            (session.seq, self.engine.workspace(&session.setup.directory)?, choose(&session)?)
        };
        let left = sprag_workspace::left_by_undo(&batches.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let plan = move || workspace.plan_reverse(&batches.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let changes = tokio::task::spawn_blocking(plan).await?.map_err(|error| {
            let files = match &error {
                UndoError::Conflict { paths } | UndoError::Unkept { paths, .. } => paths.clone(),
                _ => Vec::new(),
            };
            Error::Conflict(Refusal { message: describe(&error), files })
        })?;
        let start = Event::RewindStarted(Rewind { undone_from, changes: changes.clone() });
        self.submit(move |session| if session.seq == seq { Ok(vec![start.clone()]) } else { Err(Error::Busy) }).await?;
        match self.until(|session| session.rewinding.is_none().then(|| session.rewind_refusal.clone())).await? {
            Some(refusal) => Err(Error::Conflict(refusal)),
            None => Ok(Rewound { message, changes, untracked, left }),
        }
    }

    pub(crate) async fn apply_rewind(&self, rewind: Rewind) -> Result<(), Error> {
        let workspace = self.engine.workspace(self.directory());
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
