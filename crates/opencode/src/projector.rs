//! Turns our events into OpenCode's, for one connection.
//!
//! It is shown the session as it is now, which may be later than the event. So it takes from the session only what
//! does not change once it has happened, and keeps just how much of each live text its client has.
//!
//! It reads events, not updates, because a client resumes at any frame: an event must always make the same frames.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use sprag_core::{
    CallId, CallStatus, Channel, ElicitationAnswer, Ending, Event, Intent, Live, MessageId, Millis, QuestionId, Record,
    SessionId, Step, StepId, Turn, UndoState, unseen_text,
};

use crate::shape::{CallAt, Choice, Phase, View, message_id, text_part, text_part_id};

/// A running command's output is sent whole each time, so only its end is kept.
const MAX_LIVE_OUTPUT_BYTES: usize = 30_000;

#[derive(Clone)]
pub struct Frame {
    pub kind: &'static str,
    pub properties: Value,
    /// It depends on how much this connection has been sent, so no other could resume from it.
    pub(crate) is_live: bool,
}

impl Frame {
    pub(crate) fn new(kind: &'static str, properties: Value) -> Self {
        Self { kind, properties, is_live: false }
    }

    fn live(self) -> Self {
        Self { is_live: true, ..self }
    }

    pub(crate) fn bare(kind: &'static str) -> Self {
        Self::new(kind, json!({}))
    }

    fn part(part: Value) -> Self {
        // A finished part is the same for every connection, so that they can share it.
        let time = part["time"]["end"].as_u64().map_or_else(sprag_engine::now, Millis);
        let mut properties = json!({"sessionID": part["sessionID"], "time": time});
        properties["part"] = part;
        Self::new("message.part.updated", properties)
    }

    fn message(info: Value) -> Self {
        Self::new("message.updated", json!({"sessionID": info["sessionID"], "info": info}))
    }

    fn status(view: &View, status: Value) -> Self {
        Self::new("session.status", json!({"sessionID": view.session.id, "status": status}))
    }

    fn busy(view: &View) -> Self {
        Self::status(view, json!({"type": "busy"}))
    }

    fn session(kind: &'static str, view: &View) -> Self {
        Self::new(kind, json!({"sessionID": view.session.id, "info": view.info()}))
    }
}

/// A reply in progress, as the client has it.
struct Streaming {
    session: SessionId,
    started_at: Millis,
    /// For each channel; `None` until its part has been announced.
    sent_bytes: [Option<usize>; 2],
}

impl Streaming {
    fn open(&mut self, step: &StepId, channel: Channel, text: &str, out: &mut Vec<Frame>) {
        self.sent_bytes[channel as usize] = Some(text.len());
        out.push(Frame::part(text_part(&self.session, step, channel, text, (self.started_at, None))).live());
    }

    /// Sends what is new of `text`. After a gap nothing is, until the log fills it.
    fn extend(&mut self, step: &StepId, channel: Channel, offset: usize, text: &str, out: &mut Vec<Frame>) {
        let sent = self.sent_bytes[channel as usize];
        let new = unseen_text(sent.unwrap_or(0), offset, text);
        if new.is_empty() {
            return;
        }
        if sent.is_none() {
            self.open(step, channel, "", out);
        }
        self.sent_bytes[channel as usize] = Some(offset + text.len());
        let part = text_part_id(step, channel);
        let delta =
            json!({"sessionID": self.session, "messageID": step, "partID": part, "field": "text", "delta": new});
        out.push(Frame::new("message.part.delta", delta).live());
    }
}

#[derive(Default)]
pub(crate) struct Projector {
    streaming: HashMap<StepId, Streaming>,
    /// The part of each running command, with its output so far.
    running: HashMap<CallId, Value>,
    /// The pending requests and questions that the client has been told of.
    announced: HashSet<String>,
}

