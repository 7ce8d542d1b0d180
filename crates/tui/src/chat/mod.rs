//! The conversation: one loop over keys, the session's events and the engine's answers.

mod activity;
mod choices;
mod clipboard;
mod commands;
mod completion;
mod dialogs;
mod export;
mod external_editor;
mod history;
mod images;
mod jobs;
mod keys;
mod operations;
mod other_sessions;
mod recovery;
mod reports;
mod scrollback;
mod sending;
mod sessions;
mod task;
mod transcript;
mod view;

use std::collections::HashSet;
use std::os::unix::fs::DirBuilderExt;
use std::time::{Duration, Instant};

use sprag_config::{Library, TerminalSettings};
use sprag_core::{MessageId, ModelId, SessionId, Status, Update};
use sprag_engine::{Batch, Catalog, Engine, InputHistory, SessionHandle};
use tempfile::TempPath;
use tokio::task::JoinSet;

use self::activity::Activity;
use self::choices::Choices;
use self::completion::Completion;
use self::dialogs::DialogKind;
use self::history::History;
use self::operations::{OperationResult, Operations};
use self::other_sessions::OtherSessions;
use self::recovery::{RecoveryFile, SavedState};
use self::scrollback::Scrollback;
use self::sessions::OpenSession;
use self::task::OpenTask;
use crate::dialog::Dialog;
use crate::editor::Editor;
use crate::error::Error;
use crate::terminal::{Input, Terminal};
use crate::theme::{BAD, DIM, NOTICE, SPINNER_INTERVAL};
use crate::untrusted::stripped;

/// Events are drawn no more often than this. A key is drawn at once.
const MIN_FRAME_INTERVAL: Duration = Duration::from_millis(16);
/// After this long without a key, the person has stopped typing.
const TYPING_TIMEOUT: Duration = Duration::from_millis(700);

#[derive(Clone, Debug, Default)]
pub struct ChatOptions {
    /// Absolute and without symlinks. For a task's session, the user's folder and not the checkout.
    pub directory: String,
    /// `None` begins a new one, unless an interface was killed in this folder.
    pub session: Option<SessionId>,
    pub model: Option<ModelId>,
    pub agent: Option<String>,
}

/// How a chat ended.
#[derive(Clone, Debug)]
pub struct ChatOutcome {
    pub session: Option<SessionId>,
    /// A signal ended it, and not the person.
    pub was_stopped: bool,
}

struct Chat {
    engine: Engine,
    directory: String,
    /// These four are read again whenever something is sent.
    library: Library,
    catalog: Catalog,
    default_model: Option<ModelId>,
    terminal_settings: TerminalSettings,
    choices: Choices,

    open: Option<OpenSession>,
    /// Set if the open session is a task's.
    task: Option<OpenTask>,
    has_made_session: bool,
    /// The turns that this chat has started or resumed in the open session.
    own_turns: HashSet<MessageId>,
    others: OtherSessions,
    operations: Operations,
    /// Not among the operations, because a server that is slow to start must not hold up a message.
    mcp_report: JoinSet<Result<OperationResult, sprag_engine::Error>>,
    /// Empty until `/mcp`, or until a server's name is typed as a command, since listing them starts the servers.
    mcp_prompts: Vec<sprag_engine::McpPrompt>,

    scrollback: Scrollback,
    editor: Editor,
    /// The files of the images that were pasted from the clipboard.
    pasted_images: Vec<TempPath>,
    history: History,
    completion: Completion,
    dialog: Option<(DialogKind, Dialog)>,
    recovery: Option<RecoveryFile>,

    began: Instant,
    typed_at: Option<Instant>,
    /// The last key was a Ctrl-C.
    is_exit_armed: bool,
    is_leaving: bool,
}

/// Runs the chat until the user leaves.
pub async fn chat(engine: &Engine, options: ChatOptions) -> Result<ChatOutcome, Error> {
    chat_on(&mut Terminal::acquire(engine.env())?, engine, options).await
}

