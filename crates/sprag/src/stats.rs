//! `sprag stats`

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde_json::{Value, json};
use sprag_core::{Author, CallStatus, Charge, Millis, Session, Spend, Step, Summary, Usage, format_cost};
use sprag_engine::{Engine, Query};
use sprag_gate::{Gate, Run};

use crate::exit::Exit;
use crate::format::Format;
use crate::terminal::{self, DIM, YELLOW};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

#[derive(clap::Args)]
pub(crate) struct Stats {
    /// Only the last N times 24 hours
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    days: Option<u32>,
    /// Count every folder's sessions
    #[arg(short, long)]
    all: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Default)]
struct Totals {
    sessions: u64,
    subagents: u64,
    turns: u64,
    all: Requests,
    models: BTreeMap<String, Requests>,
    tools: BTreeMap<String, Calls>,
    gate_runs: u64,
    /// With what outside agents cost, which no session shows.
    gate_spend: Spend,
}

#[derive(Default)]
struct Requests {
    count: u64,
    compactions: u64,
    unpriced: u64,
    usage: Usage,
    known_cost_usd: f64,
}

#[derive(Default, serde::Serialize)]
struct Calls {
    #[serde(rename = "calls")]
    count: u64,
    failed: u64,
    denied: u64,
}

pub(crate) async fn stats(engine: &Engine, args: Stats) -> anyhow::Result<Exit> {
    let directory = if args.all { None } else { Some(engine.open_project(Path::new(".")).await?.path) };
    let since = Millis(args.days.map_or(0, |days| sprag_engine::now().0.saturating_sub(u64::from(days) * DAY_MS)));
    let mut totals = Totals::default();
    let mut summaries = engine.all_sessions(Query::default()).await?;
    if let Some(directory) = &directory {
        keep_those_of(directory, &mut summaries);
    }
    for run in gate_runs(engine, args.all).await {
        if run.created_at >= since {
            totals.gate_runs += 1;
            totals.gate_spend += run.spend();
        }
        if !args.all
            && let Some(checkout) = checkout_of(engine, &run).await
        {
            summaries.extend(engine.all_sessions(Query { directory: Some(checkout), ..Query::default() }).await?);
        }
    }
    for summary in summaries {
        if summary.updated_at < since {
            continue;
        }
        let count = async { engine.session(&summary.id).await?.inspect(|session| totals.add(session, since)).await };
        if let Err(error) = count.await {
            terminal::note(YELLOW, &format!("Left out {}: {error}", summary.id));
        }
    }
    match args.format {
        Format::Json => terminal::print(&serde_json::to_string_pretty(&totals.to_json())?)?,
        Format::Text => terminal::print(&totals.to_text())?,
    }
    if totals.sessions == 0 && !args.all {
        terminal::note(DIM, "No sessions in this folder; --all counts every folder's.");
    }
    Ok(Exit::Done)
}

/// A task that was added in a folder counts for it, though it and its subagents work in a checkout.
fn keep_those_of(folder: &str, summaries: &mut Vec<Summary>) {
    let was_added_here = |it: &&Summary| it.task.as_ref().is_some_and(|task| task.setup.settings_folder == folder);
    let checkouts: HashSet<_> = summaries.iter().filter(was_added_here).map(|it| it.directory.clone()).collect();
    summaries.retain(|it| it.directory == folder || checkouts.contains(&it.directory));
}

/// Of every gate, or of this repository's.
async fn gate_runs(engine: &Engine, all: bool) -> Vec<Run> {
    let mut gates = Gate::all(engine.env());
    if !all && !gates.is_empty() {
        gates = Vec::from_iter(Gate::of(Path::new("."), engine.env()).await);
    }
    let left_out = |error: &sprag_gate::Error| terminal::note(YELLOW, &format!("Left out a gate's runs: {error}"));
    gates.iter().flat_map(|gate| gate.runs().inspect_err(left_out).unwrap_or_default()).collect()
}

/// The folder that a run's sessions belong to, unless they have all been removed.
async fn checkout_of(engine: &Engine, run: &Run) -> Option<String> {
    for id in run.tasks.iter().filter_map(|task| task.session.as_ref()) {
        if let Ok(session) = engine.session(id).await {
            return Some(session.directory().into());
        }
    }
    None
}

