//! Decides when work that has ended in the background starts a turn in an idle session.

use serde::{Deserialize, Serialize};

use crate::{Delivery, Ending, JobPolicy, Message, MessageId, MessageKind, MessageOptions, Session, Turn};

/// How many turns hooks can start without a message from a person. A hook that always objects would never stop.
const MAX_HOOK_WAKES: usize = 8;

/// What has made Sprag write a message of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WakeCause {
    Job(u32),
    Hook,
}

impl Session {
    /// Whether a turn may have to be started, now or later, without anybody sending a message.
    pub(crate) fn may_wake(&self) -> bool {
        self.running_jobs().any(|job| job.policy == JobPolicy::Wake)
            || self.hooks_to_watch().next().is_some()
            || self.reason_to_wake().is_some()
    }

    /// Why a turn is to start now, and the turn that it follows.
    fn reason_to_wake(&self) -> Option<(WakeCause, &Turn)> {
        let last = self.turns.iter().rfind(|turn| turn.message.kind.asks_model())?;
        // A message that came after the news has had its chance, so the same news never starts two turns.
        let by_job = self.latest_waking_job().filter(|(_, seq)| last.accepted_seq < *seq);
        let by_hook = || {
            let causes = self.turns.iter().rev().map_while(|turn| turn.message.options.woken_by);
            self.hook_reports_in_effect().any(|report| report.wakes && last.accepted_seq < report.seq)
                && self.job_policy(last) == JobPolicy::Wake
                && causes.filter(|cause| *cause == WakeCause::Hook).count() < MAX_HOOK_WAKES
        };
        let cause = by_job.map(|(id, _)| WakeCause::Job(id)).or_else(|| by_hook().then_some(WakeCause::Hook))?;
        // A new turn would close a held one, and would make a redo impossible.
        let is_idle = self.current_turn().is_none() && self.rewinding.is_none() && self.undos.is_empty();
        let may_follow = last.ending == Some(Ending::Answered) && last.message.kind != MessageKind::Hosted;
        (is_idle && may_follow).then_some((cause, last))
    }

    /// The message that wakes the session, if one is called for. It goes on under the terms of the last turn, with what
    /// that has left of its budget.
    pub fn wake_message(&self, id: MessageId, delivery: Delivery) -> Option<Message> {
        let (cause, last) = self.reason_to_wake()?;
        let MessageOptions { agent, variant, system, temperature, .. } = last.message.options.clone();
        let woken_by = Some(cause);
        Some(Message {
            id,
            kind: MessageKind::Prompt,
            text: match cause {
                WakeCause::Job(job) => format!("[Job {job} has ended]"),
                WakeCause::Hook => "[A hook has news]".into(),
            },
            mode: self.mode,
            model: last.message.model.clone(),
            delivery,
            limits: last.unspent(),
            options: MessageOptions { agent, variant, system, temperature, woken_by, ..MessageOptions::default() },
            user_call: None,
            command: None,
            rules: None,
            route: last.message.route.clone(),
        })
    }
}
