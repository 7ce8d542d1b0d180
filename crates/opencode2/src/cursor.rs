//! Cursors. Clients send one in place of their first request's filters, so it holds those too.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sprag_server::ApiError;

const DEFAULT_PAGE_ITEMS: usize = 50;
const MAX_PAGE_ITEMS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    Asc,
    Desc,
}

#[derive(Deserialize)]
pub(crate) struct Page {
    limit: Option<usize>,
    cursor: Option<String>,
}

impl Page {
    pub(crate) fn limit(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_PAGE_ITEMS).clamp(1, MAX_PAGE_ITEMS)
    }

    /// What the cursor holds, or without one, `first`.
    pub(crate) fn resume<T: DeserializeOwned>(&self, first: T) -> Result<T, ApiError> {
        let Some(cursor) = &self.cursor else { return Ok(first) };
        let held = BASE64_URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|json| serde_json::from_slice(&json).ok());
        held.ok_or_else(|| ApiError::invalid("`cursor` is not one that this route has given; start again without it"))
    }
}

pub(crate) fn cursor(place: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(place).unwrap_or_default())
}
