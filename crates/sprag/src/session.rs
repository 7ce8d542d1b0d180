//! `sprag session`

use std::path::Path;

use anyhow::{Context, anyhow};
use sprag_core::{
    Author, Call, CallStatus, Channel, Delivery, Mask, Session, SessionId, Status, Summary, Turn, UndoState,
};
use sprag_engine::{Engine, Error, NewMessage, Query, Rewound, SessionHandle, Unattributed};
use sprag_server::{SessionView, Snapshot};
use sprag_transfer::describe_state;

use crate::args::{SessionArg, SessionCommand};
use crate::exit::Exit;
use crate::follow::follow;
use crate::format::Format;
use crate::progress::call_title;
use crate::terminal::{self, DIM, PLAIN, YELLOW};

pub(crate) async fn run(engine: &Engine, command: SessionCommand) -> anyhow::Result<Exit> {
    let here = Path::new(".");
    let engine = &engine_with(engine, command.id(), here).await;
    let open = async |target: SessionArg| find(engine, target.id, here).await;
    match command {
        SessionCommand::List { all, limit, format } => {
            let directory = if all { None } else { Some(engine.open_project(here).await?.path) };
            list(engine, Query { directory, limit, roots: true, ..Query::default() }, format).await?;
        }
        SessionCommand::Show { target, format: Format::Json } => {
            terminal::print(&serde_json::to_string_pretty(&open(target).await?.inspect(Snapshot::of).await?)?)?;
        }
        SessionCommand::Show { target, format: Format::Text } => {
            let session = open(target).await?;
            let mask = session.mask();
            terminal::print(&session.inspect(|it| transcript(it, &mask)).await?)?
        }
        SessionCommand::Diff(target) => diff(&open(target).await?).await?,
        SessionCommand::Export { target, format } => {
            crate::transfer::export(engine, open(target).await?, format).await?
        }
        SessionCommand::Import { file, dir } => crate::transfer::import(engine, &file, &dir).await?,
        SessionCommand::Undo { target, unattributed } => {
            let session = open(target).await?;
            return report("Undid", &session, session.undo_with(Unattributed::take_back_if(unattributed)).await?).await;
        }
        SessionCommand::Redo(target) => {
            let session = open(target).await?;
            return report("Redid", &session, session.redo().await?).await;
        }
        SessionCommand::Resume { target, follow: options } => {
            let session = open(target).await?;
            return follow(engine, &session, options, session.resume(Delivery::Awaited)).await;
        }
        SessionCommand::Compact(target) => {
            let session = open(target).await?;
            let send = async { Ok(vec![session.send(NewMessage::compaction(Delivery::Awaited)).await?]) };
            return follow(engine, &session, Default::default(), send).await;
        }
        SessionCommand::Cancel(target) => open(target).await?.cancel().await?,
        SessionCommand::Delete { id } => {
            find(engine, Some(id.clone()), here).await?.delete().await?;
            terminal::note(PLAIN, &format!("Deleted {id}."));
        }
    }
    Ok(Exit::Done)
}

/// A session that this machine lacks may be a task's in the cluster.
async fn engine_with(engine: &Engine, id: Option<&SessionId>, folder: &Path) -> Engine {
    match id {
        Some(id) if matches!(engine.session(id).await, Err(Error::NotFound(_))) => {
            sprag_tasks::Tasks::of(engine, folder).map_or(engine.clone(), |tasks| tasks.engine().clone())
        }
        _ => engine.clone(),
    }
}

/// The session with this id, or else the folder's latest.
pub(crate) async fn find(engine: &Engine, id: Option<SessionId>, folder: &Path) -> anyhow::Result<SessionHandle> {
    let id = match id {
        Some(id) => id,
        None => {
            let directory = engine.open_project(folder).await?.path;
            let query = Query { directory: Some(directory.clone()), limit: 1, roots: true, ..Query::default() };
            let latest = engine.sessions(query).await?.sessions.pop();
            latest
                .with_context(|| {
                    format!("{directory} has no session; `sprag session list --all` shows those of other folders")
                })?
                .id
        }
    };
    engine.session(&id).await.map_err(|error| match error {
        Error::NotFound(_) => anyhow!("there is no session {id}; `sprag session list --all` shows those that exist"),
        error => error.into(),
    })
}

