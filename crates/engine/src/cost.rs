//! What a request cost. The provider's own figure wins over the price list.

use sprag_core::{Charge, Reply, Usage};
use sprag_providers::Model;

/// `None` if it is unknown. A reply that reports no usage was not free, unless the model is.
pub(crate) fn cost_of(model: &Model, reply: &Reply) -> Option<f64> {
    let is_free = model.cost_usd(&Usage { input: 1, output: 1, ..Usage::default() }) == Some(0.0);
    reply.stated_cost_usd.or_else(|| model.cost_usd(&reply.usage).filter(|_| is_free || reply.usage.total() > 0))
}

/// `None` if an attempt without a reply reported nothing to pay for.
pub(crate) fn charge_for(model: &Model, usage: Usage, stated_cost_usd: Option<f64>) -> Option<Charge> {
    let cost_usd = stated_cost_usd.or_else(|| model.cost_usd(&usage));
    (usage.total() > 0 || stated_cost_usd.is_some()).then(|| Charge { model: model.id.clone(), usage, cost_usd })
}
