//! The socket between an engine and a supervisor of its own.
//!
//! The engine sends a request, and with it the call's locked record and its control pipe. When the call is over or has
//! gone to the background, the supervisor says that it is ready for another, or else hangs up, after saying why if the
//! call never began.

use std::ffi::OsString;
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
use serde::{Deserialize, Serialize};
use sprag_core::Mask;
use sprag_process::descriptors;
use sprag_workspace::JournalTarget;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::Command;

use crate::spool::{CallFiles, Record};
use crate::{Background, Sandbox, Scope, ShellCommand};

/// The first argument of a supervisor. Its scope follows, if it has one.
pub(crate) const FLAG: &str = "--supervise-command";
/// Tells a supervisor the user's limit on open files. It keeps the engine's for itself, since Linux counts all the
/// descriptors that a user's processes are passing to each other against the limit of each sender.
pub(crate) const USER_LIMIT: &str = "SPRAG_DESCRIPTOR_LIMIT";
/// The first byte of a request, to which its files are attached. From the supervisor, this byte alone means "ready".
const MARK: &[u8] = b"\n";
const MAX_ERROR_BYTES: usize = 8192;

/// Asks a supervisor to run one command.
#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    #[serde(rename = "slot")]
    pub(crate) call_files: OsString,
    pub(crate) script: String,
    pub(crate) directory: OsString,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) mask: Mask,
    pub(crate) timeout: Duration,
    pub(crate) sandbox: Option<Sandbox>,
    pub(crate) journal: Option<JournalTarget>,
    pub(crate) background: Option<Background>,
    pub(crate) detaches: bool,
}

impl Request {
    pub(crate) fn of(command: &ShellCommand, background: Option<Background>, call_files: &CallFiles) -> Self {
        Self {
            call_files: call_files.0.clone().into(),
            script: command.script.clone(),
            directory: command.directory.clone().into(),
            env: command.env.clone(),
            mask: command.mask.clone(),
            timeout: command.timeout,
            sandbox: command.sandbox.clone(),
            journal: command.journal.clone(),
            background,
            detaches: command.detaches,
        }
    }
}

/// The engine's end. Dropping it lets the supervisor end when its call is over.
#[derive(Debug)]
pub(crate) struct SupervisorSocket {
    socket: UnixStream,
    pub(crate) scope: Option<Scope>,
    received: Vec<u8>,
    has_hung_up: bool,
}

impl SupervisorSocket {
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
        supervisor.envs(descriptors::user_limit().map(|limit| (USER_LIMIT, limit.to_string())));
        let mut child = supervisor.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        tokio::spawn(async move { child.wait().await });
        Ok(Self { socket, scope: scope.cloned(), received: Vec::new(), has_hung_up: false })
    }

    /// The record stays locked while it is passed. A supervisor that does not get all of this leaves the call unclaimed.
    pub(crate) async fn send(&mut self, request: &Request, record: Record, control: File) -> io::Result<()> {
        let bytes = [MARK, &serde_json::to_vec(request)?, b"\n"].concat();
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
        let is_done =
            |socket: &Self| socket.has_hung_up || socket.received == MARK || socket.received.len() > MAX_ERROR_BYTES;
        if is_done(self) {
            return None;
        }
        while !is_done(self) {
            self.has_hung_up = !matches!(self.socket.read_buf(&mut self.received).await, Ok(1..));
        }
        Some(())
    }

    pub(crate) fn if_ready(self) -> Option<Self> {
        (self.received == MARK).then(|| Self { received: Vec::new(), ..self })
    }

    pub(crate) fn error_message(&self) -> Option<String> {
        (!self.received.is_empty()).then(|| String::from_utf8_lossy(&self.received).into_owned())
    }
}

/// The supervisor's end.
pub(crate) struct EngineSocket(std::os::unix::net::UnixStream);

impl EngineSocket {
    pub(crate) fn new(socket: OwnedFd) -> Self {
        Self(socket.into())
    }

    /// With the record and the control pipe. Fails once the engine has gone, or has had no request for `max_idle`.
    pub(crate) fn next(&mut self, max_idle: Duration) -> io::Result<(Request, Record, File)> {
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

    pub(crate) fn send_error(mut self, error: &io::Error) -> io::Result<()> {
        write!(self.0, "{error}")
    }
}