impl Projector {
    /// A replay sends past events to a new client, which must not be asked what has already been answered.
    pub(crate) fn stored(&mut self, view: &View, record: &Record, is_replay: bool, out: &mut Vec<Frame>) -> Option<()> {
        let session = view.session;
        match &record.event {
            Event::SessionCreated(_) => {
                out.extend(["session.created", "session.updated"].map(|kind| Frame::session(kind, view)))
            }
            Event::SessionAmended(_) | Event::RewindFinished { .. } => {
                out.push(Frame::session("session.updated", view))
            }
            Event::MessageAccepted(message) => {
                let turn = session.turn(&message.id)?;
                out.push(Frame::message(view.user(turn)));
                out.extend(view.user_parts(turn).into_iter().map(Frame::part));
                out.extend([Frame::session("session.updated", view), Frame::busy(view)]);
            }
            Event::TurnStarted { .. } => remove_discarded(view, record.seq, out),
            Event::TurnResumed { message, .. } => {
                let turn = session.turn(message)?;
                if let Some(at) = last_step_by(turn, record.seq) {
                    self.withdraw(view, &turn.steps[at], out);
                    out.push(Frame::message(view.assistant(turn, at, false)));
                }
                out.push(Frame::busy(view));
            }
            // A turn that waits for an answer stays as it is, because the answer will resume it.
            Event::TurnHeld { message, .. } if !session.turn(message)?.is_asking() => {
                self.end(view, message, record, out)?
            }
            Event::TurnFinished { message, .. } => self.end(view, message, record, out)?,
            Event::StepStarted { step, .. } => {
                let (turn, at) = view.find_step(step)?;
                if let Some(previous) = at.checked_sub(1) {
                    close_step(view, turn, previous, out);
                }
                let started_at = turn.steps[at].started_at;
                self.streaming
                    .insert(step.clone(), Streaming { session: session.id.clone(), started_at, sent_bytes: [None; 2] });
                out.extend([Frame::message(view.assistant(turn, at, false)), Frame::busy(view)]);
                out.extend(view.step_start(turn, at).map(Frame::part));
            }
            Event::TextStreamed { step, channel, offset, text } => {
                self.learn_step(view, step, out);
                self.streaming.get_mut(step)?.extend(step, *channel, *offset, text, out);
            }
            Event::StepRetrying { step, failure, retry_at, .. } => {
                let (turn, at) = view.find_step(step)?;
                self.withdraw(view, &turn.steps[at], out);
                out.push(Frame::status(view, crate::shape::retry_status(&turn.steps[at], failure, *retry_at)));
            }
            Event::HooksFinished { verdict, .. } if !is_replay => {
                let toast = |text| Frame::new("tui.toast.show", json!({"message": text, "variant": "warning"}));
                out.extend(verdict.warnings.iter().map(toast));
            }
            Event::Compacted(_) => out.push(Frame::new("session.compacted", json!({"sessionID": session.id}))),
            Event::ModelReplaced { .. } => {
                let steps = session.turns.iter().flat_map(|turn| &turn.steps);
                self.withdraw(
                    view,
                    steps.rev().find(|step| {
                        step.started_seq <= record.seq && step.replied_at.is_none_or(|at| at >= record.created_at)
                    })?,
                    out,
                );
                out.push(Frame::busy(view));
            }
            Event::StepFinished { step, .. } => self.finish_reply(view, step, out)?,
            Event::PermissionAsked(request) => {
                let call = view.find_call(&request.call)?;
                out.push(Frame::part(call.part(Phase::Running)));
                if !is_replay || session.answer_to(&request.id).is_none() {
                    self.announce("permission.asked", call.permission(request), out);
                }
            }
            Event::PermissionAnswered { request, answer } => {
                self.announced.remove(request.as_str());
                let reply = Choice::of(answer);
                out.push(Frame::new(
                    "permission.replied",
                    json!({"sessionID": session.root(), "requestID": request, "reply": reply}),
                ));
            }
            Event::CallStarted { call, intent } => {
                let call = view.find_call(call)?;
                out.push(Frame::part(call.part(Phase::Running)));
                if let Intent::Question { id, questions, .. } = intent
                    && !(is_replay && call.call().outcome().is_some())
                {
                    self.announce("question.asked", call.question(id, questions), out);
                }
            }
            Event::ElicitationOpened { call, id, questions } => {
                let call = view.find_call(call)?;
                if !is_replay || call.call().open_elicitation().is_some_and(|open| open.id == *id) {
                    self.announce("question.asked", call.question(id, questions), out);
                }
            }
            Event::ElicitationClosed { id, answer, .. } => {
                let answers =
                    if let ElicitationAnswer::Answered { answers } = answer { Some(&answers[..]) } else { None };
                self.close_question(&session.id, id, answers, out);
            }
            Event::CallFinished { call, .. } => self.finish_call(&view.find_call(call)?, out)?,
            _ => {}
        }
        Some(())
    }

    /// A client that resumes has some of the reply in progress, but there is no telling how much.
    pub(crate) fn forget_replies(&mut self) {
        self.streaming.clear();
    }

