//! What tokens cost.

use sprag_config::CostSettings;
use sprag_core::Usage;

/// Where OpenCode's `cost.context_over_200k` starts.
const CONFIGURED_LONG_PROMPT_TOKENS: u64 = 200_000;

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub input: f64,
    /// Reasoning costs the same.
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

impl Price {
    /// A cache costs what other input does, until it is given a price.
    pub(crate) const fn new(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: input, cache_write: input }
    }

    pub(crate) const fn read(self, cache_read: f64) -> Self {
        Self { cache_read, ..self }
    }

    pub(crate) const fn write(self, cache_write: f64) -> Self {
        Self { cache_write, ..self }
    }

    fn configured(cost: &CostSettings) -> Option<Self> {
        let input = cost.input?;
        let (read, write) = (cost.cache_read.unwrap_or(input), cost.cache_write.unwrap_or(input));
        Some(Self::new(input, cost.output?).read(read).write(write))
    }
}

/// A model's price, which may depend on the length of the prompt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pricing {
    pub usual: Price,
    /// A prompt of more tokens than this puts its whole request at the other price.
    pub long: Option<(u64, Price)>,
}

impl Pricing {
    pub(crate) const FREE: Self = Self { usual: Price::new(0.0, 0.0), long: None };

    pub(crate) fn configured(usual: &CostSettings, long: &CostSettings) -> Option<Self> {
        let long = Price::configured(long).map(|price| (CONFIGURED_LONG_PROMPT_TOKENS, price));
        Some(Self { usual: Price::configured(usual)?, long })
    }

    /// Rounded, so that a tenth more than 3 is shown as 3.3.
    pub(crate) fn times(self, factor: f64) -> Self {
        let scaled = |Price { input, output, cache_read, cache_write }| {
            let [input, output, cache_read, cache_write] =
                [input, output, cache_read, cache_write].map(|price| (price * factor * 1e6).round() / 1e6);
            Price { input, output, cache_read, cache_write }
        };
        Self { usual: scaled(self.usual), long: self.long.map(|(start, price)| (start, scaled(price))) }
    }

    /// A downloaded list puts every step in price at 200,000 tokens, or lacks it.
    pub(crate) fn updated_by(self, newer: Self) -> Self {
        let long = self.long.map(|(start, price)| (start, newer.long.map_or(price, |(_, price)| price)));
        Self { usual: newer.usual, long: long.or(newer.long) }
    }

    pub(crate) fn cost_usd(&self, usage: &Usage) -> f64 {
        let prompt = usage.input.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
        let price = self.long.filter(|(start, _)| prompt > *start).map_or(self.usual, |(_, price)| price);
        let items = [
            (usage.input, price.input),
            (usage.output, price.output),
            (usage.reasoning, price.output),
            (usage.cache_read, price.cache_read),
            (usage.cache_write, price.cache_write),
        ];
        items.into_iter().map(|(tokens, price)| tokens as f64 * price).sum::<f64>() / 1e6
    }
}