async fn list(engine: &Engine, query: Query, format: Format) -> anyhow::Result<()> {
    let (limit, shows_folder) = (query.limit, query.directory.is_none());
    let (mut sessions, mut before) = (Vec::new(), None);
    while sessions.len() < limit {
        let page = engine.sessions(Query { before, limit: limit - sessions.len(), ..query.clone() }).await?;
        sessions.extend(page.sessions);
        before = page.next;
        if before.is_none() {
            break;
        }
    }
    if format == Format::Json {
        let views: Vec<SessionView> = sessions.into_iter().map(Into::into).collect();
        return Ok(terminal::print(&serde_json::to_string_pretty(&views)?)?);
    }
    if sessions.is_empty() {
        terminal::note(
            DIM,
            if shows_folder { "No sessions yet." } else { "No sessions in this folder; --all lists every folder's." },
        );
    }
    for session in &sessions {
        let folder = if shows_folder { format!("{}  ", session.directory) } else { String::new() };
        terminal::print(&format!("{}  {folder}{}", heading(session), terminal::escape_controls(&session.title)))?;
    }
    Ok(())
}

fn heading(session: &Summary) -> String {
    let status = match session.status {
        Status::Idle => "idle",
        Status::Running => "running",
        Status::WaitingPermission => "waiting",
        Status::Failed => "failed",
    };
    let updated = session.updated_at.timestamp();
    format!("{}  {}  {status:7}", session.id, updated.strftime("%Y-%m-%d %H:%MZ"))
}

fn transcript(session: &Session, mask: &Mask) -> String {
    let mut lines = vec![format!("{}  {}", heading(&session.summary()), session.setup.directory)];
    for turn in session.turns.iter().filter(|turn| !matches!(turn.undo_state, UndoState::Discarded { .. })) {
        lines.push(String::new());
        lines.extend(turn.message.text.lines().map(|line| format!("> {line}")));
        for step in &turn.steps {
            match step.compaction {
                Some(_) => lines.push("(compacted to this summary)".into()),
                None if step.author == Author::Summary => continue,
                None => {}
            }
            lines.extend(Some(step.written(Channel::Text)).filter(|text| !text.is_empty()));
            for call in &step.calls {
                lines.push(call_title(&call.tool, &call.arguments, mask));
                let Some(outcome) = call.outcome() else { continue };
                if outcome.status != CallStatus::Completed || outcome.exit().code.is_some() {
                    lines.extend(outcome.text.lines().last().map(|line| format!("  {line}")));
                }
                lines.extend(outcome.files.changes.iter().map(|change| format!("  {} {}", change.verb(), change.path)));
            }
        }
        lines.extend(describe_state(turn).map(|state| format!("({state})")));
    }
    let waits = waits_for(session, mask);
    lines.extend((!waits.is_empty()).then(String::new));
    lines.extend(waits);
    lines.join("\n")
}

