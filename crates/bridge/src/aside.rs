//! Titles and summaries: one model call, with no tools and no session.

use serde_json::json;
use sprag_engine::Engine;
use sprag_engine::core::{Block, Channel, Item, ModelId, Prompt};

use crate::fault::Fault;
use crate::request::{Chat, Purpose, Role};
use crate::wire::Output;

/// How OpenCode's summary requests begin. Protocol 1.1 has no purpose for them.
const SUMMARIZER: &str = "You are a context summarization agent";

pub(crate) fn is_aside(chat: &Chat) -> bool {
    chat.purpose != Purpose::Chat
        || (chat.host_tools().is_empty() && chat.system().is_some_and(|it| it.starts_with(SUMMARIZER)))
}

pub(crate) async fn answer(
    engine: &Engine,
    directory: &str,
    model: Option<ModelId>,
    chat: &Chat,
    output: &Output,
) -> Result<(), Fault> {
    let origin = engine.choose_model(directory, model)?;
    let spoken: Vec<_> = chat.messages.iter().filter(|it| it.role != Role::System && !it.text().is_empty()).collect();
    let blocks: Vec<_> = spoken.iter().map(|message| [Block::Text { text: message.text().into() }]).collect();
    let items = spoken.iter().zip(&blocks).map(|(message, blocks)| match message.role {
        Role::Assistant => Item::Reply { origin: &origin, same_prefix: false, blocks, results: Vec::new() },
        _ => Item::User { text: message.text().into(), media: &[] },
    });
    let items: Vec<_> = items.skip_while(|item| matches!(item, Item::Reply { .. })).collect();
    if items.is_empty() {
        return Err(Fault::invalid("there is no user message"));
    }
    let system = chat.system().unwrap_or_else(|| match chat.purpose {
        Purpose::Title => "Reply with a short title for this conversation, and nothing else.".into(),
        _ => "Summarize this conversation, so that the work can go on from the summary alone.".into(),
    });
    let asked =
        engine.ask(directory, Some(origin.clone()), &Prompt { system: &system, items, ..Prompt::default() }).await?;
    let reply = asked.map_err(|failure| Fault::of_failure(&failure, &[]))?;
    output.emit(json!({"type": "text_delta", "text": reply.written(Channel::Text)}));
    output.emit(json!({"type": "finish", "finish_reason": "stop", "usage": reply.usage}));
    Ok(())
}
