//! The kernel's interface: installing the filter, and answering its notifications.
#![expect(unsafe_code, reason = "no maintained crate wraps user notification without linking libseccomp")]

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use sprag_process::descriptors::is_shortage;

use super::caller::Caller;
use super::{Level, Operation, Reply, decode, filter};

/// Makes the kernel switch straight between the caller and the listener, on one CPU. Since Linux 6.6.
const SYNC_WAKE_UP: u64 = 1;

/// For the command's process, between fork and exec.
pub(crate) struct Installer {
    program: Vec<libc::sock_filter>,
    socket: UnixDatagram,
}

/// For the supervisor, once the command has been spawned.
pub(crate) struct Receiver(UnixDatagram);

/// Readable when a call waits for its answer. Calls fail once it is closed.
pub(crate) struct Listener {
    notifications: OwnedFd,
    /// Kept, since the next call most often comes from the same thread.
    latest_caller: Caller,
}

pub(crate) fn channel(level: Level) -> io::Result<(Installer, Receiver)> {
    let (socket, ours) = UnixDatagram::pair()?;
    Ok((Installer { program: filter::program(level), socket }, Receiver(ours)))
}

pub(crate) fn intercepts(call: libc::c_long) -> bool {
    decode::CALLS.iter().any(|(number, _)| *number == call)
}

/// Whether commands of this process can have a listener. False, too, while that cannot be found out.
pub fn is_available() -> bool {
    availability().unwrap_or(false)
}

/// Fails if there is no thread or descriptor to find out with, and then tries again the next time.
pub(crate) fn availability() -> io::Result<bool> {
    static IS_AVAILABLE: OnceLock<bool> = OnceLock::new();
    if let Some(known) = IS_AVAILABLE.get() {
        return Ok(*known);
    }
    // Yama can forbid reading even a child's memory.
    let is_blind = match std::fs::read("/proc/sys/kernel/yama/ptrace_scope") {
        Err(error) if is_shortage(&error) => return Err(error),
        scope => scope.is_ok_and(|scope| scope.first() >= Some(&b'2')),
    };
    // A filter belongs to one thread, and ends with it.
    let installs = match std::thread::Builder::new().spawn(|| install(&[filter::ALLOW]))?.join() {
        Ok(Err(error)) if is_shortage(&error) => return Err(error),
        installed => matches!(installed, Ok(Ok(_))),
    };
    Ok(*IS_AVAILABLE.get_or_init(|| installs && !is_blind))
}

/// Fails with `EBUSY` if the process has a listener already, as under another Sprag.
fn install(program: &[libc::sock_filter]) -> io::Result<OwnedFd> {
    // The kernel takes a filter only from a process that has every privilege, or can gain none.
    if !rustix::thread::capabilities(None)?.effective.contains(rustix::thread::CapabilitySet::SYS_ADMIN) {
        rustix::thread::set_no_new_privs(true)?;
    }
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // Without the second flag, a signal would end the wait for an answer, and `open` would fail with `EINTR`.
    // The third keeps older kernels from slowing the process down against speculation.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: `program` points at its instructions, which the kernel copies.
    match unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the call returned a new descriptor.
        listener => Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) }),
    }
}

impl Installer {
    /// For a command without a sandbox. Only a process with one thread may call this.
    pub(crate) fn add_to(self, command: &mut Command) {
        // SAFETY: the caller has one thread, so its child inherits no lock that is held.
        unsafe { command.pre_exec(move || self.install()) };
    }

    pub(crate) fn install(&self) -> io::Result<()> {
        let listener = install(&self.program)?;
        let (files, mut space) = ([listener.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        ancillary.push(SendAncillaryMessage::ScmRights(&files));
        sendmsg(&self.socket, &[IoSlice::new(&[0])], &mut ancillary, SendFlags::empty())?;
        Ok(())
    }
}

impl Receiver {
    pub(crate) fn receive(self) -> Option<Listener> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut ancillary, flags).ok()?;
        let RecvAncillaryMessage::ScmRights(mut files) = ancillary.drain().next()? else { return None };
        let listener = Listener { notifications: files.next()?, latest_caller: Caller::new(0) };
        // SAFETY: this request takes its flags by value.
        unsafe { libc::ioctl(listener.notifications.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Some(listener)
    }
}

impl Listener {
    /// Call it only when the listener is readable. `decide` is told the id of the thread that made the call.
    pub(crate) fn answer_next(&mut self, decide: impl FnOnce(&Operation, u32) -> Reply) {
        // SAFETY: it holds only numbers, and the kernel wants them zero.
        let mut notification: libc::seccomp_notif = unsafe { mem::zeroed() };
        // SAFETY: this request fills in a `seccomp_notif`.
        if unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification) }.is_err() {
            // The caller was killed or interrupted.
            return;
        }
        let id = notification.id;
        if self.latest_caller.thread != notification.pid {
            self.latest_caller = Caller::new(notification.pid);
        }
        let (error, flags) = match decode::operation(&notification, &self.latest_caller)
            .as_ref()
            .map_or(Reply::Continue, |operation| decide(operation, notification.pid))
        {
            Reply::Continue => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Reply::Refuse => (-libc::EACCES, 0),
            Reply::Done(result) => (result.err().as_ref().map_or(0, error_number), 0),
            Reply::Opened { file, close_on_exec } => {
                let mut handed = libc::seccomp_notif_addfd {
                    id,
                    flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                    srcfd: file.as_raw_fd() as u32,
                    newfd: 0,
                    newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
                };
                // SAFETY: this request reads a `seccomp_notif_addfd`.
                match unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut handed) } {
                    Ok(()) => return,
                    Err(error) => (error_number(&error), 0),
                }
            }
        };
        let mut response = libc::seccomp_notif_resp { id, val: 0, error, flags };
        // SAFETY: this request reads a `seccomp_notif_resp`. It fails only if the caller has been killed meanwhile.
        let _ = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// # Safety
    ///
    /// `T` must be the structure that `request` takes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        loop {
            // SAFETY: the caller vouches for the type.
            if unsafe { libc::ioctl(self.notifications.as_raw_fd(), request, std::ptr::from_mut(argument)) } >= 0 {
                return Ok(());
            }
            let error = io::Error::last_os_error();
            // An answer that a signal kept from being sent would leave its caller waiting for ever.
            if error.kind() != io::ErrorKind::Interrupted || request == libc::SECCOMP_IOCTL_NOTIF_RECV {
                return Err(error);
            }
        }
    }
}

/// Negative, as the kernel returns it.
fn error_number(error: &io::Error) -> i32 {
    -error.raw_os_error().unwrap_or(libc::EIO)
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.notifications.as_fd()
    }
}
