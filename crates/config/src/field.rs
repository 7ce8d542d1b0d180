//! A value in a source, which knows its line and key and can be read as the type that is wanted.
//!
//! Substitution happens on reading, so a key that Sprag ignores costs nothing and cannot fail.

use std::cell::RefCell;

use jsonc_parser::ast::{self, Value as Node};
use jsonc_parser::common::Ranged;
use serde_json::{Map, Value};

use crate::sources::{Format, Source};
use crate::substitution::{Filled, fill, fill_variables};
use crate::{ConfigError, Environment, Secret, file, merge_options, opencode2};

/// Later warnings are left out.
pub(crate) const MAX_WARNINGS: usize = 50;

/// A key of an object, and how its value is merged into a `T`.
pub(crate) type Key<T> = (&'static str, fn(&mut T, &Field) -> Result<(), ConfigError>);

#[derive(Clone)]
pub(crate) struct Field<'a> {
    pub source: &'a Source,
    pub env: &'a Environment,
    warnings: &'a RefCell<Vec<String>>,
    node: &'a Node<'a>,
    /// Such as `provider.local.env[0]`.
    pub path: String,
    /// Where its key starts, or the value if it has none.
    offset: usize,
}

/// Finding and reporting.
impl<'a> Field<'a> {
    pub(crate) fn root(
        node: &'a Node<'a>,
        source: &'a Source,
        env: &'a Environment,
        warnings: &'a RefCell<Vec<String>>,
    ) -> Self {
        Self { source, env, warnings, node, path: String::new(), offset: node.start() }
    }

    pub(crate) fn location(&self) -> String {
        let line = file::line_at(self.source.text.as_bytes(), self.offset);
        let separator = if self.path.is_empty() { "" } else { ": " };
        format!("{}:{line}{separator}{}", self.source.name, self.path)
    }

    pub(crate) fn mistake(&self, problem: impl Into<String>) -> ConfigError {
        ConfigError::Mistake { location: self.location(), problem: problem.into() }
    }

    /// The value is of the wrong type or form, and `wanted` should be written instead.
    pub(crate) fn expected(&self, wanted: &str) -> ConfigError {
        let found = match self.node {
            Node::StringLit(_) => match self.filled().ok().and_then(|filled| filled.unset) {
                Some(name) => &format!("not valid, as the variable {name:?} is not set"),
                None => "this text is not valid here",
            },
            Node::NumberLit(_) => "this number is not valid here",
            Node::BooleanLit(_) => "true or false is not valid here",
            Node::Object(_) => "an object is not valid here",
            Node::Array(_) => "a list is not valid here",
            Node::NullKeyword(_) => "null is not valid here",
        };
        self.mistake(format!("{found}; write {wanted}"))
    }

    pub(crate) fn warn(&self, problem: &str) {
        // Finding the line means reading the file up to it.
        if self.warnings.borrow().len() < MAX_WARNINGS {
            self.tolerate(Err(self.mistake(problem)));
        }
    }

    /// Makes a warning of a mistake.
    pub(crate) fn tolerate(&self, outcome: Result<(), ConfigError>) {
        outcome.unwrap_or_else(|error| self.add_warning(error.to_string()));
    }

    pub(crate) fn add_warning(&self, warning: String) {
        let mut warnings = self.warnings.borrow_mut();
        if warnings.len() < MAX_WARNINGS {
            warnings.push(warning);
        }
    }

    pub(crate) fn is_sprag_format(&self) -> bool {
        matches!(self.source.format, Format::Sprag(_))
    }

    pub(crate) fn is_object(&self) -> bool {
        matches!(self.node, Node::Object(_))
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.node, Node::Array(_))
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.node, Node::NullKeyword(_))
    }

    pub(crate) fn is_false(&self) -> bool {
        matches!(self.node, Node::BooleanLit(ast::BooleanLit { value: false, .. }))
    }
}

