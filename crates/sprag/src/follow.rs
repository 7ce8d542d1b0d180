//! Follows a turn until it ends: shows it, answers its requests, and turns its ending into an exit code.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Context;
use serde_json::json;
use sprag_core::{Ending, JobPolicy, MessageId, MessageKind, Session, Spend, ToolKind, Update};
use sprag_engine::{Engine, Finished, Followed, SessionHandle, kind_of};

use crate::args::Follow;
use crate::exit::Exit;
use crate::format::Format;
use crate::progress::ProgressPrinter;
use crate::signals::{Stop, StopSignals};
use crate::terminal::{self, DIM, RED, YELLOW};
use crate::{approval, output};

/// How long a message may take to be accepted after Ctrl-C. Only a template's commands take longer.
const START_WAIT: Duration = Duration::from_secs(1);

/// Calls `start`, and follows the turns that it returns to the end of the last, whose answer is the result.
pub(crate) async fn follow(
    engine: &Engine,
    session: &SessionHandle,
    options: Follow,
    start: impl Future<Output = Result<Vec<MessageId>, sprag_engine::Error>>,
) -> anyhow::Result<Exit> {
    // Both listen before the turns start, so that no update and no signal is missed.
    let (updates, mut stops, mut early_stops) =
        (session.updates().await?, StopSignals::listen()?, StopSignals::listen()?);
    output::queue()?;
    let stopped = async {
        if early_stops.next().await == Stop::Cancel {
            tokio::time::sleep(START_WAIT).await;
        }
    };
    let started = tokio::select! {
        turns = start => Some(turns?),
        () = stopped => None,
    };
    let Some(turns) = started else {
        engine.interrupt().await;
        return Ok(Exit::Cancelled);
    };
    let (last, earlier) = turns.split_last().context("there is no turn to follow")?;
    let (mut follower, mut progress) = (updates.follow(last, earlier), ProgressPrinter::new(session));
    let (mut requests, mut answering, mut is_cancelling) = (VecDeque::new(), None, false);
    let finished = loop {
        if answering.is_none() && !is_cancelling {
            answering = requests.pop_front().map(|ask| Box::pin(approval::answer(session, ask, options.auto)));
        }
        tokio::select! {
            biased;
            stop = stops.next() => {
                if std::mem::replace(&mut is_cancelling, true) {
                    return Ok(Exit::Cancelled);
                }
                if stop == Stop::Terminate {
                    break None;
                }
                progress.note(YELLOW, "Cancelling…");
                answering = None;
                // Cancel only these turns, since other callers may have turns in the same session.
                let (session, turns) = (session.clone(), turns.clone());
                tokio::spawn(async move {
                    for message in turns.iter().rev() {
                        let answering = |it: &Session| it.answering_turn(message).map(|turn| turn.id().clone());
                        if let Ok(Some(turn)) = session.inspect(answering).await {
                            let _ = session.cancel_turn(&turn).await;
                        }
                    }
                });
            }
            followed = follower.next() => match followed? {
                Followed::Batch(batch) => {
                    match (options.format, &batch.record) {
                        // The work goes on without its reader. The result reports the failure.
                        (Format::Json, Some(record)) => drop(terminal::print(&serde_json::to_string(record)?)),
                        (Format::Json, None) => {}
                        (Format::Text, _) => batch.updates.iter().for_each(|update| progress.show(update)),
                    }
                    requests.extend(batch.updates.into_iter().filter_map(|update| match update {
                        Update::RequestOpened(ask) => Some(*ask),
                        _ => None,
                    }));
                }
                Followed::Finished(finished) => break Some(finished),
            },
            Some(result) = async { Some(answering.as_mut()?.await) } => {
                answering = None;
                result?;
            }
        }
    };
    drop((answering, follower));
    if finished.is_none() {
        engine.interrupt().await;
    }
    // A compaction is done beside whoever is using the session.
    let compacts = |it: &Session| it.turn(last).is_some_and(|turn| turn.message.kind == MessageKind::Compaction);
    let keeps_jobs = |it: &Session| it.turn(last).is_some_and(|turn| it.job_policy(turn) == JobPolicy::Keep);
    if finished.is_some() && session.inspect(keeps_jobs).await? {
        engine.keep_background();
    } else if !session.inspect(compacts).await? {
        session.end_background(&turns).await?;
    }
    match finished {
        Some(finished) => print_result(session, options.format, progress, finished).await,
        None => print_interruption(session, options.format, progress, last).await,
    }
}

