//! The ways to get a session for a task, and to set its model.

use serde_json::{Value, json};
use sprag_core::{EXTERNAL, ModelId};

use crate::Task;
use crate::retry::AttemptError;
use crate::server::client::{Client, RequestError};
use crate::server::session::{Session, title_of};

pub(in crate::server) async fn created(client: Client, task: &Task) -> Result<Session, RequestError> {
    let body = json!({
        "title": title_of(task),
        "location": {"directory": client.directory},
        "permissions": [
            {"action": "question", "resource": "*", "effect": "deny"},
            // Unlike the first line, the server does not ask for this by default.
            {"action": EXTERNAL, "resource": "*", "effect": "ask"},
        ],
    });
    let answer = client.post(&["session"], &body).await?;
    Session::of(client, &answer["data"])
}

pub(in crate::server) async fn named(mut client: Client, id: &str) -> Result<Session, RequestError> {
    let info = &client.get(&["session", id], &[]).await?["data"];
    client.directory = info["location"]["directory"].as_str().map(Into::into).or(client.directory);
    Ok(Session { is_named: true, ..Session::of(client, info)? })
}

/// The session that a dead process made. If there is none, that process may have finished and deleted it.
pub(in crate::server) async fn found(client: Client, task: &Task) -> Result<Session, AttemptError> {
    let (title, directory) = (title_of(task), task.directory.to_string_lossy());
    let listed = client.get(&["session"], &[("search", &title), ("directory", &directory)]).await?;
    let info = items(&listed)?.iter().find(|info| info["title"] == title).ok_or_else(AttemptError::begun_elsewhere)?;
    Ok(Session::of(client, info)?)
}

/// The model belongs to the session there, and a variant to the model.
pub(super) async fn set_model(Session { client, id, .. }: &Session, task: &Task) -> Result<(), AttemptError> {
    let mut model = match (&task.model, &task.effort) {
        (None, None) => return Ok(()),
        (Some(model), _) => {
            let ModelId { provider, name } =
                model.parse().map_err(|error| AttemptError::refused(format!("{error}")))?;
            match name.split_once('#') {
                Some((name, variant)) => json!({"providerID": provider, "id": name, "variant": variant}),
                None => json!({"providerID": provider, "id": name}),
            }
        }
        (None, Some(_)) => {
            let mut current = client.get(&["session", id], &[]).await?["data"]["model"].clone();
            if current.is_null() {
                current = client.get(&["model", "default"], &[]).await?["data"].clone();
            }
            json!({"providerID": current["providerID"], "id": current["id"]})
        }
    };
    if let Some(effort) = &task.effort {
        model["variant"] = effort.as_str().into();
    }
    client.post(&["session", id, "model"], &json!({"model": model})).await?;
    Ok(())
}

/// The items in the answer of a route that lists things.
pub(super) fn items(answer: &Value) -> Result<&[Value], RequestError> {
    answer["data"].as_array().map(Vec::as_slice).ok_or(RequestError::Unreadable("not a list".into()))
}
