//! Undo and redo. Each is one more entry in the log, and is finished after a crash like any other edit.

use std::collections::BTreeSet;
use std::sync::Arc;

use sprag_core::{
    Call, CallId, Change, Delivery, Event, Job, JournalId, MessageId, Millis, Rewind, RewindRefusal, RewindRequest,
    Session, Task, TaskEnding, TaskEvent, Turn, describe,
};
use sprag_process::shortage;
use sprag_workspace::{
    ApplyError, Effects, Entry, MAX_LISTED_CHANGES, Reversal, Unattributed, UndoError, Workspace, abridged,
    has_git_part,
};

use crate::effects::{self, Source};
use crate::{Error, SessionHandle, clock, job_call};

const MAX_REFUSAL_CHARS: usize = 4000;

/// What an undo or a redo did.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Rewound {
    /// The turn that was taken back or restored.
    pub message: MessageId,
    pub changes: Vec<Change>,
    /// How many more files it changed, git's own among them.
    pub unlisted: u64,
    /// The turn ran commands whose changes could not be tracked, and those were left as they are.
    pub untracked: bool,
    /// Files that the turn created, but that were too large to keep for a redo, and so were left.
    pub left: Vec<String>,
    /// Files that were left because somebody else may have made their changes.
    pub unattributed: Vec<String>,
    /// Files that git ignores, and that were left because they have been changed again since.
    pub changed_since: Vec<String>,
    /// Build and dependency folders that the turn wrote to, and repositories that it made. Undo never touches those.
    pub skipped: Vec<String>,
    /// It left something that it would have taken back, had it known enough. An imported turn has no files to take back.
    pub is_partial: bool,
}

impl Rewound {
    /// What it left, and why, one sentence each.
    pub fn omissions(&self) -> Vec<String> {
        let left = |paths: &[String], why: &str| {
            (!paths.is_empty()).then(|| format!("Left {}: {why}.", abridged(paths, ", ")))
        };
        let untracked = "What some of its commands changed could not be tracked, and is left as it is.";
        let sentences = [
            left(&self.unattributed, "changed while a command ran, but perhaps by somebody else"),
            left(&self.changed_since, "ignored by git, and changed again since"),
            left(&self.left, "too large to keep a copy of"),
            (self.untracked && self.is_partial).then(|| untracked.into()),
            left(&self.skipped, "undo neither takes back nor restores build folders and new repositories"),
        ];
        sentences.into_iter().flatten().collect()
    }
}

/// What an undo or a redo is to reverse, as the log has it.
#[derive(Clone)]
struct Target {
    message: MessageId,
    undone_from: Option<MessageId>,
    /// Set for a redo.
    kept_undos: Option<usize>,
    /// To be reversed; oldest first.
    sources: Vec<Source>,
    untracked: bool,
    is_imported: bool,
    /// The commits that the turns took out of git's stash.
    unstashed: Vec<String>,
    began: Millis,
    /// The jobs of the turns that are taken back.
    jobs: Vec<u32>,
}

impl Target {
    /// Takes back the turns in effect from `message` on.
    fn undo(session: &Session, message: &MessageId) -> Self {
        let turns: Vec<_> = session.turns_in_effect().skip_while(|turn| turn.id() != message).collect();
        let calls = || turns.iter().flat_map(|turn| turn.calls());
        let is_undone = |job: &Job| turns.iter().any(|it| *it.id() == job.turn);
        // What typed text has done is in the job's journal, which belongs to the turn that started the job.
        let types_into_older_job = calls().filter_map(|it| job_call::typed_into(session, it)).any(|it| !is_undone(it));
        Self {
            message: message.clone(),
            undone_from: Some(message.clone()),
            kept_undos: None,
            sources: Source::of_turns(turns.iter().copied()),
            untracked: types_into_older_job || turns.iter().any(|turn| turn.has_untracked_changes()),
            is_imported: turns
                .iter()
                .all(|turn| session.turns[..session.imported_turns].iter().any(|it| it.id() == turn.id())),
            unstashed: calls().filter_map(Call::outcome).flat_map(|outcome| outcome.files.unstashed.clone()).collect(),
            began: calls().find_map(|call| call.started_at).unwrap_or_default(),
            jobs: session.running_jobs().filter(|job| is_undone(job)).map(|job| job.id).collect(),
        }
    }

    fn undo_latest(session: &Session) -> Result<Self, Error> {
        let latest = session.turns_in_effect().next_back().ok_or(Error::NothingTo("undo"))?;
        Ok(Self::undo(session, latest.id()))
    }

