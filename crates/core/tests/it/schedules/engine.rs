//! A stand-in for the engine, which stops at every durable boundary so that anything can come between two of them.

use std::sync::LazyLock;

use sprag_core::*;

use super::model::Attempt;
use super::world::World;

/// A call's arguments name the rule that it falls under.
pub(super) const ALLOWED: &str = r#"{"is": "allowed"}"#;
pub(super) const ASKED: &str = r#"{"is": "asked"}"#;
pub(super) const DENIED: &str = r#"{"is": "denied"}"#;

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let rules = [Rule::new("*", ASKED, Action::Ask), Rule::new("*", DENIED, Action::Deny)];
    Policy::new(Mode::Build, Baseline::Trusting, rules)
});

/// What a crash loses.
#[derive(Default)]
pub(super) struct Engine {
    /// Decided a moment ago, so people may have changed the session since.
    decided: Option<Next>,
    pub(super) attempt: Option<Attempt>,
    /// External calls whose start this process has recorded, and then those of them that it has sent.
    pub(super) unsent: Vec<CallId>,
    sent: Vec<CallId>,
}

pub(super) fn kind_of(tool: &str) -> Option<ToolKind> {
    match tool {
        "fetch" => Some(ToolKind::Network),
        "question" => Some(ToolKind::Internal),
        _ => crate::log::kind_of(tool),
    }
}

impl World {
    pub(super) fn process(&mut self) -> &mut Engine {
        self.engine.as_mut().unwrap()
    }

    pub(super) fn step_engine(&mut self) {
        if self.process().attempt.is_some() {
            return self.stream();
        }
        if let Some(next) = self.process().decided.take() {
            self.perform(next);
        }
        if self.process().attempt.is_none() {
            let next = next_step(&self.log.session, kind_of, &ModelFacts::default(), None);
            self.process().decided = Some(next).filter(|next| *next != Next::Idle);
        }
    }

    fn perform(&mut self, next: Next) {
        match next {
            Next::Idle | Next::HandOver | Next::FallBack(..) | Next::StopJobs => unreachable!("{next:?}"),
            Next::ApplyRewind => self.apply_rewind(),
            Next::StartTurn => self.commit([Event::TurnStarted { message: self.log.turn().id().clone() }]),
            Next::Propose(author) => self.propose(author),
            Next::CallModel { .. } => self.call_model(),
            Next::Compact(_) => self.compact(),
            Next::CheckAnswer if self.rng.bool() => self.commit([Event::AnswerAccepted { value: 1.into() }]),
            Next::CheckAnswer => self.perform(Next::Correct(Correction { cause: Cause::Schema, text: "no".into() })),
            Next::Correct(correction) => {
                let step = self.log.turn().steps.last().unwrap().id.clone();
                self.commit([Event::AnswerRejected { step, correction }]);
            }
            Next::Authorize(call) => self.authorize(&call),
            Next::AwaitAnswer(_) => self.expire(),
            Next::Run(calls) => self.run(&calls, false),
            Next::Stop(calls) => self.run(&calls, true),
            Next::FinishTurn(ending) => self.finish_turn(ending),
        }
    }

    pub(super) fn commit_unless_ending(&mut self, events: impl IntoIterator<Item = Event>) {
        if self.log.turn().pending_ending.is_none() {
            self.commit(events);
        }
    }

    pub(super) fn finish_turn(&mut self, ending: Ending) {
        assert!(!self.outside.has_processes(), "a command outlived its turn");
        let turn = self.log.turn();
        let is_steered = ending == Ending::Steered;
        self.observed.extend((is_steered && turn.open_calls().next().is_some()).then_some("preempted"));
        self.commit(if is_steered { self.log.session.finish_turn(turn.id(), ending) } else { turn.close(ending) });
        self.outside.forget();
    }

    fn propose(&mut self, author: Author) {
        let (step, model): (StepId, _) = (self.fresh_id(), self.log.turn().model().clone());
        let reply = Reply { blocks: vec![Block::Call(command())], ..Reply::default() };
        let started = Event::StepStarted { step: step.clone(), model, author };
        self.commit_unless_ending([started, Event::StepFinished { step, reply, cost_usd: Some(0.0) }]);
    }

