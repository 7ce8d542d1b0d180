//! Keys and models.

use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use sprag_config::Keys;
use sprag_core::{Cause, ModelId};
use sprag_engine::{Catalog, Environment, Settings, probe};

use super::finding::Finding;

/// Says where each key comes from, and never what it is.
pub(super) fn keys(env: &Environment, settings: &Settings) -> Vec<Finding> {
    let sources = Catalog::new(settings, env).key_sources().into_iter();
    let mut findings: Vec<_> =
        sources.filter_map(|(id, source)| Some(Finding::ok(format!("{id}: {}", source?)))).collect();
    if findings.is_empty() {
        findings.push(Finding::skipped("no provider has a key"));
    }
    if let Ok(keys) = Keys::of(env)
        && keys.path().metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0)
    {
        let exposed = Finding::warning(format!("{} is open to other users", keys.path().display()));
        findings.push(exposed.remedy("Run `chmod 600` on it."));
    }
    findings
}

pub(super) async fn models(env: &Environment, settings: &Settings, online: bool) -> Vec<Finding> {
    let (catalog, library) = (Catalog::new(settings, env), &settings.library);
    let default = library.default_agent().model.clone().or_else(|| catalog.default_model().ok());
    let mut findings = vec![match &default {
        Some(model) => default_model(env, &catalog, model, online).await,
        None if !settings.cluster.secrets(env).is_empty() => {
            Finding::skipped("none here. A cluster's tasks need one only on its workers")
        }
        None => Finding::broken("no model is configured").remedy("Run `sprag auth login` to choose one."),
    }];
    if let Some(model) = &default {
        findings.extend(probe::window(&catalog, env, model, online).await.map(|it| window(model, it)));
    }
    let small = settings.small_model.iter().map(|model| ("small_model".to_owned(), model));
    let fallbacks = settings.fallback_models.iter().map(|model| ("fallback_models".to_owned(), model));
    let agents = library.agents.iter().skip(1);
    let agents = agents.filter_map(|agent| Some((format!("the agent {}", agent.name), agent.model.as_ref()?)));
    for (user, model) in small.chain(fallbacks).chain(agents) {
        if let Err(failure) = catalog.resolve(model) {
            findings.push(Finding::warning(format!("{user} cannot use {model}")).remedy(failure.message));
        }
    }
    findings
}

fn window(model: &ModelId, window: probe::Window) -> Finding {
    match window {
        probe::Window::Served { warning: Some(warning), .. } => Finding::warning(warning),
        probe::Window::Served { tokens, .. } => Finding::ok(format!("its server gives it a window of {tokens} tokens")),
        probe::Window::Unknown => Finding::warning(format!(
            "Ollama has not said what window it gives {model}; the default may be 4096 tokens"
        ))
        .remedy("With Ollama running and up to date, --online loads the model and finds out."),
    }
}

async fn default_model(env: &Environment, catalog: &Catalog, model: &ModelId, online: bool) -> Finding {
    if let Err(failure) = catalog.resolve(model) {
        return Finding::broken(format!("{model} cannot be used")).remedy(failure.message);
    }
    if !online {
        return Finding::ok(format!("{model} is the default; --online tries it"));
    }
    let sent = Instant::now();
    match probe::model(catalog, env, model).await {
        Ok(()) => Finding::ok(format!("{model} answered in {:.1} s", sent.elapsed().as_secs_f64())),
        // A message about tokens has its own advice.
        Err(failure) if failure.cause == Cause::Auth && catalog.resolve(model).is_ok_and(|it| it.takes_key()) => {
            Finding::broken(failure.message)
                .remedy(format!("`sprag auth login {}` stores another key.", model.provider))
        }
        Err(failure) => Finding::broken(failure.message),
    }
}
