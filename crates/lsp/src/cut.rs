//! Cuts the lists of a huge message as it arrives. Only the first places and errors are shown, so those are enough.

use serde_json::Value;
use sprag_core::{JsonQuotes, begins_json_value};

/// The last item of a list that was cut.
const MARK: &str = "$/sprag/cut";

pub(crate) fn is_cut_mark(item: &Value) -> bool {
    item == MARK
}

/// Once its room is used up, each list ends with its current item. Objects keep all their fields.
#[derive(Default)]
pub(crate) struct ListCutter {
    pub(crate) kept: Vec<u8>,
    quotes: JsonQuotes,
    room_values: usize,
    /// The opening brackets of what is kept and not yet closed.
    open: Vec<u8>,
    /// How many closing brackets must come before the list that is being skipped has ended.
    skipped_depth: usize,
}

impl ListCutter {
    pub(crate) fn new(room_values: usize) -> Self {
        Self { room_values, ..Self::default() }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let syntax = if self.quotes.encloses(byte) { b' ' } else { byte };
            match (self.skipped_depth, syntax) {
                (0, b',') if self.room_values == 0 && self.open.last() == Some(&b'[') => {
                    self.kept.extend(format!(",\"{MARK}\"]").bytes());
                    self.open.pop();
                    self.skipped_depth = 1;
                }
                (0, _) => self.keep(byte, syntax),
                (_, b'[' | b'{') => self.skipped_depth += 1,
                (_, b']' | b'}') => self.skipped_depth -= 1,
                _ => {}
            }
        }
    }

    fn keep(&mut self, byte: u8, syntax: u8) {
        self.kept.push(byte);
        self.room_values = self.room_values.saturating_sub(begins_json_value(syntax).into());
        match syntax {
            b'[' | b'{' => self.open.push(syntax),
            b']' | b'}' => _ = self.open.pop(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_message_keeps_whole_items_and_later_fields() {
        let json = r#"{"a":[{"b":[1,2],"c":"],\"["},{"d":["]"]},3],"e":[],"id":7}"#;
        for (room, expected) in [
            (100, json),
            (6, r#"{"a":[{"b":[1,2],"c":"],\"["},"$/sprag/cut"],"e":[],"id":7}"#),
            (0, r#"{"a":[{"b":[1,"$/sprag/cut"],"c":"],\"["},"$/sprag/cut"],"e":[],"id":7}"#),
        ] {
            let mut cutter = ListCutter::new(room);
            json.as_bytes().chunks(3).for_each(|piece| cutter.push(piece));
            assert_eq!(String::from_utf8(cutter.kept).unwrap(), expected);
        }
    }
}
