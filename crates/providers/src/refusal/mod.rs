//! Reads what a provider objects to in a request, so that it can be repaired. Vendors give no codes for most of this.

mod field;
mod tool;

use serde_json::Value;
use sprag_core::{Cause, Repair};

use crate::quirks::Api;
use crate::rejection::{Rejection, has_any};

const SIZE_WORDS: &[&str] = &[
    "entity too large",
    "payload too large",
    "payload size exceeds",
    "body too large",
    "body is too large",
    "body size",
    "request size",
    "request is too large",
    "request exceeds the maximum size",
];
const SIGNATURE_WORDS: &[&str] = &[
    "encrypted content",
    "invalid_encrypted_content",
    "thought signature",
    "thought_signature",
    "`signature`",
    "`thinking` block",
];
const ROLE_WORDS: &[&str] = &[
    "must alternate",
    "should alternate",
    "should be alternating",
    "unexpected role",
    "successive user",
    "consecutive user",
    "consecutive messages",
    "roles in a row",
    "message_order",
    "turn comes immediately after",
];
const SYSTEM_WORDS: &[&str] = &[
    "system role not supported",
    "system role is not supported",
    "system messages are not",
    "does not support 'system'",
    "only user and assistant roles",
    "developer instruction is not enabled",
];
const CALL_ID_WORDS: &[&str] = &["length of 9", "with length 9"];
const FORCING_WORDS: &[&str] = &[
    "tool_choice",
    "tool choice",
    "toolchoice",
    "function calling mode",
    "function_calling_config",
    "too many states",
];
const MEDIA_WORDS: &[&str] = &[
    "image",
    "picture",
    "pdf",
    "media_",
    "media type",
    "mime",
    "multimodal",
    "multi-modal",
    "inline_data",
    "file_data",
];
const COUNTED_MEDIA_WORDS: &[&str] = &["images", "image(s)", "one image", "1 image", "much media"];
const COUNT_WORDS: &[&str] = &["too many", "too much", "at most", "max", "up to", "limit", "more than", "only one"];
const ONE_FILE_WORDS: &[&str] = &["pixel", "dimension", "resolution"];
/// Local servers report these faults of a request with status 500, as they do the errors of a chat template.
const SERVER_SIDE_WORDS: &[&str] = &[
    "image input",
    "failed to load image",
    "failed to decode image",
    "cannot identify image",
    "invalid image",
    "image file is truncated",
    "image: unknown format",
    "schema conversion failed",
    "unrecognized schema",
    "error resolving ref",
    "unsupported param",
];

/// A provider's objection to something in a request.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// What the objection may be about, the likeliest first.
    pub subjects: Vec<Refused>,
    /// What the provider said, for a person.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refused {
    /// The request's form, which has one known repair.
    Form(Repair),
    /// The reasoning that was sent back, as after a change of account or of route.
    Signatures,
    /// An image or a PDF.
    Media,
    MediaCount,
    /// The number of bytes.
    Size,
    /// The definitions of these tools. The list is empty if the provider does not say which.
    ToolSchemas(Vec<String>),
    ToolNames(Vec<String>),
    ToolCount,
    /// Something that the provider does not name in words that are known.
    Unnamed,
}

/// Empty if no change to `body` is likely to help. `cause` and `is_final` are how the rejection has been classed.
pub(crate) fn subjects(rejection: &Rejection, cause: Cause, is_final: bool, api: Api, body: &[u8]) -> Vec<Refused> {
    let param = rejection.param.as_deref().unwrap_or_default();
    let words = format!("{param} {} {}", rejection.message, rejection.codes.join(" ")).to_lowercase();
    let says = |fragments: &[&str]| has_any(&words, fragments);
    let is_clients_fault = match rejection.status {
        Some(413) => return vec![Refused::Size],
        Some(400 | 404 | 415 | 422) if is_final => true,
        None | Some(500) if is_final => false,
        None | Some(500) if [ROLE_WORDS, SYSTEM_WORDS, CALL_ID_WORDS, SERVER_SIDE_WORDS].into_iter().any(says) => false,
        _ => return Vec::new(),
    };
    let has_too_many = says(COUNTED_MEDIA_WORDS) && says(COUNT_WORDS) && !says(ONE_FILE_WORDS);
    let media = [(has_too_many, Refused::MediaCount), (says(MEDIA_WORDS), Refused::Media)];
    let mut media = media.into_iter().filter_map(|(applies, subject)| applies.then_some(subject));
    match cause {
        Cause::Provider if says(SIZE_WORDS) => return vec![Refused::Size],
        Cause::Provider => {}
        Cause::ContextOverflow if has_too_many => return vec![Refused::MediaCount],
        // A filter that objects to a picture would object to every later request.
        Cause::Refusal => return Vec::from_iter(media.next_back()),
        _ => return Vec::new(),
    }
    let mut body: Value = serde_json::from_slice(body).unwrap_or_default();
    let is_forced = body.get("tool_choice").or(body.get("toolConfig")).is_some();
    let demands = |fragments: &[&str]| says(fragments) && says(&["missing", "must be passed back", "is required"]);
    let form = Refused::Form;
    let by_wording = [
        (is_forced && says(FORCING_WORDS), form(Repair::Unforced)),
        (demands(&["thought signature", "thought_signature"]), form(Repair::SignaturePlaceholder)),
        (demands(&["reasoning_content"]), form(Repair::ReasoningPlaceholder)),
        (says(SIGNATURE_WORDS) && param != "include", Refused::Signatures),
        (says(CALL_ID_WORDS), form(Repair::ShortCallIds)),
        (says(ROLE_WORDS), form(Repair::AlternatingRoles)),
        // Some templates count the system prompt as a turn that is out of order.
        (says(SYSTEM_WORDS) || says(ROLE_WORDS), form(Repair::SystemAsUser)),
    ];
    let mut subjects: Vec<_> = by_wording.into_iter().filter_map(|(applies, it)| applies.then_some(it)).collect();
    subjects.extend(field::in_messages(&words, &mut body).map(form));
    subjects.extend(tool::named(&words, &body));
    if subjects.is_empty() {
        // The other errors often mention a field in passing, such as `thinking`.
        subjects.extend(field::in_request(&words, param, api, &body).into_iter().flatten().map(form));
        subjects.extend(media.chain(tool::unnamed(&words)));
    }
    subjects.extend((is_clients_fault && rejection.status != Some(404)).then_some(Refused::Unnamed));
    subjects
}

/// The runs of letters, digits and `_` in a text, each with the character before it.
fn tokens(text: &str) -> impl Iterator<Item = (char, &str)> {
    let is_gap = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let mut gap = ' ';
    let tokens = text.split_inclusive(is_gap).map(move |piece| {
        let before = std::mem::replace(&mut gap, piece.chars().next_back().unwrap_or(' '));
        (before, piece.trim_end_matches(is_gap))
    });
    tokens.filter(|(_, token)| !token.is_empty())
}
