//! The `glob` tool.

use std::path::Path;

use serde::Deserialize;
use sprag_core::Outcome;
use tokio_util::sync::CancellationToken;

use crate::walk::{Hits, Scope, Walk};
use crate::{ToolError, Tools};

#[derive(Deserialize)]
pub(crate) struct Glob {
    pub(crate) pattern: String,
    path: Option<String>,
}

impl Glob {
    pub(crate) fn scope(&self) -> Scope {
        Scope::new(&self.path, Some(&self.pattern))
    }

    pub(crate) fn run(&self, tools: &Tools, permitted: &str, cancel: &CancellationToken) -> Result<Outcome, ToolError> {
        let scope = self.scope();
        let start = tools.locate_again(&scope.start, permitted)?;
        let walk = Walk::new(tools, &start, scope.glob.as_deref(), cancel)?;
        Ok(walk.run(|| |file: &Path| Hits { count: 1, lines: vec![tools.name_of(file)], skip: None }))
    }
}
