//! A local server's standard input and output.

use std::io;

use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::oneshot;
use tokio_util::bytes::{Bytes, BytesMut};
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::io::StreamReader;

use super::screen::{MAX_MESSAGE_BYTES, screened};

pub(crate) type Pipes = AsyncRwTransport<RoleClient, StreamReader<FramedRead<ChildStdout, Lines>, Bytes>, ChildStdin>;

pub(crate) fn pipes(stdout: ChildStdout, stdin: ChildStdin) -> Pipes {
    AsyncRwTransport::new_client(StreamReader::new(FramedRead::new(stdout, Lines::default())), stdin)
}

/// Screens each line. One that is too long passes in pieces, and the protocol library refuses it.
#[derive(Default)]
pub(crate) struct Lines {
    /// How much of the buffer is known to hold no line's end.
    searched: usize,
    is_in_long_line: bool,
}

impl Decoder for Lines {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<Bytes>> {
        let Some(end) = input[self.searched..].iter().position(|byte| *byte == b'\n') else {
            self.is_in_long_line |= input.len() > MAX_MESSAGE_BYTES;
            let piece = (self.is_in_long_line && !input.is_empty()).then(|| input.split().freeze());
            self.searched = input.len();
            return Ok(piece);
        };
        let line = input.split_to(std::mem::take(&mut self.searched) + end + 1);
        if std::mem::take(&mut self.is_in_long_line) {
            return Ok(Some(line.freeze()));
        }
        Ok(Some(format!("{}\n", screened(String::from_utf8_lossy(&line).trim_end())).into()))
    }

    fn decode_eof(&mut self, input: &mut BytesMut) -> io::Result<Option<Bytes>> {
        if input.last().is_some_and(|byte| *byte != b'\n') {
            input.extend_from_slice(b"\n");
        }
        self.decode(input)
    }
}

/// The protocol library drops the transport of a failed handshake. This hands the pipes back instead, so that another
/// handshake can be tried without starting the server again.
pub(crate) struct Lent(Option<(Pipes, oneshot::Sender<Pipes>)>);

impl Lent {
    pub(crate) fn new(pipes: Pipes) -> (Self, oneshot::Receiver<Pipes>) {
        let (back, returned) = oneshot::channel();
        (Self(Some((pipes, back))), returned)
    }

    fn pipes(&mut self) -> &mut Pipes {
        &mut self.0.as_mut().expect("only dropping takes the pipes").0
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some((pipes, back)) = self.0.take() {
            let _ = back.send(pipes);
        }
    }
}

impl Transport<RoleClient> for Lent {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.pipes().send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.pipes().receive().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.pipes().close().await
    }
}
