//! Titles and summaries: one model call, with no tools and no session.

use serde_json::json;
use sprag_core::{Block, Channel, Item, ModelId, Prompt};
use sprag_engine::Engine;

use crate::error::BridgeError;
use crate::request::{Chat, Message, Purpose, Role};
use crate::wire::Output;

/// How OpenCode's summary requests begin. Protocol 1.1 has no purpose for them.
const SUMMARIZER: &str = "You are a context summarization agent";

pub(crate) fn is_one_shot(chat: &Chat) -> bool {
    chat.purpose != Purpose::Chat
        || (chat.host_tools().is_empty() && chat.system().is_some_and(|it| it.starts_with(SUMMARIZER)))
}

/// Calls become text, because no tools are offered.
fn text_of(message: &Message) -> String {
    let calls =
        message.tool_calls.iter().flatten().map(|call| format!("\n[Called {} with {}]", call.name, call.input()));
    message.text().to_owned() + &calls.collect::<String>()
}

pub(crate) async fn answer(
    engine: &Engine,
    directory: &str,
    model: Option<ModelId>,
    chat: &Chat,
    output: &Output,
) -> Result<(), BridgeError> {
    let origin = engine.choose_model(directory, model)?;
    let conversation = chat.messages.iter().filter(|it| it.role != Role::System).skip_while(|it| it.role != Role::User);
    let conversation: Vec<_> =
        conversation.map(|it| (it.role, text_of(it))).filter(|(_, text)| !text.is_empty()).collect();
    let blocks: Vec<_> = conversation.iter().map(|(_, text)| [Block::Text { text: text.clone() }]).collect();
    let items = conversation.iter().zip(&blocks).map(|((role, text), blocks)| match role {
        Role::Assistant => Item::Reply { origin: &origin, same_prefix: false, blocks, results: Vec::new() },
        _ => Item::User { text: text.into(), media: &[] },
    });
    let mut items: Vec<_> = items.skip_while(|item| matches!(item, Item::Reply { .. })).collect();
    let task = match chat.purpose {
        Purpose::Title => "Reply with a short title for this conversation, and nothing else.",
        _ => "Summarize this conversation, so that the work can go on from the summary alone.",
    };
    match items.last() {
        None => return Err(BridgeError::invalid("there is no user message with text")),
        // A model would continue its own reply, or refuse to.
        Some(Item::Reply { .. }) => items.push(Item::User { text: task.into(), media: &[] }),
        Some(Item::User { .. }) => {}
    }
    let system = chat.system().unwrap_or_else(|| task.into());
    let prompt = Prompt { system: &system, items, ..Prompt::default() };
    let asked = engine.complete(directory, Some(origin.clone()), &prompt, chat.limits().model_time()).await?;
    let reply = asked.map_err(|failure| BridgeError::of_failure(&failure, &[]))?;
    output.emit(json!({"type": "text_delta", "text": reply.written(Channel::Text)}));
    output.emit(json!({"type": "finish", "finish_reason": "stop", "usage": reply.usage}));
    Ok(())
}
