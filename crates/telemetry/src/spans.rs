//! Turns events into spans by the GenAI conventions. No prompt, argument, result or error message goes into one.

use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry::{Array, InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::trace::SpanData;
use sprag_core::{
    Author, Call, CallStatus, ContentId, Ending, Event, MessageId, Millis, ModelId, Record, Reply, Session, SessionId,
    Step, Stop, Turn, Usage,
};

/// A model can make up a tool's name, so its length needs a limit.
const MAX_TOOL_NAME_CHARS: usize = 128;

#[derive(Default)]
pub(crate) struct Spans {
    /// For each running subagent, the span of the call that started it.
    callers: HashMap<SessionId, (TraceId, SpanId)>,
}

/// The parts of a span that differ within one turn.
struct Operation {
    name: &'static str,
    subject: String,
    kind: SpanKind,
    id: SpanId,
    parent: SpanId,
    started_at: Millis,
    attributes: Vec<KeyValue>,
    error: Option<String>,
}

impl Spans {
    /// The spans that this event ends, if it ends any.
    pub(crate) fn ended_by(&mut self, session: &Session, record: &Record) -> Option<Vec<SpanData>> {
        let (turn, operations) = match &record.event {
            Event::CallStarted { .. } | Event::TurnResumed { .. } => {
                let turn = session.current_turn()?;
                for call in turn.open_calls() {
                    let Some(child) = call.subagent() else { continue };
                    let caller = (self.trace_and_parent(session, turn.id()).0, span_id(session, call.id.as_str()));
                    self.callers.insert(child.clone(), caller);
                }
                return None;
            }
            Event::StepFinished { step, .. } => {
                let (turn, step) = steps(session).find(|(_, it)| it.id == *step)?;
                (turn, vec![chat(session, turn, step)?])
            }
            Event::CallFinished { call, .. } => {
                let mut calls = steps(session).flat_map(|(turn, step)| step.calls.iter().map(move |it| (turn, it)));
                let (turn, call) = calls.find(|(_, it)| it.id == *call)?;
                if let Some(child) = call.subagent() {
                    self.callers.remove(child);
                }
                (turn, vec![execute_tool(session, turn, call)?])
            }
            Event::TurnFinished { message, .. } => {
                let turn = session.turn(message)?;
                let unanswered = turn.open_step().and_then(|step| chat(session, turn, step));
                let turn_span = invoke_agent(session, turn, self.trace_and_parent(session, message).1)?;
                (turn, unanswered.into_iter().chain([turn_span]).collect())
            }
            _ => return None,
        };
        let (trace, _) = self.trace_and_parent(session, turn.id());
        Some(operations.into_iter().map(|operation| operation.into_span(trace, record)).collect())
    }

    /// A turn's trace and its parent span.
    fn trace_and_parent(&self, session: &Session, turn: &MessageId) -> (TraceId, SpanId) {
        let own = || TraceId::from_hex(&digest(session, turn.as_str())[32..]).unwrap_or(TraceId::INVALID);
        self.callers.get(&session.id).copied().unwrap_or_else(|| (own(), SpanId::INVALID))
    }
}

/// Trace and span ids are hashes of ids in the log, so a process that resumes a turn continues its trace.
fn digest(session: &Session, id: &str) -> String {
    ContentId::of(format!("{} {id}", session.id).as_bytes()).0
}

fn span_id(session: &Session, id: &str) -> SpanId {
    SpanId::from_hex(&digest(session, id)[..16]).unwrap_or(SpanId::INVALID)
}

/// The session's steps, newest first.
fn steps(session: &Session) -> impl Iterator<Item = (&Turn, &Step)> {
    session.turns.iter().flat_map(|turn| turn.steps.iter().map(move |step| (turn, step))).rev()
}

fn invoke_agent(session: &Session, turn: &Turn, parent: SpanId) -> Option<Operation> {
    let agent = turn.message.options.agent.clone().unwrap_or_default();
    let mut attributes =
        vec![KeyValue::new("gen_ai.agent.name", agent.clone()), KeyValue::new("sprag.turn.id", turn.id().to_string())];
    attributes.extend(model_attributes(turn.model()));
    attributes.extend(usage_attributes(turn.spend.usage, turn.spend.known_cost_usd()));
    Some(Operation {
        name: "invoke_agent",
        subject: agent,
        kind: SpanKind::Internal,
        id: span_id(session, turn.id().as_str()),
        parent,
        started_at: turn.started_at?,
        attributes,
        error: error_of(turn),
    })
}

fn chat(session: &Session, turn: &Turn, step: &Step) -> Option<Operation> {
    let mut attributes = Vec::from(model_attributes(&step.model));
    match step.author {
        Author::Model => {}
        Author::Summary => attributes.push(KeyValue::new("sprag.compaction", true)),
        Author::User | Author::Check => return None,
    }
    attributes.push(KeyValue::new("sprag.retries", i64::from(step.retries)));
    if let Some(reply) = &step.reply {
        let reasons = Value::Array(Array::String(vec![finish_reason(reply).into()]));
        attributes.push(KeyValue::new("gen_ai.response.finish_reasons", reasons));
        attributes.extend(reply.model_version.clone().map(|model| KeyValue::new("gen_ai.response.model", model)));
        attributes.extend(reply.request_id.clone().map(|id| KeyValue::new("sprag.request.id", id)));
        attributes.extend(usage_attributes(reply.usage, step.cost_usd));
    }
    Some(Operation {
        name: "chat",
        subject: step.model.name.clone(),
        kind: SpanKind::Client,
        id: span_id(session, step.id.as_str()),
        parent: span_id(session, turn.id().as_str()),
        started_at: step.started_at,
        attributes,
        error: error_of(turn).filter(|_| step.reply.is_none()),
    })
}

fn execute_tool(session: &Session, turn: &Turn, call: &Call) -> Option<Operation> {
    let (outcome, tool) = (call.outcome()?, call.tool.chars().take(MAX_TOOL_NAME_CHARS).collect::<String>());
    let mut attributes = vec![
        KeyValue::new("gen_ai.tool.name", tool.clone()),
        KeyValue::new("gen_ai.tool.type", "function"),
        KeyValue::new("gen_ai.tool.call.id", call.id.to_string()),
    ];
    attributes.extend(outcome.exit().code.map(|code| KeyValue::new("process.exit.code", i64::from(code))));
    Some(Operation {
        name: "execute_tool",
        subject: tool,
        kind: SpanKind::Internal,
        id: span_id(session, call.id.as_str()),
        parent: span_id(session, turn.id().as_str()),
        started_at: call.started_at.or(call.finished_at)?,
        attributes,
        error: (outcome.status != CallStatus::Completed).then(|| serialized_name(outcome.status)),
    })
}

fn error_of(turn: &Turn) -> Option<String> {
    if let Some(Ending::Failed(failure)) = &turn.ending { Some(serialized_name(failure.cause)) } else { None }
}

fn serialized_name(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or("_OTHER").into()
}

fn finish_reason(reply: &Reply) -> &'static str {
    match reply.stop {
        Stop::Done if reply.proposals().next().is_some() => "tool_call",
        Stop::Done => "stop",
        Stop::Length => "length",
        Stop::Refusal => "content_filter",
        Stop::Paused => "paused",
        Stop::Cancelled => "cancelled",
    }
}

