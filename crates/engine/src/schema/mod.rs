//! A JSON Schema that an answer must fit.

mod mistakes;

use jsonschema::{PatternOptions, ValidationOptions, Validator};
use serde_json::{Deserializer, Value};
use sprag_core::{MAX_JSON_DEPTH, MAX_JSON_VALUES, has_too_many_values, json_depth, unquoted};

use crate::Error;

const MAX_SCHEMA_BYTES: usize = 1 << 20;
/// The time to compile a chain of them grows with its square.
const MAX_REFERENCES: usize = 1000;
const MAX_PATTERNS: usize = 1000;
/// Shared equally among a schema's patterns, since a short one can compile to megabytes.
const MAX_COMPILED_PATTERN_BYTES: usize = 64 << 20;
/// How many places in a text are tried as the start of a JSON value.
const MAX_CANDIDATES: usize = 1000;
const FENCE: &[u8] = b"```";

pub struct Schema {
    source: Value,
    patterns: usize,
    validator: Validator,
}

impl Schema {
    /// A `$ref` to a file or a URL is refused, never followed.
    pub fn compile(schema: &Value) -> Result<Self, Error> {
        let refuse = |why: String| Error::invalid(format!("the schema cannot be used: {why:.300}"));
        if schema.to_string().len() > MAX_SCHEMA_BYTES {
            return Err(refuse(format!("it is over {} MiB", MAX_SCHEMA_BYTES >> 20)));
        }
        let patterns = count(schema, &|key, value| match (key, value) {
            ("pattern", Value::String(_)) => 1,
            ("patternProperties", Value::Object(patterns)) => patterns.len(),
            _ => 0,
        });
        let references = count(schema, &|key, _| matches!(key, "$ref" | "$dynamicRef" | "$recursiveRef").into());
        if references > MAX_REFERENCES || patterns > MAX_PATTERNS {
            return Err(refuse(format!("it has over {MAX_REFERENCES} references, or over {MAX_PATTERNS} patterns")));
        }
        let validator = options(patterns).build(schema);
        let validator = validator.map_err(|error| refuse(format!("{error} (at \"{}\")", error.instance_path())))?;
        Ok(Self { source: schema.clone(), patterns, validator })
    }

    /// The error says where the value differs, in words for a model or a person.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if self.fits(value) {
            return Ok(());
        }
        if json_depth(value) > MAX_JSON_DEPTH {
            return Err(format!("it nests more than {MAX_JSON_DEPTH} levels deep"));
        }
        let listed = mistakes::list(options(self.patterns), &self.source, value);
        Err(listed.unwrap_or_else(|| "it does not fit, and the schema branches too much to say where".into()))
    }

    fn fits(&self, value: &Value) -> bool {
        json_depth(value) <= MAX_JSON_DEPTH && self.validator.is_valid(value)
    }

    /// The one value in a text that fits: the whole text, or else a value in a code fence, or else one in the prose.
    pub fn find_in(&self, text: &str) -> Result<Value, String> {
        if has_too_many_values(text.as_bytes()) {
            return Err(format!("it holds over {MAX_JSON_VALUES} values"));
        }
        let text = &*sprag_core::with_surrogates_repaired(text);
        if let Ok(value) = serde_json::from_str(text) {
            return self.check(&value).map(|()| value);
        }
        let fenced = fenced(text).map(|block| block.strip_prefix("json").unwrap_or(block));
        let mut found: Vec<Value> =
            fenced.take(MAX_CANDIDATES).filter_map(|block| serde_json::from_str(block).ok()).collect();
        if found.is_empty() {
            found = values_in(text);
        }
        let mut fitting = found.iter().filter(|value| self.fits(value));
        match (fitting.next(), found.last()) {
            (Some(first), _) if fitting.all(|other| other == first) => Ok(first.clone()),
            (Some(_), _) => Err("the text holds several different answers".into()),
            (None, Some(last)) => self.check(last).map(|()| last.clone()),
            (None, None) => Err("the text holds no JSON".into()),
        }
    }
}

fn options(patterns: usize) -> ValidationOptions<'static> {
    let share = MAX_COMPILED_PATTERN_BYTES / patterns.max(1);
    jsonschema::options().with_pattern_options(PatternOptions::fancy_regex().size_limit(share).dfa_size_limit(share))
}

/// What stands between code fences. The last one need not be closed.
fn fenced(text: &str) -> impl Iterator<Item = &str> {
    let mut after = 0;
    let fences = unquoted(text.as_bytes()).filter_map(move |(at, _)| {
        let is_fence = at >= after && text.as_bytes()[at..].starts_with(FENCE);
        after = if is_fence { at + FENCE.len() } else { after };
        is_fence.then_some(at)
    });
    let mut fences = fences.fuse();
    std::iter::from_fn(move || Some(&text[fences.next()? + FENCE.len()..fences.next().unwrap_or(text.len())]))
}

/// Sums a weight over the fields of every object, at any depth.
fn count(value: &Value, weigh: &dyn Fn(&str, &Value) -> usize) -> usize {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| weigh(key, field) + count(field, weigh)).sum(),
        Value::Array(items) => items.iter().map(|item| count(item, weigh)).sum(),
        _ => 0,
    }
}

/// The outermost objects and arrays. A piece of a broken value does not count: it could pass for the whole.
fn values_in(mut text: &str) -> Vec<Value> {
    let mut found = Vec::new();
    for _ in 0..MAX_CANDIDATES {
        let Some(start) = text.find(['{', '[']) else { break };
        text = &text[start..];
        let mut values = Deserializer::from_str(text).into_iter();
        match values.next() {
            Some(Ok(value)) => {
                found.push(value);
                text = &text[values.byte_offset()..];
            }
            _ => text = after_brackets(text),
        }
    }
    found
}

fn after_brackets(text: &str) -> &str {
    let mut depth = 0;
    let closes = |(_, byte): &(usize, u8)| {
        depth += i64::from(b"{[".contains(byte)) - i64::from(b"}]".contains(byte));
        depth == 0
    };
    unquoted(text.as_bytes()).find(closes).map_or("", |(end, _)| &text[end + 1..])
}
