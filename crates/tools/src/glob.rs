//! The `glob` tool.

use std::path::Path;

use serde::Deserialize;
use sprag_core::Outcome;
use tokio_util::sync::CancellationToken;

use crate::walk::{Hits, Walk};
use crate::{ToolError, Tools};

#[derive(Deserialize)]
pub(crate) struct Glob {
    pub(crate) pattern: String,
    path: Option<String>,
}

impl Glob {
    pub(crate) fn start(&self) -> &str {
        crate::access::or_workspace(&self.path)
    }

    pub(crate) fn run(&self, tools: &Tools, permitted: &str, cancel: &CancellationToken) -> Result<Outcome, ToolError> {
        let start = tools.locate_again(self.start(), permitted)?;
        let walk = Walk::new(tools, &start, Some(&self.pattern), cancel)?;
        Ok(walk.run(|| |file: &Path| Hits { count: 1, lines: vec![tools.name_of(file)] }))
    }
}