    /// Takes back all undos but the first `kept`.
    fn redo(session: &Session, kept: usize) -> Result<Self, Error> {
        let message = session.undone_from().ok_or(Error::NothingTo("redo"))?.clone();
        let (kept, redone) = session.undos.split_at_checked(kept).ok_or(Error::NothingTo("redo"))?;
        Ok(Self {
            message,
            undone_from: kept.last().and_then(|undo| undo.undone_from.clone()),
            kept_undos: Some(kept.len()),
            sources: redone.iter().map(Source::of_rewind).collect(),
            untracked: false,
            is_imported: false,
            unstashed: Vec::new(),
            began: Millis(0),
            jobs: Vec::new(),
        })
    }

    /// Changes nothing in the workspace.
    async fn plan(&self, workspace: &Arc<Workspace>, unattributed: Unattributed) -> Result<(Effects, Reversal), Error> {
        let (target, workspace) = (self.clone(), workspace.clone());
        let plan = move || {
            let (effects, branches) = effects::read(&workspace, &target.sources).map_err(|error| {
                refusal(format!("the record of those changes is no longer kept ({error}), so nothing was changed"))
            })?;
            let branch = shortage::check(|| workspace.branch()).map_err(|error| {
                refusal(format!("the branch cannot be read ({error}), so nothing was changed; try again"))
            })?;
            if let Some(now) = branch
                && let Some(then) = branches.iter().find(|then| **then != now)
            {
                return Err(refusal(format!(
                    "those changes were made on {then}, and the workspace is now on {now}, so nothing was changed; \
                     switch back, and try again"
                )));
            }
            match workspace.plan_reverse(&effects, unattributed) {
                Ok(reversal) => Ok((effects, reversal)),
                Err(error) => {
                    let message = describe(&error);
                    let (UndoError::Conflict { paths: files } | UndoError::Unkept { paths: files, .. }) = error else {
                        return Err(refusal(message));
                    };
                    Err(RewindRefusal { message, files })
                }
            }
        };
        tokio::task::spawn_blocking(plan).await?.map_err(Error::Conflict)
    }
}

fn refusal(message: String) -> RewindRefusal {
    RewindRefusal { message, files: Vec::new() }
}

impl SessionHandle {
    /// Takes back the latest turn that is in effect: its files, and its place in the history.
    pub async fn undo(&self) -> Result<Rewound, Error> {
        self.undo_with(Unattributed::Leave).await
    }

    pub async fn undo_with(&self, unattributed: Unattributed) -> Result<Rewound, Error> {
        rewind(self, unattributed, Target::undo_latest).await
    }

    /// For a caller that may ask twice, or may not have seen the latest turn.
    pub async fn undo_if_latest(&self, message: &MessageId, unattributed: Unattributed) -> Result<Rewound, Error> {
        let choose = |session: &Session| match session.turns_in_effect().next_back() {
            Some(latest) if latest.id() == message => Target::undo_latest(session),
            _ => Err(Error::NothingTo("undo in that turn, since it is not the latest any more")),
        };
        rewind(self, unattributed, choose).await
    }

    /// The files that [`undo`](Self::undo) would leave as unattributed, for a person to decide on.
    pub async fn unattributed_files(&self) -> Result<Vec<String>, Error> {
        let target = self.inspect(Target::undo_latest).await??;
        if self.inspect(|session| self.engine.is_clusters_client(session)).await? {
            return Ok(Vec::new());
        }
        Ok(target.plan(&self.engine.workspace(self.directory())?, Unattributed::Leave).await?.1.unattributed)
    }

    /// Takes back the latest undo.
    pub async fn redo(&self) -> Result<Rewound, Error> {
        rewind(self, Unattributed::Leave, |session| Target::redo(session, session.undos.len().saturating_sub(1))).await
    }

    /// For a cluster's worker: carries out the undo or redo that somebody has asked for.
    pub async fn rewind_as_requested(&self, request: &RewindRequest) -> Result<(), Error> {
        let choose = |session: &Session| match request.kept_undos {
            Some(kept) => Target::redo(session, kept),
            None => Ok(Target::undo(session, &request.message)),
        };
        let refused = match rewind(self, Unattributed::take_back_if(request.takes_unattributed), choose).await {
            Ok(_) => return Ok(()),
            Err(Error::Conflict(refused)) => refused,
            Err(error) => refusal(describe(&error)),
        };
        let refuse = |session: &Session| {
            let planned = || Event::Task(TaskEvent::RewindPlanned { report: Err(refused.clone()) });
            Ok(Vec::from_iter(is_requested(session).then(planned)))
        };
        self.log().record(refuse).await
    }

