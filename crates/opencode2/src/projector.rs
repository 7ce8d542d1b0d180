//! Turns one session's events into OpenCode 2's, for one connection.
//!
//! It is shown the session as it is now, which may be later than the event, so it takes from it only what does not
//! change once it has happened. Clients never resume a stream: after a break they fetch the history again.

use serde_json::{Value, json};
use sprag_core::{
    Amendment, Author, CallStatus, Channel, Elicitation, ElicitationAnswer, Ending, Event, Intent, MessageId, Question,
    QuestionId, Record, Step, StepId, Turn, UndoState,
};
use sprag_opencode::shared::{CallAt, Choice, View, message_id, tokens};

use crate::frame::Frame;
use crate::reply::{Reply, step_started};
use crate::shape::{self, Input, Shell, is_assistant};

#[derive(Default)]
pub(crate) struct Projector {
    reply: Option<Reply>,
    pub(crate) out: Vec<Frame>,
}

impl Projector {
    fn push(&mut self, view: &View, kind: &'static str, data: Value) {
        self.out.push(Frame::about(&view.session.id, kind, data));
    }

    /// For an event of which clients make a message with this id.
    fn push_message(&mut self, view: &View, id: String, kind: &'static str, data: Value) {
        self.out.push(Frame::about(&view.session.id, kind, data).making(id));
    }

    pub(crate) fn stored(&mut self, view: &View, record: &Record) -> Option<()> {
        let session = view.session;
        match &record.event {
            Event::SessionCreated(_) => self.push(view, "session.created", shape::creation(view)),
            Event::SessionAmended(amendment) => self.amended(view, amendment),
            Event::MessageAccepted(message) => self.accepted(view, session.turn(&message.id)?),
            Event::TurnStarted { message } => self.started(view, session.turn(message)?),
            Event::TurnResumed { message, .. } => {
                let turn = session.turn(message).filter(|turn| turn.is_started())?;
                let step = last_step_by(turn, record.seq).filter(|step| is_assistant(turn, step));
                self.push(view, "session.execution.started", json!({}));
                self.reply.iter_mut().for_each(|reply| reply.withdraw(None, &mut self.out));
                self.out.extend(step.map(|step| step_started(&session.id, turn, step)));
            }
            // A turn that waits for an answer stays as it is, because the answer will resume it.
            Event::TurnHeld { message, .. } => {
                let is_current = session.current_turn().is_some_and(|turn| turn.id() == message);
                self.ended(view, session.turn(message).filter(|turn| is_current && shape::is_stopped(turn))?);
            }
            Event::TurnFinished { message, ending } => self.finished(view, session.turn(message)?, ending),
            Event::StepStarted { step, .. } => self.step_started(view, step)?,
            Event::TextStreamed { step, channel, offset, text } => {
                self.learn(view, step);
                self.text(step, *channel, *offset, text);
            }
            Event::StepRetrying { step: id, failure, retry_at, repair } => {
                let (turn, at) = view.find_step(id)?;
                self.learn(view, id);
                self.withdraw(view, turn, &turn.steps[at]);
                if repair.is_none() {
                    let mut retry = shape::retry(&turn.steps[at], failure, *retry_at);
                    retry["assistantMessageID"] = id.as_str().into();
                    self.push(view, "session.retry.scheduled", retry);
                }
            }
            Event::ModelReplaced { .. } => {
                let (turn, at) = view.find_step(&self.reply.as_ref()?.step)?;
                self.withdraw(view, turn, &turn.steps[at]);
            }
            Event::StepFinished { step, .. } => self.replied(view, step)?,
            Event::HooksFinished { trigger, verdict } => {
                let toast = |text| Frame::new("tui.toast.show", json!({"message": text, "variant": "warning"}));
                self.out.extend(verdict.warnings.iter().map(toast));
                // A request for permission is drawn from the call's input, which must be what will run.
                self.called(&view.find_call(verdict.arguments.as_ref().and(trigger.call.as_ref())?)?);
            }
            Event::PermissionAsked(request) => {
                self.push(view, "permission.asked", shape::permission(&view.find_call(&request.call)?, request));
            }
            Event::PermissionAnswered { request, answer } => {
                let reply = Choice::of(answer);
                self.push(view, "permission.replied", json!({"requestID": request, "reply": reply}));
            }
            Event::ElicitationOpened { call, id, questions } => self.form_opened(&view.find_call(call)?, id, questions),
            Event::ElicitationClosed { call, id, .. } => {
                self.elicitation_closed(view, view.find_call(call)?.call().elicitation(id)?)
            }
            Event::CallStarted { call, .. } => self.call_started(&view.find_call(call)?),
            Event::CallFinished { call, .. } => self.call_finished(&view.find_call(call)?)?,
            // Its shell was shown as exited when the call returned.
            Event::JobEnded { job, .. } if session.job(*job)?.is_ampersand => {}
            Event::JobEnded { job, .. } => self.exited(&Shell::of(&view.find_call(&session.job(*job)?.call)?)?),
            _ => {}
        }
        Some(())
    }

