//! Decides what one look at a pull request means. Knows nothing of forges, processes or the clock.

use std::time::Duration;

use super::Patience;

/// One look at a pull request.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Look {
    pub state: State,
    pub head: String,
    /// The checks of the watched commit, and of no other.
    pub checks: Vec<Check>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Mergeable,
    /// Open, and the forge has yet to try the merge.
    Untried,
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
    pub outcome: Outcome,
    /// What the check says of itself.
    pub summary: String,
    /// The API path of its log.
    pub log: Option<String>,
    /// The API path that starts it again.
    pub rerun: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Pending,
    Passed,
    Skipped,
    Failed,
    Cancelled,
    /// It waits for a person, or ended in a way that we do not know.
    Held,
}

/// What the watch remembers.
pub(super) struct Past {
    pub waited: Duration,
    /// The last look, if it succeeded.
    pub look: Option<Look>,
    pub reruns: u32,
}

#[derive(Debug, PartialEq)]
pub(super) enum Judgement {
    /// Look again. Holds what is awaited.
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

pub(super) fn judge(look: &Look, head: &str, past: &Past, patience: Patience) -> Judgement {
    match read(look, head, past, patience) {
        Judgement::Wait(awaited) if past.waited >= patience.in_all => match look.names(Outcome::Failed) {
            Some(_) => Judgement::Failed,
            None => {
                Judgement::Undecided(format!("out of time after {} s, waiting for {awaited}", past.waited.as_secs()))
            }
        },
        // Checks register late, and just after a push a forge may still report the last commit's conflict.
        Judgement::Green | Judgement::Conflict if past.look.as_ref() != Some(look) => {
            if past.waited < patience.in_all {
                Judgement::Wait("a second look to agree".into())
            } else {
                Judgement::Undecided("out of time before a second look could confirm the result".into())
            }
        }
        judgement => judgement,
    }
}

fn read(look: &Look, head: &str, past: &Past, patience: Patience) -> Judgement {
    let is_early = past.waited < patience.for_first_check;
    let had_our_head = past.look.as_ref().is_some_and(|last| last.head == head);
    match look.state {
        State::Closed => return Judgement::Closed,
        State::Merged if look.head == head => return Judgement::Merged,
        State::Merged => {
            return Judgement::Undecided(format!("the pull request was merged at {}, not {head}", look.head));
        }
        _ if look.head != head && is_early && !had_our_head => return Judgement::Wait("the push to show".into()),
        _ if look.head != head => {
            return Judgement::Undecided(format!("the pull request's head moved to {}, from {head}", look.head));
        }
        State::Conflict => return Judgement::Conflict,
        State::Mergeable | State::Untried => {}
    }
    // The fixer should see every failure at once, so even a red commit waits for its last check.
    if let Some(names) = look.names(Outcome::Pending) {
        return Judgement::Wait(names);
    }
    if look.names(Outcome::Failed).is_some() {
        return Judgement::Failed;
    }
    if let Some(names) = look.names(Outcome::Cancelled) {
        let can_rerun =
            past.reruns < patience.reruns && look.with(Outcome::Cancelled).all(|check| check.rerun.is_some());
        return if can_rerun {
            Judgement::Rerun
        } else {
            Judgement::Undecided(format!("checks were cancelled: {names}"))
        };
    }
    if let Some(names) = look.names(Outcome::Held) {
        return Judgement::Undecided(format!("checks need a person's attention: {names}"));
    }
    match look.names(Outcome::Passed) {
        None if is_early => Judgement::Wait("the first check".into()),
        None => Judgement::Undecided(format!(
            "no checks ran within {} s; if this repository has no CI, set `gate.no_ci` on its default branch",
            patience.for_first_check.as_secs()
        )),
        // A conflict would have kept the pull request's own workflows from starting.
        Some(_) if look.state == State::Untried => Judgement::Wait("the forge to look for conflicts".into()),
        Some(_) => Judgement::Green,
    }
}

impl Look {
    pub(super) fn with(&self, outcome: Outcome) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(move |check| check.outcome == outcome)
    }

