//! Making, changing, interrupting and deleting a session.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sprag_core::{
    Action, AgentChoice, Amendment, Baseline, Millis, Mode, ModelChoice, ModelId, Rule, Session, SessionId,
    permission_of,
};
use sprag_engine::{Error, NewSession, SessionHandle, find_agent};
use sprag_opencode::OpenCode;
use sprag_opencode::shared::Directory;
use sprag_server::{ApiError, Body, Caller, JsonResult, Params, Target};

use super::{DONE, Done, data};
use crate::shape;

pub(super) async fn info(app: &OpenCode, session: &SessionHandle) -> JsonResult {
    let mut info = app.inspect(session, shape::session_info).await?;
    if let Some(revert) = shape::revert(session).await? {
        info["revert"] = revert;
    }
    Ok(data(info))
}

#[derive(Deserialize)]
struct ModelRef {
    #[serde(rename = "providerID")]
    provider: String,
    id: String,
    variant: Option<String>,
}

impl From<ModelRef> for ModelChoice {
    fn from(ModelRef { provider, id, variant }: ModelRef) -> Self {
        Self { id: ModelId { provider, name: id }, variant: variant.filter(|variant| variant != "default") }
    }
}

#[derive(Deserialize)]
struct PermissionRule {
    action: String,
    resource: String,
    effect: Action,
}

#[derive(Deserialize)]
pub(super) struct Amend {
    title: Option<String>,
    metadata: Option<Map<String, Value>>,
    permissions: Option<Vec<PermissionRule>>,
    archived: Option<bool>,
}

