//! Lets readers of the same large event share it, so that memory does not grow with their number.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use sprag_core::{ContentId, Record};

pub(crate) const LARGE_BYTES: usize = 64 << 10;

/// Each with the hash of its JSON and its place in a log, for as long as anybody holds it.
static HELD: Mutex<Vec<(ContentId, String, Weak<Record>)>> = Mutex::new(Vec::new());

pub(crate) fn shared<E>(
    place: String,
    json: &[u8],
    parse: impl FnOnce() -> Result<Arc<Record>, E>,
) -> Result<Arc<Record>, E> {
    let (content, mut held) = (ContentId::of(json), HELD.lock());
    held.retain(|(.., record)| record.strong_count() > 0);
    let same = held.iter().find(|other| (&other.0, &other.1) == (&content, &place));
    if let Some(record) = same.and_then(|(.., record)| record.upgrade()) {
        return Ok(record);
    }
    parse().inspect(|record| held.push((content, place, Arc::downgrade(record))))
}
