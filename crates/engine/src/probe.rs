//! Finds out what works on this machine. Needs no data folder, so that it still helps when that is broken.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use sprag_config::{Environment, Settings};
use sprag_core::{Cause, Failure, ModelId, Prompt, ToolSpec};
use sprag_providers::{Catalog, Client, Request};
use sprag_shell::Sandbox;
use sprag_tools::LanguageServerCatalog;
use tokio::sync::Notify;

use crate::repair::Repairer;

/// A local server may have to load the model first.
const MODEL_WAIT: Duration = Duration::from_secs(60);

/// Sends one tiny request, with no retry, and hangs up at the first token.
pub async fn model(catalog: &Catalog, env: &Environment, id: &ModelId) -> Result<(), Failure> {
    // A model that refuses tools is of no use here.
    let tools = [ToolSpec {
        name: "note".into(),
        description: "Keeps a note.".into(),
        parameters: json!({"type": "object", "properties": {"text": {"type": "string"}}}),
    }];
    let mut prompt = Prompt { tools: &tools, cache_key: "probe", ..Prompt::single("Answer in one word.", "Say OK.") };
    let repairer = Repairer { model: &catalog.resolve(id)?, data_dir: None };
    let (client, begun) = (Client::new(env.clone()), Notify::new());
    let ask = async {
        loop {
            match client.stream(&Request::encode(repairer.model, &prompt), &mut |_| begun.notify_one()).await {
                Err(error) if repairer.repair_form(&mut prompt, &error) => {}
                reply => return reply.map(drop).map_err(|error| error.failure),
            }
        }
    };
    tokio::select! {
        asked = ask => asked,
        () = begun.notified() => Ok(()),
        () = tokio::time::sleep(MODEL_WAIT) => Err(Failure::new(
            Cause::Provider,
            format!("{id} did not begin to answer within {MODEL_WAIT:?}. Try again, or choose another model."),
        )),
    }
}

pub enum Window {
    /// What the model's local server gives it, with a warning if that is too little.
    Served { tokens: u64, warning: Option<String> },
    /// Ollama did not say.
    Unknown,
}

/// `None` if the model's window is not a server's setting. Unless `online`, only an Ollama on this machine is asked.
pub async fn window(catalog: &Catalog, env: &Environment, id: &ModelId, online: bool) -> Option<Window> {
    let model = catalog.resolve(id).ok().filter(|model| online || model.is_on_local_ollama())?;
    match Client::new(env.clone()).served_window(&model, online).await {
        Some(served) => Some(Window::Served { tokens: served.tokens, warning: served.warning(&model) }),
        None => (model.is_on_local_ollama() && !id.name.ends_with("cloud")).then_some(Window::Unknown),
    }
}

/// Why commands cannot be confined, if they cannot.
pub fn sandbox_problem() -> Option<String> {
    Sandbox::problem()
}

/// What commands can do on this system, although the sandbox would refuse it on a newer one.
pub fn sandbox_gaps() -> Vec<&'static str> {
    Sandbox::gaps()
}

/// The names of the language servers that are installed and switched on. None is started.
pub fn language_servers(settings: &Settings, env: &Environment, workspace: &Path) -> Vec<String> {
    let env: Vec<_> = env.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let catalog = LanguageServerCatalog { settings: &settings.lsp, workspace, env };
    catalog.installed().map(|launch| launch.name).collect()
}
