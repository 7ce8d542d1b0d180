//! Joins the fragments of tool calls. Servers omit, repeat and reuse both `index` and `id`, so neither alone is trusted.

use serde_json::{Value, json};
use sprag_core::with_surrogates_repaired;

use super::EXTRA_CONTENT;
use crate::history::json_object;
use crate::reply::ReplyBuilder;
use crate::request_error::RequestError;

/// Empty text means absent.
pub(super) struct Fragment<'a> {
    pub index: Option<i64>,
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
    pub extra_content: Option<Value>,
}

#[derive(Default)]
pub(super) struct CallAssembler {
    /// One for each call of the reply.
    calls: Vec<PartialCall>,
}

struct PartialCall {
    index: Option<i64>,
    /// It began as a repeat of a finished call's heading, so it is a call only if arguments follow.
    is_repeat: bool,
    arguments: Arguments,
}

/// How far a call's arguments have come. They are followed piece by piece, since parsing all at each is quadratic.
#[derive(Clone, Copy, PartialEq)]
enum Arguments {
    Open { depth: usize, is_quoted: bool, is_escaped: bool },
    Complete,
    Broken,
}

impl CallAssembler {
    pub(super) fn push(&mut self, fragment: Fragment<'_>, reply: &mut ReplyBuilder<'_>) -> Result<(), RequestError> {
        let Fragment { index, id, name, arguments, extra_content } = fragment;
        if [id, name, arguments] == [""; 3] && extra_content.is_none() {
            return Ok(());
        }
        let latest = (0..self.calls.len()).rev().find(|&number| {
            let (known_index, known_id) = (self.calls[number].index, &reply.call(number).wire_id);
            let same_index = index.is_none() || known_index.is_none() || index == known_index;
            same_index && (id.is_empty() || known_id == id || (known_id.is_empty() && name.is_empty()))
        });
        let (continued, is_repeat) = match latest.map(|number| (&reply.call(number).tool, self.calls[number].arguments))
        {
            Some((tool, _)) if name.is_empty() || tool.is_empty() => (latest, false),
            Some((tool, Arguments::Complete)) if tool == name => (None, true),
            Some((tool, _)) if tool == name => (latest, false),
            _ => (None, false),
        };
        let number = match continued {
            Some(number) => number,
            None => {
                self.calls.push(PartialCall { index, is_repeat, arguments: Arguments::EMPTY });
                reply.open_call()?
            }
        };
        reply.extend_call(number, id, name, arguments);
        let call = &mut self.calls[number];
        call.arguments = call.arguments.after(arguments, &reply.call(number).arguments);
        if let Some(extra) = extra_content {
            reply.attach_to_call(number, json!({ EXTRA_CONTENT: extra }));
        }
        Ok(())
    }

    pub(super) fn finish(&self, reply: &mut ReplyBuilder<'_>) {
        for (number, call) in self.calls.iter().enumerate().rev() {
            if call.is_repeat && reply.call(number).arguments.trim().is_empty() {
                reply.remove_call(number);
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
                b'}' => return json_object(&with_surrogates_repaired(all)).map_or(Self::Broken, |_| Self::Complete),
                _ => {}
            }
        }
        Self::Open { depth, is_quoted, is_escaped }
    }
}
