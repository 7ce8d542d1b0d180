//! What a turn works with: its settings, agent, model, rules and tools.

use sprag_config::{Agent, Settings, Tuning};
use sprag_core::{Action, Baseline, Message, MessageKind, Mode, ModelFacts, Policy, Rule, Setup, Turn};
use sprag_providers::{Catalog, Model};
use sprag_tools::{Runner, ToolContext, Tools};

use crate::mcp::Attached;
use crate::{Error, SessionHandle};

/// A subagent this far below the root is not offered `task`.
const MAX_SUBAGENT_DEPTH: u32 = 4;

/// Read once, when the turn starts or resumes.
pub(crate) struct TurnConfig {
    pub(crate) settings: Settings,
    pub(crate) agent: Agent,
    pub(crate) catalog: Catalog,
    pub(crate) model: Model,
    pub(crate) facts: ModelFacts,
    pub(crate) tools: Tools,
    /// For a call that a hook allows, if that is not the tools' own.
    pub(crate) policy_after_allow: Option<Policy>,
}

impl TurnConfig {
    pub(crate) async fn load(session: &SessionHandle, message: &Message) -> Result<Self, Error> {
        let (engine, directory) = (&session.engine, session.directory());
        let workspace = engine.workspace(directory)?;
        let inherited = session.state.inherited.lock().as_deref().cloned();
        let mut settings = inherited.map_or_else(|| engine.settings(directory), Ok)?;
        if let Some(accepted) = session.log().lock().await?.turn(&message.id).and_then(|turn| turn.rules.as_ref()) {
            settings.narrow_to(accepted);
        }
        let attached = Attached::to(session).await?;
        let settings = attached.added_to(session, settings);
        let name = message.options.agent.as_deref().unwrap_or_default();
        let is_gone = || Error::setup(format!("the agent {name} is gone; put it back"));
        let agent = settings.library.agent(name).ok_or_else(is_gone)?.clone();
        let catalog = Catalog::new(&settings, engine.env());
        let tuning = Tuning {
            variant: message.options.variant.clone().or(agent.tuning.variant.clone()),
            temperature: message.options.temperature.or(agent.tuning.temperature),
            ..agent.tuning.clone()
        };
        let model = session.log().lock().await?.turn(&message.id).map_or(&message.model, Turn::model).clone();
        let model = catalog.resolve_tuned(&model, &tuning)?;
        let secrets = crate::secrets::gather(&catalog, &settings, engine.env());
        let unusable = out_of_reach(&session.log().lock().await?.setup, &settings, &model);
        let (policy, policy_after_allow) = {
            let session = session.log().lock().await?;
            let from = |baseline| {
                let under = |rules| policy(message.mode, baseline, &session.setup, rules, &unusable, &settings, &agent);
                let accepted = session.turn(&message.id).map(|turn| &*turn.session_rules);
                let accepted = accepted.filter(|rules| **rules != *session.setup.rules).map(under);
                accepted.into_iter().fold(under(&session.setup.rules), Policy::within)
            };
            let may_allow = session.setup.baseline != Baseline::Trusting && !settings.hooks.all.is_empty();
            (from(session.setup.baseline), may_allow.then(|| from(Baseline::Trusting)))
        };
        let withheld = withheld(&unusable, &agent);
        let task = session.log().lock().await?.setup.task.clone();
        let tools = Tools::new(ToolContext {
            session: session.id().clone(),
            runner: Runner::new(
                engine.0.shell.clone(),
                workspace.root(),
                settings.sandbox.clone(),
                secrets.clone(),
                engine.env(),
            )
            .for_task(task.as_deref()),
            workspace,
            worktree: sprag_git::worktree_of(directory.as_ref()).unwrap_or(directory.as_ref()).into(),
            is_read_only: agent.read_only && !policy.may_ever("edit"),
            policy,
            withheld,
            language_servers: engine.0.language_servers.clone(),
            lsp: settings.lsp.clone(),
            formatters: settings.formatters.clone(),
            library: settings.library.clone(),
            mcp: attached.hold(session, &settings, &secrets),
            takes_images: model.takes_images == Some(true),
            secrets,
            data_dir: engine.0.private_dir.clone(),
            artifact_dir: engine.0.store.artifact_dir(session.id()),
        });
        let facts = ModelFacts {
            window_tokens: model.context_tokens,
            input_tokens: model.input_tokens,
            cut_at_tokens: None,
            output_tokens: model.output_tokens,
            reserved_tokens: settings.compaction.reserved_tokens,
            // A host compacts its own history.
            auto_compacts: settings.compaction.auto && message.kind != MessageKind::Hosted,
            is_unpriced: model.price.is_none() && !model.may_state_cost,
            max_wait: settings.max_retry_wait,
            fallbacks: settings.fallback_models.iter().filter(|id| catalog.resolve(id).is_ok()).cloned().collect(),
        };
        Ok(Self { settings, agent, catalog, model, facts, tools, policy_after_allow })
    }
}

/// A tool, and the reason as a clause.
type Unusable = (&'static str, &'static str);

/// The tools that cannot work in this session.
fn out_of_reach(setup: &Setup, settings: &Settings, model: &Model) -> Vec<Unusable> {
    const OFFLINE: &str = "the setting `sandbox.network` keeps you off the network";
    let is_deepest = setup.lineage.as_ref().is_some_and(|lineage| lineage.depth >= MAX_SUBAGENT_DEPTH);
    let can_ask = setup.interactive || (setup.task.is_some() && setup.lineage.is_none());
    let tools = [
        (!can_ask).then_some(("question", "nobody is here to answer a question")),
        is_deepest.then_some(("task", "subagents cannot be nested any deeper")),
        (!settings.sandbox.network).then_some(("webfetch", OFFLINE)),
        (!settings.sandbox.network).then_some(("websearch", OFFLINE)),
        model.with_web_search().is_none().then_some(("websearch", "this model's provider offers no web search")),
    ];
    tools.into_iter().flatten().collect()
}

/// See [`ToolContext::withheld`].
fn withheld(unusable: &[Unusable], agent: &Agent) -> Vec<(String, String)> {
    let reason = |rule: &Rule| format!("the agent {} cannot use {}", agent.name, rule.permission);
    let of_agent = agent.built_in_rules.iter().map(|rule| (rule.permission.clone(), reason(rule)));
    unusable.iter().map(|&(tool, why)| (tool.into(), why.into())).chain(of_agent).collect()
}

fn policy(
    mode: Mode,
    baseline: Baseline,
    setup: &Setup,
    rules: &[Rule],
    unusable: &[Unusable],
    settings: &Settings,
    agent: &Agent,
) -> Policy {
    let out_of_reach = unusable.iter().map(|&(tool, _)| Rule::new(tool, "*", Action::Deny));
    let session: Vec<_> = rules.iter().cloned().chain(out_of_reach).collect();
    let policy = settings.policy(mode, baseline, agent, &session);
    // A blanket allow among the session's rules does not lift the restrictions of a subagent or a read-only agent.
    if setup.lineage.is_some() || agent.read_only {
        policy.with_ceiling([&*agent.built_in_rules, &agent.rules].concat())
    } else {
        policy
    }
}
