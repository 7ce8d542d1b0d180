//! Slash commands: the interface's own, and the user's.

use sprag_core::{Amendment, Channel, Delivery, Invocation, Turn, UndoState, Usage};
use sprag_engine::{Error, NewMessage, Rewound, Unattributed};

use super::dialogs::DialogKind;
use super::operations::OperationResult;
use super::sending::IfBusy;
use super::{Chat, clipboard, export};
use crate::card;
use crate::dialog::Dialog;
use crate::diff::Diff;
use crate::menu::Item;
use crate::numbers;
use crate::row::Row;
use crate::theme::{ACCENT, DIM, NOTICE, PLAIN};
use crate::untrusted::stripped;

const MAX_TITLE_CHARS: usize = 200;

const COMMANDS: [(&str, &str); 25] = [
    ("help", "Keys and commands"),
    ("new", "Start a new session"),
    ("sessions", "Open another session of this folder"),
    ("fork", "Go on in a copy of this session"),
    ("rename", "Give this session a title"),
    ("resume", "Go on with a turn that was cut off or failed"),
    ("model", "Choose the model"),
    ("effort", "Choose how hard the model thinks"),
    ("plan", "Only read and plan"),
    ("build", "Edit files and run commands"),
    ("undo", "Take back the last turn, and keep your own changes"),
    ("redo", "Take back the last undo"),
    ("diff", "Show all that this session has changed"),
    ("todos", "Show the model's list of things to do"),
    ("jobs", "Show the background jobs, and stop one"),
    ("cost", "Show tokens and cost"),
    ("compact", "Replace the history, for the model, by a summary"),
    ("task", "Hand work to the background, in a checkout of its own"),
    ("cancel", "Cancel the turn, or the task whose conversation this is"),
    ("copy", "Copy the last reply to the clipboard"),
    ("export", "Write this session to a file, as Markdown or .json"),
    ("mcp", "Show the MCP servers, and their tools and prompts"),
    ("permissions", "Show what is allowed, asked and denied"),
    ("history", "Print the whole session"),
    ("exit", "Leave"),
];
/// The names that other coding agents use for these commands.
const ALIASES: [(&str, &str); 4] = [("quit", "exit"), ("clear", "new"), ("models", "model"), ("status", "cost")];

const KEYS: [(&str, &str); 13] = [
    ("enter", "Send; while a turn runs, steer it"),
    ("ctrl-j", "New line; also alt-enter, or \\ and enter"),
    ("esc", "Cancel the turn"),
    ("tab", "Switch the agent; while a turn runs, queue your text for after it"),
    ("@", "Attach a file"),
    ("ctrl-v", "Attach the clipboard's image; a dropped image is attached too"),
    ("!", "Run a command yourself"),
    ("↑ ↓", "Earlier messages; ctrl-r searches them"),
    ("ctrl-g", "Write in $VISUAL or $EDITOR"),
    ("ctrl-o", "Print the last calls' output and diffs whole"),
    ("ctrl-z", "Suspend"),
    ("ctrl-c", "Clear the text, or cancel; twice, leave"),
    ("ctrl-d", "Leave"),
];

/// The keys that differ in a task's conversation.
const TASK_KEYS: [(&str, &str); 3] = [
    ("enter", "Steer the task, or give it more to do"),
    ("esc", "Leave; the task goes on"),
    ("ctrl-c", "Clear the text; twice, leave"),
];

pub(super) fn invocation(text: &str) -> Option<Invocation> {
    let text = text.strip_prefix('/')?;
    let (name, arguments) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    Some(Invocation { name: name.into(), arguments: arguments.trim().into() }).filter(|_| !name.is_empty())
}

impl Chat {
    /// Whether the engine expands it: a template, a skill or an MCP server's prompt.
    pub(super) fn is_users_command(&self, name: &str) -> bool {
        self.library.command(name).is_some() || self.engine.is_mcp_prompt(&self.directory, name)
    }

