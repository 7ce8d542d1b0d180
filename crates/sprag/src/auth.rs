//! `sprag auth`

use anyhow::bail;
use clap::Subcommand;
use sprag_config::Keys;
use sprag_engine::{Catalog, Environment, chatgpt};

use crate::exit::Exit;
use crate::key_prompt::read_key;
use crate::terminal::{self, PLAIN, YELLOW};
use crate::{cwd, plan, setup};

#[derive(Subcommand)]
pub(crate) enum AuthCommand {
    /// Be guided to a working model, or store one provider's key, typed unseen or piped in
    Login {
        /// Such as anthropic, openai or google; or chatgpt, to log in with a plan
        provider: Option<String>,
    },
    /// List the providers that have a key, and where it comes from
    #[command(alias = "ls")]
    List,
    /// Remove a stored key or log-in
    Logout { provider: String },
}

pub(crate) async fn run(env: &Environment, command: AuthCommand) -> anyhow::Result<Exit> {
    let keys = Keys::of(env)?;
    match command {
        AuthCommand::Login { provider: None } => {
            return Ok(if setup::guide(env, &cwd::folder()?).await? { Exit::Done } else { Exit::Cancelled });
        }
        AuthCommand::Login { provider: Some(provider) } if plan::is_meant(&provider, env)? => {
            return plan::log_in(env).await;
        }
        AuthCommand::Logout { provider } if provider == plan::PROVIDER && chatgpt::is_logged_in(env) => {
            plan::log_out(env).await?
        }
        AuthCommand::Login { provider: Some(provider) } => {
            let known = key_sources(env)?;
            // What was typed is not repeated, in case it was the key.
            if !known.iter().any(|(id, _)| *id == provider) {
                let ids: Vec<_> = known.iter().map(|(id, _)| id.as_str()).collect();
                bail!("there is no such provider; add it to sprag.json, or use one of: {}", ids.join(", "));
            }
            let Some(key) = read_key(&provider).await? else { return Ok(Exit::Cancelled) };
            keys.save(&provider, &key)?;
            terminal::note(PLAIN, &format!("Stored the key for {provider} in {}.", keys.path().display()));
            if let Some(source) = source_of(env, &provider)?.filter(|source| source != Catalog::SAVED_KEY) {
                terminal::note(YELLOW, &format!("It is not used while {source} is set."));
            }
        }
        AuthCommand::Logout { provider } => {
            if !keys.remove(&provider)? {
                bail!("Sprag has stored no key for {provider}; `sprag auth list` shows where each key comes from");
            }
            terminal::note(PLAIN, &format!("Removed the key for {provider}."));
            if let Ok(Some(source)) = source_of(env, &provider) {
                terminal::note(YELLOW, &format!("It still has {source}."));
            }
        }
        AuthCommand::List => list(env)?,
    }
    Ok(Exit::Done)
}

fn key_sources(env: &Environment) -> anyhow::Result<Vec<(String, Option<String>)>> {
    Ok(Catalog::new(&cwd::settings(env)?, env).key_sources())
}

fn source_of(env: &Environment, provider: &str) -> anyhow::Result<Option<String>> {
    Ok(key_sources(env)?.into_iter().find_map(|(id, source)| source.filter(|_| id == provider)))
}

fn list(env: &Environment) -> anyhow::Result<()> {
    let settings = cwd::settings(env)?;
    settings.warnings.iter().for_each(terminal::warn);
    let sources = Catalog::new(&settings, env).key_sources();
    // A key may have been stored for another folder's provider.
    let elsewhere = settings.saved_keys.keys().filter(|id| !sources.iter().any(|(known, _)| known == *id));
    let here = sources.iter().filter_map(|(id, source)| Some((id, source.as_deref()?)));
    let rows: Vec<_> = here.chain(elsewhere.map(|id| (id, Catalog::SAVED_KEY))).collect();
    if rows.is_empty() {
        terminal::note(PLAIN, "No provider has a key. Store one with `sprag auth login`.");
    }
    let width = rows.iter().map(|(id, _)| id.len()).max().unwrap_or(0);
    Ok(rows.iter().try_for_each(|(id, source)| terminal::print(&format!("{id:width$}  {source}")))?)
}
