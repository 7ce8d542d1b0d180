//! What Temporal runs: for each task, one attempt after another until it needs no worker.
//!
//! A history holds only ids and numbers. Whatever has to be decided is decided in an activity, from PostgreSQL, so that
//! these few lines can stay the same for histories that older versions have begun.

#![allow(unreachable_pub, reason = "the SDK's macros declare public items")]

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sprag_core::SessionId;
use temporalio_client::{Priority, RetryPolicy};
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::workflows::select;
use temporalio_sdk::{ActivityOptions, ContinueAsNewOptions, SyncWorkflowContext, WorkflowContext, WorkflowResult};

use crate::worker::{Attempts, Routing};

/// An attempt whose worker has been silent for this long is over.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ATTEMPT_TIME: Duration = Duration::from_hours(365 * 24);
/// For a step of the workflow, and for a route. Each may be sent to a worker that has just died, and a move waits for that.
pub(crate) const MAX_STEP_TIME: Duration = Duration::from_secs(4);
const MAX_SWEEP_TIME: Duration = Duration::from_secs(60);
const MAX_ROUTE_RETRY_WAIT: Duration = Duration::from_secs(2);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// What is next for a task.
#[derive(Debug, Serialize, Deserialize)]
pub enum Route {
    Idle,
    /// Its provider is not to be asked again before then.
    Pause(Duration),
    /// No worker serves it.
    Unserved,
    Offer {
        ticket: i64,
        queue: String,
        /// How long it may stay in that queue.
        timeout: Duration,
        /// Lower goes first.
        priority: u32,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub session: SessionId,
    pub ticket: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// The worker has done what it could.
    Ended,
    /// It has no free slot, or is being drained.
    Busy,
    /// It cannot start the task. The task's row says why.
    Unable,
}

#[workflow]
#[derive(Default)]
pub struct TaskWorkflow {
    is_woken: bool,
}

#[workflow_methods]
impl TaskWorkflow {
    #[run]
    pub async fn run(ctx: &mut WorkflowContext<Self>, session: SessionId) -> WorkflowResult<()> {
        let mut backoff = Duration::ZERO;
        while !ctx.continue_as_new_suggested() {
            ctx.state_mut(|state| state.is_woken = false);
            let retries = RetryPolicy::builder().maximum_interval(MAX_ROUTE_RETRY_WAIT).build();
            let options = ActivityOptions::with_start_to_close_timeout(MAX_STEP_TIME).retry_policy(retries).build();
            let longer = (backoff * 2).clamp(Duration::from_secs(1), MAX_BACKOFF);
            backoff = match ctx.execute_activity(Routing::route, session.clone(), options).await? {
                Route::Idle if !ctx.state(|state| state.is_woken) => return Ok(()),
                Route::Idle => Duration::ZERO,
                Route::Pause(wait) => wait,
                Route::Unserved => longer,
                Route::Offer { ticket, queue, timeout, priority } => {
                    // Temporal must not retry it, since each attempt needs a ticket of its own.
                    let options = ActivityOptions::with_start_to_close_timeout(MAX_ATTEMPT_TIME)
                        .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
                        .task_queue(queue)
                        .schedule_to_start_timeout(timeout)
                        .heartbeat_timeout(HEARTBEAT_TIMEOUT)
                        .priority(Priority::builder().priority_key(priority).build());
                    let attempt = Attempt { session: session.clone(), ticket };
                    match ctx.execute_activity(Attempts::attempt, attempt, options.build()).await {
                        Ok(Outcome::Unable) => longer,
                        Ok(Outcome::Ended | Outcome::Busy) | Err(_) => Duration::ZERO,
                    }
                }
            };
            if !backoff.is_zero() {
                select! {
                    _ = ctx.timer(backoff) => {}
                    _ = ctx.wait_condition(|state: &Self| state.is_woken) => {}
                }
            }
        }
        ctx.continue_as_new(session, ContinueAsNewOptions::default())?;
        Ok(())
    }

    #[signal]
    pub fn wake(&mut self, _ctx: &mut SyncWorkflowContext<Self>, _input: ()) {
        self.is_woken = true;
    }
}

/// Started by a schedule.
#[workflow]
#[derive(Default)]
pub struct SweepWorkflow;

#[workflow_methods]
impl SweepWorkflow {
    #[run]
    pub async fn run(ctx: &mut WorkflowContext<Self>, _input: ()) -> WorkflowResult<()> {
        let once = RetryPolicy::builder().maximum_attempts(1).build();
        let options = ActivityOptions::with_start_to_close_timeout(MAX_SWEEP_TIME).retry_policy(once).build();
        Ok(ctx.execute_activity(Routing::sweep, (), options).await?)
    }
}
