//! A JSON Schema that an answer must fit.

use jsonschema::Validator;
use serde_json::{Deserializer, Value};

use crate::Error;

const MAX_SCHEMA_BYTES: usize = 1 << 20;
const MAX_COMPLAINTS: usize = 8;
/// How many places in a text are tried as the start of a JSON value.
const MAX_CANDIDATES: usize = 1000;

pub struct Schema(Validator);

impl Schema {
    /// A `$ref` to a file or a URL is refused, never followed.
    pub fn compile(schema: &Value) -> Result<Self, Error> {
        let refuse = |why: String| Error::Invalid(format!("the schema cannot be used: {why:.300}"));
        if schema.to_string().len() > MAX_SCHEMA_BYTES {
            return Err(refuse(format!("it is over {} MiB", MAX_SCHEMA_BYTES >> 20)));
        }
        let validator = jsonschema::validator_for(schema);
        validator.map(Self).map_err(|error| refuse(format!("{error} (at \"{}\")", error.instance_path())))
    }

    /// The error says where the value differs, in words for a model or a person.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let complaints =
            self.0.iter_errors(value).take(MAX_COMPLAINTS).map(|error| match error.instance_path().as_str() {
                "" => format!("{:.300}", error.to_string()),
                path => format!("at {path:.100}: {:.300}", error.to_string()),
            });
        let complaints: Vec<_> = complaints.collect();
        if complaints.is_empty() { Ok(()) } else { Err(complaints.join("; ")) }
    }

    /// The one value in a text that fits: the whole text, or else a value in a code fence, or else one in the prose.
    pub fn find_in(&self, text: &str) -> Result<Value, String> {
        if let Ok(value) = serde_json::from_str(text) {
            return self.check(&value).map(|()| value);
        }
        let fenced = text.split("```").skip(1).step_by(2).map(|block| block.strip_prefix("json").unwrap_or(block));
        let mut found: Vec<Value> =
            fenced.take(MAX_CANDIDATES).filter_map(|block| serde_json::from_str(block).ok()).collect();
        if found.is_empty() {
            found = values_in(text);
        }
        let mut fitting = found.iter().filter(|value| self.0.is_valid(value));
        match (fitting.next(), found.last()) {
            (Some(first), _) if fitting.all(|other| other == first) => Ok(first.clone()),
            (Some(_), _) => Err("the text holds several different answers".into()),
            (None, Some(last)) => self.check(last).map(|()| last.clone()),
            (None, None) => Err("the text holds no JSON".into()),
        }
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
    let closes = |byte: &u8| {
        depth += i64::from(b"{[".contains(byte)) - i64::from(b"}]".contains(byte));
        depth == 0
    };
    text.as_bytes().iter().position(closes).map_or("", |end| &text[end + 1..])
}