    /// A user's command hides one of ours that has its name.
    pub(super) fn command_items(&self) -> Vec<Item> {
        let aliases =
            ALIASES.iter().filter_map(|(alias, name)| Some((*alias, COMMANDS.iter().find(|it| it.0 == *name)?.1)));
        let ours = |(name, _): &(&str, &str)| self.library.command(name).is_none();
        let users = self.library.commands.iter().map(|it| (&*it.name, it.description.as_deref().unwrap_or_default()));
        let all = COMMANDS.into_iter().filter(ours).chain(users).chain(aliases.filter(ours));
        let prompts = self.mcp_prompts.iter().map(|it| {
            let about = format!("{} {}", it.usage(), it.description);
            Item::new(stripped(&format!("/{}", it.command)), stripped(&format!("{:.200}", about.trim())))
        });
        all.map(|(name, about)| Item::new(format!("/{name}"), format!("{about:.200}"))).chain(prompts).collect()
    }

    /// Runs one of the interface's own commands.
    pub(super) async fn run_command(
        &mut self,
        Invocation { name, arguments }: &Invocation,
        if_busy: IfBusy,
    ) -> Result<(), Error> {
        let name = ALIASES.iter().find(|(alias, _)| alias == name).map_or(&**name, |(_, name)| name);
        match (name, &**arguments) {
            ("model", "") => self.pick_model(),
            ("model", model) => self.choose_model(model)?,
            ("effort", "") => self.pick_effort(),
            ("effort", effort) => self.choose_effort(effort)?,
            ("plan" | "build", "") => self.choose_agent(name)?,
            ("plan" | "build", text) => {
                self.choose_agent(name)?;
                self.send(text, if_busy.apply(self.message(text)), None).await?;
            }
            ("sessions" | "resume", id) if !id.is_empty() => self.switch_to(id).await?,
            ("resume", "") if self.session().is_some_and(|it| it.has_work() || !it.resumable_turns().is_empty()) => {
                self.resume()
            }
            ("sessions" | "resume", "") => self.pick_session().await?,
            ("task", prompt) => self.hand_over(prompt)?,
            ("cancel", "") => self.cancel_work(),
            ("help", "") => self.help(),
            ("new", "") => self.new_session().await?,
            ("exit", "") => self.is_leaving = true,
            ("jobs", "") => self.pick_job(),
            ("cost", "") => self.cost(),
            ("mcp", "") => self.show_mcp()?,
            ("permissions", "") => self.show_permissions()?,
            ("rename", "") => return Err(Error::invalid("give the title, as in /rename parser rewrite")),
            ("rename" | "export" | "compact", _)
            | ("undo" | "redo" | "diff" | "todos" | "history" | "copy" | "fork", "") => {
                self.run_on_session(name, arguments).await?
            }
            _ if COMMANDS.iter().any(|(known, _)| *known == name) => {
                return Err(Error::invalid(format!("/{name} takes nothing after it")));
            }
            _ => {
                return Err(Error::invalid(format!(
                    "there is no command /{name:.100}; /help lists them, and a space before it sends it as text"
                )));
            }
        }
        Ok(())
    }

