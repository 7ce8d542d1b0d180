//! Reduces any JSON Schema to the keywords that Gemini takes, since one odd tool would fail every request.
//!
//! What is lost only widens the schema, and whoever runs the tool still checks its arguments.

use serde_json::{Map, Value, json};

/// The most references that are written out in one schema. The rest, like one that contains itself, allow anything.
const MAX_REFERENCES: usize = 256;
/// How deep a schema goes once its references are written out.
const MAX_DEPTH: usize = 32;

const PLAIN_KEYWORDS: [&str; 13] = [
    "type",
    "title",
    "description",
    "format",
    "default",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
    "pattern",
    "required",
];

pub(super) fn reduce(root: &Value) -> Value {
    let mut schema = Reducer { root, within: vec!["#"], references: 0 }.schema(root, 0);
    schema["type"] = "object".into();
    schema
}

struct Reducer<'a> {
    root: &'a Value,
    /// The references that are being written out.
    within: Vec<&'a str>,
    references: usize,
}

impl<'a> Reducer<'a> {
    fn schema(&mut self, schema: &'a Value, depth: usize) -> Value {
        let mut reduced = Map::new();
        self.add(&mut reduced, schema, depth);
        let is_array = |kind: &Value| kind == "array" || kind.as_array().is_some_and(|it| it.contains(&"array".into()));
        if reduced.get("type").is_some_and(is_array) {
            reduced.entry("items").or_insert_with(|| json!({}));
        }
        if let Some(Value::Array(mut names)) = reduced.shift_remove("required") {
            names.retain(|name| name.as_str().and_then(|name| reduced.get("properties")?.get(name)).is_some());
            reduced.extend((!names.is_empty()).then(|| ("required".into(), names.into())));
        }
        reduced.into()
    }

    fn add(&mut self, reduced: &mut Map<String, Value>, schema: &'a Value, depth: usize) {
        let Some(keywords) = schema.as_object().filter(|_| depth < MAX_DEPTH) else { return };
        let depth = depth + 1;
        if let Some(reference) = schema["$ref"].as_str()
            && let Some(target) = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer))
            && !self.within.contains(&reference)
            && self.references < MAX_REFERENCES
        {
            self.references += 1;
            self.within.push(reference);
            self.add(reduced, target, depth);
            self.within.pop();
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            self.add(reduced, part, depth);
        }
        let is_listable = |value: &Value| value.is_string() || value.is_number();
        for (keyword, value) in keywords {
            let (keyword, value) = match (keyword.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    let each = properties.iter().map(|(name, schema)| (name.clone(), self.schema(schema, depth)));
                    ("properties", each.collect())
                }
                ("anyOf" | "oneOf", Value::Array(choices)) => {
                    ("anyOf", choices.iter().map(|choice| self.schema(choice, depth)).collect())
                }
                (keyword @ ("items" | "additionalProperties"), Value::Object(_)) => {
                    (keyword, self.schema(value, depth))
                }
                ("additionalProperties", Value::Bool(_)) => ("additionalProperties", value.clone()),
                ("const", value) if is_listable(value) => ("enum", json!([value])),
                ("enum", Value::Array(values)) if values.iter().all(is_listable) => ("enum", value.clone()),
                (keyword, _) if PLAIN_KEYWORDS.contains(&keyword) => (keyword, value.clone()),
                _ => continue,
            };
            match (keyword, reduced.get_mut(keyword), value) {
                ("properties", Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
                ("required", Some(Value::Array(known)), Value::Array(mut more)) => {
                    more.retain(|name| !known.contains(name));
                    known.append(&mut more);
                }
                (_, _, value) => drop(reduced.insert(keyword.into(), value)),
            }
        }
    }
}
