//! Decides what a pull request's status means. Knows nothing of forges, processes or the clock.

use std::time::Duration;

use sprag_config::CiSettings;

/// What one poll found out about a pull request.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct PullStatus {
    pub state: PullState,
    pub head: String,
    /// The checks of the watched commit, and of no other.
    pub checks: Vec<Check>,
    /// What else keeps the forge from merging. It is for people to settle, so it is only mentioned.
    pub blocker: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PullState {
    Mergeable,
    /// Open, and the forge has yet to try the merge.
    MergeUnknown,
    Conflict,
    Merged,
    Closed,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Check {
    /// Differs between attempts.
    pub id: String,
    pub name: String,
    pub url: String,
    pub outcome: CheckState,
    /// The check's own description of its result.
    pub summary: String,
    /// The API path of its log.
    pub log: Option<String>,
    /// The API path that starts it again.
    pub rerun: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CheckState {
    /// The base branch requires it, and it has not appeared.
    Expected,
    Pending,
    Passed,
    Skipped,
    Failed,
    Cancelled,
    /// It waits for a person, or ended in a way that we do not know.
    NeedsAttention,
}

/// What the watch remembers.
pub(super) struct WatchState {
    pub waited: Duration,
    /// What the previous poll found, if it succeeded.
    pub previous: Option<PullStatus>,
    pub reruns: u32,
}

#[derive(Debug, PartialEq)]
pub(super) enum Assessment {
    /// Poll again. The text says what is being waited for.
    Wait(String),
    Rerun,
    Green,
    Merged,
    Closed,
    Conflict,
    Failed,
    Undecided(String),
}

const NAMES_SHOWN: usize = 5;

pub(super) fn assess(status: &PullStatus, head: &str, watch: &WatchState, limits: CiSettings) -> Assessment {
    match assess_alone(status, head, watch, limits) {
        Assessment::Wait(awaited) if watch.waited >= limits.timeout => match status.names(CheckState::Failed) {
            Some(_) => Assessment::Failed,
            None => {
                Assessment::Undecided(format!("out of time after {} s, waiting for {awaited}", watch.waited.as_secs()))
            }
        },
        // Checks register late, and just after a push a forge may still report the last commit's conflict.
        Assessment::Green | Assessment::Conflict if watch.previous.as_ref() != Some(status) => {
            if watch.waited < limits.timeout {
                Assessment::Wait("a second look to agree".into())
            } else {
                Assessment::Undecided("out of time before a second look could confirm the result".into())
            }
        }
        assessment => assessment,
    }
}

/// Leaves out the time limit and the confirmation by a second poll.
fn assess_alone(status: &PullStatus, head: &str, watch: &WatchState, limits: CiSettings) -> Assessment {
    let is_early = watch.waited < limits.first_check;
    let had_our_head = watch.previous.as_ref().is_some_and(|last| last.head == head);
    match status.state {
        PullState::Closed => return Assessment::Closed,
        PullState::Merged if status.head == head => return Assessment::Merged,
        PullState::Merged => {
            return Assessment::Undecided(format!("the pull request was merged at {}, not {head}", status.head));
        }
        _ if status.head != head && is_early && !had_our_head => return Assessment::Wait("the push to show".into()),
        _ if status.head != head => {
            return Assessment::Undecided(format!("the pull request's head moved to {}, from {head}", status.head));
        }
        PullState::Conflict => return Assessment::Conflict,
        PullState::Mergeable | PullState::MergeUnknown => {}
    }
    // The fixer should see every failure at once, so even a red commit waits for its last check.
    if let Some(names) = status.names(CheckState::Pending) {
        return Assessment::Wait(names);
    }
    if status.names(CheckState::Failed).is_some() {
        return Assessment::Failed;
    }
    if let Some(names) = status.names(CheckState::Cancelled) {
        let can_rerun =
            watch.reruns < limits.reruns && status.with(CheckState::Cancelled).all(|check| check.rerun.is_some());
        return if can_rerun {
            Assessment::Rerun
        } else {
            Assessment::Undecided(format!("checks were cancelled: {names}"))
        };
    }
    if let Some(names) = status.names(CheckState::NeedsAttention) {
        return Assessment::Undecided(format!("checks need a person's attention: {names}"));
    }
    // Last, because a check may be missing only for want of another that did not pass.
    if let Some(names) = status.names(CheckState::Expected) {
        return Assessment::Wait(format!("required checks to report: {names}"));
    }
    match status.names(CheckState::Passed) {
        None if is_early => Assessment::Wait("the first check".into()),
        None => Assessment::Undecided(format!(
            "no checks ran within {} s; if this repository has no CI, set `gate.no_ci` on its default branch",
            limits.first_check.as_secs()
        )),
        // A conflict would have kept the pull request's own workflows from starting.
        Some(_) if status.state == PullState::MergeUnknown => {
            Assessment::Wait("the forge to look for conflicts".into())
        }
        Some(_) => Assessment::Green,
    }
}

impl Check {
    pub(super) fn expected(name: &str) -> Self {
        let (id, url, summary) = Default::default();
        Self { id, name: name.into(), url, outcome: CheckState::Expected, summary, log: None, rerun: None }
    }
}

impl PullStatus {
    /// Nothing else stands in the way of a pass, so it is worth the requests to read the base branch's rules.
    pub(super) fn depends_on_rules(&self) -> bool {
        matches!(self.state, PullState::Mergeable | PullState::MergeUnknown)
            && self.checks.iter().all(|check| matches!(check.outcome, CheckState::Passed | CheckState::Skipped))
    }

    pub(super) fn with(&self, outcome: CheckState) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(move |check| check.outcome == outcome)
    }

    fn names(&self, outcome: CheckState) -> Option<String> {
        let names: Vec<_> = self.with(outcome).map(|check| check.name.as_str()).collect();
        match names.len() {
            0 => None,
            1..=NAMES_SHOWN => Some(names.join(", ")),
            count => Some(format!("{} and {} more", names[..NAMES_SHOWN].join(", "), count - NAMES_SHOWN)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::CheckState::*;
    use super::PullState::*;
    use super::*;

    const EARLY: u64 = 0;
    const LATER: u64 = 60;
    const TOO_LATE: u64 = 600;
    const LIMITS: CiSettings = CiSettings {
        poll: Duration::from_secs(1),
        first_check: Duration::from_secs(LATER),
        timeout: Duration::from_secs(TOO_LATE),
        reruns: 1,
    };

    fn status(state: PullState, head: &str, outcomes: &[CheckState]) -> PullStatus {
        let check = |&outcome| Check {
            id: String::new(),
            name: format!("{outcome:?}").to_lowercase(),
            url: String::new(),
            outcome,
            summary: String::new(),
            log: None,
            rerun: Some(String::new()),
        };
        PullStatus { state, head: head.into(), checks: outcomes.iter().map(check).collect(), blocker: None }
    }

    fn assessed(status: &PullStatus, last: Option<&PullStatus>, seconds: u64, reruns: u32) -> String {
        let watch = WatchState { waited: Duration::from_secs(seconds), previous: last.cloned(), reruns };
        format!("{:?}", assess(status, "ours", &watch, LIMITS)).replace('"', "")
    }

    #[test]
    fn an_unchanged_status_is_assessed() {
        let table: &[(PullState, &str, &[CheckState], u64, &str)] = &[
            (Mergeable, "ours", &[Passed, Skipped], EARLY, "Green"),
            (Mergeable, "ours", &[], EARLY, "Wait(the first check"),
            (Mergeable, "ours", &[], LATER, "Undecided(no checks"),
            (Mergeable, "ours", &[Skipped], LATER, "Undecided(no checks"),
            (Mergeable, "ours", &[Passed, Pending], LATER, "Wait(pending"),
            (Mergeable, "ours", &[Passed, Pending], TOO_LATE, "Undecided(out of time"),
            (Mergeable, "ours", &[Expected], LATER, "Wait(required checks"),
            (Mergeable, "ours", &[Passed, Expected], TOO_LATE, "Undecided(out of time"),
            (Mergeable, "ours", &[Failed, Pending], LATER, "Wait(pending"),
            (Mergeable, "ours", &[Failed, Pending], TOO_LATE, "Failed"),
            (Mergeable, "ours", &[Passed, Failed, Cancelled], EARLY, "Failed"),
            (Mergeable, "ours", &[Passed, Cancelled], EARLY, "Rerun"),
            (Mergeable, "ours", &[Passed, NeedsAttention], EARLY, "Undecided(checks need a person"),
            (Mergeable, "other", &[Passed], EARLY, "Wait(the push"),
            (Mergeable, "other", &[Passed], LATER, "Undecided(the pull request's head moved"),
            (MergeUnknown, "ours", &[Passed], LATER, "Wait(the forge"),
            (Conflict, "ours", &[Passed], EARLY, "Conflict"),
            (Conflict, "other", &[], EARLY, "Wait(the push"),
            (Merged, "ours", &[], EARLY, "Merged"),
            (Merged, "other", &[], EARLY, "Undecided(the pull request was merged at other"),
            (Closed, "ours", &[Passed], EARLY, "Closed"),
        ];
        for &(state, head, outcomes, seconds, expected) in table {
            let status = status(state, head, outcomes);
            let assessment = assessed(&status, Some(&status), seconds, 0);
            assert!(assessment.starts_with(expected), "{state:?} {head} {outcomes:?} {seconds}: {assessment}");
        }
    }

    #[test]
    fn the_previous_status_counts() {
        let ours = |outcomes: &[CheckState]| status(Mergeable, "ours", outcomes);
        for (now, last, seconds, expected) in [
            (ours(&[Passed]), None, EARLY, "Wait(a second look"),
            (ours(&[Passed]), None, TOO_LATE, "Undecided(out of time"),
            (ours(&[Passed, Passed]), Some(ours(&[Passed])), LATER, "Wait(a second look"),
            (status(Conflict, "ours", &[]), None, EARLY, "Wait(a second look"),
            (status(Mergeable, "other", &[]), Some(ours(&[])), EARLY, "Undecided(the pull request's head moved"),
            (ours(&[Cancelled]), None, EARLY, "Undecided(checks were cancelled"),
        ] {
            let assessment = assessed(&now, last.as_ref(), seconds, LIMITS.reruns);
            assert!(assessment.starts_with(expected), "{now:?} after {last:?}: {assessment}");
        }
    }
}
