//! Where a turn runs its hooks: before each of its steps, by what that step is and what the last one has left.

use std::collections::HashSet;

use parking_lot::Mutex;
use serde_json::json;
use sprag_core::{
    Author, CallId, Cause, Correction, Ending, Failure, HookEvent, HookRun, HookTrigger, HookVerdict, MessageKind,
    ModelFacts, Next, Session, Trigger, Turn, WakeCause, next_step,
};
use sprag_tools::{HookInput, HookOutput, ToolUse, kind_of};
use tokio_util::sync::CancellationToken;

use super::{SessionHooks, count_replies, only_warnings};
use crate::turn_config::TurnConfig;
use crate::turn_log::TurnLog;
use crate::{Error, SessionHandle};

/// How often Stop hooks can send one turn's answer back.
const MAX_STOP_BLOCKS: usize = 8;

pub(crate) struct TurnHooks<'a> {
    pub(super) hooks: SessionHooks,
    pub(super) log: TurnLog<'a>,
    pub(super) config: &'a TurnConfig,
    pub(super) cancel: &'a CancellationToken,
    /// The triggers that this run of the turn has dealt with.
    pub(super) seen: Mutex<HashSet<CallId>>,
}

impl<'a> TurnHooks<'a> {
    /// `None` if there are no hooks, now or in the turn's past.
    pub(crate) async fn new(
        session: &SessionHandle,
        log: TurnLog<'a>,
        config: &'a TurnConfig,
        cancel: &'a CancellationToken,
    ) -> Result<Option<Box<Self>>, Error> {
        let folded = log.lock().await?;
        if config.settings.hooks.all.is_empty() && folded.hooks.is_empty() {
            return Ok(None);
        }
        let hooks = SessionHooks::new(session, &config.settings, session.directory(), folded.setup.task.as_deref());
        // A process that has exited or died may have left some.
        let left = folded.hooks.iter().filter(|it| it.trigger.is_async && it.verdict.is_none());
        left.filter(|it| it.trigger.message.is_some()).for_each(|it| hooks.collect_in_background(it.trigger.clone()));
        Ok(Some(Box::new(Self { hooks, log, config, cancel, seen: Mutex::default() })))
    }

    /// Runs the hooks that are due, and returns the step to take. `None` if that has to be chosen again.
    pub(crate) async fn before(&self, next: Next, facts: &ModelFacts) -> Result<Option<Next>, Error> {
        let next = self.run_due(next, facts).await?;
        if let Some(Next::FinishTurn(ending)) = &next {
            self.notify_when_idle(ending).await?;
        }
        Ok(next)
    }

    async fn run_due(&self, next: Next, facts: &ModelFacts) -> Result<Option<Next>, Error> {
        if matches!(next, Next::Idle | Next::ApplyRewind) || self.is_ending().await? {
            return Ok(Some(next));
        }
        // A host owns the conversation, so only the guards of calls have a say in it.
        if self.log.message.kind == MessageKind::Hosted {
            let has_acted = next == Next::HandOver && self.before_hand_over().await?;
            return Ok((!has_acted).then_some(next));
        }
        self.notify_of_waits().await?;
        if self.after_calls().await? || self.after_compaction().await? {
            return Ok(None);
        }
        Ok(match next {
            Next::StartTurn if self.before_turn().await? => None,
            Next::Authorize(call) if self.before_call(&call).await? => None,
            Next::Compact(ref plan) => self.before_compaction(plan.trigger, facts).await?.or(Some(next)),
            Next::FinishTurn(Ending::Answered) if self.log.message.kind.asks_model() => self.before_answer().await?,
            next => Some(next),
        })
    }

    async fn is_ending(&self) -> Result<bool, Error> {
        self.log.inspect(|_, turn| turn.pending_ending.is_some() || turn.held).await
    }