    fn names(&self, outcome: Outcome) -> Option<String> {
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
    use super::Outcome::*;
    use super::State::*;
    use super::*;

    const EARLY: u64 = 0;
    const LATER: u64 = 60;
    const TOO_LATE: u64 = 600;
    const PATIENCE: Patience = Patience {
        poll: Duration::from_secs(1),
        for_first_check: Duration::from_secs(LATER),
        in_all: Duration::from_secs(TOO_LATE),
        reruns: 1,
    };

    fn look(state: State, head: &str, outcomes: &[Outcome]) -> Look {
        let check = |&outcome| Check {
            id: String::new(),
            name: format!("{outcome:?}").to_lowercase(),
            url: String::new(),
            outcome,
            summary: String::new(),
            log: None,
            rerun: Some(String::new()),
        };
        Look { state, head: head.into(), checks: outcomes.iter().map(check).collect() }
    }

    fn judged(look: &Look, last: Option<&Look>, seconds: u64, reruns: u32) -> String {
        let past = Past { waited: Duration::from_secs(seconds), look: last.cloned(), reruns };
        format!("{:?}", judge(look, "ours", &past, PATIENCE)).replace('"', "")
    }

    #[test]
    fn a_steady_look_is_judged() {
        let table: &[(State, &str, &[Outcome], u64, &str)] = &[
            (Mergeable, "ours", &[Passed, Skipped], EARLY, "Green"),
            (Mergeable, "ours", &[], EARLY, "Wait(the first check"),
            (Mergeable, "ours", &[], LATER, "Undecided(no checks"),
            (Mergeable, "ours", &[Skipped], LATER, "Undecided(no checks"),
            (Mergeable, "ours", &[Passed, Pending], LATER, "Wait(pending"),
            (Mergeable, "ours", &[Passed, Pending], TOO_LATE, "Undecided(out of time"),
            (Mergeable, "ours", &[Failed, Pending], LATER, "Wait(pending"),
            (Mergeable, "ours", &[Failed, Pending], TOO_LATE, "Failed"),
            (Mergeable, "ours", &[Passed, Failed, Cancelled], EARLY, "Failed"),
            (Mergeable, "ours", &[Passed, Cancelled], EARLY, "Rerun"),
            (Mergeable, "ours", &[Passed, Held], EARLY, "Undecided(checks need a person"),
            (Mergeable, "other", &[Passed], EARLY, "Wait(the push"),
            (Mergeable, "other", &[Passed], LATER, "Undecided(the pull request's head moved"),
            (Untried, "ours", &[Passed], LATER, "Wait(the forge"),
            (Conflict, "ours", &[Passed], EARLY, "Conflict"),
            (Conflict, "other", &[], EARLY, "Wait(the push"),
            (Merged, "ours", &[], EARLY, "Merged"),
            (Merged, "other", &[], EARLY, "Undecided(the pull request was merged at other"),
            (Closed, "ours", &[Passed], EARLY, "Closed"),
        ];
        for &(state, head, outcomes, seconds, expected) in table {
            let look = look(state, head, outcomes);
            let judgement = judged(&look, Some(&look), seconds, 0);
            assert!(judgement.starts_with(expected), "{state:?} {head} {outcomes:?} {seconds}: {judgement}");
        }
    }

    #[test]
    fn the_past_counts() {
        let ours = |outcomes: &[Outcome]| look(Mergeable, "ours", outcomes);
        for (now, last, seconds, expected) in [
            (ours(&[Passed]), None, EARLY, "Wait(a second look"),
            (ours(&[Passed]), None, TOO_LATE, "Undecided(out of time"),
            (ours(&[Passed, Passed]), Some(ours(&[Passed])), LATER, "Wait(a second look"),
            (look(Conflict, "ours", &[]), None, EARLY, "Wait(a second look"),
            (look(Mergeable, "other", &[]), Some(ours(&[])), EARLY, "Undecided(the pull request's head moved"),
            (ours(&[Cancelled]), None, EARLY, "Undecided(checks were cancelled"),
        ] {
            let judgement = judged(&now, last.as_ref(), seconds, PATIENCE.reruns);
            assert!(judgement.starts_with(expected), "{now:?} after {last:?}: {judgement}");
        }
    }
}
