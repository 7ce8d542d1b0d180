//! A reply while it arrives. Text enters only through here, so all that is kept has been streamed.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value;
use sprag_core::{
    Block, Channel, MAX_JSON_DEPTH, Proposal, Reply, Stop, Usage, json_depth, json_values, with_surrogates_repaired,
};

use crate::request_error::RequestError;
use crate::search::Findings;
use crate::think_tags::{ThinkTags, move_to_reasoning};

/// The most calls in one reply.
pub(crate) const MAX_CALLS: usize = 1024;
/// The longest request id or model version that is kept.
pub(crate) const MAX_LABEL_CHARS: usize = 200;

/// How many characters of arguments lie between two reports of a call.
const CALL_REPORT_CHARS: usize = 1024;

/// Part of a reply that is still arriving.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delta<'a> {
    Text(Channel, &'a str),
    /// Comes with a call's first arguments, and then whenever they pass a multiple of 1,024 characters.
    ///
    /// `index` counts calls as they start. The reply may hold fewer, since a repeated call is dropped.
    Call {
        index: usize,
        tool: &'a str,
        argument_chars: usize,
    },
    /// All that the provider has reported so far. It can come before the model has written anything.
    Usage {
        usage: Usage,
        stated_cost_usd: Option<f64>,
    },
}