/// Objects and lists.
impl Field<'_> {
    /// Merges each known key into `target`, in the order written. Any other key earns a warning in Sprag's sources.
    pub(crate) fn merge_keys<T>(&self, target: &mut T, keys: &[Key<T>]) -> Result<(), ConfigError> {
        self.merge(target, keys, self.is_sprag_format())
    }

    /// The same for an object that only Sprag reads, where an unknown key earns a warning in any source.
    pub(crate) fn merge_every_key<T>(&self, target: &mut T, keys: &[Key<T>]) -> Result<(), ConfigError> {
        self.merge(target, keys, true)
    }

    /// The same for an object in which a misspelled key must not go unnoticed.
    pub(crate) fn merge_strictly<T>(&self, target: &mut T, keys: &[Key<T>]) -> Result<(), ConfigError> {
        let known = || keys.iter().map(|(key, _)| *key);
        match self.properties()?.find(|(name, _)| !known().any(|key| key == *name)) {
            Some((name, field)) => Err(field.mistake(unknown_key(name, known()))),
            None => self.merge(target, keys, false),
        }
    }

    fn merge<T>(&self, target: &mut T, keys: &[Key<T>], warns: bool) -> Result<(), ConfigError> {
        for (name, field) in self.properties()? {
            match keys.iter().find(|(key, _)| *key == name) {
                Some((_, merge)) => merge(target, &field)?,
                None if warns => field.warn(&unknown_key(name, keys.iter().map(|(key, _)| *key))),
                None => {}
            }
        }
        Ok(())
    }

    /// The entries of an object whose keys are names that the user chose, in the order written.
    pub(crate) fn entries(&self) -> Result<Vec<(String, Self)>, ConfigError> {
        self.properties()?.map(|(name, field)| Ok((field.fill_strictly(name)?, field))).collect()
    }

    pub(crate) fn properties(&self) -> Result<impl Iterator<Item = (&str, Self)>, ConfigError> {
        let Node::Object(object) = self.node else { return Err(self.expected("an object, in { }")) };
        Ok(object.properties.iter().map(|property| {
            let dot = if self.path.is_empty() { "" } else { "." };
            let is_plain =
                |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-$".contains(c));
            let path = match opencode2::written_name(property, &self.source.text) {
                Some(name) if is_plain(name) => format!("{}{dot}{name}", self.path),
                Some(name) => format!("{}{dot}{name:?}", self.path),
                None => self.path.clone(),
            };
            (property.name.as_str(), Self { node: &property.value, path, offset: property.start(), ..*self })
        }))
    }

    /// The last value under a key, unless it is null or this is no object.
    pub(crate) fn get(&self, key: &str) -> Option<Self> {
        let values = self.properties_if_object()?.filter(|(name, _)| *name == key);
        values.last().map(|(_, field)| field).filter(|field| !field.is_null())
    }

    pub(crate) fn list<T>(&self, read: impl Fn(&Self) -> Result<T, ConfigError>) -> Result<Vec<T>, ConfigError> {
        let Node::Array(array) = self.node else { return Err(self.expected("a list, in [ ]")) };
        let items = array.elements.iter().enumerate();
        items
            .map(|(n, node)| read(&Self { node, path: format!("{}[{n}]", self.path), offset: node.start(), ..*self }))
            .collect()
    }

    /// Merges an object of any shape into `target`: objects key by key, and anything else by replacing it.
    pub(crate) fn merge_json(&self, target: &mut Map<String, Value>) -> Result<(), ConfigError> {
        merge_options(target, self.object()?);
        Ok(())
    }

    fn object(&self) -> Result<Map<String, Value>, ConfigError> {
        self.entries()?.into_iter().map(|(name, field)| Ok((name, field.json()?))).collect()
    }

    pub(crate) fn json(&self) -> Result<Value, ConfigError> {
        Ok(match self.node {
            Node::StringLit(_) => self.filled()?.text.into(),
            Node::Array(_) => self.list(Self::json)?.into(),
            Node::Object(_) => self.object()?.into(),
            _ => self.as_written(),
        })
    }

    /// As JSON on one line, without substitution. Unlike [`Self::as_written`] it keeps a key that is repeated.
    pub(crate) fn raw_json(&self) -> String {
        match (self.properties_if_object(), self.node) {
            (Some(properties), _) => raw_object(properties),
            (_, Node::Array(_)) => {
                format!("[{}]", self.list(|item| Ok(item.raw_json())).unwrap_or_default().join(", "))
            }
            _ => self.as_written().to_string(),
        }
    }

    /// For a value that need not be an object: making the error would mean finding its line.
    pub(crate) fn properties_if_object(&self) -> Option<impl Iterator<Item = (&str, Self)>> {
        self.is_object().then(|| self.properties().ok()).flatten()
    }

    /// Without substitution.
    pub(crate) fn as_written(&self) -> Value {
        self.node.clone().into()
    }
}