impl From<Amend> for Amendment {
    fn from(Amend { title, metadata, permissions, archived }: Amend) -> Self {
        let rule = |it: PermissionRule| Rule::new(permission_of(shape::own_name(&it.action)), it.resource, it.effect);
        let archived_at = archived.map(|is_archived| if is_archived { sprag_engine::now() } else { Millis(0) });
        Self {
            title,
            metadata,
            rules: permissions.into_iter().flatten().map(rule).collect(),
            archived_at,
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Create {
    id: Option<SessionId>,
    #[serde(rename = "parentID")]
    parent: Option<String>,
    agent: Option<String>,
    model: Option<ModelRef>,
    location: Option<Location>,
    #[serde(flatten)]
    amend: Amend,
}

#[derive(Deserialize)]
struct Location {
    directory: String,
}

pub(super) async fn create(
    State(app): State<OpenCode>,
    caller: Caller,
    Directory(directory): Directory,
    Body(body): Body<Create>,
) -> JsonResult {
    if body.id.as_ref().is_some_and(|id| !id.as_str().starts_with("ses")) {
        return Err(ApiError::invalid("id: a session's id starts with `ses`"));
    }
    let parent = match &body.parent {
        Some(parent) => Some(caller.session(&app.engine, parent).await?),
        None => None,
    };
    let named = body.location.map(|it| it.directory).or(parent.as_ref().map(|parent| parent.directory().into()));
    let project = app.engine.open_project(&app.server.directory.join(named.unwrap_or(directory))).await?;
    app.server.warn_once(&project.path);
    let agent = body.agent.map(|name| agent_choice(&app, &project.path, &name)).transpose()?;
    let mut amendment = Amendment { model: body.model.map(Into::into), ..body.amend.into() };
    let new = NewSession {
        id: body.id,
        mode: agent.as_ref().map_or(Mode::Build, |agent| agent.mode),
        agent: agent.map(|agent| agent.name),
        model: amendment.model.as_ref().map(|model| model.id.clone()),
        baseline: Baseline::Trusting,
        rules: std::mem::take(&mut amendment.rules),
        principal: caller.principal.clone(),
        interactive: true,
        parent: parent.map(|parent| parent.id().clone()),
        amendment,
        ..NewSession::default()
    };
    let created = app.engine.create_session(&project.id, new).await?;
    // The id may be that of a session which exists, and is somebody else's.
    info(&app, &caller.session(&app.engine, created.id().as_str()).await?).await
}

pub(super) async fn get(State(app): State<OpenCode>, target: Target) -> JsonResult {
    info(&app, &target.session().await?).await
}

pub(super) async fn amend(target: Target, Body(body): Body<Amend>) -> Done {
    let (session, replaces_rules) = (target.session().await?, body.permissions.is_some());
    let amendment = Amendment::from(body);
    let drops_rule = |session: &Session| session.setup.rules.iter().any(|rule| !amendment.rules.contains(rule));
    if replaces_rules && session.inspect(drops_rule).await? {
        return Err(ApiError::invalid("a session's rules cannot be removed; keep them, and add one that overrides"));
    }
    session.amend(amendment).await?;
    DONE
}

pub(super) async fn delete(State(app): State<OpenCode>, target: Target) -> Done {
    app.delete(&target.session().await?).await?;
    DONE
}

fn agent_choice(app: &OpenCode, directory: &str, name: &str) -> Result<AgentChoice, Error> {
    let library = app.engine.library(directory)?;
    let agent = find_agent(&library, name)?;
    Ok(AgentChoice { name: agent.name.clone(), mode: if agent.plan { Mode::Plan } else { Mode::Build } })
}

#[derive(Deserialize)]
pub(super) struct ChooseAgent {
    agent: String,
}

pub(super) async fn choose_agent(State(app): State<OpenCode>, target: Target, Body(body): Body<ChooseAgent>) -> Done {
    let session = target.session().await?;
    let choice = agent_choice(&app, session.directory(), &body.agent)?;
    if session.inspect(|it| it.agent.as_ref() != Some(&choice.name) || it.mode != choice.mode).await? {
        session.amend(Amendment { agent: Some(choice), ..Amendment::default() }).await?;
    }
    DONE
}

#[derive(Deserialize)]
pub(super) struct ChooseModel {
    model: ModelRef,
}

/// The TUI calls this before every prompt.
pub(super) async fn choose_model(State(app): State<OpenCode>, target: Target, Body(body): Body<ChooseModel>) -> Done {
    let (session, choice) = (target.session().await?, ModelChoice::from(body.model));
    if session.inspect(|it| it.model.as_ref() != Some(&choice.id) || it.variant != choice.variant).await? {
        app.engine.choose_model(session.directory(), Some(choice.id.clone()))?;
        session.amend(Amendment { model: Some(choice), ..Amendment::default() }).await?;
    }
    DONE
}

#[derive(Deserialize)]
pub(super) struct Interrupt {
    /// The messages that are waiting go on.
    resume: Option<bool>,
}

/// As in OpenCode, jobs go on.
pub(super) async fn interrupt(
    State(app): State<OpenCode>,
    target: Target,
    Params(how): Params<Interrupt>,
) -> JsonResult {
    let (session, most) = (target.session().await?, if how.resume == Some(true) { 1 } else { usize::MAX });
    let turns = session.inspect(|it| Vec::from_iter(it.open_turns().take(most).map(|turn| turn.id().clone()))).await?;
    // The last first, or the end of one would start the next.
    for turn in turns.iter().rev() {
        session.cancel_turn(turn).await?;
    }
    app.flush().await?;
    Ok(Json(json!({"interrupted": !turns.is_empty()})))
}

pub(super) async fn wait(State(app): State<OpenCode>, target: Target) -> Done {
    let session = target.session().await?;
    let last_due = |it: &Session| it.turns.iter().rfind(|turn| turn.is_due()).map(|turn| turn.id().clone());
    let mut held = None;
    while let Some(turn) = session.inspect(last_due).await? {
        match session.wait(&turn).await {
            // It has been held, which leaves the session at rest. If it is due all the same, the server is stopping.
            Err(Error::Interrupted(_)) if held.replace(turn.clone()).as_ref() != Some(&turn) => {}
            waited => drop(waited?),
        }
    }
    app.flush().await?;
    DONE
}
