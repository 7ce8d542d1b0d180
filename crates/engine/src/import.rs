//! Brings in sessions that happened elsewhere. They may come from a stranger, so no event is copied: the log is written
//! anew from a list of what may stay, all of which is only there to be read.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sprag_core::{
    Amendment, ArtifactId, Baseline, Block, CallId, Delivery, Ending, Event, Exit, FileChanges, Intent, Limits,
    Lineage, Mask, Message, MessageId, MessageKind, MessageOptions, Millis, Mode, Outcome, Problem, Record, Rewind,
    Session, SessionId, Setup, StepId, ToolDetail, UndoState,
};
use sprag_store::{Append, StoreError};

use crate::log::{beginning, import_key};
use crate::past::{PastCall, PastTurn, Timeline, admit, take_unfit};
use crate::{Engine, Error, Project, SessionHandle, clock};

const MAX_SESSIONS: usize = 10_000;
/// Of one session. Folding an event takes longer with every turn before it.
const MAX_TURNS: usize = 20_000;
const MAX_TITLE_CHARS: usize = 1000;

/// A session as it was elsewhere, under the ids that it had there.
#[derive(Clone, Debug)]
pub struct PastSession {
    pub id: SessionId,
    pub parent: Option<SessionId>,
    pub title: Option<String>,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub turns: Vec<PastTurn>,
    /// The text of those that its outcomes name.
    pub artifacts: HashMap<ArtifactId, String>,
}

pub struct Imported {
    pub session: SessionHandle,
    /// False if the project had the session already, in which case nothing was changed.
    pub is_new: bool,
}

impl PastSession {
    /// Folds a log, and cancels the turns that it leaves open.
    pub fn of(records: &[Record], artifacts: HashMap<ArtifactId, String>) -> Result<Self, Error> {
        check_turns(records.iter().filter(|record| matches!(record.event, Event::MessageAccepted(_))).count())?;
        let (first, rest) = records.split_first().ok_or_else(|| Error::invalid("a session has no events"))?;
        let mut session = Session::begin(first)?;
        rest.iter().try_for_each(|record| session.apply(record))?;
        while let Some(closing) = session.current_turn().map(|turn| turn.close(Ending::Cancelled)) {
            for event in closing {
                let (session_id, seq, created_at) = (session.id.clone(), session.seq + 1, session.updated_at);
                session.apply(&Record { session_id, seq, event, created_at })?;
            }
        }
        let turns = session.turns.iter().filter_map(PastTurn::of).collect();
        let Session { id, setup, title, created_at, updated_at, .. } = session;
        Ok(Self { id, parent: setup.lineage.map(|it| it.parent), title, created_at, updated_at, turns, artifacts })
    }
}

fn check_turns(count: usize) -> Result<(), Error> {
    let refusal = || Error::invalid(format!("a session has over {MAX_TURNS} turns; export a fork with fewer"));
    if count > MAX_TURNS { Err(refusal()) } else { Ok(()) }
}

