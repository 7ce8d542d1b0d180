//! Tells the host what a turn does, until it ends or needs the host.
//!
//! Events are made from the session's state, not from its events, so a repeated request gets the same response.

use std::collections::HashSet;

use serde_json::{Value, json};
use sprag_core::{
    Author, Call, CallId, CallState, CallStatus, Cause, Channel, Ending, Event, Format, Live, MessageKind, Next,
    Session, StepId, Turn, Usage, next_step,
};
use sprag_engine::{Error, Notice, SessionHandle, Subscription, kind_of, title_of};

use crate::fault::Fault;
use crate::history::is_the_hosts;
use crate::intake::Start;
use crate::receipt::without_middle;
use crate::request::Chat;
use crate::runtime;
use crate::wire::Output;

const MAX_PREVIEW_BYTES: usize = 1960;

/// One channel of the current step. The protocol cannot take text back, so a retry sends only what is new.
#[derive(Default)]
struct Voice {
    sent: String,
    /// How far the current attempt has come.
    heard_bytes: usize,
    /// An earlier reply has been sent, and the next text must be parted from it.
    needs_gap: bool,
}

impl Voice {
    fn hear(&mut self, offset: usize, text: &str) -> String {
        let new = self.heard_bytes.checked_sub(offset).and_then(|known| text.get(known..)).unwrap_or_default();
        let (before, repeated) = self.sent.split_at(self.heard_bytes);
        self.heard_bytes += new.len();
        let fresh = match new.strip_prefix(repeated) {
            _ if repeated.starts_with(new) => return String::new(),
            Some(rest) => rest.to_owned(),
            None => {
                self.needs_gap = true;
                let whole = format!("{before}{new}");
                self.sent.clear();
                whole
            }
        };
        self.sent += &fresh;
        if std::mem::take(&mut self.needs_gap) { format!("\n\n{fresh}") } else { fresh }
    }

    fn next_step(&mut self) {
        *self = Self { needs_gap: self.needs_gap || !self.sent.is_empty(), ..Self::default() };
    }
}

pub(crate) struct Response<'a> {
    session: &'a SessionHandle,
    output: &'a Output,
    chat: &'a Chat,
    is_debugging: bool,
    subscription: Subscription,
    voices: [Voice; 2],
    announced: HashSet<CallId>,
    resolved: HashSet<CallId>,
    /// The calls that had ended before this request, whose results an earlier response has carried.
    earlier: HashSet<CallId>,
    /// The reply in progress, and how many calls it may still make.
    streaming: Option<(StepId, usize)>,
    is_silent: bool,
}

impl<'a> Response<'a> {
    /// Begin before the request is taken in, so that no live text is missed.
    pub(crate) async fn begin(
        session: &'a SessionHandle,
        output: &'a Output,
        chat: &'a Chat,
        is_debugging: bool,
    ) -> Result<Self, Error> {
        let known = |session: &Session| {
            let calls = || session.current_turn().into_iter().flat_map(Turn::calls);
            (session.seq, calls().filter(|call| call.outcome().is_some()).map(|call| call.id.clone()).collect())
        };
        let (seq, earlier) = session.inspect(known).await?;
        let (voices, announced, resolved) = Default::default();
        let subscription = session.subscribe(seq);
        Ok(Self {
            session,
            output,
            chat,
            is_debugging,
            subscription,
            voices,
            announced,
            resolved,
            earlier,
            streaming: None,
            is_silent: false,
        })
    }

    pub(crate) async fn follow(mut self, start: &Start) -> Result<(), Fault> {
        let (session, mut next, mut seq) = (self.session, start.step, 0);
        self.earlier.retain(|call| !start.answered.iter().any(|id| id == call.as_str()));
        loop {
            let look = |session: &Session| {
                let turn = session.turn(&start.message)?;
                self.catch_up(turn, start.step, &mut next);
                Some(self.ending(session, turn, start))
            };
            if let Some(events) = session.inspect_from(seq, look).await?.ok_or(Error::NotFound("message"))? {
                // A turn that waits is let go before the host is told, because the host may kill us at once.
                session.as_host().hold(&start.message).await?;
                events.into_iter().for_each(|event| self.output.emit(event));
                return Ok(());
            }
            seq = tokio::select! {
                biased;
                seq = self.next_stored() => seq?,
                error = session.interruption() => return Err(error.into()),
            };
        }
    }

