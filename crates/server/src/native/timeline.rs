//! Where a session's time and money went.

use axum::Json;
use serde::Serialize;
use sprag_core::{Author, Call, Intent, Millis, Session, Step, ToolDetail, Turn};
use utoipa::ToSchema;

use crate::error::JsonResult;
use crate::state::Target;

/// Shorter gaps are only Sprag's own bookkeeping.
const MIN_WAIT_MS: u64 = 250;
const MAX_LABEL_CHARS: usize = 200;

#[derive(Serialize, ToSchema)]
pub(super) struct Timeline {
    /// In the order begun, with those of turns that were undone. The calls of one step may overlap.
    spans: Vec<Span>,
}

/// Times are milliseconds since the Unix epoch. What is still going on ends now.
#[derive(Serialize, ToSchema)]
struct Span {
    kind: SpanKind,
    label: String,
    started_at: u64,
    ended_at: u64,
    /// Null if it is unknown.
    cost_usd: Option<f64>,
    tokens: u64,
}

/// `model` includes the waits for its provider. `waiting` is for a person, a slot, a hook or a restart.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SpanKind {
    Model,
    Tool,
    Subagent,
    Check,
    Waiting,
}

/// Get a session's requests, calls and waits, each with its time and cost.
#[utoipa::path(
    get, path = "/sessions/{id}/timeline", params(("id" = String, Path)), responses((status = OK, body = Timeline)),
)]
pub(super) async fn get_timeline(target: Target) -> JsonResult<Timeline> {
    let session = target.session().await?;
    let mut timeline = session.inspect(|session| Timeline::of(session, sprag_engine::now())).await?;
    let mask = session.mask();
    for span in &mut timeline.spans {
        span.label =
            mask.masked(&span.label).lines().next().unwrap_or_default().chars().take(MAX_LABEL_CHARS).collect();
    }
    Ok(Json(timeline))
}

impl Timeline {
    fn of(session: &Session, now: Millis) -> Self {
        let (mut spans, mut covered) = (Vec::new(), 0);
        for turn in session.own_turns() {
            let end = turn.finished_at.unwrap_or(now);
            covered = turn.accepted_at.0.max(covered);
            // The turn's end is a span of no length, so that the wait before it counts too.
            for span in Span::all_in(turn, end).map(Some).chain([None]) {
                let start = span.as_ref().map_or(end.0, |span| span.started_at);
                if start >= covered + MIN_WAIT_MS {
                    spans.push(Span::free(SpanKind::Waiting, "Waiting".into(), Millis(covered), Millis(start)));
                }
                covered = span.as_ref().map_or(end.0, |span| span.ended_at).max(covered);
                spans.extend(span);
            }
        }
        Self { spans }
    }
}

impl Span {
    fn free(kind: SpanKind, label: String, start: Millis, end: Millis) -> Self {
        Self { kind, label, started_at: start.0, ended_at: end.0.max(start.0), cost_usd: Some(0.0), tokens: 0 }
    }

    fn all_in(turn: &Turn, end: Millis) -> impl Iterator<Item = Self> {
        let steps = turn.steps.iter().flat_map(move |step| {
            let calls = step.calls.iter().filter_map(move |call| Self::of_call(call, step.author, end));
            Self::of_request(step, end).into_iter().chain(calls)
        });
        steps.chain(turn.charges.iter().map(move |charge| Self {
            cost_usd: charge.cost_usd,
            tokens: charge.usage.total(),
            ..Self::free(SpanKind::Model, format!("{}, beside the conversation", charge.model), end, end)
        }))
    }

    fn of_request(step: &Step, end: Millis) -> Option<Self> {
        let label = match (step.author, step.retries) {
            (Author::User | Author::Check, _) => return None,
            (Author::Summary, _) => format!("{}, compacting", step.model),
            (Author::Model, 0) => step.model.to_string(),
            (Author::Model, retries) => format!("{}, in {} attempts", step.model, retries + 1),
        };
        let span = Self::free(SpanKind::Model, label, step.started_at, step.replied_at.unwrap_or(end));
        Some(match step.payment() {
            Some(paid) => Self { cost_usd: paid.cost_usd, tokens: paid.usage.total(), ..span },
            None => span,
        })
    }

    fn of_call(call: &Call, author: Author, end: Millis) -> Option<Self> {
        let title = sprag_tools::title_of(&call.tool, &call.arguments).unwrap_or_default();
        let kind = match (author, &call.intent) {
            (Author::Check, _) => SpanKind::Check,
            (_, Some(Intent::Question { .. })) => SpanKind::Waiting,
            (_, Some(Intent::Task { .. })) => SpanKind::Subagent,
            _ => SpanKind::Tool,
        };
        let (label, start) = (format!("{} {title}", call.tool), call.started_at.or(call.finished_at)?);
        let span = Self::free(kind, label, start, call.finished_at.unwrap_or(end));
        Some(match call.outcome().map(|outcome| &outcome.detail) {
            Some(ToolDetail::Subagent(spend)) => {
                Self { cost_usd: spend.known_cost_usd(), tokens: spend.usage.total(), ..span }
            }
            _ => span,
        })
    }
}
