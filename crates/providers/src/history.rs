//! Makes past calls fit to be sent again, whichever model made them and however badly.
//!
//! Each choice depends only on what came earlier in the prompt, so every later request repeats it.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use sprag_core::{CallId, Media, Proposal};

use crate::model::Model;
use crate::quirks::CallIds;

const MAX_CALL_ID_BYTES: usize = 40;
const MAX_TOOL_NAME_BYTES: usize = 64;

/// Stands in for a user's message with nothing in it, which the APIs refuse.
const EMPTY_MESSAGE: &str = "(empty message)";

/// A user's message as `model` can take it: never blank, and if it takes no images, the text names each instead.
pub(crate) fn user_content<'a>(model: &Model, text: &'a str, media: &'a [Media]) -> (Cow<'a, str>, &'a [Media]) {
    if model.takes_images != Some(false) || media.is_empty() {
        return (if text.trim().is_empty() { EMPTY_MESSAGE } else { text }.into(), media);
    }
    ((media.iter().map(unreadable_note).collect::<String>() + text).into(), &[])
}

pub(crate) fn unreadable_note(media: &Media) -> String {
    format!("[{:?} ({}) was attached, but this model cannot read it.]\n", media.name, media.mime)
}

pub(crate) fn data_url<S: Serializer>(media: &Media, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("data:{};base64,{}", media.mime, media.base64))
}

/// A call in a form that the server accepts.
pub(crate) struct WireCall<'a> {
    pub id: Cow<'a, str>,
    pub tool: Cow<'a, str>,
    /// `{}` if the model did not write an object. The call's result says what was wrong.
    pub arguments: &'a RawValue,
}

/// The calls of one request so far.
pub(crate) struct CallEncoder<'a> {
    rule: CallIds,
    used: HashSet<Cow<'a, str>>,
}

impl<'a> CallEncoder<'a> {
    pub(crate) fn new(rule: CallIds) -> Self {
        Self { rule, used: HashSet::new() }
    }

    pub(crate) fn add(&mut self, proposal: &'a Proposal, call: &CallId) -> WireCall<'a> {
        let tool = tool_name(&proposal.tool);
        let mut id = Cow::Borrowed(&*proposal.wire_id);
        let mut attempt = 0;
        while (attempt == 0 && !self.accepts(&id)) || !self.used.insert(id.clone()) {
            id = self.derive(call, &tool, attempt).into();
            attempt += 1;
        }
        let arguments = json_object(&proposal.arguments).or_else(|| json_object("{}")).expect("{} is an object");
        WireCall { id, tool, arguments }
    }

    fn accepts(&self, id: &str) -> bool {
        let short = (1..=MAX_CALL_ID_BYTES).contains(&id.len());
        match self.rule {
            CallIds::Short => short && id.bytes().all(|byte| byte.is_ascii_graphic()),
            CallIds::Plain => short && id.chars().all(is_plain),
            CallIds::Nine => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            CallIds::Numbered => !id.is_empty(),
        }
    }

    fn derive(&self, call: &CallId, tool: &str, attempt: usize) -> String {
        let hash = || blake3::hash(format!("{call} {attempt}").as_bytes()).to_hex();
        match self.rule {
            CallIds::Short | CallIds::Plain => format!("call_{}", &hash()[..24]),
            CallIds::Nine => hash()[..9].into(),
            CallIds::Numbered => format!("functions.{tool}:{}", self.used.len() + attempt),
        }
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// A model can invent a name that its own API refuses.
fn tool_name(name: &str) -> Cow<'_, str> {
    match name.len() {
        0 => "unnamed".into(),
        ..=MAX_TOOL_NAME_BYTES if name.chars().all(is_plain) => name.into(),
        _ => name.chars().map(|c| if is_plain(c) { c } else { '_' }).take(MAX_TOOL_NAME_BYTES).collect(),
    }
}

pub(crate) fn json_object(text: &str) -> Option<&RawValue> {
    let raw = serde_json::from_str::<&RawValue>(text).ok().filter(|raw| raw.get().starts_with('{'))?;
    // Only a full parse notices half a surrogate pair, which servers refuse.
    (!text.contains("\\u") || serde_json::from_str::<serde_json::Value>(text).is_ok()).then_some(raw)
}

/// Asks the provider to cache everything up to here.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
pub(crate) struct CacheMark {}

/// The messages to mark: where this request ends, and where the one before it did.
///
/// A mark finds an older entry only 20 blocks back, and a step with many calls is longer than that.
pub(crate) fn cache_points<M>(messages: &[M], is_reply: fn(&M) -> bool) -> [Option<usize>; 2] {
    let end_of = |messages: &[M]| messages.iter().rposition(|message| !is_reply(message));
    [end_of(messages), messages.iter().rposition(is_reply).and_then(|reply| end_of(&messages[..reply]))]
}