    /// Passes live frames on until an event is stored.
    async fn next_stored(&mut self) -> Result<u64, Error> {
        loop {
            match self.subscription.next().await?.ok_or(Error::NotFound("session"))? {
                Notice::Live(live) => self.live(&live),
                Notice::Stored(record) => {
                    if self.is_debugging {
                        let payload = json!({"request_id": self.chat.request_id, "event": record});
                        self.output.emit(json!({"type": "debug", "level": "debug", "message": payload["event"]["type"], "payload": payload}));
                    }
                    let is_current = |step: &StepId| self.streaming.as_ref().is_some_and(|(id, _)| id == step);
                    match &record.event {
                        Event::StepRetrying { step, .. } if is_current(step) => {
                            self.voices.iter_mut().for_each(|it| it.heard_bytes = 0)
                        }
                        Event::TextStreamed { step, channel, offset, text } if is_current(step) => {
                            self.say(*channel, *offset, text)
                        }
                        _ => return Ok(record.seq),
                    }
                }
            }
        }
    }

    fn live(&mut self, live: &Live) {
        match (live, &self.streaming) {
            (Live::TextDelta { step, channel, offset, text }, Some((id, _))) if step == id => {
                self.say(*channel, *offset, text)
            }
            (Live::CallProgress { step, index, tool, argument_chars }, Some((id, room)))
                if step == id && index < room && tool != Format::TOOL =>
            {
                self.output.emit(json!({"type": "tool_call_progress", "tool_call_index": index, "tool_name": tool, "argument_chars": argument_chars}));
            }
            _ => {}
        }
    }

    fn say(&mut self, channel: Channel, offset: usize, text: &str) {
        let text = self.voices[channel as usize].hear(offset, text);
        let kind = match channel {
            Channel::Text if !self.is_silent => "text_delta",
            Channel::Reasoning if self.chat.wants_reasoning() => "reasoning_delta",
            _ => return,
        };
        if !text.is_empty() {
            self.output.emit(json!({"type": kind, "text": text}));
        }
    }

    /// Sends the replies from `next` on, and what has become of Sprag's own calls.
    fn catch_up(&mut self, turn: &Turn, first: usize, next: &mut usize) {
        self.is_silent = turn.message.options.format.is_some();
        self.streaming = None;
        for at in next.saturating_sub(1)..turn.steps.len() {
            let step = &turn.steps[at];
            if at == *next && step.reply.is_none() {
                let room = turn
                    .message
                    .limits
                    .max_tool_calls
                    .map_or(usize::MAX, |max| max.saturating_sub(turn.spend.calls) as usize);
                self.streaming = Some((step.id.clone(), room));
            } else if at == *next {
                // The reply may be of a later attempt than the last one that we heard of.
                self.voices.iter_mut().for_each(|voice| voice.heard_bytes = 0);
                [Channel::Reasoning, Channel::Text]
                    .into_iter()
                    .for_each(|channel| self.say(channel, 0, &step.written(channel)));
                self.voices.iter_mut().for_each(Voice::next_step);
                *next += 1;
            }
            if step.author == Author::Model && turn.message.kind != MessageKind::Hosted {
                step.calls.iter().for_each(|call| self.local_call(call, at >= first));
            }
            // A repeated request ends where the first one did.
            if at >= first && step.calls.iter().any(is_the_hosts) {
                break;
            }
        }
    }

    fn local_call(&mut self, call: &Call, is_new: bool) {
        let never_ran =
            call.started_at.is_none() && call.outcome().is_some_and(|outcome| outcome.status == CallStatus::Cancelled);
        if call.state == CallState::Proposed
            || never_ran
            || call.tool == Format::TOOL
            || (!is_new && self.earlier.contains(&call.id))
        {
            return;
        }
        if self.announced.insert(call.id.clone()) {
            self.output.emit(tool_call(call, "local_tool"));
        }
        if let Some(outcome) = call.outcome().filter(|_| self.resolved.insert(call.id.clone())) {
            let metadata = json!({"exit": outcome.exit().code, "diff": outcome.files.diff});
            let result = json!({"output": outcome.text, "title": title_of(&call.tool, &call.arguments).unwrap_or_default(), "metadata": metadata});
            self.output.emit(json!({
                "type": "tool_result", "tool_call_id": call.id, "tool_name": call.tool, "result": result,
                "content": without_middle(&outcome.text, MAX_PREVIEW_BYTES).0, "is_error": outcome.status != CallStatus::Completed,
            }));
        }
    }

