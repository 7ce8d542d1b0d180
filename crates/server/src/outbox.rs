//! The bytes of an event stream that wait to be sent. Connections that wait to send the same large event share it.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use axum::body::Bytes;
use parking_lot::Mutex;

const LARGE_BYTES: usize = 64 << 10;

/// The large pieces that some connection has yet to send. Without this, each stalled client would hold its own copy.
static SHARED: Mutex<Vec<Weak<Vec<u8>>>> = Mutex::new(Vec::new());

#[derive(Default)]
pub struct Outbox {
    chunks: VecDeque<Bytes>,
    /// Small events go out together.
    last: Vec<u8>,
}

impl Outbox {
    /// The pieces of `data` make up one line of JSON.
    pub fn event(&mut self, id: Option<u64>, data: impl IntoIterator<Item = Vec<u8>>) {
        self.last.extend(id.map(|id| format!("id: {id}\n")).unwrap_or_default().bytes().chain(*b"data: "));
        for piece in data {
            if piece.len() < LARGE_BYTES {
                self.last.extend(piece);
            } else {
                self.chunks.extend([std::mem::take(&mut self.last).into(), shared(piece)]);
            }
        }
        self.last.extend(b"\n\n");
    }

    pub fn pop(&mut self) -> Option<Bytes> {
        self.chunks.pop_front().or_else(|| (!self.last.is_empty()).then(|| std::mem::take(&mut self.last).into()))
    }
}

struct SharedBytes(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn shared(piece: Vec<u8>) -> Bytes {
    let mut in_use = SHARED.lock();
    in_use.retain(|other| other.strong_count() > 0);
    let same = in_use.iter().filter_map(Weak::upgrade).find(|other| **other == piece);
    Bytes::from_owner(SharedBytes(same.unwrap_or_else(|| {
        let piece = Arc::new(piece);
        in_use.push(Arc::downgrade(&piece));
        piece
    })))
}
