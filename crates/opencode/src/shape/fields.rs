//! Values that several of OpenCode's objects have in common.

use serde_json::{Value, json};
use sprag_core::{MessageId, Usage};

/// Our native clients choose any id, and OpenCode's clients demand the prefix.
pub fn message_id(id: &MessageId) -> String {
    if id.as_str().starts_with("msg") { id.to_string() } else { format!("msg_{id}") }
}

pub fn tokens(usage: Usage) -> Value {
    let cache = json!({"read": usage.cache_read, "write": usage.cache_write});
    json!({"input": usage.input, "output": usage.output, "reasoning": usage.reasoning, "cache": cache})
}

/// OpenCode's schemas leave a field out where ours would have null.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(object) = object.as_object_mut() {
        object.retain(|_, value| !value.is_null());
    }
    object
}
