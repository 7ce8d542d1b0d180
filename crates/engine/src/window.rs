//! Keeps a turn within the context window that a local server really gives its model.

use sprag_core::ModelFacts;
use sprag_providers::{Client, Model};
use tokio_util::sync::CancellationToken;

use crate::turn_config::TurnConfig;

pub(crate) struct Window<'a> {
    model: &'a Model,
    /// The turn's, with the smaller of the configured and the served window.
    pub(crate) facts: ModelFacts,
    pub(crate) warning: Option<String>,
    is_found: bool,
    /// After the first try, a request has loaded the model if anything can.
    may_load: bool,
}

impl<'a> Window<'a> {
    pub(crate) fn new(config: &'a TurnConfig) -> Self {
        Self { model: &config.model, facts: config.facts.clone(), warning: None, is_found: false, may_load: true }
    }

    /// Asks the server, unless it has told already. One that is down, or has not loaded the model, may tell later.
    pub(crate) async fn find(&mut self, client: &Client, cancel: &CancellationToken) {
        let may_load = std::mem::take(&mut self.may_load);
        if !self.is_found
            && let Some(Some(served)) =
                cancel.run_until_cancelled(Box::pin(client.served_window(self.model, may_load))).await
        {
            self.facts.window_tokens = Some(served.tokens.min(self.model.context_tokens.unwrap_or(u64::MAX)));
            self.facts.cut_at_tokens = served.cuts_long_prompts().then_some(served.tokens);
            (self.warning, self.is_found) = (served.warning(self.model), true);
        }
    }
}
