//! The `grep` tool.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bstr::ByteSlice;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use serde::Deserialize;
use sprag_core::Outcome;
use tokio_util::sync::CancellationToken;

use crate::head::{HEAD_BYTES, HeadReader};
use crate::walk::{Hits, MAX_SHOWN, Walk, check_pattern};
use crate::{ToolError, Tools};

const MAX_SHOWN_LINE_BYTES: usize = 400;
/// A file is searched up to its first line that is longer.
const MAX_LINE_BYTES: usize = 32 << 20;
const MAX_REGEX_BYTES: usize = 10 << 20;

#[derive(Deserialize)]
pub(crate) struct Grep {
    pub(crate) pattern: String,
    path: Option<String>,
    include: Option<String>,
}

impl Grep {
    pub(crate) fn start(&self) -> &str {
        crate::access::or_workspace(&self.path)
    }

    pub(crate) fn run(&self, tools: &Tools, permitted: &str, cancel: &CancellationToken) -> Result<Outcome, ToolError> {
        let start = &tools.locate_again(self.start(), permitted)?;
        let matcher = &self.matcher()?;
        let walk = &Walk::new(tools, start, self.include.as_deref(), cancel)?;
        Ok(walk.run(|| {
            let mut searcher = SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .heap_limit(Some(MAX_LINE_BYTES))
                .build();
            let (matcher, mut heads) = (matcher.clone(), HeadReader::new());
            move |file: &Path| {
                let hits = search(&mut searcher, &matcher, &mut heads, tools, file, walk);
                if hits.count > 0 && tools.may_show(file, start) { hits } else { Hits::default() }
            }
        }))
    }

    fn matcher(&self) -> Result<RegexMatcher, ToolError> {
        check_pattern(&self.pattern)?;
        let mut builder = RegexMatcherBuilder::new();
        builder.multi_line(true).crlf(true).line_terminator(Some(b'\n'));
        builder.size_limit(MAX_REGEX_BYTES).dfa_size_limit(MAX_REGEX_BYTES);
        builder
            .build(&self.pattern)
            .map_err(|error| ToolError::caused_by(format!("{error}\nCorrect the pattern; \\ escapes a symbol."), error))
    }
}

fn search(
    searcher: &mut Searcher,
    matcher: &RegexMatcher,
    heads: &mut HeadReader,
    tools: &Tools,
    file: &Path,
    walk: &Walk,
) -> Hits {
    let mut hits = Hits::default();
    let sink = sinks::Bytes(|number, line: &[u8]| {
        hits.count += 1;
        if hits.lines.len() < MAX_SHOWN {
            let line = line.trim_ascii_end();
            let (shown, mark) = line.get(..MAX_SHOWN_LINE_BYTES).map_or((line, ""), |start| (start, " …"));
            hits.lines.push(format!("{}:{number}: {}{mark}", tools.name_of(file), shown.to_str_lossy()));
        }
        Ok(true)
    });
    // One unreadable file must not spoil the search of the rest.
    let _ = heads.read(file).and_then(|(head, file)| {
        if head.len() < HEAD_BYTES {
            // In a slice, binary data is looked for in only the first 64 KiB, which is all of this one.
            return searcher.search_slice(matcher, head, sink);
        }
        searcher.search_reader(matcher, head.chain(Stoppable { file, walk }), sink)
    });
    hits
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
