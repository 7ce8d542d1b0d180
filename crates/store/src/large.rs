//! Lets readers of the same large event share it, so that memory does not grow with their number. Without
//! this, each subscriber that is behind would hold its own copy of a long reply.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use sprag_core::{ContentId, Record};

pub(crate) const LARGE_BYTES: usize = 64 << 10;

/// The large events that some reader still holds, each with the hash of its JSON and a key for its place in a log.
static SHARED: Mutex<Vec<(ContentId, String, Weak<Record>)>> = Mutex::new(Vec::new());

pub(crate) fn shared<E>(
    key: String,
    json: &[u8],
    parse: impl FnOnce() -> Result<Arc<Record>, E>,
) -> Result<Arc<Record>, E> {
    let (content, mut shared) = (ContentId::of(json), SHARED.lock());
    shared.retain(|(.., record)| record.strong_count() > 0);
    let same = shared.iter().find(|other| (&other.0, &other.1) == (&content, &key));
    if let Some(record) = same.and_then(|(.., record)| record.upgrade()) {
        return Ok(record);
    }
    parse().inspect(|record| shared.push((content, key, Arc::downgrade(record))))
}
