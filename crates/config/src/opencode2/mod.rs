//! Translates OpenCode 2's forms of settings into those that Sprag reads, before any key is merged or reviewed for trust.
//!
//! It moves and renames nodes of the syntax tree, so a mistake is still reported at the line and key that were written. A
//! value of an unexpected type is left as it is, for its reader to refuse.

mod mcp;
mod provider;
mod tree;

use jsonc_parser::ast::{Object, ObjectProp, Value};
use jsonc_parser::common::Range;

pub(crate) use self::tree::written_name;
use self::tree::{added, entries_mut, list, object, objects_at, rename, renamed, take, text};
use crate::sources::{Format, Source};
use crate::{ConfigError, file, jsonc};

/// These outrank the first line's keys in the same file, whatever their order.
const LATER_KEYS: [&str; 4] = ["providers", "permissions", "agents", "commands"];

/// The settings that have no equivalent, each with the place of its key.
#[derive(Default)]
struct Ignored(Vec<(Range, &'static str)>);

impl Ignored {
    fn add(&mut self, property: &ObjectProp, why: &'static str) {
        self.0.push((tree::name_range(property), why));
    }
}

/// A source of settings, or the front matter of an agent or a command, in Sprag's form.
pub(crate) fn parse(source: &Source) -> Result<Option<Value<'_>>, ConfigError> {
    Ok(translate(source)?.0)
}

/// The same, and adds a warning for each setting that was left out.
pub(crate) fn parse_and_warn<'a>(
    source: &'a Source,
    warnings: &mut Vec<String>,
) -> Result<Option<Value<'a>>, ConfigError> {
    let (node, Ignored(ignored)) = translate(source)?;
    for (range, why) in ignored.into_iter().take(crate::field::MAX_WARNINGS) {
        let (line, key) = (file::line_at(source.text.as_bytes(), range.start), tree::written(&source.text, range));
        warnings.push(format!("{}:{line}: {key}: {why}", source.name));
    }
    Ok(node)
}

fn translate(source: &Source) -> Result<(Option<Value<'_>>, Ignored), ConfigError> {
    let (mut node, mut ignored) = (jsonc::parse(&source.name, &source.text)?, Ignored::default());
    match (&mut node, source.format) {
        (Some(Value::Object(root)), Format::OpenCode | Format::Sprag(_)) => settings(root, &mut ignored),
        (Some(Value::Object(front)), Format::Yaml) => definition(front),
        _ => {}
    }
    Ok((node, ignored))
}

fn settings(root: &mut Object, ignored: &mut Ignored) {
    root.properties.sort_by_key(|property| LATER_KEYS.contains(&property.name.as_str()));
    for property in root.properties.iter_mut().filter(|property| property.name.as_str() == "model") {
        if split_variant(&mut property.value).is_some() {
            ignored.add(property, "the variant is ignored here; give it to an agent, or pass --variant");
        }
    }
    let titles: Vec<_> = objects_at(root, "agents").filter_map(title_model).collect();
    let policies: Vec<_> = objects_at(root, "experimental").flat_map(|flags| take(flags, "policies")).collect();
    root.properties.extend(titles);
    root.properties.extend(policies);
    for key in ["agents", "commands"] {
        objects_at(root, key).flat_map(entries_mut).for_each(definition);
    }
    objects_at(root, "providers").flat_map(entries_mut).for_each(|entry| provider::translate(entry, ignored));
    objects_at(root, "mcp").for_each(mcp::translate);
    objects_at(root, "compaction").for_each(|it| compaction(it, ignored));
    for property in &mut root.properties {
        match property.name.as_str() {
            "skills" => skills(&mut property.value),
            "websearch" => web_search(property),
            _ => {}
        }
    }
    let names = [
        ("providers", "provider"),
        ("commands", "command"),
        ("plugins", "plugin"),
        ("snapshots", "snapshot"),
        ("media", "attachment"),
    ];
    rename(root, &names);
}

/// An agent or a command.
fn definition(definition: &mut Object) {
    let models = definition.properties.iter_mut().filter(|property| property.name.as_str() == "model");
    let variant = models.filter_map(|model| split_variant(&mut model.value)).last();
    definition.properties.extend(variant.map(|variant| added("variant", variant)));
    // In an agent, which has a mode instead, the key may be a misplaced rule.
    if definition.get("mode").is_none() && definition.get_boolean("subagent").is_some() {
        rename(definition, &[("subagent", "subtask")]);
    }
}

/// Makes `PROVIDER/MODEL` of `PROVIDER/MODEL#VARIANT`, or of the same as an object. Returns the variant.
fn split_variant<'a>(model: &mut Value<'a>) -> Option<Value<'a>> {
    let (range, id, variant) = match &*model {
        Value::StringLit(string) => {
            let (id, variant) = string.value.split_once('#')?;
            (string.range, id.to_owned(), Some(variant.to_owned()))
        }
        Value::Object(parts) => {
            let part = |key| parts.get_string(key).map(|string| string.value.to_string());
            (parts.range, format!("{}/{}", part("providerID")?, part("model")?), part("variant"))
        }
        _ => return None,
    };
    *model = text(range, id);
    variant.map(|variant| text(range, variant))
}

/// `agents.title.model` is `small_model`.
fn title_model<'a>(agents: &mut Object<'a>) -> Option<ObjectProp<'a>> {
    let mut model = objects_at(agents, "title").flat_map(|title| take(title, "model")).last()?;
    split_variant(&mut model.value);
    agents.properties.retain(|agent| agent.name.as_str() != "title" || !tree::is_empty(&agent.value));
    Some(renamed(model, "small_model"))
}

fn compaction(compaction: &mut Object, ignored: &mut Ignored) {
    for buffer in take(compaction, "buffer") {
        match &buffer.value {
            Value::StringLit(share) if share.value.ends_with('%') => {
                ignored.add(&buffer, "a share of the window is ignored; write a number of tokens");
            }
            _ => compaction.properties.push(renamed(buffer, "reserved")),
        }
    }
}

/// One list of folders and addresses.
fn skills(skills: &mut Value) {
    let Value::Array(entries) = skills else { return };
    let is_url = |entry: &Value| matches!(entry, Value::StringLit(string) if string.value.contains("://"));
    let (range, (urls, paths)) = (entries.range, entries.elements.drain(..).partition(is_url));
    *skills = object(range, vec![added("paths", list(range, paths)), added("urls", list(range, urls))]);
}

/// `false` switches the tool off.
fn web_search(property: &mut ObjectProp) {
    if matches!(&property.value, Value::BooleanLit(is_on) if !is_on.value) {
        let range = property.range;
        let parts = [("action", "websearch.use"), ("resource", "*"), ("effect", "deny")];
        let policy = object(range, parts.map(|(key, value)| added(key, text(range, value.into()))).into());
        *property = renamed(ObjectProp { value: list(range, vec![policy]), ..property.clone() }, "policies");
    }
}
