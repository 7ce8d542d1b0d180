//! Definitions, references and symbols.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::client::Client;
use crate::connection::{Definition, FileSymbols, ProjectSymbols, References};
use crate::cut::is_cut_mark;
use crate::documents::{path_of, read, uri};
use crate::readiness::wait_until_loaded;
use crate::{Launch, LspError};

/// An outline lists a file's items and their members, but not the variables within those.
const OUTLINE_DEPTH: usize = 2;

#[derive(Clone, Debug)]
pub enum Query {
    Definition(NameAt),
    References(NameAt),
    Outline,
    /// The project's symbols whose names are like this.
    Search(String),
}

/// A name on a line, counted from 1. Models find names more surely than they count columns.
#[derive(Clone, Debug)]
pub struct NameAt {
    pub line: usize,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub path: PathBuf,
    /// From 1.
    pub line: usize,
}

#[derive(Debug)]
pub struct Found {
    pub places: Vec<Location>,
    /// Why there may be more places than these.
    pub gaps: Vec<String>,
}

impl Client {
    pub(crate) async fn find(&mut self, launch: &Launch, file: &Path, query: &Query) -> Result<Found, LspError> {
        let text =
            read(file).await.ok_or_else(|| LspError::Query("the file is missing, too large or not text".into()))?;
        let mut params = json!({"textDocument": {"uri": uri(file)}});
        if let Query::Definition(name_at) | Query::References(name_at) = query {
            params["position"] = name_at.position_in(&text)?;
        }
        self.documents.refresh(&[]).await?;
        if !self.documents.has(file, &text) {
            self.documents.send(file, text)?;
        }
        if let Query::Outline = query {
            return self.places(file, query, params).await;
        }
        let mut is_loaded = wait_until_loaded(&self.readiness).await;
        let mut found = self.places(file, query, params.clone()).await;
        // Opening the file is what makes some servers begin to load.
        if is_loaded && self.readiness.borrow().is_loading() {
            is_loaded = wait_until_loaded(&self.readiness).await;
            found = self.places(file, query, params).await;
        }
        let loading = (!is_loaded).then_some("the server is still loading the project");
        let trouble = self.readiness.borrow().trouble.as_ref().map(|trouble| format!("the server says {trouble:?}"));
        let mut found = found?;
        found.gaps.extend(loading.into_iter().chain(launch.blind_spot(file)).map(String::from).chain(trouble));
        Ok(found)
    }

    async fn places(&self, file: &Path, query: &Query, mut params: Value) -> Result<Found, LspError> {
        let answer = match query {
            Query::Definition(_) => self.socket.request::<Definition>(params).await,
            Query::References(_) => {
                params["context"] = json!({"includeDeclaration": true});
                self.socket.request::<References>(params).await
            }
            Query::Outline => self.socket.request::<FileSymbols>(params).await,
            Query::Search(name) => self.socket.request::<ProjectSymbols>(json!({"query": name})).await,
        };
        let mut found = Found { places: Vec::new(), gaps: Vec::new() };
        collect(&answer?, file, OUTLINE_DEPTH, &mut found);
        found.places.sort();
        found.places.dedup();
        found.gaps.dedup();
        Ok(found)
    }
}

impl NameAt {
    fn position_in(&self, text: &str) -> Result<Value, LspError> {
        let Self { line, name } = self;
        let content = line.checked_sub(1).and_then(|index| text.lines().nth(index)).unwrap_or_default();
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let stands_alone =
            |at: &usize| !content[..*at].ends_with(is_word) && !content[at + name.len()..].starts_with(is_word);
        let Some(start) = content.match_indices(name.as_str()).map(|(at, _)| at).find(stands_alone) else {
            return Err(LspError::Query(format!("{name:.100} is not on line {line}; read the file for its line")));
        };
        // Of `module.function`, the last part is meant.
        let last_part = name.trim_end_matches(|c| !is_word(c)).trim_end_matches(is_word).len();
        Ok(json!({"line": line - 1, "character": content[..start + last_part].encode_utf16().count()}))
    }
}

/// Reads every shape of answer: locations, links, flat symbols and nested ones, alone or in a list.
fn collect(answer: &Value, file: &Path, depth: usize, found: &mut Found) {
    for item in answer.as_array().map_or(std::slice::from_ref(answer), Vec::as_slice) {
        if is_cut_mark(item) {
            found.gaps.push("the server found too many places, and only the first were read".into());
        }
        let location = item.get("location").unwrap_or(item);
        let path = location.get("uri").or(location.get("targetUri")).map_or(Some(file.into()), path_of);
        let range = ["selectionRange", "targetSelectionRange", "range"].iter().find_map(|key| location.get(key));
        let line = range.and_then(|range| usize::try_from(range["start"]["line"].as_u64()?).ok()?.checked_add(1));
        found.places.extend(path.zip(line).map(|(path, line)| Location { path, line }));
        if depth > 1 {
            collect(&item["children"], file, depth - 1, found);
        }
    }
}
