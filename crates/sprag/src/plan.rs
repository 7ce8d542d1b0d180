//! `sprag auth login chatgpt`, and its log-out.

use anyhow::bail;
use sprag_config::ProviderSettings;
use sprag_engine::chatgpt::{self, LoggedOut};
use sprag_engine::{Catalog, Environment};

use crate::cwd;
use crate::exit::Exit;
use crate::signals::StopSignals;
use crate::terminal::{self, BOLD, GREEN, PLAIN, YELLOW};

pub(crate) const PROVIDER: &str = "chatgpt";

/// A provider of the user's own may have the same name, and takes a key.
pub(crate) fn is_meant(provider: &str, env: &Environment) -> anyhow::Result<bool> {
    let is_own = |it: &ProviderSettings| it.npm.is_some() || it.api_key.is_some() || !it.env.is_empty();
    Ok(provider == PROVIDER && !cwd::settings(env)?.providers.get(PROVIDER).is_some_and(is_own))
}

pub(crate) async fn log_in(env: &Environment) -> anyhow::Result<Exit> {
    let mut stops = StopSignals::listen()?;
    tokio::select! {
        outcome = authorize(env) => outcome?,
        () = stops.any() => return Ok(Exit::Cancelled),
    }
    if let Ok(other) = Catalog::new(&cwd::settings(env)?, env).default_model()
        && other.provider != PROVIDER
    {
        terminal::note(
            YELLOW,
            &format!("The default is still {other}. `sprag models {PROVIDER}` lists the plan's models."),
        );
    }
    Ok(Exit::Done)
}

pub(crate) async fn authorize(env: &Environment) -> anyhow::Result<()> {
    terminal::note(BOLD, "Continue with ChatGPT");
    let email = chatgpt::log_in(env, &|line| terminal::note(PLAIN, line)).await?;
    terminal::note(GREEN, &format!("Logged in{}.", email.map(|email| format!(" as {email}")).unwrap_or_default()));
    update_models(env).await;
    let limits = chatgpt::USAGE_PAGE;
    terminal::note(PLAIN, &format!("Requests to {PROVIDER}/MODEL use your ChatGPT plan. Its limits are at {limits}."));
    Ok(())
}

/// Without the list, models can still be named, so a failure is only a warning.
pub(crate) async fn update_models(env: &Environment) {
    let update = async {
        let settings = cwd::settings(env)?;
        let moved = settings.providers.get(PROVIDER).and_then(|provider| provider.base_url.as_deref());
        anyhow::Ok(chatgpt::update_models(env, moved.unwrap_or(chatgpt::API)).await?)
    };
    if let Err(error) = update.await {
        terminal::warn(format!("cannot list the plan's models: {error}; `sprag models --refresh` tries again"));
    }
}

pub(crate) async fn log_out(env: &Environment) -> anyhow::Result<()> {
    match chatgpt::log_out(env).await? {
        LoggedOut::WasNotLoggedIn => bail!("Sprag is not logged in to ChatGPT"),
        LoggedOut::Revoked => terminal::note(PLAIN, "Logged out of ChatGPT."),
        LoggedOut::NotRevoked(why) => terminal::note(
            YELLOW,
            &format!("Removed the log-in, but could not revoke it: {why}. Disconnect Sprag in ChatGPT's settings."),
        ),
    }
    Ok(())
}
