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
    let text = message.text[..message.text.floor_char_boundary(MAX_SHOWN_BYTES)].to_owned();
    let (engine, session) = (&session.engine.0, session.clone());
    let name = async move {
        let prompt = Prompt::single(INSTRUCTION, &text);
        let reply = session.engine.ask_model(&model, &prompt).await.ok()?.written(Channel::Text);
        let line = reply.lines().map(|line| line.trim_matches([' ', '"', '#', '*'])).find(|line| !line.is_empty())?;
        let title = Some(line.chars().take(MAX_TITLE_CHARS).collect());
        let named = Event::SessionAmended(Amendment { title, ..Amendment::default() });
        // A title that a person gave meanwhile stands.
        let unless_named = |session: &Session| Ok(session.title.is_none().then(|| named.clone()).into_iter().collect());
        session.log().record(unless_named).await.ok()
    };

    engine.tasks.spawn(engine.stopping.clone().run_until_cancelled_owned(tokio::time::timeout(TIMEOUT, name)));
}
