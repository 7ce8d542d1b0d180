//! Commands, which OpenCode 2 calls shells. Clients list the running ones, and poll each for its output.

use serde_json::{Value, json};
use sprag_core::{CallId, Intent, Job, Outcome, SessionId};
use sprag_opencode::shared::{CallAt, without_nulls};

use super::input::Input;

pub(crate) struct Shell<'a> {
    at: &'a CallAt<'a>,
    /// Set if it went on after its call had returned.
    pub(crate) job: Option<&'a Job>,
}

impl<'a> Shell<'a> {
    /// `None` unless the call has started a command.
    pub(crate) fn of(at: &'a CallAt<'a>) -> Option<Self> {
        let call = at.call();
        let job = || at.view.session.jobs.iter().find(|job| job.call == call.id && !job.is_ampersand);
        matches!(call.intent, Some(Intent::Command { .. })).then(|| Self { at, job: job() })
    }

    /// Its routes name no session, so the id does.
    pub(crate) fn id(&self) -> String {
        format!("sh_{}~{}", self.at.view.session.id, self.at.call().id)
    }

    pub(crate) fn parse_id(id: &str) -> Option<(SessionId, CallId)> {
        let (session, call) = id.strip_prefix("sh_")?.split_once('~')?;
        session.parse().ok().zip(call.parse().ok())
    }

    /// `None` while it runs.
    pub(crate) fn end(&self) -> Option<&Outcome> {
        self.at.call().outcome().filter(|_| !self.job.is_some_and(Job::is_running))
    }

    pub(crate) fn as_started(&self) -> Value {
        self.write(None)
    }

    pub(crate) fn info(&self) -> Value {
        self.write(self.end())
    }

    fn write(&self, end: Option<&Outcome>) -> Value {
        let (at, exit) = (self.at, end.and_then(|outcome| outcome.exit().code));
        let status = match (end, exit) {
            (None, _) => "running",
            (_, Some(_)) => "exited",
            _ => "killed",
        };
        let is_own = (Input::of(at.turn) == Input::Shell).then_some(true);
        without_nulls(json!({
            "id": self.id(),
            "status": status,
            "exit": exit,
            "command": at.input().get("command").and_then(Value::as_str).unwrap_or_default(),
            "cwd": at.view.folder.directory,
            "shell": "bash",
            // The spool is in Sprag's own folder, which no client may read.
            "file": "",
            "metadata": without_nulls(json!({"sessionID": at.view.session.id, "background": is_own})),
            "time": {"started": at.call().started_at},
        }))
    }
}

pub(crate) fn whole_output(output: &str) -> Value {
    output_page(output, 0, 0, usize::MAX)
}

/// At most `limit` bytes from `cursor` on, in whole characters. Cursors count the `skipped` bytes before `output` too,
/// because clients stop reading when theirs does not advance.
pub(crate) fn output_page(output: &str, skipped: usize, cursor: usize, limit: usize) -> Value {
    let output = output.trim_end_matches("[Exit code 0]");
    let start = output.ceil_char_boundary(cursor.saturating_sub(skipped));
    let end = output.ceil_char_boundary(start.saturating_add(limit));
    let size = skipped + output.len();
    json!({"output": output[start..end], "cursor": skipped + end, "size": size, "truncated": cursor < skipped})
}
