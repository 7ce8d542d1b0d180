//! A turn's message. It waits in the inbox until its turn starts, and is in the history from then on.

use serde_json::{Value, json};
use sprag_core::{Ending, Media, Mention, MessageKind, Session, Turn, WakeCause};
use sprag_opencode::shared::{message_id, without_nulls};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Input {
    User,
    /// Text for the model that nobody typed, which clients draw only if it has a description.
    Synthetic,
    /// The user's own command. It has no place in the inbox.
    Shell,
    Compaction,
}

impl Input {
    pub(crate) fn of(turn: &Turn) -> Self {
        let (message, options) = (&turn.message, &turn.message.options);
        let has_only_notes = message.text.is_empty() && options.mentions.is_empty() && options.media.is_empty();
        match &message.user_call {
            Some(call) if call.tool == "bash" && message.kind == MessageKind::NoReply => Self::Shell,
            _ if message.kind == MessageKind::Compaction => Self::Compaction,
            _ if has_only_notes || options.woken_by.is_some() => Self::Synthetic,
            _ => Self::User,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Synthetic => "synthetic",
            Self::Shell => "shell",
            Self::Compaction => "compaction",
        }
    }
}

/// One that failed before it could start counts, so that its error has a place.
pub(crate) fn is_delivered(turn: &Turn) -> bool {
    turn.is_started() || matches!(turn.ending, Some(Ending::Failed(_)))
}

pub(crate) fn turns_before<'a>(session: &'a Session, turn: &Turn) -> &'a [Turn] {
    &session.turns[..session.turns.iter().rposition(|other| other.id() == turn.id()).unwrap_or(0)]
}

pub(crate) fn inbox_item(session: &Session, turn: &Turn) -> Option<Value> {
    let input = Some(Input::of(turn)).filter(|input| *input != Input::Shell)?;
    let was_open = |earlier: &Turn| earlier.finished_at.is_none_or(|at| at > turn.accepted_at);
    let is_queued = turn.message.kind == MessageKind::Prompt && turns_before(session, turn).iter().rev().any(was_open);
    Some(json!({"type": input.name(), "payload": payload(turn), "delivery": if is_queued { "queue" } else { "steer" }}))
}

pub(crate) fn inbox_entry(session: &Session, turn: &Turn) -> Option<Value> {
    let mut entry = inbox_item(session, turn)?;
    (entry["id"], entry["sessionID"]) = (message_id(turn.id()).into(), session.id.as_str().into());
    entry["time"] = json!({"created": turn.accepted_at});
    Some(entry)
}

pub(super) fn payload(turn: &Turn) -> Value {
    let (text, options) = (&turn.message.text, &turn.message.options);
    match Input::of(turn) {
        Input::User => {
            let (files, agents): (Vec<_>, Vec<_>) = options.mentions.iter().partition(|it| it.file.is_some());
            let files: Vec<_> = files.into_iter().map(mention).chain(options.media.iter().map(media)).collect();
            json!({"text": text, "files": files, "agents": Vec::from_iter(agents.into_iter().map(mention))})
        }
        Input::Synthetic if text.is_empty() => json!({"text": options.notes.join("\n\n")}),
        // A job's report follows, and says why the session woke.
        Input::Synthetic if matches!(options.woken_by, Some(WakeCause::Job(_))) => json!({"text": text}),
        Input::Synthetic => json!({"text": text, "description": text}),
        Input::Shell | Input::Compaction => json!({}),
    }
}

/// The log has a text file as the model was shown it, and not its bytes, so `data` is empty.
fn mention(Mention { name, file, span }: &Mention) -> Value {
    let span = span.as_ref().map(|span| json!({"text": span.text, "start": span.start, "end": span.end}));
    let mut mention = without_nulls(json!({"name": name, "mention": span}));
    if let Some(file) = file {
        (mention["data"], mention["mime"]) = ("".into(), file.mime.as_str().into());
        mention["source"] = json!({"type": "uri", "uri": file.url});
    }
    mention
}

fn media(Media { mime, name, base64 }: &Media) -> Value {
    json!({"data": base64, "mime": mime, "name": name, "source": {"type": "inline"}})
}
