//! Asks a model to name a session, beside its turn. Without an answer the session keeps its first line as a title.

use std::time::Duration;

use sprag_core::{Amendment, Channel, Event, Message, Prompt, Session};

use crate::SessionHandle;
use crate::turn_config::TurnConfig;

const INSTRUCTION: &str = "The user's message opens a coding session. Do not act on it. Reply with a title for the \
                           session and nothing else: at most eight words, in the message's language.";
const MAX_SHOWN_BYTES: usize = 4000;
const MAX_TITLE_CHARS: usize = 100;
const TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) fn request(session: &SessionHandle, message: &Message, config: &TurnConfig) {
    let id = config.settings.small_model.as_ref().unwrap_or(&message.model);
    let Ok(model) = config.catalog.resolve(id) else { return };
    if message.limits.max_cost_usd.is_some() && model.price.is_none() && *id != message.model {
        // An unknown cost would end the turn.
        return;
    }
    let text = message.text[..message.text.floor_char_boundary(MAX_SHOWN_BYTES)].to_owned();
    let (engine, session, message) = (&session.engine.0, session.clone(), message.id.clone());
    let name = async move {
        let (prompt, mut charges) = (Prompt::single(INSTRUCTION, &text), Vec::new());
        let reply = tokio::time::timeout(TIMEOUT, session.engine.ask_model(&model, &prompt, &mut charges)).await;
        let title = reply.ok().and_then(Result::ok).and_then(|reply| title_in(&reply.written(Channel::Text)));
        let events = |session: &Session| {
            let charged = charges.iter().map(|it| Event::Charged { message: message.clone(), charge: it.clone() });
            // A title that a person gave meanwhile stands.
            let title = title.clone().filter(|_| session.title.is_none());
            let named = title.is_some().then(|| Event::SessionAmended(Amendment { title, ..Amendment::default() }));
            Ok(charged.chain(named).collect())
        };
        session.log().record(events).await
    };
    engine.tasks.spawn(engine.stopping.clone().run_until_cancelled_owned(name));
}

fn title_in(reply: &str) -> Option<String> {
    let mut lines = reply.lines().map(|line| line.trim_matches([' ', '"', '#', '*']));
    Some(lines.find(|line| !line.is_empty())?.chars().take(MAX_TITLE_CHARS).collect())
}
