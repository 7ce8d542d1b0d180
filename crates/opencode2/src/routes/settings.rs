//! What a folder's settings offer the pickers: models, agents, commands, skills and MCP servers. Keys are never included.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use sprag_config::{Agent, CommandSource};
use sprag_engine::{Error, ModelInfo, ProviderInfo, Settings};
use sprag_opencode::OpenCode;
use sprag_opencode::shared::{Directory, agent_rules, mcp_status, role_name, without_nulls};
use sprag_server::{Caller, Id, JsonResult};

use super::{DONE, Done, located};
use crate::error::{MCP_SERVER, missing};
use crate::shape::ruleset;

/// Only what clients take from it: the model and the agent to start with.
pub(super) async fn config(State(app): State<OpenCode>, Directory(at): Directory) -> JsonResult {
    app.server.warn_once(&at);
    let model =
        app.engine.catalog(&at)?.default_model().ok().map(|it| json!({"providerID": it.provider, "model": it.name}));
    let info = json!({"model": model, "default_agent": app.engine.library(&at)?.default_agent().name});
    Ok(Json(json!([{"type": "document", "info": without_nulls(info)}])))
}

/// Settings are never cached, so all there is to do is to have the clients fetch them again.
pub(super) async fn reload(State(app): State<OpenCode>, caller: Caller, Directory(at): Directory) -> Done {
    app.announce(&at, &caller, "server.instance.disposed", json!({"directory": at}));
    DONE
}

/// The TUI starts with the first.
pub(super) async fn agents(State(app): State<OpenCode>, Directory(at): Directory) -> JsonResult {
    let settings = app.engine.settings(&at)?;
    let mut agents: Vec<_> = settings.library.agents.iter().collect();
    agents.sort_by_key(|agent| agent.name != settings.library.default_agent().name);
    Ok(located(&at, Vec::from_iter(agents.into_iter().map(|it| agent(it, &settings)))))
}

fn agent(agent: &Agent, settings: &Settings) -> Value {
    let model = agent
        .model
        .as_ref()
        .map(|it| json!({"providerID": it.provider, "id": it.name, "variant": agent.tuning.variant}));
    without_nulls(json!({
        "id": agent.name,
        "name": agent.name,
        "description": agent.description,
        "mode": role_name(agent.role),
        "hidden": agent.hidden,
        "color": agent.color,
        "steps": agent.max_steps,
        "system": agent.prompt,
        "model": model.map(without_nulls),
        "request": {"settings": {}, "headers": {}, "body": {}},
        "permissions": ruleset(&agent_rules(agent, settings)),
    }))
}

pub(super) async fn models(State(app): State<OpenCode>, Directory(at): Directory) -> JsonResult {
    let providers = app.engine.catalog(&at)?.providers();
    Ok(located(&at, Vec::from_iter(providers.iter().flat_map(|provider| &provider.models).map(model))))
}

pub(super) async fn default_model(State(app): State<OpenCode>, Directory(at): Directory) -> JsonResult {
    let catalog = app.engine.catalog(&at)?;
    Ok(located(
        &at,
        catalog.default_model().into_iter().flat_map(|id| catalog.describe(&id)).next().map(|it| model(&it)),
    ))
}

/// The schema demands limits, and takes zero for unknown.
fn model(model: &ModelInfo) -> Value {
    let price = model.price.map(
        |it| json!({"input": it.input, "output": it.output, "cache": {"read": it.cache_read, "write": it.cache_write}}),
    );
    let input: &[_] = if model.takes_images == Some(false) { &["text"] } else { &["text", "image", "pdf"] };
    let (context, output) = (model.context_tokens.unwrap_or(0), model.output_tokens.unwrap_or(0));
    json!({
        "id": model.id.name,
        "modelID": model.id.name,
        "providerID": model.id.provider,
        "name": model.name,
        "capabilities": {"tools": true, "input": input, "output": ["text"]},
        "variants": Vec::from_iter(model.variants.iter().map(|name| json!({"id": name}))),
        "cost": Vec::from_iter(price),
        "limit": without_nulls(json!({"context": context, "input": model.input_tokens, "output": output})),
        "time": {"released": 0},
        "status": "active",
        "enabled": true,
    })
}

pub(super) async fn providers(State(app): State<OpenCode>, Directory(at): Directory) -> JsonResult {
    let shape = |it: &ProviderInfo| json!({"id": it.id, "name": it.name, "activation": "enabled", "package": it.npm});
    Ok(located(&at, Vec::from_iter(app.engine.catalog(&at)?.providers().iter().map(shape))))
}

/// The providers that can be used, as connected. None has a method of signing in, which is `sprag auth`'s job.
pub(super) async fn integrations(State(app): State<OpenCode>, Directory(at): Directory) -> JsonResult {
    let shape = |it: &ProviderInfo| {
        let connection = json!({"type": "credential", "id": it.id, "label": "Set up in Sprag", "method": "external"});
        json!({"id": it.id, "name": it.name, "methods": [], "connections": [connection]})
    };
    Ok(located(&at, Vec::from_iter(app.engine.catalog(&at)?.providers().iter().map(shape))))
}

pub(super) async fn commands(State(app): State<OpenCode>, caller: Caller, Directory(at): Directory) -> JsonResult {
    let commands = app.engine.library(&at)?.commands.into_iter().filter(|it| it.source != CommandSource::Skill);
    let commands = commands.map(|it| without_nulls(json!({"name": it.name, "description": it.description})));
    let prompts = app.engine.mcp_prompts(&at, caller.principal).await?;
    let prompts = prompts.into_iter().map(|it| json!({"name": it.command, "description": it.description}));
    Ok(located(&at, Vec::from_iter(commands.chain(prompts))))
}

pub(super) async fn skills(State(app): State<OpenCode>, Directory(at): Directory) -> JsonResult {
    let skills = app.engine.library(&at)?.skills.into_iter().map(|it| {
        json!({"id": it.name, "name": it.name, "description": it.description, "path": it.path.to_string_lossy(), "content": it.content})
    });
    Ok(located(&at, Vec::from_iter(skills)))
}

pub(super) async fn mcp(State(app): State<OpenCode>, caller: Caller, Directory(at): Directory) -> JsonResult {
    let shape = |(name, status)| json!({"name": name, "status": mcp_status(status)});
    Ok(located(&at, Vec::from_iter(app.engine.mcp_status_for(&at, caller.principal).await?.into_iter().map(shape))))
}

pub(super) async fn switch_mcp<const IS_ON: bool>(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(at): Directory,
    Id(name): Id,
) -> Done {
    match app.engine.switch_mcp(&at, caller.principal.clone(), &name, IS_ON).await {
        Err(Error::NotFound(_)) => return Err(missing(MCP_SERVER)),
        switched => switched?,
    }
    app.announce(&at, &caller, "mcp.status.changed", json!({"server": name}));
    DONE
}
