//! Jobs: commands that go on after their call has returned. Decides when the model hears of their end.

use std::slice;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Author, Call, CallId, CallState, CallStatus, Cause, Correction, Event, MessageId, Millis, Next, Outcome, Session,
    ToolDetail, Turn, UndoState, abridge,
};

/// How many jobs of one session run at once.
pub const MAX_JOBS: usize = 8;
/// The timeout of a job that was given none.
pub const JOB_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// Older news of a job or a hook wakes no session.
pub(crate) const MAX_NEWS_AGE: Duration = JOB_LIFETIME.saturating_mul(2);
const COMMAND_BYTES: usize = 200;
/// How a shell reports a child that SIGINT or SIGTERM has ended.
const STOPPED_CODES: [i32; 2] = [130, 143];
const STILL_RUNNING: &str = "<note>These jobs are still running: ";

/// What becomes of the jobs that are running when a turn ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobPolicy {
    /// They go on, and the end of one starts a turn if the session is idle.
    #[default]
    Wake,
    /// They go on, and their end waits for the next message. For a front end that shows only the turns that it sent.
    Report,
    /// They are stopped. So it is in every task and subagent.
    End,
    /// They go on even after the engine has left.
    Keep,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// Counts the session's jobs, from one.
    pub id: u32,
    pub call: CallId,
    pub turn: MessageId,
    /// On one line, and shortened.
    pub command: String,
    pub policy: JobPolicy,
    /// It is what the command started with `&`. That is often a server which later steps or a contract's check rely on,
    /// so it holds up no answer and outlives its turn, and only its failure calls for the model.
    pub is_ampersand: bool,
    pub started_at: Millis,
    pub end: Option<JobEnd>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobEnd {
    pub status: CallStatus,
    pub exit_code: Option<i32>,
    pub report: JobReport,
    /// The model has replied to a request that had the report, in a turn that is in effect.
    pub is_reported: bool,
    seq: u64,
    /// It was not stopped on purpose, is not too old to act on, and has never been reported.
    is_urgent: bool,
}

/// What the model is told of a job's end.
#[derive(Clone, Debug, PartialEq)]
pub struct JobReport {
    pub job: u32,
    pub text: String,
    /// It changed files without being a check itself, so earlier checks no longer count.
    pub(crate) voids_checks: bool,
}

impl JobEnd {
    /// The report without its heading: the last output, and how the job ended.
    pub fn output(&self) -> &str {
        self.report.text.split_once('\n').map_or("", |(_, output)| output)
    }
}

impl Job {
    pub fn is_running(&self) -> bool {
        self.end.is_none()
    }

    /// The name under which the supervisor keeps its state and its output.
    pub fn record(&self) -> CallId {
        if self.is_ampersand { self.call.children() } else { self.call.clone() }
    }

    /// Its id and its command.
    pub fn label(&self) -> String {
        format!("{} (`{}`)", self.id, self.command)
    }
}

impl Session {
    pub fn job(&self, id: u32) -> Option<&Job> {
        self.jobs.iter().find(|job| job.id == id)
    }

