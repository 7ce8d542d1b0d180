//! What a folder's settings offer: providers, agents, commands and skills. Keys are never included.

use axum::Json;
use axum::extract::State;
use serde_json::{Map, Value, json};
use sprag_config::{Agent, CommandSource};
use sprag_engine::{Error, McpStatus, ModelInfo, ProviderInfo, Settings};
use sprag_server::{Caller, Id, JsonResult};

use crate::directory::Directory;
use crate::folder::GLOBAL;
use crate::projector::Frame;
use crate::shape::{agent_rules, role_name, without_nulls};
use crate::state::OpenCode;

pub(super) async fn config(State(app): State<OpenCode>, Directory(directory): Directory) -> JsonResult {
    app.server.warn_once(&directory);
    let Settings { mut public, model, .. } = app.engine.settings(&directory)?;
    if let Some(model) = model {
        public["model"] = json!(model);
    }
    Ok(Json(public))
}

/// The user's settings without any project's.
pub(super) async fn global_config(State(app): State<OpenCode>) -> JsonResult {
    Ok(Json(Settings::load_users(&app.server.directory, app.engine.env()).map_err(Error::from)?.public))
}

pub fn mcp_status(status: McpStatus) -> Value {
    match status {
        McpStatus::Connected(_) => json!({"status": "connected"}),
        McpStatus::Disabled => json!({"status": "disabled"}),
        McpStatus::Failed(error) => json!({"status": "failed", "error": error}),
    }
}

pub(super) async fn mcp(State(app): State<OpenCode>, caller: Caller, Directory(directory): Directory) -> JsonResult {
    let statuses = app.engine.mcp_status_for(&directory, caller.principal).await?;
    Ok(Json(statuses.into_iter().map(|(name, it)| (name, mcp_status(it))).collect()))
}

/// As in OpenCode, only `/mcp` tells whether the server came up.
pub(super) async fn connect_mcp(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Id(name): Id,
) -> JsonResult<bool> {
    app.engine.switch_mcp(&directory, caller.principal.clone(), &name, true).await?;
    app.engine.mcp_status_for(&directory, caller.principal).await?;
    Ok(Json(true))
}

pub(super) async fn disconnect_mcp(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Id(name): Id,
) -> JsonResult<bool> {
    app.engine.switch_mcp(&directory, caller.principal, &name, false).await?;
    Ok(Json(true))
}

/// The providers that can be used, and the default model of each.
fn usable(app: &OpenCode, directory: &str) -> Result<(Vec<Value>, Map<String, Value>), Error> {
    let catalog = app.engine.catalog(directory)?;
    let (providers, chosen) = (catalog.providers(), catalog.default_model().ok());
    let default = |provider: &ProviderInfo| {
        let model = chosen
            .as_ref()
            .filter(|model| model.provider == provider.id)
            .or(provider.models.first().map(|model| &model.id))?;
        Some((provider.id.clone(), json!(model.name)))
    };
    Ok((providers.iter().map(provider).collect(), providers.iter().filter_map(default).collect()))
}

fn provider(provider: &ProviderInfo) -> Value {
    let models: Map<_, _> = provider.models.iter().map(|it| (it.id.name.clone(), model(it, &provider.npm))).collect();
    json!({"id": provider.id, "name": provider.name, "source": "config", "env": [], "options": {}, "models": models})
}

/// The schema demands limits and prices, and takes zero for unknown.
fn model(model: &ModelInfo, npm: &str) -> Value {
    let sees = model.takes_images != Some(false);
    let [input, output, read, write] =
        model.price.map_or([0.0; 4], |it| [it.input, it.output, it.cache_read, it.cache_write]);
    let kinds = |image| json!({"text": true, "audio": false, "image": image, "video": false, "pdf": image});
    let mut limit = json!({"context": model.context_tokens.unwrap_or(0), "output": model.output_tokens.unwrap_or(0)});
    if let Some(input) = model.input_tokens {
        limit["input"] = input.into();
    }
    json!({
        "id": model.id.name, "providerID": model.id.provider, "name": model.name,
        "api": {"id": model.id.name, "url": "", "npm": npm},
        "capabilities": {
            "temperature": true, "reasoning": model.reasons, "attachment": sees, "toolcall": true,
            "input": kinds(sees), "output": kinds(false), "interleaved": false,
        },
        "cost": {"input": input, "output": output, "cache": {"read": read, "write": write}},
        "limit": limit,
        "status": "active", "options": {}, "headers": {}, "release_date": "",
        "variants": model.variants.iter().map(|name| (name.clone(), json!({}))).collect::<Map<_, _>>(),
    })
}

