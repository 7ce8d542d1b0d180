//! Tells the process's log, and whoever watches the engine, of each event that this process commits.

use std::sync::{Arc, OnceLock};

use sprag_core::{CallId, Event, Record, Session};

use crate::Engine;

type Watcher = Box<dyn Fn(&Session, &Record) + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Observer(Arc<OnceLock<Watcher>>);

impl Engine {
    /// Shows `watcher` each event that this engine adds to a session, once it is committed. The session is as of the
    /// end of that commit, and waits meanwhile. An engine keeps its first watcher.
    pub fn observe(&self, watcher: impl Fn(&Session, &Record) + Send + Sync + 'static) {
        self.0.observer.0.get_or_init(|| Box::new(watcher));
    }
}

impl Observer {
    pub(crate) fn notify(&self, session: &Session, records: &[Arc<Record>]) {
        for record in records {
            log(session, record);
            if let Some(watcher) = self.0.get() {
                watcher(session, record);
            }
        }
    }
}

fn log(session: &Session, record: &Record) {
    let id = &session.id;
    match &record.event {
        Event::TurnStarted { message } => tracing::info!(session = %id, turn = %message, "turn started"),
        Event::TurnResumed { message, .. } => tracing::info!(session = %id, turn = %message, "turn resumed"),
        Event::StepStarted { step, model, author } => {
            tracing::debug!(session = %id, %step, %model, ?author, "step started");
        }
        Event::StepFinished { step, reply, .. } => {
            tracing::debug!(session = %id, %step, stop = ?reply.stop, tokens = reply.usage.total(), "step finished");
        }
        Event::CallStarted { call, .. } => {
            tracing::info!(session = %id, %call, "call started: {}", title(session, call).unwrap_or_default());
        }
        Event::CallFinished { call, outcome } => {
            tracing::info!(session = %id, %call, status = ?outcome.status, "call finished");
        }
        _ => {}
    }
}

fn title(session: &Session, call: &CallId) -> Option<String> {
    let call = session.current_turn()?.open_call(call)?;
    Some(format!("{} {}", call.tool, sprag_tools::title_of(&call.tool, &call.arguments).unwrap_or_default()))
}
