//! A model call that belongs to no session, such as for a title.

use std::time::Duration;

use sprag_core::{Failure, Item, ModelId, Prompt, Reply};
use sprag_providers::{Model, retry_wait};

use crate::model_call::within;
use crate::repair::Repairer;
use crate::settings::choose_model;
use crate::{Engine, Error};

impl Engine {
    /// Asks a folder's model once, with the usual retries. Nothing is recorded.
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
        Ok(within(timeout, self.ask_model(&model, &prompt)).await.flatten())
    }

    pub(crate) async fn ask_model(&self, model: &Model, prompt: &Prompt<'_>) -> Result<Reply, Failure> {
        let (repairer, mut retries) = (Repairer { model, data_dir: Some(&self.0.data_dir) }, 0);
        loop {
            match repairer.stream(&self.0.client, prompt, &mut |_| {}).await {
                Ok(reply) => return Ok(reply),
                Err(error) => {
                    tokio::time::sleep(retry_wait(&error, retries, fastrand::f64()).ok_or(error.failure)?).await
                }
            }
            retries += 1;
        }
    }
}
