//! The end of what a child prints, to explain its failure. All of it is read, since a child blocks on a full pipe.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::task::AbortOnDropHandle;

const KEPT_BYTES: usize = 2048;
/// How long the pipe has to close. Something that the child left behind may hold it open.
const CLOSE_WAIT: Duration = Duration::from_millis(500);

pub struct StderrTail {
    tail: Arc<Mutex<Tail>>,
    reader: AbortOnDropHandle<()>,
}

impl StderrTail {
    pub fn on(mut pipe: impl AsyncRead + Send + Unpin + 'static) -> Self {
        let tail = Arc::<Mutex<Tail>>::default();
        let kept = tail.clone();
        let reader = tokio::spawn(async move {
            let mut piece = Vec::with_capacity(2 * KEPT_BYTES);
            while let Ok(1..) = pipe.read_buf(&mut piece).await {
                kept.lock().push(&piece);
                piece.clear();
            }
        });
        Self { tail, reader: AbortOnDropHandle::new(reader) }
    }

    /// For a child that has ended.
    pub async fn text(self) -> String {
        let _ = tokio::time::timeout(CLOSE_WAIT, self.reader).await;
        self.tail.lock().text()
    }
}

#[derive(Default)]
pub(crate) struct Tail(Vec<u8>);

impl Tail {
    pub(crate) fn push(&mut self, piece: &[u8]) {
        self.0.extend(piece);
        // One byte more shows that something was cut.
        self.0.drain(..self.0.len().saturating_sub(KEPT_BYTES + 1));
    }

    pub(crate) fn text(&self) -> String {
        let text = String::from_utf8_lossy(&self.0);
        let text = text.trim();
        if self.0.len() <= KEPT_BYTES {
            return text.into();
        }
        // Half a secret would not be recognised and hidden, so a cut line, or else a cut word, is left out.
        match text.split_once('\n').or_else(|| text.split_once(' ')) {
            Some((_, rest)) => rest.trim().into(),
            None if text.is_empty() => String::new(),
            None => format!("[one word of over {KEPT_BYTES} bytes, which is left out]"),
        }
    }
}
