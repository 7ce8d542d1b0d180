//! The input of `websearch`. The engine carries the call out, since it is a request to the model's provider.

use serde::Deserialize;
use sprag_core::{Call, Need};

use crate::ToolError;
use crate::input::parse;

const MAX_QUERY_CHARS: usize = 2000;

#[derive(Deserialize)]
pub struct WebSearch {
    pub query: String,
}

impl WebSearch {
    pub fn of(call: &Call) -> Result<Self, ToolError> {
        parse(call)
    }

    pub(crate) fn needs(&self) -> Result<Vec<Need>, ToolError> {
        if self.query.trim().is_empty() || self.query.chars().count() > MAX_QUERY_CHARS {
            return Err(ToolError::new(format!("Not run: a query has from 1 to {MAX_QUERY_CHARS} characters.")));
        }
        Ok(vec![Need::new("websearch", &self.query, "*")])
    }
}
