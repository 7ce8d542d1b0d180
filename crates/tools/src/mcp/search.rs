//! The `mcp_search` tool.

use std::cmp::Reverse;

use serde::Deserialize;
use sprag_core::{CallStatus, Outcome, ToolSpec};

use crate::Tools;
use crate::spec::MCP_CALL;

/// The best matches come with their parameters, and the rest as names.
const MAX_DESCRIBED: usize = 5;
const MAX_DESCRIPTION_CHARS: usize = 16_000;
const MAX_NAMED: usize = 300;
const MAX_WORDS: usize = 32;

#[derive(Deserialize)]
pub(crate) struct Search {
    #[serde(default)]
    query: String,
}

impl Search {
    pub(super) async fn run(&self, tools: &Tools) -> Outcome {
        let (mut specs, mut failures) = (Vec::new(), Vec::new());
        for found in tools.mcp_tools().await {
            match found {
                Ok(found) => specs.extend(found.into_iter().map(|tool| tool.spec)),
                Err(error) => failures.push(format!("Not searched: {error}")),
            }
        }
        Outcome::new(CallStatus::Completed, [self.report(&specs), failures].concat().join("\n\n"))
    }

    fn report(&self, specs: &[ToolSpec]) -> Vec<String> {
        let query = self.query.trim().to_lowercase();
        let mut matches: Vec<_> = specs.iter().map(|spec| (score(spec, &query), spec)).collect();
        matches.retain(|(score, _)| *score > 0);
        if matches.is_empty() {
            return vec![format!("Search for a name to see its parameters. {}", names("All tools", specs.iter()))];
        }
        matches.sort_by_key(|(score, _)| Reverse(*score));
        let (best, rest) = matches.split_at(matches.len().min(MAX_DESCRIBED));
        let mut parts = vec![format!("Call these with {MCP_CALL}.")];
        for (_, ToolSpec { name, description, parameters }) in best {
            parts.push(format!(
                "{:.MAX_DESCRIPTION_CHARS$}",
                format!("{name}: {description}\nParameters: {parameters}")
            ));
        }
        parts.extend((!rest.is_empty()).then(|| names("Weaker matches", rest.iter().map(|(_, spec)| *spec))));
        parts
    }
}

/// A word counts for more in the name than in the description.
fn score(spec: &ToolSpec, query: &str) -> usize {
    let (name, description) = (spec.name.to_lowercase(), spec.description.to_lowercase());
    if name == query {
        return usize::MAX;
    }
    let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(MAX_WORDS);
    words.map(|word| 3 * usize::from(name.contains(word)) + usize::from(description.contains(word))).sum()
}

fn names<'a>(heading: &str, specs: impl ExactSizeIterator<Item = &'a ToolSpec>) -> String {
    let count = specs.len();
    let names: Vec<_> = specs.take(MAX_NAMED).map(|spec| format!("{:.200}", spec.name)).collect();
    format!("{heading} ({count}): {}{}", names.join(", "), if count > MAX_NAMED { ", …" } else { "" })
}
