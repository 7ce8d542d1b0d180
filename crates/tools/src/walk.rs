//! The bounded walk that `glob` and `grep` share.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use globset::{GlobBuilder, GlobMatcher};
use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;
use sprag_core::{CallStatus, Outcome, ToolDetail};
use sprag_workspace::Located;
use tokio_util::sync::CancellationToken;

use crate::{ToolError, Tools};

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_SEARCH_TIME: Duration = Duration::from_secs(20);
const MAX_THREADS: usize = 4;
pub(crate) const MAX_SHOWN: usize = 100;

pub(crate) fn check_pattern(pattern: &str) -> Result<(), ToolError> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(ToolError::new(format!("The pattern is over {MAX_PATTERN_BYTES} bytes. Use a shorter one.")));
    }
    Ok(())
}

/// What one file adds to a search's result.
#[derive(Default)]
pub(crate) struct Hits {
    pub(crate) count: u64,
    /// At most `MAX_SHOWN`.
    pub(crate) lines: Vec<String>,
}

/// The first lines in path order, so that the result does not depend on which thread was faster.
#[derive(Default)]
struct Findings {
    count: u64,
    lines: BTreeMap<(String, usize), String>,
}

impl Findings {
    fn add(&mut self, name: &str, hits: Hits) {
        self.count += hits.count;
        self.lines.extend(hits.lines.into_iter().enumerate().map(|(index, line)| ((name.to_owned(), index), line)));
        while self.lines.len() > MAX_SHOWN {
            self.lines.pop_last();
        }
    }
}

pub(crate) struct Walk<'a> {
    tools: &'a Tools,
    start: &'a Located,
    names: Option<GlobMatcher>,
    cancel: &'a CancellationToken,
    deadline: Instant,
    was_stopped: AtomicBool,
}

impl<'a> Walk<'a> {
    /// As in `.gitignore`, a glob without a slash matches a name at any depth.
    pub(crate) fn new(
        tools: &'a Tools,
        start: &'a Located,
        glob: Option<&str>,
        cancel: &'a CancellationToken,
    ) -> Result<Self, ToolError> {
        if !start.absolute().exists() {
            return Err(ToolError::new(format!("{} does not exist. Search from a folder that does.", start.name())));
        }
        let compile = |glob: &str| -> Result<_, ToolError> {
            check_pattern(glob)?;
            let relative = Path::new(glob).strip_prefix(start.absolute()).ok().and_then(Path::to_str);
            let glob = match relative.or_else(|| glob.strip_prefix("./")) {
                Some(anchored) => anchored.to_owned(),
                None if glob.contains('/') => glob.to_owned(),
                None => format!("**/{glob}"),
            };
            Ok(GlobBuilder::new(&glob).literal_separator(true).build()?.compile_matcher())
        };
        let names = glob.filter(|glob| !glob.is_empty()).map(compile).transpose()?;
        Ok(Self { tools, start, names, cancel, deadline: Instant::now() + MAX_SEARCH_TIME, was_stopped: false.into() })
    }

    pub(crate) fn must_stop(&self) -> bool {
        let is_over = self.cancel.is_cancelled() || Instant::now() > self.deadline;
        if is_over {
            self.was_stopped.store(true, Ordering::Relaxed);
        }
        is_over
    }

    /// Shows each regular file to a visitor, one for each thread. Symlinks are not followed.
    pub(crate) fn run<V: FnMut(&Path) -> Hits + Send>(&self, visitor: impl Fn() -> V) -> Outcome {
        let findings = Mutex::new(Findings::default());
        let (tools, start) = (self.tools.clone(), self.start.absolute());
        let meets_data = tools.data_dir.starts_with(start) || start.starts_with(&tools.data_dir);
        let mut builder = WalkBuilder::new(start);
        builder.hidden(false).require_git(false);
        builder.threads(std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));
        builder
            .filter_entry(move |entry| entry.file_name() != ".git" && !(meets_data && tools.is_private(entry.path())));
        builder.build_parallel().run(|| {
            let (mut visit, findings) = (visitor(), &findings);
            Box::new(move |entry| {
                if self.must_stop() {
                    return WalkState::Quit;
                }
                let file = entry.ok().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
                if let Some(file) = file.filter(|file| self.wants(file.path())) {
                    let hits = visit(file.path());
                    if hits.count > 0 && self.tools.may_list(file.path(), self.start) {
                        findings.lock().add(&self.tools.name_of(file.path()), hits);
                    }
                }
                WalkState::Continue
            })
        });
        self.report(findings.into_inner())
    }

    fn wants(&self, file: &Path) -> bool {
        let Some(names) = &self.names else { return true };
        file == self.start.absolute() || names.is_match(file.strip_prefix(self.start.absolute()).unwrap_or(file))
    }

    fn report(&self, Findings { count, lines }: Findings) -> Outcome {
        let shown = lines.len();
        let mut lines: Vec<_> = lines.into_values().collect();
        if count == 0 {
            lines.push("Nothing found.".into());
        } else if count > shown as u64 {
            lines.push(format!("({shown} of {count} shown. Narrow the pattern or the path.)"));
        }
        if self.was_stopped.load(Ordering::Relaxed) {
            lines.push("(The search was stopped before it had seen every file. Narrow the path.)".into());
        }
        Outcome { detail: ToolDetail::Search { found: count }, ..Outcome::new(CallStatus::Completed, lines.join("\n")) }
    }
}
