//! The history: a turn's own message, one for each of its steps, and a marker where the session came to rest.

use serde_json::{Value, json};
use sprag_core::{Author, CallStatus, Channel, JobReport, Millis, Step, Stop, Turn, UndoState};
use sprag_opencode::shared::{View, agent_name, message_id, tokens, without_nulls};

use super::ending::{error, idle_id, is_stopped, outcome, retry, turn_error};
use super::input::{Input, is_delivered, payload};
use super::session::model_ref;
use super::shell::{Shell, whole_output};
use super::tool::tool;

/// One of OpenCode's messages, before it is written out.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(crate) turn: &'a Turn,
    part: Part<'a>,
}

#[derive(Clone, Copy)]
enum Part<'a> {
    Input,
    JobReport(&'a Step, &'a JobReport),
    Assistant(usize),
    /// A compaction that nobody asked for.
    Summary(&'a Step),
    Idle,
}

/// Oldest first. Undone turns stay until a new one starts; the session's `revert` says where they begin.
pub(crate) fn history<'a>(view: &View<'a>) -> Vec<Entry<'a>> {
    let is_shown = |turn: &&Turn| is_delivered(turn) && !matches!(turn.undo_state, UndoState::Discarded { .. });
    let mut entries = Vec::new();
    for turn in view.session.turns.iter().filter(is_shown) {
        let mut parts = vec![Part::Input];
        for (at, step) in turn.steps.iter().enumerate() {
            parts.extend(step.job_reports.iter().map(|report| Part::JobReport(step, report)));
            parts.extend(is_assistant(turn, step).then_some(Part::Assistant(at)));
            parts.extend(
                (step.compaction.is_some() && Input::of(turn) != Input::Compaction).then_some(Part::Summary(step)),
            );
        }
        parts.extend(outcome(turn).map(|_| Part::Idle));
        entries.extend(parts.into_iter().map(|part| Entry { turn, part }));
    }
    entries
}

impl Entry<'_> {
    pub(crate) fn id(&self) -> String {
        match self.part {
            Part::Input => message_id(self.turn.id()),
            Part::JobReport(step, report) => report_id(step, report),
            Part::Assistant(at) => self.turn.steps[at].id.to_string(),
            Part::Summary(step) => step.id.to_string(),
            Part::Idle => idle_id(self.turn),
        }
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self.part {
            Part::Input => Input::of(self.turn).name(),
            Part::JobReport(..) => "synthetic",
            Part::Assistant(_) => "assistant",
            Part::Summary(_) => "compaction",
            Part::Idle => "idle",
        }
    }

    pub(crate) fn write(&self, view: &View) -> Value {
        let (turn, with_status) = (self.turn, |(status, mut data): (&str, Value)| {
            data["status"] = status.into();
            if status != "failed" {
                data["summary"] = data["text"].take();
            }
            data
        });
        let began = turn.started_at.unwrap_or(turn.accepted_at);
        let (mut message, created) = match self.part {
            Part::Input => match Input::of(turn) {
                Input::User | Input::Synthetic => (payload(turn), began),
                Input::Shell => (shell(view, turn), began),
                Input::Compaction => (with_status(requested_compaction(turn)), began),
            },
            Part::JobReport(step, report) => (job_report(view, report), step.started_at),
            Part::Assistant(at) => (assistant(view, turn, at), turn.steps[at].started_at),
            Part::Summary(step) => (with_status(("completed", summary(turn, step))), step.started_at),
            Part::Idle => {
                let (outcome, error) = outcome(turn).unzip();
                (json!({"outcome": outcome, "error": error}), turn.finished_at.unwrap_or(view.session.updated_at))
            }
        };
        (message["id"], message["type"]) = (self.id().into(), self.kind().into());
        message["time"]["created"] = json!(created);
        without_nulls(message)
    }
}

pub(crate) fn is_assistant(turn: &Turn, step: &Step) -> bool {
    step.author != Author::Summary && Input::of(turn) != Input::Shell
}

pub(crate) fn agent(turn: &Turn) -> &str {
    agent_name(turn.message.options.agent.as_deref(), turn.message.mode)
}

pub(crate) fn step_model(turn: &Turn, step: &Step) -> Value {
    model_ref(&step.model, turn.message.options.variant.as_deref())
}

