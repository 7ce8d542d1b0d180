//! Tells reasoning from the answer where a server leaves both in the text, as `<think>…</think>Answer`.
//!
//! Reasoning comes first, so a tag later in an answer is only a mention. Some chat templates write the opening tag
//! into the prompt, and the reply then has only the closing one.

use serde_json::{Value, json};
use sprag_core::{Block, Channel, Item, ModelId, Prompt};

/// The first pair is the usual one.
const TAGS: [(&str, &str); 6] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
];
/// After this much white space, a reply is not waited on any longer for a tag.
const MAX_HELD_BYTES: usize = 1024;
/// In a reasoning block's `replay`: the tags that it came in. The first is empty if it was not written.
const REPLAY: &str = "tags";

/// Sorts a reply's text into channels as it arrives. It holds back only what may turn out to be part of a tag.
pub(crate) struct ThinkTags {
    state: State,
    held: String,
    /// The first pair that the text has opened.
    opened: Option<(&'static str, &'static str)>,
    /// The last two characters of the thought so far, the latest first.
    last: [Option<char>; 2],
    expects_unopened: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// At the start, or after a closing tag.
    Undecided,
    /// Until this tag.
    Thinking(&'static str),
    Answering,
}

impl ThinkTags {
    /// With `expects_unopened`, the text is taken for reasoning until a closing tag.
    pub(crate) fn new(expects_unopened: bool) -> Self {
        Self { state: State::Undecided, held: String::new(), opened: None, last: [None; 2], expects_unopened }
    }

    /// The server has sent reasoning in a field of its own.
    pub(crate) fn expect_answer(&mut self) {
        self.expects_unopened = false;
    }

    pub(crate) fn push(&mut self, more: &str, emit: &mut impl FnMut(Channel, &str)) {
        if self.state == State::Answering {
            return emit(Channel::Text, more);
        }
        let text = std::mem::take(&mut self.held) + more;
        let mut rest = &*text;
        loop {
            let before = self.state;
            rest = match self.state {
                State::Undecided => self.decide(rest),
                State::Thinking(closing) => self.think(rest, closing, emit),
                State::Answering if rest.is_empty() => return,
                State::Answering => return emit(Channel::Text, rest),
            };
            if self.state == before {
                return self.held = rest.into();
            }
        }
    }

    pub(crate) fn flush(&mut self, emit: &mut impl FnMut(Channel, &str)) {
        let channel = if matches!(self.state, State::Thinking(_)) { Channel::Reasoning } else { Channel::Text };
        if !self.held.is_empty() {
            emit(channel, &std::mem::take(&mut self.held));
        }
    }

    /// Returns the text that is left.
    fn decide<'t>(&mut self, text: &'t str) -> &'t str {
        let start = text.trim_start();
        let text = if self.opened.is_some() { start } else { text };
        let is_near = text.len() - start.len() <= MAX_HELD_BYTES;
        if let Some(&(opening, closing)) = TAGS.iter().find(|(opening, _)| is_near && start.starts_with(opening)) {
            self.open(opening, closing);
            return &start[opening.len()..];
        }
        if is_near && TAGS.iter().any(|(opening, _)| opening.starts_with(start)) {
            return text;
        }
        if self.expects_unopened && self.opened.is_none() {
            self.open("", TAGS[0].1);
        } else {
            self.state = State::Answering;
        }
        text
    }

    fn open(&mut self, opening: &'static str, closing: &'static str) {
        self.opened.get_or_insert((opening, closing));
        self.state = State::Thinking(closing);
    }

    /// Returns the text that is left.
    fn think<'t>(&mut self, text: &'t str, closing: &str, emit: &mut impl FnMut(Channel, &str)) -> &'t str {
        let text = if self.last[0].is_none() { text.trim_start() } else { text };
        let earlier = self.last;
        let last_before = |at: usize| {
            let mut chars = text[..at].chars().rev().chain(earlier.into_iter().flatten());
            [chars.next(), chars.next()]
        };
        // A backtick that ends a word closes its code.
        let is_quoted = |at: usize| matches!(last_before(at), [Some('`'), None | Some(' ' | '\n' | '(')]);
        let closed_at = text.match_indices(closing).map(|(at, _)| at).find(|at| !is_quoted(*at));
        let mut tails = (text.len().saturating_sub(closing.len() - 1)..).take_while(|at| *at < text.len());
        let may_close = |at: &usize| text.get(*at..).is_some_and(|tail| closing.starts_with(tail));
        let (thought, rest) = text.split_at(closed_at.or_else(|| tails.find(may_close)).unwrap_or(text.len()));
        if !thought.is_empty() {
            self.last = last_before(thought.len());
            emit(Channel::Reasoning, thought);
        }
        if closed_at.is_none() {
            return rest;
        }
        self.state = State::Undecided;
        &rest[closing.len()..]
    }
}

