//! Record, act, record: the one path that every tool call takes.

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde_json::json;
use sprag_core::{
    Author, Call, CallId, CallStatus, Event, Intent, Live, MASK, MaskStream, Next, Outcome, Permit, Session,
    ToolDetail, next_step,
};
use sprag_tools::kind_of;
use tokio_util::sync::CancellationToken;

use crate::call_secrets::CallSecrets;
use crate::subagent::Subagent;
use crate::turn_config::TurnConfig;
use crate::turn_log::TurnLog;
use crate::{Error, SessionHandle, authorize, hand_over, model_call, secrets};

/// How many reads, or subagents, of one step run at once.
const MAX_PARALLEL_CALLS: usize = 8;

const COMMAND_NOT_STORED: &str = "echo 'Not run: it held a secret, which was not stored. Type it again.' >&2; false";

pub(crate) struct Calls<'a> {
    session: &'a SessionHandle,
    log: TurnLog<'a>,
    config: &'a TurnConfig,
    /// The external calls whose start this run has recorded, and which it has not sent yet.
    unsent: Mutex<Vec<CallId>>,
}

impl<'a> Calls<'a> {
    pub(crate) fn new(session: &'a SessionHandle, log: TurnLog<'a>, config: &'a TurnConfig) -> Self {
        Self { session, log, config, unsent: Mutex::default() }
    }

    /// Starts the call, asks about it, or refuses it.
    pub(crate) async fn authorize(&self, id: &CallId) -> Result<(), Error> {
        let events = authorize::decide(self.session, self.log, &self.config.tools, id).await?;
        let is_external =
            |it: &Event| matches!(it, Event::CallStarted { intent: Intent::External | Intent::Fetch { .. }, .. });
        if events.iter().any(is_external) {
            self.unsent.lock().push(id.clone());
        }
        self.log.record_unless_ending(events).await
    }

    /// Ends started calls at once, and records what they did.
    pub(crate) async fn stop(&self, ids: &[CallId]) -> Result<(), Error> {
        let cancelled = CancellationToken::new();
        cancelled.cancel();
        self.run(ids, &cancelled).await
    }

    pub(crate) async fn run(&self, ids: &[CallId], cancel: &CancellationToken) -> Result<(), Error> {
        for batch in ids.chunks(MAX_PARALLEL_CALLS) {
            try_join_all(batch.iter().map(|id| self.run_call(id, cancel))).await?;
        }
        Ok(())
    }

    async fn run_call(&self, id: &CallId, cancel: &CancellationToken) -> Result<(), Error> {
        let (engine, log, config, tools) = (&self.session.engine, self.log, self.config, &self.config.tools);
        let Some(mut call) = log.inspect(|_, turn| turn.open_call(id).cloned()).await? else { return Ok(()) };
        self.restore_typed(&mut call);
        let Some(permit) = Permit::of(&call) else { return Ok(()) };
        let mut live = MaskStream::default();
        let mut on_output = |piece: &str| {
            // The command may have just written the `.env` file that it prints.
            live.set_mask(tools.mask());
            let text = live.push_str(piece);
            if !text.is_empty() {
                engine.0.store.publish(self.session.id(), Live::CallOutput { call: id.clone(), text });
            }
        };
        // A failed tool is reported to the model. Only a failed log stops the turn.
        let mut outcome = match permit.intent() {
            Intent::Task { session, agent, title, prompt } => {
                Box::pin(Subagent { engine, parent: log, config, call: id, session, agent, title, prompt }.run(cancel))
                    .await?
            }
            Intent::External | Intent::Fetch { .. } if !self.take_unsent(id) => Outcome::unknown(),
            // An MCP server that has not started yet, or has died, would start from the changed file.
            _ if kind_of(&call.tool).is_none()
                && let Err(changed) = config.settings.check_servers() =>
            {
                Outcome::new(CallStatus::Failed, format!("Not run: {changed}."))
            }
            Intent::Host { mark } => hand_over::abandon(tools, mark.clone()).await,
            _ => tools.run(permit, &mut on_output, cancel).await,
        };
        self.add_instructions(&mut outcome).await?;
        CallSecrets { log: &log, tools, env: engine.env() }.watch_named_files(&call);
        for artifact in outcome.artifacts() {
            secrets::hide_in_file(&tools.mask(), &self.session.artifact_path(artifact)).await;
        }
        let event = call.close(outcome);
        log.record_with_next(|_| Ok(vec![event.clone()]), |session| self.step_if_certain(session)).await
    }

    /// The start of the next step, if that is a model request. Sharing a commit with the call's result saves a write.
    fn step_if_certain(&self, session: &Session) -> Option<Event> {
        let follows_model = self.log.turn(session).ok()?.steps.last()?.author == Author::Model;
        let is_next =
            follows_model && matches!(next_step(session, kind_of, &self.config.facts, None), Next::CallModel { .. });
        is_next.then(|| model_call::step_start(&self.config.model))
    }

    /// A command that the user typed is stored masked, and only the process that took it has the original.
    fn restore_typed(&self, call: &mut Call) {
        let is_typed = self.log.message.user_call.as_ref().is_some_and(|typed| typed.arguments == call.arguments);
        if is_typed && call.tool == "bash" && call.arguments.contains(MASK) {
            let original = self.session.state.typed.lock().remove(&self.log.message.id);
            call.arguments = original.unwrap_or_else(|| json!({"command": COMMAND_NOT_STORED}).to_string());
        }
    }

    /// False for a call that an earlier run, or this one, may have sent.
    fn take_unsent(&self, id: &CallId) -> bool {
        self.unsent.lock().extract_if(.., |unsent| unsent == id).count() > 0
    }

    /// A subfolder's instructions come with the first file that is read there.
    async fn add_instructions(&self, outcome: &mut Outcome) -> Result<(), Error> {
        let root = self.session.engine.env().project_dir(self.config.tools.workspace.root());
        let ToolDetail::Read { seen, loaded } = &mut outcome.detail else { return Ok(()) };
        let file = root.join(&seen.path);
        for found in sprag_config::nested_instructions(root, &file, self.session.engine.env()) {
            let name = found.path.display().to_string();
            let is_known = self.log.lock().await?.outcomes_in_view().any(|earlier| earlier.loaded().contains(&name));
            if !is_known && found.path != file {
                outcome.text += &format!(
                    "\n<note>In this folder, follow these instructions from {name}:\n{}\n</note>",
                    found.text.trim()
                );
                loaded.push(name);
            }
        }
        Ok(())
    }
}
