//! Finds a tool call that a model wrote into its text, where nothing runs it.
//!
//! Such a call is often malformed, so it is recognised by what stands around a tool's name, and is never parsed.

use crate::ToolSpec;

/// What chat templates put right before the name.
const OPENINGS: &[&str] = &[
    "<tool_call>",
    "<tool_call>[",
    "<tool_name>",
    "<function=",
    "<function name=\"",
    "invoke name=\"",
    "[tool_calls]",
    "to=functions.",
    "<|tool_call_begin|>functions.",
    "<|tool_call_start|>[",
    "<|python_tag|>",
    "<｜tool▁sep｜>",
    "<｜tool▁call▁begin｜>",
    "<start_function_call>call:",
    "<|tool_call>call:",
    "```tool_code",
    "```tool_call",
];
const NAME_KEYS: &[&str] = &["name", "tool", "tool_name", "function", "action"];
const ARGUMENT_KEYS: &[&str] = &["arguments", "parameters", "args", "input", "params", "tool_input", "action_input"];
const QUOTES: [char; 2] = ['"', '\''];

/// How prose says that a call is only shown.
const EXAMPLE_PHRASES: &[&str] = &[
    "example",
    "examples",
    "e.g",
    "for instance",
    "such as",
    "look like",
    "looks like this",
    "looks like the",
    "like this",
    "like so",
    "would be",
    "would look",
    "would send",
    "would emit",
    "this format",
    "the format",
    "following format",
    "this shape",
    "syntax is",
    "illustration",
];
/// How a model says that the call in its last reply was not meant to run.
const RETRACTIONS: &[&str] = &["only an example", "just an example", "was an example", "meant as an example"];
/// A message with one of each asks about calls, instead of asking for one.
const CALL_TOPICS: &[&str] =
    &["tool call", "tool calls", "function call", "function calls", "call of", "call to", "tool_call"];
const QUESTIONS: &[&str] = &["show", "example", "explain", "describe", "print", "look like", "format"];
/// How much of the prose on either side of a call is read.
const PROSE_BYTES: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WrittenCall<'a> {
    pub(crate) tool: &'a str,
    /// It is plain JSON and the text goes on after it, as an explanation would.
    pub(crate) may_be_example: bool,
}

/// The first call in `reply` of one of `tools`, unless it is clearly an example. `message` is what the user asked.
pub(crate) fn find<'a>(reply: &str, tools: &'a [ToolSpec], message: &str) -> Option<WrittenCall<'a>> {
    let (call, is_example) = first_call(reply, tools)?;
    let is_asked_for = says(message, CALL_TOPICS) && says(message, QUESTIONS);
    (!is_example && !is_asked_for).then_some(call)
}

/// Whether a reply to a correction shows a call as an example, or says that the earlier one was one.
pub(crate) fn explains_example(reply: &str, tools: &[ToolSpec]) -> bool {
    says(reply, RETRACTIONS) || first_call(reply, tools).is_some_and(|(_, is_example)| is_example)
}

/// With whether the prose around it calls it an example.
fn first_call<'a>(reply: &str, tools: &'a [ToolSpec]) -> Option<(WrittenCall<'a>, bool)> {
    let text = reply.to_ascii_lowercase();
    let mut start = 0;
    for word in text.split_inclusive(|c: char| !is_in_name(c)) {
        let (before, name) = (&text[..start], word.trim_end_matches(|c: char| !is_in_name(c)));
        let after = &text[start + name.len()..];
        start += word.len();
        let Some(tool) = tools.iter().find(|tool| tool.name.eq_ignore_ascii_case(name)) else { continue };
        let has_markup = OPENINGS.iter().any(|opening| before.trim_end().ends_with(opening))
            || (before.trim_start() == "[" && after.starts_with('('));
        if !(has_markup || is_json_call(before, after)) || is_inline_code(before) {
            continue;
        }
        let ends_in_call = after.trim_end().ends_with(['}', ']', '>', '`']);
        let closing = if ends_in_call { "" } else { after.rsplit(['}', '>']).next().unwrap_or_default() };
        let is_example = says(tail(before), EXAMPLE_PHRASES) || says(tail(closing), &["example"]);
        let may_be_example = !has_markup && !ends_in_call;
        return Some((WrittenCall { tool: &tool.name, may_be_example }, is_example));
    }
    None
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(PROSE_BYTES))..]
}

/// Whether the name is that of an object with arguments. A tool's definition has its description after the name.
fn is_json_call(before: &str, after: &str) -> bool {
    let sides = before.strip_suffix(QUOTES).zip(after.strip_prefix(QUOTES));
    let Some((before, after)) = sides.map(|(before, after)| (before.trim_end(), after.trim_start())) else {
        return false;
    };
    let last_key = before.strip_suffix(':').and_then(|it| it.trim_end().strip_suffix(QUOTES)?.rsplit(QUOTES).next());
    let next_key = after.strip_prefix(',').and_then(|it| it.trim_start().strip_prefix(QUOTES)?.split(QUOTES).next());
    let follows_arguments = || after.starts_with('}') && before.trim_end_matches(|c| !"{}".contains(c)).ends_with('}');
    last_key.is_some_and(|key| NAME_KEYS.contains(&key))
        && (next_key.is_some_and(|key| ARGUMENT_KEYS.contains(&key)) || follows_arguments())
}

fn is_inline_code(before: &str) -> bool {
    let line = tail(before).rsplit('\n').next().unwrap_or_default();
    !line.contains("```") && line.matches('`').count() % 2 == 1
}

/// Whole words are compared, so that a file named `example.py` says nothing.
fn says(text: &str, phrases: &[&str]) -> bool {
    let words = text.split_whitespace().map(|word| word.trim_matches(|c: char| c.is_ascii_punctuation()));
    let words = format!(" {} ", words.collect::<Vec<_>>().join(" ").to_ascii_lowercase());
    phrases.iter().any(|phrase| words.contains(&format!(" {phrase} ")))
}
