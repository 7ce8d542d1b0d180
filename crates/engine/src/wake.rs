//! Starts a turn in an idle session, when a job or a hook has news for the model.

use std::sync::atomic::Ordering;

use sprag_core::{Delivery, Event, MessageId, Session};

use crate::{Error, SessionHandle, clock};

impl SessionHandle {
    /// Waits for the running turns to end, unless one of them takes the news first. Safe to repeat, in any process.
    pub(crate) async fn wake(&self, has_news: impl Fn(&Session) -> bool) -> Result<(), Error> {
        // A server finishes the turn by itself; anywhere else somebody is watching.
        let is_server = self.engine.0.recovers_work.load(Ordering::Relaxed);
        let delivery = if is_server { Delivery::Acknowledged } else { Delivery::Awaited };
        let wake = move |session: &Session| session.wake_message(MessageId::new(clock::id_seed()), delivery);
        let needs_waking = |it: &Session| (!it.has_work() || !has_news(it)).then(|| wake(it).is_some());
        if !self.log().until(needs_waking).await? {
            return Ok(());
        }
        self.submit(move |session| Ok(Vec::from_iter(wake(session).map(|it| Event::MessageAccepted(it.into()))))).await
    }
}
