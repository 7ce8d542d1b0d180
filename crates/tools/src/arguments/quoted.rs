//! Takes numbers, booleans, lists and objects out of their quotes, where the schema has no use for a string.

use serde_json::Value;
use sprag_core::{MAX_JSON_DEPTH, has_too_many_values, repair_surrogates};

const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// A value with more alternatives than this is left as it is.
const MAX_ALTERNATIVES: usize = 256;
/// Past this, a float may stand for more than one integer.
const MAX_EXACT_FLOAT: f64 = (1u64 << 53) as f64;

/// Says whether it changed anything.
pub(crate) fn unquote(value: &mut Value, schema: &Value) -> bool {
    Shape::of(schema, vec![schema]).unquote(value, MAX_JSON_DEPTH)
}

/// All the schemas that may describe one value, with references followed and combinators opened.
pub(super) struct Shape<'a> {
    root: &'a Value,
    pub(super) parts: Vec<&'a Value>,
}

impl<'a> Shape<'a> {
    pub(super) fn of(root: &'a Value, mut parts: Vec<&'a Value>) -> Self {
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            let referred = part["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?));
            for inner in COMBINATORS.iter().filter_map(|key| part[key].as_array()).flatten().chain(referred) {
                if parts.len() > MAX_ALTERNATIVES {
                    return Self { root, parts: Vec::new() };
                }
                if !parts.iter().any(|known| std::ptr::eq(*known, inner)) {
                    parts.push(inner);
                }
            }
            next += 1;
        }
        Self { root, parts }
    }

    fn inner(&self, pick: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        Self::of(self.root, self.parts.iter().copied().filter_map(pick).collect())
    }

    fn unquote(&self, value: &mut Value, depth_left: usize) -> bool {
        if self.parts.is_empty() || depth_left == 0 {
            return false;
        }
        let mut has_changed = self.meant_by(value).map(|meant| *value = meant).is_some();
        match value {
            Value::Object(fields) => {
                for (key, field) in fields {
                    let shape = self.inner(|part| {
                        part["properties"].get(key).or(part.get("additionalProperties").filter(|it| it.is_object()))
                    });
                    has_changed |= shape.unquote(field, depth_left - 1);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let shape = self.inner(|part| {
                        part["prefixItems"].get(index).or(part["items"].get(index)).or(part.get("items"))
                    });
                    has_changed |= shape.unquote(item, depth_left - 1);
                }
            }
            _ => {}
        }
        has_changed
    }

    /// What stands for a value that the schema does not take as it is.
    fn meant_by(&self, value: &Value) -> Option<Value> {
        if self.parts.iter().any(|part| takes(part, value) || takes_anything(part)) {
            return None;
        }
        let parsed = match value {
            Value::String(text) => parse(text.trim())?,
            Value::Number(_) => value.clone(),
            _ => return None,
        };
        let whole = parsed.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < MAX_EXACT_FLOAT);
        let mut readings = [parsed].into_iter().chain(whole.map(|float| (float as i64).into()));
        readings.find(|reading| self.parts.iter().any(|part| takes(part, reading)))
    }
}

fn parse(text: &str) -> Option<Value> {
    // Models that think in Python write `True`.
    if let Some(truth) = [true, false].into_iter().find(|truth| text.eq_ignore_ascii_case(&truth.to_string())) {
        return Some(truth.into());
    }
    let mut json = Some(text.as_bytes()).filter(|json| !has_too_many_values(json))?.to_vec();
    repair_surrogates(&mut json);
    serde_json::from_slice(&json).ok().filter(|parsed: &Value| !parsed.is_string())
}

/// By its type, or by its list of values if it names no type.
fn takes(schema: &Value, value: &Value) -> bool {
    let is_of = |kind: &Value| match kind.as_str() {
        Some("string") => value.is_string(),
        Some("integer") => value.is_i64() || value.is_u64(),
        Some("number") => value.is_number(),
        Some("boolean") => value.is_boolean(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        Some("null") => value.is_null(),
        _ => false,
    };
    match &schema["type"] {
        Value::Array(kinds) => kinds.iter().any(is_of),
        Value::Null if schema.get("properties").is_some() => value.is_object(),
        Value::Null => schema["enum"].as_array().into_iter().flatten().chain(schema.get("const")).any(|it| it == value),
        kind => is_of(kind),
    }
}

fn takes_anything(schema: &Value) -> bool {
    ["type", "properties", "enum", "const", "$ref"].iter().chain(&COMBINATORS).all(|key| schema.get(key).is_none())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_cannot_be_a_string_loses_its_quotes() {
        let of = |kind: &str| json!({"type": kind});
        let row = json!({"type": "object", "properties": {"n": of("integer"), "id": of("string")}});
        let tree = json!({"type": "array", "items": {"anyOf": [{"$ref": "#"}, of("integer")]}});
        for (schema, sent, meant) in [
            (of("integer"), json!(" 12 "), json!(12)),
            (of("integer"), json!(2.0), json!(2)),
            (of("integer"), json!("2.5"), json!("2.5")),
            (of("integer"), json!("007"), json!("007")),
            (of("integer"), json!("123456789012345678901234"), json!("123456789012345678901234")),
            (of("number"), json!("2.5"), json!(2.5)),
            (of("boolean"), json!("False"), json!(false)),
            (of("boolean"), json!("1"), json!("1")),
            (of("string"), json!("[1]"), json!("[1]")),
            (json!({"description": "any"}), json!("1"), json!("1")),
            (json!({"type": ["string", "integer"]}), json!("1"), json!("1")),
            (json!({"anyOf": [of("integer"), of("null")]}), json!("null"), json!(null)),
            (json!({"anyOf": [of("integer"), {}]}), json!("1"), json!("1")),
            (json!({"enum": [1, 2]}), json!("2"), json!(2)),
            (json!({"$ref": "#"}), json!("1"), json!("1")),
            (json!({"type": "array", "items": row}), json!(r#"[{"n": "1", "id": "2"}]"#), json!([{"n": 1, "id": "2"}])),
            (
                json!({"type": "array", "prefixItems": [of("string")], "items": of("integer")}),
                json!(["1", "2"]),
                json!(["1", 2]),
            ),
            (
                json!({"type": "object", "additionalProperties": of("boolean")}),
                json!({"a": "true"}),
                json!({"a": true}),
            ),
            (tree, json!(["1", "[\"2\"]"]), json!([1, [2]])),
        ] {
            let mut value = sent.clone();
            let has_changed = unquote(&mut value, &schema);
            assert_eq!((&value, has_changed), (&meant, sent != meant), "{schema}");
        }
    }
}
