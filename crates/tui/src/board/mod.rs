//! The board: a repository's tasks as they are now, with keys to act on them.
//!
//! The loop only draws and reads keys. Listing, reading a task and every action run beside it, so nothing holds it up.

mod actions;
mod dialogs;
mod keys;
mod list;
mod news;
mod pager;
mod preview;
mod table;
mod view;

use std::path::{Path, PathBuf};
use std::time::Instant;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use sprag_core::{SessionId, describe};
use sprag_tasks::{TaskId, Tasks};
use tokio::task::JoinSet;

use self::actions::Outcome;
use self::dialogs::DialogKind;
use self::list::List;
use self::pager::Pager;
use self::preview::Preview;
use crate::chat::{ChatOptions, chat_on};
use crate::dialog::Dialog;
use crate::error::Error;
use crate::row::Row;
use crate::task_feed::TaskFeed;
use crate::terminal::{Input, Terminal};
use crate::theme::{BAD, SPINNER_INTERVAL};

struct Board {
    tasks: Tasks,
    /// New tasks are added in this folder.
    folder: PathBuf,
    list: List,
    /// Of the task that was selected when it was read.
    preview: Option<Preview>,
    /// The row for which a preview was last asked for.
    previewed: Option<sprag_tasks::Row>,
    /// Each of these two has at most one operation.
    preview_job: JoinSet<Result<Preview, sprag_tasks::Error>>,
    diff_job: JoinSet<Vec<Row>>,
    actions: JoinSet<Outcome>,

    /// Takes the place of the table.
    pager: Option<Pager>,
    dialog: Option<(DialogKind, Dialog)>,
    /// The task whose request is to be opened once it has been read.
    to_answer: Option<TaskId>,
    /// What came of the last action. It stays until the next key.
    message: Option<Row>,
    /// The last listing has failed.
    problem: Option<Row>,
    /// A prompt or a message that was refused. The next one starts with it.
    unsent: String,
    /// The check of the last task that was added here.
    last_check: String,

    began: Instant,
    next: Option<Next>,
}

/// What the person wants in place of the board.
enum Next {
    Conversation(SessionId),
    Exit,
}

/// Shows the board until the person leaves. The tasks go on. Returns whether a signal ended it.
pub async fn board(tasks: &Tasks, folder: &Path) -> Result<bool, Error> {
    let mut board = Board {
        tasks: tasks.clone(),
        folder: folder.into(),
        list: List::default(),
        preview: None,
        previewed: None,
        preview_job: JoinSet::new(),
        diff_job: JoinSet::new(),
        actions: JoinSet::new(),
        pager: None,
        dialog: None,
        to_answer: None,
        message: None,
        problem: None,
        unsent: String::new(),
        last_check: String::new(),
        began: Instant::now(),
        next: None,
    };
    let mut terminal = Terminal::acquire(tasks.engine().env())?;
    loop {
        let session = match board.run(&mut terminal).await? {
            Some(Next::Conversation(session)) => session,
            next => return Ok(next.is_none()),
        };
        match board.converse(session, &mut terminal).await {
            Ok(true) => return Ok(true),
            Ok(false) => {}
            Err(error) => board.message = Some(Row::new(describe(&error), BAD)),
        }
    }
}

impl Board {
    /// `None` if a signal has ended it.
    async fn run(&mut self, terminal: &mut Terminal) -> Result<Option<Next>, Error> {
        let mut feed = TaskFeed::start(self.tasks.clone());
        // Broken settings are reported by whatever needs them.
        let settings = self.tasks.engine().settings(&self.folder.to_string_lossy());
        terminal.window.settings = settings.map(|it| it.terminal).unwrap_or_default();
        // What happened before the board was opened is no news.
        let mut has_listed = false;
        loop {
            // What the person has asked for is recorded before the program ends.
            if let Some(next) = self.next.take_if(|next| !matches!(next, Next::Exit) || self.actions.is_empty()) {
                return Ok(Some(next));
            }
            self.read_preview();
            self.follow_request();
            let size = terminal.size();
            // A failed write means that the terminal was closed.
            let titled = terminal.set_title(&news::title(&self.list.rows));
            if titled.and_then(|()| terminal.paint(&[], self.frame(size), size)).is_err() {
                return Ok(None);
            }
            let is_animated = !self.actions.is_empty() || (self.pager.is_none() && self.list.has_running());
            tokio::select! {
                biased;
                input = terminal.next() => match input {
                    Input::Events(events) if self.next.is_some() && events.iter().any(Event::is_key_press) => {
                        return Ok(self.next.take());
                    }
                    Input::Events(events) => self.handle(events, terminal).await?,
                    Input::HungUp | Input::Stopped => return Ok(None),
                },
                Some(done) = self.actions.join_next() => self.finish(done.unwrap_or_else(|error| Outcome::failure(&error))),
                Some(Ok(rows)) = self.diff_job.join_next() => self.pager.iter_mut().for_each(|it| it.rows.clone_from(&rows)),
                Some(read) = self.preview_job.join_next() => match read {
                    Ok(Ok(preview)) => self.preview = Some(preview),
                    // It has been removed, which the next listing shows.
                    Ok(Err(sprag_tasks::Error::NotFound(_))) | Err(_) => self.preview = None,
                    Ok(Err(error)) => self.finish(Outcome::failure(&error)),
                },
                Some(listed) = feed.next() => {
                    self.problem = listed.as_ref().err().map(|error| Row::new(describe(error), BAD));
                    if let Ok(rows) = listed {
                        if std::mem::replace(&mut has_listed, true)
                            && let Some(news) = news::between(&self.list.rows, &rows)
                        {
                            terminal.window.notify(&news);
                        }
                        self.list.replace(rows);
                    }
                }
                () = tokio::time::sleep(SPINNER_INTERVAL), if is_animated => {}
            }
        }
    }

    async fn handle(&mut self, events: Vec<Event>, terminal: &mut Terminal) -> Result<(), Error> {
        for event in events {
            match (event, &mut self.dialog) {
                _ if self.next.is_some() => break,
                (Event::Paste(text), Some((_, dialog))) => dialog.paste(&text),
                (Event::Key(KeyEvent { code: KeyCode::Char('z'), modifiers: KeyModifiers::CONTROL, .. }), _) => {
                    terminal.suspend().await?
                }
                (Event::Key(key), _) if key.is_press() => self.press(key),
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns whether a signal ended the conversation.
    async fn converse(&self, session: SessionId, terminal: &mut Terminal) -> Result<bool, Error> {
        let engine = self.tasks.engine();
        let handle = engine.session(&session).await?;
        let directory =
            handle.inspect(|it| sprag_engine::settings_folder(&it.setup.directory, it.setup.task.as_deref())).await?;
        let options = ChatOptions { directory, session: Some(session), ..ChatOptions::default() };
        Ok(chat_on(terminal, engine, options).await?.was_stopped)
    }

    fn read_preview(&mut self) {
        let selected = self.list.selected();
        if let Some(row) = selected.filter(|_| self.preview_job.is_empty() && selected != self.previewed.as_ref()) {
            self.preview_job.spawn(Preview::read(self.tasks.clone(), row.id.clone()));
            self.previewed = Some(row.clone());
        }
    }

    fn selected_preview(&self) -> Option<&Preview> {
        let selected = self.list.selected()?;
        self.preview.as_ref().filter(|preview| preview.details.row.session_id == selected.session_id)
    }
}