    async fn run_on_session(&mut self, name: &str, argument: &str) -> Result<(), Error> {
        let Some(open) = &self.open else {
            return Err(Error::invalid(format!("/{name} needs a session; send a message, or open one with /sessions")));
        };
        let session = open.handle.clone();
        match name {
            "undo" => self.operations.add(async move {
                // If the files cannot be listed, the undo fails for the same reason and reports it.
                match session.unattributed_files().await.unwrap_or_default() {
                    files if files.is_empty() => session.undo().await.map(omissions),
                    files => Ok(OperationResult::Unattributed(files)),
                }
            }),
            "redo" => self.operations.add(async move { session.redo().await.map(omissions) }),
            "diff" => self.operations.add(async move {
                let diffs = session.diffs(|turn| turn.undo_state == UndoState::InEffect).await?;
                let rows: Vec<_> = diffs.iter().flat_map(|file| Diff::read(&file.patch, "").rows).collect();
                Ok(OperationResult::Rows(rows_or_note(rows, "This session has changed no file.")))
            }),
            "todos" => {
                let rows = open.transcript.session.todos().iter().map(card::todo_row).collect();
                self.scrollback.block(rows_or_note(rows, "The model has made no list."));
            }
            "copy" => {
                let replies = open.transcript.session.turns_in_effect().flat_map(Turn::model_steps).rev();
                let mut texts = replies.filter_map(|step| Some(step.reply.as_ref()?.written(Channel::Text)));
                let text = texts.find(|text| !text.trim().is_empty());
                let text = stripped(&text.ok_or_else(|| Error::invalid("there is no reply to copy yet"))?);
                clipboard::copy(self.engine.env(), &text).await?;
                self.scrollback.note("Sent the last reply to your terminal's clipboard.", DIM);
            }
            "fork" => {
                self.check_settled()?;
                self.show_session(session.fork(None).await?.id()).await?;
            }
            "rename" => {
                let title = argument.split_whitespace().collect::<Vec<_>>().join(" ");
                if title.chars().count() > MAX_TITLE_CHARS {
                    return Err(Error::invalid(format!(
                        "a title has at most {MAX_TITLE_CHARS} characters; shorten it"
                    )));
                }
                self.operations.add(async move {
                    session.amend(Amendment { title: Some(title.clone()), ..Amendment::default() }).await?;
                    Ok(OperationResult::Rows(note(&format!("This session is now \"{title}\"."))))
                });
            }
            "export" => {
                let name = if argument.is_empty() { format!("{}.md", session.id()) } else { argument.into() };
                let (engine, path) =
                    (self.engine.clone(), export::path_of(&name, &self.directory, self.engine.env().home()));
                self.operations.add(async move {
                    export::export(&engine, session, &path).await?;
                    Ok(OperationResult::Rows(note(&format!("Wrote {name}, with secrets masked."))))
                });
            }
            "history" => open.transcript.replay(usize::MAX, &mut self.scrollback),
            _ => {
                let message = NewMessage::compaction_with_focus(Delivery::Awaited, argument);
                self.send(&message.text.clone(), message, None).await?
            }
        }
        Ok(())
    }

    pub(super) fn ask_about_unattributed(&mut self, files: &[String]) {
        let names = sprag_engine::abridged(files, ", ");
        self.scrollback.note(
            format!("These changed while a command ran, but perhaps by somebody else: {}", stripped(&names)),
            NOTICE,
        );
        let items = vec![
            Item::new("Leave them", "undo only what is known to be the agent's").with_value("n"),
            Item::new("Take them back too", "/redo puts them back").with_value("y"),
        ];
        self.dialog = Some((DialogKind::Undo, Dialog::choice("Undo those files as well?", items)));
    }

    pub(super) fn undo(&mut self, unattributed: Unattributed) {
        if let Some(session) = self.open.as_ref().map(|open| open.handle.clone()) {
            self.operations.add(async move { session.undo_with(unattributed).await.map(omissions) });
        }
    }

    pub(super) fn help(&mut self) {
        let row = |name: &str, about: &str| Row::new(about, PLAIN).prefixed(format!("  {name:14}"), ACCENT);
        let in_task = |key: &str| TASK_KEYS.iter().find(|it| it.0 == key && self.task.is_some()).map(|it| it.1);
        self.scrollback.block(KEYS.map(|(key, about)| row(key, in_task(key).unwrap_or(about))));
        self.scrollback.block(COMMANDS.map(|(name, about)| row(&format!("/{name}"), about)));
    }

    fn cost(&mut self) {
        let spend = self.session().map(|session| session.spend).unwrap_or_default();
        let Usage { input, output, reasoning, cache_read, cache_write } = spend.usage;
        let cost = spend
            .known_cost_usd()
            .map_or("The model's price is not known.".into(), |it| numbers::cost(it) + " so far.");
        let tokens = format!(
            "{input} in, {cache_read} read from the cache, {cache_write} written to it, {output} out, {reasoning} reasoning"
        );
        self.scrollback.note(format!("{cost} Tokens: {tokens}."), PLAIN);
    }
}

fn rows_or_note(rows: Vec<Row>, nothing: &str) -> Vec<Row> {
    if rows.is_empty() { note(nothing) } else { rows }
}

fn note(text: &str) -> Vec<Row> {
    vec![Row::new(text, DIM).prefixed("■ ", DIM)]
}

/// What an undo or redo left out. The transcript shows what it changed.
fn omissions(done: Rewound) -> OperationResult {
    OperationResult::Rows(
        done.omissions().iter().map(|text| Row::new(stripped(text), NOTICE).prefixed("■ ", NOTICE)).collect(),
    )
}
