//! The fields of a server's form: each as a question, and its answer as a value of the type that the server wants.

use std::collections::HashMap;

use serde_json::Value;
use sprag_core::{Choice, MASK, Question, shortened};

/// A form with more is not shown.
const MAX_FIELDS: usize = 50;
/// Further values are not listed, but can be typed.
const MAX_OPTIONS: usize = 300;
const MAX_LABEL_CHARS: usize = 200;
const MAX_DESCRIPTION_CHARS: usize = 1000;
/// OpenCode's limit.
const MAX_HEADER_CHARS: usize = 30;
const SKIP: &str = "Skip";

pub(crate) struct Field<'a> {
    pub(crate) key: &'a str,
    /// Has the title, the description and the default.
    about: &'a Value,
    /// Has the type. The two differ where the type may also be null.
    schema: &'a Value,
    is_required: bool,
}

/// `None` if there are too many.
pub(crate) fn fields(form: &Value) -> Option<Vec<Field<'_>>> {
    let properties = form["properties"].as_object().into_iter().flatten();
    let fields = properties.take(MAX_FIELDS + 1).map(|(key, about)| Field {
        key,
        about,
        schema: list(&about["anyOf"]).iter().find(|it| it["const"].is_null() && it["type"] != "null").unwrap_or(about),
        is_required: list(&form["required"]).iter().any(|name| name == key),
    });
    Some(Vec::from_iter(fields)).filter(|fields| fields.len() <= MAX_FIELDS)
}

pub(crate) fn choice(label: &str, description: &str) -> Choice {
    Choice { label: label.into(), description: description.into() }
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "yes" | "y" | "true" => Some(true),
        "no" | "n" | "false" => Some(false),
        _ => None,
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn label(value: &Value) -> String {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Bool(is_true) => if *is_true { "Yes" } else { "No" }.into(),
        other => other.to_string(),
    };
    shortened(text.trim(), MAX_LABEL_CHARS)
}

/// An answer is only a label, so options with the same one, such as two people of one name, also show their place and value.
fn told_apart(mut options: Vec<(String, Value)>) -> Vec<(String, Value)> {
    let mut counts = HashMap::<String, usize>::new();
    options.iter().for_each(|(text, _)| *counts.entry(text.clone()).or_default() += 1);
    for (place, (text, value)) in (1..).zip(&mut options).filter(|(_, (text, _))| counts[text] > 1) {
        *text = format!("{text} ({place}: {})", label(value));
    }
    options
}