    pub(crate) fn knows(&self, live: &Live) -> bool {
        match live {
            Live::TextDelta { step, .. } => self.streaming.contains_key(step),
            Live::CallOutput { call, .. } => self.running.contains_key(call),
            Live::CallProgress { .. } => true,
        }
    }

    /// Looks up what a live frame belongs to, unless that is over.
    pub(crate) fn learn(&mut self, view: &View, live: &Live, out: &mut Vec<Frame>) {
        match live {
            Live::TextDelta { step, .. } => self.learn_step(view, step, out),
            Live::CallProgress { .. } => {}
            Live::CallOutput { call, .. } => {
                let running = view.find_call(call).filter(|call| call.call().running().is_some());
                self.running.extend(running.map(|running| (call.clone(), running.part(Phase::Running))));
            }
        }
    }

    pub(crate) fn live(&mut self, live: &Live, out: &mut Vec<Frame>) -> Option<()> {
        match live {
            Live::TextDelta { step, channel, offset, text } => {
                self.streaming.get_mut(step)?.extend(step, *channel, *offset, text, out)
            }
            Live::CallProgress { .. } => {}
            Live::CallOutput { call, text } => {
                let part = self.running.get_mut(call)?;
                let slot = &mut part["state"]["metadata"]["output"];
                let output = format!("{}{text}", slot.as_str().unwrap_or_default());
                *slot = output[output.ceil_char_boundary(output.len().saturating_sub(MAX_LIVE_OUTPUT_BYTES))..].into();
                out.push(Frame::part(part.clone()));
            }
        }
        Some(())
    }

    pub(crate) fn announce_pending(&mut self, view: &View, out: &mut Vec<Frame>) {
        view.permissions().into_iter().for_each(|request| self.announce("permission.asked", request, out));
        view.questions().into_iter().for_each(|question| self.announce("question.asked", question, out));
    }

    fn announce(&mut self, kind: &'static str, request: Value, out: &mut Vec<Frame>) {
        if self.announced.insert(request["id"].as_str().unwrap_or_default().into()) {
            out.push(Frame::new(kind, request));
        }
    }

    fn close_question(
        &mut self,
        session: &SessionId,
        id: &QuestionId,
        answers: Option<&[Vec<String>]>,
        out: &mut Vec<Frame>,
    ) {
        self.announced.remove(id.as_str());
        out.push(match answers {
            Some(answers) => {
                Frame::new("question.replied", json!({"sessionID": session, "requestID": id, "answers": answers}))
            }
            None => Frame::new("question.rejected", json!({"sessionID": session, "requestID": id})),
        });
    }

    /// The client connected in the middle of this reply and may have any part of it, so its parts are sent whole.
    fn learn_step(&mut self, view: &View, id: &StepId, out: &mut Vec<Frame>) {
        let step = view.session.current_turn().and_then(Turn::open_step).filter(|step| step.id == *id);
        let Some(step) = step.filter(|_| !self.streaming.contains_key(id)) else { return };
        let mut streaming =
            Streaming { session: view.session.id.clone(), started_at: step.started_at, sent_bytes: [None; 2] };
        for channel in Channel::ALL.into_iter().filter(|channel| !step.partial.on(*channel).is_empty()) {
            streaming.open(id, channel, step.partial.on(channel), out);
        }
        self.streaming.insert(id.clone(), streaming);
    }

    /// The parts are removed, not emptied, because the next attempt may not write them again. That includes parts
    /// which this connection has not sent: the client may have them from the one before.
    fn withdraw(&mut self, view: &View, step: &Step, out: &mut Vec<Frame>) {
        for channel in Channel::ALL {
            let sent = self.streaming.get_mut(&step.id).and_then(|it| it.sent_bytes[channel as usize].take());
            if sent.is_some() || step.written(channel).is_empty() {
                let part = text_part_id(&step.id, channel);
                let removed = json!({"sessionID": view.session.id, "messageID": step.id, "partID": part});
                out.push(Frame::new("message.part.removed", removed));
            }
        }
    }

