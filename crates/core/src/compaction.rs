//! Decides what a compaction keeps, and what it puts in place of the rest. The log keeps everything.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::history::{Omissions, Segment, user_text};
use crate::tokens::{BYTES_PER_TOKEN, item_tokens};
use crate::{Block, Ending, Item, MessageKind, Millis, Mode, ModelId, Session, Turn, text_tokens};

const MAX_KEPT_TOKENS: u64 = 20_000;
/// How much of a call, and of its result, the model that writes the summary is shown.
const ARGUMENT_BYTES: usize = 1000;
const RESULT_BYTES: usize = 2000;
/// A longer transcript loses its middle, so that one compaction is a bounded number of requests.
const MAX_PAGES: usize = 16;
/// The shortest time for which providers keep a prompt in their caches.
const CACHE_LIFETIME: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compaction {
    /// What the model sees in place of all that is dropped.
    pub note: String,
    /// How many of the latest messages and steps follow it unchanged.
    pub kept: usize,
}

impl Compaction {
    pub fn new(summary: &str, kept: usize) -> Self {
        let note = format!(
            "<note>The conversation so far was replaced by this summary, to make room. Go on from where it ends, and read \
             a file again if you need its text.</note>\n\n{summary}"
        );
        Self { note, kept }
    }
}

/// Why the history is compacted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// A message asks for it.
    Requested,
    /// The next request would leave too little of the window for a reply.
    NearLimit,
    /// The provider has refused a request as too long.
    Overflow,
}

/// A compaction that still lacks its summary.
#[derive(Clone, Debug, PartialEq)]
pub struct CompactionPlan {
    pub trigger: Trigger,
    /// The size in tokens of the window that it was made for.
    pub window: u64,
    /// The summary of the compaction before.
    pub earlier: String,
    /// What is dropped, as plain text. A page and a summary fit in one request.
    pub pages: Vec<String>,
    pub dropped_tokens: u64,
    pub summary_bytes: usize,
    kept: usize,
    /// What is copied from the log, so that it survives a poor summary: the task, the to-do list, the changed files.
    facts: String,
}

impl CompactionPlan {
    pub fn with_summary(&self, summary: &str) -> Compaction {
        Compaction::new(&format!("{}{}", abridge(summary, self.summary_bytes), self.facts), self.kept)
    }
}

