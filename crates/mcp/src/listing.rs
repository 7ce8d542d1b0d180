//! Reads a list page by page, within limits on the whole.

use std::time::Duration;

use rmcp::model::PaginatedRequestParams;
use rmcp::service::ServiceError;
use serde::Serialize;
use sprag_core::{MAX_JSON_VALUES, json_values};

use crate::error::{self, StartError};

const MAX_PAGES: usize = 1000;
const MAX_ITEMS: usize = 5000;
const MAX_BYTES: usize = 32 << 20;
const MAX_VALUES: usize = 2 * MAX_JSON_VALUES;

pub(crate) struct Listed<T> {
    pub(crate) items: Vec<T>,
    /// The list goes on past the limits.
    pub(crate) is_cut: bool,
}

impl<T> Listed<T> {
    /// `noun` is what the items are called.
    pub(crate) fn whole(self, noun: &str) -> Result<Vec<T>, StartError> {
        if self.is_cut {
            let size = format!("{} MiB or {MAX_VALUES} JSON values", MAX_BYTES >> 20);
            return Err(format!("its list goes on past {MAX_ITEMS} {noun}, {MAX_PAGES} pages, {size}").into());
        }
        Ok(self.items)
    }
}

/// `page` returns a page's items, and the cursor of the next.
pub(crate) async fn list<T: Serialize, F>(
    timeout: Duration,
    page: impl Fn(Option<PaginatedRequestParams>) -> F,
) -> Result<Listed<T>, StartError>
where
    F: Future<Output = Result<(Vec<T>, Option<String>), ServiceError>>,
{
    let pages = async move {
        let (mut items, mut cursor, mut bytes, mut values) = (Vec::new(), None, 0, 0);
        for _ in 0..MAX_PAGES {
            let (more, next) = page(Some(PaginatedRequestParams::default().with_cursor(cursor))).await?;
            let json = serde_json::to_vec(&more).unwrap_or_default();
            (bytes, values) = (bytes + json.len(), values + json_values(&json));
            items.extend(more);
            cursor = next.filter(|cursor| !cursor.is_empty());
            if items.len() > MAX_ITEMS || bytes > MAX_BYTES || values > MAX_VALUES {
                break;
            } else if cursor.is_none() {
                return Ok(Listed { items, is_cut: false });
            }
        }
        items.truncate(MAX_ITEMS);
        Ok(Listed { items, is_cut: true })
    };
    tokio::time::timeout(timeout, pages).await.unwrap_or_else(|_| Err(error::too_slow(timeout).into()))
}