    /// The last events of the response, once it is over.
    fn ending(&self, session: &Session, turn: &Turn, start: &Start) -> Option<Vec<Value>> {
        let steps = turn.steps.get(start.step..).unwrap_or_default();
        let handed = steps.iter().position(|step| step.calls.iter().any(is_the_hosts));
        let (mut events, mut termination) = (Vec::new(), Value::Null);
        let reason = match (handed.filter(|_| !turn.is_cancelled()), &turn.ending) {
            (Some(at), _) => {
                events.extend(
                    steps[at].calls.iter().filter(|call| is_the_hosts(call)).map(|call| tool_call(call, "host_tool")),
                );
                "tool_calls"
            }
            (_, Some(Ending::Failed(failure)))
                if failure.cause != Cause::OutputLimit || turn.answer().is_empty() || self.is_silent =>
            {
                let fault = Fault::of_failure(failure, &turn.unmet());
                termination = fault.termination().clone();
                events.push(fault.event());
                "error"
            }
            (_, Some(Ending::Answered | Ending::Steered | Ending::Failed(_))) => {
                events.extend(
                    turn.structured.as_ref().map(|value| json!({"type": "text_delta", "text": value.to_string()})),
                );
                "stop"
            }
            (_, Some(_)) => {
                termination = json!({"reason": "cancelled", "message": "the turn was cancelled", "diagnostics": {}});
                "cancel"
            }
            (_, None) if waits_for_person(session, turn) && !start.open_asks(session).is_empty() => {
                for ask in start.open_asks(session) {
                    let (id, args) = (&ask.request.call, arguments(&ask.arguments));
                    if !self.announced.contains(id) {
                        events.push(json!({"type": "tool_call", "tool_call_id": id, "tool_name": ask.tool, "args": args, "metadata": {"kind": "local_tool"}}));
                    }
                    events.push(json!({"type": "approval_request", "id": id, "tool_call_id": id, "tool_name": ask.tool, "args": args}));
                }
                "approval_required"
            }
            (_, None) if turn.held && !session.has_work() => {
                events.push(
                    Fault::new("interrupted", turn.hold_reason.as_deref().unwrap_or("the turn was cut off")).event(),
                );
                "error"
            }
            (_, None) => return None,
        };
        // A host judges how full the context is by the input, so that is the last call's alone.
        let replies =
            steps[..handed.map_or(steps.len(), |at| at + 1)].iter().filter(|step| step.author == Author::Model);
        let usage = replies.filter_map(|step| step.reply.as_ref()).fold(Usage::default(), |sum, reply| Usage {
            output: sum.output.saturating_add(reply.usage.output),
            reasoning: sum.reasoning.saturating_add(reply.usage.reasoning),
            ..reply.usage
        });
        let runtime = runtime::of(turn, &termination);
        events.push(json!({"type": "finish", "finish_reason": reason, "usage": usage, "runtime": runtime, "termination": termination}));
        Some(events)
    }
}

/// Calls that need no approval are brought to their end first, so that the host hears of them.
fn waits_for_person(session: &Session, turn: &Turn) -> bool {
    match next_step(session, kind_of) {
        Next::Idle | Next::AwaitAnswer(_) => turn.is_asking(),
        Next::Run(_) => turn.open_calls().any(|call| !call.relayed.is_empty()),
        _ => false,
    }
}

fn arguments(text: &str) -> Value {
    serde_json::from_str(text).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
}

fn tool_call(call: &Call, kind: &str) -> Value {
    let metadata = json!({"kind": kind, "original_name": call.tool});
    json!({"type": "tool_call", "tool_call_id": call.id, "tool_name": call.tool, "args": arguments(&call.arguments), "metadata": metadata})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_repeats_no_text_and_a_different_one_follows_whole() {
        for (second_attempt, wanted) in [(["é", "ab c"], " c"), (["é", "xy"], "\n\néxy"), (["x", "y"], "\n\nxy")] {
            let mut voice = Voice::default();
            assert_eq!(voice.hear(0, "éab"), "éab");
            voice.heard_bytes = 0;
            let [first, second] = second_attempt;
            assert_eq!(voice.hear(0, first) + &voice.hear(first.len(), second), wanted);
        }
    }
}
