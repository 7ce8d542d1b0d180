//! `sprag task`

mod add;
pub(crate) mod args;
mod pack;
mod report;

use std::collections::HashMap;
use std::slice;

use serde_json::json;
use sprag_engine::{Engine, NewMessage};
use sprag_tasks::{Error, Reply, Row, TaskId, TaskState, Tasks};

use self::args::{Task, TaskCommand};
use crate::exit::{self, Exit, UsageError};
use crate::format::Format;
use crate::progress::ProgressPrinter;
use crate::prompt;
use crate::terminal::{self, PLAIN, YELLOW};

pub(crate) async fn run(engine: &Engine, args: Task) -> anyhow::Result<Exit> {
    dispatch(engine, args).await.map_err(|error| error.downcast().map_or_else(|other| other, plain))
}

/// Unwraps the errors that decide the exit code.
fn plain(error: Error) -> anyhow::Error {
    match error {
        Error::Invalid(why) => UsageError(why).into(),
        Error::IdReused(_) => UsageError(error.to_string()).into(),
        Error::Engine(error) => error.into(),
        error => error.into(),
    }
}

async fn dispatch(engine: &Engine, Task { command, dir, format }: Task) -> anyhow::Result<Exit> {
    let tasks = &Tasks::of(engine, &dir)?;
    if command.is_none() && format == Format::Text && sprag_tui::is_possible(engine.env()) {
        let was_stopped = sprag_tui::board(tasks, &dir.canonicalize()?).await?;
        return Ok(if was_stopped { Exit::Cancelled } else { Exit::Done });
    }
    match command.unwrap_or(TaskCommand::List) {
        TaskCommand::Add(args) => return add::add(tasks, &dir, *args, format).await,
        TaskCommand::List | TaskCommand::Work { .. } => {
            let rows = tasks.list().await?;
            report::table(&rows, format)?;
            for folder in if rows.is_empty() { Tasks::lost_repositories(engine).await? } else { Vec::new() } {
                terminal::warn(format!(
                    "{folder} has tasks, and is gone. If you have moved it, move it back to see them"
                ));
            }
        }
        TaskCommand::Wait { ids } => {
            let rows = wait(tasks, &ids, format).await?;
            fetch(tasks, &Vec::from_iter(rows.iter().map(|row| row.id.clone()))).await;
            report::table(&rows, format)?;
            report::advise(&rows);
            return Ok(exit_of(&rows));
        }
        TaskCommand::Show { id } => report::details(&tasks.show(&id).await?, format)?,
        TaskCommand::Watch { id } => return watch(tasks, &id, format).await,
        TaskCommand::Diff { id } => report::diff(&id, &tasks.diff(&id).await?, format)?,
        TaskCommand::Path { id } => match (tasks.path(&id).await?, format) {
            (path, Format::Json) => report::print_json(&json!({"id": id, "path": path}))?,
            (path, Format::Text) => terminal::print(&path.to_string_lossy())?,
        },
        TaskCommand::Send { id, text } => {
            let text = if text.iter().any(|word| word == "-") { prompt::gather(text)? } else { text.join(" ") };
            report::change(&tasks.send(&id, NewMessage::acknowledged(text)).await?, format)?;
        }
        TaskCommand::Answer { id, answer } => {
            let reply = reply_of(answer, tasks.show(&id).await?.questions.len());
            report::change(&tasks.answer(&id, reply).await?, format)?;
        }
        TaskCommand::Resume { ids } => {
            let mut rows = Vec::new();
            for id in &ids {
                rows.push(tasks.resume(id).await?);
            }
            report::changes(&rows, format)?;
        }
        TaskCommand::Cancel { ids } => report::changes(&tasks.cancel(&ids).await?, format)?,
        TaskCommand::Land { ids, all, gate } => return land(tasks, ids, all, gate, format).await,
        TaskCommand::Pack { id, file } => pack::pack(tasks, &id, &file, format).await?,
        TaskCommand::Unpack { file, id } => pack::unpack(tasks, &dir, &file, id, format).await?,
        TaskCommand::Remove { ids, force } => return remove(tasks, &ids, force, format).await,
    }
    Ok(Exit::Done)
}

fn reply_of(words: Vec<String>, questions: usize) -> Reply {
    let rest = Some(words[1..].join(" ")).filter(|rest| !rest.is_empty());
    match (&*words[0], questions) {
        ("deny", _) => Reply::Deny(rest),
        ("allow", 0) if rest.is_none() => Reply::Allow,
        ("always", 0) if rest.is_none() => Reply::Always,
        _ if words.len() == questions => Reply::Answers(words.into_iter().map(|word| vec![word]).collect()),
        _ => Reply::Answers(vec![vec![words.join(" ")]; questions]),
    }
}