/// What keeps the current turn from going on, and what to do about it.
fn waits_for(session: &Session, mask: &Mask) -> Vec<String> {
    let Some(turn) = session.current_turn() else { return Vec::new() };
    let (mut lines, mut asks, root) = (Vec::new(), session.asks(), session.root());
    for ask in &mut asks {
        ask.hide(mask);
        lines.push(format!("Waits for permission: {}", call_title(&ask.tool, &ask.arguments, mask)));
        for need in &ask.request.needs {
            let subjects: Vec<_> = need.subjects.iter().map(|subject| &*subject.spelling.text).collect();
            lines.push(format!("  {}: {}", need.permission, subjects.join(", ")));
        }
        lines.extend(ask.request.diff.iter().flat_map(|diff| diff.lines()).map(|line| format!("  {line}")));
    }
    for (_, questions) in turn.open_calls().filter_map(Call::open_questions) {
        for question in questions {
            lines.push(format!("Waits for an answer: {}", question.question));
            lines.extend(question.options.iter().map(|choice| format!("  - {}", choice.label)));
        }
    }
    if !lines.is_empty() {
        lines.push(match (&session.setup.task, asks.first()) {
            (Some(task), Some(_)) => format!("To answer: sprag task answer {} allow|always|deny", task.id),
            (Some(task), None) => format!("To answer: sprag task answer {} TEXT", task.id),
            (None, Some(ask)) => {
                format!("To answer: sprag -s {root}, or POST /permissions/{}/respond on a server", ask.request.id)
            }
            (None, None) => format!("To answer: sprag -s {root}"),
        });
    } else if let Some(reason) = turn.hold_reason.as_ref().filter(|_| turn.held) {
        lines.extend([format!("Held: {reason}"), format!("To go on: sprag session resume {root}")]);
    } else if let Some(retry) = turn.waiting().filter(|_| turn.is_due()) {
        let next = retry.until.timestamp().strftime("%H:%M:%SZ");
        lines.push(format!("Waits for its provider, and tries again at {next}: {}", retry.failure));
        lines.push(format!("To give up: sprag session cancel {root}"));
    }
    lines
}

async fn diff(session: &SessionHandle) -> anyhow::Result<()> {
    let is_in_effect = |turn: &Turn| turn.undo_state == UndoState::InEffect;
    let files = session.diffs(is_in_effect).await?;
    let (shown, left_out): (Vec<_>, Vec<_>) = files.iter().partition(|file| !file.patch.is_empty());
    for file in shown {
        terminal::print(file.patch.strip_suffix('\n').unwrap_or(&file.patch))?;
    }
    for file in &left_out {
        terminal::note(YELLOW, &format!("Left out of the patch: {} {}", file.change.verb(), file.change.path));
    }
    let is_incomplete = |turn: &Turn| {
        turn.has_untracked_changes() || turn.calls().filter_map(Call::outcome).any(|it| it.files.unlisted > 0)
    };
    if session.inspect(|session| session.turns_in_effect().any(is_incomplete)).await? {
        terminal::note(YELLOW, "Its commands may have changed more files; `git diff` shows those that git tracks.");
    } else if files.is_empty() {
        terminal::note(DIM, "This session has changed no file.");
    }
    Ok(())
}

async fn report(verb: &str, session: &SessionHandle, done: Rewound) -> anyhow::Result<Exit> {
    let task = session.inspect(|session| session.turn(&done.message).map(|turn| turn.message.text.clone())).await?;
    let task = task.unwrap_or_default();
    let imported =
        |session: &Session| session.turns[..session.imported_turns].iter().any(|it| *it.id() == done.message);
    let is_imported = session.inspect(imported).await?;
    let files = match (done.changes.is_empty() && done.unlisted == 0, is_imported) {
        (true, true) => "; the turn was imported, so files are left as they are",
        _ if done.is_partial => ", but only in part",
        (true, false) => "; no file needed changing",
        (false, _) => "",
    };
    terminal::note(PLAIN, &format!("{verb} \"{:.60}\"{files}.", task.lines().next().unwrap_or_default()));
    for change in &done.changes {
        terminal::print(&format!("{} {}", change.verb(), change.path))?;
    }
    if done.unlisted > 0 {
        terminal::note(PLAIN, &format!("Changed files that are not listed: {}.", done.unlisted));
    }
    done.omissions().iter().for_each(|omission| terminal::note(YELLOW, omission));
    if !done.unattributed.is_empty() {
        terminal::note(
            PLAIN,
            "To take those back too: `sprag session redo`, then `sprag session undo --unattributed`.",
        );
    }
    Ok(if done.is_partial { Exit::Failed } else { Exit::Done })
}