impl Session {
    /// For a model that takes `window` tokens. `None` if there is nothing to drop.
    pub fn plan_compaction(&self, window: u64, trigger: Trigger) -> Option<CompactionPlan> {
        let share = |part: u64| usize::try_from((window / part).saturating_mul(BYTES_PER_TOKEN)).unwrap_or(usize::MAX);
        let ((summary, segments), omissions) = (self.segments(), Omissions::of(&self.repairs()));
        let tokens_of = |segment: &Segment<'_>| {
            let mut items = Vec::new();
            self.add_items(*segment, &omissions, &mut items);
            item_tokens(&items)
        };
        let sizes: Vec<_> = segments.iter().map(tokens_of).collect();
        let mut room = (window / 5).min(MAX_KEPT_TOKENS).min(sizes.iter().sum::<u64>() / 4);
        let fitting = sizes.iter().rev().map_while(|size| room.checked_sub(*size).map(|left| room = left)).count();
        let awaits_reply = matches!(segments.last(), Some(Segment::Message(turn, _)) if turn.is_open());
        let kept = fitting.max(awaits_reply.into());
        let (dropped, rest) = segments.split_at(segments.len() - kept);
        if dropped.is_empty() {
            return None;
        }
        let mut items = Vec::new();
        dropped.iter().for_each(|segment| self.add_items(*segment, &omissions, &mut items));
        let earlier_note = summary.and_then(|step| step.compaction.as_ref()).map_or(0, |it| text_tokens(&it.note));
        Some(CompactionPlan {
            trigger,
            window,
            earlier: summary.map(|step| step.written(crate::Channel::Text)).unwrap_or_default(),
            pages: paginate(items.iter().flat_map(transcribe), share(2)),
            dropped_tokens: item_tokens(&items) + earlier_note,
            summary_bytes: share(8),
            kept,
            facts: self.facts(rest, share(20)),
        })
    }

    /// Whether the provider has said that it caches this history, and so lately that it still does.
    pub(crate) fn is_cached(&self, model: &ModelId, now: Millis) -> bool {
        self.last_reply_to_same_prefix(model).is_some_and(|(step, reply)| {
            (reply.usage.cache_read > 0 || reply.usage.cache_write > 0) && now.since(step.started_at) < CACHE_LIFETIME
        })
    }

    /// Each part takes at most `part_bytes`.
    fn facts(&self, kept: &[Segment], part_bytes: usize) -> String {
        let mut facts = String::new();
        let mut add = |heading: &str, text: &str| {
            if !text.is_empty() {
                let _ = write!(facts, "\n\n{heading}\n{}", abridge(text, part_bytes));
            }
        };
        let mut turns = self.turns_in_effect().filter(|turn| turn.message.kind != MessageKind::Compaction);
        let is_dropped =
            |turn: &&Turn| !kept.iter().any(|it| matches!(it, Segment::Message(kept, _) if kept.id() == turn.id()));
        let (latest, first) = (turns.next_back(), turns.next());
        add("The user's first message:", first.filter(is_dropped).map_or("", |turn| &turn.message.text));
        let steered = turns.rev().take_while(|turn| turn.ending == Some(Ending::Steered)).last();
        add("The task in hand:", steered.filter(is_dropped).map_or("", |turn| &turn.message.text));
        if let Some(text) = latest.filter(is_dropped).map(|turn| user_text(turn, Mode::Build)) {
            add("The user's latest message:", &text);
        }
        let open = self.todos().iter().filter(|todo| todo.is_open());
        add("Still to do:", &open.map(|it| format!("- {} ({})\n", it.content, it.status)).collect::<String>());
        add("Jobs still running:", &Vec::from_iter(self.running_jobs().map(crate::Job::label)).join("\n"));
        let changed: BTreeSet<_> = self.turns_in_effect().flat_map(Turn::changes).map(|change| &*change.path).collect();
        add("Files changed so far:", &Vec::from_iter(changed).join("\n"));
        if kept.is_empty() && latest.is_some_and(Turn::is_open) {
            add("<note>", "The last results were too large to keep. Ask for less at a time.\n</note>");
        }
        facts
    }
}

/// As text, so that it needs no tools and no signature, and any model can read it.
fn transcribe(item: &Item) -> Vec<String> {
    let (blocks, mut results) = match item {
        Item::User { text, .. } => return vec![format!("[user]\n{text}\n\n")],
        Item::Reply { blocks, results, .. } => (blocks, results.iter()),
    };
    let entries = blocks.iter().filter_map(|block| match block {
        Block::Text { text } => Some(format!("[assistant]\n{text}\n\n")),
        Block::Reasoning { .. } => None,
        Block::Call(call) => {
            let (arguments, result) =
                (abridge(&call.arguments, ARGUMENT_BYTES), abridge(results.next()?.text, RESULT_BYTES));
            Some(format!("[{} {arguments}]\n{result}\n\n", call.tool))
        }
    });
    entries.collect()
}

fn paginate(entries: impl Iterator<Item = String>, page_bytes: usize) -> Vec<String> {
    let mut pages: Vec<String> = Vec::new();
    for entry in entries {
        let entry = abridge(&entry, page_bytes);
        match pages.last_mut() {
            Some(page) if page.len() + entry.len() <= page_bytes => page.push_str(&entry),
            _ => pages.push(entry.into()),
        }
    }
    if pages.len() > MAX_PAGES {
        pages.drain(1..=pages.len() - MAX_PAGES);
        pages[1].insert_str(0, "[A long stretch is left out here.]\n\n");
    }
    pages
}

/// The beginning and the end of a text, about `bytes` in all.
pub fn abridge(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(bytes / 2), text.ceil_char_boundary(text.len() - bytes / 2));
    format!("{} […] {}", &text[..head], &text[tail..]).into()
}