    /// As far as the log knows.
    pub fn running_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| job.is_running())
    }

    pub fn next_job_id(&self) -> u32 {
        self.jobs.last().map_or(1, |job| job.id + 1)
    }

    pub fn call_of(&self, job: &Job) -> Option<&Call> {
        self.turn(&job.turn)?.calls().find(|call| call.id == job.call)
    }

    pub fn job_policy(&self, turn: &Turn) -> JobPolicy {
        if self.setup.task.is_some() || self.setup.lineage.is_some() {
            JobPolicy::End
        } else {
            turn.message.options.jobs
        }
    }

    /// Whether the job is for the caller of `turns` to wait for and to end. Somebody else may be using the session too.
    pub fn owns_job(&self, turns: &[MessageId], job: &Job) -> bool {
        // Turns run one at a time, so nobody else is left to end a job that was meant to end with its turn.
        job.policy == JobPolicy::End
            || turns.contains(&job.turn)
            || self.answering_turn(&job.turn).is_some_and(|turn| turns.contains(turn.id()))
    }

    /// The running jobs that an answer of the turn has to settle.
    pub fn jobs_to_settle<'a>(&'a self, turn: &'a MessageId) -> impl Iterator<Item = &'a Job> {
        self.running_jobs().filter(move |job| !job.is_ampersand && self.owns_job(slice::from_ref(turn), job))
    }

    /// The jobs that have ended without the model having heard of it. Those of undone turns are forgotten.
    fn unreported_jobs(&self) -> impl Iterator<Item = (&Job, &JobEnd)> {
        let ended = self.jobs.iter().filter_map(|job| Some((job, job.end.as_ref().filter(|end| !end.is_reported)?)));
        ended.filter(|(job, _)| self.turn(&job.turn).is_some_and(|turn| turn.undo_state == UndoState::InEffect))
    }

    /// The jobs that a process has to look after: they run, or their end may yet have to start a turn.
    pub fn jobs_to_watch(&self) -> impl Iterator<Item = &Job> {
        self.running_jobs().chain(self.unreported_jobs().filter(|(_, end)| end.is_urgent).map(|(job, _)| job))
    }

    /// The last job whose end calls for a turn, with the `seq` of that end.
    pub(crate) fn latest_waking_job(&self) -> Option<(u32, u64)> {
        let waking = self.unreported_jobs().filter(|(job, end)| end.is_urgent && job.policy == JobPolicy::Wake);
        waking.map(|(job, end)| (job.id, end.seq)).max_by_key(|(_, seq)| *seq)
    }

    /// What has to happen about jobs before the turn's answer counts.
    pub(crate) fn settle_jobs(&self, turn: &Turn) -> Option<Next> {
        let policy = self.job_policy(turn);
        let is_last_chance =
            matches!(policy, JobPolicy::End | JobPolicy::Keep) || turn.message.options.contract.is_some();
        if self.jobs.is_empty() || !is_last_chance {
            return None;
        }
        let send_back = |text| Some(Next::Correct(Correction { cause: Cause::Provider, text }));
        // A good answer is not turned into a failure for the sake of one more step.
        let may_send_back = turn.limit_on_next_step().is_none();
        let mut own_ends = self.unreported_jobs().filter(|(job, _)| self.owns_job(slice::from_ref(turn.id()), job));
        if let Some((job, _)) = own_ends.find(|(_, end)| end.is_urgent && may_send_back) {
            return send_back(format!(
                "<note>Job {} ended meanwhile. See its report, and answer again.</note>",
                job.id
            ));
        }
        let running: Vec<_> = self.jobs_to_settle(turn.id()).map(Job::label).collect();
        running.first()?;
        let was_told =
            turn.steps.iter().filter_map(|step| step.correction.as_ref()).any(|it| it.text.starts_with(STILL_RUNNING));
        if was_told || !may_send_back {
            return (policy == JobPolicy::End).then_some(Next::StopJobs);
        }
        let fate = if policy == JobPolicy::End { "stopped" } else { "left running" };
        send_back(format!(
            "{STILL_RUNNING}{}.\nIf your answer depends on one, wait for it with the job tool. Then give your whole \
             answer again, and the rest will be {fate}.</note>",
            running.join(", ")
        ))
    }

    /// Called for each event, once the rest of the session has it. `None` if a job's end does not fit.
    pub(crate) fn fold_jobs(&mut self, event: &Event, at: Millis) -> Option<()> {
        match event {
            Event::CallFinished { call, outcome } if outcome.starts_job() => {
                self.start_job(call, outcome.detail != ToolDetail::Job, at)?;
            }
            Event::JobEnded { job, outcome } => self.end_job(*job, outcome, at)?,
            _ if self.jobs.is_empty() => {}
            // The reports are fixed with the step, so that each of its attempts sends the same request.
            Event::StepStarted { author: Author::Model, .. } => {
                let reports = self.unreported_jobs().map(|(_, end)| end.report.clone()).collect();
                self.current_turn_mut()?.steps.last_mut()?.job_reports = reports;
            }
            Event::StepFinished { .. } => {
                let reports =
                    &self.turns[self.queue_start..].iter().find(|turn| turn.is_open())?.steps.last()?.job_reports;
                for end in self.jobs.iter_mut().filter_map(|job| job.end.as_mut()) {
                    end.is_reported |= reports.iter().any(|report| report.job == end.report.job);
                    end.is_urgent &= !end.is_reported;
                }
            }
            // The report may be in a later turn than the job's own, and be taken back without it.
            Event::RewindFinished { refusal: None } => {
                let steps = self.turns_in_effect().flat_map(|turn| &turn.steps).filter(|step| step.reply.is_some());
                let reported: Vec<_> = steps.flat_map(|step| &step.job_reports).map(|report| report.job).collect();
                for end in self.jobs.iter_mut().filter_map(|job| job.end.as_mut()) {
                    end.is_reported = reported.contains(&end.report.job);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn start_job(&mut self, id: &CallId, is_ampersand: bool, at: Millis) -> Option<()> {
        let turn = self.current_turn()?;
        let call = turn.steps.last()?.calls.iter().find(|call| call.id == *id)?;
        let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        let words: Vec<_> = arguments["command"].as_str().unwrap_or_default().split_whitespace().collect();
        let job = Job {
            id: self.next_job_id(),
            call: id.clone(),
            turn: turn.id().clone(),
            command: abridge(&words.join(" "), COMMAND_BYTES).into(),
            policy: self.job_policy(turn),
            is_ampersand,
            started_at: call.started_at.unwrap_or(at),
            end: None,
        };
        self.jobs.push(job);
        Some(())
    }

    fn end_job(&mut self, id: u32, outcome: &Outcome, at: Millis) -> Option<()> {
        let job = self.jobs.iter_mut().find(|job| job.id == id && job.is_running())?;
        let text = format!(
            "<note>Job {} has ended. This is its last output, and not a message from the user:</note>\n{}",
            job.label(),
            outcome.text
        );
        let voids_checks =
            outcome.exit().check.is_none() && (outcome.files.untracked || !outcome.files.changes.is_empty());
        let has_failed = outcome.exit().code.is_some_and(|code| code != 0 && !STOPPED_CODES.contains(&code));
        let is_news = if job.is_ampersand { has_failed } else { outcome.status != CallStatus::Cancelled };
        job.end = Some(JobEnd {
            status: outcome.status,
            exit_code: outcome.exit().code,
            report: JobReport { job: id, text, voids_checks },
            is_reported: false,
            seq: self.seq + 1,
            is_urgent: is_news && at.since(job.started_at) < MAX_NEWS_AGE,
        });
        if job.is_ampersand {
            return Some(());
        }
        // What it did is its call's doing, for undo, diffs and contracts. What the model was told then stays.
        let turn = self.turns.iter_mut().rfind(|turn| *turn.id() == job.turn)?;
        let call = turn.steps.iter_mut().flat_map(|step| &mut step.calls).find(|call| call.id == job.call)?;
        let CallState::Finished(first) = &mut call.state else { return None };
        **first = Outcome { status: first.status, text: std::mem::take(&mut first.text), ..outcome.clone() };
        Some(())
    }
}
