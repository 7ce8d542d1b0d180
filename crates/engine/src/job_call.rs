//! Carries out a call of the `job` tool. It is never the first to tell how a job ended: the next request has that.

use std::io;
use std::time::{Duration, Instant};

use sprag_core::{Call, CallStatus, Intent, Job, Outcome, Session};
use sprag_tools::{JobAction, JobCall, Tools, last_output, title_of};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{Error, SessionHandle, clock};

/// After typing, the output is complete once it has been unchanged for this long, or else after `MAX_RESPONSE_WAIT`.
const QUIET: Duration = Duration::from_millis(400);
const MAX_RESPONSE_WAIT: Duration = Duration::from_secs(3);

pub(crate) async fn run(
    session: &SessionHandle,
    tools: &Tools,
    call: &Call,
    cancel: &CancellationToken,
) -> Result<Outcome, Error> {
    let asked = match JobCall::of(call) {
        Ok(asked) => asked,
        Err(error) => return Ok(error.into()),
    };
    let find = |session: &Session| session.job(asked.id).cloned().ok_or_else(|| no_such_job(session));
    let job = match session.inspect(find).await? {
        Ok(job) => job,
        Err(text) => return Ok(Outcome::new(CallStatus::Failed, text)),
    };
    if cancel.is_cancelled() {
        return Ok(Outcome::not_run());
    }
    let mut seen = String::new();
    match asked.action {
        JobAction::Read => {}
        JobAction::Stop => session.stop_jobs(|other| other.id == job.id).await?,
        JobAction::Wait => {
            let wait =
                tokio::time::timeout(asked.timeout(), session.log().until(|it| ends_wait(it, job.id).then_some(())));
            if let Some(Ok(waited)) = cancel.run_until_cancelled(wait).await {
                waited?;
            }
        }
        JobAction::Type => {
            // Typed text acts in the job's sandbox, which another agent of this session may have been granted.
            if tools.is_read_only && session.inspect(|it| can_write(it, &job)).await? {
                let text = format!("Not typed: job {} can write files, and your commands must write nothing.", job.id);
                return Ok(Outcome::new(CallStatus::Denied, text));
            }
            seen = session.output_so_far(&job.record()).await?;
            if let Err(why) = type_into(session, &job, &asked.keys()) {
                return Ok(Outcome::new(CallStatus::Failed, format!("Not typed: job {} {why}.", job.id)));
            }
            cancel.run_until_cancelled(await_response(session, &job)).await.transpose()?;
        }
    }
    session.collect_job(&job).await?;
    let text = match session.inspect(|it| it.job(job.id).and_then(|job| job.end.clone())).await? {
        Some(end) if end.is_reported && asked.action == JobAction::Read => end.report.text,
        Some(end) if end.is_reported => format!("[Job {} has ended, as was reported above.]", job.id),
        Some(_) => format!("[Job {} has ended. Its report follows.]", job.id),
        None => {
            let (output, seconds) =
                (session.output_so_far(&job.record()).await?, clock::now().since(job.started_at).as_secs());
            format!("{}[Job {} is still running, after {seconds} s.]", last_output(new_lines(&seen, &output)), job.id)
        }
    };
    Ok(Outcome::new(CallStatus::Completed, text))
}

/// The job that the call has typed into, if that can write.
pub(crate) fn typed_into<'a>(session: &'a Session, call: &Call) -> Option<&'a Job> {
    call.outcome()
        .filter(|it| call.tool == "job" && matches!(it.status, CallStatus::Completed | CallStatus::Unknown))?;
    let asked = JobCall::of(call).ok().filter(|asked| asked.action == JobAction::Type)?;
    session.job(asked.id).filter(|job| can_write(session, job))
}

/// The command of the job that the call is about to type into.
pub(crate) fn command_to_type_into(session: &Session, call: &Call) -> Option<String> {
    let asked = (call.tool == "job").then(|| JobCall::of(call).ok())?.filter(|it| it.action == JobAction::Type)?;
    let start = session.call_of(session.job(asked.id)?)?;
    title_of(&start.tool, &start.arguments)
}

fn no_such_job(session: &Session) -> String {
    match Vec::from_iter(session.running_jobs().map(Job::label)).join(", ") {
        running if running.is_empty() => "There is no such job, and none is running.".into(),
        running => format!("There is no such job. These are running: {running}."),
    }
}

fn can_write(session: &Session, job: &Job) -> bool {
    let intent = session.call_of(job).and_then(|call| call.intent.as_ref());
    !matches!(intent, Some(Intent::Command { grants, .. }) if grants.read_only)
}

/// A person who steers is not kept waiting either.
fn ends_wait(session: &Session, job: u32) -> bool {
    !session.job(job).is_some_and(Job::is_running) || session.is_steered()
}

/// The error completes a sentence about the job.
fn type_into(session: &SessionHandle, job: &Job, keys: &str) -> Result<(), String> {
    let shell = &session.engine.0.shell;
    if !shell.is_running(session.id(), &job.record()) {
        return Err("has ended".into());
    }
    shell.type_into(session.id(), &job.call, keys).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => "has no terminal. Start the command with terminal set".into(),
        io::ErrorKind::WouldBlock => "has not read what was typed before".into(),
        _ => format!("cannot be reached: {error}"),
    })
}

async fn await_response(session: &SessionHandle, job: &Job) -> Result<(), Error> {
    let (began, mut last) = (Instant::now(), None);
    while began.elapsed() < MAX_RESPONSE_WAIT && session.engine.0.shell.is_running(session.id(), &job.call) {
        sleep(QUIET).await;
        let output = Some(session.output_so_far(&job.record()).await?);
        if std::mem::replace(&mut last, output) == last {
            break;
        }
    }
    Ok(())
}

/// `output` from the first line that `seen` does not have whole.
fn new_lines<'a>(seen: &str, output: &'a str) -> &'a str {
    let pairs = seen.split_inclusive('\n').zip(output.split_inclusive('\n'));
    let known = pairs.take_while(|(then, now)| then == now && now.ends_with('\n'));
    &output[known.map(|(line, _)| line.len()).sum()..]
}