pub(super) async fn config_providers(State(app): State<OpenCode>, Directory(directory): Directory) -> JsonResult {
    let (providers, default) = usable(&app, &directory)?;
    Ok(Json(json!({"providers": providers, "default": default})))
}

pub(super) async fn providers(State(app): State<OpenCode>, Directory(directory): Directory) -> JsonResult {
    let (all, default) = usable(&app, &directory)?;
    Ok(Json(
        json!({"connected": all.iter().map(|provider| &provider["id"]).collect::<Vec<_>>(), "all": all, "default": default}),
    ))
}

pub(super) async fn agents(State(app): State<OpenCode>, Directory(directory): Directory) -> JsonResult<Vec<Value>> {
    let settings = app.engine.settings(&directory)?;
    Ok(Json(settings.library.agents.iter().map(|it| agent(it, &settings)).collect()))
}

fn agent(agent: &Agent, settings: &Settings) -> Value {
    without_nulls(json!({
        "name": agent.name, "description": agent.description, "mode": role_name(agent.role), "native": agent.built_in, "hidden": agent.hidden,
        "color": agent.color, "steps": agent.max_steps, "variant": agent.tuning.variant,
        "temperature": agent.tuning.temperature, "topP": agent.tuning.top_p, "prompt": agent.prompt,
        "model": agent.model.as_ref().map(|model| json!({"providerID": model.provider, "modelID": model.name})),
        "permission": agent_rules(agent, settings), "options": {},
    }))
}

pub(super) async fn commands(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
) -> JsonResult<Vec<Value>> {
    let commands = app.engine.library(&directory)?.commands.into_iter().map(|command| {
        without_nulls(json!({
            "name": command.name, "description": command.description, "agent": command.agent, "model": command.model,
            "source": if command.source == CommandSource::Skill { "skill" } else { "command" },
            "template": command.template, "subtask": command.subtask, "hints": command.hints(),
        }))
    });
    let prompts = app.engine.mcp_prompts(&directory, caller.principal).await?.into_iter().map(|prompt| {
        let hints = Vec::from_iter((1..=prompt.arguments.len()).map(|place| format!("${place}")));
        json!({"name": prompt.command, "description": prompt.description, "source": "mcp", "template": "", "hints": hints})
    });
    Ok(Json(commands.chain(prompts).collect()))
}

pub(super) async fn skills(State(app): State<OpenCode>, Directory(directory): Directory) -> JsonResult<Vec<Value>> {
    let skills = app.engine.library(&directory)?.skills.into_iter().map(|skill| {
        json!({"name": skill.name, "description": skill.description, "location": skill.path.to_string_lossy(), "content": skill.content})
    });
    Ok(Json(skills.collect()))
}

/// Settings are never cached, so all there is to do is to have the clients fetch them again.
pub(super) async fn dispose(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
) -> Json<bool> {
    let disposed = Frame::new("server.instance.disposed", json!({"directory": directory}));
    app.subscribers.broadcast(&directory, caller.principal.as_deref(), disposed);
    Json(true)
}

/// The same for every folder. Clients call it once they have stored a key.
pub(super) async fn dispose_all(State(app): State<OpenCode>, caller: Caller) -> Json<bool> {
    app.subscribers.broadcast(GLOBAL, caller.principal.as_deref(), Frame::bare("global.disposed"));
    Json(true)
}