async fn print_interruption(
    session: &SessionHandle,
    format: Format,
    mut progress: ProgressPrinter,
    message: &MessageId,
) -> anyhow::Result<Exit> {
    let id = session.id();
    if format == Format::Json {
        let spend = session.inspect(|session| TurnSummary::of(session, message).spend).await?;
        let result = json!({
            "type": "result", "session_id": id, "message_id": message, "ending": {"kind": "interrupted"}, "answer": "",
            "structured": null, "usage": spend.usage, "cost_usd": spend.known_cost_usd(), "warning": null,
        });
        // After SIGHUP there may be nobody to print to.
        let _ = terminal::print(&result.to_string());
    }
    progress.note(YELLOW, &format!("Interrupted. To go on without repeating anything: sprag session resume {id}"));
    Ok(Exit::Cancelled)
}

async fn print_result(
    session: &SessionHandle,
    format: Format,
    mut progress: ProgressPrinter,
    Finished { message, ending, answer, structured }: Finished,
) -> anyhow::Result<Exit> {
    let id = session.id();
    let summary = session.inspect(|session| TurnSummary::of(session, &message)).await?;
    if format == Format::Json {
        let result = json!({
            "type": "result", "session_id": id, "message_id": message, "ending": ending, "answer": answer,
            "structured": structured, "usage": summary.spend.usage, "cost_usd": summary.spend.known_cost_usd(),
            "warning": summary.warning,
        });
        terminal::print(&result.to_string())?;
    } else if let Some(structured) = structured.filter(|_| ending == Ending::Answered) {
        terminal::print(&structured.to_string())?;
    } else if ending == Ending::Answered || summary.is_truncated_answer {
        progress.answer(&answer)?;
    }
    if let Some(warning) = &summary.warning {
        progress.note(YELLOW, &format!("warning: {warning}"));
    }
    let exit = match &ending {
        Ending::Answered => Exit::Done,
        Ending::Cancelled | Ending::Superseded | Ending::Steered | Ending::Declined => {
            progress.note(YELLOW, "The turn was stopped before it finished.");
            Exit::Cancelled
        }
        Ending::Failed(failure) => {
            progress.note(RED, &format!("error: {failure}"));
            if summary.can_resume {
                progress.note(YELLOW, &format!("To go on without repeating anything: sprag session resume {id}"));
            }
            if failure.retryable && summary.had_effects { Exit::Unsafe } else { Exit::Failed }
        }
    };
    if format == Format::Text {
        let undo = if summary.changed_files { " · `sprag session undo` takes the changes back" } else { "" };
        let cost = summary.spend.known_cost_usd().filter(|cost| *cost > 0.0).map(|cost| format!(" · ${cost:.4}"));
        let (tokens, cost) = (summary.spend.usage.total(), cost.unwrap_or_default());
        progress.note(DIM, &format!("{id} · {tokens} tokens{cost}{undo}"));
    }
    Ok(exit)
}

/// The facts about a finished turn that decide the last lines and the exit code.
#[derive(Default)]
struct TurnSummary {
    spend: Spend,
    warning: Option<String>,
    had_effects: bool,
    changed_files: bool,
    can_resume: bool,
    is_truncated_answer: bool,
}

impl TurnSummary {
    fn of(session: &Session, message: &MessageId) -> Self {
        let Some(turn) = session.turn(message) else { return Self::default() };
        Self {
            spend: turn.spend,
            warning: turn.warning(),
            had_effects: turn.calls().any(|call| {
                call.started_at.is_some() && !matches!(kind_of(&call.tool), Some(ToolKind::Read | ToolKind::Internal))
            }),
            changed_files: turn.changes().next().is_some(),
            can_resume: !session.resumable_turns().is_empty(),
            is_truncated_answer: turn.message.options.format.is_none()
                && matches!(&turn.ending, Some(Ending::Failed(failure)) if failure.cause == sprag_core::Cause::OutputLimit),
        }
    }
}
