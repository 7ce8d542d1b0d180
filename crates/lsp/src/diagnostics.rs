//! A server's errors, and the ones that it has pushed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::cut::is_cut_mark;
use crate::documents::path_of;

pub(crate) const MAX_ERRORS: usize = 1000;
const MAX_MESSAGE_CHARS: usize = 400;

/// An error. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub line: u64,
    pub column: u64,
    /// One line.
    pub message: String,
}

impl Diagnostic {
    pub(crate) fn new(line: u64, column: u64, message: &Value) -> Option<Self> {
        let start: String = message.as_str()?.chars().take(MAX_MESSAGE_CHARS).collect();
        Some(Self { line, column, message: start.split_whitespace().collect::<Vec<_>>().join(" ") })
    }
}

pub(crate) fn errors_in(diagnostics: &Value) -> Vec<Diagnostic> {
    let error = |it: &Value| {
        // Otherwise a file whose errors follow a flood of warnings would pass for sound.
        if is_cut_mark(it) {
            return Diagnostic::new(1, 1, &"Too many problems to read them all. Run the project's own checks.".into());
        }
        let place = |key: &str| it["range"]["start"][key].as_u64()?.checked_add(1);
        Diagnostic::new(place("line")?, place("character")?, &it["message"])
    };
    let all = diagnostics.as_array().into_iter().flatten();
    all.filter(|it| it["severity"].is_null() || it["severity"] == 1).filter_map(error).take(MAX_ERRORS).collect()
}

/// What a server has pushed about the files that are waited for. Anything else is dropped as it arrives.
#[derive(Default)]
pub(crate) struct Pushed {
    pub(crate) awaited: HashMap<PathBuf, (i32, Option<Vec<Diagnostic>>)>,
    /// It says which version each push is about.
    pub(crate) names_versions: bool,
}

impl Pushed {
    /// `None` if it is of no use.
    pub(crate) fn receive(&mut self, push: &Value) -> Option<()> {
        let about = push["version"].as_i64();
        self.names_versions |= about.is_some();
        let (version, errors) = self.awaited.get_mut(&path_of(&push["uri"])?)?;
        let is_current = about.map_or(!self.names_versions, |about| about == i64::from(*version));
        is_current.then(|| *errors = Some(errors_in(&push["diagnostics"])))
    }

    pub(crate) fn errors(&self, file: &Path) -> Option<&Vec<Diagnostic>> {
        self.awaited.get(file)?.1.as_ref()
    }
}
