//! Searches the text of a workspace's files for a client.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use parking_lot::Mutex;
use sprag_core::{CallStatus, Need};
use tokio_util::sync::CancellationToken;

use super::{BrowseError, Browser, text_of};
use crate::walk::{Hits, Walk};
use crate::{ToolError, grep};

/// A longer line is cut.
const MAX_LINE_BYTES: usize = 2000;

#[derive(Debug)]
pub struct LineMatch {
    /// From the workspace.
    pub path: String,
    /// From 1.
    pub number: usize,
    /// The bytes of the file's masked text that come before the line.
    pub offset: usize,
    /// With its ending.
    pub text: String,
    /// The bytes of `text` that match.
    pub ranges: Vec<Range<usize>>,
}

impl Browser {
    /// The first lines that match a regular expression, in the order of their paths. It passes over what `grep` does.
    pub fn search(
        &self,
        pattern: &str,
        limit: usize,
        cancel: &CancellationToken,
    ) -> Result<Vec<LineMatch>, BrowseError> {
        if !self.allows(&[Need::new("grep", pattern, "*")]) {
            let why = "the rules deny searching, or ask first; allow `grep` in your settings";
            return Err(BrowseError::Denied(why.into()));
        }
        let (matcher, mask, may_show) = (grep::matcher(pattern)?, self.tools.mask(), self.may_show());
        let found = Mutex::new(BTreeMap::new());
        let search = |path: &Path| {
            let file = self.tools.workspace.resolve(path.to_str().filter(|_| may_show(path))?).ok()?;
            let mut text = text_of(&self.bytes_of(Some(&file).filter(|it| it.absolute() == path)?).ok()??)?;
            // Masking comes first, or patterns could spell out a secret by whether they match.
            mask.hide(&mut text);
            matcher.is_match(text.as_bytes()).ok().filter(|is_match| *is_match)?;
            for line in matching_lines(file.name(), &text, &matcher).take(limit) {
                let mut found = found.lock();
                found.insert((line.path.clone(), line.number), line);
                if found.len() > limit {
                    found.pop_last();
                }
            }
            Some(Hits { count: 1, ..Hits::default() })
        };
        let outcome =
            Walk::new(&self.tools, &self.root, None, cancel)?.run(|| |path: &Path| search(path).unwrap_or_default());
        if outcome.status != CallStatus::Completed {
            return Err(ToolError::new(outcome.text).into());
        }
        Ok(found.into_inner().into_values().collect())
    }
}

fn matching_lines(path: &str, text: &str, matcher: &RegexMatcher) -> impl Iterator<Item = LineMatch> {
    let mut end = 0;
    text.split_inclusive('\n').zip(1..).filter_map(move |(line, number)| {
        let (offset, mut ranges) = (end, Vec::new());
        end += line.len();
        let shown = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
        let collect = |found: grep_matcher::Match| {
            ranges.push(found.start()..found.end());
            found.end() < shown.len()
        };
        matcher.find_iter(line.strip_suffix('\n').unwrap_or(line).as_bytes(), collect).ok()?;
        ranges.first()?;
        ranges.retain(|range| shown.get(range.clone()).is_some());
        Some(LineMatch { path: path.into(), number, offset, text: shown.into(), ranges })
    })
}
