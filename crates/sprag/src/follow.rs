//! Stays with a turn until it ends: shows it, answers its requests, and turns its ending into an exit code.

use anyhow::Context;
use serde_json::json;
use sprag_core::{Ending, Event, MessageId, Session, Spend, ToolKind};
use sprag_engine::{Finished, Notice, SessionHandle, Subscription, kind_of};

use crate::approval;
use crate::args::{Follow, Format};
use crate::exit::Exit;
use crate::progress::Progress;
use crate::signals::Stops;
use crate::terminal::{self, DIM, RED, YELLOW};

pub(crate) struct Follower {
    session: SessionHandle,
    options: Follow,
    subscription: Subscription,
    /// The last event shown.
    seq: u64,
    progress: Progress,
    stops: Stops,
}

impl Follower {
    /// Attach before starting the turn, so that no event and no Ctrl-C is missed.
    pub(crate) async fn attach(session: SessionHandle, options: Follow) -> anyhow::Result<Self> {
        let (seq, progress) = session.inspect(|session| (session.seq, Progress::of(session))).await?;
        Ok(Self { subscription: session.subscribe(seq), session, options, seq, progress, stops: Stops::listen()? })
    }

    /// Follows turns to the end of the last, whose answer is the result.
    pub(crate) async fn follow(mut self, messages: &[MessageId]) -> anyhow::Result<Exit> {
        let message = messages.last().context("there is no turn to follow")?;
        let session = self.session.clone();
        let mut finished = std::pin::pin!(session.wait(message));
        let mut is_cancelling = false;
        // A request that was made before we attached is still ours to answer.
        let mut answering = Some(Box::pin(approval::answer_pending(&session, messages, self.options.auto)));
        let finished = loop {
            tokio::select! {
                biased;
                () = self.stops.next() => {
                    if std::mem::replace(&mut is_cancelling, true) {
                        return Ok(Exit::Cancelled);
                    }
                    self.progress.note(YELLOW, "Cancelling…");
                    answering = None;
                    // Other callers' turns in the session are not ours to end.
                    let (session, messages) = (session.clone(), messages.to_vec());
                    tokio::spawn(async move {
                        for message in messages.iter().rev() {
                            let _ = session.cancel_turn(message).await;
                        }
                    });
                }
                notice = self.subscription.next() => {
                    let notice = notice?.context("the session was deleted")?;
                    self.show(&notice)?;
                    if matches!(&notice, Notice::Stored(record) if matches!(record.event, Event::PermissionAsked(_) | Event::AsksRelayed { .. })) {
                        answering.get_or_insert_with(|| Box::pin(approval::answer_pending(&session, messages, self.options.auto)));
                    }
                }
                Some(result) = async { Some(answering.as_mut()?.await) } => {
                    answering = None;
                    result?;
                }
                finished = &mut finished => break finished?,
            }
        };
        drop(answering);
        let last = session.inspect(|session| session.seq).await?;
        while self.seq < last {
            let notice = self.subscription.next().await?.context("the session was deleted")?;
            self.show(&notice)?;
        }
        self.conclude(finished).await
    }

    fn show(&mut self, notice: &Notice) -> anyhow::Result<()> {
        if let Notice::Stored(record) = notice {
            self.seq = record.seq;
        }
        match (self.options.format, notice) {
            (Format::Json, Notice::Stored(record)) => terminal::print(&serde_json::to_string(record)?)?,
            (Format::Json, Notice::Live(_)) => {}
            (Format::Text, notice) => self.progress.show(notice),
        }
        Ok(())
    }

    async fn conclude(mut self, Finished { message, ending, answer, structured }: Finished) -> anyhow::Result<Exit> {
        let id = self.session.id();
        let tally = self.session.inspect(|session| Tally::of(session, &message)).await?;
        if self.options.format == Format::Json {
            let result = json!({
                "type": "result", "session_id": id, "message_id": message, "ending": ending, "answer": answer,
                "structured": structured, "usage": tally.spend.usage, "cost_usd": tally.spend.known_cost_usd(), "warning": tally.warning,
            });
            terminal::print(&result.to_string())?;
        } else if let Some(structured) = structured.filter(|_| ending == Ending::Answered) {
            terminal::print(&structured.to_string())?;
        } else if ending == Ending::Answered || tally.is_cut_answer {
            self.progress.answer(&answer)?;
        }
        if let Some(warning) = &tally.warning {
            self.progress.note(YELLOW, &format!("warning: {warning}"));
        }
        let exit = match &ending {
            Ending::Answered => Exit::Done,
            Ending::Cancelled | Ending::Superseded | Ending::Steered | Ending::Declined => {
                self.progress.note(YELLOW, "The turn was stopped before it finished.");
                Exit::Cancelled
            }
            Ending::Failed(failure) => {
                self.progress.note(RED, &format!("error: {failure}"));
                if tally.can_resume {
                    self.progress
                        .note(YELLOW, &format!("To go on without repeating anything: sprag session resume {id}"));
                }
                if failure.retryable && tally.had_effects { Exit::Unsafe } else { Exit::Failed }
            }
        };
        if self.options.format == Format::Text {
            let undo = if tally.changed_files { " · `sprag session undo` takes the changes back" } else { "" };
            let cost = tally.spend.known_cost_usd().filter(|cost| *cost > 0.0).map(|cost| format!(" · ${cost:.4}"));
            self.progress
                .note(DIM, &format!("{id} · {} tokens{}{undo}", tally.spend.usage.total(), cost.unwrap_or_default()));
        }
        Ok(exit)
    }
}

/// What a finished turn amounted to.
#[derive(Default)]
struct Tally {
    spend: Spend,
    warning: Option<String>,
    had_effects: bool,
    changed_files: bool,
    can_resume: bool,
    is_cut_answer: bool,
}

impl Tally {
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
            is_cut_answer: turn.message.options.format.is_none()
                && matches!(&turn.ending, Some(Ending::Failed(failure)) if failure.cause == sprag_core::Cause::OutputLimit),
        }
    }
}