/// Moves a whole reply's reasoning out of its text. `ends_in_answer` if it was not cut off and has no calls.
///
/// This can differ from what was streamed, since only the end shows whether a missing tag was still to come.
pub(crate) fn move_to_reasoning(blocks: &mut Vec<Block>, ends_in_answer: bool) {
    let Some(first) = blocks.iter().position(|block| matches!(block, Block::Text { .. })) else { return };
    let whole: String = texts(blocks).map(|text| &**text).collect();
    let has_reasoning = blocks.iter().any(|block| matches!(block, Block::Reasoning { text, .. } if !text.is_empty()));
    let is_unopened = (!has_reasoning || whole.trim_start().starts_with(TAGS[0].1)) && has_unopened_tag(&whole);
    let (mut tags, mut thought, mut answer_bytes) = (ThinkTags::new(is_unopened), String::new(), 0);
    let mut sort = |channel, text: &str| match channel {
        Channel::Reasoning => thought += text,
        Channel::Text => answer_bytes += text.len(),
    };
    tags.push(&whole, &mut sort);
    tags.flush(&mut sort);
    let Some((opening, closing)) = tags.opened else { return };
    // "<think> opens the reasoning" and "It ends with:\n</think>" are answers.
    let is_unclosed = tags.state == State::Thinking(closing);
    let is_mention = if is_unopened {
        answer_bytes == 0
    } else {
        is_unclosed && !whole.trim_start()[opening.len()..].starts_with('\n')
    };
    if ends_in_answer && is_mention && !thought.is_empty() {
        return;
    }
    let mut surplus = whole.len() - answer_bytes;
    for text in texts(blocks) {
        surplus -= text.drain(..surplus.min(text.len())).as_str().len();
    }
    if !thought.is_empty() {
        blocks.insert(first, Block::Reasoning { text: thought, replay: Some(json!({ REPLAY: [opening, closing] })) });
    }
}

fn texts(blocks: &mut [Block]) -> impl Iterator<Item = &mut String> {
    blocks.iter_mut().filter_map(|block| if let Block::Text { text } = block { Some(text) } else { None })
}

/// Whether the first closing tag ends reasoning. A mention is in code or quotes, or is a word of a sentence.
fn has_unopened_tag(text: &str) -> bool {
    let (opening, closing) = TAGS[0];
    let Some((before, after)) = text.split_once(closing) else { return false };
    let line = before.rsplit('\n').next().unwrap_or_default();
    let is_code = before.matches("```").count() % 2 == 1 || line.matches('`').count() % 2 == 1;
    let is_set_apart = match line.chars().next_back() {
        None => !after.starts_with([' ', ',', '.', ':']),
        Some(' ') => line.trim_end().ends_with(['.', '!', '?']) && after.starts_with('\n'),
        Some(last) => {
            (last.is_alphanumeric() || ".!?…)。！？".contains(last)) && !after.starts_with(['"', '\'', ',', '.', ')'])
        }
    };
    let is_opened = before.contains(opening) || TAGS.iter().any(|(other, _)| before.trim_start().starts_with(other));
    is_set_apart && !is_code && !is_opened
}

/// The tags that a block's reasoning came in, if any.
pub(crate) fn tags_of(replay: &Value) -> Option<(&str, &str)> {
    let (opening, closing) = (replay[REPLAY][0].as_str()?, replay[REPLAY][1].as_str()?);
    Some((if opening.is_empty() { TAGS[0].0 } else { opening }, closing))
}

/// Whether the model's last reply had only a closing tag, so that its next is best streamed as reasoning at first.
pub(crate) fn expects_unopened(model: &ModelId, prompt: &Prompt<'_>) -> bool {
    let last = prompt.items.iter().rev().find_map(|item| match item {
        Item::Reply { origin, blocks, .. } if *origin == model => Some(*blocks),
        _ => None,
    });
    let is_unopened = |block: &Block| matches!(block, Block::Reasoning { replay: Some(it), .. } if it[REPLAY][0] == "");
    last.is_some_and(|blocks| blocks.iter().any(is_unopened))
}