impl Field<'_> {
    /// `mistake` says what was wrong with the last answer, if anything.
    pub(crate) fn question(&self, mistake: &str) -> Question {
        let title = self.about["title"].as_str().unwrap_or(self.key);
        let mut question = format!("{mistake} {title:.MAX_LABEL_CHARS$}").trim().to_owned();
        if let Some(description) = self.about["description"].as_str() {
            question += &format!(": {}", shortened(description, MAX_DESCRIPTION_CHARS));
        }
        let default = &self.about["default"];
        let is_default = |value: &Value| default == value || list(default).contains(value);
        let option =
            |(label, value): (String, Value)| choice(&label, if is_default(&value) { "The default" } else { "" });
        let mut options: Vec<_> = self.suggestions().into_iter().take(MAX_OPTIONS).map(option).collect();
        options.extend((!self.is_required && default.is_null()).then(|| choice(SKIP, "Leave it empty")));
        Question { question, header: format!("{title:.MAX_HEADER_CHARS$}"), options, multiple: self.is_list() }
    }

    /// `None` leaves the field out. The error is a sentence for the user.
    pub(crate) fn value(&self, answer: &[String]) -> Result<Option<Value>, String> {
        let (suggestions, default) = (self.suggestions(), &self.about["default"]);
        let skips =
            |text: &str| !self.is_required && text == SKIP && suggestions.iter().all(|(label, _)| label != SKIP);
        let texts: Vec<_> =
            answer.iter().map(|text| text.trim()).filter(|text| !text.is_empty() && !skips(text)).collect();
        if texts.iter().any(|text| text.contains(MASK)) {
            return Err("That holds a secret, which Sprag does not pass on.".into());
        }
        match texts[..] {
            [] if !default.is_null() => Ok(Some(default.clone())),
            [] if self.is_required => Err("This needs an answer.".into()),
            [] => Ok(None),
            _ if self.is_list() => {
                // Where only text can be typed, commas stand between the choices.
                let whole = |text: &str| self.single(text).map(|value| vec![value]);
                let items =
                    |text: &&str| whole(text).or_else(|_| text.split(',').map(|it| self.single(it.trim())).collect());
                let values = texts.iter().map(items).collect::<Result<Vec<_>, _>>()?.concat();
                self.check(values.len() as f64, ["minItems", "maxItems"], " choices").map(|()| Some(values.into()))
            }
            [text] => self.single(text).map(Some),
            _ => Err("Give one answer.".into()),
        }
    }

    fn is_list(&self) -> bool {
        self.schema["type"] == "array"
    }

    /// The only values that it takes, with their labels. Empty if it takes any.
    fn allowed(&self) -> Vec<(String, Value)> {
        let schema = if self.is_list() { &self.schema["items"] } else { self.schema };
        if schema["type"] == "boolean" {
            return [true, false].map(|it| (label(&it.into()), it.into())).into();
        }
        let titled = list(&schema["oneOf"]).iter().chain(list(&schema["anyOf"])).map(|it| (&it["title"], &it["const"]));
        let plain = list(&schema["enum"]).iter().enumerate().map(|(at, value)| (&schema["enumNames"][at], value));
        let all = titled.chain(plain).filter(|(_, value)| !value.is_null());
        told_apart(
            all.map(|(title, value)| (label(if title.is_null() { value } else { title }), value.clone())).collect(),
        )
    }

    fn suggestions(&self) -> Vec<(String, Value)> {
        let (mut values, default) = (self.allowed(), &self.about["default"]);
        if values.is_empty() && !default.is_null() && !self.is_list() {
            let text = Some(label(default)).filter(|text| !text.is_empty());
            values.push((text.unwrap_or(SKIP.into()), default.clone()));
        }
        values
    }

    fn single(&self, text: &str) -> Result<Value, String> {
        let suggestions = self.suggestions();
        // The labels are what the user saw, and one option's label may be another's value.
        let by_label = suggestions.iter().find(|(label, _)| label == text);
        if let Some((_, value)) = by_label.or_else(|| suggestions.iter().find(|(_, value)| value == text)) {
            return Ok(value.clone());
        }
        let allowed = self.allowed();
        match self.schema["type"].as_str() {
            Some("boolean") => boolean(text).map(Value::from).ok_or("Answer yes or no.".into()),
            _ if !allowed.is_empty() => {
                let found = allowed.into_iter().find(|(label, _)| label.eq_ignore_ascii_case(text));
                found.map(|(_, value)| value).ok_or("Choose among the options.".into())
            }
            Some(kind @ ("integer" | "number")) => {
                let number = text.parse::<serde_json::Number>().ok().filter(|it| kind == "number" || !it.is_f64());
                let number = number.ok_or(if kind == "number" { "Give a number." } else { "Give a whole number." })?;
                self.check(number.as_f64().unwrap_or_default(), ["minimum", "maximum"], "").map(|()| number.into())
            }
            _ => {
                self.check(text.chars().count() as f64, ["minLength", "maxLength"], " characters").map(|()| text.into())
            }
        }
    }

    fn check(&self, size: f64, bounds: [&str; 2], unit: &str) -> Result<(), String> {
        match bounds.map(|bound| self.schema[bound].as_f64()) {
            [Some(least), _] if size < least => Err(format!("Give at least {least}{unit}.")),
            [_, Some(most)] if size > most => Err(format!("Give at most {most}{unit}.")),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_becomes_a_value_of_the_fields_type_or_is_sent_back() {
        let colours = json!({"type": "array", "maxItems": 2, "items": {"anyOf": [
            {"const": "r", "title": "Red"}, {"const": "g", "title": "Green, dark"}, {"const": "b", "title": "Blue"},
        ]}});
        let namesakes = json!({"oneOf": [{"const": "u7", "title": "Ada"}, {"const": "u9", "title": "Ada"}]});
        let optional_number = json!({"anyOf": [{"type": "integer"}, {"type": "null"}], "default": null});
        for (schema, answer, expected) in [
            (json!({"type": "string"}), &[" Ada "][..], Ok(json!("Ada"))),
            (json!({"type": "string"}), &["12"], Ok(json!("12"))),
            (json!({"type": "string"}), &["Skip"], Ok(Value::Null)),
            (json!({"type": "string", "default": "x"}), &[], Ok(json!("x"))),
            (json!({"type": "string", "minLength": 2}), &["é"], Err("at least 2 characters")),
            (json!({"type": "string"}), &["key [secret hidden]"], Err("secret")),
            (json!({"type": "integer", "maximum": 9}), &["9"], Ok(json!(9))),
            (json!({"type": "integer", "maximum": 9}), &["10"], Err("at most 9.")),
            (json!({"type": "integer"}), &["1.5"], Err("whole number")),
            (json!({"type": "number"}), &["1,5"], Err("a number")),
            (json!({"type": "number"}), &["-1.5"], Ok(json!(-1.5))),
            (optional_number, &["3"], Ok(json!(3))),
            (json!({"type": "boolean"}), &["No"], Ok(json!(false))),
            (json!({"type": "boolean"}), &["maybe"], Err("yes or no")),
            (json!({"type": "string", "enum": ["a", "b"], "enumNames": ["One", "Two"]}), &["two"], Ok(json!("b"))),
            (json!({"type": "string", "enum": ["Skip", "Retry"]}), &["Skip"], Ok(json!("Skip"))),
            (json!({"type": "string", "enum": ["1", "2", "3"], "enumNames": ["2", "1", "4"]}), &["1"], Ok(json!("2"))),
            (namesakes.clone(), &["Ada (2: u9)"], Ok(json!("u9"))),
            (namesakes, &["Ada"], Err("options")),
            (json!({"type": "string", "enum": ["a"]}), &["c"], Err("options")),
            (colours.clone(), &["Green, dark", "r"], Ok(json!(["g", "r"]))),
            (colours.clone(), &["red, blue"], Ok(json!(["r", "b"]))),
            (colours, &["r", "g", "b"], Err("at most 2 choices")),
        ] {
            let form = json!({"properties": {"it": schema}});
            let answer: Vec<_> = answer.iter().map(|text| text.to_string()).collect();
            match (fields(&form).unwrap()[0].value(&answer), expected) {
                (Ok(value), Ok(expected)) => assert_eq!(value.unwrap_or_default(), expected, "{form}"),
                (Err(mistake), Err(phrase)) => assert!(mistake.contains(phrase), "{mistake}"),
                (outcome, _) => panic!("{answer:?} for {form} gave {outcome:?}"),
            }
        }
    }
}
