//! How an editor's user logs in. Keys are read at every turn, so one that is stored meanwhile works at once.

use agent_client_protocol::v1::schema::{AuthMethod, AuthMethodAgent, AuthMethodTerminal, ClientCapabilities};
use agent_client_protocol::{Error as RpcError, ErrorCode};
use serde_json::{Map, json};
use sprag_core::ModelId;
use sprag_engine::{Catalog, Engine, Error};

use crate::error::RequestError;

const METHOD: &str = "sprag-login";
const NAME: &str = "Log in to a model's provider";
/// Editors asked for a terminal under this key before the protocol had a method for it.
const OLD_TERMINAL: &str = "terminal-auth";

pub(crate) fn method(client: &ClientCapabilities) -> AuthMethod {
    if client.auth.terminal {
        let method = AuthMethodTerminal::new(METHOD, NAME).args(vec!["--login".into()]);
        return AuthMethod::Terminal(method.description("Choose a provider and a model, and store the key"));
    }
    let opens_terminal = client.meta.as_ref().is_some_and(|meta| meta.get(OLD_TERMINAL) == Some(&json!(true)));
    let meta = std::env::current_exe().ok().filter(|_| opens_terminal).map(|program| {
        let command = json!({"command": program.to_string_lossy(), "args": ["auth", "login"], "label": NAME});
        Map::from_iter([(OLD_TERMINAL.to_owned(), command)])
    });
    AuthMethod::Agent(AuthMethodAgent::new(METHOD, NAME).description("Run `sprag auth login` in a terminal").meta(meta))
}

/// The log-in happens in another process. Whether it was enough depends on a folder, so the next request tells.
pub(crate) fn authenticate(method: &str) -> Result<(), RequestError> {
    match method {
        METHOD => Ok(()),
        _ => Err(RequestError::invalid(format!("there is no way to log in called {method:.100}; use {METHOD}"))),
    }
}

/// Fails unless the model, or else the default one, can be used: with `auth_required` if logging in would help.
pub(crate) fn check_model(engine: &Engine, directory: &str, model: Option<ModelId>) -> Result<(), RequestError> {
    let catalog = engine.catalog(directory)?;
    let required = |message: String| RequestError(RpcError::new(ErrorCode::AUTH_REQUIRED, message));
    let model = model.map_or_else(|| catalog.default_model(), Ok).map_err(|failure| required(failure.message))?;
    match catalog.resolve(&model) {
        Ok(_) => Ok(()),
        Err(failure) if lacks_key(&catalog, &model.provider) => Err(required(failure.message)),
        Err(failure) => Err(Error::from(failure).into()),
    }
}

fn lacks_key(catalog: &Catalog, provider: &str) -> bool {
    catalog.all_providers().iter().any(|enabled| enabled.id == provider)
        && catalog.key_sources().iter().any(|(id, source)| id == provider && source.is_none())
}
