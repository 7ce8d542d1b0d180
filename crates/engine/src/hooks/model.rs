//! The model that answers a turn's prompt hooks. The turn pays for it.

use futures_util::future::BoxFuture;
use sprag_core::{Channel, Event, Prompt, describe};
use sprag_tools::HookModel;

use super::TurnHooks;

impl HookModel for TurnHooks<'_> {
    fn ask<'a>(&'a self, system: &'a str, text: &'a str) -> BoxFuture<'a, Result<String, String>> {
        Box::pin(async move {
            let (config, message) = (self.config, self.log.message);
            let small = config.settings.small_model.as_ref().and_then(|id| config.catalog.resolve(id).ok());
            // An unknown cost would end a turn that has a limit on it.
            let small = small.filter(|model| model.price.is_some() || message.limits.max_cost_usd.is_none());
            let (model, mut charges) = (small.as_ref().unwrap_or(&config.model), Vec::new());
            let reply = self.hooks.session.engine.ask_model(model, &Prompt::single(system, text), &mut charges).await;
            let charged = charges.into_iter().map(|charge| Event::Charged { message: message.id.clone(), charge });
            self.log.append(charged.collect()).await.map_err(|error| describe(&error))?;
            reply.map(|reply| reply.written(Channel::Text)).map_err(|failure| failure.to_string())
        })
    }
}
