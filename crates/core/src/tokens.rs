//! How many tokens a prompt is, without a tokenizer: a cautious guess, corrected by what the provider last counted.

use crate::{Author, Block, CallResult, Item, Media, ModelId, Prompt, Reply, Session, Step};

/// Prose takes about four, dense code three, and a Chinese character is three bytes and one token.
pub(crate) const BYTES_PER_TOKEN: u64 = 3;
const ENVELOPE_TOKENS: u64 = 8;
const IMAGE_TOKENS: u64 = 1600;
const PDF_BYTES_PER_TOKEN: u64 = 40;

pub fn text_tokens(text: &str) -> u64 {
    text.len() as u64 / BYTES_PER_TOKEN + ENVELOPE_TOKENS
}

fn media_tokens(media: &Media) -> u64 {
    let by_size = if media.is_image() { 0 } else { media.base64.len() as u64 / PDF_BYTES_PER_TOKEN };
    by_size.max(IMAGE_TOKENS)
}

fn result_tokens(results: &[CallResult]) -> u64 {
    results.iter().map(|result| text_tokens(result.text) + ENVELOPE_TOKENS).sum()
}

pub(crate) fn item_tokens(items: &[Item]) -> u64 {
    let block = |block: &Block| match block {
        Block::Text { text } | Block::Reasoning { text, .. } => text_tokens(text),
        Block::Call(call) => text_tokens(&call.tool) + text_tokens(&call.arguments) + ENVELOPE_TOKENS,
    };
    let item = |item: &Item| match item {
        Item::User { text, media } => text_tokens(text) + media.iter().map(media_tokens).sum::<u64>(),
        Item::Reply { blocks, results, .. } => blocks.iter().map(block).sum::<u64>() + result_tokens(results),
    };
    items.iter().map(item).sum()
}

impl Prompt<'_> {
    pub fn guess_tokens(&self) -> u64 {
        self.prefix_tokens() + item_tokens(&self.items)
    }

    fn prefix_tokens(&self) -> u64 {
        text_tokens(self.system) + text_tokens(&serde_json::to_string(self.tools).unwrap_or_default())
    }
}

impl Session {
    /// The size of the next request to `model`.
    pub fn tokens(&self, model: &ModelId) -> u64 {
        let prompt = self.prompt();
        self.counted_tokens(model, &prompt).unwrap_or_else(|| prompt.guess_tokens())
    }

    /// As `tokens`, without the margin on instructions and tools, which are prose. The history may be dense code.
    pub(crate) fn tight_tokens(&self, model: &ModelId) -> u64 {
        let prompt = self.prompt();
        self.counted_tokens(model, &prompt).unwrap_or_else(|| prompt.guess_tokens() - prompt.prefix_tokens() / 4)
    }

    /// The latest reply, if `model` gave it and the next request begins as its own did.
    pub(crate) fn last_reply_to_same_prefix(&self, model: &ModelId) -> Option<(&Step, &Reply)> {
        let steps = self.turns_in_effect().flat_map(|turn| &turn.steps).rev();
        let last = steps.filter(|step| step.author == Author::Model).find_map(|it| Some((it, it.reply.as_ref()?)));
        last.filter(|(step, _)| step.model == *model && step.prefix_generation == self.prefix_generation)
    }

    /// The provider's last count, with a guess for what has come since.
    fn counted_tokens(&self, model: &ModelId, prompt: &Prompt<'_>) -> Option<u64> {
        let counted = self.last_reply_to_same_prefix(model).filter(|(_, reply)| reply.usage.total() > 0);
        let last_reply = prompt.items.iter().enumerate().rev().find_map(|(at, item)| match item {
            Item::Reply { results, .. } => Some(result_tokens(results) + item_tokens(&prompt.items[at + 1..])),
            Item::User { .. } => None,
        });
        let ((_, reply), since) = counted.zip(last_reply)?;
        // A server that silently truncates a long prompt counts only what it kept, hence the lower bound.
        Some(reply.usage.total().saturating_add(since).max(item_tokens(&prompt.items) / 2))
    }
}