    /// Undoes and redoes until `message` is the first turn that is undone, or with `None`, until none is. Returns the
    /// undo, if it took one.
    pub async fn rewind_to(
        &self,
        message: Option<&MessageId>,
        unattributed: Unattributed,
    ) -> Result<Option<Rewound>, Error> {
        // The undos that reach no further back than `message` need no redo.
        let kept_undos = |session: &Session| {
            let place = |id: Option<&MessageId>| {
                session.turns.iter().position(|turn| Some(turn.id()) == id).unwrap_or(usize::MAX)
            };
            session.undos.iter().take_while(|undo| place(undo.undone_from.as_ref()) >= place(message)).count()
        };
        let undone_from = self.inspect(|session| session.undone_from().cloned()).await?;
        let needs_redo = self.inspect(|session| kept_undos(session) < session.undos.len()).await?;
        if needs_redo {
            rewind(self, unattributed, |session| Target::redo(session, kept_undos(session))).await?;
        }
        match message {
            Some(message) if self.inspect(|session| session.undone_from() != Some(message)).await? => {
                let undone = rewind(self, unattributed, |session| Ok(Target::undo(session, message))).await;
                if let (Err(Error::Conflict(_)), Some(before)) = (&undone, undone_from.filter(|_| needs_redo)) {
                    // A refusal changes nothing, so the redo is taken back.
                    rewind(self, unattributed, |session| Ok(Target::undo(session, &before))).await?;
                }
                undone.map(Some)
            }
            _ => Ok(None),
        }
    }
}

/// Plans an undo or a redo, records it, and waits until the owner of the session has applied it.
async fn rewind(
    handle: &SessionHandle,
    unattributed: Unattributed,
    choose: impl Fn(&Session) -> Result<Target, Error>,
) -> Result<Rewound, Error> {
    if handle.inspect(|session| handle.engine.is_clusters_client(session)).await? {
        return request(handle, unattributed, choose).await;
    }
    // A queue that was promised an answer is not cancelled in passing.
    let is_promised = |turn: &Turn| !turn.is_started() && turn.message.delivery == Delivery::Acknowledged;
    let is_held = |it: &Session| !it.has_work() && it.current_turn().is_some() && !it.open_turns().any(is_promised);
    if let Some(target) = handle.inspect(|session| is_held(session).then(|| choose(session))).await? {
        // Planned first, because a refusal must leave the held turn resumable.
        target?.plan(&handle.engine.workspace(handle.directory())?, unattributed).await?;
        // A held turn may still have a command running, and its changes count too.
        handle.cancel().await?;
    }
    // What a job has changed is known only once it has ended.
    let running =
        |it: &Session| (it.current_turn().is_none() && it.running_jobs().next().is_some()).then(|| choose(it));
    if let Some(Ok(Target { jobs, .. })) = handle.inspect(running).await? {
        handle.stop_jobs(|job| jobs.contains(&job.id)).await?;
    }
    let (seq, workspace, target) = {
        let session = handle.log().latest().await?;
        if session.has_work() || session.current_turn().is_some() {
            return Err(Error::Busy);
        }
        (session.seq, handle.engine.workspace(&session.setup.directory)?, choose(&session)?)
    };
    let (mut effects, mut reversal) = target.plan(&workspace, unattributed).await?;
    if end_writers(handle, &effects.journals).await {
        (effects, reversal) = target.plan(&workspace, unattributed).await?;
    }
    let Reversal { changes, folders, too_large, unattributed, changed_since } = reversal;
    let journal = JournalId { session: handle.id().clone(), call: CallId::of_rewind(clock::id_seed()) };
    let Target { message, undone_from, untracked, is_imported, unstashed, began, .. } = target;
    let prepare = move || {
        // First, since the files that are about to be taken back may be the only other copy of that work.
        workspace.restore_stashes(&unstashed, began)?;
        let mut listed: Vec<_> = changes.iter().filter(|change| !is_in_git_folder(change)).cloned().collect();
        listed.truncate(MAX_LISTED_CHANGES);
        let unlisted = (changes.len() - listed.len()) as u64;
        let journal = (unlisted > 0 || !folders.is_empty()).then_some(journal);
        // Restoring a repository can change its branch.
        let branch = workspace.branch().filter(|_| !changes.iter().any(is_in_git_folder));
        if let Some(journal) = &journal {
            let entries = changes.into_iter().map(|change| Entry::new(change, Millis(0))).collect();
            workspace.write_journal(journal, Effects { entries, folders, ..Effects::default() })?;
        }
        std::io::Result::Ok(Rewind { undone_from, changes: listed, journal, unlisted, branch })
    };
    let rewind = tokio::task::spawn_blocking(prepare).await?;
    let rewind = rewind.map_err(|error| Error::Conflict(refusal(format!("{error}, so no file was changed"))))?;
    // A repository that the turn made and removed again is not worth a mention.
    let skipped = effects.skipped.into_iter().filter(|folder| !effects.repositories.contains(folder)).collect();
    let untracked = untracked || effects.is_incomplete;
    let is_partial =
        (untracked && !is_imported) || [&too_large, &unattributed, &changed_since].iter().any(|it| !it.is_empty());
    let (changes, unlisted, left) = (rewind.changes.clone(), rewind.unlisted, too_large);
    let rewound =
        Rewound { message, changes, unlisted, untracked, left, unattributed, changed_since, skipped, is_partial };
    let (report, start) = (rewound.clone(), Event::RewindStarted(rewind));
    let start = move |session: &Session| {
        let planned = || Event::Task(TaskEvent::RewindPlanned { report: Ok(serde_json::json!(report)) });
        let events = is_requested(session).then(planned).into_iter().chain([start.clone()]);
        if session.seq == seq { Ok(events.collect()) } else { Err(Error::Busy) }
    };
    handle.submit(start).await?;
    applied(handle).await.map(|()| rewound)
}

