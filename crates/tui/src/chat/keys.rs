//! What each key does.

use std::io;
use std::time::Instant;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use sprag_engine::Error;

use super::Chat;
use super::completion::Completion;
use super::dialogs::DialogKind;
use super::sending::IfBusy;
use crate::dialog::Dialog;
use crate::editor::Editor;
use crate::menu::Item;
use crate::terminal::Terminal;

impl Chat {
    pub(super) async fn handle_event(&mut self, event: Event, terminal: &mut Terminal) -> io::Result<()> {
        if matches!(event, Event::Key(_) | Event::Paste(_)) {
            self.typed_at = Some(Instant::now());
        }
        let outcome = match event {
            Event::Key(key) if key.kind == KeyEventKind::Release => Ok(()),
            Event::Key(key) => match (key.code, key.modifiers) {
                (KeyCode::Char('z'), KeyModifiers::CONTROL) => Ok(terminal.suspend().await?),
                (KeyCode::Char('g'), KeyModifiers::CONTROL) if self.dialog.is_none() => {
                    let edited = terminal
                        .released_for(super::external_editor::edit(self.engine.env(), self.editor.text()))
                        .await?;
                    edited.map(|text| self.replace_text(Editor::showing(&text)))
                }
                _ => self.press(key).await,
            },
            Event::Paste(text) => {
                match &mut self.dialog {
                    Some((_, dialog)) => dialog.paste(&text),
                    None => self.paste(&text),
                }
                Ok(())
            }
            _ => Ok(()),
        };
        outcome.unwrap_or_else(|error| self.show_error(&error));
        if self.word() != self.completion.word() {
            self.list_prompts_if_wanted();
        }
        self.update_completion();
        Ok(())
    }

    pub(super) fn update_completion(&mut self) {
        let mut completion = std::mem::take(&mut self.completion);
        completion.update(&self.word(), self.workspace(), || self.command_items());
        self.completion = completion;
    }

    async fn press(&mut self, key: KeyEvent) -> Result<(), Error> {
        let is_exit_armed = std::mem::take(&mut self.is_exit_armed);
        // A key meant for the editor closes the dialog, which opens again when the typing pauses.
        self.dialog.take_if(|(_, dialog)| dialog.is_for_editor(key));
        if let Some((kind, mut dialog)) = self.dialog.take() {
            match dialog.press(key) {
                Some(reply) => self.apply_dialog_result(kind, reply).await?,
                None => self.dialog = Some((kind, dialog)),
            }
            return Ok(());
        }
        if self.completion.menu.press(key) {
            return Ok(());
        }
        let (is_empty, is_control) = (self.editor.is_empty(), key.modifiers == KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Enter if !key.modifiers.is_empty() => self.editor.insert("\n"),
            KeyCode::Enter if self.editor.before_cursor().ends_with('\\') => self.editor.replace_before_cursor(1, "\n"),
            KeyCode::Enter => return self.enter().await,
            KeyCode::Tab if !self.completion.word().is_empty() => self.complete(),
            KeyCode::Tab if !is_empty && self.is_busy() => return self.submit(IfBusy::Queue).await,
            KeyCode::Tab | KeyCode::BackTab => self.next_agent(),
            KeyCode::Esc if !self.completion.menu.items.is_empty() => self.completion.dismiss(&self.word()),
            KeyCode::Esc if self.task.is_some() => self.leave_task(),
            KeyCode::Esc if self.is_busy() => self.cancel(),
            KeyCode::Up | KeyCode::Down if key.modifiers.is_empty() => self.move_or_browse(key.code == KeyCode::Up),
            KeyCode::Char('c') if is_control && !is_empty => {
                self.remember(&self.editor.text());
                self.editor = Editor::default();
            }
            KeyCode::Char('c') if is_control && is_exit_armed => self.is_leaving = true,
            KeyCode::Char('c') if is_control => {
                self.is_exit_armed = true;
                if self.is_busy() && self.task.is_none() {
                    self.cancel();
                }
            }
            KeyCode::Char('d') if is_control && is_empty => self.is_leaving = true,
            KeyCode::Char('v') if is_control => self.paste_from_clipboard(),
            KeyCode::Char('o') if is_control => {
                self.open.iter().for_each(|open| open.transcript.expand(&mut self.scrollback))
            }
            KeyCode::Char('r') if is_control => {
                let item = |text: &String| Item::new(format!("{text:.200}").replace('\n', " "), "").with_value(text);
                let items = self.history.entries().iter().rev().map(item).collect();
                self.dialog = Some((DialogKind::PickHistory, Dialog::search("Earlier messages", items)));
            }
            KeyCode::Char('?') if is_empty => self.help(),
            KeyCode::Char('/') if is_empty => {
                // Broken settings are reported with the next message.
                let _ = self.reload();
                self.editor.press(key);
            }
            _ => self.editor.press(key),
        }
        Ok(())
    }

    /// Sends the text. An unfinished word is completed instead, and sent too if it begins a built-in command.
    async fn enter(&mut self) -> Result<(), Error> {
        if let Some(item) = self.completion.selected().filter(|item| item.value != self.completion.word()) {
            let is_ours = item.value.strip_prefix('/').is_some_and(|name| self.library.command(name).is_none());
            let is_meant = is_ours && item.value.starts_with(self.completion.word());
            self.complete();
            if !is_meant {
                return Ok(());
            }
        }
        self.submit(IfBusy::Steer).await
    }

    fn complete(&mut self) {
        if let Some(item) = self.completion.selected() {
            // No space after a folder, so that the path can be continued.
            let gap = if item.value.ends_with('/') { "" } else { " " };
            self.editor.replace_before_cursor(self.completion.word().chars().count(), &format!("{}{gap}", item.value));
        }
    }

    fn move_or_browse(&mut self, is_up: bool) {
        if !self.editor.move_line(is_up)
            && let Some(text) = self.history.browse(is_up, self.editor.text())
        {
            self.replace_text(Editor::with(&text));
        }
    }

    /// No menu opens for text that was not typed, so that the arrows go on browsing.
    pub(super) fn replace_text(&mut self, editor: Editor) {
        self.editor = editor;
        self.completion.dismiss(&self.word());
    }

    fn word(&self) -> String {
        Completion::word_at(&self.editor.before_cursor(), &self.editor.shown()).into()
    }
}
