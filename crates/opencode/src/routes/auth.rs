//! Stores and removes providers' keys, in Sprag's own file. No route reads one back.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::Value;
use sprag_config::{ConfigError, Keys};
use sprag_core::Problem;
use sprag_engine::Error;
use sprag_server::{ApiError, Body, Caller, Id, JsonResult};

use crate::state::OpenCode;

/// The body is read by hand, because a parser's complaint could quote the key.
pub(super) async fn save(
    State(app): State<OpenCode>,
    caller: Caller,
    Id(id): Id,
    Body(body): Body<Value>,
) -> JsonResult<bool> {
    let Some(key) = body["key"].as_str().filter(|_| body["type"] == "api").map(String::from) else {
        return Err(ApiError::invalid(r#"Sprag stores only API keys; send {"type": "api", "key": "..."}"#));
    };
    change(&app, &caller, move |keys| keys.save(&id, &key)).await
}

pub(super) async fn remove(State(app): State<OpenCode>, caller: Caller, Id(id): Id) -> JsonResult<bool> {
    change(&app, &caller, move |keys| keys.remove(&id).map(drop)).await
}

async fn change(
    app: &OpenCode,
    caller: &Caller,
    change: impl FnOnce(Keys) -> Result<(), ConfigError> + Send + 'static,
) -> JsonResult<bool> {
    // With a key of their own in place, one principal could read the others' prompts at the provider.
    if caller.principal.is_some() {
        let message = "keys are shared by every token, so none may change them; run `sprag auth` on the server";
        return Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden", message));
    }
    let keys = Keys::of(app.engine.env());
    match tokio::task::spawn_blocking(|| change(keys?)).await.map_err(|error| Error::Setup(Problem::of(error)))? {
        Ok(()) => Ok(Json(true)),
        Err(mistake @ ConfigError::Mistake { .. }) => Err(ApiError::invalid(mistake)),
        Err(error) => Err(Error::Setup(Problem::of(error)).into()),
    }
}
