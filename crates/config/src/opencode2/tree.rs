//! Edits of a syntax tree that keep each node's place in the text.
//!
//! The parser takes no name without quotes, so such a name marks a key that was renamed or added here. Its range is
//! that of the key as it was written, and is empty for an added one.

use jsonc_parser::ast::{Array, Object, ObjectProp, ObjectPropName, StringLit, Value, WordLit};
use jsonc_parser::common::{Range, Ranged};

/// The key as the user wrote it in `text`. `None` if the translation added it.
pub(crate) fn written_name<'a>(property: &'a ObjectProp, text: &'a str) -> Option<&'a str> {
    match &property.name {
        ObjectPropName::String(name) => Some(&name.value),
        ObjectPropName::Word(name) => Some(written(text, name.range)).filter(|name| !name.is_empty()),
    }
}

pub(super) fn written(text: &str, name: Range) -> &str {
    text.get(name.start..name.end).unwrap_or_default().trim_matches('"')
}

pub(super) fn name_range(property: &ObjectProp) -> Range {
    property.name.range()
}

pub(super) fn renamed<'a>(property: ObjectProp<'a>, name: &'static str) -> ObjectProp<'a> {
    ObjectProp { name: ObjectPropName::Word(WordLit { range: name_range(&property), value: name }), ..property }
}

pub(super) fn added<'a>(name: &'static str, value: Value<'a>) -> ObjectProp<'a> {
    let range = Range::new(value.start(), value.start());
    ObjectProp { range, name: ObjectPropName::Word(WordLit { range, value: name }), value }
}

/// An added object that holds one property.
pub(super) fn under<'a>(name: &'static str, property: ObjectProp<'a>) -> ObjectProp<'a> {
    added(name, object(property.range, vec![property]))
}

pub(super) fn text<'a>(range: Range, text: String) -> Value<'a> {
    Value::StringLit(StringLit { range, value: text.into() })
}

pub(super) fn list(range: Range, elements: Vec<Value>) -> Value {
    Value::Array(Array { range, elements })
}

pub(super) fn object(range: Range, properties: Vec<ObjectProp>) -> Value {
    Value::Object(Object { range, properties })
}

pub(super) fn is_empty(value: &Value) -> bool {
    matches!(value, Value::Object(object) if object.properties.is_empty())
}

/// Each pair is a name as it may be written, and the one that it gets.
pub(super) fn rename(object: &mut Object, names: &[(&str, &'static str)]) {
    for property in &mut object.properties {
        if let Some((_, value)) = names.iter().find(|(written, _)| *written == property.name.as_str()) {
            property.name = ObjectPropName::Word(WordLit { range: name_range(property), value });
        }
    }
}

/// Removes a key, however often it is repeated.
pub(super) fn take<'a>(object: &mut Object<'a>, key: &str) -> Vec<ObjectProp<'a>> {
    object.properties.extract_if(.., |property| property.name.as_str() == key).collect()
}

/// The objects under a key.
pub(super) fn objects_at<'a, 'b>(object: &'b mut Object<'a>, key: &'b str) -> impl Iterator<Item = &'b mut Object<'a>> {
    object.properties.iter_mut().filter(move |property| property.name.as_str() == key).filter_map(object_of)
}

/// The objects under any key.
pub(super) fn entries_mut<'a, 'b>(object: &'b mut Object<'a>) -> impl Iterator<Item = &'b mut Object<'a>> {
    object.properties.iter_mut().filter_map(object_of)
}

fn object_of<'a, 'b>(property: &'b mut ObjectProp<'a>) -> Option<&'b mut Object<'a>> {
    if let Value::Object(object) = &mut property.value { Some(object) } else { None }
}