fn assistant(view: &View, turn: &Turn, at: usize) -> Value {
    let step = &turn.steps[at];
    let held_at = is_stopped(turn).then_some(view.session.updated_at);
    let completed: Option<Millis> = turn.steps.get(at + 1).map(|next| next.started_at).or(turn.finished_at).or(held_at);
    let mut content = Vec::new();
    for channel in Channel::ALL {
        let text = step.written(channel);
        // Until the reply is whole, the stream may add to either.
        if !text.is_empty() || step.reply.is_none() {
            let time = without_nulls(json!({"created": step.started_at, "completed": step.replied_at}));
            let time = (channel == Channel::Reasoning).then_some(time);
            content.push(without_nulls(json!({"type": channel, "text": text, "time": time})));
        }
    }
    content.extend((0..step.calls.len()).map(|ordinal| tool(&view.call_at(turn, at, ordinal))));
    let mut message = if completed.is_some() { step_end(turn, at) } else { json!({}) };
    (message["agent"], message["model"]) = (agent(turn).into(), step_model(turn, step));
    message["content"] = content.into();
    message["time"] = without_nulls(json!({"streamed": step.replied_at, "completed": completed}));
    message["retry"] = turn.retry().filter(|_| completed.is_none()).map(|it| retry(step, &it.failure, it.until)).into();
    message
}

pub(crate) fn step_end(turn: &Turn, at: usize) -> Value {
    let step = &turn.steps[at];
    let error = turn_error(turn).filter(|_| at + 1 == turn.steps.len());
    let finish = match step.reply.as_ref().map(|reply| reply.stop) {
        _ if error.is_some() => "error",
        Some(Stop::Refusal) => "content-filter",
        _ if !step.calls.is_empty() => "tool-calls",
        Some(Stop::Length) => "length",
        Some(Stop::Done) => "stop",
        _ => "unknown",
    };
    without_nulls(
        json!({"finish": finish, "error": error, "cost": step.cost_usd.unwrap_or(0.0), "tokens": step_tokens(step)}),
    )
}

fn step_tokens(step: &Step) -> Value {
    tokens(step.reply.as_ref().map(|reply| reply.usage).unwrap_or_default())
}

pub(crate) fn summary(turn: &Turn, step: &Step) -> Value {
    json!({
        "reason": if Input::of(turn) == Input::Compaction { "manual" } else { "auto" },
        "model": step_model(turn, step),
        "text": step.written(Channel::Text),
        "cost": step.cost_usd.unwrap_or(0.0),
        "tokens": step_tokens(step),
    })
}

/// Its status, and the fields that go with that.
pub(crate) fn requested_compaction(turn: &Turn) -> (&'static str, Value) {
    match (turn.steps.iter().rfind(|step| step.compaction.is_some()), turn_error(turn)) {
        (Some(step), _) => ("completed", summary(turn, step)),
        (None, None) if turn.is_open() => ("running", json!({"reason": "manual", "text": ""})),
        (None, cause) => {
            let cause = cause.unwrap_or_else(|| error("compaction.failed", "There is nothing to compact yet."));
            ("failed", json!({"reason": "manual", "error": cause}))
        }
    }
}

fn shell(view: &View, turn: &Turn) -> Value {
    let call = turn.calls().next().and_then(|call| view.find_call(&call.id));
    let Some((call, shell)) = call.as_ref().and_then(|at| Some((at.call(), Shell::of(at)?))) else {
        let typed =
            turn.message.user_call.as_ref().and_then(|call| serde_json::from_str::<Value>(&call.arguments).ok());
        let status = if turn.is_open() { "running" } else { "killed" };
        return json!({"shellID": format!("sh_{}", turn.id()), "command": typed.unwrap_or_default()["command"], "status": status});
    };
    let info = shell.info();
    json!({
        "shellID": info["id"],
        "command": info["command"],
        "status": info["status"],
        "exit": info["exit"],
        "output": call.outcome().map(|outcome| whole_output(&outcome.text)),
        "time": without_nulls(json!({"completed": call.finished_at})),
    })
}

/// The ends of jobs that a step's request carries, each with its id.
pub(crate) fn job_reports(view: &View, step: &Step) -> Vec<(String, Value)> {
    step.job_reports.iter().map(|report| (report_id(step, report), job_report(view, report))).collect()
}

fn report_id(step: &Step, report: &JobReport) -> String {
    format!("{}j{}", step.id, report.job)
}

fn job_report(view: &View, report: &JobReport) -> Value {
    let job = view.session.job(report.job);
    let exit = job.and_then(|job| job.end.as_ref()).map(|end| (end.status, end.exit_code));
    let state = match exit {
        Some((CallStatus::Completed, Some(0))) => "completed",
        Some((_, Some(_))) => "error",
        _ => "cancelled",
    };
    json!({"text": report.text, "description": job.map(|job| &job.command), "metadata": {"source": "shell", "state": state}})
}
