//! Joins the fragments of tool calls. Servers omit, repeat and reuse both `index` and `id`, so neither alone is trusted.

use serde_json::{Value, json};

use super::EXTRA_CONTENT;
use crate::draft::Draft;
use crate::error::Fault;
use crate::history::json_object;

/// Empty text means absent.
pub(super) struct Fragment<'a> {
    pub index: Option<i64>,
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
    pub extra_content: Option<Value>,
}

#[derive(Default)]
pub(super) struct Assembly {
    /// One for each call of the draft.
    calls: Vec<Slot>,
}

struct Slot {
    index: Option<i64>,
    /// It began as a repeat of a finished call's heading, so it is a call only if arguments follow.
    echo: bool,
    arguments: Arguments,
}

/// How far a call's arguments have come. They are followed piece by piece, since parsing all at each is quadratic.
#[derive(Clone, Copy, PartialEq)]
enum Arguments {
    Open { depth: usize, is_quoted: bool, is_escaped: bool },
    Whole,
    Broken,
}

impl Assembly {
    pub(super) fn push(&mut self, fragment: Fragment<'_>, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let Fragment { index, id, name, arguments, extra_content } = fragment;
        if [id, name, arguments] == [""; 3] && extra_content.is_none() {
            return Ok(());
        }
        let latest = (0..self.calls.len()).rev().find(|&number| {
            let (known_index, known_id) = (self.calls[number].index, &draft.call(number).wire_id);
            let same_index = index.is_none() || known_index.is_none() || index == known_index;
            same_index && (id.is_empty() || known_id == id || (known_id.is_empty() && name.is_empty()))
        });
        let (continued, echo) = match latest.map(|number| (&draft.call(number).tool, self.calls[number].arguments)) {
            Some((tool, _)) if name.is_empty() || tool.is_empty() => (latest, false),
            Some((tool, Arguments::Whole)) if tool == name => (None, true),
            Some((tool, _)) if tool == name => (latest, false),
            _ => (None, false),
        };
        let number = match continued {
            Some(number) => number,
            None => {
                self.calls.push(Slot { index, echo, arguments: Arguments::EMPTY });
                draft.open_call()?
            }
        };
        draft.extend_call(number, id, name, arguments);
        let slot = &mut self.calls[number];
        slot.arguments = slot.arguments.after(arguments, &draft.call(number).arguments);
        if let Some(extra) = extra_content {
            draft.attach_to_call(number, json!({ EXTRA_CONTENT: extra }));
        }
        Ok(())
    }

    pub(super) fn finish(&self, draft: &mut Draft<'_>) {
        for (number, slot) in self.calls.iter().enumerate().rev() {
            if slot.echo && draft.call(number).arguments.trim().is_empty() {
                draft.remove_call(number);
            }
        }
    }
}

impl Arguments {
    const EMPTY: Self = Self::Open { depth: 0, is_quoted: false, is_escaped: false };

    /// `all` ends with `more`.
    fn after(self, more: &str, all: &str) -> Self {
        let Self::Open { mut depth, mut is_quoted, mut is_escaped } = self else {
            return if more.trim().is_empty() { self } else { Self::Broken };
        };
        for byte in more.bytes() {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' => is_escaped = true,
                b'"' => is_quoted = !is_quoted,
                _ if is_quoted => {}
                b'{' => depth += 1,
                b'}' if depth > 1 => depth -= 1,
                b'}' => return json_object(all).map_or(Self::Broken, |_| Self::Whole),
                _ => {}
            }
        }
        Self::Open { depth, is_quoted, is_escaped }
    }
}
