//! The agent, the model and the effort of the next message.

use sprag_config::{Agent, Role};
use sprag_core::{ModelId, Problem};
use sprag_engine::{Error, ModelInfo, find_agent};

use super::Chat;
use super::dialogs::DialogKind;
use crate::dialog::Dialog;
use crate::menu::Item;
use crate::numbers;

const DEFAULT_EFFORT: &str = "default";

/// Whatever is unset is left to the session and the settings.
#[derive(Default)]
pub(super) struct Choices {
    pub(super) agent: Option<String>,
    pub(super) model: Option<ModelId>,
    pub(super) effort: Option<String>,
}

impl Chat {
    pub(super) fn agent(&self) -> &Agent {
        let chosen = self.choices.agent.as_ref().and_then(|name| self.library.agent(name));
        chosen.unwrap_or(self.library.default_agent())
    }

    pub(super) fn model(&self) -> Option<&ModelId> {
        let sessions = self.session().and_then(|session| session.model.as_ref());
        self.choices.model.as_ref().or(self.agent().model.as_ref()).or(sessions).or(self.default_model.as_ref())
    }

    pub(super) fn model_info(&self) -> Option<ModelInfo> {
        self.catalog.describe(self.model()?)
    }

    pub(super) fn choose_agent(&mut self, name: &str) -> Result<(), Error> {
        self.choices.agent = Some(find_agent(&self.library, name)?.name.clone());
        Ok(())
    }

    pub(super) fn next_agent(&mut self) {
        let agents: Vec<_> = self.library.agents.iter().filter(|it| it.role != Role::Subagent && !it.hidden).collect();
        let next = agents.iter().skip_while(|agent| agent.name != self.agent().name).nth(1).or(agents.first());
        self.choices.agent = next.map(|agent| agent.name.clone());
    }

    pub(super) fn choose_model(&mut self, name: &str) -> Result<(), Error> {
        let model = name.parse::<ModelId>().map_err(|error| Error::Invalid(Problem::of(error)))?;
        (self.choices.model, self.choices.effort) =
            (Some(self.engine.choose_model(&self.directory, Some(model))?), None);
        Ok(())
    }

    pub(super) fn choose_effort(&mut self, name: &str) -> Result<(), Error> {
        let effort = Some(name).filter(|name| *name != DEFAULT_EFFORT);
        self.model().map_or(Ok(()), |model| self.engine.check_variant(&self.directory, model, effort))?;
        self.choices.effort = effort.map(Into::into);
        Ok(())
    }

    pub(super) fn pick_model(&mut self) {
        let item = |model: ModelInfo| {
            let is_current = (Some(&model.id) == self.model()).then(|| "current".into());
            let window = model.context_tokens.map(|tokens| format!("{} window", numbers::count(tokens)));
            let price = model.price.map(|price| format!("${}/${} per M", price.input, price.output));
            Item::new(
                model.id.to_string(),
                [is_current, window, price].into_iter().flatten().collect::<Vec<_>>().join(" · "),
            )
        };
        let items = self.catalog.providers().into_iter().flat_map(|provider| provider.models).map(item).collect();
        self.dialog = Some((DialogKind::PickModel, Dialog::search("Choose a model, or type PROVIDER/MODEL", items)));
    }

    pub(super) fn pick_effort(&mut self) {
        let efforts =
            [DEFAULT_EFFORT.into()].into_iter().chain(self.model_info().into_iter().flat_map(|it| it.variants));
        let items = efforts.map(|name| Item::new(name, "")).collect();
        self.dialog = Some((DialogKind::PickEffort, Dialog::search("Choose how hard the model thinks", items)));
    }
}
