//! A model call that belongs to no session, such as for a title.

use std::time::Duration;

use sprag_core::{Charge, Failure, Item, ModelId, Prompt, Reply};
use sprag_providers::{Model, Request};

use crate::cost::{charge_for, cost_of};
use crate::model_call::within;
use crate::repair::Repairer;
use crate::settings::choose_model;
use crate::wait::ProviderWait;
use crate::{Engine, Error};

impl Engine {
    /// Asks a folder's model once, with the quick retries. Nothing is recorded.
    pub async fn complete(
        &self,
        directory: &str,
        model: Option<ModelId>,
        prompt: &Prompt<'_>,
        timeout: Option<Duration>,
    ) -> Result<Result<Reply, Failure>, Error> {
        let catalog = self.catalog(directory)?;
        let model = catalog.resolve(&choose_model(&catalog, model)?)?;
        let mask = self.mask(directory);
        let (system, mut items) = (mask.masked(prompt.system), prompt.items.clone());
        for item in &mut items {
            if let Item::User { text, .. } = item {
                mask.hide(text.to_mut());
            }
        }
        let prompt = Prompt { system: &system, items, ..prompt.clone() };
        Ok(within(timeout, self.ask_model(&model, &prompt, &mut Vec::new())).await.flatten())
    }

    /// Whatever is paid for goes to `charges`.
    pub(crate) async fn ask_model(
        &self,
        model: &Model,
        prompt: &Prompt<'_>,
        charges: &mut Vec<Charge>,
    ) -> Result<Reply, Failure> {
        let (repairer, wait, mut retries) = (Repairer::of(self, model), ProviderWait::new(self.throttle(model)), 0);
        let mut prompt = repairer.with_remembered(prompt.clone());
        loop {
            let request = Request::encode(model, &prompt);
            let sent = async { wait.admitted().await?.send(&self.0.client, &request, &mut |_| {}).await };
            let error = match sent.await {
                Ok(reply) => {
                    charges.push(Charge {
                        model: model.id.clone(),
                        usage: reply.usage,
                        cost_usd: cost_of(model, &reply),
                    });
                    return Ok(reply);
                }
                Err(error) => error,
            };
            charges.extend(charge_for(model, error.usage, error.stated_cost_usd));
            if repairer.repair_form(&mut prompt, &error) {
                continue;
            }
            let failure = Failure::from(error);
            tokio::time::sleep(failure.quick_wait(retries, fastrand::f64()).ok_or(failure)?).await;
            retries += 1;
        }
    }
}
