//! The `grep` tool.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use bstr::ByteSlice;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{
    BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkFinish, SinkMatch,
};
use serde::Deserialize;
use sprag_core::Outcome;
use tokio_util::sync::CancellationToken;

use crate::head::{HEAD_BYTES, HeadReader};
use crate::skipped::Skip;
use crate::walk::{Hits, MAX_SHOWN, Scope, Walk, check_pattern};
use crate::{ToolError, Tools};

const MAX_CONTEXT_LINES: usize = 20;
const MAX_SHOWN_LINE_BYTES: usize = 400;
/// A file is searched up to its first line that is longer.
const MAX_LINE_BYTES: usize = 32 << 20;
const MAX_REGEX_BYTES: usize = 10 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Grep {
    pub(crate) pattern: String,
    path: Option<String>,
    include: Option<String>,
    context: Option<usize>,
    files_only: Option<bool>,
}

impl Grep {
    pub(crate) fn scope(&self) -> Scope {
        Scope::new(&self.path, self.include.as_deref())
    }

    pub(crate) fn run(&self, tools: &Tools, permitted: &str, cancel: &CancellationToken) -> Result<Outcome, ToolError> {
        let scope = self.scope();
        let start = &tools.locate_again(&scope.start, permitted)?;
        let matcher = &matcher(&self.pattern)?;
        let walk = &Walk::new(tools, start, scope.glob.as_deref(), cancel)?;
        let may_show = &tools.may_show(start);
        let has_met_file = &AtomicBool::new(false);
        let files_only = self.files_only == Some(true);
        let context = self.context.filter(|_| !files_only).unwrap_or(0).min(MAX_CONTEXT_LINES);
        let mut outcome = walk.run(|| {
            let mut searcher = SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .before_context(context)
                .after_context(context)
                .heap_limit(Some(MAX_LINE_BYTES))
                .build();
            let (matcher, mut heads) = (matcher.clone(), HeadReader::new());
            move |file: &Path| {
                has_met_file.store(true, Ordering::Relaxed);
                // A protected file is named whether or not it matches, or patterns could spell out what it holds.
                if !may_show(file) {
                    return Hits::skipped(Some(Skip::Protected));
                }
                let (before, hits) = (String::new(), Hits::default());
                let lines = Lines { tools, file, files_only, keeps_indentation: context > 0, before, hits };
                search(&mut searcher, &matcher, &mut heads, lines, walk)
            }
        });
        if scope.glob.is_some_and(|glob| !glob.is_empty()) && !has_met_file.load(Ordering::Relaxed) {
            outcome.text +=
                "\n(No file was searched, since `include` matches none. It takes one glob, such as *.{ts,tsx}.)";
        }
        Ok(outcome)
    }
}

pub(crate) fn matcher(pattern: &str) -> Result<RegexMatcher, ToolError> {
    check_pattern(pattern)?;
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    builder.size_limit(MAX_REGEX_BYTES).dfa_size_limit(MAX_REGEX_BYTES);
    builder
        .build(pattern)
        .map_err(|error| ToolError::caused_by(format!("{error}\nCorrect the pattern; \\ escapes a symbol."), error))
}

fn search(
    searcher: &mut Searcher,
    matcher: &RegexMatcher,
    heads: &mut HeadReader,
    mut lines: Lines,
    walk: &Walk,
) -> Hits {
    let searched = heads.read(lines.file).and_then(|(head, file)| {
        if head.len() < HEAD_BYTES {
            // In a slice, binary data is looked for in only the first 64 KiB, which is all of this one.
            return searcher.search_slice(matcher, head, &mut lines);
        }
        searcher.search_reader(matcher, head.chain(Stoppable { file, walk }), &mut lines)
    });
    let skip = match searched {
        Ok(()) => lines.hits.skip.take(),
        // The searcher's only error of its own is for its limit on memory.
        Err(error) if error.raw_os_error().is_none() => Some(Skip::LongLine { mebibytes: MAX_LINE_BYTES >> 20 }),
        Err(error) => Skip::of(&error),
    };
    Hits { skip, ..lines.into_hits() }
}

/// Collects one file's matches, each with the lines around it.
struct Lines<'a> {
    tools: &'a Tools,
    file: &'a Path,
    files_only: bool,
    /// Indentation says little about a line that is shown without its neighbours.
    keeps_indentation: bool,
    /// The lines that lead up to the next match.
    before: String,
    hits: Hits,
}

impl Lines<'_> {
    /// As in grep, `separator` is a colon for a match and a dash for any other line.
    fn show(&self, line: &[u8], number: Option<u64>, separator: char) -> String {
        let line = if self.keeps_indentation { line.trim_ascii_end() } else { line.trim_ascii() };
        let (shown, mark) = line.get(..MAX_SHOWN_LINE_BYTES).map_or((line, ""), |start| (start, " …"));
        format!("{}{separator} {}{mark}", number.unwrap_or_default(), shown.to_str_lossy())
    }

    /// Names the file once: before its only line, or above several.
    fn into_hits(mut self) -> Hits {
        let has_several = self.hits.lines.len() > 1;
        if let Some(first) = self.hits.lines.first_mut().filter(|_| !self.files_only) {
            let gap = if has_several || first.contains('\n') { "\n" } else { "" };
            first.insert_str(0, &format!("{}:{gap}", self.tools.name_of(self.file)));
        }
        self.hits
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.hits.count += 1;
        if self.files_only {
            self.hits.lines.push(self.tools.name_of(self.file));
        } else if self.hits.lines.len() < MAX_SHOWN {
            let line = self.show(found.bytes(), found.line_number(), ':');
            self.hits.lines.push(std::mem::take(&mut self.before) + &line);
        }
        Ok(!self.files_only)
    }

    fn context(&mut self, _: &Searcher, around: &SinkContext) -> io::Result<bool> {
        if self.hits.count <= MAX_SHOWN as u64 {
            let line = self.show(around.bytes(), around.line_number(), '-');
            match (around.kind(), self.hits.lines.last_mut()) {
                (SinkContextKind::After, Some(last)) => last.extend(["\n", &line]),
                _ => self.before.extend([&line, "\n"]),
            }
        }
        Ok(true)
    }

    fn finish(&mut self, _: &Searcher, end: &SinkFinish) -> io::Result<()> {
        self.hits.skip = end.binary_byte_offset().map(|_| Skip::Binary);
        Ok(())
    }
}

/// Ends early when the walk must stop, so that one huge file cannot outlast the deadline.
struct Stoppable<'a> {
    file: File,
    walk: &'a Walk<'a>,
}

impl Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.walk.must_stop() { Ok(0) } else { self.file.read(buffer) }
    }
}
