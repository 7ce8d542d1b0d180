//! Copies a session's history into a new session.

use sprag_core::{
    Amendment, CallId, Ending, Event, Message, MessageId, Outcome, Session, SessionId, Setup, StepId, Turn,
};

use crate::{Error, SessionHandle, mint};

impl SessionHandle {
    /// A new session with the finished turns before `message`, or with all of them. Files are not touched.
    pub async fn fork(&self, message: Option<&MessageId>) -> Result<Self, Error> {
        let (setup, events) = self.inspect(|session| copy(session, message)).await?;
        self.engine.begin_session(&SessionId::new(mint::seed()), setup, events).await
    }
}

fn copy(session: &Session, end: Option<&MessageId>) -> (Setup, Vec<Event>) {
    let title = Some(format!("{} (fork)", session.summary().title));
    let mut events = vec![Event::SessionAmended(Amendment { title, ..Amendment::default() })];
    for turn in session.turns_in_effect().take_while(|turn| Some(turn.id()) != end) {
        events.extend(replay(turn).into_iter().flatten());
    }
    (Setup { lineage: None, remembered: session.remembered.clone(), ..session.setup.clone() }, events)
}

/// The shortest log that gives a finished turn, under new ids.
fn replay(turn: &Turn) -> Option<Vec<Event>> {
    // In the copy no turn is waiting to take over.
    let ending = turn.ending.clone().map(|ending| if ending == Ending::Steered { Ending::Answered } else { ending });
    let (ending, message) = (ending?, MessageId::new(mint::seed()));
    let accepted = Event::MessageAccepted(Box::new(Message { id: message.clone(), ..turn.message.clone() }));
    let mut events = vec![accepted, Event::TurnStarted { message: message.clone() }];
    for old in &turn.steps {
        let (Some(reply), step) = (old.reply.clone(), StepId::new(mint::seed())) else { continue };
        events.push(Event::StepStarted { step: step.clone(), model: old.model.clone(), author: old.author });
        events.push(Event::StepFinished { step: step.clone(), reply, cost_usd: old.cost_usd });
        events.extend(old.compaction.clone().map(Event::Compacted));
        for (ordinal, call) in old.calls.iter().enumerate() {
            let started = |intent| Event::CallStarted { call: CallId::of(&step, ordinal), intent };
            events.extend(call.intent.clone().map(started));
            // Artifacts stay with the session that made them.
            let outcome = Outcome { output_artifact: None, patch_artifact: None, ..call.outcome()?.clone() };
            events.push(Event::CallFinished { call: CallId::of(&step, ordinal), outcome });
        }
        events.extend(old.correction.clone().map(|correction| Event::AnswerRejected { step, correction }));
    }
    events.extend(turn.structured.clone().map(|value| Event::AnswerAccepted { value }));
    events.push(Event::TurnFinished { message, ending });
    Some(events)
}