pub(crate) type OnDelta<'a> = &'a mut (dyn FnMut(Delta<'_>) + Send);

struct CallProgress {
    /// Where the call is in `blocks`.
    block_index: usize,
    argument_chars: usize,
    report_at_chars: usize,
}

pub(crate) struct ReplyBuilder<'a> {
    pub stop: Stop,
    pub usage: Usage,
    pub stated_cost_usd: Option<f64>,
    pub request_id: Option<String>,
    /// A finished reply with nothing in it is no fault.
    pub may_be_empty: bool,
    /// Only for a request that searches the web.
    pub findings: Option<Findings>,
    model_version: Option<String>,
    blocks: Vec<Block>,
    /// A call's number is its index in this list.
    calls: Vec<CallProgress>,
    bytes: usize,
    think_tags: ThinkTags,
    on_delta: OnDelta<'a>,
}

impl<'a> ReplyBuilder<'a> {
    pub(crate) fn new(on_delta: OnDelta<'a>) -> Self {
        Self {
            stop: Stop::Done,
            usage: Usage::default(),
            stated_cost_usd: None,
            request_id: None,
            may_be_empty: false,
            findings: None,
            model_version: None,
            blocks: Vec::new(),
            calls: Vec::new(),
            bytes: 0,
            think_tags: ThinkTags::new(false),
            on_delta,
        }
    }

    /// Streams the text as reasoning until a `</think>`.
    pub(crate) fn expect_unopened_think_tag(&mut self) {
        self.think_tags = ThinkTags::new(true);
    }

    /// The size of the reply so far. It grows exactly when the model makes progress.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub(crate) fn argument_values(&self) -> usize {
        (0..self.calls.len()).map(|number| json_values(self.call(number).arguments.as_bytes())).sum()
    }

    pub(crate) fn report_usage(&mut self) {
        if self.usage.total() > 0 || self.stated_cost_usd.is_some() {
            (self.on_delta)(Delta::Usage { usage: self.usage, stated_cost_usd: self.stated_cost_usd });
        }
    }

    /// Counts bytes that a decoder keeps for the reply.
    pub(crate) fn count_bytes(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    /// Records the request id and the model version. For each, the first value that is not empty stays.
    pub(crate) fn identify(&mut self, request_id: &str, model_version: &str) {
        for (label, value) in [(&mut self.request_id, request_id), (&mut self.model_version, model_version)] {
            if label.is_none() && !value.is_empty() {
                *label = Some(value.chars().take(MAX_LABEL_CHARS).collect());
            }
        }
    }

    fn push(&mut self, block: Block) {
        self.bytes += size_of::<Block>();
        self.blocks.push(block);
    }

    /// Starts a new block on a channel.
    pub(crate) fn open(&mut self, channel: Channel) {
        self.push(match channel {
            Channel::Text => Block::Text { text: String::new() },
            Channel::Reasoning => Block::Reasoning { text: String::new(), replay: None },
        });
    }

    /// The channel's latest block, which is opened if there is none.
    fn latest(&mut self, channel: Channel) -> &mut Block {
        let on_channel = |block: &Block| {
            matches!(
                (block, channel),
                (Block::Text { .. }, Channel::Text) | (Block::Reasoning { .. }, Channel::Reasoning)
            )
        };
        let block_index = self.blocks.iter().rposition(on_channel).unwrap_or_else(|| {
            self.open(channel);
            self.blocks.len() - 1
        });
        &mut self.blocks[block_index]
    }

    pub(crate) fn write(&mut self, channel: Channel, more: &str) {
        if !more.is_empty()
            && let Block::Text { text } | Block::Reasoning { text, .. } = self.latest(channel)
        {
            text.push_str(more);
            self.bytes += more.len();
            let mut emit = |channel, text: &str| (self.on_delta)(Delta::Text(channel, text));
            match channel {
                Channel::Text => self.think_tags.push(more, &mut emit),
                Channel::Reasoning => {
                    self.think_tags.expect_answer();
                    emit(channel, more);
                }
            }
        }
    }

    pub(crate) fn reasoning_replay(&mut self) -> &mut Option<Value> {
        let Block::Reasoning { replay, .. } = self.latest(Channel::Reasoning) else { unreachable!("another channel") };
        replay
    }

    /// Gives the latest reasoning block the data that must go back with it.
    pub(crate) fn sign_reasoning(&mut self, replay: Value) {
        self.bytes += replay.to_string().len();
        *self.reasoning_replay() = Some(replay);
    }

    /// Keeps data that must go back with the text before it, in a reasoning block that says nothing.
    pub(crate) fn push_replay_block(&mut self, replay: Value) {
        self.open(Channel::Reasoning);
        self.sign_reasoning(replay);
    }

    /// Starts a call, and returns its number.
    pub(crate) fn open_call(&mut self) -> Result<usize, RequestError> {
        if self.calls.len() == MAX_CALLS {
            return Err(RequestError::TooLarge(format!("{MAX_CALLS} tool calls in one reply")));
        }
        self.calls.push(CallProgress { block_index: self.blocks.len(), argument_chars: 0, report_at_chars: 1 });
        let blank = String::new;
        self.push(Block::Call(Proposal { wire_id: blank(), tool: blank(), arguments: blank(), replay: None }));
        Ok(self.calls.len() - 1)
    }

    pub(crate) fn call(&self, number: usize) -> &Proposal {
        let Block::Call(call) = &self.blocks[self.calls[number].block_index] else {
            unreachable!("`calls` points at calls")
        };
        call
    }

    /// Adds to a call's arguments, and gives it an id and a name if it has none.
    pub(crate) fn extend_call(&mut self, number: usize, id: &str, tool: &str, arguments: &str) {
        let progress = &mut self.calls[number];
        let Block::Call(call) = &mut self.blocks[progress.block_index] else { return };
        for (field, value) in [(&mut call.wire_id, id), (&mut call.tool, tool)] {
            if field.is_empty() {
                field.push_str(value);
                self.bytes += value.len();
            }
        }
        call.arguments.push_str(arguments);
        self.bytes += arguments.len();
        progress.argument_chars += arguments.chars().count();
        if progress.argument_chars >= progress.report_at_chars && !call.tool.is_empty() {
            progress.report_at_chars = (progress.argument_chars + 1).next_multiple_of(CALL_REPORT_CHARS);
            (self.on_delta)(Delta::Call { index: number, tool: &call.tool, argument_chars: progress.argument_chars });
        }
    }

    pub(crate) fn replace_arguments(&mut self, number: usize, arguments: &str) {
        let progress = &mut self.calls[number];
        if let Block::Call(call) = &mut self.blocks[progress.block_index] {
            self.bytes += arguments.len().saturating_sub(call.arguments.len());
            progress.argument_chars = arguments.chars().count();
            arguments.clone_into(&mut call.arguments);
        }
    }

    pub(crate) fn attach_to_call(&mut self, number: usize, replay: Value) {
        if let Block::Call(call) = &mut self.blocks[self.calls[number].block_index] {
            self.bytes += replay.to_string().len();
            call.replay = Some(replay);
        }
    }

    pub(crate) fn remove_call(&mut self, number: usize) {
        self.blocks.remove(self.calls.remove(number).block_index);
        self.calls[number..].iter_mut().for_each(|progress| progress.block_index -= 1);
    }

    pub(crate) fn finish(&mut self) -> Result<Reply, RequestError> {
        let mut blocks = std::mem::take(&mut self.blocks);
        self.think_tags.flush(&mut |channel, text| (self.on_delta)(Delta::Text(channel, text)));
        move_to_reasoning(&mut blocks, self.stop == Stop::Done && self.calls.is_empty());
        let mut seen = HashSet::new();
        blocks.retain_mut(|block| match block {
            Block::Text { text } => !text.is_empty(),
            Block::Reasoning { text, replay } => !text.is_empty() || replay.is_some(),
            Block::Call(call) => {
                // At the output limit, no arguments means that they were cut off.
                if call.arguments.trim().is_empty() && self.stop != Stop::Length {
                    call.arguments = "{}".into();
                }
                if let Cow::Owned(repaired) = with_surrogates_repaired(&call.arguments) {
                    call.arguments = repaired;
                }
                call.wire_id.is_empty() || seen.insert((call.wire_id.clone(), call.tool.clone(), canonical(call)))
            }
        });
        if blocks.iter().filter_map(replay_of).any(|replay| json_depth(replay) > MAX_JSON_DEPTH) {
            return Err(RequestError::Malformed(format!("it nests more than {MAX_JSON_DEPTH} levels deep").into()));
        }
        let answers = blocks.iter().any(|block| match block {
            Block::Text { text } => !text.trim().is_empty(),
            Block::Reasoning { .. } => self.stop != Stop::Done,
            Block::Call(_) => true,
        });
        if !(answers || (self.may_be_empty && self.stop == Stop::Done)) {
            return Err(RequestError::Empty(self.stop));
        }
        let (model_version, request_id) = (self.model_version.take(), self.request_id.take());
        Ok(Reply {
            blocks,
            stop: self.stop,
            usage: self.usage,
            stated_cost_usd: self.stated_cost_usd,
            model_version,
            request_id,
        })
    }
}

fn replay_of(block: &Block) -> Option<&Value> {
    match block {
        Block::Reasoning { replay, .. } | Block::Call(Proposal { replay, .. }) => replay.as_ref(),
        Block::Text { .. } => None,
    }
}

/// A call's arguments, whatever their spacing and key order.
fn canonical(call: &Proposal) -> Value {
    serde_json::from_str(&call.arguments).unwrap_or_else(|_| call.arguments.as_str().into())
}