    /// Returns whether any hook ran.
    async fn before_turn(&self) -> Result<bool, Error> {
        let message = self.log.message;
        if !message.kind.asks_model() {
            return Ok(false);
        }
        if let Some(names) = self.subagent_names().await? {
            return self.fire(HookEvent::SubagentStart, &message.id, HookInput::new(names, json!({}))).await;
        }
        let is_first = |session: &Session, _: &Turn| !session.turns_in_effect().any(|it| it.message.kind.asks_model());
        let is_first = self.log.inspect(is_first).await?;
        let was_open = self.hooks.note_open();
        let is_begun =
            self.log.lock().await?.started_hooks(&self.trigger(HookEvent::SessionStart, &message.id).id).is_some();
        let source = if is_first { "startup" } else { "resume" };
        let input = HookInput::new([source], json!({"source": source, "model": message.model}));
        if (is_first || !was_open || is_begun) && self.fire(HookEvent::SessionStart, &message.id, input).await? {
            return Ok(true);
        }
        // Sprag itself writes the messages that wake the session or correct a landing.
        let is_users =
            message.options.woken_by.is_none() && !self.log.inspect(|_, turn| turn.corrects_landing()).await?;
        let input = HookInput::new([""], json!({"prompt": message.text}));
        Ok(is_users && self.fire(HookEvent::UserPromptSubmit, &message.id, input).await?)
    }

    /// Returns what is to be done instead, if a hook refuses.
    async fn before_compaction(&self, why: Trigger, facts: &ModelFacts) -> Result<Option<Next>, Error> {
        let replies = self.log.inspect(|_, turn| count_replies(turn)).await?;
        let (subject, trigger) = (format!("{} {replies}", self.log.message.id), self.compaction_trigger());
        let input = HookInput::new([trigger], json!({"trigger": trigger, "custom_instructions": ""}));
        self.fire(HookEvent::PreCompact, &subject, input).await?;
        let (refusal, is_ending) = (self.refusal(HookEvent::PreCompact, &subject).await?, self.is_ending().await?);
        Ok(match refusal {
            None if !is_ending => None,
            Some(reason) if why != Trigger::NearLimit && !is_ending => {
                let failure = Failure::new(Cause::Hook, format!("a hook refused to compact the history: {reason}"));
                Some(Next::FinishTurn(Ending::Failed(failure)))
            }
            _ => {
                let facts = ModelFacts { auto_compacts: false, ..facts.clone() };
                Some(next_step(&*self.log.lock().await?, kind_of, &facts, None))
            }
        })
    }

    async fn after_compaction(&self) -> Result<bool, Error> {
        let summary = |_: &Session, turn: &Turn| {
            let step = turn.steps.last().filter(|step| step.compaction.is_some())?;
            Some((step.id.clone(), step.written(sprag_core::Channel::Text)))
        };
        let Some((step, summary)) = self.log.inspect(summary).await? else { return Ok(false) };
        let trigger = self.compaction_trigger();
        let compacted = HookInput::new([trigger], json!({"trigger": trigger, "compact_summary": summary}));
        let restarted = HookInput::new(["compact"], json!({"source": "compact"}));
        Ok(self.fire(HookEvent::PostCompact, &step, compacted).await?
            || (self.subagent_names().await?.is_none() && self.fire(HookEvent::SessionStart, &step, restarted).await?))
    }