/// Says on stderr whenever one of the tasks stops.
async fn wait(tasks: &Tasks, ids: &[TaskId], format: Format) -> Result<Vec<Row>, Error> {
    let mut seen = HashMap::new();
    let tell = |rows: &[Row]| {
        for row in rows.iter().filter(|_| format == Format::Text) {
            let has_changed = seen.insert(row.id.clone(), row.state).is_some_and(|before| before != row.state);
            if has_changed && !matches!(row.state, TaskState::Queued | TaskState::Running) {
                report::headline(row);
            }
        }
    };
    tasks.wait(ids, tell).await
}

/// The tasks are done all the same, so a failure is only a warning.
async fn fetch(tasks: &Tasks, ids: &[TaskId]) {
    let failed = |error| vec![format!("cannot fetch the results: {}", sprag_core::describe(&error))];
    tasks.fetch(ids).await.unwrap_or_else(failed).iter().for_each(terminal::warn);
}

fn exit_of(rows: &[Row]) -> Exit {
    let has_failed = |row: &Row| {
        matches!(row.state, TaskState::Failed | TaskState::Cancelled) || (row.lands && row.held_back.is_some())
    };
    match () {
        () if rows.iter().any(|row| !row.state.has_ended()) => Exit::Waiting,
        () if rows.iter().any(has_failed) => Exit::Failed,
        () => Exit::Done,
    }
}

async fn watch(tasks: &Tasks, id: &TaskId, format: Format) -> anyhow::Result<Exit> {
    let session = tasks.session(id).await?;
    let (mut updates, mut progress) = (session.updates().await?, ProgressPrinter::new(&session));
    let mut settled = tokio::spawn({
        let (tasks, id) = (tasks.clone(), id.clone());
        async move { tasks.wait(slice::from_ref(&id), |_| {}).await }
    });
    let mut end = None;
    while end.is_none_or(|seq| updates.seq() < seq) {
        tokio::select! {
            biased;
            batch = updates.next() => match (batch?, format) {
                (batch, Format::Text) => batch.updates.iter().for_each(|update| progress.show(update)),
                (batch, Format::Json) => {
                    batch.record.iter().try_for_each(|record| terminal::print(&serde_json::to_string(record)?))?
                }
            },
            rows = &mut settled, if end.is_none() => {
                rows??;
                end = Some(session.inspect(|session| session.seq).await?);
            }
        }
    }
    fetch(tasks, slice::from_ref(id)).await;
    let details = tasks.show(id).await?;
    match format {
        Format::Json => terminal::print(&json!({"type": "result", "task": details}).to_string())?,
        Format::Text => report::details(&details, format)?,
    }
    Ok(exit_of(slice::from_ref(&details.row)))
}

async fn land(tasks: &Tasks, mut ids: Vec<TaskId>, all: bool, gate: bool, format: Format) -> anyhow::Result<Exit> {
    if all {
        let rows = tasks.list().await?.into_iter();
        ids = rows.filter(|row| row.state == TaskState::Done || row.is_landing).map(|row| row.id).collect();
    }
    let ids = if gate { tasks.land_through_gate(&ids).await? } else { tasks.land(&ids).await? };
    let mut rows = tasks.list().await?;
    rows.retain(|row| ids.contains(&row.id));
    // One that is not done yet is not waited for, since it would not be landed either.
    let queued: Vec<_> = rows.iter().filter(|row| row.is_landing).map(|row| row.id.clone()).collect();
    if !queued.is_empty() {
        wait(tasks, &queued, format).await?;
        rows = tasks.list().await?;
    }
    let rows: Vec<_> = ids.iter().filter_map(|id| rows.iter().find(|row| row.id == *id).cloned()).collect();
    report::landings(&rows, format)?;
    let unlanded = || rows.iter().filter(|row| row.state != TaskState::Landed);
    Ok(match unlanded().next() {
        None => Exit::Done,
        Some(_) if unlanded().all(|row| row.is_landing) => Exit::Waiting,
        Some(_) => Exit::Failed,
    })
}

async fn remove(tasks: &Tasks, ids: &[TaskId], force: bool, format: Format) -> anyhow::Result<Exit> {
    let (mut exit, mut removed) = (Exit::Done, Vec::new());
    for id in ids {
        match tasks.remove(id, force).await {
            Ok(()) => removed.push(json!({"id": id, "removed": true})),
            Err(error) => {
                removed.push(json!({"id": id, "removed": false, "error": error.to_string()}));
                exit = exit::report(&plain(error));
                continue;
            }
        }
        if format == Format::Text {
            terminal::note(if force { YELLOW } else { PLAIN }, &format!("Removed {id}."));
        }
    }
    if format == Format::Json {
        report::print_json(&removed)?;
    }
    Ok(exit)
}