fn model_attributes(model: &ModelId) -> [KeyValue; 2] {
    let provider = match &*model.provider {
        "google" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        other => other,
    };
    [
        KeyValue::new("gen_ai.provider.name", provider.to_owned()),
        KeyValue::new("gen_ai.request.model", model.name.clone()),
    ]
}

/// The conventions count cached tokens within the input, and reasoning within the output.
fn usage_attributes(usage: Usage, cost_usd: Option<f64>) -> impl Iterator<Item = KeyValue> {
    let counts = [
        ("gen_ai.usage.input_tokens", Usage { output: 0, reasoning: 0, ..usage }.total()),
        ("gen_ai.usage.output_tokens", usage.output.saturating_add(usage.reasoning)),
        ("gen_ai.usage.cache_read.input_tokens", usage.cache_read),
        ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write),
        ("gen_ai.usage.reasoning.output_tokens", usage.reasoning),
    ];
    let counts = counts.map(|(key, count)| KeyValue::new(key, i64::try_from(count).unwrap_or(i64::MAX)));
    counts.into_iter().chain(cost_usd.map(|cost| KeyValue::new("sprag.cost_usd", cost)))
}

impl Operation {
    fn into_span(mut self, trace: TraceId, end: &Record) -> SpanData {
        let time = |at: Millis| UNIX_EPOCH + Duration::from_millis(at.0);
        self.attributes.push(KeyValue::new("gen_ai.operation.name", self.name));
        self.attributes.push(KeyValue::new("gen_ai.conversation.id", end.session_id.to_string()));
        self.attributes.extend(self.error.clone().map(|error| KeyValue::new("error.type", error)));
        SpanData {
            span_context: SpanContext::new(trace, self.id, TraceFlags::SAMPLED, false, TraceState::NONE),
            parent_span_id: self.parent,
            parent_span_is_remote: false,
            span_kind: self.kind,
            name: format!("{} {}", self.name, self.subject).into(),
            start_time: time(self.started_at),
            end_time: time(end.created_at.max(self.started_at)),
            attributes: self.attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: self.error.map_or(Status::Unset, Status::error),
            instrumentation_scope: InstrumentationScope::builder("sprag")
                .with_version(env!("CARGO_PKG_VERSION"))
                .build(),
        }
    }
}