impl Engine {
    /// Adds a session and its subagents', each listed after its parent, to a project: all of them or none.
    ///
    /// The first is hung under its own parent if that has been imported before.
    pub async fn import(
        &self,
        project: &Project,
        baseline: Baseline,
        family: Vec<PastSession>,
    ) -> Result<Imported, Error> {
        let Some(first) = family.first().filter(|_| family.len() <= MAX_SESSIONS) else {
            return Err(Error::invalid(format!("an import takes 1 to {MAX_SESSIONS} sessions")));
        };
        let (store, origin) = (&self.0.store, first.id.clone());
        let _claim =
            store.try_own(&SessionId::known_as(&project.id, &import_key(&project.id, &origin)))?.ok_or_else(|| {
                Error::setup(format!("another process is importing {origin}; run this again when it has finished"))
            })?;
        let original = store.summary(&origin).await?.filter(|it| it.project_id == project.id).map(|it| it.id);
        if let Some(id) = original.or(store.session_by_key(&import_key(&project.id, &origin)).await?) {
            return Ok(Imported { session: self.session(&id).await?, is_new: false });
        }
        let mut import = Import {
            engine: self.clone(),
            project: project.clone(),
            baseline,
            mask: self.mask(&project.path),
            lineages: HashMap::new(),
            appends: Vec::new(),
            files: Vec::new(),
        };
        if let Some(origin) = &first.parent
            && let Some(parent) = self.session_with(&import_key(&project.id, origin)).await?
        {
            import.lineages.insert(origin.clone(), parent.inspect(Session::lineage_of_child).await?);
        }
        let prepare = move || family.into_iter().try_for_each(|past| import.add(past)).map(|()| import);
        let mut import = tokio::task::spawn_blocking(prepare).await??;
        let session = self.handle(&import.appends[0].summary);
        match store.append_all(std::mem::take(&mut import.appends)).await {
            Ok(()) => import.files.clear(),
            Err(StoreError::NoSession | StoreError::Conflict) => {
                let advice = "delete the parent session, and import that and then this again";
                return Err(Error::setup(format!("its parent has had the subagent {origin} before; {advice}")));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(Imported { session, is_new: true })
    }
}

/// An import that is not committed yet.
struct Import {
    engine: Engine,
    project: Project,
    baseline: Baseline,
    mask: Mask,
    /// Where the children of each session go, by its old id.
    lineages: HashMap<SessionId, Lineage>,
    appends: Vec<Append>,
    /// The artifacts that have been written. They come first, so that no committed event names a missing one.
    files: Vec<PathBuf>,
}

impl Drop for Import {
    fn drop(&mut self) {
        for file in &self.files {
            let _ = fs::remove_file(file);
            let _ = file.parent().map(fs::remove_dir);
        }
    }
}

impl Import {
    fn add(&mut self, past: PastSession) -> Result<(), Error> {
        let PastSession { id: origin, parent, title, created_at, updated_at, turns, mut artifacts } = past;
        check_turns(turns.len())?;
        let lineage = parent.and_then(|parent| self.lineages.get(&parent)).cloned();
        if self.lineages.contains_key(&origin) || (lineage.is_none() && !self.appends.is_empty()) {
            return Err(Error::invalid(format!("{origin} is listed twice, or not after its parent; export it again")));
        }
        let id =
            lineage.as_ref().map_or_else(|| SessionId::new(clock::id_seed()), |it| self.child_id(&it.parent, &origin));
        let title = title.map(|title| format!("{title:.MAX_TITLE_CHARS$}"));
        let mut timeline = vec![
            (created_at, Event::SessionCreated(Box::new(self.setup(lineage)))),
            (created_at, Event::SessionAmended(Amendment { title, ..Amendment::default() })),
        ];
        let mut first_undone = None;
        for mut turn in turns {
            turn.message = self.message(turn.message);
            turn.steps.iter_mut().flat_map(|step| &mut step.reply.blocks).for_each(unsign);
            turn.calls_mut().try_for_each(|call| self.call(&id, call, &mut artifacts))?;
            let (undo_state, finished_at) = (turn.undo_state, turn.finished_at);
            let message = turn.tell(&mut timeline);
            match undo_state {
                UndoState::InEffect => {}
                UndoState::Undone => first_undone = first_undone.or(Some(message)),
                // The next turn discards it.
                UndoState::Discarded { .. } => undo(&mut timeline, finished_at, message),
            }
        }
        if let Some(message) = first_undone {
            undo(&mut timeline, updated_at, message);
        }
        timeline.push((updated_at, Event::SessionImported { origin: origin.clone() }));
        timeline.iter_mut().for_each(|(_, event)| event.hide(|| &self.mask));
        let now = clock::now();
        let (session, append) = beginning(&id, timeline.into_iter().map(|(at, event)| (at.min(now), event)))?;
        self.appends.push(append);
        self.lineages.insert(origin, session.lineage_of_child());
        Ok(())
    }

    /// A call can name its subagent before that is imported, and can never name a session that was here before.
    fn child_id(&self, parent: &SessionId, origin: &SessionId) -> SessionId {
        SessionId::known_as(&self.project.id, &format!("import {parent} {origin}"))
    }

    fn setup(&self, lineage: Option<Lineage>) -> Setup {
        Setup {
            project_id: self.project.id.clone(),
            directory: self.project.path.clone(),
            mode: Mode::default(),
            model: None,
            baseline: self.baseline,
            rules: Vec::new(),
            limits: Limits::default(),
            principal: None,
            agent: None,
            lineage,
            remembered: Vec::new(),
            interactive: false,
        }
    }

    fn message(&self, message: Message) -> Message {
        let MessageOptions { agent, variant, mut notes, mut media, mentions, .. } = message.options;
        notes.extend(take_unfit(&mut media));
        let options = MessageOptions { agent, variant, notes, media, mentions, ..MessageOptions::default() };
        let kind = if message.kind.asks_model() { MessageKind::Prompt } else { message.kind };
        Message { kind, delivery: Delivery::Awaited, limits: Limits::default(), options, user_call: None, ..message }
    }

    /// What a call says about files is dropped: undo would act on its changes, an edit would trust that a file has been
    /// read, and instruction files would count as loaded.
    fn call(
        &mut self,
        session: &SessionId,
        call: &mut PastCall,
        artifacts: &mut HashMap<ArtifactId, String>,
    ) -> Result<(), Error> {
        let Outcome { status, text, media, output_artifact, files, detail } = std::mem::take(&mut call.outcome);
        // The file's own names for its artifacts never become paths.
        let name = CallId::of(&StepId::new(clock::id_seed()), 0);
        let mut keep = |old: Option<ArtifactId>, new: ArtifactId| {
            old.and_then(|old| artifacts.remove(&old)).map(|text| self.write(session, new, text)).transpose()
        };
        let output_artifact = keep(output_artifact, ArtifactId::output_of(&name))?;
        let patch_artifact = keep(files.patch_artifact, ArtifactId::patch_of(&name))?;

        let text = if text.is_empty() { "(no output)".into() } else { text };
        let untracked = files.untracked || !files.changes.is_empty() || files.journal.is_some();
        let files = FileChanges { untracked, diff: files.diff, patch_artifact, ..FileChanges::default() };
        let detail = match detail {
            ToolDetail::Read { .. } => ToolDetail::None,
            ToolDetail::Command(exit) | ToolDetail::Host { exit, .. } => Exit { check: None, ..exit }.into(),
            detail => detail,
        };
        call.outcome = Outcome { status, text, media, output_artifact, files, detail };
        admit(&mut call.outcome);
        match &mut call.start {
            Some((_, Intent::Task { session: child, .. })) => {
                let new = self.child_id(session, child);
                call.outcome.text = call.outcome.text.replacen(child.as_str(), new.as_str(), 1);
                *child = new;
            }
            Some((_, intent)) => *intent = Intent::External,
            None => {}
        }
        Ok(())
    }

    fn write(&mut self, session: &SessionId, id: ArtifactId, mut text: String) -> Result<ArtifactId, Error> {
        self.mask.hide(&mut text);
        let folder = self.engine.0.store.artifact_dir(session);
        let path = folder.join(id.as_str());
        self.files.push(path.clone());
        fs::create_dir_all(folder).and_then(|()| write_durably(&path, &text)).map(|()| id).map_err(|error| {
            Error::Setup(Problem::caused_by(
                format!("cannot write {}: {error}; make room there, and import again", path.display()),
                error,
            ))
        })
    }
}

fn write_durably(path: &Path, text: &str) -> io::Result<()> {
    let mut file = fs::File::create_new(path)?;
    file.write_all(text.as_bytes())?;
    file.sync_data()
}

/// A provider's own data holds only for the account that it was made for, and would be sent as it stands.
fn unsign(block: &mut Block) {
    match block {
        Block::Text { .. } => {}
        Block::Reasoning { replay, .. } => *replay = None,
        Block::Call(call) => call.replay = None,
    }
}

fn undo(timeline: &mut Timeline, at: Millis, from: MessageId) {
    timeline.push((at, Event::RewindStarted(Rewind { undone_from: Some(from), ..Rewind::default() })));
    timeline.push((at, Event::RewindFinished { refusal: None }));
}
