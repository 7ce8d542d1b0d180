//! Turns an editor's prompt into a message.

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource as Contents};
use sprag_core::{Invocation, Span};
use sprag_engine::{Attachment, NewMessage};

use crate::error::RequestError;

const TEXT: &str = "text/plain";

pub(crate) fn message_of(prompt: Vec<ContentBlock>) -> Result<NewMessage, RequestError> {
    let mut new = NewMessage::awaited("");
    // An editor could not show a turn that it has not asked for.
    new.options.jobs = sprag_core::JobPolicy::Report;
    for block in prompt {
        match block {
            ContentBlock::Text(block) => drop(append(&mut new.text, &block.text)),
            ContentBlock::Image(image) => {
                new.attachments.push(base64_attachment("image", image.mime_type, &image.data))
            }
            ContentBlock::ResourceLink(link) => {
                let span = Some(append(&mut new.text, &link.uri));
                if link.uri.starts_with("file:") {
                    new.attachments.push(Attachment { url: link.uri, mime: TEXT.into(), name: Some(link.name), span });
                }
            }
            ContentBlock::Resource(embedded) => match embedded.resource {
                // Use the editor's text and not the file on disk: it may be a selection, or not saved yet.
                Contents::TextResourceContents(contents) => {
                    let span = Some(append(&mut new.text, &contents.uri));
                    let url = format!("data:,{}", contents.text.replace('%', "%25"));
                    new.attachments.push(Attachment { url, mime: TEXT.into(), name: Some(contents.uri), span });
                }
                Contents::BlobResourceContents(contents) => {
                    let mime = contents.mime_type.unwrap_or_else(|| TEXT.into());
                    new.attachments.push(base64_attachment(&contents.uri, mime, &contents.blob));
                }
                _ => return Err(unsupported()),
            },
            _ => return Err(unsupported()),
        }
    }
    Ok(new)
}

/// `None` for a text that only begins with a slash, such as a path.
pub(crate) fn invocation_in(text: &str, is_command: impl Fn(&str) -> bool) -> Option<Invocation> {
    let line = text.strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let invocation = || Invocation { name: name.into(), arguments: arguments.trim().into() };
    is_command(name).then(invocation)
}

/// Appends a piece, after a space if it needs one, and returns its range in bytes.
fn append(text: &mut String, piece: &str) -> Span {
    if !text.is_empty() && !text.ends_with(char::is_whitespace) && !piece.starts_with(char::is_whitespace) {
        text.push(' ');
    }
    let start = text.len() as u64;
    text.push_str(piece);
    Span { text: piece.into(), start, end: text.len() as u64 }
}

fn base64_attachment(name: &str, mime: String, base64: &str) -> Attachment {
    Attachment { url: format!("data:;base64,{base64}"), mime, name: Some(name.into()), span: None }
}

fn unsupported() -> RequestError {
    RequestError::invalid(
        "the prompt holds audio or another kind of content that Sprag cannot read; send text, images or files",
    )
}
