//! What a folder's settings come to: its agents, its models and its warnings. They are read anew each time.

use sprag_config::{Agent, Library, Settings};
use sprag_core::ModelId;
use sprag_providers::Catalog;
use sprag_shell::Sandbox;

use crate::{Engine, Error};

impl Engine {
    /// The settings of a folder, as they are now. Fails with [`Error::Untrusted`] if its project's wait for trust.
    pub fn settings(&self, directory: &str) -> Result<Settings, Error> {
        Ok(Settings::load(directory.as_ref(), &self.0.env)?)
    }

    /// A folder's agents, commands and skills, as they are now.
    pub fn library(&self, directory: &str) -> Result<Library, Error> {
        Ok(Library::clone(&self.settings(directory)?.library))
    }

    /// What a folder's settings ask for and will not get, one sentence each.
    pub fn warnings(&self, directory: &str) -> Result<Vec<String>, Error> {
        let settings = self.settings(directory)?;
        let unconfined = Sandbox::problem().filter(|_| settings.sandbox.enabled);
        let unconfined =
            unconfined.map(|problem| format!("commands must ask, since they would run without the sandbox: {problem}"));
        Ok(settings.warnings.into_iter().chain(settings.library.warnings.clone()).chain(unconfined).collect())
    }

    pub fn catalog(&self, directory: &str) -> Result<Catalog, Error> {
        Ok(Catalog::new(&self.settings(directory)?, &self.0.env))
    }

    /// The model that a message in this folder would use, checked to be usable.
    pub fn choose_model(&self, directory: &str, wanted: Option<ModelId>) -> Result<ModelId, Error> {
        choose_model(&self.catalog(directory)?, wanted)
    }

    /// A turn ignores a variant that its model lacks. This is for a caller who would rather be told.
    pub fn check_variant(&self, directory: &str, model: &ModelId, variant: Option<&str>) -> Result<(), Error> {
        let Some(variant) = variant else { return Ok(()) };
        let known = self.catalog(directory)?.describe(model).map(|info| info.variants).unwrap_or_default();
        if known.iter().any(|name| name == variant) {
            return Ok(());
        }
        let others = if known.is_empty() { String::new() } else { format!(", or use one of: {}", known.join(", ")) };
        let ModelId { provider, name } = model;
        Err(Error::invalid(format!(
            "{model} has no variant {variant:.100}; set its options as provider.{provider}.models.{name}.variants in sprag.json{others}"
        )))
    }
}

pub(crate) fn choose_model(catalog: &Catalog, wanted: Option<ModelId>) -> Result<ModelId, Error> {
    let id = wanted.map_or_else(|| catalog.default_model(), Ok)?;
    catalog.resolve(&id)?;
    Ok(id)
}

/// The error lists the agents that there are.
pub fn find_agent<'a>(library: &'a Library, name: &str) -> Result<&'a Agent, Error> {
    library.agent(name).ok_or_else(|| {
        let names: Vec<_> = library.agents.iter().map(|agent| &*agent.name).collect();
        Error::invalid(format!("there is no agent {name:.100}; use one of: {}", names.join(", ")))
    })
}