pub(crate) async fn chat_on(
    terminal: &mut Terminal,
    engine: &Engine,
    options: ChatOptions,
) -> Result<ChatOutcome, Error> {
    let ChatOptions { directory, session, model, agent } = options;
    let history = InputHistory::of(engine.env(), &directory)?;
    let folder = history.folder().to_owned();
    let _ = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    let abandoned = RecoveryFile::abandoned(&folder).filter(|it| session.is_none() || session == it.state.session);
    let state = abandoned.as_ref().map(|recovery| recovery.state.clone()).unwrap_or_default();
    let settings = engine.settings(&directory)?;
    let library = Library::clone(&settings.library);
    agent.iter().try_for_each(|name| sprag_engine::find_agent(&library, name).map(drop))?;
    let catalog = Catalog::new(&settings, engine.env());
    let mut chat = Chat {
        engine: engine.clone(),
        directory,
        library,
        default_model: catalog.default_model().ok(),
        catalog,
        terminal_settings: settings.terminal,
        choices: Choices { agent: agent.clone(), model: model.clone(), effort: None },
        open: None,
        task: None,
        has_made_session: false,
        own_turns: HashSet::new(),
        others: OtherSessions::default(),
        operations: Operations::default(),
        mcp_report: JoinSet::new(),
        mcp_prompts: Vec::new(),
        scrollback: Scrollback::default(),
        editor: Editor::with(&state.draft),
        pasted_images: Vec::new(),
        history: History::new(history),
        completion: Completion::default(),
        dialog: None,
        recovery: None,
        began: Instant::now(),
        typed_at: None,
        is_exit_armed: false,
        is_leaving: false,
    };
    chat.print_banner();
    chat.draw(terminal)?;

    engine.warnings(&chat.directory)?.into_iter().for_each(|warning| chat.scrollback.note(warning, NOTICE));
    if abandoned.is_some() {
        chat.scrollback.note("Sprag was ended here, and is back where it was. /new starts afresh.", DIM);
    }
    if let Some(id) = session.or(state.session) {
        chat.show_session(&id).await.unwrap_or_else(|error| chat.show_error(&error));
    }
    chat.choices.agent = agent.or(state.agent).or(chat.choices.agent.take());
    chat.choices.model = model.or(state.model);
    chat.recovery = abandoned.or_else(|| RecoveryFile::new(&folder).ok());

    let stop = chat.run(terminal).await?;
    // Closing the window of an idle chat is a way to leave it.
    let is_over = match stop {
        Some(Input::HungUp) => chat.editor.is_empty() && !chat.is_busy() && chat.others.activity().is_none(),
        _ => stop.is_none(),
    };
    chat.recovery.take().filter(|_| is_over).into_iter().for_each(RecoveryFile::remove);
    let session = if stop.is_some() { chat.interrupt().await } else { chat.close().await };
    Ok(ChatOutcome { session, was_stopped: stop.is_some() })
}

impl Chat {
    /// Returns the signal that ended it, if one did.
    async fn run(&mut self, terminal: &mut Terminal) -> Result<Option<Input>, Error> {
        let (mut drawn_at, mut is_urgent) = (Instant::now(), true);
        loop {
            let is_drawn = std::mem::take(&mut is_urgent) || drawn_at.elapsed() >= MIN_FRAME_INTERVAL;
            if is_drawn || self.is_leaving {
                // A failed write means that the terminal was closed.
                if self.draw(terminal).is_err() {
                    return Ok(Some(Input::HungUp));
                }
                drawn_at = Instant::now();
            }
            if self.is_leaving && !self.cancel_before_exit() {
                return Ok(None);
            }
            let wake = match () {
                () if !is_drawn => Some(drawn_at + MIN_FRAME_INTERVAL),
                () if self.is_animated() => Some(drawn_at + SPINNER_INTERVAL),
                () if self.is_typing() => self.typed_at.map(|at| at + TYPING_TIMEOUT),
                () => None,
            };
            let workspace = self.workspace().to_owned();
            let is_ours = !self.our_open_turns().is_empty();
            let is_stalled = self.operations.is_empty() && self.open.as_ref().is_some_and(|open| open.is_stalled);
            tokio::select! {
                biased;
                input = terminal.next() => match input {
                    // While it waits for its turns to be cancelled, any key leaves at once.
                    Input::Events(events) if self.is_leaving && events.iter().any(|it| it.is_key_press()) => return Ok(None),
                    Input::Events(events) => {
                        for event in events {
                            self.handle_event(event, terminal).await?;
                        }
                        is_urgent = true;
                    }
                    stop => return Ok(Some(stop)),
                },
                Some(done) = self.operations.next() => self.finish_operation(done),
                Some(()) = self.completion.found(&workspace) => is_urgent = true,
                Some(()) = async { self.task.as_mut()?.refresh().await } => {}
                Some(batch) = async { Some(self.open.as_mut()?.next(is_ours).await) }, if !is_stalled => self.handle_batch(batch),
                Some((title, activity)) = self.others.next() => self.report_other(&title, &activity, terminal),
                Some(Ok(done)) = self.mcp_report.join_next() => self.finish_operation(done),
                Some(()) = async { tokio::time::sleep_until(wake?.into()).await; Some(()) } => {
                    if let Some(open) = &mut self.open {
                        // A subagent's session may not exist yet, so an error is ignored.
                        let _ = open.poll_subagents(&self.engine).await;
                    }
                    is_urgent = true;
                }
            }
        }
    }

