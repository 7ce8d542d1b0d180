//! Adds up what a task's attempts cost. Each attempt reports its own running total.

use sprag_core::Spend;

#[derive(Default)]
pub(crate) struct Cost {
    /// Of the attempts that no later one continues.
    settled: Spend,
    /// The last report of the latest attempt.
    pub(crate) latest: Option<Spend>,
}

impl Cost {
    pub(crate) fn total(&self) -> Spend {
        let mut total = self.settled;
        total += self.latest.unwrap_or_default();
        total
    }

    /// The next attempt counts from zero.
    pub(crate) fn settle(&mut self) {
        (self.settled, self.latest) = (self.total(), None);
    }
}

/// An outside agent's own figure. They say zero for a model whose price they do not know.
pub(crate) fn stated(usage: sprag_core::Usage, cost_usd: Option<f64>) -> Spend {
    let cost_usd = cost_usd.filter(|cost| *cost > 0.0 || (*cost == 0.0 && usage.total() == 0));
    Spend { usage, cost_usd: cost_usd.unwrap_or(0.0), unpriced: cost_usd.is_none(), ..Spend::default() }
}
