//! Splits the host's conversation into turns, and compares them with the session's.

use sprag_core::{
    Call, CallStatus, Channel, Exit, Format, Intent, Mask, Outcome, Proposal, Session, Step, ToolDetail, Turn,
};
use sprag_engine::{Attachment, HostedStep};

use crate::receipt::Receipt;
use crate::request::{Chat, History, Message, Role, ToolCall};

/// A user's message in the host's history, and the messages up to the user's next one.
pub(crate) struct HostTurn<'a> {
    prompt: &'a Message,
    rest: &'a [Message],
}

pub(crate) fn turns_of(chat: &Chat) -> Vec<HostTurn<'_>> {
    let turns = chat.messages.chunk_by(|_, next| next.role != Role::User).filter_map(<[Message]>::split_first);
    turns.filter(|(first, _)| first.role == Role::User).map(|(prompt, rest)| HostTurn { prompt, rest }).collect()
}

/// Whether the request holds the whole conversation, and not only its latest messages.
pub(crate) fn is_full(chat: &Chat) -> bool {
    let mut after_first_prompt = chat.messages.iter().skip_while(|message| message.role != Role::User).skip(1);
    match chat.history {
        Some(history) => history == History::Full,
        None => after_first_prompt.any(|message| matches!(message.role, Role::User | Role::Assistant)),
    }
}

/// Whether the host knows a step's call by this id. A call imported from the host's history has the host's own id.
pub(crate) fn has_call_id(step: &Step, ordinal: usize, id: &str) -> bool {
    let (call, proposal) = (&step.calls[ordinal], step.reply.iter().flat_map(|reply| reply.proposals()).nth(ordinal));
    call.id.as_str() == id
        || (call.intent.is_none() && is_host_call(call) && proposal.is_some_and(|it| it.wire_id == id))
}

/// Whether the host runs this call, and not Sprag.
pub(crate) fn is_host_call(call: &Call) -> bool {
    matches!(call.intent, Some(Intent::Host { .. }))
        || call.outcome().is_some_and(|outcome| outcome.reported().is_some())
}

/// How many of the host's turns, from the first, are the same as ours.
pub(crate) fn common_prefix_len(session: &Session, theirs: &[HostTurn], mask: &Mask) -> usize {
    session.turns_in_effect().zip(theirs).take_while(|(ours, theirs)| theirs.is_same_as(ours, mask)).count()
}

impl HostTurn<'_> {
    fn replies(&self) -> impl Iterator<Item = &Message> {
        self.rest.iter().filter(|message| message.role == Role::Assistant)
    }

    /// Each call with its reply's index and its result. Hosts reuse ids, so a result must follow its reply.
    fn calls(&self) -> impl Iterator<Item = (usize, &ToolCall, Option<Receipt<'_>>)> {
        self.rest.iter().enumerate().flat_map(move |(at, message)| {
            message.tool_calls.iter().flatten().map(move |call| {
                let result = self.rest[at..].iter().find(|result| result.tool_call_id.as_ref() == Some(&call.id));
                (at, call, result.map(Receipt::of))
            })
        })
    }

    pub(crate) fn has_call(&self, id: &str) -> bool {
        self.calls().any(|(_, call, _)| call.id == id)
    }

    fn is_same_as(&self, ours: &Turn, mask: &Mask) -> bool {
        // Hosts join and trim texts in their own ways.
        let without_whitespace = |text: String| mask.masked(&text).split_whitespace().collect::<String>();
        let our_text = match (&ours.message.options.format, &ours.structured) {
            (Some(_), structured) => structured.as_ref().map(ToString::to_string).unwrap_or_default(),
            _ => ours.model_steps().map(|step| step.written(Channel::Text)).collect(),
        };
        let our_calls = ours.steps.iter().flat_map(|step| (0..step.calls.len()).map(move |ordinal| (step, ordinal)));
        let mut our_calls = our_calls.filter(|(step, ordinal)| is_host_call(&step.calls[*ordinal]));
        let is_local = |call: &ToolCall| ours.calls().any(|it| it.id.as_str() == call.id && !is_host_call(it));
        let same_calls = self.calls().filter(|(_, call, _)| !is_local(call)).all(|(_, call, result)| {
            our_calls.next().is_some_and(|(step, ordinal)| {
                let reported = step.calls[ordinal].outcome().and_then(|outcome| outcome.reported());
                has_call_id(step, ordinal, &call.id)
                    && result.is_none_or(|result| reported == Some(&result.fingerprint()))
            })
        });
        let options = &ours.message.options;
        same_calls
            && our_calls.next().is_none()
            && !mask.tells_apart(&ours.message.text, self.text())
            && options.media.len() + options.mentions.len() == self.attachments().len()
            && without_whitespace(our_text) == without_whitespace(self.replies().map(Message::text).collect())
    }

    pub(crate) fn text(&self) -> &str {
        let is_empty = self.prompt.text().trim().is_empty() && self.attachments().is_empty();
        if is_empty { "(empty message)" } else { self.prompt.text() }
    }

    pub(crate) fn attachments(&self) -> Vec<Attachment> {
        let attachments = self.prompt.attachments.iter().flatten();
        attachments
            .map(|it| Attachment { url: it.url.clone(), mime: it.mime.clone(), name: it.name.clone(), span: None })
            .collect()
    }

    pub(crate) fn steps(&self, max_result_bytes: usize) -> Vec<HostedStep> {
        let mut calls = self.calls().peekable();
        let replies = self.rest.iter().enumerate().filter(|(_, message)| message.role == Role::Assistant);
        let steps = replies.map(|(at, reply)| {
            let own = std::iter::from_fn(|| calls.next_if(|(of, ..)| *of == at)).map(|(_, call, result)| {
                let arguments = call.input();
                let missing = || Outcome {
                    detail: ToolDetail::Host {
                        exit: Exit::default(),
                        effect: false,
                        reported: Receipt::of(reply).fingerprint(),
                    },
                    ..Outcome::new(CallStatus::Unknown, "No result came.")
                };
                let outcome = result.map_or_else(missing, |result| result.outcome(&arguments, max_result_bytes));
                (Proposal { wire_id: call.id.clone(), tool: call.name.clone(), arguments, replay: None }, outcome)
            });
            HostedStep { text: reply.text().into(), calls: own.filter(|(call, _)| call.tool != Format::TOOL).collect() }
        });
        steps.filter(|step| !step.text.is_empty() || !step.calls.is_empty()).collect()
    }
}