    /// Closes the chat after a signal. Its commands end, and its turns stay open, to be resumed.
    async fn interrupt(&mut self) -> Option<SessionId> {
        // An operation that is no longer polled could keep the session locked.
        self.operations = Operations::default();
        let own_turns = self.take_own_turns();
        let session = self.close().await;
        self.engine.interrupt().await;
        for (handle, own_turns) in own_turns {
            // Any that cannot be found end within an hour.
            let _ = handle.end_background(&Vec::from_iter(own_turns)).await;
        }
        session
    }

    /// In each session where this chat has started any.
    fn take_own_turns(&mut self) -> Vec<(SessionHandle, HashSet<MessageId>)> {
        let open = self.open.as_ref().map(|open| (open.handle.clone(), std::mem::take(&mut self.own_turns)));
        self.others.take().into_iter().chain(open).filter(|(_, turns)| !turns.is_empty()).collect()
    }

    fn draw(&mut self, terminal: &mut Terminal) -> std::io::Result<()> {
        let size = terminal.size();
        self.scrollback.width = size.width;
        self.open_pending_dialog();
        let Choices { agent, model, .. } = &self.choices;
        let session = self.session().map(|session| session.id.clone());
        let state = SavedState { session, draft: self.editor.text(), agent: agent.clone(), model: model.clone() };
        if let Some(recovery) = &mut self.recovery {
            // A task goes on by itself, so the next start has nothing to take up.
            recovery.save(if self.task.is_some() { SavedState::default() } else { state });
        }
        self.update_window(terminal)?;
        let frame = self.frame(size);
        terminal.paint(&std::mem::take(&mut self.scrollback.rows), frame, size)
    }

    /// Says in the title what is going on, and calls the person back if there is news.
    fn update_window(&mut self, terminal: &mut Terminal) -> std::io::Result<()> {
        terminal.window.settings = self.terminal_settings;
        let mut title = String::new();
        if let Some(open) = &mut self.open {
            let activity = Activity::of(&open.transcript.session);
            title = open.transcript.session.summary().title;
            if activity != open.activity && activity.is_worth_a_notification() {
                activity.news(&title).inspect(|news| terminal.window.notify(news));
            }
            open.activity = activity;
        }
        let activities = self.open.iter().map(|open| &open.activity).chain(self.others.activity());
        let state = activities.min_by_key(|it| (!matches!(it, Activity::Waiting { .. }), it.name().is_none()));
        let folder = self.directory.rsplit('/').next().unwrap_or_default();
        let name = format!("{:.48}", if title.is_empty() { folder } else { &title });
        let parts = [state.and_then(Activity::name), Some(&name), Some("Sprag")];
        terminal.set_title(&parts.into_iter().flatten().collect::<Vec<_>>().join(" · "))
    }

    fn report_other(&mut self, title: &str, activity: &Activity, terminal: &mut Terminal) {
        let Some(news) = activity.news(title) else { return };
        let first_line = stripped(news.lines().next().unwrap_or_default());
        self.scrollback.note(format!("{first_line:.300}\n/sessions opens it."), NOTICE);
        if activity.is_worth_a_notification() {
            terminal.window.notify(&news);
        }
    }

