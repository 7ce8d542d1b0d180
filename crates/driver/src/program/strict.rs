//! OpenAI's strict form of a schema: every object is closed and all its keys are required, so an optional key becomes
//! one that may be null.

use serde_json::{Map, Value, json};

use super::transcript::items;

/// What the strict form takes as it is. Other keywords are refused by the provider, or hide objects from [`from_strict`].
const PLAIN_KEYWORDS: [&str; 16] = [
    "$schema",
    "type",
    "title",
    "description",
    "enum",
    "const",
    "required",
    "pattern",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minItems",
    "maxItems",
];

/// `None` if the schema has no such form, as a map with free keys has not.
pub(super) fn to_strict(schema: &Value) -> Option<Value> {
    let needs = |kind, keyword| has_type(schema, kind) && schema.get(keyword).is_none();
    if schema.get("type").is_none() || needs("object", "properties") || needs("array", "items") {
        return None;
    }
    let mut strict = schema.clone();
    for (keyword, value) in schema.as_object()? {
        match keyword.as_str() {
            "items" => strict["items"] = to_strict(value)?,
            "properties" => {
                let properties = strict_properties(schema, value.as_object()?)?;
                strict["required"] = properties.keys().cloned().collect();
                strict["properties"] = properties.into();
                strict["additionalProperties"] = false.into();
            }
            "additionalProperties" if value == false => {}
            keyword if PLAIN_KEYWORDS.contains(&keyword) => {}
            _ => return None,
        }
    }
    Some(strict)
}

fn strict_properties(schema: &Value, properties: &Map<String, Value>) -> Option<Map<String, Value>> {
    if !items(&schema["required"]).iter().all(|key| key.as_str().is_some_and(|key| properties.contains_key(key))) {
        return None;
    }
    let convert = |(key, property): (&String, &Value)| {
        let strict = to_strict(property)?;
        let strict = if null_means_absent(schema, key) { json!({"anyOf": [strict, {"type": "null"}]}) } else { strict };
        Some((key.clone(), strict))
    };
    properties.iter().map(convert).collect()
}

/// Removes the nulls that stand for keys left out. `schema` is the original.
pub(super) fn from_strict(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(values) => values.iter_mut().for_each(|value| from_strict(value, &schema["items"])),
        Value::Object(fields) => fields.retain(|key, value| {
            from_strict(value, &schema["properties"][key]);
            !(value.is_null() && null_means_absent(schema, key))
        }),
        _ => {}
    }
}

fn null_means_absent(schema: &Value, key: &str) -> bool {
    !items(&schema["required"]).iter().any(|required| required == key)
        && schema["properties"].get(key).is_some_and(|property| !has_type(property, "null"))
}

fn has_type(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind || items(&schema["type"]).iter().any(|one| one == kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_of(item: &Value) -> Value {
        json!({"type": "array", "items": item})
    }

    #[test]
    fn optional_keys_become_nullable_and_are_left_out_again() {
        let (number, nullable) = (json!({"type": "integer"}), json!({"type": ["string", "null"]}));
        let properties = json!({"id": number, "line": number, "file": nullable});
        let schema = list_of(&json!({"type": "object", "properties": properties, "required": ["id"]}));
        let strict = json!({
            "type": "object",
            "properties": {"id": number, "line": {"anyOf": [number, {"type": "null"}]}, "file": nullable},
            "required": ["id", "line", "file"],
            "additionalProperties": false,
        });
        assert_eq!(to_strict(&schema), Some(list_of(&strict)));

        let mut value = json!([{"id": 1, "line": null, "file": null}, {"id": null, "line": 2, "other": null}]);
        from_strict(&mut value, &schema);
        assert_eq!(value, json!([{"id": 1, "file": null}, {"id": null, "line": 2, "other": null}]));
    }

    #[test]
    fn a_schema_whose_meaning_would_change_has_no_strict_form() {
        for schema in [
            json!(true),
            json!({"type": "object"}),
            json!({"type": "object", "properties": {}, "additionalProperties": {"type": "string"}}),
            json!({"type": "object", "properties": {}, "required": ["id"]}),
            json!({"$ref": "#"}),
            json!({"type": "string", "not": {"const": ""}}),
        ] {
            assert_eq!(to_strict(&list_of(&schema)), None, "{schema}");
        }
    }
}
