//! The retry gate: what follows a failed attempt. Knows nothing of HTTP, processes or the clock.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use sprag_core::{MAX_QUICK_WAIT, QUICK_RETRIES, backoff};

/// An attempt that gave no answer. An agent makes one attempt and reports; the deadline, which reaches it as a cancel,
/// `Task::may_have_begun`, validation and retries are the driver's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AttemptError {
    pub(crate) cause: Cause,
    pub(crate) evidence: Evidence,
    pub(crate) message: String,
    /// The next attempt would continue this one, and so repeat nothing.
    pub(crate) resumable: bool,
    /// The agent's session, if it is still there.
    pub(crate) session: Option<String>,
    /// How long the provider asked its client to wait.
    pub(crate) retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// Overload, a rate limit or a lost connection.
    Transient,
    /// The same agent would fail again: it is not installed, has no key, or was refused.
    Permanent,
    /// The provider will not force a tool call while the model thinks.
    Conflict,
    /// The agent finished, and its answer cannot be used.
    BadResult,
    Cancelled,
}

/// Whether a tool ran. When two attempts differ, the greater value holds for the task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Evidence {
    /// Proved by a complete record of the turn, or because the prompt never arrived. A record that merely stops is no proof.
    None,
    Unknown,
    Ran,
}

impl AttemptError {
    pub(crate) fn new(cause: Cause, evidence: Evidence, message: impl Into<String>) -> Self {
        let message = message.into();
        let retry_after = sprag_providers::stated_wait(|_| None, &message);
        Self { cause, evidence, message, resumable: false, session: None, retry_after }
    }

    /// The agent cannot take the task, and has not seen it.
    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::new(Cause::Permanent, Evidence::None, message)
    }

    pub(crate) fn cancelled(evidence: Evidence) -> Self {
        Self::new(Cause::Cancelled, evidence, "cancelled")
    }

    pub(crate) fn begun_elsewhere() -> Self {
        let message = "an earlier process may have begun this task, and the agent cannot resume it";
        Self::new(Cause::Transient, Evidence::Unknown, message)
    }
}

impl Cause {
    /// The agent's own flag outranks a status, and a status outranks any wording.
    pub(crate) fn of(is_retryable: Option<bool>, status: Option<u16>, words: &str) -> Self {
        let by_status = status.map(|status| matches!(status, 408 | 429 | 500..));
        if is_retryable.or(by_status).unwrap_or_else(|| sounds_transient(words)) {
            Self::Transient
        } else {
            Self::Permanent
        }
    }
}

fn sounds_transient(words: &str) -> bool {
    const STATUSES: [&str; 5] = ["429", "502", "503", "504", "529"];
    const PHRASES: [&str; 11] = [
        "overloaded",
        "rate limit",
        "too many requests",
        "service unavailable",
        "connection refused",
        "connection reset",
        "connection error",
        "econnrefused",
        "econnreset",
        "stream disconnected",
        "timed out",
    ];
    let words = words.to_lowercase().replace('_', " ");
    words.split(|c: char| !c.is_alphanumeric()).any(|word| STATUSES.contains(&word))
        || PHRASES.iter().any(|phrase| words.contains(phrase))
}

/// Whether one sentence says that a tool choice cannot be combined with thinking.
pub(crate) fn is_thinking_conflict(words: &str) -> bool {
    const OBJECTIONS: [&str; 5] = [" not ", "cannot", "can't", "incompatible", "unsupported"];
    words.to_lowercase().replace('_', " ").split(['.', ';', '\n']).any(|sentence| {
        let has = |any: &[&str]| any.iter().any(|phrase| sentence.contains(phrase));
        has(&["tool choice"]) && has(&["thinking", "reasoning"]) && has(&OBJECTIONS)
    })
}

/// What has been tried with one agent.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Attempts {
    pub(crate) retries: u32,
    /// How much longer an outage may be waited out. `None` leaves only the quick retries.
    pub(crate) time_left: Option<Duration>,
    pub(crate) has_next_agent: bool,
    /// Nobody waits for the answer, so it is worth waiting even where the task could just as well be sent anew.
    pub(crate) is_unattended: bool,
    /// No schema is left to move into the prompt.
    pub(crate) in_prompt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NextAction {
    Retry(Duration),
    /// Ask again at once, with the schema in the prompt.
    AskInPrompt,
    /// This agent is of no use and has done nothing, so the next may try.
    HandOver,
    /// Another try might pass, but could repeat an effect.
    Withhold,
    Stop,
}

/// The time that a task has spent waiting for providers.
#[derive(Default)]
pub(crate) struct Waited(AtomicU64);

impl Waited {
    pub(crate) fn add(&self, wait: Duration) {
        self.0.fetch_add(wait.as_millis().try_into().unwrap_or(0), Ordering::Relaxed);
    }

    /// What has been added since the last call.
    pub(crate) fn take(&self) -> Duration {
        Duration::from_millis(self.0.swap(0, Ordering::Relaxed))
    }
}

impl Attempts {
    /// The wait before another attempt, or `None` to give this agent up.
    fn wait_after(self, error: &AttemptError, jitter: f64) -> Option<Duration> {
        let (stated, ran_no_tool) = (error.retry_after.unwrap_or_default(), error.evidence == Evidence::None);
        let has_quick_retry = self.retries < QUICK_RETRIES;
        let is_patient =
            !(ran_no_tool && self.has_next_agent) && (has_quick_retry || self.is_unattended || !ran_no_tool);
        let is_due = match self.time_left {
            Some(left) if is_patient => !left.is_zero() && stated <= left,
            _ => has_quick_retry && stated <= MAX_QUICK_WAIT,
        };
        is_due.then(|| backoff(self.retries, jitter).max(stated))
    }
}