    fn finish_reply(&mut self, view: &View, id: &StepId, out: &mut Vec<Frame>) -> Option<()> {
        let (turn, at) = view.find_step(id)?;
        let step = &turn.steps[at];
        // Streamed text can turn out to have been reasoning, or the reverse.
        let has_shrunk =
            |it: &Streaming| Channel::ALL.iter().any(|on| it.sent_bytes[*on as usize] > Some(step.written(*on).len()));
        if self.streaming.get(id).is_some_and(has_shrunk) {
            self.withdraw(view, step, out);
        }
        let mut streaming = self.streaming.remove(id);
        if step.retries > 0 {
            out.push(Frame::busy(view));
        }
        for channel in Channel::ALL {
            if let Some(streaming) = &mut streaming {
                streaming.extend(id, channel, 0, &step.written(channel), out);
            }
            out.extend(view.written_part(step, channel).map(Frame::part));
        }
        out.extend(
            (0..step.calls.len()).map(|ordinal| Frame::part(view.call_at(turn, at, ordinal).part(Phase::Pending))),
        );
        Some(())
    }

    fn finish_call(&mut self, at: &CallAt, out: &mut Vec<Frame>) -> Option<()> {
        let (call, id) = (at.call(), &at.view.session.id);
        let outcome = call.outcome()?;
        self.running.remove(&call.id);
        if let Some(Intent::Question { id: question, .. }) = &call.intent {
            self.close_question(id, question, outcome.answers(), out);
        }
        // A server's question has no event to close it if its call was cut off.
        if let Some(asked) = call.elicitations.last()
            && matches!(asked.answer, None | Some(ElicitationAnswer::Withdrawn))
        {
            self.close_question(id, &asked.id, None, out);
        }
        out.extend(outcome.todos().map(|todos| Frame::new("todo.updated", json!({"sessionID": id, "todos": todos}))));
        if outcome.status == CallStatus::Completed && matches!(call.intent, Some(Intent::Edit { .. })) {
            let edited = outcome.files.changes.iter().map(|change| json!({"file": at.view.absolute(&change.path)}));
            out.extend(edited.map(|file| Frame::new("file.edited", file)));
        }
        out.push(Frame::part(at.part(Phase::Now)));
        Some(())
    }

    /// The error comes before the idle status, because clients stop reading there.
    fn end(&mut self, view: &View, message: &MessageId, record: &Record, out: &mut Vec<Frame>) -> Option<()> {
        let (id, turn) = (&view.session.id, view.session.turn(message)?);
        let is_held = matches!(record.event, Event::TurnHeld { .. });
        if is_held && !turn.held && turn.ending != Some(Ending::Superseded) {
            // It has been resumed since.
            return None;
        }
        if let Some(step) = turn.steps.last().filter(|step| step.reply.is_none()) {
            self.withdraw(view, step, out);
            self.streaming.remove(&step.id);
        }
        // The hold has reported it already, and the error would now seem to be the new message's.
        if is_held || turn.ending != Some(Ending::Superseded) {
            out.extend(
                view.error(turn).map(|error| Frame::new("session.error", json!({"sessionID": id, "error": error}))),
            );
        }
        out.extend(turn.open_calls().filter_map(|call| Some(Frame::part(view.find_call(&call.id)?.part(Phase::Now)))));
        match turn.steps.len().checked_sub(1) {
            Some(last) => close_step(view, turn, last, out),
            None => out.extend(view.placeholder(turn).map(Frame::message)),
        }
        if let Some(command) = turn.message.command.as_ref().filter(|_| !is_held) {
            let executed = json!({"sessionID": id, "name": command.name, "arguments": command.arguments, "messageID": message_id(message)});
            out.push(Frame::new("command.executed", executed));
        }
        out.push(Frame::session("session.updated", view));
        let is_idle = if is_held { turn.held && !view.session.has_work() } else { turn.left_idle };
        if is_idle {
            out.extend([
                Frame::status(view, json!({"type": "idle"})),
                Frame::new("session.idle", json!({"sessionID": id})),
            ]);
        }
        Some(())
    }
}

fn last_step_by(turn: &Turn, seq: u64) -> Option<usize> {
    turn.steps.iter().rposition(|step| step.started_seq <= seq)
}

fn close_step(view: &View, turn: &Turn, at: usize, out: &mut Vec<Frame>) {
    out.extend(view.step_end(turn, at).into_iter().map(Frame::part));
    out.push(Frame::message(view.assistant(turn, at, true)));
}

fn remove_discarded(view: &View, at_seq: u64, out: &mut Vec<Frame>) {
    let discarded = view.session.turns.iter().filter(|turn| turn.undo_state == UndoState::Discarded { at_seq });
    let removed = |id| Frame::new("message.removed", json!({"sessionID": view.session.id, "messageID": id}));
    out.extend(discarded.flat_map(|turn| view.messages_of(turn)).map(|entry| removed(entry.id())));
    if !out.is_empty() {
        out.push(Frame::session("session.updated", view));
    }
}
