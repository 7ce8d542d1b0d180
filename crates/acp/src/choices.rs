//! The mode, model and effort that the user has picked. They are sent with every later prompt.

use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    ConfigOptionUpdate, CurrentModeUpdate, SessionConfigOption, SessionConfigOptionCategory as Category,
    SessionConfigSelectOption as Item, SessionMode, SessionModeState, SessionUpdate,
};
use sprag_core::{Mode, ModelId, Session};
use sprag_engine::{Error, ModelInfo, NewMessage};

use crate::editor::EditorSession;
use crate::error::RequestError;

pub(crate) const MODE: &str = "mode";
const MODEL: &str = "model";
const EFFORT: &str = "effort";
/// The value of the effort option that selects no variant.
const DEFAULT_EFFORT: &str = "default";
/// Each mode's id, name and description.
const MODES: [[&str; 3]; 2] = [
    ["build", "Build", "Edit files and run commands"],
    ["plan", "Plan", "Only read and plan: no edits and no commands"],
];

#[derive(Clone)]
pub(crate) struct Choices {
    mode: Mode,
    /// `None` while the settings name no usable model.
    model: Option<ModelId>,
    variant: Option<String>,
    models: Arc<[ModelInfo]>,
}

impl Choices {
    /// The choices of the session's last message, or else the defaults.
    pub(crate) async fn of(EditorSession { engine, session, .. }: &EditorSession) -> Result<Self, Error> {
        let last = |session: &Session| {
            let variant = session.turns.last().and_then(|turn| turn.message.options.variant.clone());
            (session.mode, session.model.clone(), variant)
        };
        let (mode, model, variant) = session.inspect(last).await?;
        let catalog = engine.catalog(session.directory())?;
        let agents_model = engine.library(session.directory())?.default_agent().model.clone();
        let model = model.or(agents_model).or_else(|| catalog.default_model().ok());
        let models = catalog.providers().into_iter().flat_map(|provider| provider.models).collect();
        Ok(Self { mode, model, variant, models })
    }

    /// Offers the models that a log-in has made usable since. A mistake in the settings is left for a prompt to report.
    pub(crate) fn refresh(&mut self, editor: &EditorSession) {
        let Ok(catalog) = editor.engine.catalog(editor.session.directory()) else { return };
        let before = self.options();
        self.models = catalog.providers().into_iter().flat_map(|provider| provider.models).collect();
        self.model = self.model.take().or_else(|| catalog.default_model().ok());
        if self.options() != before {
            editor.notify(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(self.options())));
        }
    }

    pub(crate) fn apply_to(&self, new: &mut NewMessage) {
        (new.mode, new.model, new.options.variant) = (Some(self.mode), self.model.clone(), self.variant.clone());
    }

    pub(crate) fn info(&self, model: &ModelId) -> Option<&ModelInfo> {
        self.models.iter().find(|info| info.id == *model)
    }

    pub(crate) fn set(&mut self, editor: &EditorSession, option: &str, value: &str) -> Result<(), RequestError> {
        let (engine, directory) = (&editor.engine, editor.session.directory());
        match (option, value) {
            (MODE, "build" | "plan") => {
                self.mode = if value == "plan" { Mode::Plan } else { Mode::Build };
                // The protocol has two ways to show a mode, and an editor may use either.
                editor.notify(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(self.mode_id())));
                editor.notify(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(self.options())));
            }
            (MODE, _) => {
                return Err(RequestError::invalid(format!("there is no mode {value:.100}; use build or plan")));
            }
            (MODEL, _) => {
                let model = value.parse::<ModelId>().map_err(|error| RequestError::invalid(error.to_string()))?;
                self.model = Some(engine.choose_model(directory, Some(model))?);
                self.variant = self.variant.take().filter(|variant| self.variants().contains(variant));
            }
            (EFFORT, DEFAULT_EFFORT) => self.variant = None,
            (EFFORT, _) => {
                engine.check_variant(directory, &engine.choose_model(directory, self.model.clone())?, Some(value))?;
                self.variant = Some(value.into());
            }
            _ => {
                return Err(RequestError::invalid(format!(
                    "there is no option {option:.100}; use mode, model or effort"
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn modes(&self) -> SessionModeState {
        let modes = MODES.map(|[id, name, about]| SessionMode::new(id, name).description(about));
        SessionModeState::new(self.mode_id(), modes.into())
    }

    pub(crate) fn options(&self) -> Vec<SessionConfigOption> {
        let select = |id: &'static str, name: &str, category: Category, current: &str, items: Vec<Item>| {
            SessionConfigOption::select(id, name, current.to_owned(), items).category(category)
        };
        let item = |value: &str| Item::new(value.to_owned(), value);
        let modes = MODES.map(|[id, name, about]| Item::new(id, name).description(about));
        let mut options = vec![select(MODE, "Mode", Category::Mode, self.mode_id(), modes.into())];
        if let Some(model) = &self.model {
            let unlisted = Some(model).filter(|model| self.info(model).is_none());
            let models = self.models.iter().map(|info| &info.id).chain(unlisted);
            let items = models.map(|id| item(&id.to_string())).collect();
            options.push(select(MODEL, "Model", Category::Model, &model.to_string(), items));
        }
        if !self.variants().is_empty() {
            let items =
                [DEFAULT_EFFORT].into_iter().chain(self.variants().iter().map(String::as_str)).map(item).collect();
            let current = self.variant.as_deref().unwrap_or(DEFAULT_EFFORT);
            options.push(select(EFFORT, "Effort", Category::ThoughtLevel, current, items));
        }
        options
    }

    fn mode_id(&self) -> &'static str {
        if self.mode == Mode::Plan { "plan" } else { "build" }
    }

    fn variants(&self) -> &[String] {
        self.model.as_ref().and_then(|model| self.info(model)).map_or(&[], |info| &info.variants)
    }
}