    pub(crate) fn is_streaming(&self, step: &StepId) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.step == *step)
    }

    /// Takes up a reply that began before the connection did, unless that is over.
    pub(crate) fn learn(&mut self, view: &View, id: &StepId) {
        if !self.is_streaming(id)
            && let Some(turn) = view.session.current_turn()
            && let Some(step) = turn.open_step().filter(|step| step.id == *id)
            && self.reply.is_none()
        {
            self.reply = Some(Reply::join(&view.session.id, turn, step));
        }
    }

    pub(crate) fn text(&mut self, step: &StepId, channel: Channel, offset: usize, text: &str) {
        if let Some(reply) = self.reply.as_mut().filter(|reply| reply.step == *step) {
            reply.extend(channel, offset, text, &mut self.out);
        }
    }

    fn withdraw(&mut self, view: &View, turn: &Turn, step: &Step) {
        if let Some(reply) = self.reply.as_mut().filter(|reply| reply.step == step.id) {
            reply.withdraw(Some(step_started(&view.session.id, turn, step)), &mut self.out);
        }
    }

    fn amended(&mut self, view: &View, Amendment { title, archived_at, metadata, agent, .. }: &Amendment) {
        let changes = [
            title.as_ref().map(|_| ("session.renamed", json!({"title": shape::title(&view.session.summary())}))),
            metadata.as_ref().map(|metadata| ("session.metadata.updated", json!({"metadata": metadata}))),
            agent.as_ref().map(|agent| ("session.agent.selected", json!({"agent": agent.name}))),
            archived_at.map(|at| (if at.0 > 0 { "session.archived" } else { "session.unarchived" }, json!({}))),
        ];
        changes.into_iter().flatten().for_each(|(kind, data)| self.push(view, kind, data));
    }

    fn accepted(&mut self, view: &View, turn: &Turn) {
        // Clients drop every message from there on, so this must come before the new one.
        if let Some(first) = first_discarded_by(view, turn) {
            self.push(view, "session.revert.committed", json!({"to": message_id(first)}));
        }
        if let Some(item) = shape::inbox_item(view.session, turn) {
            self.push(view, "session.inbox.enqueued", json!({"inboxID": message_id(turn.id()), "item": item}));
        }
    }

    fn started(&mut self, view: &View, turn: &Turn) {
        let (id, before) = (message_id(turn.id()), shape::turns_before(view.session, turn).last());
        if !before.is_some_and(shape::is_continued) {
            self.push(view, "session.execution.started", json!({}));
        }
        if Input::of(turn) != Input::Shell {
            self.push(view, "session.inbox.delivered", json!({"inboxID": id}));
        }
        if Input::of(turn) == Input::Compaction {
            self.push(view, "session.compaction.started", json!({"reason": "manual", "inputID": id}));
        }
    }

    fn finished(&mut self, view: &View, turn: &Turn, ending: &Ending) {
        // Otherwise it had failed, and has been resumed since.
        if turn.ending.as_ref() != Some(ending) {
            return;
        }
        if !shape::is_delivered(turn) {
            self.push(view, "session.inbox.cancelled", json!({"inboxID": message_id(turn.id())}));
            if turn.left_idle {
                self.push(view, "session.execution.interrupted", json!({"reason": "user"}));
            }
            return;
        }
        if !turn.is_started() {
            self.started(view, turn);
        }
        // The hold has reported it already, and the error would now seem to be the new message's.
        if *ending != Ending::Superseded {
            self.ended(view, turn);
        }
    }

    fn ended(&mut self, view: &View, turn: &Turn) {
        if let Some(last) = turn.steps.len().checked_sub(1) {
            self.close_step(view, turn, last);
        }
        if Input::of(turn) == Input::Compaction {
            let (status, mut data) = shape::requested_compaction(turn);
            if status == "failed" {
                data["inputID"] = message_id(turn.id()).into();
            }
            self.push(
                view,
                if status == "failed" { "session.compaction.failed" } else { "session.compaction.ended" },
                data,
            );
        }
        if let Some((outcome, error)) = shape::outcome(turn) {
            let (kind, data) = match outcome {
                "succeeded" => ("session.execution.succeeded", json!({})),
                "failed" => ("session.execution.failed", json!({"error": error})),
                _ => ("session.execution.interrupted", json!({"reason": "user"})),
            };
            self.push_message(view, shape::idle_id(turn), kind, data);
        }
    }

    fn step_started(&mut self, view: &View, id: &StepId) -> Option<()> {
        let (turn, at) = view.find_step(id)?;
        let step = &turn.steps[at];
        if let Some(previous) = at.checked_sub(1) {
            self.close_step(view, turn, previous);
        }
        for (id, report) in shape::job_reports(view, step) {
            self.push_message(view, id, "session.synthetic", report);
        }
        self.out.extend(is_assistant(turn, step).then(|| step_started(&view.session.id, turn, step)));
        self.reply = (step.author == Author::Model).then(|| Reply::open(&view.session.id, id, &mut self.out));
        Some(())
    }

    fn replied(&mut self, view: &View, id: &StepId) -> Option<()> {
        let (turn, at) = view.find_step(id)?;
        let (step, spend) = (&turn.steps[at], view.session.spend);
        self.push(view, "session.usage.updated", json!({"cost": spend.cost_usd, "tokens": tokens(spend.usage)}));
        if step.author == Author::Model {
            let reply = self.reply.take_if(|reply| reply.step == *id);
            reply.unwrap_or_else(|| Reply::join(&view.session.id, turn, step)).finish(step, &mut self.out);
        }
        if step.compaction.is_some() && Input::of(turn) != Input::Compaction {
            self.push_message(view, id.to_string(), "session.compaction.started", json!({"reason": "auto"}));
            self.push(view, "session.compaction.ended", shape::summary(turn, step));
        }
        is_assistant(turn, step).then_some(())?;
        for call in (0..step.calls.len()).map(|ordinal| view.call_at(turn, at, ordinal)) {
            self.push_call(&call, "session.tool.input.started", json!({"name": shape::tool_name(&call.call().tool)}));
            self.push_call(&call, "session.tool.input.ended", json!({"text": call.call().arguments}));
            self.called(&call);
        }
        self.push(view, "session.step.streamed", json!({"assistantMessageID": id}));
        Some(())
    }

    /// A step is over when the next begins or its turn ends.
    fn close_step(&mut self, view: &View, turn: &Turn, at: usize) {
        let step = &turn.steps[at];
        if !is_assistant(turn, step) {
            return;
        }
        if let Some(reply) = self.reply.take_if(|reply| reply.step == step.id) {
            reply.finish(step, &mut self.out);
        }
        let mut end = shape::step_end(turn, at);
        end["assistantMessageID"] = step.id.as_str().into();
        let has_failed = end.get("error").is_some();
        if has_failed {
            end["finish"] = Value::Null;
        }
        self.push(view, if has_failed { "session.step.failed" } else { "session.step.ended" }, end);
    }

    fn push_call(&mut self, at: &CallAt, kind: &'static str, mut data: Value) {
        (data["assistantMessageID"], data["id"]) = (at.step.id.as_str().into(), at.call().id.as_str().into());
        self.push(at.view, kind, data);
    }

    fn called(&mut self, at: &CallAt) {
        self.push_call(at, "session.tool.called", json!({"input": shape::tool_input(at), "executed": false}));
    }

    fn call_started(&mut self, at: &CallAt) {
        if let Some(shell) = Shell::of(at) {
            self.out.push(Frame::new("shell.created", json!({"info": shell.as_started()})));
            if Input::of(at.turn) == Input::Shell {
                let data = json!({"shell": shell.as_started()});
                return self.push_message(at.view, message_id(at.turn.id()), "session.shell.started", data);
            }
        }
        if let Some(Intent::Question { id, questions, .. }) = &at.call().intent {
            self.form_opened(at, id, questions);
        }
        if matches!(at.call().intent, Some(Intent::Command { .. } | Intent::Task { .. })) {
            self.push_call(at, "session.tool.progress", json!({"metadata": shape::progress(at)}));
        }
    }

    fn call_finished(&mut self, at: &CallAt) -> Option<()> {
        let outcome = at.call().outcome()?;
        let shell = Shell::of(at);
        shell.iter().filter(|shell| shell.job.is_none()).for_each(|shell| self.exited(shell));
        if Input::of(at.turn) == Input::Shell {
            let data = json!({"shell": shell?.info(), "output": shape::whole_output(&outcome.text)});
            self.push(at.view, "session.shell.ended", data);
            return Some(());
        }
        if let Some(Intent::Question { id, questions, .. }) = &at.call().intent {
            self.form_closed(at.view, id, questions, outcome.answers());
        }
        // A server's question has no event to close it if its call was cut off.
        if let Some(asked) = at.call().elicitations.last()
            && matches!(asked.answer, None | Some(ElicitationAnswer::Withdrawn))
        {
            self.elicitation_closed(at.view, asked);
        }
        let mut result = shape::tool_result(at, outcome);
        result["executed"] = false.into();
        let kind = if outcome.status == CallStatus::Completed { "session.tool.success" } else { "session.tool.failed" };
        self.push_call(at, kind, result);
        Some(())
    }

    fn form_opened(&mut self, at: &CallAt, id: &QuestionId, questions: &[Question]) {
        self.out.push(Frame::new("form.created", json!({"form": shape::form(at, id, questions)})));
    }

    fn form_closed(&mut self, view: &View, id: &QuestionId, questions: &[Question], answers: Option<&[Vec<String>]>) {
        let answer = answers.map(|answers| shape::form_answer(questions, answers));
        let kind = if answer.is_some() { "form.replied" } else { "form.cancelled" };
        self.push(view, kind, json!({"id": shape::form_id(id), "answer": answer}));
    }

    fn elicitation_closed(&mut self, view: &View, asked: &Elicitation) {
        let answers = match &asked.answer {
            Some(ElicitationAnswer::Answered { answers }) => Some(&answers[..]),
            _ => None,
        };
        self.form_closed(view, &asked.id, &asked.questions, answers);
    }

    fn exited(&mut self, shell: &Shell) {
        let info = shell.info();
        let data = json!({"id": info["id"], "status": info["status"], "exit": info["exit"]});
        self.out.push(Frame::new("shell.exited", data));
    }
}

fn last_step_by(turn: &Turn, seq: u64) -> Option<&Step> {
    turn.steps.iter().rfind(|step| step.started_seq <= seq)
}

/// The first of the undone turns that this one's start puts beyond a redo.
fn first_discarded_by<'a>(view: &View<'a>, turn: &Turn) -> Option<&'a MessageId> {
    let was_undone = |earlier: &&Turn| match earlier.undo_state {
        UndoState::InEffect => false,
        UndoState::Undone => true,
        UndoState::Discarded { at_seq } => at_seq > turn.accepted_seq,
    };
    let undone = shape::turns_before(view.session, turn).iter().rev();
    let first = undone.take_while(|earlier| earlier.undo_state != UndoState::InEffect).filter(was_undone).last();
    first.filter(|_| turn.undo_state == UndoState::InEffect).map(Turn::id)
}
