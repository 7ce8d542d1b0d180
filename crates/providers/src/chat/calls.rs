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
        let (continued, echo) = match latest.map(|number| draft.call(number)) {
            Some(call) if name.is_empty() || call.tool.is_empty() => (latest, false),
            Some(call) if call.tool == name && is_whole(&call.arguments) => (None, true),
            Some(call) if call.tool == name => (latest, false),
            _ => (None, false),
        };
        let number = match continued {
            Some(number) => number,
            None => {
                self.calls.push(Slot { index, echo });
                draft.open_call()?
            }
        };
        draft.extend_call(number, id, name, arguments);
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

fn is_whole(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && json_object(arguments).is_some()
}
