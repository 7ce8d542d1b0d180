//! JSON from text: an answer fits its schema, a whole value is found, and no piece of a cut one passes for it.

#![no_main]

#[path = "../../crates/engine/src/schema/mod.rs"]
mod schema;

use std::sync::LazyLock;

use schema::Schema;
use serde_json::{Value, json};

/// Stands in for the engine's.
#[derive(Debug)]
struct Error(#[expect(dead_code, reason = "it is only printed")] String);

impl Error {
    fn invalid(message: String) -> Self {
        Self(message)
    }
}

static OBJECT: LazyLock<Schema> = LazyLock::new(|| Schema::compile(&json!({"type": "object"})).unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(OBJECT.find_in(text).iter().all(Value::is_object));

    let value = json!({"text": text, "part": {"n": 1}, "end": true});
    for answer in [format!("So: {value}. Done."), format!("Not {{}}, but:\n```json\n{value:#}\n```\n")] {
        assert_eq!(OBJECT.find_in(&answer).as_ref(), Ok(&value), "{answer}");
    }
    let whole = value.to_string();
    for end in [whole.len() - 1, whole.floor_char_boundary(whole.len() / 2)] {
        assert_eq!(OBJECT.find_in(&whole[..end]).ok(), None, "{}", &whole[..end]);
    }
});
