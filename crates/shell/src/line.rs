//! The socket between an engine and a supervisor of its own.
//!
//! The engine sends an order, and with it the call's locked record and its control pipe. When the call is over, the
//! supervisor says that it is ready for another, or else hangs up, after saying why if the call never began.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::Command;

use crate::Scope;
use crate::spool::Record;
use crate::supervisor::{FLAG, Order};

/// Leads an order and carries its files. From the supervisor, it is the whole of "ready".
const MARK: &[u8] = b"\n";
const MAX_COMPLAINT_BYTES: usize = 8192;

/// The engine's end. Dropping it lets the supervisor end when its call is over.
#[derive(Debug)]
pub(crate) struct Line {
    socket: UnixStream,
    pub(crate) scope: Option<Scope>,
    heard: Vec<u8>,
    has_hung_up: bool,
}

impl Line {
    pub(crate) fn to_new_supervisor(program: &Path, scope: Option<&Scope>) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = UnixStream::from_std(ours)?;
        let mut supervisor = Command::new(program);
        // The engine's environment holds provider keys, and a command can read that of its parent.
        supervisor.arg0("sprag").arg(FLAG).args(scope.map(serde_json::to_string).transpose()?).env_clear();
        // With these it finds git, and the files that the user has git ignore.
        supervisor
            .envs(["PATH", "HOME", "XDG_CONFIG_HOME"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        let mut child = supervisor.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        tokio::spawn(async move { child.wait().await });
        Ok(Self { socket, scope: scope.cloned(), heard: Vec::new(), has_hung_up: false })
    }

    /// The record stays locked on its way. A supervisor that does not get all of this leaves the call unclaimed.
    pub(crate) async fn send(&mut self, order: &Order, record: Record, control: File) -> io::Result<()> {
        let bytes = [MARK, &serde_json::to_vec(order)?, b"\n"].concat();
        let send = || {
            let (files, mut space) =
                ([record.0.as_fd(), control.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))]);
            let mut ancillary = SendAncillaryBuffer::new(&mut space);
            ancillary.push(SendAncillaryMessage::ScmRights(&files));
            Ok(sendmsg(&self.socket, &[IoSlice::new(&bytes)], &mut ancillary, SendFlags::empty())?)
        };
        let sent = self.socket.async_io(Interest::WRITABLE, send).await?;
        drop((record, control));
        self.socket.write_all(&bytes[sent..]).await
    }

    /// Waits until the supervisor is done with the call. `None` if it was already. Cancel-safe.
    pub(crate) async fn done(&mut self) -> Option<()> {
        let is_done = |line: &Self| line.has_hung_up || line.heard == MARK || line.heard.len() > MAX_COMPLAINT_BYTES;
        if is_done(self) {
            return None;
        }
        while !is_done(self) {
            self.has_hung_up = !matches!(self.socket.read_buf(&mut self.heard).await, Ok(1..));
        }
        Some(())
    }

    pub(crate) fn if_ready(self) -> Option<Self> {
        (self.heard == MARK).then(|| Self { heard: Vec::new(), ..self })
    }

    pub(crate) fn complaint(&self) -> Option<String> {
        (!self.heard.is_empty()).then(|| String::from_utf8_lossy(&self.heard).into_owned())
    }
}

/// The supervisor's end.
pub(crate) struct Orders(std::os::unix::net::UnixStream);

impl Orders {
    pub(crate) fn new(socket: OwnedFd) -> Self {
        Self(socket.into())
    }

    /// With the record and the control pipe. Fails once the engine has gone, or has had no order for `max_idle`.
    pub(crate) fn next(&mut self, max_idle: Duration) -> io::Result<(Order, Record, File)> {
        self.0.set_read_timeout(Some(max_idle))?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut ancillary, RecvFlags::empty())?;
        let Some(RecvAncillaryMessage::ScmRights(files)) = ancillary.drain().next() else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        let files: Vec<_> = files.collect();
        files.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::CLOEXEC))?;
        let [record, control] = <[_; 2]>::try_from(files).map_err(|_| io::ErrorKind::InvalidData)?.map(File::from);
        let mut line = String::new();
        BufReader::new(&self.0).read_line(&mut line)?;
        Ok((serde_json::from_str(&line)?, Record(record), control))
    }

    pub(crate) fn ready(&mut self) -> io::Result<()> {
        self.0.write_all(MARK)
    }

    pub(crate) fn complain(mut self, error: &io::Error) -> io::Result<()> {
        write!(self.0, "{error}")
    }
}
