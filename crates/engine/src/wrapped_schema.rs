//! Makes any schema fit to be a tool's, by putting it under one property of an object.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

/// The property that holds the answer.
pub(crate) const WRAPPER: &str = "value";

/// Vendors refuse these at the top of a tool's schema.
const BRANCHING: [&str; 7] = ["oneOf", "anyOf", "allOf", "not", "enum", "const", "$ref"];
/// These stay at the root, where vendors look for them.
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
/// Keywords whose keys are names, and whose values are schemas.
const MAPS: [&str; 6] = ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];
/// Keywords whose values are data, in which `$ref` is a key like any other.
const DATA: [&str; 4] = ["const", "enum", "default", "examples"];

pub(crate) fn needs_wrapping(schema: &Value) -> bool {
    schema["type"] != "object" || BRANCHING.iter().any(|keyword| schema.get(keyword).is_some())
}

/// Every reference in the result leads to what it led to before.
pub(crate) fn wrap(schema: &Value) -> Value {
    let is_draft_4 = schema["$schema"].as_str().is_some_and(|draft| draft.contains("draft-04"));
    let id_keyword = if is_draft_4 { "id" } else { "$id" };
    let mut inner = schema.clone();
    let unnamed = Url::parse("json-schema:///").expect("it is a URL");
    let root = base_of(schema, id_keyword, &unnamed);
    Mover { root: root.as_ref().unwrap_or(&unnamed), id_keyword }.visit(&mut inner, &unnamed);

    let mut wrapper = json!({"type": "object", "required": [WRAPPER]});
    // The id moves too, so that the schema and its definitions are still one resource, with the same anchors.
    for keyword in DEFINITIONS.into_iter().chain(["$schema"]).chain(root.map(|_| id_keyword)) {
        if let Some(moved) = inner.as_object_mut().and_then(|keywords| keywords.shift_remove(keyword)) {
            wrapper[keyword] = moved;
        }
    }
    wrapper["properties"] = json!({WRAPPER: inner});
    wrapper
}

/// The base of the references in a schema, if it has its own. In old drafts an id such as `#name` is only an anchor.
fn base_of(schema: &Value, id_keyword: &str, outer: &Url) -> Option<Url> {
    let mut base = outer.join(schema[id_keyword].as_str().filter(|id| !id.starts_with('#'))?).ok()?;
    base.set_fragment(None);
    Some(base)
}

/// Points the references into the root at its new place.
struct Mover<'a> {
    root: &'a Url,
    id_keyword: &'a str,
}

impl Mover<'_> {
    fn visit(&self, schema: &mut Value, outer: &Url) {
        let base = base_of(schema, self.id_keyword, outer);
        let base = base.as_ref().unwrap_or(outer);
        let keywords = match schema {
            Value::Array(schemas) => return schemas.iter_mut().for_each(|schema| self.visit(schema, base)),
            Value::Object(keywords) => keywords,
            _ => return,
        };
        // It can only be `#`. In the outermost resource, that is the root whatever the anchors say.
        if base == self.root && !keywords.contains_key("$ref") && keywords.shift_remove("$recursiveRef").is_some() {
            keywords.insert("$ref".into(), "#".into());
        }
        for (keyword, value) in keywords {
            match (&**keyword, value) {
                ("$ref" | "$dynamicRef", Value::String(reference)) => {
                    if let Some(moved) = self.moved(reference, base) {
                        *reference = moved;
                    }
                }
                (keyword, Value::Object(named)) if MAPS.contains(&keyword) => {
                    named.values_mut().for_each(|schema| self.visit(schema, base));
                }
                (keyword, value) if !DATA.contains(&keyword) => self.visit(value, base),
                _ => {}
            }
        }
    }

    /// `None` for an anchor, a definition and another resource, which are all found as before.
    fn moved(&self, reference: &str, base: &Url) -> Option<String> {
        let (resource, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let is_in_root = if resource.is_empty() { base == self.root } else { base.join(resource).ok()? == *self.root };
        let decoded = percent_decode_str(pointer).decode_utf8_lossy();
        let mut segments = decoded.split('/');
        let has_moved = segments.next() == Some("") && segments.next().is_none_or(|it| !DEFINITIONS.contains(&it));
        (is_in_root && has_moved).then(|| format!("{resource}#/properties/{WRAPPER}{pointer}"))
    }
}