    fn authorize(&mut self, id: &CallId) {
        if self.log.session.holds_calls_back() {
            return;
        }
        let call = self.log.turn().open_call(id).unwrap().clone();
        let finish = |status, text| Event::CallFinished { call: id.clone(), outcome: Outcome::new(status, text) };
        let Some(kind) = kind_of(&call.tool).filter(|_| [ALLOWED, ASKED, DENIED].contains(&&*call.arguments)) else {
            self.observed.push("malformed");
            return self.commit_unless_ending([finish(CallStatus::Failed, "malformed".into())]);
        };
        let mut needs = vec![Need::new(&call.tool, &call.arguments, &call.arguments)];
        needs.extend(self.log.turn().repetition_need(&call));
        let event = match (POLICY.judge(kind, &needs, &self.log.session.remembered), &call.state) {
            (Verdict::Deny(reason), _) => finish(CallStatus::Denied, reason),
            (Verdict::Ask(needs), CallState::Proposed) => Event::PermissionAsked(Request {
                id: self.fresh_id(),
                call: id.clone(),
                input_hash: call.input_hash(),
                needs,
                might_be_denied: false,
                changes: Vec::new(),
                diff: None,
                expires_at: self.log.now.plus(REQUEST_LIFETIME),
            }),
            _ => Event::CallStarted { call: id.clone(), intent: self.intend(id, kind) },
        };
        self.commit_unless_ending([event]);
    }

    fn intend(&mut self, call: &CallId, kind: ToolKind) -> Intent {
        match kind {
            ToolKind::Edit => {
                let change = |path: &&str| Change {
                    path: path.to_string(),
                    before: self.outside.version(path),
                    after: Version::File { content: ContentId(call.to_string()), mode: 0o644 },
                };
                let paths = &["a", "b", "c"][self.rng.usize(..2)..self.rng.usize(2..4)];
                Intent::Edit { changes: paths.iter().map(change).collect(), note: None }
            }
            ToolKind::Execute => Intent::Command {
                mark: None,
                journaled: Some(true),
                untracked: false,
                stashes: Vec::new(),
                branch: None,
                job: None,
                grants: Default::default(),
            },
            ToolKind::Network => {
                self.process().unsent.push(call.clone());
                Intent::External
            }
            ToolKind::Internal => {
                let expires_at = self.log.now.plus(REQUEST_LIFETIME);
                Intent::Question { id: self.fresh_id(), questions: Vec::new(), expires_at }
            }
            ToolKind::Read | ToolKind::Delegate => Intent::Read { path: ".".into() },
        }
    }

    /// Acts, or records the result; never both.
    fn run(&mut self, calls: &[CallId], stops: bool) {
        let call = self.rng.choice(calls).unwrap();
        let done = || Outcome::new(CallStatus::Completed, call.as_str());
        let engine = self.engine.as_mut().unwrap();
        let outcome = match self.log.turn().open_call(call).and_then(Call::running).unwrap() {
            Intent::Edit { changes, .. } if self.outside.rename(changes) => return self.outside.act(call),
            Intent::Edit { changes, .. } => {
                Outcome { files: FileChanges { changes: changes.clone(), ..FileChanges::default() }, ..done() }
            }
            Intent::Command { .. } => match self.outside.command(call, stops) {
                Some(outcome) => {
                    Outcome { detail: Exit { code: Some(self.rng.i32(0..2)), check: None }.into(), ..outcome }
                }
                None => return self.outside.advance(),
            },
            Intent::External if engine.unsent.contains(call) => {
                engine.unsent.retain(|other| other != call);
                engine.sent.push(call.clone());
                return self.outside.act(call);
            }
            Intent::External if !engine.sent.contains(call) => Outcome::unknown(),
            _ => done(),
        };
        self.commit([Event::CallFinished { call: call.clone(), outcome }]);
    }

    fn expire(&mut self) {
        let is_late = |call: &&Call| call.waits_until().is_some_and(|expiry| expiry <= self.log.now);
        let Some(call) = self.log.turn().open_calls().find(is_late) else { return };
        self.observed.push("expiry");
        self.commit(match &call.state {
            CallState::Asking(request) => request.close(Answer::Expired),
            _ => vec![Event::CallFinished { call: call.id.clone(), outcome: Outcome::new(CallStatus::Failed, "late") }],
        });
    }

    fn apply_rewind(&mut self) {
        let changes = self.log.session.rewinding.clone().unwrap().changes;
        let is_untouched = changes.iter().all(|change| self.outside.version(&change.path) == change.before);
        let refusal =
            (is_untouched && self.one_in(8)).then(|| RewindRefusal { message: "no".into(), files: Vec::new() });
        if refusal.is_some() || !self.outside.rename(&changes) {
            self.commit([Event::RewindFinished { refusal }]);
            self.acknowledge();
        }
    }
}

/// What a user or a contract runs.
pub(super) fn command() -> Proposal {
    Proposal { wire_id: String::new(), tool: "bash".into(), arguments: ALLOWED.into(), replay: None }
}
