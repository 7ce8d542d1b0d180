//! Applies hooks' verdicts to a session.

use std::collections::BTreeMap;

use super::{HookEvent, HookReport, HookTrigger, HookVerdict, StartedHooks};
use crate::job::MAX_NEWS_AGE;
use crate::{Author, Call, CallId, CallState, Cause, Ending, Event, Failure, Millis, Outcome, Session, Turn};

impl Session {
    /// Called for each event, once the rest of the session has it.
    pub(crate) fn fold_hooks(&mut self, event: &Event, at: Millis) {
        match event {
            // A failed turn can be resumed until the next one starts, and must then find its verdicts.
            Event::TurnStarted { .. } => self.hooks.retain(|it| it.trigger.is_async && it.verdict.is_none()),
            Event::HooksStarted { trigger, runs } => {
                self.hooks.push(StartedHooks { trigger: trigger.clone(), runs: runs.clone(), verdict: None });
            }
            Event::HooksFinished { trigger, verdict } => {
                if let Some(started) = self.hooks.iter_mut().rfind(|it| it.trigger.id == trigger.id) {
                    started.verdict = Some((**verdict).clone());
                }
                let is_meant = |turn: &&mut Turn| turn.is_open() && Some(turn.id()) == trigger.message.as_ref();
                if trigger.is_async {
                    let report = self.report_of(trigger, verdict, at);
                    self.hook_reports.extend(report);
                } else if let Some(turn) = self.turns.iter_mut().rfind(is_meant) {
                    apply(turn, trigger, verdict);
                }
            }
            Event::CallFinished { call, .. } if !self.hooks.is_empty() => {
                let notes: String = self.verdicts_on(call).filter_map(|it| it.context.as_deref()).map(note).collect();
                let turn = self.current_turn_mut();
                if let Some(outcome) = turn.and_then(|turn| call_mut(turn, call)).and_then(outcome_mut) {
                    outcome.text += &notes;
                }
            }
            Event::RewindFinished { refusal: None } => self.hook_reports = self.reports_after_rewind(),
            _ if self.hook_reports.is_empty() => {}
            // As for jobs, the reports are fixed with the step. Those of undone turns are forgotten.
            Event::StepStarted { author: Author::Model, .. } => {
                let reports: Vec<_> = self.hook_reports_in_effect().cloned().collect();
                if let Some(step) = self.current_turn_mut().and_then(|it| it.steps.last_mut()) {
                    step.hook_reports.clone_from(&reports);
                }
                self.hook_reports = reports;
            }
            Event::StepFinished { .. } => {
                if let Some(step) =
                    self.turns[self.queue_start..].iter().find(|it| it.is_open()).and_then(|it| it.steps.last())
                {
                    self.hook_reports.retain(|report| !step.hook_reports.contains(report));
                }
            }
            _ => {}
        }
        if let Some(task) = &mut self.task {
            task.is_notifying = self.hooks.iter().any(StartedHooks::is_open_notification);
            task.hook_warning = match event {
                Event::HooksFinished { verdict, .. } => verdict.warnings.last().cloned().or(task.hook_warning.take()),
                Event::MessageAccepted(_) => None,
                _ => task.hook_warning.take(),
            };
        }
    }

    /// The model may have had a report in a later turn than the hook's own, which is taken back without it.
    fn reports_after_rewind(&self) -> Vec<HookReport> {
        let given = self.turns.iter().flat_map(reports_given_in).map(|it| HookReport { wakes: false, ..it.clone() });
        let mut owed: BTreeMap<_, _> = given.chain(self.hook_reports.clone()).map(|it| (it.seq, it)).collect();
        for report in self.turns_in_effect().flat_map(reports_given_in) {
            owed.remove(&report.seq);
        }
        owed.into_values().collect()
    }

    fn report_of(&self, trigger: &HookTrigger, verdict: &HookVerdict, at: Millis) -> Option<HookReport> {
        let notes: String = verdict.block.iter().chain(&verdict.context).map(|text| note(text)).collect();
        Some(HookReport {
            wakes: verdict.block.is_some() && at.since(self.updated_at) < MAX_NEWS_AGE,
            seq: self.seq + 1,
            text: notes.strip_prefix('\n')?.into(),
            turn: trigger.message.clone()?,
        })
    }
}

fn reports_given_in(turn: &Turn) -> impl Iterator<Item = &HookReport> {
    turn.steps.iter().filter(|step| step.reply.is_some()).flat_map(|step| &step.hook_reports)
}

fn apply(turn: &mut Turn, trigger: &HookTrigger, verdict: &HookVerdict) {
    let refused = verdict.block.as_ref().filter(|_| trigger.event == HookEvent::UserPromptSubmit);
    let refused = refused.map(|why| format!("a hook refused the message: {why}"));
    if let Some(message) = refused.or(verdict.stop.as_ref().map(|why| format!("a hook stopped the turn: {why}"))) {
        turn.pending_ending.get_or_insert(Ending::Failed(Failure::new(Cause::Hook, message)));
    }
    let context = verdict.context.as_deref().map(note);
    if !turn.is_started() {
        turn.message.options.notes.extend(context.map(|note| note.trim_start().into()));
    } else if let Some(call) = trigger.call.as_ref().and_then(|id| call_mut(turn, id)) {
        if let Some(arguments) = &verdict.arguments {
            call.arguments.clone_from(arguments);
        }
        if let Some(outcome) = outcome_mut(call) {
            outcome.text.extend(verdict.block.as_deref().map(note).into_iter().chain(context));
            add_changes(outcome, verdict);
        }
    } else if let Some(compaction) = turn.steps.last_mut().and_then(|step| step.compaction.as_mut()) {
        compaction.note.extend(context);
    }
}

fn add_changes(outcome: &mut Outcome, verdict: &HookVerdict) {
    for later in &verdict.changes {
        let mut changes = outcome.files.changes.iter_mut();
        if let Some(change) = changes.rfind(|it| it.path == later.path && it.after == later.before) {
            change.after = later.after.clone();
            outcome.text += &format!("\n<note>A hook then changed {}.</note>", later.path);
        }
    }
}

fn note(text: &str) -> String {
    format!("\n<note>A hook says:\n{text}\n</note>")
}

fn call_mut<'a>(turn: &'a mut Turn, id: &CallId) -> Option<&'a mut Call> {
    turn.steps.last_mut()?.calls.iter_mut().find(|call| call.id == *id)
}

fn outcome_mut(call: &mut Call) -> Option<&mut Outcome> {
    if let CallState::Finished(outcome) = &mut call.state { Some(outcome) } else { None }
}
