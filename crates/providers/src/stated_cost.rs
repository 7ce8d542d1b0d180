//! Reads what a provider says that a request cost.

use serde::Deserialize;
use serde_json::Value;

/// xAI's unit.
const TICKS_PER_USD: f64 = 1e10;

/// The fields of a `usage` object that are about money. Any type is taken, so that an odd one does not spoil a reply.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct StatedCost {
    /// A number at OpenRouter and other gateways, and an object at Perplexity.
    cost: Value,
    cost_details: Value,
    is_byok: Value,
    cost_in_usd_ticks: Value,
    /// DeepInfra's.
    estimated_cost: Value,
}

impl StatedCost {
    pub(crate) fn usd(&self) -> Option<f64> {
        let in_ticks = || Some(amount(&self.cost_in_usd_ticks)? / TICKS_PER_USD);
        let charged = [&self.cost, &self.cost["total_cost"], &self.estimated_cost].into_iter().find_map(amount);
        let charged = charged.or_else(in_ticks)?;
        // With the user's own key, a router charges only its fee, and the vendor bills the rest. Otherwise the upstream
        // cost is a part of the charge.
        let upstream = amount(&self.cost_details["upstream_inference_cost"]);
        let has_own_key = self.is_byok.as_bool().unwrap_or(upstream > Some(charged));
        if has_own_key { Some(charged + upstream?).filter(|sum| sum.is_finite()) } else { Some(charged) }
    }
}

fn amount(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|usd| usd.is_finite() && *usd >= 0.0)
}