    fn handle_batch(&mut self, batch: Result<Batch, sprag_engine::Error>) {
        let Some(open) = &mut self.open else { return };
        match batch.and_then(|batch| Ok(open.transcript.apply(&batch, &mut self.scrollback).map(|()| batch)?)) {
            Ok(Batch { turn: Some(message), updates, .. }) if matches!(updates[..], [.., Update::TurnFinished(_)]) => {
                return self.restore_if_unstarted(&message);
            }
            Ok(_) => return,
            Err(sprag_engine::Error::NotFound(_)) => {
                self.scrollback.note("This session has been deleted. The next message starts a new one.", NOTICE);
                (self.open, self.task) = (None, None);
            }
            Err(error) => {
                open.is_stalled = true;
                self.show_error(&error);
            }
        }
        (self.dialog, self.own_turns) = (None, HashSet::new());
    }

    fn finish_operation(&mut self, done: Result<OperationResult, sprag_engine::Error>) {
        match done {
            Ok(OperationResult::Started(turns)) => {
                self.open.iter_mut().for_each(|open| open.is_stalled = false);
                self.own_turns.extend(turns.into_iter().filter(|_| self.task.is_none()));
            }
            Ok(OperationResult::SendFailed(text, error)) => {
                self.show_error(&error);
                self.return_to_editor(&text);
            }
            Ok(OperationResult::Prompts(prompts, rows)) => {
                self.offer_prompts(prompts);
                self.finish_operation(Ok(OperationResult::Rows(rows)));
            }
            Ok(OperationResult::Unattributed(files)) => self.ask_about_unattributed(&files),
            Ok(OperationResult::Image(file)) => {
                self.attach_image(&file);
                self.pasted_images.push(file);
            }
            Ok(OperationResult::Rows(rows)) if rows.is_empty() => {}
            Ok(OperationResult::Rows(rows)) => self.scrollback.block(rows),
            Err(error) => {
                // An answer that could not be recorded is asked for again.
                if let (Some(open), sprag_engine::Error::Store(_)) = (&mut self.open, &error) {
                    open.answered.clear();
                }
                self.show_error(&error);
            }
        }
    }

    /// Cancels the turns that this chat started. Returns whether there are operations to wait for before exiting.
    fn cancel_before_exit(&mut self) -> bool {
        if !self.operations.is_empty() {
            return true;
        }
        for (session, own_turns) in self.take_own_turns() {
            self.operations.add(async move {
                let open: Vec<_> =
                    session.inspect(|it| it.open_turns().map(|turn| turn.id().clone()).collect()).await?;
                for turn in open.iter().rev().filter(|turn| own_turns.contains(turn)) {
                    session.cancel_turn(turn).await?;
                }
                Ok(OperationResult::Rows(Vec::new()))
            });
        }
        !self.operations.is_empty()
    }

    fn reload(&mut self) -> Result<(), sprag_engine::Error> {
        let settings = self.engine.settings(&self.directory)?;
        (self.catalog, self.library) = (Catalog::new(&settings, self.engine.env()), Library::clone(&settings.library));
        (self.default_model, self.terminal_settings) = (self.catalog.default_model().ok(), settings.terminal);
        Ok(())
    }

    fn show_error(&mut self, error: &sprag_engine::Error) {
        self.scrollback.note(sprag_core::describe(error), BAD);
    }

    fn is_busy(&self) -> bool {
        !self.operations.is_empty()
            || self.open.as_ref().is_some_and(|open| !open.is_stalled && open.transcript.session.has_work())
    }

    fn is_animated(&self) -> bool {
        let is_in_line = self.operations.is_empty()
            && self.session().and_then(|it| it.task.as_ref()).is_some_and(|it| !it.has_slot());
        self.is_busy()
            && !is_in_line
            && self.session().is_none_or(|session| session.status() != Status::WaitingPermission)
    }

    fn is_typing(&self) -> bool {
        self.typed_at.is_some_and(|at| at.elapsed() < TYPING_TIMEOUT)
    }
}
