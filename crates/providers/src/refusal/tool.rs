//! Finds the tools that an error is about.

use serde_json::Value;

use super::{Refused, tokens};
use crate::rejection::has_any;

const COUNT_WORDS: &[&str] = &["too many", "array too long", "maximum number of", "more than", "maximum tools"];
const NAME_WORDS: &[&str] = &[".name", "function name", "tool name"];
const SCHEMA_WORDS: &[&str] = &["schema", "grammar", "error resolving ref", "function parameters", "tool parameters"];

/// The tools that `words` name, or point at by their place in the request.
pub(super) fn named(words: &str, body: &Value) -> Option<Refused> {
    // Gemini has all its tools in the first item of the list.
    let (list, tools) = match body["tools"][0].get("functionDeclarations") {
        Some(tools) => ("function_declarations", tools),
        None => ("tools", &body["tools"]),
    };
    let names = tools.as_array()?.iter().filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str());
    let tokens: Vec<_> = tokens(words).collect();
    let places: Vec<usize> =
        tokens.windows(2).filter(|pair| pair[0].1 == list).filter_map(|pair| pair[1].1.parse().ok()).collect();
    let is_named = |name: &str| {
        let name = name.to_lowercase();
        let is_quoted =
            |quote| ["function", "tool"].iter().any(|it| words.contains(&format!("{it} {quote}{name}{quote}")));
        // Sprag's own tools are named by plain words, which an error may use for anything.
        ['\'', '"', '`'].into_iter().any(is_quoted) || (name.contains('_') && tokens.iter().any(|it| it.1 == name))
    };
    let is_about_definition = has_any(words, SCHEMA_WORDS) || has_any(words, NAME_WORDS) || words.contains("parameter");
    let is_meant = |(at, name): &(usize, &str)| match places[..] {
        [] => is_about_definition && is_named(name),
        _ => places.contains(at),
    };
    let meant: Vec<String> = names.enumerate().filter(is_meant).map(|(_, name)| name.into()).collect();
    let is_about_name = has_any(words, NAME_WORDS) && !has_any(words, &["schema", "parameters"]);
    let subject = if is_about_name { Refused::ToolNames } else { Refused::ToolSchemas };
    (!meant.is_empty()).then(|| subject(meant))
}

/// An objection to the tools that names none of them.
pub(super) fn unnamed(words: &str) -> Option<Refused> {
    if has_any(words, &["tools", "functions"]) && has_any(words, COUNT_WORDS) {
        Some(Refused::ToolCount)
    } else {
        (has_any(words, SCHEMA_WORDS) || has_any(words, NAME_WORDS)).then(|| Refused::ToolSchemas(Vec::new()))
    }
}
