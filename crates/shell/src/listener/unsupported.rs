//! Where there is no seccomp, there never is a listener.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use super::{Operation, Reads, Reply};

pub(crate) struct Installer;

pub(crate) struct Receiver;

pub(crate) enum Listener {}

pub(crate) fn is_available() -> bool {
    false
}

pub(crate) fn channel(_: Reads) -> io::Result<(Installer, Receiver)> {
    Ok((Installer, Receiver))
}

impl Receiver {
    pub(crate) fn receive(self) -> Option<Listener> {
        None
    }
}

impl Listener {
    pub(crate) fn answer_next(&self, _: impl FnOnce(&Operation) -> Reply) {}
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match *self {}
    }
}
