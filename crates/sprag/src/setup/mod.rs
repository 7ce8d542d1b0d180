//! The first run: a short dialogue that ends with a model that has answered, and with the settings that name it.

mod dialogue;
mod providers;
mod server;

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::bail;
use sprag_config::{Keys, Secret, save_choice};
use sprag_core::{Cause, ModelId};
use sprag_engine::{Catalog, Environment, Settings, chatgpt, probe};

use self::dialogue::{Cancelled, ask, ask_key, pick_model};
use self::providers::{Hosting, ProviderChoice};
use self::server::{Address, ListError};
use crate::exit::UsageError;
use crate::plan;
use crate::signals::StopSignals;
use crate::terminal::{self, DIM, GREEN, PLAIN, RED, YELLOW};

/// Nothing but a log-in is stored until a model has answered. `false` if the user gave up.
pub(crate) async fn guide(env: &Environment, folder: &Path) -> anyhow::Result<bool> {
    if !io::stdin().is_terminal() {
        bail!(UsageError("name the provider, as in `sprag auth login anthropic`, or use a terminal".into()));
    }
    let settings = Settings::load_or_users(folder, env)?;
    let (mut stops, was_logged_in) = (StopSignals::listen()?, chatgpt::is_logged_in(env));
    let found = tokio::select! {
        found = find_model(env, &settings) => found,
        () = stops.any() => Err(Cancelled.into()),
    };
    match found {
        Ok((candidate, model)) => candidate.save(&model, folder).map(|()| true),
        Err(error) if error.is::<Cancelled>() => {
            let is_new = !was_logged_in && chatgpt::is_logged_in(env);
            let outcome = if is_new { "Only the log-in was stored" } else { "Nothing was changed" };
            terminal::note(PLAIN, &format!("\n{outcome}. `sprag auth login` starts this again."));
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

async fn find_model<'a>(env: &'a Environment, settings: &Settings) -> anyhow::Result<(Candidate<'a>, ModelId)> {
    loop {
        let (ProviderChoice { id, hosting, .. }, typed) = providers::choose(settings, env).await?;
        let mut candidate =
            Candidate { env, settings: settings.clone(), provider: id.into(), address: None, key: None };
        let models = match hosting {
            Hosting::Hosted { keys } => candidate.begin_hosted(Some(keys)).await?,
            Hosting::Plan => candidate.begin_hosted(None).await?,
            Hosting::Local { default } => candidate.begin_server(typed, default).await?,
        };
        if let Some(models) = models
            && let Some(model) = candidate.try_until_answered(&models).await?
        {
            return Ok((candidate, model));
        }
    }
}

/// One provider, with what the user has said of it laid over the settings.
///
/// Its steps return `None` or `false` to go back to the choice of provider.
struct Candidate<'a> {
    env: &'a Environment,
    settings: Settings,
    provider: String,
    address: Option<Address>,
    key: Option<Secret>,
}

impl Candidate<'_> {
    /// Returns the models to choose from.
    async fn begin_hosted(&mut self, keys_url: Option<&str>) -> anyhow::Result<Option<Vec<String>>> {
        match self.key_source() {
            Some(source) => terminal::note(PLAIN, &format!("Using {source}.")),
            None => {
                if let Some(keys_url) = keys_url {
                    terminal::note(PLAIN, &format!("Make a key at {keys_url} and paste it. Enter goes back."));
                }
                if !self.take_key().await? {
                    return Ok(None);
                }
            }
        }
        let provider = self.catalog().all_providers().into_iter().find(|provider| provider.id == self.provider);
        Ok(Some(provider.into_iter().flat_map(|provider| provider.models).map(|model| model.id.name).collect()))
    }

    /// Returns the models that the server lists. Only an address that the user has typed or confirmed is called.
    async fn begin_server(&mut self, typed: Option<Address>, default: &str) -> anyhow::Result<Option<Vec<String>>> {
        let configured = self.settings.providers.get(&self.provider).and_then(|it| it.base_url.as_deref());
        let address = match typed {
            Some(address) => address,
            None => Address::ask(configured.unwrap_or(default)).await?,
        };
        if self.provider.is_empty() {
            self.provider = address.provider_id(&self.settings);
        }
        self.settings.providers.entry(self.provider.clone()).or_default().base_url = Some(address.to_string());
        self.address = Some(address.clone());
        loop {
            let key = self.settings.saved_keys.get(&self.provider);
            match address.models(self.env, key).await {
                Ok(models) => return Ok(Some(models)),
                // A key in a variable or a setting is tried on the model itself.
                Err(ListError::Refused) if key.is_none() && self.key_source().is_some() => return Ok(Some(Vec::new())),
                Err(ListError::Refused) => {
                    let why = if key.is_some() { "refused the key" } else { "asks for a key" };
                    terminal::note(YELLOW, &format!("The server {why}."));
                    if !self.take_key().await? {
                        return Ok(None);
                    }
                }
                Err(ListError::NoList(why)) => {
                    terminal::note(YELLOW, &format!("{address}/models lists no model: {why}."));
                    return Ok(Some(Vec::new()));
                }
                Err(ListError::Unreachable(why)) => {
                    let remedy = "Start the server, or check the address.";
                    terminal::note(RED, &format!("Cannot reach {address}: {why}. {remedy}"));
                    return Ok(None);
                }
            }
        }
    }

    /// Tries until a model answers.
    async fn try_until_answered(&mut self, models: &[String]) -> anyhow::Result<Option<ModelId>> {
        let named = self.settings.model.as_ref().filter(|model| model.provider == self.provider);
        let name = match (named, models) {
            (None, [only]) => Some(only.clone()),
            _ => pick_model(models, named.map(|model| &*model.name)).await?,
        };
        let Some(name) = name else { return Ok(None) };
        let mut model = ModelId { provider: self.provider.clone(), name };
        loop {
            terminal::note(DIM, &format!("Asking {model} for one word…"));
            let Err(failure) = probe::model(&self.catalog(), self.env, &model).await else { return Ok(Some(model)) };
            terminal::note(RED, &failure.message);
            let default = if failure.cause == Cause::Auth { "key" } else { "retry" };
            let next = ask("Next: retry, or another key, model or provider", default).await?;
            match next.to_lowercase().chars().next() {
                Some('k') if !self.take_key().await? => return Ok(None),
                Some('m') => model.name = pick_model(models, Some(&model.name)).await?.unwrap_or(model.name),
                Some('p') => return Ok(None),
                _ => {}
            }
        }
    }

    async fn take_key(&mut self) -> anyhow::Result<bool> {
        if self.provider == plan::PROVIDER && self.address.is_none() {
            let logged_in = plan::authorize(self.env).await;
            return Ok(logged_in.inspect_err(|error| terminal::note(RED, &format!("{error:#}"))).is_ok());
        }
        if self.address.as_ref().is_some_and(Address::is_unencrypted) {
            terminal::note(YELLOW, "This address is not https, so the key crosses the network unencrypted.");
        }
        let Some(key) = ask_key(&self.provider).await? else { return Ok(false) };
        self.settings.saved_keys.insert(self.provider.clone(), key.clone());
        self.key = Some(key);
        let outranking = self.key_source().filter(|source| source != Catalog::SAVED_KEY);
        if let Some(source) = &outranking {
            terminal::note(RED, &format!("That key is not used while {source} is set. Correct or remove it."));
        }
        Ok(outranking.is_none())
    }

    fn save(self, model: &ModelId, folder: &Path) -> anyhow::Result<()> {
        terminal::note(GREEN, &format!("{model} works."));
        if let Some(key) = &self.key {
            let keys = Keys::of(self.env)?;
            keys.save(&self.provider, key.expose())?;
            terminal::note(PLAIN, &format!("Stored the key in {}.", keys.path().display()));
        }
        let file = save_choice(self.env, model, self.address.map(|address| address.to_string()).as_deref())?;
        terminal::note(PLAIN, &format!("Made it the default in {}.", file.display()));
        if let Some(other) = Settings::load_or_users(folder, self.env)?.model.filter(|other| other != model) {
            terminal::note(YELLOW, &format!("Here, other settings still choose {other}; `sprag doctor` lists them."));
        }
        Ok(())
    }

    fn catalog(&self) -> Catalog {
        Catalog::new(&self.settings, self.env)
    }

    fn key_source(&self) -> Option<String> {
        self.catalog().key_sources().into_iter().find(|(id, _)| *id == self.provider)?.1
    }
}
