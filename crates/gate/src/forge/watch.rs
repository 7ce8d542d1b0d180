//! Looks at a pull request until there is a verdict.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::api::{Api, LOG_BYTES};
use super::cli::plain;
use super::judge::{Judgement, Look, Outcome, Past, judge};
use super::{FailedCheck, Forge, ForgeError, Patience, PullRequest, Verdict};

const MAX_FAILED_LOOKS_IN_A_ROW: u32 = 6;
const MAX_POLL_GROWTH: u32 = 4;
/// Further failures are only named. In a large matrix they mostly share a cause.
const MAX_LOGS: usize = 8;

impl Forge {
    /// Waits for the checks of `head`, and tells `note` whenever it waits for something new. Drop it to cancel.
    pub(crate) async fn watch(
        &self,
        pull: &PullRequest,
        head: &str,
        patience: Patience,
        note: &mut (dyn FnMut(&str) + Send),
    ) -> Verdict {
        let started = Instant::now();
        let mut past = Past { waited: started.elapsed(), look: None, reruns: 0 };
        let (mut interval, mut failed_looks, mut last_news) = (patience.poll, 0, String::new());
        let mut restarted = BTreeSet::new();
        loop {
            let look = self.look(pull.number, head, &restarted).await;
            past.waited = started.elapsed();
            failed_looks = if look.is_ok() { 0 } else { failed_looks + 1 };
            let news = match &look {
                Err(error) if failed_looks >= MAX_FAILED_LOOKS_IN_A_ROW || past.waited >= patience.in_all => {
                    return Verdict::Undecided(format!("cannot look up the checks: {error}"));
                }
                Err(error) => format!("will try again: {error}"),
                Ok(look) => match judge(look, head, &past, patience) {
                    Judgement::Green => return Verdict::Green,
                    Judgement::Merged => return Verdict::Merged,
                    Judgement::Closed => return Verdict::Closed,
                    Judgement::Conflict => return Verdict::Conflict,
                    Judgement::Failed => return Verdict::Failed(self.failures(look).await),
                    Judgement::Undecided(cause) => return Verdict::Undecided(cause),
                    Judgement::Wait(awaited) => format!("waiting for {awaited}"),
                    Judgement::Rerun => {
                        if let Err(error) = self.rerun(look).await {
                            return Verdict::Undecided(format!("checks were cancelled, and did not restart: {error}"));
                        }
                        restarted.extend(look.with(Outcome::Cancelled).map(|check| check.id.clone()));
                        past.reruns += 1;
                        "restarted the cancelled checks".into()
                    }
                },
            };
            past.look = look.ok();
            if news != last_news {
                note(&news);
                last_news = news;
            }
            tokio::time::sleep(interval.min(patience.in_all.saturating_sub(past.waited))).await;
            interval = interval.saturating_add(patience.poll / 4).min(patience.poll.saturating_mul(MAX_POLL_GROWTH));
        }
    }

    async fn look(&self, number: u64, head: &str, restarted: &BTreeSet<String>) -> Result<Look, ForgeError> {
        let mut look = match self {
            Self::GitHub(github) => github.look(number, head).await?,
            Self::GitLab(gitlab) => gitlab.look(number, head).await?,
        };
        for check in &mut look.checks {
            check.name = plain(&check.name).replace('\n', " ");
            // The old result lingers for a while after a rerun.
            if check.outcome == Outcome::Cancelled && restarted.contains(&check.id) {
                check.outcome = Outcome::Pending;
            }
        }
        Ok(look)
    }

    async fn rerun(&self, look: &Look) -> Result<(), ForgeError> {
        let paths: BTreeSet<_> = look.with(Outcome::Cancelled).filter_map(|check| check.rerun.as_ref()).collect();
        for path in paths {
            self.api().trigger(path).await?;
        }
        Ok(())
    }

    async fn failures(&self, look: &Look) -> Vec<FailedCheck> {
        let mut failures = Vec::new();
        for check in look.with(Outcome::Failed) {
            let log = match &check.log {
                _ if failures.len() >= MAX_LOGS => format!("Only the first {MAX_LOGS} failures come with a log."),
                Some(path) => self.api().log(path).await.unwrap_or_else(|error| format!("There is no log: {error}")),
                None => plain(&check.summary[..check.summary.floor_char_boundary(LOG_BYTES)]),
            };
            failures.push(FailedCheck { name: check.name.clone(), url: plain(&check.url), log });
        }
        failures
    }

    fn api(&self) -> &Api {
        match self {
            Self::GitHub(github) => &github.api,
            Self::GitLab(gitlab) => &gitlab.api,
        }
    }
}
