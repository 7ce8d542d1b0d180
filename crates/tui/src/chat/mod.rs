//! The conversation: one loop over keys, the session's events and the engine's answers.

mod asking;
mod bookmark;
mod card;
mod choices;
mod commands;
mod completion;
mod history;
mod jobs;
mod keys;
mod outside;
mod page;
mod sending;
mod sessions;
mod transcript;
mod view;

use std::collections::HashSet;
use std::os::unix::fs::DirBuilderExt;
use std::time::{Duration, Instant};

use sprag_config::Library;
use sprag_core::{MessageId, ModelId, SessionId, Status, Update};
use sprag_engine::{Batch, Catalog, Engine, InputHistory};

use self::asking::Purpose;
use self::bookmark::{Bookmark, Place};
use self::choices::Choices;
use self::completion::Completion;
use self::history::History;
use self::jobs::{Done, Jobs};
use self::page::Page;
use self::sessions::Open;
use crate::Error;
use crate::dialog::Dialog;
use crate::editor::Editor;
use crate::terminal::{Input, Terminal};
use crate::theme::{BAD, BEAT, DIM, NOTICE};

/// Events are drawn no more often than this. A key is drawn at once.
const FRAME: Duration = Duration::from_millis(16);
/// After this long without a key, the person has stopped typing.
const TYPING: Duration = Duration::from_millis(700);
/// After this long without a key or an event, nothing is going on.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub struct Start {
    /// Absolute and without symlinks.
    pub directory: String,
    /// `None` begins a new one, unless an interface was killed in this folder.
    pub session: Option<SessionId>,
    pub model: Option<ModelId>,
    pub agent: Option<String>,
}

/// How a chat ended.
#[derive(Clone, Debug)]
pub struct Parting {
    pub session: Option<SessionId>,
    /// A signal ended it, and not the person.
    pub was_stopped: bool,
}

struct Chat {
    engine: Engine,
    directory: String,
    /// These three are read again whenever something is sent.
    library: Library,
    catalog: Catalog,
    default_model: Option<ModelId>,
    choices: Choices,

    open: Option<Open>,
    has_made_session: bool,
    /// The turns that this chat has started or resumed.
    ours: HashSet<MessageId>,
    jobs: Jobs,

    page: Page,
    editor: Editor,
    history: History,
    completion: Completion,
    dialog: Option<(Purpose, Dialog)>,
    bookmark: Option<Bookmark>,

    began: Instant,
    typed_at: Option<Instant>,
    /// The last key was a Ctrl-C.
    may_leave: bool,
    is_leaving: bool,
}

/// Talks with the person at the terminal until they leave.
pub async fn chat(engine: &Engine, start: Start) -> Result<Parting, Error> {
    let Start { directory, session, model, agent } = start;
    let history = InputHistory::of(engine.env(), &directory)?;
    let folder = history.folder().to_owned();
    let _ = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    let abandoned = Bookmark::abandoned(&folder).filter(|it| session.is_none() || session == it.place.session);
    let place = abandoned.as_ref().map(|bookmark| bookmark.place.clone()).unwrap_or_default();
    let (settings, library) = engine.settings_and_library(&directory)?;
    agent.iter().try_for_each(|name| sprag_engine::find_agent(&library, name).map(drop))?;
    let catalog = Catalog::new(&settings, engine.env());
    let mut chat = Chat {
        engine: engine.clone(),
        directory,
        library,
        default_model: catalog.default_model().ok(),
        catalog,
        choices: Choices { agent: agent.clone(), model: model.clone(), effort: None },
        open: None,
        has_made_session: false,
        ours: HashSet::new(),
        jobs: Jobs::default(),
        page: Page::default(),
        editor: Editor::with(&place.draft),
        history: History::new(history),
        completion: Completion::default(),
        dialog: None,
        bookmark: None,
        began: Instant::now(),
        typed_at: None,
        may_leave: false,
        is_leaving: false,
    };
    let mut terminal = Terminal::take(engine.env())?;
    chat.greet();
    chat.draw(&mut terminal)?;

    engine.warnings(&chat.directory)?.into_iter().for_each(|warning| chat.page.note(warning, NOTICE));
    if abandoned.is_some() {
        chat.page.note("Sprag was ended here, and is back where it was. /new starts afresh.", DIM);
    }
    if let Some(id) = session.or(place.session) {
        chat.show_session(&id).await.unwrap_or_else(|error| chat.complain(&error));
    }
    chat.choices.agent = agent.or(place.agent).or(chat.choices.agent.take());
    chat.choices.model = model.or(place.model);
    chat.bookmark = abandoned.or_else(|| Bookmark::new(&folder).ok());

    let stop = chat.run(&mut terminal).await?;
    // Closing the window of an idle chat is a way to leave it.
    let is_over = match stop {
        Some(Input::HungUp) => chat.editor.is_empty() && !chat.is_busy(),
        _ => stop.is_none(),
    };
    chat.bookmark.take().filter(|_| is_over).into_iter().for_each(Bookmark::remove);
    Ok(Parting { session: chat.close().await, was_stopped: stop.is_some() })
}