/// Single values.
impl Field<'_> {
    /// Without the spaces around it.
    pub(crate) fn text(&self) -> Result<String, ConfigError> {
        Ok(self.filled()?.text.trim().into())
    }

    /// `None` if it comes out empty.
    pub(crate) fn optional_text(&self) -> Result<Option<String>, ConfigError> {
        Ok(Some(self.text()?).filter(|text| !text.is_empty()))
    }

    /// Text in which a variable that is not set is a mistake.
    pub(crate) fn strict_text(&self) -> Result<String, ConfigError> {
        self.fill_strictly(self.template()?)
    }

    /// Text that goes into a header; `None` if it comes out empty.
    pub(crate) fn secret(&self) -> Result<Option<Secret>, ConfigError> {
        match self.optional_text()? {
            Some(text) if text.contains(char::is_control) => Err(self.expected("one line, without control characters")),
            text => Ok(text.map(Secret::new)),
        }
    }

    /// Reads a string, number or boolean by its spelling, so that `"{env:NAME}"` can stand for any of them.
    pub(crate) fn parse<T>(&self, wanted: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, ConfigError> {
        let parsed = match self.node {
            Node::StringLit(_) => parse(&self.text()?),
            Node::NumberLit(_) | Node::BooleanLit(_) => parse(self.node.text(&self.source.text)),
            _ => None,
        };
        parsed.ok_or_else(|| self.expected(wanted))
    }

    pub(crate) fn boolean(&self) -> Result<bool, ConfigError> {
        self.parse("true or false", |text| text.parse().ok())
    }

    /// Zero or more.
    pub(crate) fn number(&self, wanted: &str) -> Result<f64, ConfigError> {
        self.parse(wanted, |text| text.parse().ok().filter(|n: &f64| n.is_finite() && *n >= 0.0))
    }

    pub(crate) fn whole_number(&self, wanted: &str) -> Result<u64, ConfigError> {
        self.parse(wanted, |text| match self.node {
            // JSON may spell a whole number as 1e6 or 8192.0.
            Node::NumberLit(_) => text.parse().ok().filter(|n: &f64| *n >= 0.0 && n.fract() == 0.0).map(|n| n as u64),
            _ => text.parse().ok(),
        })
    }

    fn template(&self) -> Result<&str, ConfigError> {
        let Node::StringLit(string) = self.node else { return Err(self.expected("text in double quotes")) };
        Ok(&string.value)
    }

    fn filled(&self) -> Result<Filled, ConfigError> {
        self.fill(self.template()?)
    }

    fn fill(&self, template: &str) -> Result<Filled, ConfigError> {
        let filled = match self.source.format {
            Format::Yaml | Format::Claude => Ok(Filled { text: template.into(), unset: None }),
            Format::McpJson => fill_variables(template, self.env),
            _ => fill(template, &self.source.folder, self.env),
        };
        filled.map_err(|problem| self.mistake(problem))
    }

    /// For names and patterns: without its variable, `{env:DATA}/*` would match every path.
    fn fill_strictly(&self, template: &str) -> Result<String, ConfigError> {
        let Filled { text, unset } = self.fill(template)?;
        unset.map_or(Ok(text), |name| Err(self.mistake(format!("the variable {name:?} is not set; set it"))))
    }
}

pub(crate) fn raw_object<'a>(properties: impl Iterator<Item = (&'a str, Field<'a>)>) -> String {
    let entries: Vec<_> =
        properties.map(|(key, value)| format!("{}: {}", Value::from(key), value.raw_json())).collect();
    format!("{{{}}}", entries.join(", "))
}

pub(crate) fn unknown_key<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    match nearest(name, known) {
        Some(key) => format!("Sprag does not know this key; did you mean \"{key}\"?"),
        None => "Sprag does not use this key".into(),
    }
}

/// The known word that `word` is most likely a typo for.
pub(crate) fn nearest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let plausible = known.filter(|known| known.len().abs_diff(word.len()) <= known.len());
    let distances = plausible.map(|known| (strsim::osa_distance(&word, &known.to_lowercase()), known));
    distances
        .filter(|(distance, known)| *distance <= (known.len() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, known)| known)
}
