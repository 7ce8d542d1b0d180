//! Where there is no seccomp, there never is a listener.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use super::{Level, Operation, Reply};

pub(crate) struct Installer;

impl Installer {
    pub(crate) fn add_to(self, _: &mut std::process::Command) {}
}

pub(crate) struct Receiver;

pub(crate) enum Listener {}

pub(crate) fn intercepts(_call: libc::c_long) -> bool {
    false
}

pub fn is_available() -> bool {
    false
}

pub(crate) fn channel(_: Level) -> io::Result<(Installer, Receiver)> {
    Ok((Installer, Receiver))
}

impl Receiver {
    pub(crate) fn receive(self) -> Option<Listener> {
        None
    }
}

impl Listener {
    pub(crate) fn answer_next(&mut self, _: impl FnOnce(&Operation, u32) -> Reply) {}
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match *self {}
    }
}

pub(crate) fn availability() -> io::Result<bool> {
    Ok(false)
}