/// `jitter` is between 0 and 1.
pub(crate) fn next_action(error: &AttemptError, attempts: Attempts, jitter: f64) -> NextAction {
    let ran_no_tool = error.evidence == Evidence::None;
    match (error.cause, attempts.wait_after(error, jitter)) {
        (Cause::Cancelled | Cause::BadResult, _) => NextAction::Stop,
        (Cause::Transient, Some(wait)) if ran_no_tool || error.resumable => NextAction::Retry(wait),
        (Cause::Conflict, _) if ran_no_tool && !attempts.in_prompt => NextAction::AskInPrompt,
        _ if ran_no_tool => NextAction::HandOver,
        (Cause::Transient | Cause::Conflict, _) => NextAction::Withhold,
        (Cause::Permanent, _) => NextAction::Stop,
    }
}

#[cfg(test)]
mod tests {
    use super::Cause::*;
    use super::NextAction::*;
    use super::*;

    fn after(retries: u32) -> Attempts {
        Attempts { retries, ..Attempts::default() }
    }

    #[test]
    fn nothing_is_sent_again_unless_no_tool_ran_or_the_agent_resumes() {
        let second = Retry(Duration::from_secs(1));
        let in_prompt = Attempts { in_prompt: true, ..after(0) };
        // The actions for the evidence none, unknown and ran.
        let table = [
            (Transient, false, after(0), [second, Withhold, Withhold]),
            (Transient, true, after(0), [second, second, second]),
            (Transient, false, after(3), [HandOver, Withhold, Withhold]),
            (Transient, true, after(3), [HandOver, Withhold, Withhold]),
            (Conflict, false, after(0), [AskInPrompt, Withhold, Withhold]),
            (Conflict, true, after(3), [AskInPrompt, Withhold, Withhold]),
            (Conflict, false, in_prompt, [HandOver, Withhold, Withhold]),
            (Permanent, false, after(0), [HandOver, Stop, Stop]),
            (Permanent, true, after(0), [HandOver, Stop, Stop]),
            (BadResult, true, after(0), [Stop; 3]),
            (Cancelled, true, after(0), [Stop; 3]),
        ];
        for (cause, resumable, attempts, actions) in table {
            for (evidence, action) in [Evidence::None, Evidence::Unknown, Evidence::Ran].into_iter().zip(actions) {
                let error = AttemptError { resumable, ..AttemptError::new(cause, evidence, "") };
                assert_eq!(next_action(&error, attempts, 0.5), action, "{error:?} {attempts:?}");
            }
        }
    }

    #[test]
    fn waits_grow_and_vary_by_a_quarter() {
        let error = AttemptError::new(Transient, Evidence::None, "");
        for (retries, jitter, millis) in [(0, 0.0, 750), (1, 0.5, 4000), (2, 1.0, 20_000)] {
            assert_eq!(next_action(&error, after(retries), jitter), Retry(Duration::from_millis(millis)));
        }
    }

    #[test]
    fn a_long_wait_is_made_only_by_the_agent_that_must_do_the_task() {
        let (minutes, hour) = (|n: u64| Duration::from_secs(n * 60), Some(Duration::from_secs(3600)));
        for (evidence, stated, retries, has_next_agent, is_unattended, action) in [
            (Evidence::None, 30, 0, false, false, Retry(minutes(30))),
            (Evidence::None, 30, 0, true, false, HandOver),
            (Evidence::None, 2, 0, true, false, Retry(minutes(2))),
            (Evidence::Ran, 30, 0, true, false, Retry(minutes(30))),
            (Evidence::Ran, 61, 0, false, false, Withhold),
            (Evidence::Ran, 0, 9, false, false, Retry(minutes(1))),
            (Evidence::None, 0, 9, false, false, HandOver),
            (Evidence::None, 0, 9, false, true, Retry(minutes(1))),
        ] {
            let retry_after = Some(minutes(stated));
            let error = AttemptError { resumable: true, retry_after, ..AttemptError::new(Transient, evidence, "") };
            let attempts = Attempts { time_left: hour, has_next_agent, is_unattended, ..after(retries) };
            assert_eq!(next_action(&error, attempts, 0.5), action, "{error:?} {attempts:?}");
        }
    }

    #[test]
    fn the_flag_outranks_the_status_which_outranks_the_words() {
        for (flag, status, words, cause) in [
            (Some(false), Some(503), "overloaded", Permanent),
            (Some(true), Some(400), "invalid", Transient),
            (None, Some(400), "rate limit", Permanent),
            (None, Some(408), "", Transient),
            (None, Some(500), "", Transient),
            (None, None, "rate_limit_error", Transient),
            (None, None, "status 529.", Transient),
            (None, None, "request 15290 is invalid", Permanent),
        ] {
            assert_eq!(Cause::of(flag, status, words), cause, "{flag:?} {status:?} {words}");
        }
    }

    #[test]
    fn a_conflict_takes_one_sentence_with_both_sides() {
        for (words, is_conflict) in [
            ("Thinking may not be enabled when tool_choice forces tool use.", true),
            ("tool_choice 'required' is incompatible with thinking enabled", true),
            ("Forced tool choice cannot be used with reasoning mode", true),
            ("Reasoning is not supported with a required tool_choice", true),
            ("Thinking mode does not support this tool_choice", true),
            ("tool_choice is required. Thinking is not available while streaming.", false),
            ("max_tokens must exceed the thinking budget", false),
        ] {
            assert_eq!(is_thinking_conflict(words), is_conflict, "{words}");
        }
    }
}
