//! Edits the text of an `opencode.json[c]`, and leaves the rest of it as it was written.

use std::fmt;
use std::path::Path;

use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use jsonc_parser::{ParseOptions, json};
use sprag_core::{ModelId, Problem};

use super::error::{InstallError, invalid};

/// The provider's id in OpenCode.
pub(super) const ID: &str = "sprag";
const BOM: &str = "\u{feff}";
/// OpenCode would add `$schema` itself.
const NEW_FILE: &str = "{\n  \"$schema\": \"https://opencode.ai/config.json\"\n}\n";

pub(super) struct ProviderEntry<'a> {
    pub url: &'a str,
    pub command: &'a str,
    pub model: Option<ModelId>,
    pub limit: Option<TokenLimit>,
}

/// In tokens.
#[derive(Clone, Copy)]
pub(super) struct TokenLimit {
    pub context: u64,
    pub output: u64,
}

pub(super) struct Document<'a> {
    path: &'a Path,
    bom: &'static str,
    root: CstRootNode,
}

impl<'a> Document<'a> {
    pub(super) fn parse(path: &'a Path, text: Option<&str>) -> Result<Self, InstallError> {
        let text = text.unwrap_or(NEW_FILE);
        let (bom, text) = text.strip_prefix(BOM).map_or(("", text), |rest| (BOM, rest));
        let root = CstRootNode::parse(text, &ParseOptions::default()).map_err(|it| invalid(path, Problem::of(it)))?;
        Ok(Self { path, bom, root })
    }

    pub(super) fn has_entry(&self) -> bool {
        self.find(&["provider", ID]).is_some()
    }

    /// The model that the entry names.
    pub(super) fn model(&self) -> Option<ModelId> {
        self.find(&["provider", ID, "options", "model"])?.value()?.as_string_lit()?.decoded_value().ok()?.parse().ok()
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.enabled_providers().is_some_and(|list| list.elements().iter().any(is_our_id))
    }

    /// Whether it holds only what a new file starts with.
    pub(super) fn is_blank(&self) -> bool {
        self.to_string().split_whitespace().eq(NEW_FILE.split_whitespace())
    }

    /// Keeps whatever else the user has put into the entry, such as budgets.
    pub(super) fn add(&self, entry: &ProviderEntry<'_>) -> Result<(), InstallError> {
        let same_model = self.model() == entry.model;
        let provider = self.object(&["provider", ID])?;
        set_default(&provider, "name", json!("Sprag"));
        set(&provider, "npm", entry.url.into());

        let options = self.object(&["provider", ID, "options"])?;
        set(&options, "command", entry.command.into());
        if let Some(model) = &entry.model {
            set(&options, "model", model.to_string().into());
        }

        let model = self.object(&["provider", ID, "models", "default"])?;
        set_default(&model, "name", json!("Sprag"));
        // OpenCode drops the inputs that a model does not declare. Sprag knows what the real model accepts.
        set_default(&model, "temperature", json!(true));
        set_default(&model, "attachment", json!(true));
        set_default(&model, "modalities", json!({ "input": ["text", "image", "pdf"], "output": ["text"] }));
        match (entry.limit, last(&model, "limit")) {
            (Some(TokenLimit { context, output }), _) => {
                set(&model, "limit", json!({ "context": context, "output": output }));
            }
            (None, Some(stale)) if !same_model => stale.remove(),
            (None, _) => {}
        }

        if let Some(list) = self.enabled_providers().filter(|_| !self.is_enabled()) {
            list.append(ID.into());
        }
        Ok(())
    }

    pub(super) fn remove(&self) {
        let Some(entry) = self.find(&["provider", ID]) else { return };
        entry.remove();
        // An empty `provider` object is removed too, unless it holds a comment.
        let is_empty = |it: &CstObjectProp| {
            it.value().is_some_and(|object| object.children().iter().all(|it| !it.is_comment()))
                && it.object_value().is_some_and(|object| object.properties().is_empty())
        };
        if let Some(providers) = self.find(&["provider"]).filter(is_empty) {
            providers.remove();
        }
        self.enabled_providers().iter().flat_map(CstArray::elements).filter(is_our_id).for_each(CstNode::remove);
    }

    fn enabled_providers(&self) -> Option<CstArray> {
        self.find(&["enabled_providers"])?.array_value()
    }

    fn find(&self, keys: &[&str]) -> Option<CstObjectProp> {
        let (key, parents) = keys.split_last()?;
        let parent = parents.iter().try_fold(self.root.object_value()?, |it, key| last(&it, key)?.object_value())?;
        last(&parent, key)
    }

    /// Makes the objects that are missing, and overwrites nothing.
    fn object(&self, keys: &[&str]) -> Result<CstObject, InstallError> {
        let refuse = |what: &str| invalid(self.path, format!("{what} is not an object; write it as {{ ... }}"));
        let mut object = self.root.object_value_or_create().ok_or_else(|| refuse("the file's content"))?;
        for (index, key) in keys.iter().enumerate() {
            let property = last(&object, key).unwrap_or_else(|| object.append(key, json!({})));
            object = property.object_value().ok_or_else(|| refuse(&keys[..=index].join(".")))?;
        }
        Ok(object)
    }
}

impl fmt::Display for Document<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.bom, self.root)
    }
}

/// Of keys that repeat, OpenCode reads the last.
fn last(object: &CstObject, key: &str) -> Option<CstObjectProp> {
    object.properties().into_iter().rfind(|property| property.decoded_name().as_deref() == Some(key))
}

fn set(object: &CstObject, key: &str, value: CstInputValue) {
    match last(object, key) {
        Some(property) => property.set_value(value),
        None => drop(object.append(key, value)),
    }
}

/// Sets a key unless it has a value already.
fn set_default(object: &CstObject, key: &str, value: CstInputValue) {
    if last(object, key).is_none() {
        object.append(key, value);
    }
}

fn is_our_id(element: &CstNode) -> bool {
    element.as_string_lit().is_some_and(|text| text.decoded_value().is_ok_and(|text| text == ID))
}