    fn compaction_trigger(&self) -> &'static str {
        if self.log.message.kind == MessageKind::Compaction { "manual" } else { "auto" }
    }

    async fn before_answer(&self) -> Result<Option<Next>, Error> {
        let answer = |_: &Session, turn: &Turn| {
            let step = turn.steps.last().filter(|step| step.author != Author::User)?;
            Some((step.id.clone(), turn.answer(), turn.corrections(Cause::Hook)))
        };
        let finish = Some(Next::FinishTurn(Ending::Answered));
        let Some((step, answer, blocks)) = self.log.inspect(answer).await? else { return Ok(finish) };
        let names = self.subagent_names().await?;
        let event = if names.is_some() { HookEvent::SubagentStop } else { HookEvent::Stop };
        let is_active = blocks > 0 || self.log.message.options.woken_by == Some(WakeCause::Hook);
        let input = json!({"stop_hook_active": is_active, "last_assistant_message": answer});
        let trigger = self.trigger(event, &step);
        let judge = |_: &[HookRun], _: &[HookOutput], verdict: HookVerdict| match verdict {
            // The turn is over anyway, and to stop it outranks sending it back.
            HookVerdict { stop: Some(_), .. } => only_warnings(&trigger, HookVerdict { block: None, ..verdict }),
            HookVerdict { block: Some(_), .. } if blocks >= MAX_STOP_BLOCKS => {
                let mut verdict = only_warnings(&trigger, verdict);
                verdict.warnings.push(format!("hooks have sent the answer back {blocks} times, so the turn ends"));
                verdict
            }
            verdict => HookVerdict { context: None, ..verdict },
        };
        let inputs = vec![HookInput::new(names.unwrap_or_default(), input)];
        if self.is_due(&trigger).await? && self.run(&trigger, inputs, false, judge).await? {
            return Ok(None);
        }
        let Some(reason) = self.refusal(event, &step).await? else { return Ok(finish) };
        let text = format!("<note>A hook does not accept that you stop here: {reason}</note>");
        Ok(Some(Next::Correct(Correction { cause: Cause::Hook, text })))
    }

    /// `None` unless the session is a subagent's.
    async fn subagent_names(&self) -> Result<Option<Vec<String>>, Error> {
        let agent = &self.config.agent.name;
        let is_subagent = self.log.lock().await?.setup.lineage.is_some();
        Ok(is_subagent.then(|| vec![ToolUse::agent_type(agent).into(), agent.clone()]))
    }

    pub(super) fn trigger(&self, event: HookEvent, subject: impl std::fmt::Display) -> HookTrigger {
        HookTrigger { message: Some(self.log.message.id.clone()), ..HookTrigger::new(event, subject) }
    }

    async fn refusal(&self, event: HookEvent, subject: impl std::fmt::Display) -> Result<Option<String>, Error> {
        let id = self.trigger(event, subject).id;
        Ok(self.log.lock().await?.started_hooks(&id).and_then(|it| it.verdict.as_ref()?.block.clone()))
    }

    /// True the first time that it is asked, if the trigger has hooks, or had when it was first reached.
    pub(super) async fn is_due(&self, trigger: &HookTrigger) -> Result<bool, Error> {
        let is_new = self.seen.lock().insert(trigger.id.clone());
        let has_hooks = self.config.settings.hooks.has(trigger.event);
        Ok(is_new && (has_hooks || self.log.lock().await?.started_hooks(&trigger.id).is_some()))
    }

    /// For an event that is about no call. Returns whether a verdict was recorded.
    async fn fire(&self, event: HookEvent, subject: impl std::fmt::Display, input: HookInput) -> Result<bool, Error> {
        let trigger = self.trigger(event, subject);
        let judge = |_: &[HookRun], _: &[HookOutput], verdict: HookVerdict| match event {
            HookEvent::UserPromptSubmit => verdict,
            HookEvent::PreCompact => HookVerdict { context: None, ..verdict },
            _ => {
                let (context, stop) = (verdict.context.clone(), verdict.stop.clone());
                HookVerdict { context, stop, ..only_warnings(&trigger, HookVerdict { stop: None, ..verdict }) }
            }
        };
        Ok(self.is_due(&trigger).await? && self.run(&trigger, vec![input], false, judge).await?)
    }

    /// Runs the trigger's hooks, or joins them, and records what `judge` makes of their outputs and their joined
    /// verdict. Returns whether there was anything to record.
    pub(super) async fn run(
        &self,
        trigger: &HookTrigger,
        mut inputs: Vec<HookInput>,
        is_journaled: bool,
        judge: impl FnOnce(&[HookRun], &[HookOutput], HookVerdict) -> HookVerdict,
    ) -> Result<bool, Error> {
        let (hooks, tools) = (&self.hooks, &self.config.tools);
        for unawaited in [trigger.to_async(), trigger.to_waking()] {
            if !hooks.start(&unawaited, &mut inputs).await?.is_empty() {
                hooks.collect_in_background(unawaited);
            }
        }
        let runs = hooks.start(trigger, &mut inputs).await?;
        if runs.is_empty() {
            return Ok(false);
        }
        let journal = |run: &HookRun| is_journaled.then(|| tools.workspace.journal_target(tools.journal_of(&run.id)));
        let outputs = hooks.run_all(trigger, &runs, journal, Some(self), self.cancel).await;
        let mut verdict = judge(&runs, &outputs, HookOutput::join(&outputs));
        // That a cancel has interrupted them is no news.
        verdict.warnings.retain(|_| !self.cancel.is_cancelled());
        hooks.finish(trigger, &runs, verdict).await.map(|()| true)
    }
}