impl Totals {
    /// Goes by steps, not by a session's own total, which holds its subagents' as well.
    fn add(&mut self, session: &Session, since: Millis) {
        let is_subagent = session.setup.lineage.is_some();
        *(if is_subagent { &mut self.subagents } else { &mut self.sessions }) += 1;
        for (_, charge) in session.payments().filter(|(at, _)| *at >= since) {
            self.all.add(&charge);
            self.models.entry(charge.model.to_string()).or_default().add(&charge);
        }
        for turn in session.own_turns() {
            self.turns += u64::from(!is_subagent && turn.accepted_at >= since);
            for step in turn.steps.iter().filter(|step| step.replied_at.is_some_and(|at| at >= since)) {
                self.add_step(step);
            }
        }
    }

    fn add_step(&mut self, step: &Step) {
        if !matches!(step.author, Author::Model | Author::Summary) {
            return;
        }
        if step.compaction.is_some() {
            self.all.compactions += 1;
            self.models.entry(step.model.to_string()).or_default().compactions += 1;
        }
        for call in &step.calls {
            let status = call.outcome().map(|outcome| outcome.status);
            let calls = self.tools.entry(call.tool.clone()).or_default();
            calls.count += 1;
            calls.failed += u64::from(matches!(status, Some(CallStatus::Failed | CallStatus::Unknown)));
            calls.denied += u64::from(status == Some(CallStatus::Denied));
        }
    }

    fn to_json(&self) -> Value {
        json!({
            "sessions": self.sessions,
            "subagents": self.subagents,
            "turns": self.turns,
            "total": self.all.to_json(),
            "models": self.models.iter().map(|(model, it)| (model, it.to_json())).collect::<Value>(),
            "tools": self.tools,
            "gate": {
                "runs": self.gate_runs,
                "cost_usd": self.gate_spend.known_cost_usd(),
                "known_cost_usd": self.gate_spend.cost_usd,
            },
        })
    }

    fn to_text(&self) -> String {
        let Self { sessions, subagents, turns, all, .. } = self;
        let compactions = all.compactions;
        let mut counts =
            format!("Sessions {sessions}, subagents {subagents}, turns {turns}, compactions {compactions}");
        if self.gate_runs > 0 {
            let cost = format_cost(self.gate_spend.cost_usd, self.gate_spend.unpriced);
            counts += &format!("\nGate runs {}, cost {cost}", self.gate_runs);
        }
        let models = self.models.iter().map(|(model, requests)| requests.row(model)).chain([all.row("Total")]);
        let models =
            table(["Model", "Requests", "Input", "Cache read", "Cache write", "Output", "Reasoning", "Cost"], models);
        let mut tools: Vec<_> = self.tools.iter().collect();
        tools.sort_by_key(|(_, calls)| std::cmp::Reverse(calls.count));
        let tools = tools.into_iter().map(|(tool, calls)| {
            [format!("{tool:.60}"), calls.count.to_string(), calls.failed.to_string(), calls.denied.to_string()]
        });
        [counts, models, table(["Tool", "Calls", "Failed", "Denied"], tools)].join("\n\n")
    }
}

impl Requests {
    fn add(&mut self, charge: &Charge) {
        self.count += 1;
        self.unpriced += u64::from(charge.cost_usd.is_none());
        self.usage += charge.usage;
        self.known_cost_usd += charge.cost_usd.unwrap_or(0.0);
    }

    fn to_json(&self) -> Value {
        json!({
            "requests": self.count,
            "compactions": self.compactions,
            "tokens": self.usage,
            "cost_usd": (self.unpriced == 0).then_some(self.known_cost_usd),
            "known_cost_usd": self.known_cost_usd,
            "unpriced_requests": self.unpriced,
        })
    }

    fn row(&self, name: &str) -> [String; 8] {
        let Usage { input, output, reasoning, cache_read, cache_write } = self.usage;
        let [count, input, read, written, output, reasoning] =
            [self.count, input, cache_read, cache_write, output, reasoning].map(|number| number.to_string());
        [
            name.into(),
            count,
            input,
            read,
            written,
            output,
            reasoning,
            format_cost(self.known_cost_usd, self.unpriced > 0),
        ]
    }
}

/// Names to the left, and figures to the right.
fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = std::iter::once(heading.map(String::from)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let cell = |(at, text): (usize, &String)| match (at, widths[at]) {
        (0, width) => format!("{text:width$}"),
        (_, width) => format!("  {text:>width$}"),
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<String>()).collect::<Vec<_>>().join("\n")
}