impl Chat {
    /// Returns the signal that ended it, if one did.
    async fn run(&mut self, terminal: &mut Terminal) -> Result<Option<Input>, Error> {
        let (mut active_at, mut drawn_at, mut is_urgent) = (Instant::now(), Instant::now(), true);
        loop {
            let is_quiet = active_at.elapsed() >= PAUSE;
            self.listen(!is_quiet || self.is_busy());
            let is_drawn = std::mem::take(&mut is_urgent) || drawn_at.elapsed() >= FRAME;
            if is_drawn || self.is_leaving {
                // A terminal that cannot be written to has gone.
                if self.draw(terminal).is_err() {
                    return Ok(Some(Input::HungUp));
                }
                drawn_at = Instant::now();
            }
            if self.is_leaving && !self.wind_down() {
                return Ok(None);
            }
            let wake = match () {
                () if !is_drawn => Some(drawn_at + FRAME),
                () if self.is_animated() => Some(drawn_at + BEAT),
                () if self.is_typing() => self.typed_at.map(|at| at + TYPING),
                () => (!is_quiet).then(|| active_at + PAUSE),
            };
            let is_ours = !self.our_open_turns().is_empty();
            tokio::select! {
                biased;
                input = terminal.next() => match input {
                    // While it waits for its turns to be cancelled, any key leaves at once.
                    Input::Events(events) if self.is_leaving && events.iter().any(|it| it.is_key_press()) => return Ok(None),
                    Input::Events(events) => {
                        for event in events {
                            self.take(event, terminal).await?;
                        }
                        is_urgent = true;
                    }
                    stop => return Ok(Some(stop)),
                },
                Some(done) = self.jobs.next() => self.conclude(done),
                Some(()) = self.completion.found(&self.directory) => is_urgent = true,
                Some(batch) = async { self.open.as_mut()?.next(is_ours).await } => self.take_batch(batch),
                Some(()) = async { tokio::time::sleep_until(wake?.into()).await; Some(()) } => {
                    if let Some(open) = &mut self.open {
                        // Its session may not have been made yet.
                        let _ = open.look_at_subagents(&self.engine).await;
                    }
                    is_urgent = true;
                    continue;
                }
            }
            active_at = Instant::now();
        }
    }

    fn draw(&mut self, terminal: &mut Terminal) -> std::io::Result<()> {
        let size = terminal.size();
        self.page.width = size.width;
        self.offer();
        let Choices { agent, model, .. } = &self.choices;
        let session = self.session().map(|session| session.id.clone());
        let place = Place { session, draft: self.editor.text(), agent: agent.clone(), model: model.clone() };
        if let Some(bookmark) = &mut self.bookmark {
            bookmark.save(place);
        }
        let frame = self.frame(size);
        terminal.paint(&std::mem::take(&mut self.page.rows), frame, size)
    }

    fn listen(&mut self, is_wanted: bool) {
        let Some(open) = &mut self.open else { return };
        open.listen(is_wanted && !(open.is_stalled && self.jobs.is_empty()));
    }

    fn take_batch(&mut self, batch: Result<Batch, sprag_engine::Error>) {
        let Some(open) = &mut self.open else { return };
        match batch.and_then(|batch| Ok(open.transcript.take(&batch, &mut self.page).map(|()| batch)?)) {
            Ok(Batch { turn: Some(message), updates, .. }) if matches!(updates[..], [.., Update::TurnFinished(_)]) => {
                return self.take_back(&message);
            }
            Ok(_) => return,
            Err(sprag_engine::Error::NotFound(_)) => {
                self.page.note("This session has been deleted. The next message starts a new one.", NOTICE);
                self.open = None;
            }
            Err(error) => {
                open.is_stalled = true;
                open.listen(false);
                self.complain(&error);
            }
        }
        (self.dialog, self.ours) = (None, HashSet::new());
    }

    fn conclude(&mut self, done: Result<Done, sprag_engine::Error>) {
        match done {
            Ok(Done::Started(turns)) => {
                self.open.iter_mut().for_each(|open| open.is_stalled = false);
                self.ours.extend(turns);
            }
            Ok(Done::Unsent(text, error)) => {
                self.complain(&error);
                self.give_back(&text);
            }
            Ok(Done::Unattributed(files)) => self.ask_about_unattributed(&files),
            Ok(Done::Told(rows)) if rows.is_empty() => {}
            Ok(Done::Told(rows)) => self.page.block(rows),
            Err(error) => {
                // An answer that could not be recorded is asked for again.
                if let (Some(open), sprag_engine::Error::Store(_)) = (&mut self.open, &error) {
                    open.answered.clear();
                }
                self.complain(&error);
            }
        }
    }

    /// Whoever leaves wants their work to stop. Returns whether there is something to wait for.
    fn wind_down(&mut self) -> bool {
        if let Some(open) = self.open.as_ref().filter(|_| self.jobs.is_empty() && !self.ours.is_empty()) {
            let (session, ours) = (open.handle.clone(), std::mem::take(&mut self.ours));
            self.jobs.add(async move {
                let open: Vec<_> =
                    session.inspect(|it| it.open_turns().map(|turn| turn.id().clone()).collect()).await?;
                for turn in open.iter().rev().filter(|turn| ours.contains(turn)) {
                    session.cancel_turn(turn).await?;
                }
                Ok(Done::Told(Vec::new()))
            });
        }
        !self.jobs.is_empty()
    }

    fn reload(&mut self) -> Result<(), sprag_engine::Error> {
        let (settings, library) = self.engine.settings_and_library(&self.directory)?;
        (self.catalog, self.library) = (Catalog::new(&settings, self.engine.env()), library);
        self.default_model = self.catalog.default_model().ok();
        Ok(())
    }

    fn complain(&mut self, error: &sprag_engine::Error) {
        self.page.note(sprag_core::describe(error), BAD);
    }

    fn is_busy(&self) -> bool {
        !self.jobs.is_empty()
            || self.open.as_ref().is_some_and(|open| !open.is_stalled && open.transcript.session.has_work())
    }

    fn is_animated(&self) -> bool {
        self.is_busy() && self.session().is_none_or(|session| session.status() != Status::WaitingPermission)
    }

    fn is_typing(&self) -> bool {
        self.typed_at.is_some_and(|at| at.elapsed() < TYPING)
    }
}