async fn applied(handle: &SessionHandle) -> Result<(), Error> {
    let refusal = handle.until(|it| it.rewinding.is_none().then(|| it.rewind_refusal.clone())).await?;
    refusal.map_or(Ok(()), |refusal| Err(Error::Conflict(refusal)))
}

fn is_requested(session: &Session) -> bool {
    session.task.as_ref().is_some_and(|task| task.rewind_request.is_some())
}

/// Has a cluster's worker do it, and waits for that.
async fn request(
    handle: &SessionHandle,
    unattributed: Unattributed,
    choose: impl Fn(&Session) -> Result<Target, Error>,
) -> Result<Rewound, Error> {
    let look = |session: &Session| match session.task.as_deref() {
        None => Err(Error::invalid("undo the task's own turn, which takes back its subagents' work too")),
        Some(Task { ending: Some(TaskEnding::Landed), .. }) => Err(Error::invalid("it has landed; revert its commits")),
        _ if session.has_work() || is_requested(session) => Err(Error::Busy),
        _ => Ok((session.seq, choose(session)?)),
    };
    let (seq, Target { message, kept_undos, .. }) = handle.inspect(look).await??;
    let request = RewindRequest { message, kept_undos, takes_unattributed: unattributed == Unattributed::TakeBack };
    let request = Event::Task(TaskEvent::RewindRequested(request));
    handle.submit(move |session| if session.seq == seq { Ok(vec![request.clone()]) } else { Err(Error::Busy) }).await?;
    let report =
        handle.until(|it| it.task.as_ref().filter(|_| !is_requested(it)).map(|it| it.rewind_report.clone())).await?;
    let ended = || refusal("the task ended before its worker got to that; see `sprag task list`".into());
    let report = report.unwrap_or_else(|| Err(ended())).map_err(Error::Conflict)?;
    applied(handle).await?;
    serde_json::from_value(report)
        .map_err(|_| Error::invalid("its worker has done that, and runs another version of Sprag"))
}

/// Ends the background processes that could still add to these journals. Returns whether there were any.
async fn end_writers(handle: &SessionHandle, journals: &[JournalId]) -> bool {
    let sessions: BTreeSet<_> = journals.iter().map(|journal| &journal.session).collect();
    let mut any = false;
    for session in sessions {
        any |= handle.engine.0.shell.end_calls(session, |call| journals.iter().any(|it| it.call == *call)).await;
    }
    any
}

/// Changes the files for a recorded undo or redo. Safe to repeat after a crash.
pub(crate) async fn apply(handle: &SessionHandle, rewind: Rewind) -> Result<(), Error> {
    let workspace = handle.engine.workspace(handle.directory());
    let apply = move || {
        let workspace = workspace.map_err(|error| refusal(error.to_string()))?;
        let (effects, _) =
            effects::read(&workspace, &[Source::of_rewind(&rewind)]).map_err(|it| refusal(describe(&it)))?;
        let changes: Vec<_> = effects.entries.into_iter().map(|entry| entry.change).collect();
        workspace.apply_reversal(&changes, &effects.folders).map_err(|error| {
            let mut files = if let ApplyError::Conflict { paths } = &error { paths.clone() } else { Vec::new() };
            // The refusal goes into the log, whose events are bounded.
            files.truncate(MAX_LISTED_CHANGES);
            RewindRefusal { message: format!("{:.MAX_REFUSAL_CHARS$}", describe(&error)), files }
        })
    };
    let refusal = tokio::task::spawn_blocking(apply).await?.err();
    handle.log().append(vec![Event::RewindFinished { refusal }]).await
}

fn is_in_git_folder(change: &Change) -> bool {
    has_git_part(change.path.as_ref())
}
